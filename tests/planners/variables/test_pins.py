from hypothesis import given
from hypothesis import strategies as st

from planners.documents import references
from planners.variables.pins import Concealer, Credential, Version, revealed, version_of, versions_in

PASSWORD, TLS = Version("/main/db/password", "7"), Version("/main director/db/tls", "a.b/c")
VALUES = {PASSWORD: "hunter22", TLS: {"ca": "AUTHORITY", "odd.key": ["first one", "x"], "port": 443}}
conceal = Concealer([Credential(*pair) for pair in VALUES.items()])


def test_a_text_is_pinned_whole_or_inside_another():
    document = {"url": "db://me:hunter22@host", "ca": "AUTHORITY", "list": ["x", "xylophone", 443]}

    assert conceal(document) == {
        "url": "db://me:((/main/db/password@7))@host",
        "ca": TLS.pin("ca"),
        "list": [TLS.pin("odd.key", 1), "xylophone", 443],
    }
    assert versions_in(conceal(document)) == {PASSWORD, TLS}


@given(st.lists(st.lists(st.sampled_from(["hunter22", "AUTHORITY", "first one", "x", "((", "))", "/", "@"]))))
def test_revealing_undoes_concealing(pieces):
    document = ["".join(text) for text in pieces]
    concealed = conceal(document)

    assert revealed(concealed, VALUES) == document
    assert conceal(concealed) == concealed
    assert "hunter22" not in str(concealed)


def test_a_value_that_occurs_in_a_pin_leaves_the_pin_whole():
    version = Version("/main/db/user", "1")
    once = Concealer([Credential(version, "main")])

    assert revealed(once(once("the main one")), {version: "main"}) == "the main one"


def test_a_whole_pin_stands_for_a_value_of_any_type():
    assert version_of(TLS.pin()) == TLS
    assert version_of(TLS.pin("ca")) is None
    assert revealed(TLS.pin(), VALUES) == VALUES[TLS]


def test_the_pin_of_an_unknown_version_stays_and_is_no_variable():
    lost = Version("/main/db/password", "6").pin()

    assert revealed([lost], VALUES) == [lost]
    assert references(lost) == set()

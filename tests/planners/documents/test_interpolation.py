import pytest

from planners.documents import interpolate, load, references
from planners.documents.tree import location_of
from planners.errors import DirectorError, Location


def test_known_variables_are_filled_in_and_unknown_ones_stay_for_a_later_pass():
    document = load("port: ((port))\n((key)): ((db.hosts.-1)):((!port))\nlater: ((deployments.db.address))", "m.yml")

    first = interpolate(document, {"port": 80, "key": "url", "db": {"hosts": ["a", "b"]}, "spare": 1})
    second = interpolate(first.document, {"deployments": {"db": {"address": ["x"]}}})

    assert (first.used, first.missing) == ({"port", "key", "db"}, {"deployments": Location("m.yml", 3)})
    assert list(second.document.items()) == [("port", 80), ("url", "b:80"), ("later", ["x"])]
    assert location_of(second.document, "url") == Location("m.yml", 2)
    assert location_of(second.document["later"], 0) == Location("m.yml", 3)
    assert document["port"] == "((port))"


def test_each_use_of_a_value_is_a_copy():
    values = {"list": [1]}
    document = interpolate({"a": "((list))", "b": "((list))"}, values).document
    document["a"].append(2)
    assert document["b"] == values["list"] == [1]


def test_every_misuse_is_reported_with_its_line_and_without_the_value():
    document = load("a: x-((map))\nb: ((map.nope))\nc: ((text.key))\n((map)): 1\nd: v((version))", "m.yml")
    with pytest.raises(DirectorError) as raised:
        interpolate(document, {"map": {"key": "s3cret"}, "text": "s3cret", "version": 1.5})
    assert sorted(problem.at.line for problem in raised.value.problems) == [1, 2, 3, 4, 5]
    assert "s3cret" not in str(raised.value)


def test_inline_children_can_be_left_alone():
    inline = {"manifest": {"name": "((x))"}, "ops": [{"value": "((x))"}]}
    document = {"deployments": [{**inline, "vars": {"x": "((x))"}}, {"manifest": "((x)).yml", "ops": ["((x)).yml"]}]}
    assert interpolate(document, {"x": "a"}, skip_nested=True).document == {
        "deployments": [{**inline, "vars": {"x": "a"}}, {"manifest": "a.yml", "ops": ["a.yml"]}]
    }


def test_references_are_the_full_names_in_keys_and_values():
    assert references({"((a))": ["x-((b.c))-((!/d/e))", 1, "((not one))"]}) == {"a", "b.c", "/d/e"}


def nested(value, levels):
    for _ in range(levels):
        value = [value]
    return value


@pytest.mark.parametrize(
    "make",
    [
        lambda: (nested("((x))", 60), nested(1, 60)),
        lambda: ("((x))", nested(1, 5000)),
        lambda: (nested(1, 5000), 1),
        lambda: (["((x))"] * 2000, [0] * 2000),
        lambda: ("((x))" * 10_000, "x" * 10_000),
    ],
    ids=["deep together", "deep value", "deep document", "many values", "much text"],
)
def test_variables_cannot_grow_a_document_beyond_the_limits(make):
    document, value = make()
    with pytest.raises(DirectorError) as raised:
        interpolate(document, {"x": value})
    assert raised.value.name == "LimitExceeded"

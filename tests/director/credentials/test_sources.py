import re
import stat
from pathlib import Path

import pytest

from director.credentials.sources import Sources, evaluate
from planners.documents import dump, load, read
from planners.errors import DirectorError

DECLARED = {"secret": "((admin))", "variables": [{"name": "admin", "type": "password"}]}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, text):
    Path(name).write_text(text)
    return name


def test_each_source_wins_over_the_weaker_ones(monkeypatch):
    for name in "abcde":
        monkeypatch.setenv(f"MY_{name}", "env")
    sources = Sources(
        values={"a": "python"},
        vars=["a=flag", "b=flag"],
        var_files=[f"{name}={write('text', 'contents')}" for name in "abc"],
        vars_files=[write("vars.yml", dump(dict.fromkeys("abcd", "file")))],
        vars_env=["MY"],
        vars_store=write("store.yml", dump(dict.fromkeys("abcdef", "store"))),
    )
    document = evaluate([f"(({name}))" for name in "abcdef"], sources).document
    assert document == ["python", "flag", "contents", "file", "env", "store"]


def test_names_in_a_vars_file_stay_as_typed_and_dots_nest():
    sources = Sources(vars_files=[write("vars.yml", "n: 1\n80: 2\nuser: {id: 3}")], vars=["user.home.city=x"])
    document = evaluate(["((n))", "((80))", "((user))"], sources).document
    assert document == [1, 2, {"id": 3, "home": {"city": "x"}}]


def test_a_version_from_a_flag_stays_as_typed():
    assert dump(evaluate({"version": "((v))"}, Sources(vars=["v=1.10"])).document) == "version: 1.10\n"


@pytest.mark.parametrize("argument", ["s3cret", "=s3cret", "name=", "name=@s3cret", "name=*s3cret"])
def test_a_malformed_flag_is_refused_without_showing_its_value(argument):
    with pytest.raises(DirectorError, match="-v") as raised:
        evaluate({}, Sources(vars=[argument]))
    assert "s3cret" not in str(raised.value)


def test_var_errs_lists_the_missing_variables_with_their_lines():
    document = load("a: ((a.key))\nb: ((later))\nvariables:\n- {name: declared, type: password}", "m.yml")
    with pytest.raises(DirectorError) as raised:
        evaluate(document, Sources(var_errs=True), filled_later={"later"})
    assert [(problem.at.line, problem.cause) for problem in raised.value.problems] == [
        (1, "variable 'a' has no value"),
        (4, "variable 'declared' has no value"),
    ]


def test_a_declared_variable_waits_for_the_variables_in_its_options():
    document = {"a": "((tls))", "variables": [{"name": "tls", "type": "certificate", "options": {"ca": "((ca))"}}]}
    assert evaluate(document, Sources(vars=["tls=x"])).document == document
    assert evaluate(document, Sources(vars=["tls=x", "ca=c"])).document == {"a": "x", "variables": []}


def test_a_vars_store_is_written_only_on_save_and_then_reused():
    sources = Sources(vars_store="new/store.yml")
    evaluated = evaluate(DECLARED, sources)
    assert re.fullmatch("[a-z0-9]{20}", evaluated.document["secret"])
    assert not Path("new").exists()

    evaluated.save()

    assert stat.S_IMODE(Path("new/store.yml").stat().st_mode) == 0o600
    assert evaluate(DECLARED, sources).document == {"secret": evaluated.given["admin"], "variables": []}


def test_saving_keeps_what_is_in_the_store_and_a_link_to_it():
    Path("link.yml").symlink_to(write("store.yml", "old: 1\n"))
    evaluated = evaluate(DECLARED, Sources(vars_store="link.yml", vars=["flag=1"]))
    write("store.yml", "old: 1\nadded_meanwhile: 2\n")
    evaluated.save()
    assert read("store.yml") == {"old": 1, "added_meanwhile": 2, "admin": evaluated.given["admin"]}
    assert sorted(path.name for path in Path().iterdir()) == ["link.yml", "store.yml"]


def test_saving_never_replaces_a_value_that_another_run_stored():
    first, second = (evaluate(DECLARED, Sources(vars_store="store.yml")) for _ in range(2))
    first.save()
    with pytest.raises(DirectorError, match="another run"):
        second.save()
    assert read("store.yml") == first.given


def test_a_store_that_cannot_be_written_is_a_clear_error():
    evaluated = evaluate(DECLARED, Sources(vars_store=f"{write('file', '')}/store.yml"))
    with pytest.raises(DirectorError, match="cannot write the vars store"):
        evaluated.save()

import pytest

from planners.documents import apply_ops, find, load, parse_ops
from planners.documents.tree import location_of
from planners.errors import DirectorError, Location

MANIFEST = "groups:\n- {name: a, size: 1}\n- {name: b, size: 2}\npassword: s3cret\n"
A, B = {"name": "a", "size": 1}, {"name": "b", "size": 2}


def patched(ops, manifest=MANIFEST):
    return apply_ops(load(manifest, "m.yml"), parse_ops(load(ops, "ops.yml"), "ops.yml"))


@pytest.mark.parametrize(
    ("operation", "groups"),
    [
        ("type: replace, path: /groups/-, value: x", [A, B, "x"]),
        ("type: replace, path: /groups/-2, value: x", ["x", B]),
        ("type: replace, path: '/groups/name=b:before', value: x", [A, "x", B]),
        ("type: replace, path: '/groups/0:next:after', value: x", [A, B, "x"]),
        ("type: replace, path: '/groups/name=c?:before', value: x", [A, B, "x"]),
        ("type: replace, path: '/groups/k=c?/l/k=v/a~1b', value: 1", [A, B, {"k": "c", "l": [{"k": "v", "a/b": 1}]}]),
        ("type: remove, path: '/groups/name=a:next'", [A]),
        ("type: remove, path: '/groups/name=c?/0'", [A, B]),
        ("type: test, path: /groups/2, absent: true", [A, B]),
        ("type: test, path: /groups/0, value: {size: 1, name: a}", [A, B]),
    ],
)  # fmt: skip
def test_an_operation_changes_what_its_path_names(operation, groups):
    assert patched(f"- {{{operation}}}")["groups"] == groups


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        ("type: replace, path: /grups/0, value: x", "did you mean 'groups'"),
        ("type: replace, path: /password/x, value: x", "found text"),
        ("type: replace, path: '/new?/0', value: x", "no item to index"),
        ("type: replace, path: '/groups/0:after/name', value: x", "place to insert"),
        ("type: replace, path: '/groups/0:after:next', value: x", "modifier"),
        ("type: replace, path: groups, value: x", "start with '/'"),
        ("type: remove, path: /groups/-", "place to insert"),
        ("type: remove, path: ''", "whole document"),
        ("type: remove, path: /groups/name=z, error: Apply z.yml first.", "Apply z.yml first."),
        ("type: test, path: /password, value: other", "not the expected"),
        ("type: test, path: /groups/0/size, value: true", "not the expected"),
        ("type: test, path: /nope/deeper, absent: true", "no key 'nope'"),
        ("type: test, path: /groups/name=z, absent: true", "no item matches"),
        ("type: test, path: '/nope?', absent: true", "should be absent"),
    ],
)
def test_a_failing_operation_names_its_line_and_no_value(operation, message):
    with pytest.raises(DirectorError, match=message) as raised:
        patched(f"---\n- {{{operation}}}")
    assert raised.value.problems[0].at == Location("ops.yml", 2)
    assert "s3cret" not in str(raised.value)


def test_every_malformed_operation_is_reported_at_once():
    with pytest.raises(DirectorError) as raised:
        patched("- {type: replase, path: /a}\n- {type: remove}\n- text\n- {type: remove, path: /a, value: 1}")
    assert [problem.at.line for problem in raised.value.problems] == [1, 2, 3, 4]


def test_a_value_keeps_the_line_of_the_file_that_brought_it():
    groups = patched("- type: replace\n  path: /groups/0:before\n  value:\n    name: new\n")["groups"]
    assert location_of(groups[0], "name") == Location("ops.yml", 4)
    assert [str(location_of(groups, index)) for index in range(3)] == ["ops.yml:3", "m.yml:2", "m.yml:3"]


def test_neither_the_document_nor_the_operations_are_changed():
    document = {"list": []}
    ops = [{"type": "replace", "path": "/list/-", "value": []}, {"type": "replace", "path": "/list/-1/-", "value": 1}]
    assert apply_ops(document, parse_ops(ops, "ops") * 2) == {"list": [[1], [1]]}
    assert (document, ops[0]["value"]) == ({"list": []}, [])


@pytest.mark.parametrize(("steps", "value"), [(2000, "1"), (90, "[" * 90 + "]" * 90)], ids=["path", "path and value"])
def test_operations_cannot_nest_beyond_the_limit(steps, value):
    with pytest.raises(DirectorError, match="nested deeper"):
        patched(f"- {{type: replace, path: '{'/k?' * steps}', value: {value}}}")


def test_find_gives_the_value_at_a_path():
    document = load(MANIFEST, "m.yml")
    assert [find(document, path) for path in ("/groups/name=b/size", "/no?/more", "")] == [2, None, document]
    with pytest.raises(DirectorError, match="no key 'nope'"):
        find(document, "/nope")

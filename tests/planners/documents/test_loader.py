import json
import os

import pytest

from planners.documents import load, read
from planners.documents.text import read_text
from planners.documents.tree import as_written, location_of, plain
from planners.errors import DirectorError, Location
from planners.limits import MAX_FILE_BYTES, MAX_NESTING

DOCUMENT = {"name": "café 🚀", "list": [1, {"text": "one\ntwo\n"}]}
TEXT = "name: café 🚀\nlist:\n- 1\n- text: |\n    one\n    two\n"


def problem_of(source):
    with pytest.raises(DirectorError) as raised:
        load(source, "m.yml")
    return raised.value.problems[0]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("y", True), ("OFF", False), ("tRue", "tRue"), ("'on'", "on"), ("~", None), ("Null", None), ("=", "="),
        ("0123", 83), ("089", 89.0), ("0o17", 15), ("-0x1F", -31), ("0b101", 5), ("10_240", 10240), ("+5", 5),
        ("18446744073709551615", 2**64 - 1), ("18446744073709551616", 2.0**64), ("0x", "0x"), ("_1", "_1"),
        ("1e3", 1000.0), (".5", 0.5), ("1.", 1.0), ("-.inf", float("-inf")), ("1e999", "1e999"), ("._5", "._5"),
        ("1.10.0", "1.10.0"), ("22:22", "22:22"), ("2001-12-14", "2001-12-14"), ("<<", "<<"), ("1٣", "1٣"),
        ("!!str 1", "1"), ("!!float 1", 1.0), ("!!int '7'", 7), ("!!binary aGk=", "hi"), ("!custom 1", "1"),
    ],
)  # fmt: skip
def test_scalars_mean_what_they_mean_to_the_bosh_cli(text, value):
    loaded = plain(load(f"key: {text}", "m.yml")["key"])
    assert (loaded, type(loaded)) == (value, type(value))


@pytest.mark.parametrize("version", ["1", "1.10", "2.0", "010", "1e3", "1_0"])
def test_a_version_that_looks_like_a_number_keeps_its_spelling(version):
    assert as_written(load(f"version: {version}", "m.yml")["version"]) == version


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_every_unicode_encoding_gives_the_same_document(encoding, mark):
    assert load((mark + TEXT.replace("\n", "\r\n")).encode(encoding), "m.yml") == DOCUMENT


@pytest.mark.parametrize("style", [{}, {"indent": "\t"}, {"separators": (",", ":")}, {"ensure_ascii": False}])
def test_json_gives_the_same_document(style):
    document = {**DOCUMENT, "odd": "\x7f\x85\u2028 \\ud83d\\ude80 \t/"}
    assert load(json.dumps(document, **style), "m.json") == document


def test_a_number_and_a_boolean_that_python_takes_for_one_key_are_refused():
    assert load("1: a\n1: b\nno: c", "m.yml") == {1: "b", False: "c"}
    with pytest.raises(DirectorError, match=r"m\.yml:2: .* both 0 and false"):
        load("0: a\noff: b", "m.yml")


def test_keys_and_items_know_their_lines():
    document = load(TEXT, "m.yml")
    assert location_of(document, "list") == Location("m.yml", 2)
    assert location_of(document["list"], 1) == Location("m.yml", 4)


def test_a_merge_overrides_the_keys_above_it_and_keeps_the_anchors_lines():
    document = load("a: &a {k: 1}\nb: &b {k: 2, l: 2}\nc: {k: 9, <<: [*a, *b], l: 3, '<<': 4}", "m.yml")
    assert document["c"] == {"k": 1, "l": 3, "<<": 4}
    assert location_of(document["c"], "k").line == 1


def test_aliases_are_independent_copies():
    document = load("a: &x {l: [1]}\nb: *x\nc: {<<: *x}", "m.yml")
    document["a"]["l"].append(2)
    assert document["b"] == document["c"] == {"l": [1]}


@pytest.mark.parametrize(
    ("text", "document"), [("", None), ("---\n# no\n", None), ("a: 1\na: 2", {"a": 2}), ("a: 1\n---\nb: [", {"a": 1})]
)
def test_the_last_duplicate_key_and_the_first_document_count(text, document):
    assert load(text, "m.yml") == document


@pytest.mark.parametrize(
    ("source", "line", "cause"),
    [
        ("a:\n\tb: s3cret\n", 2, "tab"),
        ("a:\n  b: 1\n  \tc: s3cret\n", 3, "tab"),
        ("a: 1\nb: 's3cret\nc: 2\n", 2, "never closed"),
        ("a: 1\nb: [s3cret\nc: 2\n", 2, "not closed"),
        ("a: 1\nb: @s3cret\n", 2, "reserves"),
        ("a: 1\nb: s3cret: x\n", 2, "':'"),
        ('a: 1\nb: "s3cret\\q"\n', 2, "escape"),
        ("a: 1\nb: *s3cret\n", 2, "anchor"),
        ("a: 1\nb: !!int s3cret\n", 2, "tag"),
        ("a: 1\nb: {{s3cret}}\n", 2, "used as a key"),
        ("a: 1\n<<: s3cret\n", 2, "'<<'"),
        ("a: &x\n  b: [*x]\n", 2, "recursive"),
        ("é: 1\nb: s3cret\x1b\n", 2, "control character"),
        ("a: 1\nb: s3creté\n".encode("latin-1"), 2, "Latin-1"),
    ],
)
def test_bad_yaml_is_explained_at_its_line_without_quoting_it(source, line, cause):
    problem = problem_of(source)
    assert problem.at == Location("m.yml", line)
    assert cause in problem.cause
    assert problem.fix
    assert "s3cret" not in str(problem)


def multiplying(seed, levels):
    return f"a0: &a0 {seed}\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(levels))


@pytest.mark.parametrize(
    "make",
    [
        lambda: multiplying("x", 12),
        lambda: multiplying("x" * 10_000, 5),
        lambda: "[" * 100_000 + "]" * 100_000,
        lambda: "- " * (MAX_NESTING + 1) + "x",
        lambda: "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(MAX_NESTING)),
        lambda: " " * (MAX_FILE_BYTES + 1),
    ],
    ids=["many values", "much text", "deep brackets", "deep lists", "deep aliases", "large"],
)
def test_input_beyond_a_limit_is_refused(make):
    assert problem_of(make()).code.name == "LimitExceeded"


def test_nesting_up_to_the_limit_is_read():
    text = "[" * MAX_NESTING + "]" * MAX_NESTING
    assert load(f"&a {text}", "m.yml") == json.loads(text)


def test_a_pipe_can_be_read():
    reader, writer = os.pipe()
    os.write(writer, TEXT.encode())
    os.close(writer)
    assert read(f"/dev/fd/{reader}") == DOCUMENT
    os.close(reader)


@pytest.mark.parametrize(("name", "cause"), [("absent.yml", "No such file"), ("", "directory"), ("big", "limit")])
def test_a_file_that_cannot_be_read_is_named_with_the_reason(tmp_path, name, cause):
    with (tmp_path / "big").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(DirectorError, match=cause) as raised:
        read_text(tmp_path / name)
    assert raised.value.problems[0].at == Location(str(tmp_path / name))

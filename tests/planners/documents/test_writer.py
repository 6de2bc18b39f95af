import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from planners.documents import dump, load, to_json
from planners.documents.tree import as_written

texts = st.text() | st.text("01._-+exo:#<=~yn \t\n'\"\x85\ufeff", max_size=6)
scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**64 - 1) | st.floats(allow_nan=False) | texts
documents = st.recursive(
    scalars, lambda inner: st.lists(inner) | st.dictionaries(texts | st.integers(0, 9), inner), max_leaves=12
)


@pytest.mark.slow
@settings(max_examples=200)
@given(documents)
def test_what_is_dumped_reads_back_the_same_here_and_in_pyyaml(document):
    text = dump(document)
    assert load(text, "dumped") == document
    assert yaml.safe_load(text) == document


@pytest.mark.parametrize("version", ["1.10", "2.0", "010", "12345e6", "089"])
def test_a_version_stays_as_typed_and_is_the_same_number_to_pyyaml(version):
    document = load(f"version: {version}", "m.yml")
    assert as_written(load(dump(document), "dumped")["version"]) == version
    assert yaml.safe_load(dump(document)) == document


def test_ordinary_yaml_comes_out_as_it_went_in():
    text = 'z: 1.10\nkey: |\n  one\n  two\na:\n- café\n- "y"\n- "22:22"\n- ":symbol"\n- ((name))\n- {}\n'
    assert dump(load(text, "m.yml")) == text


def test_json_holds_the_numbers_that_the_bosh_cli_prints():
    document = load("{version: 1.10, whole: 2.0, octal: 010, on: .inf, 80: x}", "m.yml")
    compact = json.dumps(json.loads(to_json(document)))
    assert compact == '{"version": 1.1, "whole": 2, "octal": 8, "true": ".inf", "80": "x"}'

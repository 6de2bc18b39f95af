import re
from pathlib import Path

import pytest

from planners import DirectorError, plan_deploy
from planners.views.document import plan_document
from planners.views.text import plan_lines
from planners.warning_codes import WarningCode

ROOT = Path(__file__).parents[2]
CLOUD = {
    "networks": [{"name": "net", "type": "dynamic"}],
    "vm_types": [{"name": "small"}],
    "compilation": {"workers": 1, "network": "net", "vm_type": "small"},
}
MANIFEST = {
    "name": "demo",
    "colour": "blue",
    "releases": [{"name": "app", "version": "latest"}],
    "stemcells": [{"alias": "default", "os": "ubuntu-noble", "version": "1"}],
    "update": {"canaries": 1, "max_in_flight": 1, "canary_watch_time": 1, "update_watch_time": 1},
    "instance_groups": [],
}


def planned(**more):
    return plan_deploy(MANIFEST, cloud_config=CLOUD, **more)


def test_the_manual_lists_each_code_once():
    listed = re.findall(r"^\| `([a-z-]+)` \|", (ROOT / "docs/warnings.md").read_text(), re.MULTILINE)

    assert sorted(listed) == sorted(WarningCode)


def test_each_code_is_in_use():
    source = "".join(
        file.read_text() for package in ("planners", "director") for file in (ROOT / package).rglob("*.py")
    )

    assert set(re.findall(r"WarningCode\.([A-Z_]+)", source)) == {code.name for code in WarningCode}


def test_warnings_are_plain_texts_with_their_codes_beside_them():
    plan = planned()

    document, coded = plan_document(plan), dict(zip(plan.warning_codes, plan.warnings, strict=True))
    assert coded.keys() == {"unknown-key", "floating-version", "missing-job-spec"}
    assert coded["unknown-key"].endswith("unknown key 'colour' is ignored")
    assert {type(each) for each in (*plan.warnings, *plan.warning_codes)} == {str}
    assert (document["warning_codes"], document["warnings"]) == (list(coded), list(coded.values()))
    assert f"Warning: {coded['unknown-key']} [unknown-key]" in map(str, plan_lines(plan))


@pytest.mark.parametrize(
    "how",
    [
        {"silence_warnings": ["unknown-key", "floating-version"]},
        {"silence_warnings": "unknown-key, floating-version"},
        {"settings": {"silence_warnings": ["unknown-key, floating-version"]}},
        {"silence_warnings": "unknown-key", "settings": {"silence_warnings": ["floating-version"]}},
    ],
)
def test_only_the_silenced_codes_go(how):
    plan = planned(**how)

    assert (plan.warning_codes, len(plan.warnings)) == (("missing-job-spec",), 1)


@pytest.mark.parametrize(
    "how", [{"silence_warnings": ["unknwon-key"]}, {"settings": "silence_warnings: [UNKNOWN_KEY]"}]
)
def test_an_unknown_code_is_refused_with_the_near_one(how):
    with pytest.raises(DirectorError, match="did you mean 'unknown-key'"):
        planned(**how)

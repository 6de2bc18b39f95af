import argparse
import hashlib
import json

from director.credentials.sources import Sources, evaluate
from planners.documents import dump, find, load, read, to_json
from planners.errors import DirectorError
from tests.support.environment import require_shared


def interpolated(args):
    parser = argparse.ArgumentParser()
    parser.add_argument("manifest")
    parser.add_argument("--path", default="")
    parser.add_argument("--var-errs", action="store_true")
    parser.add_argument("--var-errs-unused", action="store_true")
    for flag, name in {"-o": "ops_files", "-v": "vars", "-l": "vars_files", "--var-file": "var_files"}.items():
        parser.add_argument(flag, dest=name, action="append", default=[])
    flags = vars(parser.parse_args(args))
    manifest, path = flags.pop("manifest"), flags.pop("path")
    return find(evaluate(read(manifest), Sources(**flags)).document, path)


def digest_of_result(case):
    try:
        document = interpolated(case["args"])
    except DirectorError:
        return None
    printed = json.loads(to_json(load(dump(document), "printed")))
    return hashlib.sha256(json.dumps(printed, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def test_every_recorded_case_gives_the_bosh_clis_result(monkeypatch):
    cases = require_shared("corpus/interpolate/cases.json")
    monkeypatch.chdir(cases.parents[1])
    recorded = json.loads(cases.read_text())
    assert len(recorded) >= 112
    assert [case["name"] for case in recorded if digest_of_result(case) != case.get("sha256")] == []

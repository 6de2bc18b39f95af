import datetime
import os
import shutil
import subprocess
import sys
from copy import deepcopy

import pytest
import yaml

from planners import DirectorError, plan_deploy, state_after
from tests.support.binding import cloud, group, job, manifest
from tests.support.environment import ROOT


@pytest.mark.slow
def test_the_example_passes_in_a_project_with_a_models_module_of_its_own(tmp_path):
    folder = shutil.copytree(ROOT / "fixtures/planner-test", tmp_path / "example")
    for name in ("models", "director", "peewee"):
        (folder / f"{name}.py").write_text("raise AssertionError('planners must not import this')")
    environment = os.environ | {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    run = subprocess.run([sys.executable, "-m", "pytest"], cwd=folder, env=environment, capture_output=True, text=True)

    assert "8 passed" in run.stdout, run.stdout


def test_text_dicts_and_paths_give_the_same_plan(tmp_path):
    document, path = manifest(group(instances=2)), tmp_path / "manifest.yml"
    path.write_text(yaml.safe_dump(document))
    state = state_after(plan_deploy(document, cloud_config=cloud()))

    for source in (path, str(path), path.read_text()):
        assert plan_deploy(source, cloud_config=yaml.safe_dump(cloud()), state=state).is_empty


def test_planning_changes_neither_its_documents_nor_its_state():
    document, config = manifest(group(instances="((count))")), cloud()
    state = state_after(plan_deploy(document, cloud_config=config, variables={"count": 1}))
    copies = deepcopy((document, config, state))
    operations = [{"type": "replace", "path": "/instance_groups/0/env?", "value": {"a": 1}}]

    state_after(plan_deploy(document, cloud_config=config, state=state, ops=[operations], variables={"count": 3}))

    assert (document, config, state) == copies


def test_a_date_that_pyyaml_made_is_the_text_that_the_file_had():
    def dated(value):
        return manifest(group("a", job("node", properties={"since": value})))

    state = state_after(plan_deploy(dated("2001-12-14"), cloud_config=cloud()))

    assert plan_deploy(dated(datetime.date(2001, 12, 14)), cloud_config=cloud(), state=state).is_empty


def test_a_value_that_no_document_can_hold_is_an_error():
    with pytest.raises(DirectorError, match="set"):
        plan_deploy(manifest(group(env={"a": {1, 2}})), cloud_config=cloud())

"""Each gate of fixtures/planner-test/ stops the changes that it is for, and no others."""

import runpy
import shutil

import pytest

from tests.support.environment import ROOT

EXAMPLE = ROOT / "fixtures/planner-test"
DISK, SINGLETON = "test_no_disk_is_lost", "test_no_singleton_is_restarted"
DOWN, SECRET = "test_few_instances_of_a_group_are_down_at_once", "test_no_secret_is_replaced"


@pytest.mark.parametrize(
    ("file", "old", "new", "gates"),
    [
        ("manifest.yml", "Autumn", "Winter", set()),
        ("manifest.yml", "variables:\n", "variables:\n- {name: other, type: password}\n", set()),
        ("manifest.yml", "  persistent_disk: 1024\n", "", {DISK, SINGLETON}),
        ("manifest.yml", "persistent_disk: 1024", "persistent_disk: 2048", {SINGLETON}),
        ("manifest.yml", "instances: 1\n  azs: [z1]", "instances: 1\n  env: {a: 1}\n  azs: [z1]", {SINGLETON}),
        ("cloud-config.yml", "cpus: 1", "cpus: 2", {SINGLETON}),
        ("manifest.yml", "max_in_flight: 2", "max_in_flight: 100%", {DOWN}),
        ("manifest.yml", "max_in_flight: 2", "max_in_flight: 3", {DOWN}),
        ("manifest.yml", "length: 24", "length: 32", {SECRET, SINGLETON}),
        ("manifest.yml", "converge", "overwrite", {SECRET, SINGLETON}),
        ("deployed/manifest.yml", "- name: web\n  inst", "- name: web\n  persistent_disk: 10\n  inst", {DISK}),
    ],
)
def test_a_change_fails_just_the_gates_that_it_breaks(tmp_path, file, old, new, gates):
    folder = shutil.copytree(EXAMPLE, tmp_path / "example")
    text = (folder / file).read_text()
    assert text.count(old) == 1
    (folder / file).write_text(text.replace(old, new))
    example = runpy.run_path(str(folder / "test_gates.py"))
    plan, failed = example["plan_of_change"](folder), set()

    for gate in (DISK, SINGLETON, DOWN, SECRET):
        try:
            example[gate](plan)
        except AssertionError:
            failed.add(gate)

    assert plan.changes
    assert failed == gates

"""How much history stays."""

import os

from planners.deployments import history
from tests.support.sim_director import SimDirector, group, manifest


def greeting(text, **more):
    return manifest(group("web", properties={"greeting": text}, **more))


def numbers(director):
    return [revision.number for revision in director.history("demo")]


def test_old_revisions_go_but_for_the_one_that_a_rollback_needs(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "KEPT_REVISIONS", 2)
    director = SimDirector(tmp_path).director
    for text in "abcccc":
        director.deploy(greeting(text))
    assert numbers(director) == [2, 5, 6]

    director.rollback("demo")
    assert director.plan(greeting("b")).is_empty


def test_no_revision_goes_while_an_instance_is_left_behind(tmp_path, monkeypatch):
    monkeypatch.setattr(history, "KEPT_REVISIONS", 1)
    director = SimDirector(tmp_path).director
    director.deploy(greeting("a"))
    director.ignore("demo", "web/0")
    for text in "bcd":
        director.deploy(greeting(text))
    assert numbers(director) == [1, 2, 3, 4]


def test_the_history_of_a_deleted_deployment_goes_with_its_disks_and_gives_its_room_back(tmp_path):
    sim = SimDirector(tmp_path)
    director = sim.director
    director.deploy(manifest(group("web"), name="other"))
    for _ in range(2):
        director.deploy(greeting(os.urandom(300_000).hex(), persistent_disk=10))
    director.delete_deployment("demo")

    assert not director.clean_up().histories
    assert not director.clean_up(all=True, keep_orphaned_disks=True).histories
    assert numbers(director) == [1, 2, 3]
    assert director.clean_up(all=True).histories == ["demo"]

    assert len(director.history("other")) == 1
    assert (sim.state / "director.db").stat().st_size < 400_000
    director.deploy(greeting("again"))
    assert numbers(director) == [1]

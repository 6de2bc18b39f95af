"""What a director's plan says beyond its instances: batches, duration, versions, shrinking disks and consumers."""

import pytest

from planners.views.document import plan_document
from planners.views.text import plan_lines
from tests.support.sim_director import JOBS, SimDirector, group, manifest, write_release


@pytest.fixture
def sim(tmp_path):
    sim = SimDirector(tmp_path)
    with sim.director:
        yield sim


def text(plan):
    return "\n".join(map(str, plan_lines(plan)))


def test_text_and_json_have_each_groups_batches_and_most_down(sim):
    spread = {"azs": ["z1", "z2"], "update": {"max_in_flight": 2}}
    sim.director.deploy(manifest(group("web", 6, **spread), group("idle")))

    plan = sim.director.plan(manifest(group("web", 6, properties={"greeting": "new"}, **spread), group("idle")))

    assert "1 canary in z1, then 2 in z1 together, then 3 in z2 (2 at a time); at most 2 of 6 down" in text(plan)
    web, idle = plan_document(plan)["groups"]
    assert [web[key] for key in ("deployment", "name", "instances", "most_down", "canaries")] == [
        "demo",
        "web",
        6,
        2,
        1,
    ]
    assert [(batch["instances"], batch["at_once"]) for batch in web["batches"]] == [(1, 1), (2, 2), (3, 2)]
    assert (idle["most_down"], idle["batches"]) == (0, [])


def test_the_next_estimate_has_what_a_deploy_took_and_a_failed_one_counts_too(sim):
    sim.configure(latency={"apply": 0.05}, fail=[{"method": "start", "instance": "web/1"}])
    assert sim.director.plan(manifest(group("web", 2))).estimate_seconds == 0
    with pytest.raises(Exception, match="web/1"):
        sim.director.deploy(manifest(group("web", 2)))

    plan = sim.director.plan(manifest(group("web", 9, properties={"greeting": "new"})))

    assert plan_document(plan)["estimate_seconds"] >= 9 * 0.05


def test_versions_are_shown_before_and_after_with_those_of_a_stopped_instance(sim):
    sim.director.deploy(manifest(group("web", 2)))
    [old] = sim.director.plan(manifest(group("web", 2))).releases[0].after
    sim.director.stop("demo", "web/1")
    sim.director.upload_release(write_release(sim.folder / "next", JOBS | {"node": {"template": "other"}}))

    plan = sim.director.plan(manifest(group("web", 2)))

    [release], [stemcell] = plan_document(plan)["releases"], plan.stemcells
    [new] = set(release["after"]) - {old}
    assert (release["name"], release["before"], set(release["after"])) == ("app", [old], {old, new})
    assert f"release   app: {old} -> " in text(plan)
    assert stemcell.before == stemcell.after
    assert "stemcell" not in text(plan)


def test_a_disk_that_shrinks_is_warned_of_once_for_its_group(sim):
    sim.director.deploy(manifest(group("db", 2, persistent_disk=100)))

    plan = sim.director.plan(manifest(group("db", 2, persistent_disk=50)))

    assert plan.warning_codes == ("disk-shrinks",)
    assert "from 100 MB to 50 MB" in plan.warnings[0]
    assert sim.director.plan(manifest(group("db", 2, persistent_disk=200))).warnings == ()


def provider(port=1, shared=True, other_port=1):
    groups = [group("db", job="db", properties={"port": port}), group("x", job="db", properties={"port": other_port})]
    groups[0]["jobs"][0]["provides"] = {"db": {"as": "main", "shared": shared}}
    groups[1]["jobs"][0]["provides"] = {"db": {"as": "unused", "shared": True}}
    return manifest(*groups, name="data")


def test_consumers_are_the_deployments_that_use_a_link_which_changes_or_goes(sim):
    web = group("web", job="web")
    web["jobs"][0]["consumes"] = {"db": {"from": "main", "deployment": "data"}}
    for document in (provider(), manifest(web, name="shop"), manifest(group("a"), name="bystander")):
        sim.director.deploy(document)

    changed, gone = sim.director.plan(provider(port=2)), sim.director.plan(provider(shared=False))

    assert plan_document(changed)["consumers"] == plan_document(gone)["consumers"] == ["shop"]
    assert "link 'main' changes, which reaches shop only at its next deploy" in text(changed)
    assert "link 'main' GOES" in text(gone)
    assert sim.director.plan(provider(other_port=2)).consumers == ()

    sim.director.deploy(manifest(group("web"), name="shop"))
    assert sim.director.plan(provider(port=2)).consumers == ()

"""The names that jobs get, and what happens to those that nothing would resolve."""

import json

import pytest

from director import Director, DirectorError, Operator
from planners.dns.names import link_address
from tests.support.dns import DNS_JOBS, ON, DnsDirector, job_group
from tests.support.sim_director import group, manifest, write_release

DYNAMIC = {"networks": [{"name": "dhcp"}]}
SHARED = {"db": {"as": "main", "shared": True}}


def stack(features=None, **more):
    groups = job_group("my_db", "db", provides=SHARED), job_group("web", "web"), job_group("one", "self")
    return manifest(*groups, job_group("naming", "naming"), features=features or {}, **more)


@pytest.mark.parametrize(
    ("features", "own", "peer", "link"),
    [
        ({"use_dns_addresses": False}, "127.10.1.12", "127.10.1.10", "q-s0.{long} q-a2a3s3.{long}"),
        ({}, "{one}.one.default.demo.bosh", "{db}.{long}", "q-s0.{long} q-a2a3s3.{long}"),
        (
            {"use_short_dns_addresses": True},
            "q-m3n1s0.q-g3.bosh",
            "q-m1n1s0.q-g1.bosh",
            "q-n1s0.q-g1.bosh q-a2a3n1s3.q-g1.bosh",
        ),
        (
            {"use_link_dns_names": True},
            "q-m3n1s0.q-g3.bosh",
            "q-m1n1s0.q-g5.bosh",
            "q-n1s0.q-g5.bosh q-a2a3n1s3.q-g5.bosh",
        ),
    ],
)
def test_the_features_choose_the_form_of_addresses(tmp_path, features, own, peer, link):
    sim = DnsDirector(tmp_path)
    assert sim.director.deploy(stack(features)).plan.warnings == ()

    ids = {"one": sim.instances()["one/0"].id, "db": sim.instances()["my_db/0"].id, "long": "my-db.default.demo.bosh"}
    assert [sim.file(f"{name}/0") for name in ("one", "web", "naming")] == [
        text.format(**ids) for text in (own, f"hello['{peer}']", link)
    ]
    links_file = json.dumps([{"name": "main", "type": "db", "group": "5"}], indent=2) + "\n"
    assert sim.file("my_db/0", ".bosh/links.json") == links_file
    [shared], azs = sim.workspace.store.deployments.record("demo").shared_links, sim.workspace.store.dns.ids().azs
    assert link_address(shared.content, azs, azs=["z2", "z3"], status="healthy") == link.format(**ids).split()[1]
    assert sim.director.plan(stack(features)).is_empty


def test_the_links_file_lists_custom_and_switched_off_links_as_bosh_numbers_them(tmp_path):
    sim = DnsDirector(tmp_path)
    custom = [{"name": "mine", "type": "address"}]

    sim.director.deploy(manifest(job_group("a", "db", provides={"db": "nil"}, custom_provider_definitions=custom)))

    links = json.loads(sim.file("a/0", ".bosh/links.json"))
    assert [(link["name"], link["group"]) for link in links] == [("mine", "2"), ("db", "3")]


def test_the_provider_chooses_between_names_and_addresses_unless_the_consumer_does(tmp_path):
    sim = DnsDirector(tmp_path, settings=ON | {"dns": {"domain_name": "corp.internal"}})
    sim.director.deploy(manifest(job_group("db", "db", provides=SHARED), name="data"))
    wishes = {"silent": {}, "ips": {"ip_addresses": True}, "names": {"ip_addresses": False}}
    consumes = {"from": "main", "deployment": "data"}
    groups = (job_group(name, "web", consumes={"db": consumes | wish}) for name, wish in wishes.items())

    sim.director.deploy(manifest(*groups, features={"use_dns_addresses": False}))

    name = f"hello['{sim.instances('data')['db/0'].id}.db.default.data.corp.internal']"
    assert [sim.file(f"{group}/0") for group in wishes] == [name, "hello['127.10.1.10']", name]


def test_without_dns_instances_get_addresses_and_other_names_are_refused(tmp_path):
    sim = DnsDirector(tmp_path, settings={})
    db, web = job_group("db", "db"), job_group("web", "web")

    def refusal(*groups):
        with pytest.raises(DirectorError, match=r"'local_dns\.enabled' is off") as caught:
            sim.director.plan(manifest(*groups))
        return str(caught.value)

    assert "job 'naming' writes a DNS name of link 'db'" in refusal(db, job_group("a", "naming"))
    assert "job 'web' writes a DNS name of link 'db'" in refusal(job_group("db", "db", more=DYNAMIC), web)
    assert "aliases of link 'db'" in refusal(job_group("db", "db", provides={"db": {"aliases": [{"domain": "a.b"}]}}))

    warnings = sim.director.deploy(manifest(db, web, features={"use_link_dns_names": True})).plan.warnings
    assert "get IP addresses in place of DNS names" in warnings[0]
    assert "job 'bosh-dns' gets no records to serve" in warnings[1]
    assert (sim.file("web/0"), sim.new_calls("sync_dns")) == ("hello['127.10.1.10']", [])


def test_on_the_local_cloud_instances_get_addresses_although_dns_is_on(tmp_path):
    with Director(tmp_path / "state", cloud="local") as director:
        director.upload_release(write_release(tmp_path / "release", DNS_JOBS))
        director.update_settings(ON)

        plan = director.plan(manifest(group("db", job="db"), group("web", job="web")))
        with pytest.raises(DirectorError, match="use the host's resolver"):
            director.plan(manifest(group("db", job="db"), group("a", job="naming")))

    [peer] = plan["web/0"].spec.software.jobs[0].context["links"]["db"]["instances"]
    assert peer["address"] == plan["db/0"].ips["default"]
    assert "get IP addresses in place of DNS names" in plan.warnings[0]


def test_names_that_a_job_already_runs_with_stay_a_warning(tmp_path, monkeypatch):
    sim = DnsDirector(tmp_path, settings={})
    with monkeypatch.context() as as_in_earlier_versions:
        as_in_earlier_versions.setattr("planners.instances.unresolved_names.RenderedNames.check", lambda *_: None)
        sim.director.deploy(manifest(job_group("db", "db"), job_group("a", "naming")))

    warnings = sim.director.plan(manifest(job_group("db", "db"), job_group("a", "naming", 2))).warnings

    assert "which nothing resolves" in warnings[-1]


def test_a_setting_turns_names_without_records_into_a_warning(tmp_path):
    sim = DnsDirector(tmp_path, settings={"dns": {"allow_unresolved_names": True}})

    plan = sim.director.deploy(manifest(job_group("db", "db"), job_group("a", "naming"))).plan

    assert "which nothing resolves" in " ".join(plan.warnings)


def test_a_change_of_the_settings_waits_for_the_next_deploy(tmp_path):
    sim = DnsDirector(tmp_path)
    document = manifest(job_group("one", "self"))
    sim.director.deploy(document)
    name = sim.file("one/0")

    sim.director.update_settings({})
    sim.director.recreate("demo")
    assert (sim.file("one/0"), list(sim.rows())) == (name, ["demo/one/0"])

    plan = sim.director.deploy(document).plan
    assert (plan.root.stores, plan["one/0"].reasons) == (
        ("DNS records removed",),
        ("job 'self' renders differently: its DNS names",),
    )
    assert sim.file("one/0") == "127.10.1.10"


def test_a_provider_without_records_must_be_deployed_before_its_name_is_used(tmp_path):
    sim = DnsDirector(tmp_path, settings={})
    data = manifest(job_group("db", "db", provides=SHARED), name="data")
    sim.director.deploy(data)
    sim.director.update_settings(ON)
    consumer = manifest(job_group("a", "naming", consumes={"db": {"from": "main", "deployment": "data"}}))

    with pytest.raises(DirectorError, match="deploy 'data' again first"):
        sim.director.plan(consumer)
    sim.director.deploy(data)
    assert sim.director.plan(consumer).warnings == ()


def test_a_query_without_a_dns_server_is_a_warning_and_an_unknown_az_an_error(tmp_path):
    sim = DnsDirector(tmp_path)
    document = manifest(group("db", job="db"), group("a", job="naming"))

    [warning] = sim.director.plan(document).warnings
    assert "such as q-s0.db.default.demo.bosh" in warning

    lost = DNS_JOBS["naming"] | {"template": "{{ link('db').address(azs=['z9']) }}"}
    sim.director.upload_release(write_release(tmp_path / "lost", DNS_JOBS | {"naming": lost}))
    with pytest.raises(DirectorError, match="Unknown AZ: 'z9'"):
        sim.director.plan(document)


def test_numbers_are_claimed_with_the_plan_and_never_given_twice(tmp_path, database):
    sim = DnsDirector(tmp_path, database)
    short = {"features": {"use_short_dns_addresses": True}}
    first, second = (manifest(job_group("one", "self", more=DYNAMIC), name=name, **short) for name in "ab")
    sim.director.plan(first)
    assert sim.workspace.store.dns.ids().last_group == 0

    def overtaken(plan):
        return "a" in sim.workspace.store.deployments.stamps() or sim.director.deploy(first)

    sim.another(Operator(confirm=overtaken)).deploy(second)
    sim.director.delete_deployment("a")
    sim.director.deploy(first)

    assert [sim.file("one/0", deployment=name) for name in "ba"] == ["q-m2n3s0.q-g2.bosh", "q-m3n3s0.q-g3.bosh"]

"""The director's settings that concern VMs and their agents."""

import hashlib
from collections import Counter
from itertools import pairwise

import pytest
import yaml

from director import DirectorError
from director.clouds.base import CpiError
from director.clouds.local.defaults import DEFAULT_CLOUD_CONFIG
from director.clouds.sim import SimCloud
from tests.support.sim_director import SimDirector, group, manifest

CERTIFICATE = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"


@pytest.fixture
def sim(tmp_path):
    return SimDirector(tmp_path)


def trusted(sim):
    """What each instance was last told to trust since this was last asked. None is a compilation VM."""
    return {call.get("instance"): call.get("trusted_certs") for call in sim.new_calls("update_settings")}


def test_trusted_certificates_reach_every_vm_and_a_change_recreates_none(sim):
    document, digest = manifest(group("web", 2, "web")), hashlib.sha1(CERTIFICATE.encode()).hexdigest()
    sim.director.update_settings({"trusted_certs": CERTIFICATE})
    sim.director.deploy(document)
    assert trusted(sim) == {None: digest, "web/0": digest, "web/1": digest}
    assert sim.director.plan(document).is_empty
    sim.director.restart("demo", "web/0", converge=False)
    assert trusted(sim) == {"web/0": digest}
    sim.director.stop("demo", "web/1")
    vms = {vm.cid for vm in sim.cloud.vms()}

    sim.director.update_settings({})
    plan = sim.director.deploy(document).plan

    assert [(c.name, c.action, c.reasons) for c in plan.changes] == [
        ("web/0", "update", ("trusted certificates changed",))
    ]
    assert trusted(sim) == {"web/0": None}
    sim.director.start("demo", "web/1", converge=False)
    assert trusted(sim) == {"web/1": None}
    assert {vm.cid for vm in sim.cloud.vms()} == vms
    assert sim.director.plan(document).is_empty


def test_certificates_that_an_agent_failed_to_take_are_sent_again(sim):
    document = manifest(group("web"))
    sim.director.deploy(document)
    sim.director.update_settings({"trusted_certs": CERTIFICATE})
    sim.configure(fail=[{"method": "update_settings"}])
    with pytest.raises(DirectorError):
        sim.director.deploy(document)

    assert sim.director.plan(document)["web/0"].reasons == ("trusted certificates changed",)


def flushes(sim):
    return [(call["instance"], call["ips"]) for call in sim.new_calls("delete_arp_entries")]


def test_only_older_vms_on_the_same_subnet_are_told_of_new_addresses_and_only_once(sim):
    sim.director.deploy(manifest(group("near"), group("far", azs=["z2"]), name="other"))
    sim.director.deploy(manifest(group("web", 2)))
    assert flushes(sim) == []
    sim.director.update_settings({"flush_arp": True})

    plan = sim.director.deploy(manifest(group("web", 40))).plan

    new = sorted(change.ips["default"] for change in plan.changes)
    assert sorted(flushes(sim)) == [("near/0", new), ("web/0", new), ("web/1", new)]


def test_neighbours_forget_a_recreated_vm_before_its_jobs_start_even_if_one_is_silent(sim):
    sim.director.update_settings({"flush_arp": True})
    sim.director.deploy(manifest(group("quiet"), name="other"))
    sim.director.deploy(manifest(group("web", 3)))
    sim.cloud.silence_agent(sim.instances("other")["quiet/0"].vm_cid)
    addresses = {name: instance.ips["default"] for name, instance in sim.instances().items()}
    sim.new_calls()

    sim.director.recreate("demo")

    told = set()
    for call in sim.new_calls("delete_arp_entries", "start"):
        if call["method"] == "start":
            others = addresses.keys() - {call["instance"]}
            assert {(other, addresses[call["instance"]]) for other in others} <= told
        else:
            told |= {(call["instance"], address) for address in call["ips"]}
    assert len(told) == 6


def test_a_first_deploy_on_a_dynamic_network_flushes_nothing_among_its_own_vms(sim):
    config = yaml.safe_load(DEFAULT_CLOUD_CONFIG)
    config["networks"].append({"name": "dhcp", "type": "dynamic", "subnets": [{"az": "z1"}]})
    sim.director.update_settings({"flush_arp": True})

    sim.director.deploy(manifest(group("web", 40, networks=[{"name": "dhcp"}])), cloud_config=config)

    assert flushes(sim) == []


@pytest.fixture
def creations(monkeypatch):
    """The `env.bosh` of each `create_vm`, by instance. None is a compilation VM."""
    seen, call = {}, SimCloud.call

    async def recording(self, method, arguments, context):
        if method == "create_vm":
            seen[context.instance] = arguments[5]["bosh"]
        return await call(self, method, arguments, context)

    monkeypatch.setattr(SimCloud, "call", recording)
    return seen


def test_new_vms_get_the_settings_under_their_own_env_and_old_ones_are_left(sim, creations):
    old = group("old")
    sim.director.deploy(manifest(old))
    bosh = {"ntp": ["a"], "swap_size": 1, "blobstores": [{"options": {"password": "s3cret"}}]}
    settings = {"agent": {"env": {"bosh": bosh}}, "remove_dev_tools": True}
    [warning] = sim.director.update_settings(settings).warnings
    own = {"ntp": ["b"], "password": "mine", "remove_dev_tools": False}

    plan = sim.director.deploy(manifest(old, group("plain", job="web"), group("own", env={"bosh": own}))).plan

    assert "'blobstores' in 'agent.env.bosh' has no effect" in warning
    assert [change.name for change in plan.changes] == ["own/0", "plain/0"]
    assert creations["own/0"].items() >= (own | {"swap_size": 1}).items()
    assert (creations["plain/0"]["ntp"], creations["plain/0"]["remove_dev_tools"]) == (["a"], True)
    assert "remove_dev_tools" not in creations[None]
    assert "s3cret" not in str((creations, sim.director.settings(redact=False)))


def test_create_vm_is_tried_as_often_as_the_settings_say(sim, monkeypatch):
    tries, call = Counter(), SimCloud.call

    async def failing(self, method, arguments, context):
        tries[method] += 1
        if method == "create_vm":
            raise CpiError("VMCreationFailed", "no room", ok_to_retry=True)
        return await call(self, method, arguments, context)

    monkeypatch.setattr(SimCloud, "call", failing)
    sim.director.update_settings({"max_vm_create_tries": 2})

    with pytest.raises(DirectorError, match="no room"):
        sim.director.deploy(manifest(group("web")))

    assert tries["create_vm"] == 2


def test_max_threads_limits_the_calls_to_the_cloud(sim):
    sim.director.update_settings({"max_threads": 1})
    sim.configure(latency={"create_vm": 0.02})

    sim.director.deploy(manifest(group("web", 3)))

    calls = sim.new_calls("create_vm")
    assert all(one["end"] <= other["start"] for one, other in pairwise(calls))


@pytest.mark.slow
def test_a_vm_that_stays_silent_for_the_agent_wait_timeout_can_be_kept(sim):
    sim.director.update_settings({"agent": {"agent_wait_timeout": 1}, "keep_unreachable_vms": True})
    sim.configure(latency={"ping": 30})

    with pytest.raises(DirectorError, match="did not answer within 1 s"):
        sim.director.deploy(manifest(group("web")))

    assert len(sim.cloud.vms()) == 1


def test_the_default_vm_strategy_yields_to_the_manifests(sim):
    document = manifest(group("a"), group("b", update={"vm_strategy": "delete-create"}))
    sim.director.update_settings({"default_update_vm_strategy": "create-swap-delete"})
    sim.director.deploy(document)

    assert [change.vm for change in sim.director.plan(document, recreate=True).changes] == ["swap", "replace"]


def test_errands_can_be_allowed_on_stopped_instances(sim):
    sim.director.deploy(manifest(group("a", job="check")))
    sim.director.stop("demo")
    with pytest.raises(DirectorError, match="is stopped"):
        sim.director.run_errand("demo", "check")

    sim.director.update_settings({"allow_errands_on_stopped_instances": True})

    assert [result.exit_code for result in sim.director.run_errand("demo", "check")] == [0]


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"record_events": True, "enable_short_lived_nats_bootstrap_credentials": True}, None),
        ({"record_events": False}, "'record_events' has no effect; events are always recorded"),
        ({"db": {"password": "x"}}, "name the database with --database"),
        ({"networks": {"enable_cpi_management": True}}, "managed networks are not supported"),
        ({"trusted_certs": "/etc/ca.pem"}, "holds no certificate"),
    ],
)
def test_a_key_that_does_not_do_what_it_says_is_a_warning(sim, settings, says):
    assert [says in warning for warning in sim.director.update_settings(settings).warnings] == [True] * bool(says)


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"trusted_certs": f"{CERTIFICATE}-----BEGIN RSA PRIVATE KEY-----"}, "holds a private key"),
        ({"max_vm_create_tries": 0}, "use 1 or more"),
        ({"agent": {"agent_wait_timeout": 0}}, "use 1 or more"),
    ],
)
def test_a_harmful_value_is_refused(sim, settings, says):
    with pytest.raises(DirectorError, match=says):
        sim.director.update_settings(settings)

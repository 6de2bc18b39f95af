"""Other people's HOT templates, unedited, on the sim cloud, where none of their scripts runs."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from director import Director, DirectorError, import_heat
from director.clouds.sim import SimRecords
from tests.support.environment import require_shared
from tests.support.heat import Imported
from tests.support.waiting import eventually

CLEARWATER = {
    "public_mgmt_net_id": "public",
    "public_sig_net_id": "public",
    "flavor": "m1.small",
    "image": "trusty",
    "key_name": "ops",
    "dnssec_key": "c2VjcmV0",
    "zone": "ims.test",
    "bono_cluster_size": "2",
}
CLUSTERS = {"bono", "sprout", "homer", "dime", "vellum"}
VALUES = {
    "admin_pass": "Hush123",
    "metadata": "{}",
    "private_net_cidr": "10.9.0.0/24",
    "private_net_gateway": "10.9.0.1",
    "private_net_pool_start": "10.9.0.20",
    "private_net_pool_end": "10.9.0.30",
}


@pytest.fixture
def clearwater(tmp_path):
    template = require_shared("heat/clearwater/clearwater.yaml")
    with Imported(tmp_path, template, parameters=CLEARWATER) as imported:
        yield imported


def test_clearwater_deploys_in_heats_order_and_a_new_size_touches_only_that_cluster(clearwater, tmp_path):
    (tmp_path / "state/sim").mkdir(parents=True, mode=0o700)
    (tmp_path / "state/sim/config.yml").write_text("latency: {start: 0.5}")
    cloud = SimRecords(tmp_path / "state/sim")

    def starts():
        return {call["instance"]: call for call in cloud.calls() if call["method"] == "start"}

    def has_finished(instance):
        return any(call.get("script") == "post-start" and call["instance"] == instance for call in cloud.calls())

    with ThreadPoolExecutor() as pool, Director(tmp_path / "state") as operator:
        deploy, signalled = pool.submit(clearwater.deploy), []
        for group in ("dns", "ellis"):
            eventually(lambda group=group: deploy.done() or has_finished(f"{group}/0"))
            signalled.append(set(starts()))
            operator.signal("demo", f"{group}-wait_condition")
        deploy.result()

    assert signalled == [{"dns/0"}, {"dns/0", "ellis/0"}]
    canaries = [starts()[f"{cluster}/0"] for cluster in CLUSTERS]
    assert max(call["start"] for call in canaries) < min(call["end"] for call in canaries)

    template, larger = require_shared("heat/clearwater/clearwater.yaml"), tmp_path / "larger"
    import_heat(template, name="demo", out=larger, parameters=CLEARWATER | {"sprout_cluster_size": "3"})
    again = clearwater.director.plan(larger / "manifest.yml", cloud_config=larger / "cloud-config.yml")
    clearwater.manifest.write_text(clearwater.manifest.read_text().replace("instances: 2", "instances: 1"))
    assert {change.name: change.action for change in again.changes} == {"sprout/1": "create", "sprout/2": "create"}
    assert {change.name: change.action for change in clearwater.plan().changes} == {"bono/1": "delete"}


def test_clearwaters_scripts_are_those_that_heat_would_have_made(clearwater):
    ips = {change.name: change.ips for change in clearwater.plan().instances}
    dns, ellis = ips["dns/0"], ips["ellis/0"]

    assert len(ips) == 8
    for instance, own in ips.items():
        group, index = instance.split("/")
        template = yaml.safe_load(require_shared(f"heat/clearwater/{group}.yaml").read_text())
        text = template["resources"]["server"]["properties"]["user_data"]["str_replace"]["template"]
        values = {
            "index": index,
            "zone": "ims.test",
            "dnssec_key": "c2VjcmV0",
            "repo_url": "http://repo.cw-ngv.com/stable",
            "dn_range_start": "6505550000",
            "dn_range_length": "1000",
            "private_sig_cidr": "192.168.1.0/24",
            "private_sig_gateway": "192.168.1.254",
            "private_mgmt_ip": own["mgmt_network"],
            "private_sig_ip": own.get("sig_network"),
            "public_ip": own["mgmt_network-floating"],
            "public_mgmt_ip": own["mgmt_network-floating"],
            "public_sig_ip": own.get("sig_network-floating"),
            "dns_mgmt_ip": dns["mgmt_network"],
            "dns_sig_ip": dns["sig_network"],
            "etcd_ip": "" if group == "ellis" else ellis["mgmt_network"],
        }
        expected = re.sub(r"__([a-z_]+?)__", lambda found, values=values: values[found[1]], text)

        handle = rf"curl -sS .*/signals/demo/{group}-wait_condition\?signature=\w+'"
        assert re.sub(handle, "wc_notify", clearwater.rendered(instance)) == expected
        assert own["mgmt_network"].startswith("192.168.0.")


@pytest.mark.parametrize(
    ("name", "instances", "without_counterpart"),
    [
        ("hello_world", 1, []),
        ("native_waitcondition", 1, []),
        ("vm_with_cinder", 1, []),
        ("servers_in_new_neutron_net", 2, []),
        ("asg_of_servers", 3, []),
        ("lb_server", 1, ["member"]),
        ("autoscaling", 2, ["cpu_alarm_high", "cpu_alarm_low", "lb", "listener", "pool", "lb_monitor", "asg.member"]),
    ],
)
def test_an_example_imports_once_just_what_has_no_counterpart_is_left_out(
    tmp_path, name, instances, without_counterpart
):
    template = require_shared(f"heat/examples/{name}.yaml")
    declared = yaml.safe_load(template.read_text())["parameters"]
    parameters = {key: VALUES.get(key, "some") for key, entry in declared.items() if "default" not in entry}

    if without_counterpart:
        with pytest.raises(DirectorError) as caught:
            Imported(tmp_path, template, parameters=parameters)
        assert [problem.cause.split("'")[1] for problem in caught.value.problems] == without_counterpart
        assert all(problem.at.line for problem in caught.value.problems)

    with Imported(tmp_path, template, parameters=parameters, leave_out=without_counterpart) as imported:
        assert len(imported.plan().instances) == instances
    assert not any(b"Hush123" in path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file())

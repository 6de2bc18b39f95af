import pytest

from tests.support.fleets import cloud_config
from tests.support.sim_cli import SimCli, actions
from tests.support.sim_director import group, manifest


@pytest.fixture
def cli(tmp_path):
    cli = SimCli(tmp_path)
    for name in ("large", "small"):
        cli.deploy(manifest(group("web", vm_type=name), name=name))
    return cli


def test_the_exit_status_of_status_tells_unwell_from_behind(cli):
    cli("status", "--detailed-exitcode")
    cli("update-cloud-config", cli.write("new.yml", cloud_config(small={"ram": 1})))
    assert "cloud config 'default' has changed" in cli("status").out
    cli("status", "--detailed-exitcode", status=3)

    cli.cloud.fail_jobs(cli.json("-d", "large", "instances")[0]["vm_cid"])

    expected = {"deployment": "large", "failing": ["web/0"], "silent": [], "behind": [], "task": None}
    assert cli.json("status", status=1)[0].items() >= expected.items()
    cli("-d", "small", "status")


@pytest.mark.slow
def test_a_config_is_planned_everywhere_before_it_is_stored_and_then_rolled_out(cli):
    broken = cli.write("broken.yml", cloud_config(large=None, small={"ram": "((ram))"}))
    large, small = cli.json("plan", "--all", "--cloud-config", broken, "-v", "ram=1", status=1)
    assert large["error"]["name"] == "InstanceGroupUnknownVmType"
    assert (large["instances"], large["groups"], large["consumers"], large["estimate_seconds"]) == ([], [], [], 0)
    assert (small["error"], actions(small)) == (None, {"web/0": "recreate"})
    both = "--cloud-config", "cloud.yml", "--runtime-config", cli.write("runtime.yml", {"tags": {"a": "((a))"}})
    assert "1 to tag" in cli("plan", "--all", *both, "-v", "a=b").out
    cli("plan", "--all", "--detailed-exitcode")

    cli("update-cloud-config", cli.write("new.yml", cloud_config(small={"ram": 1})))
    assert "### Plan for `small`" in cli("plan", "--all", "--detailed-exitcode", "--format", "markdown", status=3).out
    cli.flags.remove("-n")
    cli("deploy", "--all", stdin="n\n", status=1)
    assert "Deployed 2 deployments: large, small" in cli("deploy", "--all", "-m", "more memory", stdin="y\n").out

    assert cli.json("-d", "small", "history")[-1]["message"] == "more memory"
    assert [(task["deployment"], task["state"]) for task in cli.json("tasks")[:2]] == [
        ("small", "done"),
        ("large", "done"),
    ]
    cli("status", "--detailed-exitcode")


@pytest.mark.slow
def test_a_failed_rollout_says_where_it_stopped(cli):
    cli("update-cloud-config", cli.write("new.yml", cloud_config(small={"ram": 1}, large={"ram": 2})))
    cli.write(".director/sim/config.yml", {"fail": [{"method": "start", "times": 1}]})

    assert "The rollout stopped at 'large'. It did not get to small." in cli("deploy", "--all", status=1).err
    assert [plan["deployment"] for plan in cli.json("deploy", "--all")] == ["large", "small"]


@pytest.mark.parametrize(
    "typed",
    [
        "plan --all x.yml",
        "plan --all --offline",
        "plan --all -v a=b",
        "plan x.yml --skip a",
        "deploy --all --recreate",
        "deploy",
        "-d a deploy --all",
    ],
)
def test_flags_that_do_not_fit_all_are_bad_usage(tmp_path, typed):
    SimCli(tmp_path, uploads=False)(*typed.split(), status=2)


def test_storing_a_config_shows_its_redacted_diff_and_asks(tmp_path):
    cli = SimCli(tmp_path, uploads=False)
    cli.flags.remove("-n")
    update = "update-runtime-config", cli.write("runtime.yml", {"tags": {"owner": "ops", "pin": "((pin))"}})

    refused = cli(*update, "-v", "pin=first-secret", stdin="n\n", status=1)
    assert '+ /tags: {"owner": "ops", "pin": <redacted>}' in refused.err
    cli("runtime-config", status=1)

    cli(*update, "-v", "pin=first-secret", stdin="y\n")
    unattended = cli(*update, "-v", "pin=second-secret")
    assert "~ /tags/pin: <redacted> -> <redacted>" in unattended.err
    assert cli.json("runtime-config")["tags"]["pin"] == "second-secret"


def test_a_diff_points_into_the_subnet_that_changes(tmp_path):
    cli, config = SimCli(tmp_path, uploads=False), cloud_config()
    cli("update-cloud-config", "cloud.yml")
    config["networks"][0]["subnets"][1]["dns"] = ["127.0.0.53"]

    [difference] = cli.json("update-cloud-config", cli.write("new.yml", config))["differences"]

    assert difference["path"] == "/networks/name=default/subnets/1/dns"


def test_a_rollback_can_be_previewed_under_the_rules(cli):
    cli.deploy(manifest(group("web", properties={"greeting": "new"}), name="small"))

    assert actions(cli.json("-d", "small", "rollback", "--dry-run")) == {"web/0": "update"}
    assert len(cli.json("-d", "small", "history")) == 2

    cli("update-config", "--type", "rules", cli.write("rules.yml", {"rules": [{"name": "up", "max_down": 0}]}))
    assert "'up'" in cli("-d", "small", "rollback", "--dry-run", status=1).err


def test_a_change_of_state_can_be_previewed_under_the_rules(cli):
    before = cli.json("instances"), cli.json("tasks", "--recent")

    [change] = cli.json("-d", "small", "stop", "web/0", "--hard", "--dry-run")["instances"]

    assert (change["state"], change["vm"]) == ("detached", "delete")
    assert "1 to recreate" in cli("-d", "small", "recreate", "--dry-run").out
    assert (cli.json("instances"), cli.json("tasks", "--recent")) == before

    cli("update-config", "--type", "rules", cli.write("rules.yml", {"rules": [{"name": "up", "max_down": 0}]}))
    assert "'up'" in cli("-d", "small", "restart", "--dry-run", status=1).err

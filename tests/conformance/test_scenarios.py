import pytest

from tests.support.conformance import CommandLinePlayer, Player, as_recorded, scenarios

pytestmark = pytest.mark.slow

SCENARIOS = {name: scenario for name, scenario in scenarios().items() if "bosh_quirk" not in scenario}
THROUGH_THE_COMMAND_LINE = set(list(SCENARIOS)[::20])


def check(step, actual):
    if "expect" in step:
        assert as_recorded(actual, step["expect"]) == step["expect"], step["do"]
    else:
        assert "error" not in actual


def action_seen(instance):
    if instance["was"] is None or instance["vm"] == "new":
        return {"create", "recreate"}
    return {"update"} if instance["restarted"] else {"keep"}


@pytest.mark.parametrize("name", [name for name in SCENARIOS if name not in THROUGH_THE_COMMAND_LINE])
def test_the_result_is_that_of_bosh(name, tmp_path):
    player = Player(tmp_path)
    for step in SCENARIOS[name]["steps"]:
        check(step, player.play(step))


@pytest.mark.parametrize("name", sorted(THROUGH_THE_COMMAND_LINE))
def test_the_command_line_gives_the_result_of_bosh_and_previews_it(name, tmp_path):
    player = CommandLinePlayer(tmp_path)
    for step in SCENARIOS[name]["steps"]:
        actual = player.play(step)
        check(step, actual)
        if step["do"] == "deploy" and "error" in actual:
            assert player.preview["error"] == actual["error"] | {"message": actual["message"]}
        elif step["do"] == "deploy":
            staying = [planned for planned in player.preview["instances"] if planned["action"] != "delete"]
            for planned, instance in zip(staying, actual["instances"], strict=True):
                assert all(planned[key] == instance[key] for key in ("group", "index", "az", "ips"))
                assert planned["action"] in action_seen(instance)
            assert player.preview["compile"] == actual["compiled"]


def test_every_scenario_without_a_quirk_is_played():
    assert len(SCENARIOS) == 287

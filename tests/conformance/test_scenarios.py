import pytest

from tests.support.conformance import Player, as_recorded, scenarios
from tests.support.environment import require_program

SCENARIOS = {name: scenario for name, scenario in scenarios().items() if "bosh_quirk" not in scenario}


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_result_is_that_of_bosh(name, tmp_path):
    require_program("ruby")
    player = Player(tmp_path)
    for number, step in enumerate(SCENARIOS[name]["steps"]):
        actual = player.play(step)
        if "expect" in step:
            assert as_recorded(actual, step["expect"]) == step["expect"], f"step {number}: {step['do']}"
        else:
            assert "error" not in actual


def test_every_scenario_without_a_quirk_is_played():
    assert len(SCENARIOS) == 287

import pytest

from tests.support.sim_director import SimDirector, group, manifest
from tests.support.statements import recording_statements

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("operation", ["plan", "deploy"])
def test_the_sql_of_a_plan_or_an_unchanged_redeploy_does_not_grow_with_the_fleet(tmp_path, monkeypatch, operation):
    monkeypatch.setattr("director.tasks.running._CANCEL_POLL_SECONDS", float("inf"))  # It goes by the clock.

    def statements(size):
        def fleet(greeting):
            web = group("web", size, "web", {"greeting": greeting}, azs=["z1", "z2"])
            return manifest(group("db", size, "db", persistent_disk=10), web, update={"max_in_flight": 30})

        sim = SimDirector(tmp_path / str(size))
        sim.director.deploy(fleet("hello"))
        with recording_statements() as recorded, sim.another() as director:
            getattr(director, operation)(fleet("hello" if operation == "deploy" else "changed"))
        return len(recorded)

    assert 10 < statements(2) == statements(60) < 150

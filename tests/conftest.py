import gc
import os

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

os.environ |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Besides the tests that are marked, those on PostgreSQL and those of whole runs belong to the slow tier."""
    for item in items:
        if "postgres" in item.name.lower() or item.nodeid.startswith(("tests/e2e/", "tests/scenarios/")):
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    """Spares the garbage collector the thousands of collected tests. In a forked child it would copy them all."""
    gc.freeze()


@pytest.fixture(autouse=True)
def own_signal_ports(monkeypatch):
    """A new state draws its port at random. Each worker has a range that no other draws from."""
    first = 10_000 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")) % 10 * 1000
    monkeypatch.setattr("director.workspace._SIGNAL_PORTS", range(first, first + 1000))


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    """A value for `--database`."""
    from tests.support.postgres import fresh_database

    return fresh_database() if request.param == "postgres" else None


@pytest.fixture
def sim(tmp_path, database):
    """A director on the sim cloud, once on each kind of database."""
    from tests.support.sim_director import SimDirector

    sim = SimDirector(tmp_path, database)
    with sim.director:
        yield sim


@pytest.fixture(scope="session")
def _running_servers():
    from tests.support.remote import servers

    with servers() as running:
        yield running


@pytest.fixture
def servers(_running_servers):
    """A server in this process for any state, to go through with `-e`."""
    yield _running_servers
    _running_servers.forget()

import pytest

from tests.support.serving import on_sim, serving
from tests.support.sim_director import SimDirector


@pytest.fixture(scope="session")
def sim(tmp_path_factory):
    return SimDirector(tmp_path_factory.mktemp("served"))


@pytest.fixture(scope="session")
def server(sim):
    """One for all tests that can share it, each with deployments and users of its own."""
    with serving(on_sim(sim.folder), "--max-upload", "1", "--silence", "86400") as server:
        yield server


@pytest.fixture(scope="session")
def admin(server):
    return server.admin


@pytest.fixture(scope="session")
def reader(server):
    return server.new_user("reader", "--read-only")

import pytest

from tests.support.dashboards import visitor
from tests.support.serving import on_sim, serving
from tests.support.sim_director import SimDirector


@pytest.fixture(scope="session")
def estate(tmp_path_factory):
    return SimDirector(tmp_path_factory.mktemp("dashboard"))


@pytest.fixture(scope="session")
def site(estate):
    """One server for the dashboard's tests, each with deployments and users of its own."""
    with serving(on_sim(estate.folder), "--silence", "86400") as server:
        yield server


@pytest.fixture(scope="session")
def boss(site):
    return visitor(site, "boss")


@pytest.fixture(scope="session")
def onlooker(site):
    return visitor(site, "onlooker", "--read-only")

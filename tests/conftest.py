import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    """A value for `--database`."""
    from tests.support.postgres import fresh_database

    return fresh_database() if request.param == "postgres" else None


@pytest.fixture
def rehearsal(tmp_path, database):
    """A director on the sim cloud, once on each kind of database."""
    from tests.support.rehearsal import Rehearsal

    rehearsal = Rehearsal(tmp_path, database)
    with rehearsal.director:
        yield rehearsal

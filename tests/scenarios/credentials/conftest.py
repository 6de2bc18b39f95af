import pytest

from tests.support.mutual_tls import Estate


@pytest.fixture
def database():
    return None


@pytest.fixture
def estate(sim, monkeypatch):
    """Its certificates have EC keys, which take no time to make."""
    monkeypatch.setattr("director.credentials.generators._KEY_BITS", None)
    estate = Estate(sim)
    with estate.director:
        yield estate
    estate.workspace.close()

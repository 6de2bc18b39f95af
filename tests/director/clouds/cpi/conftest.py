import pytest

from tests.support.cpi_clouds import cpi_rig


@pytest.fixture
def rig(tmp_path):
    with cpi_rig(tmp_path) as rig:
        yield rig

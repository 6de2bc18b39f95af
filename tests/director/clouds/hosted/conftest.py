import pytest

from tests.support.container_vms import containers, needs_containers  # noqa: F401
from tests.support.local_vms import opened_host


@pytest.fixture(params=["plain", "sandboxed", pytest.param("container", marks=needs_containers)])
def mode(request):
    return request.param


@pytest.fixture
def host(request, tmp_path, monkeypatch, mode):
    if mode == "container":
        yield request.getfixturevalue("containers")
    else:
        yield from opened_host(tmp_path, monkeypatch, mode)

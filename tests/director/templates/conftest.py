import pytest

from tests.support.environment import require_program
from tests.support.rendering import Workbench


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    require_program("ruby")
    bench = Workbench(tmp_path_factory.mktemp("jobs"))
    with bench.renderer:
        yield bench


@pytest.fixture
def bench_without_ruby(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    bench = Workbench(tmp_path)
    with bench.renderer:
        yield bench

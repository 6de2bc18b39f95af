import pytest

from director.templates import renderer
from director.templates.erb import ErbEngine
from tests.support.environment import require_program


class LastingEngine(ErbEngine):
    def close(self):
        """Starting Ruby for each deploy would take a third of these tests' time."""


@pytest.fixture(scope="module")
def ruby():
    require_program("ruby")
    engine = LastingEngine()
    yield engine
    ErbEngine.close(engine)


@pytest.fixture(autouse=True)
def _one_ruby_for_all_deploys(ruby, monkeypatch):
    monkeypatch.setattr(renderer, "ErbEngine", lambda: ruby)

"""A misspelt option of a variable is refused when it is handed in, but never blocks what is already stored."""

import pytest
import yaml

from director import DirectorError
from tests.support.sim_director import SimDirector, group, manifest

MISSPELT = {"variables": [{"name": "secret", "type": "password", "options": {"lenght": 30}}]}
MANIFEST = yaml.safe_dump(manifest(group("web"), **MISSPELT))


def test_it_is_refused_in_a_new_manifest_or_runtime_config(tmp_path):
    director = SimDirector(tmp_path).director
    with pytest.raises(DirectorError, match="did you mean 'length'"):
        director.deploy(MANIFEST)
    director.update_config("runtime", MISSPELT)
    with pytest.raises(DirectorError, match="did you mean 'length'"):
        director.deploy(manifest(group("web")))


@pytest.mark.parametrize("where", ["manifest", "runtime config"])
def test_what_an_earlier_version_stored_is_still_recreated_and_rolled_back(tmp_path, monkeypatch, where):
    director = SimDirector(tmp_path).director
    plain = manifest(group("web"))
    with monkeypatch.context() as earlier:
        earlier.setattr("planners.variables.options.meant_key", lambda written, known: None)
        if where == "runtime config":
            director.update_config("runtime", MISSPELT)
        director.deploy(MANIFEST if where == "manifest" else plain)

    recreated = director.recreate("demo").plan
    director.update_config("runtime", {"variables": []})
    director.deploy(manifest(group("web", 2)))
    rolled_back = director.rollback("demo", to=1).plan

    assert (recreated["web/0"].action, rolled_back["web/1"].action) == ("recreate", "delete")
    assert any("unknown key 'lenght' is ignored" in warning for warning in recreated.warnings)

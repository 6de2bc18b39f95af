"""`deployments` lists every release and stemcell that a deployment's instances may run."""

import pytest

from director import DirectorError
from tests.support.conformance import DATA
from tests.support.sim_director import JOBS, SimDirector, group, manifest, write_release

DOCUMENT = manifest(group("web", 2), stemcells=[{"alias": "default", "os": "ubuntu-jammy", "version": "latest"}])
BOTH, NEW = (["0+dev.1", "0+dev.2"], ["1.1", "1.2"]), (["0+dev.2"], ["1.2"])


@pytest.fixture
def sim(tmp_path):
    """A deployment for which a newer release and a newer stemcell have been uploaded."""
    sim = SimDirector(tmp_path)
    sim.director.upload_stemcell(DATA / "stemcells/ubuntu-jammy-1.1.tgz")
    sim.director.deploy(DOCUMENT)
    sim.director.upload_stemcell(DATA / "stemcells/ubuntu-jammy-1.2.tgz")
    sim.director.upload_release(write_release(tmp_path / "next", JOBS | {"node": {"template": "new"}}))
    return sim


def versions(sim):
    [info] = sim.director.deployments()
    return tuple([name.partition("/")[2] for name in names] for names in (info.releases, info.stemcells))


def test_an_upgrade_that_fails_at_the_canary_uses_both_versions_until_it_is_finished(sim):
    sim.configure(fail=[{"method": "start", "times": 1}])
    with pytest.raises(DirectorError):
        sim.director.deploy(DOCUMENT)
    assert versions(sim) == BOTH

    sim.director.deploy(DOCUMENT)
    assert versions(sim) == NEW


@pytest.mark.parametrize("leave", ["stop", "ignore"])
def test_an_instance_that_an_upgrade_leaves_behind_keeps_its_versions_listed(sim, leave):
    getattr(sim.director, leave)("demo", "web/1")
    sim.director.deploy(DOCUMENT)
    assert versions(sim) == BOTH

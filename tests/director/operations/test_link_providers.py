"""What may provide a link."""

import pytest

from director import DirectorError
from tests.support.sim_director import JOBS, SimDirector, group, manifest, write_release

SHARING = [{"name": "db", "release": "app", "provides": {"db": {"shared": True}}}]


@pytest.fixture
def sim(tmp_path):
    return SimDirector(tmp_path)


def errand(**more):
    return group("db", job="db", lifecycle="errand") | more


@pytest.mark.parametrize(
    ("groups", "use"),
    [
        ([errand(jobs=SHARING)], "it is shared"),
        ([errand(), group("web", job="web")], "group 'web' consumes it"),
        ([errand(), group("web", job="web", lifecycle="errand")], "group 'web' consumes it"),
    ],
)
def test_an_errand_group_has_no_address_to_give_to_others(sim, groups, use):
    with pytest.raises(DirectorError, match=f"errand group 'db' has no address on network 'default'.* but {use}"):
        sim.director.deploy(manifest(*groups))

    assert sim.director.deployments() == []


@pytest.mark.parametrize(
    "provider",
    [
        errand(),
        errand(jobs=SHARING, instances=0),
        errand(jobs=[{"name": name, "release": "app"} for name in ("db", "web")]),
    ],
)
def test_an_errand_groups_link_is_accepted_if_nobody_misses_an_address(sim, provider):
    sim.director.deploy(manifest(provider))

    assert [deployment.status for deployment in sim.director.deployments()] == ["succeeded"]


@pytest.mark.parametrize("value", [True, False])
def test_a_provided_link_cannot_be_optional(sim, tmp_path, value):
    job = JOBS["db"] | {"provides": [{"name": "db", "type": "db", "optional": value}]}
    before = sim.director.releases()

    with pytest.raises(DirectorError, match="only a link that is consumed can be 'optional'") as raised:
        sim.director.upload_release(write_release(tmp_path / "other", {"db": job}, name="other"))

    assert (raised.value.name, sim.director.releases()) == ("JobInvalidLinkSpec", before)

"""`clean-up` of many releases reads each once."""

from unittest.mock import patch

from models import artifacts
from tests.support.serving import release_tarball
from tests.support.sim_director import SimDirector, group, manifest


def test_unused_releases_go_in_one_pass(tmp_path):
    sim = SimDirector(tmp_path)
    director, wanted = sim.director, manifest(group("web"))
    director.deploy(wanted)
    for version in range(1, 13):
        (tmp_path / "extra.tgz").write_bytes(release_tarball("extra", str(version), {}))
        director.upload_release(tmp_path / "extra.tgz")

    with patch.object(artifacts, "decode", wraps=artifacts.decode) as decoded:
        assert len(director.clean_up().releases) == 10

    assert decoded.call_count == 3, "each of those that stay"
    assert [release.version for release in director.releases() if release.name == "extra"] == ["12", "11"]
    assert director.plan(wanted).is_empty

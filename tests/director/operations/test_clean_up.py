"""What `clean-up` keeps."""

import pytest

from tests.support.serving import release_tarball
from tests.support.sim_director import SimDirector


@pytest.mark.parametrize(("everything", "kept"), [(False, ["5", "4", "1"]), (True, ["1"])])
def test_a_release_stays_while_a_current_runtime_config_names_it(tmp_path, everything, kept):
    director = SimDirector(tmp_path).director
    for version in "12345":
        (tmp_path / "extra.tgz").write_bytes(release_tarball("extra", version, {}))
        director.upload_release(tmp_path / "extra.tgz")
    faulty = [{"name": "absent", "version": 1}, {"name": "app", "version": "((unset))"}, "no mapping"]
    director.update_config("runtime", {"releases": [{"name": "extra", "version": 2}]})
    director.update_config("runtime", {"releases": [*faulty, {"name": "extra", "version": 1}]})
    director.update_config("runtime", {"releases": "no list"}, name="broken")

    director.clean_up(all=everything)

    assert [release.version for release in director.releases() if release.name == "extra"] == kept

"""Which stemcell a manifest gets on the container cloud. Planning needs no container."""

import pytest
import yaml

from director import Director, DirectorError
from director.clouds.container.image import image_name
from tests.support.environment import ROOT
from tests.support.serving import stemcell_tarball


@pytest.fixture
def director(tmp_path):
    with Director(tmp_path / "state", cloud="container") as director:
        yield director


def plan_with(director, stemcell, **more):
    manifest = yaml.safe_load((ROOT / "fixtures/counter/manifest.yml").read_text())
    manifest["releases"][0]["url"] = f"file://{ROOT}/fixtures/counter/release"
    return director.plan(manifest | {"stemcells": [{"alias": "default", **stemcell}], **more})


@pytest.mark.parametrize(
    "stemcell",
    [
        {"os": "ubuntu-jammy", "version": "latest"},
        {"os": "ubuntu-xenial", "version": "621.latest"},
        {"name": "bosh-aws-xen-hvm-ubuntu-noble-go_agent", "version": "1.25"},
    ],
)
def test_the_image_stands_in_for_any_ubuntu_stemcell_and_the_plan_says_so(director, stemcell):
    [warning] = plan_with(director, stemcell).warnings
    asked = f"{stemcell.get('os') or stemcell['name']}/{stemcell['version']}"
    assert f"{asked} is not uploaded, so the image {image_name()} stands in" in str(warning)


def test_the_built_in_stemcell_needs_no_stand_in(director):
    assert not plan_with(director, {"os": "host", "version": "latest"}).warnings


def test_nothing_stands_in_for_windows(director):
    with pytest.raises(DirectorError, match="no stemcell for the OS 'windows2019'"):
        plan_with(director, {"os": "windows2019", "version": "latest"})


def test_a_stemcell_for_another_cloud_is_refused(director, tmp_path):
    (tmp_path / "stemcell.tgz").write_bytes(stemcell_tarball("elsewhere", "ubuntu-jammy"))
    with pytest.raises(DirectorError, match="no CPI takes the formats"):
        director.upload_stemcell(tmp_path / "stemcell.tgz")

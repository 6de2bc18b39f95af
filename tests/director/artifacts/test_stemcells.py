import pytest

from director.artifacts.stemcells import open_stemcell
from planners.domain.catalog import Stemcell
from planners.errors import DirectorError
from tests.support.tarballs import symlink, tarball

MANIFEST = """
name: tiny
operating_system: ubuntu-jammy
version: 1.10
api_version: 3
stemcell_formats: [raw]
cloud_properties: {disk: 5120}
"""


def upload(tmp_path, members, digest=None):
    (tmp_path / "stemcell.tgz").write_bytes(tarball(members))
    return open_stemcell("stemcell.tgz", tmp_path / "scratch", base=tmp_path, digest=digest)


def test_a_stemcell_gives_its_image_and_what_a_cloud_needs(tmp_path):
    opened = upload(tmp_path, {"./stemcell.MF": MANIFEST, "./image": "disk"})
    assert opened.stemcell == Stemcell("tiny", "ubuntu-jammy", "1.10")
    assert (opened.cloud_properties, opened.api_version, opened.formats) == ({"disk": 5120}, 3, ("raw",))
    assert opened.image.read_text() == "disk"


def test_an_old_stemcell_needs_only_a_name_and_a_version(tmp_path):
    opened = upload(tmp_path, {"stemcell.MF": "name: old\nversion: 7", "image": ""})
    assert (opened.stemcell, opened.api_version, opened.formats) == (Stemcell("old", "old", "7"), None, ())


@pytest.mark.parametrize(
    ("members", "digest", "name"),
    [
        ({"image": ""}, None, "StemcellInvalidArchive"),
        ({"stemcell.MF": MANIFEST}, None, "StemcellImageNotFound"),
        ({"stemcell.MF": MANIFEST, "image": symlink("stemcell.MF")}, None, "StemcellImageNotFound"),
        ({"stemcell.MF": MANIFEST, "image": "", "../x": ""}, None, "StemcellInvalidArchive"),
        ({"stemcell.MF": "name: tiny", "image": ""}, None, "ValidationMissingField"),
        ({"stemcell.MF": MANIFEST.replace(": 3", ": three"), "image": ""}, None, "ValidationInvalidType"),
        ({"stemcell.MF": MANIFEST, "image": ""}, "0" * 40, "StemcellSha1DoesNotMatch"),
    ],
)
def test_a_faulty_stemcell_is_refused(tmp_path, members, digest, name):
    with pytest.raises(DirectorError) as raised:
        upload(tmp_path, members, digest)
    assert raised.value.name == name

import gzip
import tarfile

import pytest

from director.artifacts.archives import Tarball
from director.artifacts.releases import open_release
from planners.errors import DirectorError


@pytest.mark.parametrize(
    ("text", "what"),
    [
        ("name: app\nversion: '1'\ncommit_hash: abc\njobs: []\n", "the list of what one version of a release contains"),
        ("\ufeffbuilds:\r\n  a: {version: '1'}\r\n", "the index of a release's versions"),
        ("name: shop\ninstance_groups: []\n", "a deployment's manifest"),
    ],
)
def test_a_yaml_file_is_told_from_a_release(tmp_path, text, what):
    (tmp_path / "app-1.yml").write_text(text)
    with pytest.raises(DirectorError, match=f"(?s)is not a release, but {what}.*release's folder.*--tarball"):
        open_release(str(tmp_path / "app-1.yml"), tmp_path)


def test_the_headers_of_a_member_are_limited_together_however_they_are_read(tmp_path):
    header = tarfile.TarInfo("././@LongLink")
    header.type, header.size = tarfile.GNUTYPE_LONGNAME, 2**19
    chained = (header.tobuf(tarfile.GNU_FORMAT) + b"a".ljust(header.size, b"\0")) * 3
    (tmp_path / "a.tgz").write_bytes(gzip.compress(chained + tarfile.TarInfo("a").tobuf() + bytes(1024)))
    with pytest.raises(DirectorError, match="damaged"):
        Tarball(tmp_path / "a.tgz", "a.tgz").check()

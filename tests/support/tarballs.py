"""Builds tarballs member by member, malformed ones included."""

import gzip
import io
import tarfile


def special(kind, target=""):
    member = tarfile.TarInfo()
    member.type, member.linkname = kind, target
    return member


def symlink(target):
    return special(tarfile.SYMTYPE, target)


def hard_link(target):
    return special(tarfile.LNKTYPE, target)


def tarball(members, gzipped=True):
    """`members` is a dict or a list of pairs: a name, and text, bytes or a special member.

    Equal members give equal bytes at any time, so that a digest is the same in every test worker.
    """
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, content in members.items() if isinstance(members, dict) else members:
            if isinstance(content, tarfile.TarInfo):
                content.name = name
                tar.addfile(content)
            else:
                data = content.encode() if isinstance(content, str) else content
                member = tarfile.TarInfo(name)
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))
    return gzip.compress(buffer.getvalue(), mtime=0) if gzipped else buffer.getvalue()


def files_in(data):
    with tarfile.open(fileobj=io.BytesIO(data)) as tar:
        return {member.name.removeprefix("./"): tar.extractfile(member).read() for member in tar if member.isfile()}

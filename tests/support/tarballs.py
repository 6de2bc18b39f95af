"""Builds tarballs member by member, malformed ones included."""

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


def tarball(members, mode="w:gz"):
    """`members` is a dict or a list of pairs: a name, and text, bytes or a special member."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as tar:
        for name, content in members.items() if isinstance(members, dict) else members:
            if isinstance(content, tarfile.TarInfo):
                content.name = name
                tar.addfile(content)
            else:
                data = content.encode() if isinstance(content, str) else content
                member = tarfile.TarInfo(name)
                member.size = len(data)
                tar.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def files_in(data):
    with tarfile.open(fileobj=io.BytesIO(data)) as tar:
        return {member.name.removeprefix("./"): tar.extractfile(member).read() for member in tar if member.isfile()}

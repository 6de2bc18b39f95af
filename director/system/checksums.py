"""Digests of files, in BOSH's notation: bare SHA-1 hex, `ALGORITHM:HEX`, or several joined by `;`."""

import hashlib
import re
from pathlib import Path
from typing import Self

from planners.bosh_errors import BoshError
from planners.codes import Code
from planners.errors import DirectorError
from planners.frozen import frozen

_HEX_DIGITS = {"sha1": 40, "sha256": 64, "sha512": 128}


def file_checksum(path: Path, algorithm: str) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


@frozen
class ExpectedDigest:
    """What the file called `subject` must hash to. Its errors carry `code`."""

    subject: str
    code: Code
    checksums: tuple[tuple[str, str], ...]

    @classmethod
    def parse(cls, text: str, subject: str, code: Code) -> Self:
        checksums = []
        for part in text.lower().strip("; ").split(";"):
            prefix, _, checksum = part.strip().rpartition(":")
            algorithm = prefix or "sha1"
            if len(checksum) != _HEX_DIGITS.get(algorithm) or not re.fullmatch("[0-9a-f]+", checksum):
                fix = "give 40 hex digits of SHA-1, or 'sha256:' and 64 hex digits"
                in_bosh = () if algorithm in _HEX_DIGITS else BoshError.UNKNOWN_ALGORITHM.of(algorithm=algorithm)
                raise DirectorError(code, f"the digest given for {subject} is malformed", fix, in_bosh=in_bosh)
            checksums.append((algorithm, checksum))
        return cls(subject, code, tuple(checksums))

    def verify(self, path: Path) -> None:
        for algorithm, expected in self.checksums:
            if (actual := file_checksum(path, algorithm)) != expected:
                cause = f"{self.subject} does not match its digest: its {algorithm} is {actual}, not {expected}"
                prefix = "" if algorithm == "sha1" else f"{algorithm}:"
                in_bosh = BoshError.WRONG_DIGEST.of(expected=prefix + expected, actual=prefix + actual)
                raise DirectorError(self.code, cause, "get the file again, or correct the digest", in_bosh=in_bosh)

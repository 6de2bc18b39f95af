"""Files that exist only in memory, for content that may hold secrets."""

import os
from typing import IO

_CLOSE_ON_EXEC = 1


def memory_file(content: bytes = b"") -> IO[bytes]:
    """Opens a file without a name, which lasts as long as a process has it open.

    It calls the C library, since a Python that was built for old systems, such as conda-forge's, lacks `memfd_create`.
    """
    import ctypes

    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"director", _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    file = os.fdopen(descriptor, "w+b")
    file.write(content)
    file.seek(0)
    return file

"""The Director API that the `bosh` CLI speaks, the workers that run its tasks, and the watch over the VMs."""

from importlib.util import find_spec

from planners.codes import Code
from planners.errors import DirectorError

_EXTRA = ("asyncssh", "huey", "prometheus_client")


def require_extra() -> None:
    if missing := [name for name in _EXTRA if find_spec(name) is None]:
        cause = f"the server needs packages that are not installed ({', '.join(missing)})"
        raise DirectorError(Code.MissingProgram, cause, "install this package with its 'server' extra")

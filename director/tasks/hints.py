"""Puts errors, and the commands that they recommend, into BOSH's terms, for those who use the server."""

import re

from planners.bosh_errors import outline
from planners.errors import DirectorError

_HINT = re.compile(r"'director (?P<words>(?:-d \S+ )?(?P<verb>[a-z][a-z-]*)(?: [^'\n]*)?)'")
_IN_BOSH = frozenset({
    "attach-disk", "cancel-task", "clean-up", "cloud-check", "delete-deployment", "delete-disk", "delete-release",
    "delete-stemcell", "delete-vm", "deploy", "deployments", "disks", "errands", "ignore", "instances", "logs",
    "recreate", "releases", "restart", "start", "stemcells", "stop", "task", "tasks", "unignore", "update-cloud-config",
    "update-config", "update-cpi-config", "update-runtime-config", "upload-release", "upload-stemcell", "vms",
    "delete-snapshot", "events", "run-errand", "snapshots",
})  # fmt: skip
_SPELT_OTHERWISE = {"disks": "instances --details"}


def for_bosh_cli(message: str) -> str:
    """Rewrites each quoted `director` command. One that `bosh` lacks is said to be for the director's machine."""

    def rewritten(hint: re.Match[str]) -> str:
        if hint["verb"] not in _IN_BOSH:
            return f"{hint[0]} (on the director's machine)"
        return f"'bosh {_SPELT_OTHERWISE.get(hint['words'], hint['words'])}'"

    return _HINT.sub(rewritten, message)


def error_for_bosh_cli(error: DirectorError) -> str:
    """Returns an error in BOSH's words, which pipelines match, followed by its places, causes and fixes."""
    return for_bosh_cli("\n".join(filter(None, [outline(problem.in_bosh for problem in error.problems), str(error)])))

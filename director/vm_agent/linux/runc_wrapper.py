"""Wraps the runc that bpm calls, and fits each bundle to what a container inside a container may have."""

import json
import os
import resource
from pathlib import Path


def main(*arguments: str) -> None:
    """Edits the bundle's config, and then executes the real runc, whose command line is in the arguments."""
    command = list(arguments)
    position = command.index("--bundle")
    file = Path(command[position + 1], "config.json")
    configuration = json.loads(file.read_bytes())
    # A VM has no cgroup to divide, so limits on memory and processes are not enforced.
    for key in ("cgroupsPath", "resources"):
        configuration.get("linux", {}).pop(key, None)
    for limit in configuration["process"].get("rlimits") or ():
        if (most := resource.getrlimit(getattr(resource, limit["type"]))[1]) != resource.RLIM_INFINITY:
            limit.update(soft=min(limit["soft"], most), hard=min(limit["hard"], most))
    file.write_text(json.dumps(configuration))
    # The kernel allows each user 200 keyrings, and all VMs have the same root.
    command.insert(position, "--no-new-keyring")
    os.execv(command[0], command)

"""The `monit` command of a container VM. It hands its arguments to the agent, which supervises the processes."""

import asyncio
import sys

from director.vm_agent import unix_transport
from director.vm_agent.linux import paths


def main(*arguments: str) -> None:
    try:
        reply = asyncio.run(unix_transport.request(paths.MONIT, arguments))
    except OSError as error:
        sys.exit(f"monit: the agent cannot be reached: {error}")
    if "error" in reply:
        sys.exit(f"monit: {reply['error']}")
    print(reply["output"], end="")

"""Runs the programs of a container VM's own system."""

import subprocess
from pathlib import Path

from director.vm_agent.errors import RequestError


def run_tool(program: str, *arguments: str | Path) -> None:
    """Runs a program to its end, and raises an error with what it said if it fails."""
    try:
        done = subprocess.run([program, *arguments], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except FileNotFoundError:
        raise RequestError(f"this VM has no {program}; recreate it from a stemcell that has one") from None
    if done.returncode:
        raise RequestError(f"{program} failed: {done.stderr.decode(errors='replace').strip()}")

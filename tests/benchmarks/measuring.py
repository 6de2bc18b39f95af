"""Measures whole processes, with the children that they wait for, such as Ruby."""

import os
import subprocess
import sys
import time
from statistics import median
from tempfile import TemporaryFile
from typing import NamedTuple

from tests.support.command_line import Command
from tests.support.serving import task_of


class Cost(NamedTuple):
    wall: float
    cpu: float
    peak_mb: float


def cost_of(command: Command, *arguments):
    with TemporaryFile() as errors:
        began = time.perf_counter()
        process = command.start(*arguments, stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        wall, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        if process.returncode:
            errors.seek(0)
            sys.exit(errors.read().decode()[-2000:])
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def median_of(costs):
    return Cost(*map(median, zip(*costs, strict=True)))


def cpu_of(process):
    """The CPU seconds that a `psutil.Process` has used so far, without those of its children."""
    return sum(process.cpu_times()[:2])


def finish(client, response, pause):
    """Waits until the task that a request has queued is done, and asks again after each `pause`."""
    path = f"/tasks/{task_of(response)}"
    while not (task := client.json(path))["timestamp"]:
        time.sleep(pause)
    if task["state"] != "done":
        sys.exit(task["result"])

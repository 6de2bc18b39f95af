"""Whether the process that holds a lock or a task is alive."""

import math
import os
import subprocess
from pathlib import Path

from models.processes import is_alive, this_process


def name_of(pid):
    """As format 1 stored it: with the start time that the kernel gives."""
    started = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[19]
    return f"{this_process().rsplit(' ', 2)[0]} {pid} {started}"


def test_a_process_is_alive_until_it_ends_even_if_nobody_has_reaped_it():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        name = name_of(child.pid)
        assert is_alive(name, math.inf)
        assert not is_alive(f"{name}0", math.inf), "another process has its id"
        child.stdin.close()
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        assert not is_alive(name, math.inf)
    assert not is_alive(name, math.inf)


def test_this_process_is_named_as_another_would_check_it():
    assert this_process() == name_of(os.getpid())

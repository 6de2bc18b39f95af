"""Runs `director` as an operator would: in a process of its own, or for speed in this one."""

import io
import json
import os
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest.mock import patch

from director.cli import main
from tests.support.environment import ROOT


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Command:
    """`director` in `folder`, with its state there. A call asserts the exit `status`, unless that is None."""

    servers = None
    """If these are set, the command goes through one of them, as `user`."""
    user = None

    def __init__(self, folder, *flags, own_process=False, program=None):
        self.folder = folder
        self.state = folder / ".director"
        self.flags = [str(flag) for flag in flags]
        self.own_process = own_process or program is not None
        self.program = [str(program)] if program else [sys.executable, "-m", "director"]
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("DIRECTOR_")}
        self.environment = inherited | {"DIRECTOR_TRACEBACK": "1"} | ({} if program else {"PYTHONPATH": str(ROOT)})

    def __call__(self, *arguments, status=0, stdin=""):
        if self.own_process:
            process = self.start(*arguments, stdin=subprocess.PIPE)
            out, err = process.communicate(stdin)
            outcome = Outcome(process.returncode, out, err)
        else:
            outcome = self._here([*self.flags, *map(str, arguments)], stdin)
        assert "Traceback (most recent" not in outcome.err or "the end of" in outcome.err, outcome.err
        assert status in (None, outcome.status), f"{arguments}: {outcome.status}\n{outcome.out}\n{outcome.err}"
        return outcome

    def json(self, *arguments, status=0):
        return self("--json", *arguments, status=status).json

    def start(self, *arguments, **options):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [*self.program, *self.flags, *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.folder, env=self._variables(), text=True, **streams | options)

    def _variables(self):
        if self.servers is None:
            return self.environment
        cloud = self.flags[self.flags.index("--cloud") + 1] if "--cloud" in self.flags else None
        return self.environment | self.servers.variables(self.state, cloud, self.user)

    def _here(self, arguments, stdin):
        out, err = io.StringIO(), io.StringIO()
        with (
            chdir(self.folder),
            patch.dict(os.environ, self._variables(), clear=True),
            patch("sys.stdin", io.StringIO(stdin)),
            redirect_stdout(out),
            redirect_stderr(err),
        ):
            try:
                main(arguments)
            except SystemExit as ending:
                return Outcome(ending.code, out.getvalue(), err.getvalue())

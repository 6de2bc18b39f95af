"""The unmodified `bosh` CLI, pointed at a server."""

import os
import subprocess

from tests.support.environment import require_program


class Bosh:
    def __init__(self, server, folder):
        self.program, self.folder = require_program("bosh"), folder
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(folder), **server.variables}

    def __call__(self, *arguments, status=0, stdin="", **variables):
        done = subprocess.run(
            [self.program, "--tty", "--no-color", *map(str, arguments)],
            cwd=self.folder,
            env=self.environment | variables,
            input=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        print(f"$ bosh {' '.join(map(str, arguments))} -> {done.returncode}\n{done.stdout}")
        assert done.returncode == status, arguments
        return done.stdout

"""`python -m tests.support.dying METHOD ARGUMENT...` is `director`, killed the moment that such a call has returned."""

import os
import signal
import sys

from director.cli import main
from director.clouds.connection import CloudConnection

fatal, log_call = sys.argv.pop(1), CloudConnection.log_call


def log_call_and_die(connection, edge, method, *rest):
    log_call(connection, edge, method, *rest)
    if method == fatal:
        os.kill(os.getpid(), signal.SIGKILL)


CloudConnection.log_call = log_call_and_die
main()

"""The tutorial, run on real processes as it is written."""

import re
import shlex
import shutil
import subprocess

from director import Operator
from director.tasks.running import user_of
from tests.support.command_line import Command
from tests.support.environment import ROOT, require_program
from tests.support.loopback import deleting_everything, own_cloud_config, processes_of


def steps(text):
    """Each command of the page, with what it is shown to print."""
    for block in re.findall(r"```console\n(.*?)```", text, re.DOTALL):
        for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
            typed, _, shown = step.partition("\n")
            yield typed, shown


def steady(output):
    """The output without what differs from run to run: times, durations and the ids of disks."""
    return re.sub(r"(\d{4}-\d\d-\d\d )?\d\d:\d\d:\d\d|(?<=Duration: ).*|\d+\.\d s|disk-\w+", "*", output)


def words(output):
    """The output with single spaces, since the width of a column follows that of the addresses."""
    return re.sub(" +", " ", steady(output))


def pattern(shown):
    """Matches what is shown, where a line of three dots stands for any number of lines."""
    lines = words(shown).splitlines(keepends=True)
    return "".join(r"(?:.*\n)*" if line.strip() == "..." else re.escape(line) for line in lines)


def test_every_command_prints_what_the_tutorial_shows(tmp_path):
    require_program("curl")
    shutil.copytree(ROOT / "fixtures/quickstart", tmp_path / "fixtures/quickstart")
    command = Command(tmp_path)
    program = tmp_path / "bin/director"
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\nexec {shlex.join(command.program)} "$@"\n')
    program.chmod(0o755)
    environment = command.environment | {"DIRECTOR_NON_INTERACTIVE": "1", "no_proxy": "*"}
    environment["PATH"] = f"{program.parent}:{environment['PATH']}"

    # The addresses are moved to ranges of the test's own, so that it can run beside `make demo`.
    cloud_config = own_cloud_config(tmp_path)
    zones = re.findall(r"(127\.\d+\.\d+\.)0/24", cloud_config.read_text())
    text = (ROOT / "docs/tutorial.md").read_text()
    text = re.sub(r"127\.10\.(\d)\.", lambda address: zones[int(address[1]) - 1], text)
    text = re.sub(r"(?<=  )you$", user_of(Operator()), text, flags=re.MULTILINE)
    command("-n", "update-cloud-config", cloud_config)

    with deleting_everything(command.state):
        command("-n", "deploy", "fixtures/quickstart/manifest.yml")  # As `make demo` does.
        for typed, shown in steps(text):
            streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            done = subprocess.run(["sh", "-c", typed], cwd=tmp_path, env=environment, text=True, check=False, **streams)
            assert re.fullmatch(pattern(shown), words(done.stdout)), f"$ {typed}\n{done.stdout}"
            assert done.returncode == (1 if "Error:" in shown or typed == "director status" else 0), typed
        assert [task["state"] for task in command.json("tasks")].count("error") == 1
        assert (command.json("deployments"), processes_of(command.state)) == ([], [])

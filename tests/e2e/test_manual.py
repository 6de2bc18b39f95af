"""The manual's examples, run as they are written."""

import re
import shlex
import shutil

import pytest

from tests.support.command_line import Command
from tests.support.environment import ROOT


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture
def command(tmp_path):
    shutil.copytree(ROOT / "fixtures/quickstart", tmp_path / "fixtures/quickstart")
    return Command(tmp_path, "-n", "--cloud", "sim")


def test_the_readme_shows_the_plan_that_is_printed(command):
    manifest = command.folder / "fixtures/quickstart/manifest.yml"
    command("deploy", manifest)
    manifest.write_text(manifest.read_text().replace("Hello", "Hi").replace("instances: 3", "instances: 4"))
    typed, _, printed = blocks("README.md", "console")[0].partition("\n")
    assert command(*typed.split()[2:]).out.partition("Duration: ")[:2] == printed.partition("Duration: ")[:2]


def test_a_days_work_runs(command):
    for line in blocks("docs/command-line.md", "sh")[1].splitlines():
        command(*shlex.split(line)[1:])
    assert [task["state"] for task in command.json("tasks")] == ["done"] * 6
    assert command.json("deployments") == []


def test_the_example_of_the_python_api_runs(command, monkeypatch, capsys):
    monkeypatch.chdir(command.folder)
    exec(blocks("docs/python-api.md", "python")[0], {})
    assert capsys.readouterr().out.splitlines()[-1] == "web/2 127.10.1.12"

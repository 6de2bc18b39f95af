import re
import shlex
import subprocess

import click
import pytest

from director.cli.root import root
from tests.support.command_line import Command
from tests.support.environment import ROOT, require_program

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def assert_parses(line):
    """The command and its flags exist, and it has the arguments that it needs."""
    words = shlex.split(re.split(r" [|<>&]| \.\.\.|\)\"$", line)[0], comments=True)[1:]
    with root.make_context("director", words) as context:
        name, command, rest = root.resolve_command(context, [*context._protected_args, *context.args])
        if "--help" not in rest and not isinstance(command, click.Group):
            command.make_context(name, rest, parent=context)


@pytest.mark.parametrize("name", root.list_commands(None))
def test_each_command_has_an_example_that_parses(tmp_path, name):
    examples = re.findall(
        r"director .*", Command(tmp_path)(name, "--help").out.partition("Example")[2].split("\n\n")[0]
    )
    assert any(name in example for example in examples)
    for example in examples:
        assert_parses(example)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_and_links_of_the_manual_exist(page):
    text = page.read_text()
    for block in re.findall(r"```(?:sh|console)\n(.*?)```", text, re.DOTALL):
        for line in re.findall(r"^(?:\$ )?(?:\.venv/bin/)?(director .*)", block.replace("\\\n", " "), re.MULTILINE):
            assert_parses(line)
    assert [link for link in re.findall(r"\]\((?!http)([^)#]+)", text) if not (page.parent / link).exists()] == []


@pytest.mark.slow
@pytest.mark.parametrize(("typed", "offered"), [("rec", "recreate"), ("deploy --skip-", "--skip-drain")])
def test_bash_completes_commands_and_flags(tmp_path, typed, offered):
    program = shlex.join(Command(tmp_path).program)
    (tmp_path / "director").write_text(f'#!/bin/sh\nexec {program} "$@"\n')
    (tmp_path / "director").chmod(0o755)
    script = f"""
        PATH=$PWD:$PATH
        eval "$(director completion bash)"
        COMP_WORDS=(director {typed}) COMP_CWORD={len(typed.split())}
        _director_completion director
        echo "${{COMPREPLY[@]}}"
    """
    bash = [require_program("bash"), "-c", script]
    assert subprocess.check_output(bash, cwd=tmp_path, env=Command(tmp_path).environment, text=True).strip() == offered

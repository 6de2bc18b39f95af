import os
import shutil

import pytest

from tests.support.environment import require_program
from tests.support.sim_cli import SimCli, actions
from tests.support.sim_director import group, manifest


def test_a_syntax_error_says_what_the_parser_expected(bench):
    assert "syntax error, unexpected" in str(bench.error({"a.erb": "<% x = [1, 2) %>"}))


def test_big_decimals_need_no_require(bench):
    assert bench.texts("a.erb", "<%= (BigDecimal('1.5') * BigDecimal(2)).to_s('F') %>") == ["3.0"]


@pytest.mark.slow
def test_another_ruby_renders_again_and_is_named_as_the_reason(tmp_path):
    require_program("ruby")
    cli = SimCli(tmp_path, {"prints": {"template": ""}, "plain": {"template": ""}}, uploads=False)
    (tmp_path / "specs/app/jobs/prints/monit").write_text("<%= ENV['PRINTS'] %>")
    (tmp_path / "specs/app/jobs/plain/monit").write_text("<%= 1 %>")
    cli("upload-release", "specs/app")
    ruby, real = tmp_path / "bin/ruby", shutil.which("ruby")
    ruby.parent.mkdir()
    cli.environment["PATH"] = f"{ruby.parent}:{os.environ['PATH']}"

    def install(version):
        ruby.write_text(
            f'#!/bin/sh\n[ "$1" = --version ] && exec echo ruby {version}\nPRINTS={version} exec {real} "$@"'
        )
        ruby.chmod(0o755)

    wanted = manifest(group("a", job="prints"), group("b", job="plain"))
    install("3.1.2")
    cli.deploy(wanted)
    install("3.4.2")
    assert actions(cli.plan(wanted)) == {"a/0": "update"}
    assert "job 'prints' renders differently: Ruby 3.1.2 -> 3.4.2" in cli.plan_text(wanted)
    cli.deploy(wanted)
    assert actions(cli.plan(wanted)) == {}
    cli.environment["PATH"] = str(tmp_path / "nothing")
    assert actions(cli.plan(wanted)) == {}

"""No template runs for ever, or outlives the director."""

import subprocess
import sys

import psutil
import pytest

from director.templates import erb
from tests.support.environment import ROOT, require_program
from tests.support.waiting import eventually

LONG = "{% set long = range(100000) | list %}"
HANGING = """
import sys
from pathlib import Path
from tests.support.rendering import Workbench
Workbench(Path(sys.argv[1])).files({"a.erb": "<% spawn('sleep', '600'); loop {} %>"})
"""


@pytest.mark.parametrize(
    "source",
    [
        LONG + "{% for a in long %}{% for b in long %}{% endfor %}{% endfor %}",
        LONG + "{% for a in long if -1 in long %}{% endfor %}",
        "{% macro f(n) %}{% if n %}{{ f(n - 1) }}{{ f(n - 1) }}{% endif %}{% endmacro %}{{ f(60) }}",
    ],
)
def test_a_jinja_template_that_takes_too_long_is_stopped(bench_without_ruby, monkeypatch, source):
    with monkeypatch.context() as patch:
        patch.setattr(erb, "LONGEST_SILENCE_SECONDS", 0.02)
        assert "template 'a.j2' was stopped after 0.02 seconds" in str(bench_without_ruby.error({"a.j2": source}))
    assert bench_without_ruby.texts("a.j2", "{% for n in [2, 3] if n > 2 %}{{ n ** 2 * 2 }}{% endfor %}") == ["18"]


@pytest.mark.parametrize("source", ["{{ 9 ** (9 ** 9) }}", "{{ 'a' * 10 ** 11 }}", "{{ 10 ** 11 * [0] }}"])
def test_a_jinja_template_cannot_begin_a_vast_computation(bench_without_ruby, source):
    assert "OverflowError" in str(bench_without_ruby.error({"a.j2": source}))


@pytest.mark.slow
def test_ruby_and_its_children_end_with_the_director(tmp_path):
    require_program("ruby")

    def is_gone(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    with subprocess.Popen([sys.executable, "-c", HANGING, tmp_path], cwd=ROOT) as director:
        try:
            parent = psutil.Process(director.pid)
            eventually(lambda: any(child.name() == "sleep" for child in parent.children(recursive=True)))
            family = parent.children(recursive=True)
        finally:
            director.kill()
    try:
        eventually(lambda: all(map(is_gone, family)))
    finally:
        for process in family:
            if not is_gone(process):
                process.kill()

from dataclasses import fields
from pathlib import Path

import pytest

from planners.domain.settings import Settings
from planners.errors import ProblemCollector
from planners.manifests.settings import read_settings, settings_document
from tests.support.sim_cli import SimCli


@pytest.fixture
def cli(tmp_path):
    return SimCli(tmp_path, uploads=False)


def test_the_defaults_are_shown_without_beginning_a_state(cli):
    assert cli.json("settings")["name"] == "director"
    assert not cli.state.exists()


def test_an_unknown_key_is_a_warning_with_its_line(cli):
    update = cli.json("update-settings", cli.write("s.yml", "name: prod\nnmae: x\n"))

    assert update["changed"] == ["name"]
    assert update["warnings"] == ["s.yml:2: settings: unknown key 'nmae' is ignored; did you mean 'name'?"]
    assert cli.json("settings")["name"] == "prod"


@pytest.mark.parametrize("text", ["name: [a]\n", "name: ((who))\n", "name: a/b\n", "- name\n"])
def test_a_faulty_file_changes_nothing(cli, text):
    error = cli.json("update-settings", cli.write("s.yml", text), status=1)["error"]

    assert error["message"].startswith("s.yml:1: ")
    assert not cli.state.exists()


def test_the_name_stays_when_it_is_left_out(cli):
    cli("update-settings", cli.write("s.yml", "name: prod\n"))

    assert cli.json("update-settings", cli.write("s.yml", "{}"))["changed"] == []
    assert cli.json("settings")["name"] == "prod"


def test_what_is_shown_reads_back_the_same():
    problems = ProblemCollector()

    assert read_settings(settings_document(Settings()), problems) == Settings()
    assert (problems.errors, problems.warnings) == ((), ())


def test_the_manual_lists_every_key():
    page = (Path(__file__).parents[3] / "docs/settings.md").read_text()

    assert [f.metadata["key"] for f in fields(Settings) if f"`{f.metadata['key']}`" not in page] == []

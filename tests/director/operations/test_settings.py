from dataclasses import fields
from pathlib import Path

import pytest

from planners.domain.settings import Settings
from planners.errors import ProblemCollector
from planners.manifests.settings import read_settings, settings_document
from tests.support.command_line import Command
from tests.support.sim_cli import SimCli
from tests.support.sim_director import group, manifest
from tests.support.token_issuer import uaa_settings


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


@pytest.mark.parametrize(
    ("uaa", "cause"),
    [
        ({"url": None}, "needs an https:// address"),
        ({"url": "http://uaa"}, "needs an https:// address"),
        ({"url": "https://ada:secret@uaa"}, "with no user"),
        ({"urls": ["https://uaa"]}, "either 'url' or 'urls'"),
        ({"public_key": None}, "must be an RSA public key"),
        ({"public_key": "-----BEGIN PUBLIC KEY-----"}, "must be an RSA public key"),
        ({"symmetric_key": "-----BEGIN PUBLIC KEY-----"}, "give it as 'public_key'"),
        ({"symmetric_key": "<redacted>"}, "none is stored"),
    ],
)
def test_a_uaa_through_which_nobody_could_log_in_is_refused(cli, uaa, cause):
    assert cause in cli("update-settings", cli.write("s.yml", uaa_settings(**uaa)), status=1).err


def test_a_secret_is_stored_encrypted_and_survives_an_edit_of_what_is_shown(cli):
    cli("update-settings", cli.write("s.yml", uaa_settings(symmetric_key="((key))")), "-v", "key=correct-horse")
    shown = cli("settings").out

    update = cli.json("update-settings", cli.write("s.yml", shown.replace("name: director", "name: prod")))

    assert update["changed"] == ["name"]
    assert cli.json("settings", "--no-redact")["user_management"]["uaa"]["symmetric_key"] == "correct-horse"
    assert b"correct-horse" not in b"".join([shown.encode(), *cli.files().values()])


def test_a_setting_is_dropped_only_after_a_question(cli):
    cli("update-settings", cli.write("s.yml", uaa_settings()))
    asking = Command(cli.folder, "--cloud", "sim")

    refused = asking("update-settings", cli.write("s.yml", "name: prod\n"), stdin="n\n", status=1)

    assert "go back to their defaults: user_management.provider" in refused.err
    assert cli.json("settings")["user_management"]["provider"] == "uaa"


def test_a_saved_plan_is_refused_once_a_setting_has_changed(tmp_path):
    cli = SimCli(tmp_path)
    cli.plan(manifest(group("web")), "--out", "saved")
    cli("update-settings", cli.write("s.yml", "name: prod\n"))

    assert "a setting has changed" in cli("apply", "saved", status=1).err


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("local_dns.enabled: true", "write local_dns: {enabled: VALUE}"),
        ("config_server: {uaa.client_id: a}", "write uaa: {client_id: VALUE}"),
        ("trusted_certs: >\n  -----BEGIN CERTIFICATE-----\n  AAAA\n  -----END CERTIFICATE-----\n", "paste it whole"),
        ("trusted_certs: |\n  -----BEGIN CERTIFICATE-----\n  AAAA\n", "paste it whole"),
    ],
)
def test_a_setting_that_is_typed_so_that_it_would_do_nothing_is_refused(cli, text, fix):
    assert fix in cli("update-settings", cli.write("s.yml", text), status=1).err


def test_a_bundle_of_certificates_may_have_comments_and_windows_line_ends():
    bundle = "# A CA\r\n-----BEGIN CERTIFICATE-----\r\nAAAA\r\nAA==\r\n-----END CERTIFICATE-----\r\n" * 2
    problems = ProblemCollector()

    assert read_settings({"trusted_certs": bundle}, problems).trusted_certs == bundle
    problems.raise_errors()


def test_dns_addresses_without_dns_are_a_warning(cli):
    [warning] = cli.json("update-settings", cli.write("s.yml", "local_dns: {use_dns_addresses: true}"))["warnings"]

    assert "has no effect" in warning


def test_a_uaa_is_said_to_count_at_once(cli):
    assert "counts from the next request" in cli("update-settings", cli.write("s.yml", uaa_settings())).out

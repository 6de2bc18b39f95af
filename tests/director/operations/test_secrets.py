"""Secrets stay out of errors and logs, out of a repository, and away from other users."""

import subprocess
from contextlib import closing

import pytest

from director import DirectorError
from director.credentials.sources import Sources
from director.redaction import Redactor
from models.store import StateFolder
from planners.codes import Code
from tests.support.command_line import Command
from tests.support.environment import require_program
from tests.support.sim_cli import SimCli
from tests.support.sim_director import JOBS, SimDirector, group, manifest, write_release

OLD, NEW, NEWER = "first-s3cret", "second-s3cret", "third-s3cret"
DOCUMENT = manifest(group("web", 2, properties={"greeting": "((word))"}))


def given(word):
    return Sources(values={"word": word})


@pytest.fixture
def telling(tmp_path, monkeypatch):
    """A sim director whose failing hooks print every secret of these tests."""

    def message(fault):
        return f"saw {OLD} {NEW} {NEWER}" if fault.method == "pre-start" else "no answer"

    monkeypatch.setattr("director.clouds.sim.cloud._fault_message", message)
    sim = SimDirector(tmp_path)
    with sim.director:
        yield sim


def everything_said(sim, action, *arguments, **options):
    """By the error, and in the logs of its task."""
    with pytest.raises(DirectorError) as raised:
        action(*arguments, **options)
    logs = (sim.state / "tasks" / str(sim.director.tasks()[0].id)).iterdir()
    said = "\n".join([str(raised.value), *(log.read_text() for log in logs)])
    assert "saw <redacted>" in said
    return said


def test_a_new_secret_is_known_although_an_error_was_redacted_before_the_plan(telling):
    telling.director.deploy(DOCUMENT, sources=given(OLD))
    telling.configure(fail=[{"method": "get_state", "times": 1}, {"method": "pre-start"}])
    said = everything_said(telling, telling.director.deploy, DOCUMENT, sources=given(NEW), fix=True)
    assert (OLD in said, NEW in said) == (False, False)


def test_the_secrets_of_every_failed_attempt_are_known(telling):
    telling.director.deploy(DOCUMENT, sources=given(OLD))
    telling.configure(fail=[{"method": "pre-start"}])
    everything_said(telling, telling.director.deploy, DOCUMENT, sources=given(NEW))
    assert "s3cret" not in everything_said(telling, telling.director.deploy, DOCUMENT, sources=given(NEWER))


def test_a_secret_that_only_a_stopped_instance_or_an_old_manifest_has_is_known(telling):
    def literal(password):
        return manifest(group("db", job="db", properties={"port": {"password": password}}))

    director = telling.director
    director.deploy(literal(OLD))
    director.stop("demo")
    director.deploy(literal(NEW))
    director.deploy(literal(NEWER))
    telling.configure(fail=[{"method": "pre-start"}])
    assert OLD not in everything_said(telling, director.start, "demo", "db/0", converge=False)

    telling.configure()
    director.start("demo")
    store = StateFolder(telling.state).open()
    with closing(store.database):
        redact = Redactor(store, "demo")
        assert redact(NEWER) == "<redacted>"
        director.rollback("demo", to=2)
        assert redact(NEW) == "<redacted>"


def test_a_value_that_was_filled_into_a_config_is_known(telling):
    addon = {"name": "extra", "jobs": [{"name": "web", "release": "app", "properties": {"greeting": "((word))"}}]}
    config = {"releases": [{"name": "app", "version": "0+dev.1"}], "addons": [addon]}
    telling.director.update_config("runtime", config, sources=given(OLD))
    telling.configure(fail=[{"method": "pre-start"}])
    assert OLD not in everything_said(telling, telling.director.deploy, manifest(group("db")))


@pytest.mark.parametrize(("method", "line"), [("fetch_logs", "logs"), ("has_disk", "cloud-check --report")])
def test_a_command_that_only_reads_redacts_errors_too(telling, monkeypatch, method, line):
    document = manifest(group("web", persistent_disk=10, properties={"greeting": "((word))"}))
    telling.director.deploy(document, sources=given(OLD))
    monkeypatch.setattr("director.clouds.sim.cloud._fault_message", lambda fault: f"saw {OLD}")
    telling.configure(fail=[{"method": method}])
    shown = Command(telling.folder)("-d", "demo", *line.split(), status=1)
    assert "saw <redacted>" in shown.out + shown.err


def test_without_its_database_the_redactor_withholds_the_text(telling, monkeypatch):
    def fail(deployment):
        raise DirectorError(Code.StateUnusable, "the connection is lost")

    store = StateFolder(telling.state).open()
    with closing(store.database):
        monkeypatch.setattr(store.revisions, "of", fail)
        assert Redactor(store, "demo")(OLD).startswith("(withheld")


def test_a_deployment_without_secrets_has_the_shared_variables_read_once(telling, monkeypatch):
    telling.director.deploy(manifest(group("web")))
    store, scopes = StateFolder(telling.state).open(), []
    with closing(store.database):
        redact = Redactor(store, "demo")
        assert redact("first") == "first"
        monkeypatch.setattr(store.variables, "of", scopes.append)
        assert (redact("second"), scopes) == ("second", [])


def untracked(folder):
    git = [require_program("git"), "-C", folder]
    subprocess.run([*git, "init", "-q"], check=True)
    listing = subprocess.run([*git, "ls-files", "--others", "--exclude-standard"], check=True, capture_output=True)
    return [name for name in listing.stdout.decode().splitlines() if not name.startswith(("specs/", "release/"))]


def test_the_state_folder_ignores_itself_also_if_it_is_old_or_restored(tmp_path):
    cli = SimCli(tmp_path)
    cli.deploy(manifest(group("web")))
    assert untracked(tmp_path) == ["cloud.yml", "manifest.yml"]

    (cli.state / ".gitignore").unlink()
    cli("-d", "demo", "restart")
    cli("backup", "backup.tgz")
    cli("--state", "restored", "restore", "backup.tgz")
    assert untracked(tmp_path) == ["backup.tgz", "cloud.yml", "manifest.yml"]
    assert {log.stat().st_mode & 0o777 for log in tmp_path.glob("restored/tasks/*/*")} == {0o600}


def test_a_state_folder_that_holds_other_files_hides_only_its_own(tmp_path):
    write_release(tmp_path / "release")
    (tmp_path / ".gitignore").write_text("*.log")
    (tmp_path / "run.log").touch()
    cli = SimCli(tmp_path, uploads=False)
    cli("--state", ".", "upload-release", "release")
    cli.deploy(manifest(group("web")), "--state", ".")
    for folder in ("cache", "calls"):  # Those of `status` and of `-e`.
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "file").touch()
    assert untracked(tmp_path) == [".gitignore", "cloud.yml", "manifest.yml"]


@pytest.mark.slow
def test_logs_and_the_files_of_a_task_are_for_their_owner_alone(tmp_path):
    cli = SimCli(tmp_path, {**JOBS, "check": {"template": "#!/bin/sh\necho done", "destination": "bin/run"}}, False)
    command = Command(tmp_path, "-n")
    command("upload-release", "specs/app")
    (tmp_path / "out").mkdir()
    command("deploy", cli.write("manifest.yml", manifest(group("web", 2, job="check"))))
    try:
        command("-d", "demo", "logs", "--dir", "out")
        command("-d", "demo", "logs", "web/0", "--dir", "out")
        command("-d", "demo", "run-errand", "check", "--instance", "web/0", "--download-logs", "--logs-dir", "out")
    finally:
        command("-d", "demo", "delete-deployment")

    archives = list(tmp_path.glob("out/*"))
    files = [*archives, *command.state.glob("tasks/*/*"), *command.state.glob("director.db*")]
    assert len(archives) == 3
    assert {file.stat().st_mode & 0o777 for file in files} == {0o600}

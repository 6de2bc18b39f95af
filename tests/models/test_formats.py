"""What was stored in an earlier format opens whole; what was stored in a later one is left alone."""

import json
import shutil
from contextlib import closing

import pytest
from peewee import TextField
from playhouse.migrate import migrate

from director import Director, DirectorError
from director.artifacts.archives import extract
from models import migrations, tables
from models.store import StateFolder
from tests.support.command_line import Command
from tests.support.cpi_clouds import free_address
from tests.support.old_states import FOLDER
from tests.support.postgres import fresh_database
from tests.support.sim_director import group, manifest


def holds(now, then):
    """A later version may add keys to a result."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.parametrize("source", ["its folder", "its backup", "its backup, on PostgreSQL"])
@pytest.mark.parametrize("number", sorted(int(file.stem) for file in FOLDER.glob("*.tgz")))
def test_a_state_of_every_format_opens_whole_and_goes_on(tmp_path, number, source):
    extract(FOLDER / f"{number}.tgz", tmp_path)
    command = Command(tmp_path, "-n", *(["--database", fresh_database()] if "PostgreSQL" in source else []))
    if "backup" in source:
        old = command.state.rename(tmp_path / "old")
        command("restore", "backup.tgz")
        shutil.copytree(old / "sim", command.state / "sim")

    for arguments, then in json.loads((tmp_path / "listings.json").read_text()):
        if arguments != ["tasks"] or source == "its folder":  # A backup ends the task that was cut short.
            assert holds(command.json(*arguments), then), arguments
    command.flags += ["--signal-address", free_address()]  # The stored one is the same in every copy.
    command("apply", "saved.plan")
    (tmp_path / "demo.yml").write_text(command("-d", "demo", "manifest").out)
    command("plan", "demo.yml", "--detailed-exitcode")
    assert command.json("-d", "demo", "run-errand", "check", "--when-changed") == []
    command("deploy", "cut-short.json")
    assert [row["disk_mb"] for row in command.json("-d", "cut-short", "instances")] == [20]
    command("-d", "demo", "recreate", "db/0", "--no-converge")
    command("-d", "demo", "unignore", "web/2")
    command("-d", "demo", "rollback", "--to", "2")
    assert command.json("disks", "--orphaned", "-d", "demo") == []
    command("cloud-check", "--report")
    command("backup", "again.tgz")
    extract(tmp_path / "again.tgz", tmp_path / "again")
    with closing(StateFolder(tmp_path / "again").connect()) as database:
        assert migrations.read_settings(database)["format"] == str(migrations.current_format())


def stored_format(sim):
    with closing(StateFolder(sim.state, sim.database).connect()) as database:
        return migrations.read_settings(database)["format"], [c.name for c in database.engine.get_columns("task")][-1]


def test_a_database_from_a_newer_version_is_refused_untouched(sim):
    store = StateFolder(sim.state, sim.database).open()
    store.put_setting("format", "99")
    store.database.close()
    sim.director.close()
    files = {path: path.read_bytes() for path in sim.state.rglob("*") if path.is_file()}
    for arguments in (["instances"], ["upload-release", "release"], ["backup", "backup.tgz"]):
        error = Command(sim.folder, *sim.flags).json(*arguments, status=1)["error"]
        assert (error["name"], "has format 99" in error["message"]) == ("StateTooNew", True)
    assert {path: path.read_bytes() for path in sim.state.rglob("*") if path.is_file()} == files
    assert stored_format(sim)[0] == "99"


def test_migrations_run_at_the_next_opening_all_or_none(sim, monkeypatch):
    def add_a_column(database, migrator, cipher):
        migrate(migrator.add_column("task", "note", TextField(null=True)))

    def fail(database, migrator, cipher):
        database.engine.execute_sql("no such statement")

    def open_with(*steps):
        monkeypatch.setattr(migrations, "MIGRATIONS", (*released, *steps))
        with Director(sim.state, database=sim.database) as director:
            return [release.name for release in director.releases()]

    released, before = migrations.MIGRATIONS, stored_format(sim)
    with pytest.raises(DirectorError):
        open_with(add_a_column, fail)
    assert stored_format(sim) == before
    assert open_with(add_a_column) == open_with(add_a_column) == ["app"]
    assert stored_format(sim) == (str(len(released) + 2), "note")


def test_a_migration_can_rewrite_an_encrypted_column(sim, monkeypatch):
    def rename_an_output(database, migrator, cipher):
        for name, stamp, sealed in database.rows(tables.Deployment.select()):
            record = cipher.open_plain(sealed)
            record["outputs"] = {"new": record["outputs"]["old"]}
            database.put(tables.Deployment, [(name, stamp, cipher.seal(record))])

    sim.director.deploy(manifest(group("web"), outputs={"old": "kept"}))
    monkeypatch.setattr(migrations, "MIGRATIONS", (*migrations.MIGRATIONS, rename_an_output))
    with Director(sim.state, database=sim.database) as director:
        assert director.outputs("demo") == {"new": "kept"}

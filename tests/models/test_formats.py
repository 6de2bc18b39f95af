"""What was stored in an earlier format opens whole; what was stored in a later one is left alone."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from peewee import TextField
from playhouse.migrate import migrate

from director import Director, DirectorError
from director.artifacts.archives import extract
from director.pipeline.saved_plans import read_plan
from models import migrations, tables
from models.database import Database
from models.store import StateFolder
from planners.repair.problems import Finding
from tests.support.command_line import Command
from tests.support.cpi_clouds import free_address
from tests.support.old_states import FOLDER
from tests.support.postgres import fresh_database
from tests.support.serving import serving
from tests.support.sim_director import group, manifest


def holds(now, then):
    """A later version may add keys to a result."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.slow
@pytest.mark.parametrize("source", ["its folder", "its backup", "its backup, on PostgreSQL"])
@pytest.mark.parametrize("number", sorted(int(file.stem) for file in FOLDER.glob("*.tgz") if file.stem.isdigit()))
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


def move_to_postgres(folder):
    """Copies the fixture's rows, unmigrated, into the tables that its version made on PostgreSQL."""
    url, file = fresh_database(), folder / ".director/director.db"
    with closing(Database.postgres(url)) as target, closing(sqlite3.connect(file)) as source:
        run = target.engine.execute_sql
        for statement in (folder / "postgresql.sql").read_text().splitlines():
            run(statement)
        for table in target.engine.get_tables():
            for row in source.execute(f'SELECT * FROM "{table}"'):
                values = [str(value) if isinstance(value, int) else value for value in row]  # Some are booleans.
                run(f'INSERT INTO "{table}" VALUES ({", ".join(["%s"] * len(row))})', values)
        for table in ("config", "event", "problem", "task"):
            run(f"SELECT setval('{table}_id_seq', MAX(id)) FROM {table}")
    file.unlink()
    return url


def schema(database):
    engine = database.engine
    return {
        table: (
            {(c.name, c.data_type, c.null, c.primary_key, c.default) for c in engine.get_columns(table)},
            {(tuple(index.columns), index.unique) for index in engine.get_indexes(table)},
        )
        for table in engine.get_tables()
    }


@pytest.fixture(params=["SQLite", pytest.param("PostgreSQL", marks=pytest.mark.slow)])
def old_server(request, tmp_path):
    """The URL of a format 1 database in `tmp_path`, or None for its default one.

    It has the user `viewer`, and a problem with the lost VM of demo's web/1. Tasks 4 to 7 are queued: to recreate that
    VM, to scale `other` to three instances, to stop demo's web/0, and to run an errand. `inner` is nested in `demo`.
    """
    extract(FOLDER / "1-server.tgz", tmp_path)
    return move_to_postgres(tmp_path) if request.param == "PostgreSQL" else None


def test_a_migrated_database_is_like_a_new_one(tmp_path, old_server):
    store = StateFolder(tmp_path / ".director", old_server).open()
    new = Database.postgres(fresh_database()) if old_server else Database.sqlite(None)
    with closing(store.database), closing(new):
        migrations.create(new, {})
        assert schema(store.database) == schema(new)
        assert store.deployments.tree("demo") == ["demo", "demo-inner"]
        assert list(store.deployments.vm_statuses().values()) == ["ready"] * 5
        [problem] = store.problems.open("demo", Finding).values()
        assert (problem.fault, problem.instance) == ("missing_vm", "web/1")


@pytest.mark.slow
def test_a_server_of_format_1_keeps_its_users_and_runs_its_queued_tasks(tmp_path, old_server):
    command = Command(tmp_path, "-n", *(["--database", old_server] if old_server else []))
    with serving(command) as server:
        viewer = server.client("viewer", "a password for tests")
        for task in (4, 5, 6, 7):
            viewer.follow(task)
        assert viewer.json("/deployments/demo/problems") == []
        assert viewer.delete("/deployments/demo").status_code in (401, 403)
        states = {name: instance["job_state"] for name, instance in server.admin.instances().items()}
        assert (states["web/0"], states["web/1"]) == ("stopped", "running")
        assert len(server.admin.instances("other")) == 3


def test_a_damaged_deployment_stops_neither_the_migration_nor_the_reading_of_another(tmp_path):
    extract(FOLDER / "1-server.tgz", tmp_path)
    with closing(sqlite3.connect(tmp_path / ".director/director.db")) as database, database:
        database.execute("UPDATE deployment SET sealed = x'00' WHERE name = 'other'")
    store = StateFolder(tmp_path / ".director").open()
    with closing(store.database):
        assert store.deployments.get("demo-inner").record.parent == store.deployments.root("demo-inner") == "demo"
        with pytest.raises(DirectorError, match="cannot be decrypted"):
            store.deployments.get("other")


def test_a_saved_plan_that_claims_an_older_format_loses_none_of_its_checks(sim):
    file = sim.folder / "saved.plan"
    sim.director.plan(manifest(group("web")), out=file)
    saved = read_plan(file, sim.director._workspace)
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 1}))
    assert saved.effects
    assert read_plan(file, sim.director._workspace) == saved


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
        monkeypatch.setattr(migrations, "MIGRATIONS", (*released, *map(migrations.Migration, steps)))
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
        for *columns, sealed in database.rows(tables.Deployment.select()):
            record = cipher.open_plain(sealed)
            record["outputs"] = {"new": record["outputs"]["old"]}
            database.put(tables.Deployment, [(*columns, cipher.seal(record))])

    sim.director.deploy(manifest(group("web"), outputs={"old": "kept"}))
    monkeypatch.setattr(migrations, "MIGRATIONS", (*migrations.MIGRATIONS, migrations.Migration(rename_an_output)))
    with Director(sim.state, database=sim.database) as director:
        assert director.outputs("demo") == {"new": "kept"}

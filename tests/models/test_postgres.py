from uuid import uuid4

import psycopg
import pytest

from director import Operator
from models import migrations, postgres
from models.database import Database
from models.tables import Setting
from planners.errors import DirectorError
from tests.support.invariants import assert_invariants
from tests.support.postgres import fresh_database
from tests.support.postgres_relay import relayed
from tests.support.sim_director import SimDirector, group, manifest

pytestmark = pytest.mark.slow
MARKS = Setting.select(Setting.value).where(Setting.name == "marks")
ADD_A_MARK = Setting.update(value=Setting.value.concat("x")).where(Setting.name == "marks")


@pytest.fixture(scope="module")
def direct():
    return fresh_database()


@pytest.fixture
def relay(direct):
    with relayed(direct) as relay:
        yield relay


@pytest.fixture
def db(relay):
    database = Database.postgres(relay.url)
    migrations.create(database, {})
    database.put(Setting, [("marks", "")])
    yield database
    database.close()


def test_a_connection_that_was_cut_while_idle_fails_no_statement(db, relay):
    for use in (lambda: db.rows(MARKS), lambda: db.change(ADD_A_MARK), lambda: db.put(Setting, [("a", "b")])):
        relay.cut_all()
        use()
    relay.cut_all()
    with db.reading():
        assert db.rows(MARKS) == [("x",)]
    relay.cut_all()
    assert db.change(Setting.delete().where(Setting.name == "none")) == 0


@pytest.mark.parametrize("moment", ["cut_before", "cut_after"])
@pytest.mark.parametrize("statement", [b"BEGIN", b"UPDATE", b"INSERT", b"COMMIT"])
def test_a_transaction_that_is_cut_anywhere_happens_once(db, relay, moment, statement):
    setattr(relay, moment, statement)
    with db.writing():
        assert db.rows(MARKS) == [("",)]
        db.change(ADD_A_MARK)
        assert db.add_new(Setting, [(uuid4().hex, "")]) == 1
    assert (getattr(relay, moment), db.rows(MARKS)) == (None, [("x",)])


def test_a_transaction_is_not_replayed_on_data_that_has_changed(db, relay, direct):
    def decide():
        with db.writing():
            db.rows(MARKS)
            db.change(ADD_A_MARK)

    def overtake():
        with psycopg.connect(direct) as other:
            other.execute("UPDATE setting SET value = 'other' WHERE name = 'marks'")

    relay.cut_before, relay.meanwhile = b"UPDATE", overtake
    with pytest.raises(DirectorError, match="its data has changed since"):
        decide()
    assert db.rows(MARKS) == [("other",)]


def test_a_lone_write_that_may_have_happened_does_not_report_no_rows(db, relay):
    relay.cut_after = b"DELETE"
    with pytest.raises(DirectorError, match="may or may not have happened"):
        db.change(Setting.delete().where(Setting.name == "marks"))


def test_a_silent_server_is_given_up(db, relay, monkeypatch):
    monkeypatch.setattr(postgres, "LONGEST_SILENCE_SECONDS", 0.05)
    relay.is_silent, relay.refusals = True, 1
    with pytest.raises(DirectorError, match=r"the database postgresql://.* failed"):
        db.rows(MARKS)


@pytest.mark.parametrize("refusals", [0, 4])
def test_a_deploy_goes_on_after_its_connections_are_cut(tmp_path, refusals):
    def cut(progress):
        if progress.detail == "attaching_disk":
            relay.refusals = refusals
            relay.cut_all()
            cuts.append(progress)

    cuts = []
    with relayed(fresh_database()) as relay:
        sim = SimDirector(tmp_path, relay.url, Operator(progress=cut))
        sim.director.deploy(manifest(group("db", 2, persistent_disk=10)))
        assert (len(cuts), len(sim.cloud.vms())) == (2, 2)
        assert_invariants(sim, {})


def test_the_database_and_schema_come_from_libpqs_variables(monkeypatch):
    url = fresh_database()
    server, _, name = url.rpartition("/")
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("CREATE SCHEMA own")
        monkeypatch.setenv("PGDATABASE", name)
        monkeypatch.setenv("PGOPTIONS", "-c search_path=own")
        database = Database.postgres(server)
        migrations.create(database, {})
        schemas = connection.execute("SELECT schemaname FROM pg_tables WHERE tablename = 'setting'").fetchall()
    assert (schemas, database.name.rpartition("/")[2]) == ([("own",)], name)
    assert "format" in migrations.read_settings(database)


def test_a_database_without_an_encoding_stores_text(direct):
    name = f"test_{uuid4().hex}"
    with psycopg.connect(direct, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} ENCODING SQL_ASCII LOCALE 'C' TEMPLATE template0")
    database = Database.postgres(f"{direct.rpartition('/')[0]}/{name}")
    migrations.create(database, {"town": "Zürich"})
    assert migrations.read_settings(database)["town"] == "Zürich"


def test_a_connection_asks_for_nothing_that_a_pooler_refuses_and_still_limits_a_paused_writer(db, relay):
    relay.cut_all()
    relay.cut_before = b"options\0"
    for _ in range(10):
        db.rows(MARKS)
    assert relay.cut_before
    assert db.engine.execute_sql("SELECT count(*) FROM pg_prepared_statements").fetchall() == [(0,)]
    with db.writing():
        assert db.engine.execute_sql("SHOW idle_in_transaction_session_timeout").fetchall() == [("1min",)]

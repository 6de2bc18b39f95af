"""The version of the database's format, and the steps from each version to the next."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from peewee import (
    AutoField,
    BigIntegerField,
    BlobField,
    BooleanField,
    CompositeKey,
    DoubleField,
    Model,
    SchemaManager,
    Table,
    TextField,
)

from models.codec import to_text
from models.database import Database
from models.encryption import Cipher, UndecryptableError
from models.tables import TABLES, Setting
from planners.codes import Code
from planners.errors import DirectorError
from planners.variables.generation import credentials_among

if TYPE_CHECKING:
    from playhouse.migrate import SchemaMigrator


class Migration(NamedTuple):
    """The step from one format to the next. It works on plain JSON, since classes and tables are the newest format's.

    It leaves stamps and digests as they are, so that a migrated state plans no changes and saved plans still apply.
    """

    database: Callable[[Database, "SchemaMigrator", Cipher], None]
    saved_plan: Callable[[Any], None] = lambda plan: None


class _SnapshotOfFormat2(Model):
    id = TextField(primary_key=True)
    disk_id = TextField(index=True)
    deployment = TextField()
    cid = TextField(null=True)
    details = TextField()

    class Meta:
        table_name = "snapshot"
        legacy_table_names = False


class _SshAccountOfFormat2(Model):
    name = TextField()
    agent_id = TextField()
    deployment = TextField()
    ticket_digest = TextField()
    expires_at = DoubleField()

    class Meta:
        table_name = "ssh_account"
        primary_key = CompositeKey("name", "agent_id")


class _DnsRecordsOfFormat2(Model):
    deployment = TextField(primary_key=True)
    stamp = TextField()
    details = TextField()

    class Meta:
        table_name = "dns_records"


class _DnsVersionOfFormat2(Model):
    agent_id = TextField(primary_key=True)
    version = BigIntegerField()

    class Meta:
        table_name = "dns_version"


class _BoshAgentOfFormat2(Model):
    agent_id = TextField(primary_key=True)
    has_bootstrap = BooleanField()
    disk_associations = TextField()

    class Meta:
        table_name = "bosh_agent"


class _LinkListingOfFormat2(Model):
    deployment = TextField(primary_key=True)
    sealed = BlobField()

    class Meta:
        table_name = "link_listing"


class _WebSessionOfFormat2(Model):
    digest = TextField(primary_key=True)
    expires_at = DoubleField()
    sealed = BlobField()

    class Meta:
        table_name = "web_session"


class _ProposalOfFormat2(Model):
    id = AutoField()
    deployment = TextField(index=True)
    state = TextField()
    basis = TextField()
    details = TextField()
    sealed = BlobField()

    class Meta:
        table_name = "proposal"
        legacy_table_names = False


class _MembershipOfFormat2(Model):
    kind = TextField()
    member = TextField()
    team = TextField()

    class Meta:
        table_name = "membership"
        primary_key = CompositeKey("kind", "member", "team")


def _to_format_2(database: Database, migrator: "SchemaMigrator", cipher: Cipher) -> None:
    from playhouse.migrate import migrate

    migrate(  # type: ignore[no-untyped-call]
        migrator.add_column("config", "team", TextField(null=True)),
        migrator.add_column("deployment", "parent", TextField(null=True)),
        migrator.add_column("instance", "has_unconfirmed_disk", BooleanField(default=False)),
        migrator.add_column("vm", "status", TextField(default="")),
        migrator.add_column("event", "context", TextField(null=True)),
        migrator.add_column("event", "is_beginning", BooleanField(default=False)),
        migrator.add_column("revision", "provenance", TextField(null=True)),
        migrator.add_column("stemcell", "declined_by", TextField(default="[]")),
        migrator.add_column("archive", "listed_digest", TextField(null=True)),
        migrator.add_column("compiled_package", "listed_digest", TextField(null=True)),
    )
    for table in (_SshAccountOfFormat2, _SnapshotOfFormat2, _DnsRecordsOfFormat2, _DnsVersionOfFormat2):
        SchemaManager(table, database.engine).create_all(safe=False)
    SchemaManager(_BoshAgentOfFormat2, database.engine).create_all(safe=False)
    SchemaManager(_ProposalOfFormat2, database.engine).create_all(safe=False)
    SchemaManager(_LinkListingOfFormat2, database.engine).create_all(safe=False)
    SchemaManager(_MembershipOfFormat2, database.engine).create_all(safe=False)
    SchemaManager(_WebSessionOfFormat2, database.engine).create_all(safe=False)
    for disk, _ in _rewriting(database, "disk", ["id"]):
        disk["name"] = ""
    for finding, _ in _rewriting(database, "problem", ["id"]):
        finding.update(disk_name="", cause="")
    consumed = _links_read_in_format_1(database, cipher)
    for record, columns in _rewriting(database, "deployment", ["name"], cipher):
        record.update(consumed_links=consumed.get(record["name"], []), timings={})
        record.update(verifiers={}, rolls_back=False)
        columns["parent"] = record["parent"]
        record["owes_tags"] = []
        record["dns"] = None
        record["adopted"] = False
        record["sizes"] = {}
    for vm, columns in _rewriting(database, "vm", ["agent_id"]):
        columns["status"] = vm.pop("status")
        vm.update(trusted_certs="", is_from_format_1=True)
    for instance, _ in _rewriting(database, "instance", ["id"]):
        instance.update(errand_only=instance.pop("on_loan"), pending_actions=instance.pop("orders"), dns_id=None)
        if applied := instance["applied"]:
            applied["slot"] = applied.pop("seat")
            applied["ruby"] = None
            applied["named_disks"] = {}
            applied["unverified"] = False
    for inputs, _ in _rewriting(database, "revision", ["deployment", "number"], cipher):
        del inputs["rosters"]
        for config in inputs["configs"]:
            config["team"] = None
        inputs["credentials"] = credentials_among(inputs["given"], (), inputs["given"])
    _tasks_to_format_2(database, cipher)


def _links_read_in_format_1(database: Database, cipher: Cipher) -> dict[str, list[dict[str, str]]]:
    """The links that each deployment's last success could read. Format 1 did not note which of them it consumed."""
    table, found = Table("revision"), dict[str, list[dict[str, str]]]()
    successes = table.select(table.c.deployment, table.c.sealed).where(table.c.status == "succeeded")
    latest: dict[str, bytes] = dict(database.rows(successes.order_by(table.c.number)))
    for name, sealed in latest.items():
        with suppress(UndecryptableError):
            pins, found[name] = cipher.open_plain(sealed)["pins"].get(name), []
            for provider, links in pins["links"].items() if pins else ():
                found[name] += [{"provider": provider, "name": link["name"], "type": link["type"]} for link in links]
    return found


def _tasks_to_format_2(database: Database, cipher: Cipher) -> None:
    for (kind, task), _ in _rewriting(database, "work", ["task"], cipher):
        if kind == "AttachDisk":
            task["disk_properties"] = None
        if kind == "Resolve":
            task["max_in_flight_overrides"] = {}
            for finding, _ in task["resolutions"]:
                finding.update(disk_name="", cause="")
        if kind == "Upload":
            task["rebase"] = False
        if kind == "Deploy":
            task["fetches_releases"] = True
        if kind == "DeleteArtifact":
            task["force"] = False
        if "request" in task:
            _request_to_format_2(task["request"])


def _plan_to_format_2(plan: Any) -> None:
    """It overwrites nothing, since the number of a plan's format is not sealed and may have been edited."""
    plan.setdefault("credentials", [])
    plan.setdefault("effects", None)
    _request_to_format_2(plan["request"])


def _request_to_format_2(request: Any) -> None:
    request.setdefault("restore_variables", False)
    request.setdefault("allow_empty_disks", False)
    request.setdefault("copies_disk_properties", False)
    request.setdefault("lost_disks", [])
    request.setdefault("disk_name", None)
    request.setdefault("force_latest_variables", False)
    request.setdefault("vms_created_before", None)
    request.setdefault("max_in_flight_overrides", {})
    request.setdefault("silenced_warnings", [])
    request.setdefault("resize", None)
    request.setdefault("most_down", {})


MIGRATIONS: Sequence[Migration] = (Migration(_to_format_2, _plan_to_format_2),)
"""The migrations in order: the first takes format 1 to format 2, and so on. A released one never changes."""


def _rewriting(
    database: Database, name: str, key: Sequence[str], cipher: Cipher | None = None
) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yields the JSON of each row of a table and an empty dict for other columns, then stores what was done to both.

    The JSON is that of `sealed` if there is a cipher, else that of `details`. A row that cannot be decrypted is left
    alone, so that one damaged record does not lock the operator out of the rest.
    """
    table, column = Table(name), "sealed" if cipher else "details"
    fields = [getattr(table.c, field) for field in key]
    for stored, *values in database.rows(table.select(getattr(table.c, column), *fields)):
        with suppress(UndecryptableError):
            value = cipher.open_plain(stored) if cipher else json.loads(stored)
            columns: dict[str, Any] = {}
            yield value, columns
            columns[column] = cipher.seal(value) if cipher else to_text(value)
            this_row = (field == its for field, its in zip(fields, values, strict=True))
            database.change(table.update(**columns).where(*this_row))


def current_format() -> int:
    return len(MIGRATIONS) + 1


def read_settings(database: Database) -> dict[str, str]:
    """The settings by name. There are none in a database that has no tables yet."""
    with database.translating_errors():
        exists = database.engine.table_exists("setting")
    return dict(database.rows(Setting.select())) if exists else {}


def create(database: Database, settings: Mapping[str, str]) -> None:
    """Make the tables, unless another process just has."""
    with database.writing():
        database.lock_writers()
        if not read_settings(database):
            for table in TABLES:
                SchemaManager(table, database.engine).create_all(safe=False)
            database.put(Setting, [*settings.items(), ("format", str(current_format()))])


def refuse_newer(found: int, what: str) -> None:
    if found > current_format():
        raise DirectorError(
            Code.StateTooNew,
            f"{what} has format {found}, and this version of director reads formats up to {current_format()}",
            "upgrade director; nothing was changed",
        )


def upgrade(database: Database, cipher: Cipher) -> None:
    """Run the steps that the database lacks, all in one transaction."""
    from playhouse.migrate import PostgresqlMigrator, SqliteMigrator

    with database.writing():
        database.lock_writers()
        found = int(read_settings(database)["format"])
        migrator = PostgresqlMigrator if database.is_postgres else SqliteMigrator
        for migration in MIGRATIONS[found - 1 :]:
            migration.database(database, migrator(database.engine), cipher)
        database.put(Setting, [("format", str(current_format()))])


def upgrade_plan(plan: Any, found: int) -> Any:
    """Brings the sealed part of a saved plan from the format that it was written in to the current one."""
    for migration in MIGRATIONS[found - 1 :]:
        migration.saved_plan(plan)
    return plan

"""The versions of BOSH's schema that are known, and the tables and columns that are read."""

import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from planners.adoption.rows import BoshRows
from planners.codes import Code
from planners.errors import DirectorError
from planners.wording import listed

_OLDEST = "20210902232124_add_blobstore_and_nats_shas_to_vms.rb"
"""The migration of 271.12.0. An upgraded database lists some 160 before it, and a new one a single one."""
_LATER = (
    "20230103143246_add_permanent_nats_credentials_to_vms.rb",
    "20240319204601_remove_dns_records_from_instances.rb",
    "20250618102610_migrate_ip_address_representation_from_integer_to_cidr_notation.rb",
    "20250623223600_add_dynamic_disks.rb",
)

COLUMNS = {
    "agent_dns_versions": "id:n agent_id dns_version:n",
    "compiled_packages": "id:n blobstore_id sha1 dependency_key:j build:n package_id:n stemcell_os stemcell_version",
    "configs": "id:n name type content created_at:t deleted:b team_id:n",
    "deployment_properties": "id:n deployment_id:n name",
    "deployments": "id:n name manifest manifest_text",
    "deployments_configs": "deployment_id:n config_id:n",
    "deployments_release_versions": "deployment_id:n release_version_id:n",
    "deployments_stemcells": "deployment_id:n stemcell_id:n",
    "deployments_teams": "deployment_id:n team_id:n",
    "director_attributes": "name value",
    "dynamic_disks": "id:n name disk_cid",
    "instances": "id:n job index:n deployment_id:n state uuid availability_zone cloud_properties:j compilation:b "
    "bootstrap:b spec_json:j update_completed:b ignore:b variable_set_id:n",
    "instances_links": "id:n link_id:n instance_id:n serial_id:n",
    "ip_addresses": "id:n network_name static:b instance_id:n address_str vm_id:n orphaned_vm_id:n",
    "link_consumer_intents": "id:n link_consumer_id:n original_name type name optional:b metadata:j",
    "link_consumers": "id:n deployment_id:n instance_group name type",
    "link_provider_intents": "id:n link_provider_id:n original_name type name content:j shared:b consumable:b",
    "link_providers": "id:n deployment_id:n instance_group name type",
    "links": "id:n link_provider_intent_id:n link_consumer_intent_id:n link_content:j created_at:t",
    "local_dns_aliases": "id:n deployment_id:n domain health_filter initial_health_check group_id placeholder_type",
    "local_dns_blobs": "id:n version:n",
    "local_dns_encoded_azs": "id:n name",
    "local_dns_encoded_groups": "id:n name deployment_id:n type",
    "local_dns_encoded_networks": "id:n name",
    "networks": "id:n name",
    "orphan_disks": "id:n disk_cid size:n availability_zone deployment_name instance_name cloud_properties_json:j "
    "created_at:t cpi",
    "orphan_snapshots": "id:n orphan_disk_id:n snapshot_cid clean:b created_at:t snapshot_created_at:t",
    "orphaned_vms": "id:n cid cpi orphaned_at:t stemcell_api_version:n deployment_name instance_name",
    "packages": "id:n name version blobstore_id sha1 dependency_set_json:j release_id:n fingerprint",
    "packages_release_versions": "package_id:n release_version_id:n",
    "persistent_disks": "id:n instance_id:n disk_cid size:n active:b cloud_properties_json:j name cpi",
    "release_versions": "id:n version release_id:n commit_hash uncommitted_changes:b",
    "release_versions_templates": "release_version_id:n template_id:n",
    "releases": "id:n name",
    "schema_migrations": "filename",
    "snapshots": "id:n persistent_disk_id:n clean:b created_at:t snapshot_cid",
    "stemcell_uploads": "id:n name version cpi",
    "stemcells": "id:n name version cid operating_system cpi api_version:n",
    "tasks": "id:n state description",
    "teams": "id:n name",
    "templates": "id:n name version blobstore_id sha1 release_id:n fingerprint",
    "variable_sets": "id:n deployment_id:n deployed_successfully:b",
    "variables": "id:n variable_id variable_name variable_set_id:n is_local:b provider_deployment",
    "vms": "id:n instance_id:n agent_id cid trusted_certs_sha1 active:b cpi created_at:t network_spec_json:j "
    "stemcell_name stemcell_version env_json:j cloud_properties_json:j permanent_nats_credentials:b",
}
"""The columns that are read. One is text, unless it is marked as a number, a boolean, JSON or a time."""
_ADDED_LATER = {"dynamic_disks", "permanent_nats_credentials"}
"""The tables and columns that an older schema lacks."""
_UNREAD = {
    # The history of BOSH's own work.
    "blobs", "delayed_jobs", "deployment_problems", "errand_runs", "events", "locks", "log_bundles", "tasks_teams",
    # What follows from the tables that are read.
    "deployments_networks", "instances_templates", "local_dns_records", "rendered_templates_archives", "subnets",
    # What BOSH itself has stopped using.
    "cloud_configs", "cpi_configs", "runtime_configs", "dns_schema", "domains", "records",
}  # fmt: skip
_READERS: dict[str, Callable[[str], Any]] = {
    "": str,
    "n": int,
    "b": {"t": True, "f": False}.__getitem__,
    "j": lambda text: json.loads(text or "null"),
    "t": lambda text: datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp(),
}
_ESCAPE = re.compile(r"\\(.)")
_ESCAPED = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}


class Table(NamedTuple):
    """A table as PostgreSQL's `COPY` writes it."""

    columns: Sequence[str]
    lines: Sequence[str]


def wanted_columns(table: str, present: Sequence[str]) -> list[str]:
    """Returns the columns of a table to fetch. Of an unknown table one is enough, to see whether it has rows."""
    if table in COLUMNS:
        return [name for name in _kinds(table) if name in present]
    return [] if table in _UNREAD else list(present[:1])


def read_rows(tables: Mapping[str, Table]) -> BoshRows:
    """Checks that the schema is a known one, and parses the rows."""
    if "schema_migrations" not in tables or "instances" not in tables:
        raise DirectorError(Code.StateUnusable, "this is not the database of a BOSH director", "check --from")
    _refuse_unknown_migrations([row["filename"] for row in _rows("schema_migrations", tables["schema_migrations"])])
    known = COLUMNS.keys() | _UNREAD
    faults = [f"it has the table {name!r}" for name, table in tables.items() if name not in known and table.lines]
    for name in COLUMNS:
        if name in tables:
            present = {*tables[name].columns, *_ADDED_LATER}
            faults += [f"it lacks {name}.{column}" for column in _kinds(name) if column not in present]
        elif name not in _ADDED_LATER:
            faults.append(f"it lacks the table {name!r}")
    if faults:
        cause = f"BOSH's database is not as its migrations say: {'; '.join(faults)}"
        raise DirectorError(Code.NotSupported, cause, "give a whole database that only BOSH has written to")
    return BoshRows({name: _rows(name, tables[name]) for name in COLUMNS if name in tables})


def _refuse_unknown_migrations(applied: Collection[str]) -> None:
    if unknown := sorted(name for name in applied if name > _OLDEST and name not in _LATER):
        cause = f"BOSH's database has a schema that this version does not know: {listed(unknown)}"
        raise DirectorError(Code.StateTooNew, cause, "upgrade the director; it knows the schemas of BOSH up to 283.1.6")
    if _OLDEST not in applied:
        cause = f"BOSH's database is too old: it lacks the migration {_OLDEST}"
        raise DirectorError(Code.NotSupported, cause, "upgrade BOSH to 271.12.0 or later first")


def _kinds(table: str) -> dict[str, str]:
    return {name: kind for name, _, kind in (column.partition(":") for column in COLUMNS[table].split())}


def _rows(name: str, table: Table) -> list[dict[str, Any]]:
    kinds = _kinds(name)
    readers = [
        (column, table.columns.index(column), _READERS[kinds[column]]) for column in kinds if column in table.columns
    ]
    rows: list[dict[str, Any]] = []
    for line in table.lines:
        fields, row = line.split("\t"), dict[str, Any]()
        for column, position, read in readers:
            try:
                row[column] = None if (text := fields[position]) == r"\N" else read(_unescaped(text))
            except (LookupError, ValueError):
                cause = f"{name}.{column} cannot be read in BOSH's row {row.get('id', len(rows) + 1)}"
                raise DirectorError(Code.StateUnusable, cause, "repair that row, or give another backup") from None
        rows.append(row)
    return rows


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: _ESCAPED.get(found[1], found[1]), text) if "\\" in text else text

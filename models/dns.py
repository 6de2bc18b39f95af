"""The DNS numbers, the records that were last published, and the version of them that each agent has."""

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from peewee import JOIN, fn

from models import rows, tables
from models.codec import decode, to_text
from models.database import ConflictError
from models.encryption import UndecryptableError
from models.repository import SealedRepository
from planners.domain.dns import DnsIds
from planners.domain.specs import VmSpec
from planners.domain.vms import Vm, VmStatus

_IDS, _VERSION, _INCLUDES_INDEX = "dns_ids", "dns_version", "dns_includes_index"
_NO_RECORDS = "null"


class Published(NamedTuple):
    """The newest version of the records."""

    version: int
    includes_index: bool
    deployments: list[Mapping[str, Any]]


class Recipient(NamedTuple):
    """The VM of an instance, whose agent is to be sent the records."""

    deployment: str
    instance: str
    vm: Vm


class DnsStore(SealedRepository):
    """Stores what BOSH DNS needs beside the deployments' own records.

    The published records derive from the deployments. Each deployment's share is kept with the stamp that it derives
    from, so only a deployment that has changed is read again, and a run that is killed loses nothing.
    """

    def ids(self) -> DnsIds:
        stored = self._setting(_IDS)
        return decode(json.loads(stored), DnsIds) if stored else DnsIds()

    def claim_ids(self, before: DnsIds, after: DnsIds) -> None:
        """Stores the numbers that a plan has given out, unless another run has given out any since `before`."""
        with self._database.writing():
            self._database.lock_writers()
            if self.ids() != before:
                raise ConflictError.about("a number in DNS names")
            self._database.put(tables.Setting, [(_IDS, to_text(after))])

    def version(self) -> int:
        """Returns the version of the published records, which is 0 before the first."""
        return int(self._setting(_VERSION) or 0)

    def includes_index(self) -> bool:
        return bool(self._setting(_INCLUDES_INDEX))

    def stamps(self) -> dict[str, str]:
        """Returns the stamp that each deployment had when its records were last worked out."""
        table = tables.DnsRecords
        return dict(self._database.rows(table.select(table.deployment, table.stamp)))

    def put_records(self, deployment: str, stamp: str | None, records: Mapping[str, Any] | None) -> bool:
        """Stores a deployment's records, or without a stamp forgets it. Returns whether the records have changed."""
        table, text = tables.DnsRecords, to_text(records)
        found = self._database.rows(table.select(table.details).where(table.deployment == deployment))
        if stamp is None:
            self._database.remove(table, [(deployment,)])
        else:
            self._database.put(table, [(deployment, stamp, text)])
        return text != (found[0][0] if found else _NO_RECORDS)

    def put_version(self, version: int, includes_index: bool) -> None:
        """Gives the stored records a new version, and forgets the agents that are gone."""
        self._database.put(tables.Setting, [(_VERSION, str(version)), (_INCLUDES_INDEX, "yes" * includes_index)])
        table = tables.DnsVersion
        self._database.change(table.delete().where(table.agent_id.not_in(tables.Vm.select(tables.Vm.agent_id))))

    def skip_versions(self, version: int) -> None:
        """Continues from a high version, since agents ignore any that is not above the one they have."""
        self.put_version(max(version, self.version()), self.includes_index())

    def published(self) -> Published:
        table = tables.DnsRecords
        with self._database.reading():
            query = table.select(table.deployment, table.details).where(table.details != _NO_RECORDS)
            deployments = [json.loads(details) for _, details in sorted(self._database.rows(query))]
            return Published(self.version(), self.includes_index(), deployments)

    def agent_versions(self, deployments: Collection[str]) -> dict[str, int]:
        """Returns the version that each agent of these deployments is known to have."""
        table, vms = tables.DnsVersion, tables.Vm
        theirs = vms.select(vms.agent_id).where(vms.deployment.in_(list(deployments)))
        return dict(self._database.rows(table.select().where(table.agent_id.in_(theirs))))

    def put_agent_versions(self, versions: Mapping[str, int]) -> None:
        self._database.put(tables.DnsVersion, sorted(versions.items()))

    def lagging(self, version: int, *, of_listed_only: bool) -> list[Recipient]:
        """Returns the instances' VMs that lack this version, if need be only in deployments that have records."""
        vms, instances, had, records = tables.Vm, tables.Instance, tables.DnsVersion, tables.DnsRecords
        query = (
            vms.select(vms, instances.group, instances.number)
            .join(instances, on=instances.id == vms.instance_id)
            .join(had, JOIN.LEFT_OUTER, on=had.agent_id == vms.agent_id)
            .where(vms.role == rows.CURRENT, vms.status == VmStatus.READY.value, fn.COALESCE(had.version, 0) < version)
        )
        if of_listed_only:
            listed = records.select(records.deployment).where(records.details != _NO_RECORDS)
            query = query.where(vms.deployment.in_(listed))
        with self._database.reading():
            found = self._database.rows(query)
            shared = {name: self._vm_specs(name) for name in {row[1] for row in found}}
        return [
            Recipient(row[1], f"{row[-2]}/{row[-1]}", rows.read_vm(row[:-2], specs))
            for row in found
            if (specs := shared[row[1]])
        ]

    def _vm_specs(self, deployment: str) -> rows.Shared | None:
        """Returns a deployment's VM specs, or None if one is damaged, which must not keep the records from others."""
        table = tables.Document
        query = table.select(table.key, table.sealed).where(table.deployment == deployment, table.kind == "vm")
        with suppress(UndecryptableError):
            return rows.Shared({key: self._cipher.open(doc, VmSpec) for key, doc in self._database.rows(query)}, {})
        return None

    def _setting(self, name: str) -> str | None:
        found = self._database.rows(tables.Setting.select(tables.Setting.value).where(tables.Setting.name == name))
        return found[0][0] if found else None

"""BOSH's VMs: what each was made from, and which addresses it has."""

from collections.abc import Callable, Mapping
from hashlib import sha1
from typing import Any

from planners.adoption.addresses import Networks, address_of, read_networks
from planners.adoption.artifacts import UNKNOWN, Artifacts, stemcell_of
from planners.adoption.disks import former_instance, id_for
from planners.adoption.last_deploy import LastDeploy
from planners.adoption.rows import BoshRows, Row
from planners.domain.catalog import Stemcell
from planners.domain.specs import VmSpec
from planners.domain.vms import UnassignedReason, UnassignedVm, Vm

Fill = Callable[[Any], Any]
"""Fills in the variables of a value, with the versions that an instance was deployed with."""
_NO_CERTIFICATES = sha1(b"", usedforsecurity=False).hexdigest()


class Vms:
    """Builds the records of one deployment's VMs. Those that are alike share one spec."""

    def __init__(self, bosh: BoshRows, artifacts: Artifacts, last: LastDeploy) -> None:
        self._bosh, self._artifacts, self._last = bosh, artifacts, last
        self._specs: dict[str, VmSpec] = {}

    def of(self, instance: Row, vm: Row, fill: Fill) -> Vm:
        """Returns one of an instance's VMs. What the VM's own row says counts for more than the instance's spec."""
        spec = instance["spec_json"] or {}
        networks = read_networks(vm["network_spec_json"] or spec.get("networks") or {})
        for row in self._bosh.where("ip_addresses", "vm_id", vm["id"]) if not networks.settings else ():
            networks.ips[row["network_name"]] = address_of(row["address_str"])
        return Vm(
            vm["agent_id"],
            self.spec(instance, vm, networks, fill),
            networks.ips,
            cid=vm["cid"],
            assigned=networks.assigned,
            created_at=vm["created_at"] or 0,
            trusted_certs=trusted_certs_of(vm),
        )

    def spec(self, instance: Row, vm: Row | None, networks: Networks, fill: Fill) -> VmSpec:
        """Returns what a VM was made from or, without one, what the instance's last VM was."""
        spec = instance["spec_json"] or {}
        named = spec.get("stemcell") or {"name": UNKNOWN, "version": UNKNOWN}
        if vm and vm["stemcell_name"]:
            named = {"name": vm["stemcell_name"], "version": vm["stemcell_version"]}
        resources, extensions = spec.get("vm_resources"), self._last.extension_properties(instance["job"])
        made = VmSpec(
            self._artifacts.stemcell(named["name"], str(named["version"])),
            fill(self._cloud_properties(instance, vm, extensions)),
            fill(vm["env_json"] if vm and vm["env_json"] is not None else spec.get("env") or {}),
            fill(networks.settings),
            resources,
            tuple(extensions or ()),
            (vm["cpi"] or None) if vm else self._last.zone_cpi(instance["availability_zone"]),
        )
        return self._specs.setdefault(made.key, made)

    def _cloud_properties(self, instance: Row, vm: Row | None, extensions: Mapping[str, Any] | None) -> dict[str, Any]:
        """Returns a VM's merged cloud properties, without those that the cloud derived from `vm_resources`.

        The instance's row has those of its newest VM. Of an older VM, BOSH keeps only the VM type's share.
        """
        spec, zone = instance["spec_json"] or {}, self._last.zone_properties(instance["availability_zone"])
        merged = instance["cloud_properties"]
        merged = (spec.get("vm_type") or {}).get("cloud_properties") or {} if merged is None else merged
        own = {**(vm["cloud_properties_json"] or {}), **(extensions or {})} if vm else {}
        is_older = vm is not None and vm is not self._bosh.where("vms", "instance_id", instance["id"])[-1]
        if is_older or (self._last.is_overtaken and _has_other_type(vm, merged, extensions)):
            return {**zone, **own}
        if spec.get("vm_resources") and extensions is not None:
            return {**zone, **{key: merged[key] for key in extensions if key in merged}}
        return dict(merged)


def trusted_certs_of(vm: Row) -> str:
    """Returns the digest of the certificates that BOSH has given a VM to trust, or "" if there are none."""
    return "" if vm["trusted_certs_sha1"] in (None, _NO_CERTIFICATES) else str(vm["trusted_certs_sha1"])


def _has_other_type(vm: Row | None, merged: Mapping[str, Any], extensions: Mapping[str, Any] | None) -> bool:
    """Whether an instance's cloud properties are not those of its VM, but of a newer one that has been deleted."""
    of_type = (vm["cloud_properties_json"] or {}) if vm and extensions is not None else {}
    return any(merged.get(key) != value for key, value in of_type.items() if key not in (extensions or ()))


def orphaned_vm(bosh: BoshRows, row: Row) -> UnassignedVm:
    """Returns a VM that has been swapped out. BOSH keeps neither its agent id nor its stemcell.

    Deleting it takes only the stemcell's API version, so any of its CPI's stemcells with that version stands in.
    """
    alike = (each for each in bosh["stemcells"] if each["api_version"] == row["stemcell_api_version"])
    own_first = sorted(alike, key=lambda each: (each["cpi"] or "") != (row["cpi"] or ""))
    stemcell = next(map(stemcell_of, own_first), Stemcell(UNKNOWN, UNKNOWN, UNKNOWN))
    addresses = bosh.where("ip_addresses", "orphaned_vm_id", row["id"])
    ips = {each["network_name"]: address_of(each["address_str"]) for each in addresses}
    spec = VmSpec(stemcell, {}, {}, {network: {"type": "manual"} for network in ips}, cpi=row["cpi"] or None)
    vm, (group, index, _) = Vm(id_for("orphaned_vms", row), spec, ips, cid=row["cid"]), former_instance(bosh, row)
    return UnassignedVm(vm, UnassignedReason.ORPHANED, f"{group}/{index}", row["orphaned_at"])

"""Names what a BOSH director holds and this one cannot take over."""

from collections import Counter
from collections.abc import Iterator

from planners.adoption.addresses import is_single
from planners.adoption.link_listing import VARIABLE
from planners.adoption.rows import BoshRows
from planners.codes import Code
from planners.domain.link_listing import OwnerType
from planners.domain.state import InstanceState
from planners.errors import DirectorError, Problem

_FINISHED = ("done", "error", "cancelled", "timeout")
_REPAIR = "repair it with 'bosh cloud-check' or a deploy, then import again"


def refuse_what_cannot_be_taken(bosh: BoshRows) -> None:
    """Raises one error that lists all the work in progress, unsupported features and contradictory records."""
    if problems := [*_running(bosh), *_unsupported(bosh), *_contradictions(bosh)]:
        raise DirectorError.of(problems)


def _running(bosh: BoshRows) -> Iterator[Problem]:
    for task in bosh["tasks"]:
        if task["state"] not in _FINISHED:
            cause = f"BOSH's task {task['id']} ({task['description']}) is still {task['state']}"
            yield Problem(Code.StateMoved, cause, f"let it end, or run 'bosh cancel-task {task['id']}'")


def _unsupported(bosh: BoshRows) -> Iterator[Problem]:
    def refusal(what: str, kind: str) -> Problem:
        return Problem(Code.NotSupported, f"BOSH has {what}, and {kind} are not supported", "remove it in BOSH first")

    for disk in bosh["dynamic_disks"]:
        yield refusal(f"the dynamic disk {disk['name']!r} ({disk['disk_cid']})", "dynamic disks")
    for network in bosh["networks"]:
        yield refusal(f"the managed network {network['name']!r}", "managed networks")
    for row in bosh["deployment_properties"]:
        deployment = bosh.get("deployments", row["deployment_id"])["name"]
        yield refusal(f"the property {row['name']!r} of deployment {deployment!r}", "properties outside the manifest")
    for row in (*bosh["link_providers"], *bosh["link_consumers"]):
        if row["type"] not in (*OwnerType, VARIABLE):
            yield refusal(f"a link of {row['name']!r}, which is of the type {row['type']!r}", "links of that type")
    contents = (*(row["link_content"] for row in bosh["links"]), *(r["content"] for r in bosh["link_provider_intents"]))
    old = (each for each in contents if each and "instance_group" in each and "default_network" not in each)
    for name in sorted({each["deployment_name"] for each in old}):
        cause = f"a link of {name!r} is from a BOSH too old to have noted its network"
        yield Problem(Code.NotSupported, cause, "deploy it again in BOSH, and then the link's consumers")
    for address in bosh["ip_addresses"]:
        if not is_single(address["address_str"]):
            yield refusal(f"the prefix {address['address_str']} on network {address['network_name']!r}", "prefixes")


def _contradictions(bosh: BoshRows) -> Iterator[Problem]:
    if not bosh.attribute("uuid"):
        yield Problem(Code.StateUnusable, "BOSH's database has no director UUID", "check that it is the right one")
    for row in bosh["instances"]:
        faults = [] if row["state"] in tuple(InstanceState) else [f"the unknown state {row['state']!r}"]
        faults += [] if row["uuid"] else ["no id"]
        vms, disks = (bosh.where(table, "instance_id", row["id"]) for table in ("vms", "persistent_disks"))
        faults += ["several active VMs"] * (sum(bool(vm["active"]) for vm in vms) > 1)
        faults += ["a VM without a cloud id or an agent id" for vm in vms if not (vm["cid"] and vm["agent_id"])]
        faults += ["a disk without a cloud id or a size" for disk in disks if not (disk["disk_cid"] and disk["size"])]
        active = Counter(disk["name"] or "" for disk in disks if disk["active"])
        faults += [f"several active disks named {name!r}" for name, count in active.items() if count > 1]
        for fault in faults:
            deployment = bosh.get("deployments", row["deployment_id"])["name"]
            cause = f"instance {row['job']}/{row['index']} of deployment {deployment!r} has {fault}"
            yield Problem(Code.StateUnusable, cause, _REPAIR)

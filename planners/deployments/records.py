"""What is stored of a deployment as a whole: when its plan is reserved, and when that has succeeded."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from planners.digests import as_json, digest
from planners.domain.change import Action, Change, VmChange
from planners.domain.desired import Deployment, ExternalLink, Group, Link
from planners.domain.dns import DeploymentDns
from planners.domain.plan import DeploymentPlan, Plan, Unit
from planners.domain.request import Request, Verb
from planners.domain.specs import Software
from planners.domain.state import ConditionStatus, DeploymentRecord, GroupRecord, Instance, LinkInUse
from planners.ordering.dependencies import needs_to_store, uses_graph_keys


def records(
    stored: DeploymentRecord,
    desired: Deployment,
    request: Request,
    software: Mapping[str, Software],
    units: Mapping[str, Unit],
    instances: Sequence[Change],
) -> tuple[DeploymentRecord, DeploymentRecord]:
    """The deployment's record as it is stored when the plan is reserved, and as it is stored on success."""
    groups = {group.name: _group_record(stored, group, software[group.name], request.verb) for group in desired.groups}
    meanwhile = {name: _until_success(stored, name, group) for name, group in groups.items()}
    needs = {name: unit.needs for name, unit in units.items()} if uses_graph_keys(desired) else {}
    awaited = {name: unit.wait.condition for name, unit in units.items() if unit.wait}
    touches_any = any(change.stops or change.starts or change.vm is not VmChange.NONE for change in instances)
    ends_resize = any(group.unfinished for group in stored.sizes.values())
    consumed = _consumed_links(desired)
    reserved = replace(
        stored,
        groups={**stored.groups, **meanwhile},
        needs=needs_to_store(needs, stored.needs),
        # A new condition takes signals from now on. A known one stays as it is until a step arms it.
        conditions={**awaited, **stored.conditions},
        unfinished=request.signature,
        owes_post_deploy=touches_any or stored.owes_post_deploy or ends_resize,
        owes_tags=_owing_tags(stored, groups, instances),
        deleting=False,
        consumed_links=tuple(dict.fromkeys([*stored.consumed_links, *consumed])),
    )
    known = (wanted for wanted in desired.wait_conditions if wanted.name in stored.conditions)
    conditions = {wanted.name: replace(stored.conditions[wanted.name], timeout=wanted.timeout) for wanted in known}
    conditions |= {name: replace(condition, status=ConditionStatus.MET) for name, condition in awaited.items()}
    succeeded = replace(
        reserved,
        groups=groups,
        needs=needs,
        conditions=conditions,
        unfinished=None,
        owes_post_deploy=False,
        owes_tags=reserved.owes_tags.intersection(c.instance.id for c in instances if c.instance.ignored),
        succeeded=True,
        consumed_links=consumed,
        verifiers={group.name: group.verify.errand for group in desired.groups if group.verify},
        rolls_back=desired.rollback_on_failure,
    )
    return reserved, succeeded


def _consumed_links(desired: Deployment) -> tuple[LinkInUse, ...]:
    links: list[Link] = []
    for group in desired.groups:
        for job in group.jobs:
            links += job.consumes.values()
    external = (link for link in links if isinstance(link, ExternalLink))
    return tuple(dict.fromkeys(LinkInUse(link.deployment, link.shared.name, link.shared.type) for link in external))


def dns_until_success(stored: DeploymentDns | None, wanted: DeploymentDns | None) -> DeploymentDns | None:
    """What the DNS records are made from while a deploy is under way. What is to lose its names keeps them so long."""
    return replace(wanted, links={**stored.links, **wanted.links}) if stored and wanted else wanted or stored


def stored_changes(stored: DeploymentRecord, outcome: DeploymentRecord) -> tuple[str, ...]:
    """What a deploy changes for later runs and other deployments, even if it touches no instance."""
    before, after = _offered(stored), _offered(outcome)
    verbs = {what: "removed" for what in before if what not in after}
    verbs |= {what: "changed" if what in before else "added" for what in after if before.get(what) != after[what]}
    return tuple(f"{what} {verb}" for what, verb in sorted(verbs.items()))


def retags(record: DeploymentRecord, instances: Sequence[Change]) -> tuple[Change, ...]:
    """The instances that are owed their tags, and do not get them with a VM that is yet to be made."""
    return tuple(
        change
        for change in instances
        if change.instance.id in record.owes_tags and not change.instance.ignored
        if change.vm is VmChange.NONE or (change.vm is VmChange.SWAP and change.instance.next_vm)
    )


def _owing_tags(
    stored: DeploymentRecord, groups: Mapping[str, GroupRecord], instances: Sequence[Change]
) -> frozenset[str]:
    def is_owed(instance: Instance) -> bool:
        names = [instance.group, *([instance.applied.software.group] if instance.applied else [])]
        had = (stored.groups[name].tags for name in names if name in stored.groups)
        return instance.id in stored.owes_tags or any(tags != groups[instance.group].tags for tags in had)

    staying = (change.instance for change in instances if change.action is not Action.DELETE)
    return frozenset(instance.id for instance in staying if instance.vm and is_owed(instance))


def _offered(record: DeploymentRecord) -> dict[str, str]:
    return {
        **{f"errand {name!r}": group.errand_inputs for name, group in record.groups.items() if group.errand_inputs},
        **{f"shared link {link.name!r} of type {link.type!r}": digest(link.content) for link in record.shared_links},
        **{f"output {name!r}": digest(value) for name, value in record.outputs.items()},
        **{f"scaling of {name!r}": digest(asdict(group.scaling)) for name, group in record.sizes.items()},
        **{f"verification of {name!r}": errand for name, errand in record.verifiers.items()},
        **({"DNS records": digest(asdict(record.dns))} if record.dns else {}),
    }


def _group_record(stored: DeploymentRecord, group: Group, software: Software, verb: Verb) -> GroupRecord:
    errands = tuple(job.name for job in group.jobs if job.spec.is_errand)
    old, inputs = stored.groups.get(group.name), None
    if group.is_errand:
        # While it runs it has addresses, which its own properties may read.
        kept = old.errand_inputs if old and verb is Verb.BEGIN_ERRAND else None
        inputs = kept or _errand_inputs(stored.name, group, software)
    return GroupRecord(group.update, as_json(group.tags), group.is_errand, errands, inputs)


def _errand_inputs(deployment: str, group: Group, software: Software) -> str:
    """A digest of what an errand group is deployed to run.

    It leaves out the instances that its own deployment's links list, since each run looks those up anew.
    """

    def settled(link: Mapping[str, Any]) -> Mapping[str, Any]:
        return {**link, "instances": None} if link.get("deployment_name") == deployment else link

    jobs = [
        (
            job.spec.fingerprint,
            job.context["properties"],
            {n: settled(link) for n, link in job.context["links"].items()},
        )
        for job in software.jobs_by_name
    ]
    packages = [package.key for package in software.packages]
    networks = [network.name for network in group.networks]
    disks = vars(group.disk) if group.disk else {name: vars(disk) for name, disk in group.named_disks.items()} or None
    return digest([jobs, packages, str(group.stemcell), vars(group.vm_size), networks, disks])


def _until_success(stored: DeploymentRecord, name: str, group: GroupRecord) -> GroupRecord:
    """A group's record while a deploy is under way.

    An errand group is run from the last manifest that succeeded, so it stays what that one made it.
    """
    if not (group.is_errand and stored.succeeded):
        return group
    old = stored.groups.get(name) or replace(group, errands=(), errand_inputs=None)
    return replace(old, update=group.update, tags=group.tags)


def owed_post_deploy(plan: Plan, part: DeploymentPlan) -> set[str]:
    """The ids of the instances on which a repair or a resize runs post-deploy: those that its attempts started."""
    started, resize = {change.instance.id for change in part.changes if change.starts}, plan.request.resize
    if resize and (resized := next((p for p in plan.root.walk() if p.deployment == resize.deployment), None)):
        unfinished = resized.record.sizes[resize.group].unfinished
        started.update(unfinished.started if unfinished else ())
    return started.difference(plan.request.unwatched)

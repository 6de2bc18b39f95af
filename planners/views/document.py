"""A plan as JSON-like data."""

from collections.abc import Mapping
from typing import Any

from planners.digests import digest
from planners.domain.catalog import JobSpec, PackageSpec
from planners.domain.change import Change, DiskChange, DiskPlan
from planners.domain.plan import ConfigChange, DeploymentPlan, Plan, PropertyChange
from planners.secrecy import REDACTED
from planners.views.comparison import compare
from planners.views.files import file_document
from planners.views.outlook import outlook_document
from planners.views.rollout import GroupRollout, flags_of, group_rollouts, rolls_back, written

_BINDING = {
    "instances": (
        "deployment", "group", "index", "az", "bootstrap", "state", "ips", "action", "vm", "disk", "orphaned_disks",
    ),
    "deployments": ("name", "parent", "action", "wait_conditions", "post_deploy"),
}  # fmt: skip
"""The keys that a saved plan is held to.

They leave out wording, which a later version may change, and VMs whose deletion falls due with time.
"""


def plan_document(plan: Plan, redact: bool = True, fold: bool = True) -> dict[str, Any]:
    """The plan as JSON-like data. `instances` has those of nested deployments too, each naming its `deployment`."""
    return _work_document(plan, redact, fold) | outlook_document(plan)


def _work_document(plan: Plan, redact: bool = True, fold: bool = True) -> dict[str, Any]:
    parts = list(plan.root.walk())
    return {
        "deployment": plan.deployment,
        "changes": not plan.is_empty,
        "compile": list(plan.compile),
        "warnings": list(plan.warnings),
        "warning_codes": list(plan.warning_codes),
        "instances": [_instance(part, change) for part in parts for change in part.instances],
        "properties": [_property(part, change, redact) for part in parts for change in shown_properties(part, redact)],
        "files": [file_document(file, redact, fold) for file in plan.files],
        "deployments": [_deployment(plan, part) for part in parts],
        "variables": [
            {"deployment": v.deployment, "name": v.name, "action": v.action.value, "reason": v.reason}
            for v in plan.variables
        ],
        "configs": [_config(change, redact) for change in plan.configs],
        "flags": flags_of(plan.request),
        "rollout": _rollout(plan),
    }


def _property(part: DeploymentPlan, change: PropertyChange, redact: bool) -> dict[str, Any]:
    hidden = {"before": REDACTED, "after": REDACTED} if redact else {}
    return {"deployment": part.deployment, **vars(change), **hidden}


def _config(change: ConfigChange, redact: bool) -> dict[str, Any]:
    return {
        "type": change.type,
        "name": change.name,
        "differences": [vars(difference) for difference in compare(change.before, change.after, redact)],
        "deployments": [
            {"name": effect.deployment, "effect": "break" if effect.breaks else "change", "detail": effect.detail}
            for effect in change.effects
        ],
    }


def _rollout(plan: Plan) -> list[dict[str, Any]]:
    return [_group(part, group) for part in plan.root.walk() for group in group_rollouts(plan, part)]


def _group(part: DeploymentPlan, group: GroupRollout) -> dict[str, Any]:
    policy = group.policy
    return {
        "deployment": part.deployment,
        "group": group.name,
        "canaries": written(policy.canaries) if policy else 0,
        "max_in_flight": written(policy.max_in_flight) if policy else "100%",
        "canary_watch_time": policy and list(policy.canary_watch_ms),
        "update_watch_time": policy and list(policy.update_watch_ms),
        "all_azs_at_once": policy is None or group.all_azs_at_once,
        "after": list(group.after),
        "undrained": list(group.undrained),
        "verify": group.verify,
    }


def _instance(part: DeploymentPlan, change: Change) -> dict[str, Any]:
    return {
        "deployment": part.deployment,
        "group": change.group,
        "index": change.index,
        "az": change.az,
        "bootstrap": change.instance.bootstrap,
        "state": change.instance.state.value,
        "ips": change.ips,
        "action": change.action.value,
        "reasons": list(change.reasons),
        "vm": change.vm.value,
        "disk": change.disk.value,
        "disks": _disks(change),
        "snapshots": change.snapshots,
        "orphaned_disks": [disk.cid for disk in change.orphaned_disks],
    }


def _disks(change: Change) -> list[dict[str, Any]]:
    """An entry for each disk that the instance has or gets, with its size before the plan and after it."""
    plans = {disk.name: DiskPlan(disk.name, DiskChange.NONE, disk.spec) for disk in change.instance.disks}
    plans.update((plan.name, plan) for plan in change.disks)
    return [
        {
            "name": name,
            "action": plan.action.value,
            "cid": disk.cid if (disk := change.instance.disk_named(name)) else None,
            "mb_before": disk.spec.size_mb if disk else None,
            "mb": plan.spec.size_mb if plan.spec else None,
            "reasons": list(plan.reasons),
        }
        for name, plan in plans.items()
    ]


def shown_properties(part: DeploymentPlan, redact: bool) -> list[PropertyChange]:
    """The changed properties to show, each once.

    After a failed deploy a group's instances start from different values, which look the same once redacted.
    """
    return list({(c.group, c.job, c.name, redact or digest(c.before)): c for c in part.properties}.values())


def _deployment(plan: Plan, part: DeploymentPlan) -> dict[str, Any]:
    exists = part.deployment in plan.before.deployments
    return {
        "name": part.deployment,
        "parent": part.record.parent,
        "action": "delete" if part.outcome is None else "update" if exists else "create",
        "wait_conditions": [
            {"name": w.condition.name, "count": w.condition.count, "timeout": w.timeout} for w in part.waits
        ],
        "delete_vms": [unassigned.vm.label for unassigned in part.clean_up],
        "tag": [change.name for change in part.retags],
        "post_deploy": part.post_deploy,
        "stores": list(part.stores),
        "on_failure": "rollback" if rolls_back(plan, part) else "stop",
    }


def fingerprint(plan: Plan) -> str:
    """A digest that is equal for two plans which do the same, in the same way."""
    return digest([work_digest(plan), effects_digest(plan), _rollout(plan)])


def is_within(plan: Plan, confirmed: Plan) -> bool:
    """Whether a plan does nothing to an instance, a package or a variable that the confirmed one would not."""
    return deeds_of(plan) <= deeds_of(confirmed)


def deeds_of(plan: Plan) -> set[str]:
    """A digest of each thing that a plan does to an instance, a package or a variable."""
    document = _work_document(plan)
    busy = [entry for entry in document["instances"] if entry["action"] != "keep"]
    variables = [[entry["deployment"], entry["name"]] for entry in document["variables"]]
    instances = [[entry[key] for key in _BINDING["instances"]] for entry in busy]
    return set(map(digest, [*instances, *variables, *document["compile"]]))


def effects_digest(plan: Plan) -> str:
    """A digest of what a plan does to variables, configs and other deployments. Saved plans hold it."""
    variables = [(change.deployment, change.name, change.action) for change in plan.variables]
    configs = [(c.before, c.after, [(effect.deployment, effect.breaks) for effect in c.effects]) for c in plan.configs]
    return digest([variables, configs])


def work_digest(plan: Plan) -> str:
    """A digest of what a plan does to its instances, down to what each template is given. Saved plans hold it."""
    document = _work_document(plan)
    deeds = {part: [[entry[key] for key in keys] for entry in document[part]] for part, keys in _BINDING.items()}
    specs = [(c.instance.id, c.spec.vm.key, c.spec.software.key) for c in plan.changes if c.spec]
    outcomes = filter(None, (part.outcome for part in plan.root.walk()))
    offered = [(outcome.outputs, [vars(link) for link in outcome.shared_links]) for outcome in outcomes]
    named = [
        (c.instance.id, d.name, d.action, d.spec and vars(d.spec)) for c in plan.changes for d in c.disks if d.name
    ]
    return digest([deeds, document["compile"], specs, offered, sources_digest(plan), *named])


def sources_digest(plan: Plan) -> str:
    """A digest of the releases, stemcells and errand inputs that a plan stores for later.

    Errands and stopped instances will run these, although the plan does not touch them.
    """
    return digest(
        {
            part.deployment: [
                [(r.name, r.version, _fingerprints(r.jobs), _fingerprints(r.packages)) for r in part.source.releases],
                {alias: str(stemcell) for alias, stemcell in part.source.stemcells.items()},
                {name: group.errand_inputs for name, group in part.outcome.groups.items()},
            ]
            for part in plan.root.walk()
            if part.source and part.outcome
        }
    )


def _fingerprints(specs: Mapping[str, JobSpec | PackageSpec]) -> dict[str, str]:
    return {name: spec.fingerprint for name, spec in specs.items()}

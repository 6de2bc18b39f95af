"""A plan as JSON-like data."""

from collections.abc import Mapping
from typing import Any

from planners.catalog import JobSpec, PackageSpec
from planners.digests import digest
from planners.plan import Change, DeploymentPlan, Plan, PropertyChange

REDACTED = "<redacted>"
_BINDING = {
    "instances": (
        "deployment", "group", "index", "az", "bootstrap", "state", "ips", "action", "vm", "disk", "orphaned_disks",
    ),
    "deployments": ("name", "parent", "action", "wait_conditions", "post_deploy"),
}  # fmt: skip
"""What a saved plan promises: no wording, which a later version may change, and no VM that falls due with time."""


def plan_document(plan: Plan, redact: bool = True) -> dict[str, Any]:
    """`instances` has those of nested deployments too, each naming its `deployment`."""
    parts = list(plan.root.walk())
    return {
        "deployment": plan.deployment,
        "changes": not plan.is_empty,
        "compile": list(plan.compile),
        "warnings": list(plan.warnings),
        "instances": [_instance(part, change) for part in parts for change in part.instances],
        "properties": [
            {
                "deployment": part.deployment,
                "group": change.group,
                "job": change.job,
                "name": change.name,
                "before": REDACTED if redact else change.before,
                "after": REDACTED if redact else change.after,
            }
            for part in parts
            for change in shown_properties(part, redact)
        ],
        "deployments": [_deployment(plan, part) for part in parts],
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
        "orphaned_disks": [disk.cid for disk in change.orphaned_disks],
    }


def shown_properties(part: DeploymentPlan, redact: bool) -> list[PropertyChange]:
    """Each once. After a failed deploy a group's instances start from different values, which redaction hides."""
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
        "delete_vms": [loose.vm.cid or loose.vm.agent_id for loose in part.clean_up],
        "post_deploy": part.post_deploy,
        "stores": list(part.stores),
    }


def fingerprint(plan: Plan) -> str:
    """Equal for two plans that do the same, down to what each template is given. Saved plans hold it."""
    document = plan_document(plan)
    deeds = {part: [[entry[key] for key in keys] for entry in document[part]] for part, keys in _BINDING.items()}
    setups = [(c.instance.id, c.setup.vm.key, c.setup.software.key) for c in plan.changes if c.setup]
    outcomes = filter(None, (part.outcome for part in plan.root.walk()))
    offered = [(outcome.outputs, [vars(link) for link in outcome.shared_links]) for outcome in outcomes]
    return digest([deeds, document["compile"], setups, offered, sources_digest(plan)])


def sources_digest(plan: Plan) -> str:
    """Of what it stores for later: errands and stopped instances run that although the plan does not touch them."""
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

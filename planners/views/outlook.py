"""What a plan means beyond its instances, as text and as data: its batches, duration, versions and consumers."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from planners.domain.group_plan import Batch, GroupPlan
from planners.domain.plan import Plan
from planners.domain.versions import Versions
from planners.wording import counted, duration, listed

_MOST_BATCHES = 6


def outlook_document(plan: Plan) -> dict[str, Any]:
    return {
        "groups": [_group(group) for group in plan.groups],
        "estimate_seconds": plan.estimate_seconds,
        "estimate_is_complete": plan.estimate.is_complete,
        "releases": [_versions(each) for each in plan.releases],
        "stemcells": [_versions(each) for each in plan.stemcells],
        "consumers": list(plan.consumers),
        "affected_links": [dict(vars(link)) for link in plan.affected_links],
    }


def _group(group: GroupPlan) -> dict[str, Any]:
    figures = ("deployment", "name", "instances", "instances_before", "most_down", "already_down", "canaries")
    return {**{key: getattr(group, key) for key in figures}, "batches": [_batch(batch) for batch in group.batches]}


def _batch(batch: Batch) -> dict[str, Any]:
    return {key: getattr(batch, key) for key in ("instances", "at_once", "canary", "removes")} | {"azs": [*batch.azs]}


def _versions(versions: Versions) -> dict[str, Any]:
    return {**vars(versions), "before": list(versions.before), "after": list(versions.after)}


def batches_in_words(group: GroupPlan, fold: bool) -> str:
    """Such as `1 canary, then 5 (2 at a time); at most 2 of 6 down`."""
    down = f"at most {group.most_down} of {group.instances_before} down" if group.most_down else "none goes down"
    down += f", besides {group.already_down} already down" * bool(group.already_down)
    return "; ".join(filter(None, [batch_sequence(group, fold), down]))


def batch_sequence(group: GroupPlan, fold: bool) -> str:
    """Such as `1 canary, then 5 (2 at a time)`. It names AZs if they tell the batches apart."""
    names_azs = len({batch.azs for batch in group.batches}) > 1
    batches = [_batch_in_words(batch, names_azs) for batch in group.batches]
    return listed(batches, _MOST_BATCHES if fold else len(batches), ", then ")


def _batch_in_words(batch: Batch, names_azs: bool) -> str:
    count = batch.instances
    what = f"{count} {'canary' if count == 1 else 'canaries'}" if batch.canary else str(count)
    what += " removed" * batch.removes + f" in {','.join(batch.azs)}" * bool(names_azs and batch.azs)
    return what + ("" if count == 1 else " together" if batch.at_once == count else f" ({batch.at_once} at a time)")


def version_lines(plan: Plan, deployment: str) -> Iterator[str]:
    for kind, all_versions in (("release", plan.releases), ("stemcell", plan.stemcells)):
        for each in (each for each in all_versions if each.deployment == deployment and each.changes):
            before, after = (" and ".join(versions) or "none" for versions in (each.before, each.after))
            yield f"{kind:<8}  {each.name}: {before} -> {after}"


def consumer_lines(plan: Plan, fold: bool) -> Iterator[tuple[str, bool]]:
    """Yields a line for each link that other deployments consume, and whether that link goes."""
    links = sorted(plan.affected_links, key=lambda link: (link.provider, link.name, link.goes))
    for (provider, name, goes), users in groupby(links, key=lambda link: (link.provider, link.name, link.goes)):
        names = list(dict.fromkeys(link.consumer for link in users))
        who = listed(names) if fold else ", ".join(names)
        what = f"link {name!r}" + f" of {provider!r}" * (provider != plan.deployment)
        if goes:
            yield f"{what} GOES, and is consumed by {counted(len(names), 'deployment')}: {who}", True
        elif not plan.request.resize:  # A resize updates them, and its warnings say so.
            yield f"{what} changes, which reaches {who} only at {'their' if names[1:] else 'its'} next deploy", False


def estimate_in_words(plan: Plan) -> str:
    seconds = plan.estimate_seconds
    if plan.estimate.is_complete:
        return f"about {duration(round(seconds))}" if seconds >= 1 else "less than a second"
    least = f"at least {duration(int(seconds))}" if seconds >= 1 else "unknown"
    return f"{least}, since some of these steps have not been timed in this deployment yet"

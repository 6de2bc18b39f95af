"""Reads `update.verify`, the errand that must pass after a group's canaries and again after the rest."""

from collections.abc import Sequence

from planners.codes import Code
from planners.domain.desired import Group, Job, Verify
from planners.errors import ProblemCollector, suggest
from planners.manifests.scalars import to_text
from planners.manifests.sections import Section


def read_verify(owner: Section, inherited: Verify | None = None) -> Verify | None:
    """Reads the key from the `update` block of a deployment or a group. `false` turns an inherited one off."""
    section = owner.settings("update")
    if "verify" not in section:
        return inherited
    if section.values["verify"] is False:
        return None
    name = section.read("verify", lambda value: None if value is True else to_text(value), "an errand's name, or false")
    return None if name is None else Verify(name, section.at("verify"))


def errand_jobs(name: str, groups: Sequence[Group]) -> dict[str, str]:
    """The job that an errand's name means, by each group that has it. As in `run-errand`, a job's name comes first."""
    runnable = {group.name: _errands_of(group) for group in groups}
    jobs = {group: name for group, its in runnable.items() if name in its}
    is_group = any(group.name == name and group.is_errand for group in groups)
    return {name: runnable[name][0]} if not jobs and is_group and runnable[name] else jobs


def check_verifies(groups: Sequence[Group], problems: ProblemCollector) -> None:
    """Reports each `verify` that names no errand which can be run."""
    counts = {group.name: group.count for group in groups}
    for verify in dict.fromkeys(group.verify for group in groups if group.verify):
        hosts, name = errand_jobs(verify.errand, groups), verify.errand
        if not hosts:
            known = {group.name for group in groups if group.is_errand}
            for group in groups:
                known.update(job.name for job in group.jobs if job.spec.is_errand)
            fix = suggest(name, known - {name}, "name a job that has a bin/run template, or an errand group with one")
            problems.error(Code.JobNotFound, f"'verify' names {name!r}, which is no errand here", fix, verify.at)
        elif not any(counts[host] for host in hosts) and any(g.count for g in groups if g.verify == verify):
            cause = f"errand {name!r} has no instance to run on"
            problems.error(Code.RunErrandError, cause, f"give group {next(iter(hosts))!r} an instance", verify.at)


def _errands_of(group: Group) -> list[str]:
    return [job.name for job in group.jobs if _may_be_errand(job)]


def _may_be_errand(job: Job) -> bool:
    """Whether a job is an errand, or may be one because an offline plan lacks its spec."""
    return job.spec.is_errand or job.name not in job.release.jobs

"""Reads the `scheduled_jobs` of the settings."""

from collections.abc import Mapping
from typing import Any

from planners.domain.settings import SNAPSHOT_JOB
from planners.manifests.sections import Section
from planners.warning_codes import WarningCode


def read_scheduled_jobs(top: Section, key: str) -> tuple[Mapping[str, Any], ...]:
    """Returns the jobs that take snapshots. BOSH's other jobs are left out, with a warning."""
    jobs, others = [], []
    for job in top.sections(key, "scheduled job", named_by="command"):
        command, schedule = job.text("command", required=True), job.text("schedule", required=True)
        if command and command != SNAPSHOT_JOB:
            others.append(command)
        elif command and schedule is not None:
            jobs.append({"command": command, "schedule": schedule})
    if others:
        top.warn(
            WarningCode.NO_EFFECT,
            key,
            f"of the {key!r}, only {SNAPSHOT_JOB} is run; {', '.join(others)} have no effect",
        )
    return tuple(jobs)

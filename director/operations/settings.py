"""Stores and shows the director's settings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from director.credentials.sources import Sources
from director.operations.credentials.config_server import refuse_to_strand_pins, with_config_server_cas
from director.options import Operator
from director.pipeline.inputs import read_config
from director.system.cron import next_time
from director.tasks.running import record_event
from director.workspace import Workspace
from planners.codes import Code
from planners.domain.settings import SNAPSHOT_JOB, Settings
from planners.errors import ProblemCollector
from planners.manifests.loading import Document, Loaded
from planners.manifests.sections import Section
from planners.manifests.settings import changed_keys, read_settings, settings_document, with_kept_values


@dataclass(frozen=True)
class SettingsUpdate:
    changed: Sequence[str]
    """The dotted keys whose values have changed."""
    reset: Sequence[str]
    """Those of them that have gone back to their defaults."""
    warnings: Sequence[str]


def update_settings(
    workspace: Workspace,
    operator: Operator,
    file: Document,
    sources: Sources,
    confirm: Callable[[SettingsUpdate], object],
) -> SettingsUpdate:
    """Replaces all the settings. Only the name stays if it is left out, since VMs and credentials go by it."""
    loaded, evaluated = read_config(file, "settings", sources, operator.reads_files)
    old, problems = workspace.settings(), ProblemCollector()
    with_kept_values(loaded.document, settings_document(old))
    new = checked_settings(loaded, problems, operator.reads_files)
    if loaded.document.get("name") is None:
        new = replace(new, name=old.name)
    refuse_to_strand_pins(workspace.store, old, new)
    changed, given = changed_keys(old, new), changed_keys(Settings(), new)
    update = SettingsUpdate(changed, [key for key in changed if key not in given], problems.warnings)
    confirm(update)
    evaluated.save()
    store = workspace.begin()
    with store.database.writing():
        store.database.lock_writers()
        old = workspace.settings()  # A deploy or another update may have run while the operator was asked.
        refuse_to_strand_pins(store, old, new)
        record_event(store, operator, "update", "settings", new.name)
        if old.config_server and not new.config_server:
            store.variables.forget_pins()
        store.put_settings_document(settings_document(new, with_defaults=False))
    return update


def checked_settings(loaded: Loaded, problems: ProblemCollector, reads_files: bool) -> Settings:
    """Reads a document of settings, with the files that it names. Its warnings are left in `problems`."""
    new = read_settings(loaded.document, problems)
    problems.raise_errors()
    _check_schedules(Section.of(loaded.document, "settings", problems))
    problems.raise_errors()
    return with_config_server_cas(new, loaded, reads_files)


def _check_schedules(top: Section) -> None:
    """Reports each faulty schedule of snapshots. That takes a calendar, which the reader in `planners` lacks."""
    for job in top.sections("scheduled_jobs", "scheduled job", named_by="command"):
        if job.text("command") == SNAPSHOT_JOB:
            schedule = job.text("schedule") or ""
            try:
                next_time(schedule, 0)
            except ValueError as error:
                fix = "give 5 cron fields, or 6 with the seconds first, and then any time zone: '0 0 7 * * * UTC'"
                job.reject("schedule", Code.ValidationInvalidValue, f"{schedule!r} is no schedule: {error}", fix)


def settings(workspace: Workspace, redact: bool) -> dict[str, Any]:
    return settings_document(workspace.settings(), redact=redact)

"""Fills in a deployment's ((variables)): first the stored and generated ones, later those that the plan decides."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from planners.codes import Code
from planners.desired import Group, Job, Link, ManualLink
from planners.documents import VariableDefinition, interpolate, read_definitions, references
from planners.errors import DirectorError, Location
from planners.manifests import Configs
from planners.run import Run

GROUPS = "instance_groups"
"""`((instance_groups.NAME.ips))` is known once addresses are reserved."""
NESTED = "deployments"
"""`((deployments.NAME.OUTPUT))` is known once that deployment is planned."""


def fill_variables(
    run: Run, name: str, manifest: Mapping[str, Any], given: Mapping[str, Any]
) -> tuple[Mapping[str, Any], Configs]:
    """The manifest and the configs with every variable filled in that does not depend on the plan."""
    manifest = interpolate(manifest, given, skip_nested=True).document if given else manifest
    definitions: list[VariableDefinition] = []
    for document in (*run.configs.runtime, manifest):
        elsewhere = {*given, *run.library.variables(name, (), given), *(found.name for found in definitions)}
        definitions += read_definitions(document, run.findings, elsewhere)
    run.findings.raise_errors()
    values = run.library.variables(name, definitions, given)
    known = {GROUPS, NESTED, *(definition.name for definition in definitions)}

    def filled(document: Any) -> Any:
        result = interpolate(document, values, skip_nested=True)
        for variable, at in result.missing.items():
            if variable not in known:
                _report_missing(run, variable, at)
        return result.document

    cloud, runtime = tuple(map(filled, run.configs.cloud)), tuple(map(filled, run.configs.runtime))
    return filled(manifest), replace(run.configs, cloud=cloud, runtime=runtime)


def _report_missing(run: Run, variable: str, at: Location | None) -> None:
    if run.offline:
        run.findings.warn(f"variable {variable!r} has no value here; it must have one for a deploy", at)
    else:
        fix = f"pass it with -v {variable}=VALUE or -l FILE, or declare it under 'variables'"
        run.findings.error(Code.ConfigServerFetchError, f"variable {variable!r} has no value", fix, at)


def outputs_read(value: Any) -> list[str]:
    """The nested deployments whose outputs a value mentions."""
    return sorted({name.split(".")[1] for name in references(value) if name.startswith(f"{NESTED}.")})


def late_inputs(group: Group) -> list[Any]:
    """The parts of a group that may mention values which the plan decides."""
    manual = [link.content for job in group.jobs for link in job.consumes.values() if isinstance(link, ManualLink)]
    return [*(job.properties for job in group.jobs), *manual]


def fill_late(value: Any, planned: Mapping[str, Any], at: Location | None) -> Any:
    """Bound values no longer know their lines, so a mistake is reported `at` the section that they came from."""
    try:
        return interpolate(value, planned).document
    except DirectorError as error:
        raise DirectorError.of(replace(problem, at=problem.at or at) for problem in error.problems) from None


def with_late_values(group: Group, planned: Mapping[str, Any]) -> Group:
    if not any(name.partition(".")[0] in planned for name in references(late_inputs(group))):
        return group

    def link(link: Link) -> Link:
        return ManualLink(fill_late(link.content, planned, group.at)) if isinstance(link, ManualLink) else link

    def job(job: Job) -> Job:
        consumes = {name: link(consumed) for name, consumed in job.consumes.items()}
        return replace(job, properties=fill_late(job.properties, planned, job.at), consumes=consumes)

    return replace(group, jobs=tuple(map(job, group.jobs)))


def check_env(run: Run, group: Group) -> None:
    for name in sorted(references(group.machine.env)):
        if name.partition(".")[0] in (GROUPS, NESTED):
            run.findings.error(
                Code.InterpolationFailed,
                f"the env of instance group {group.name!r} mentions (({name})), which is known only after placement",
                "use it in a job's properties instead",
                group.at,
            )

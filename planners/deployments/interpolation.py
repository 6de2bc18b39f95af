"""Fills in a deployment's ((variables)): first the stored and generated ones, later those that the plan decides."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from planners.bosh_errors import BoshError, BoshText
from planners.codes import Code
from planners.deployments.context import DeploymentCatalog, PlanningContext
from planners.deployments.signal_data import CONDITIONS, check_mentions, refuse_placeholders
from planners.deployments.variable_links import made_up_value, with_link_names
from planners.documents import interpolate, references
from planners.documents.interpolation import (
    inert_variables,
    interpolate_given,
    variable_of,
    variables_outside_arithmetic,
)
from planners.domain.desired import Deployment, Group, Job, Link, ManualLink
from planners.errors import DirectorError, Location, ProblemCollector
from planners.manifests.binding import bind
from planners.manifests.scalars import placeholder_name
from planners.manifests.sections import Section
from planners.variables.definitions import VariableDefinition, declared_entries, read_definitions
from planners.warning_codes import WarningCode

GROUPS = "instance_groups"
"""The variable behind `((instance_groups.NAME.ips))`, which is known once addresses are reserved."""
NESTED = "deployments"
"""The variable behind `((deployments.NAME.OUTPUT))`, which is known once that deployment is planned."""
FILLED_LATER = frozenset({GROUPS, NESTED, CONDITIONS})


def bind_filled(
    context: PlanningContext,
    name: str,
    manifest: Mapping[str, Any],
    given: Mapping[str, Any],
    catalog: DeploymentCatalog,
) -> Deployment:
    """Fill in every variable that does not depend on the plan, and bind the manifest.

    One error has the problems of both steps.
    """
    problems, configs, read = context.problems, context.configs, catalog.variables_read
    documents = [*configs.cloud, *configs.runtime, manifest]
    if given:
        results = [interpolate_given(document, given) for document in documents]
        documents = [result.document for result in results]
        read.update(*(result.used for result in results))
    absent = context.lookups.look_up(name, lambda: _names_needed(documents) - given.keys())
    declared, definitions, values = _declarations(context, name, documents[len(configs.cloud) :], given)
    read.update(declared)

    def bound(values: Mapping[str, Any]) -> Deployment:
        *filled, manifest = _filled(context, documents, declared, values, given, read, absent)
        cloud, runtime = tuple(filled[: len(configs.cloud)]), tuple(filled[len(configs.cloud) :])
        strategy = context.observations.settings.default_vm_strategy
        return bind(
            manifest, replace(configs, cloud=cloud, runtime=runtime, default_vm_strategy=strategy), catalog, problems
        )

    if not problems.errors and any(definition.consumes for definition in definitions):
        # The links must be known before anything is generated, so the manifest is first bound with made-up values.
        draft = bound({definition.name: made_up_value(definition) for definition in definitions} | dict(values))
        definitions = with_link_names(definitions, given, draft, context.naming(draft), problems)
    if not problems.errors:
        with problems.collecting():
            values = context.lookups.variables(name, definitions, given)
    faults = problems.errors
    try:
        return bound(values)
    except DirectorError as error:
        # After a faulty declaration nothing is generated, so the lack of those values only follows from it.
        lacking = tuple(f"(({variable}{end}" for variable in declared for end in ("))", ".")) if faults else ()
        others = (problem for problem in error.problems if not any(text in problem.cause for text in lacking))
        combined = DirectorError.of(dict.fromkeys((*faults, *others)))
        combined.warnings = problems.warnings
        raise combined from None


def _names_needed(documents: Sequence[Any]) -> set[str]:
    """The variables that some documents mention, declare, or name as a certificate's CA."""
    names = {name for name in inert_variables(documents) if name.startswith("/")}
    for document in documents:
        names.update(interpolate(document, {}, skip_nested=True).missing)
        with suppress(DirectorError):  # Reading the definitions reports it.
            for entry in declared_entries(document):
                options = entry.get("options")
                named = entry.get("name"), options.get("ca") if isinstance(options, dict) else None
                names.update(name for name in named if isinstance(name, str) and name and not references(name))
    return names - FILLED_LATER


def _declarations(
    context: PlanningContext, name: str, documents: Sequence[Any], given: Mapping[str, Any]
) -> tuple[set[str], list[VariableDefinition], Mapping[str, Any]]:
    """The names that are declared, rightly or not, the valid definitions, and the values that need none.

    Faults are left in `context.problems`.
    """
    values = context.lookups.variables(name, (), given)
    declared: set[str] = set()
    definitions: list[VariableDefinition] = []
    for document in documents:
        definitions += read_definitions(document, context.problems, {*given, *values, *declared})
        with context.problems.collecting():
            declared.update(str(entry.get("name")) for entry in declared_entries(document))
    known = declared | (values.keys() - given.keys())
    return declared, [definition.following({}, known) for definition in definitions], values


def _filled(
    context: PlanningContext,
    documents: Sequence[Any],
    declared: set[str],
    values: Mapping[str, Any],
    given: Mapping[str, Any],
    read: set[str],
    absent: Mapping[str, str],
) -> list[Any]:
    """The documents with their variables filled in.

    As in BOSH, a given value may mention what the director supplies. A name that has no value is text there.
    """
    known = {*FILLED_LATER, *declared, *(values.keys() - given.keys())}
    follow = known | (context.unfilled - given.keys())
    results = [interpolate(document, values, skip_nested=True, follow=follow) for document in documents]
    for variable, at in (pair for result in results for pair in result.missing.items()):
        context.unfilled.add(variable)
        if variable not in known:
            _report_missing(context, variable, at, absent.get(variable), documents[-1])
    for result in (result for result in results if CONDITIONS in result.missing):
        check_mentions(result.document, context.problems)
    read.update(*(result.used for result in results))
    filled = [result.document for result in results]
    _warn_of_unfilled_names(context, filled, given)
    return filled


def _warn_of_unfilled_names(context: PlanningContext, documents: Sequence[Any], given: Mapping[str, Any]) -> None:
    """Warn of a `((name))` in a given value that stays as text, but was likely meant as a variable.

    That is a given name, a `/` name or one that is a whole value, unless it is in a shell's `$((...))`.
    """
    suspects = {
        variable: [name for name in names if name in given or name.startswith("/") or placeholder_name(value)]
        for variable, value in given.items()
        if (names := variables_outside_arithmetic(value))
    }
    inert = inert_variables(documents) if any(suspects.values()) else set()
    for variable, meant in suspects.items():
        if not inert.isdisjoint(meant):
            context.problems.warn(
                WarningCode.NESTED_PLACEHOLDER,
                f"the value of variable {variable!r} holds a ((name)) that stays as text; "
                "only given and declared variables and stored '/' names are filled in there",
            )


def _report_missing(
    context: PlanningContext, variable: str, at: Location | None, why: str | None, manifest: Any
) -> None:
    """Reports a variable without a value. `why` is what a config server said of it."""
    if why:
        fix = f"set it there, pass it with -v {variable}=VALUE or -l FILE, or declare it under 'variables'"
        context.problems.error(Code.ConfigServerFetchError, why, fix, at, _under_job(manifest, variable, why))
    elif context.offline:
        context.problems.warn(
            WarningCode.MISSING_VARIABLE, f"variable {variable!r} has no value here; it must have one for a deploy", at
        )
    else:
        fix = f"pass it with -v {variable}=VALUE or -l FILE, or declare it under 'variables'"
        in_bosh = BoshError.NO_CONFIG_SERVER.of(name=variable)
        context.problems.error(Code.ConfigServerFetchError, f"variable {variable!r} has no value", fix, at, in_bosh)


def _under_job(manifest: Any, variable: str, cause: str) -> BoshText:
    """BOSH's wording of an error about a variable, which it lists under the first job whose properties mention it."""
    for group in Section.of(manifest, "the manifest", ProblemCollector()).sections("instance_groups", "group"):
        for job in group.sections("jobs", "job"):
            if variable in map(variable_of, references(job.values.get("properties"))):
                return BoshError.IN_PROPERTIES.of(
                    group=group.values.get("name"), job=job.values.get("name"), cause=cause
                )
    return (cause,)


def outputs_read(value: Any) -> list[str]:
    """The nested deployments whose outputs a value mentions."""
    return sorted({name.split(".")[1] for name in references(value) if name.startswith(f"{NESTED}.")})


def late_inputs(group: Group) -> list[Any]:
    """The parts of a group that may mention values which the plan decides."""
    manual = [link.content for job in group.jobs for link in job.consumes.values() if isinstance(link, ManualLink)]
    return [*(job.properties for job in group.jobs), *manual]


def fill_late(value: Any, planned: Mapping[str, Any], at: Location | None) -> Any:
    """Fill in the variables that the plan decides.

    Bound values no longer know their lines, so a mistake is reported `at` the section that they came from.
    """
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

    filled = replace(group, jobs=tuple(map(job, group.jobs)))
    refuse_placeholders(late_inputs(filled), f"the jobs of instance group {group.name!r}", group.at)
    return filled


def check_env(context: PlanningContext, group: Group) -> None:
    for name in sorted(references(group.vm_size.env)):
        if name.partition(".")[0] in (GROUPS, NESTED):
            context.problems.error(
                Code.InterpolationFailed,
                f"the env of instance group {group.name!r} mentions (({name})), which is known only after placement",
                "use it in a job's properties instead",
                group.at,
            )

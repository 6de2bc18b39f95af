"""Gives a certificate the DNS names of the links that its entry under `variables` consumes."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from planners.codes import Code
from planners.dns.names import group_name
from planners.dns.naming import Naming
from planners.domain.desired import Deployment
from planners.errors import DirectorError, ProblemCollector, suggest
from planners.manifests.sections import Section
from planners.variables.definitions import VariableDefinition
from planners.warning_codes import WarningCode

_USES = ("alternative_name", "common_name")
_DEFAULT_TYPE = "address"
_PARTS = ("ca", "certificate", "private_key", "public_key", "public_key_fingerprint")


def made_up_value(definition: VariableDefinition) -> Any:
    """Returns a value that fits wherever the variable's own would, to bind a manifest with before that is generated."""
    return definition.name if definition.type == "password" else dict.fromkeys(_PARTS, definition.name)


def with_link_names(
    definitions: Iterable[VariableDefinition],
    given: Collection[str],
    desired: Deployment,
    naming: Naming,
    problems: ProblemCollector,
) -> list[VariableDefinition]:
    """Returns the definitions with their links' names among their options. `given` variables are not generated."""
    return [
        _with_link_names(each, desired, naming, problems) if each.consumes and each.name not in given else each
        for each in definitions
    ]


def _with_link_names(
    definition: VariableDefinition, desired: Deployment, naming: Naming, problems: ProblemCollector
) -> VariableDefinition:
    """Adds the names to one definition. A `common_name` that it has already stays.

    In a stored manifest, which nobody can edit, a faulty entry is only a warning.
    """
    found = ProblemCollector()
    consumes = Section(definition.consumes, f"variable {definition.name!r}, consumes", found, definition.at)
    if definition.type != "certificate":
        consumes.error(Code.DirectorError, "only a certificate can consume links", "remove 'consumes'", definition.at)
    names = {}
    for use in definition.consumes:
        if use not in _USES:
            consumes.reject(
                use, Code.DirectorError, f"a link cannot supply {use!r}", f"use one of ({', '.join(_USES)})"
            )
        else:
            with found.collecting(consumes.at(use)):
                names[use] = _name(consumes.settings(use), use, desired, naming)
    options = definition.options
    with found.collecting(definition.at):
        options = _with_names(options, names)
    problems.take_warnings(found)
    for problem in found.errors:
        if definition.at and definition.at.is_stored:
            problems.warn(WarningCode.ERROR_TOLERATED, problem.cause, problem.at)
        else:
            problems.error(problem.code, problem.cause, problem.fix, problem.at)
    return replace(definition, options=options, former_options=None if naming.dns else definition.options)


def _name(entry: Section, use: str, desired: Deployment, naming: Naming) -> str | None:
    """Returns the address of the link that an entry names, or None if its provider's spec may be missing."""
    entry.allow(("from", "link_type", "properties"))
    wanted, link_type = entry.text("from") or use, entry.text("link_type") or _DEFAULT_TYPE
    is_wildcard = entry.settings("properties").flag("wildcard")
    jobs = [(group, job) for group in desired.groups for job in group.jobs]
    of_type = [(group, link) for group, job in jobs for link in job.provides if link.type == link_type]
    offers = [(group, link) for group, link in of_type if link.name == wanted]
    if len(offers) == 1:
        [(group, link)] = offers
        query = naming.query(group.name, group.default_network, link)
        return f"*.{query['suffix']}" if is_wildcard else group_name(query)
    cause = f"link {wanted!r} of type {link_type!r} has {len(offers) or 'no'} providers"
    if offers:
        raise DirectorError(Code.DirectorError, f"{entry.label}: {cause}", "give each its own name with 'as'")
    if any(job.name not in job.release.jobs for _, job in jobs):
        entry.warn(WarningCode.LINK_UNCHECKED, "from", f"{cause} among the jobs with specs; one without may provide it")
        return None
    fix = suggest(wanted, {link.name for _, link in of_type}, "add it to a job's 'custom_provider_definitions'")
    raise DirectorError(Code.DirectorError, f"{entry.label}: {cause}", fix)


def _with_names(options: Mapping[str, Any], names: Mapping[str, str | None]) -> dict[str, Any]:
    named = dict(options)
    if names.get("common_name") and not options.get("common_name"):
        named["common_name"] = names["common_name"]
    if name := names.get("alternative_name"):
        written = options.get("alternative_names") or []
        if not isinstance(written, list):
            cause = "'alternative_names' must be written as a list, for a link's name to be added to it"
            raise DirectorError(Code.VariablesInvalidFormat, cause, "put each variable in an entry of its own")
        named["alternative_names"] = [*written, name]
    return named

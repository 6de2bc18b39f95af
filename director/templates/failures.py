"""Explains a template's failure without its secrets, although an exception may quote any property."""

import json
from collections.abc import Sequence

from director.templates.engine import Failure, Template
from director.templates.masking import WORD, masked
from planners.bosh_errors import BoshError
from planners.codes import Code
from planners.domain.catalog import JobSpec
from planners.domain.rendering import RenderRequest
from planners.errors import Problem, suggest

_LONGEST_EXCERPT = 200
_OWN_ERRORS = ("RuntimeError", "TemplateRuntimeError")
"""What `raise 'text'` and `fail('text')` raise."""


def describe_job(request: RenderRequest) -> str:
    return f"job {request.job.name!r} in instance group {request.shared.get('name')!r}"


def explain(
    failure: Failure,
    template: Template,
    request: RenderRequest,
    variables: Sequence[object] | None,
    withholds: bool = False,
) -> Problem:
    """`withholds` is for a reader who chose the properties and may not see secrets, and so could outwit the masking."""
    if withholds and failure.kind == "raised" and not _is_spelled_out(failure.details[1], template):
        reason, fix = (
            f"{failure.details[0]}, whose message only an admin is shown",
            "check the values that the line uses",
        )
    else:
        reason, fix = _reason(failure, template, request, variables)
    path, said = template.path.removeprefix("templates/"), _reason_in_bosh(failure, template, request.job) or reason
    in_bosh = BoshError.TEMPLATE.of(
        group=request.shared.get("name"),
        job=request.job.name,
        template=path,
        line=failure.line or "(unknown)",
        reason=said.encode(errors="replace").decode(),
    )
    place = repr(path)
    if failure.line:
        lines = template.text.rstrip("\n").split("\n")
        line = min(failure.line, len(lines))
        place += f", line {line}"
        reason += f"\n  | {lines[line - 1].strip()[:_LONGEST_EXCERPT]}"
    cause = f"{describe_job(request)}: template {place}: {reason}"
    return Problem(Code.DirectorError, cause.encode(errors="replace").decode(), fix, request.at, in_bosh)


def _reason_in_bosh(failure: Failure, template: Template, job: JobSpec) -> str | None:
    names = _public_names(failure.details, template, job)
    if failure.kind == "property":
        return f"Can't find property '{json.dumps(names[1:], ensure_ascii=False)}'"
    return f"Can't find link '{names[0]}'" if failure.kind == "link" else None


def _reason(
    failure: Failure, template: Template, request: RenderRequest, variables: Sequence[object] | None
) -> tuple[str, str]:
    job = request.job
    names = _public_names(failure.details, template, job)
    match failure.kind:
        case "syntax":
            return failure.details[0], "correct the template"
        case "property":
            return _missing_property(names[0], names[1:], job)
        case "link":
            return f"can't find link {names[0]!r}", "provide that link, or read it with if_link"
        case "address":
            fix = "give it an 'address' under 'consumes', or use the addresses of its instances"
            return f"link {names[0]!r} has no address of its own, since the manifest spells it out", fix
        case "az":
            return f"Unknown AZ: {names[1]!r}, in the address of link {names[0]!r}", "name an AZ of the cloud config"
        case "instance":
            return f"link {names[0]!r} has no instance with the 'uuid' that its address is asked for", "give its id"
        case "undefined":
            return f"{names[0]!r} is undefined there", "check its spelling, and the value that it is read from"
        case "forbidden":
            return f"the sandbox does not allow {names[0]!r}", "compute a new value instead of changing one"
        case "raised":
            error, message = failure.details
            if _is_spelled_out(message, template):
                return message, "correct the job's properties"
            is_own = error in _OWN_ERRORS
            message = masked(message, " ".join([template.text, *job.properties]), request, variables, is_own)
            if message and is_own:
                return message, "correct the job's properties"
            return f"{error}: {message}" if message else error, "check the values that the line uses"


def _is_spelled_out(message: str, template: Template) -> bool:
    return bool(message) and (f'"{message}"' in template.text or f"'{message}'" in template.text)


def _public_names(names: tuple[str, ...], template: Template, job: JobSpec) -> list[str]:
    """A template may compute a name from a value, so each word that the job itself does not contain becomes `*`."""
    public = set(WORD.findall(" ".join([template.text, *job.properties, *(link.name for link in job.consumes)])))
    return [WORD.sub(lambda word: word[0] if word[0] in public else "*", name) for name in names]


def _missing_property(link: str, names: list[str], job: JobSpec) -> tuple[str, str]:
    reason = f"can't find property {' or '.join(map(repr, names))}"
    if link:
        return f"{reason} of link {link!r}", "set it on the job that provides the link, whose spec must share it"
    if not names or any(_is_declared(name, job) for name in names):
        return reason, "set it under the job's 'properties' in the manifest"
    return reason, suggest(names[0], job.properties, "declare it in the job's spec")


def _is_declared(name: str, job: JobSpec) -> bool:
    return any(f"{name}.".startswith(f"{declared}.") for declared in job.properties)

"""The `spec` file of a job. Release authors keep keys of their own there, so unknown ones pass unremarked."""

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from planners.bosh_errors import BoshError
from planners.codes import Code
from planners.documents import load
from planners.documents.ruby_scalars import resolve_as_ruby
from planners.documents.tree import kind_of, plain
from planners.domain.catalog import ConsumedLink, JobSpec, ProvidedLink
from planners.errors import ProblemCollector
from planners.manifests.scalars import to_text
from planners.manifests.sections import Section


def load_job_spec(source: bytes, name: str) -> Any:
    """Parse a job's `spec` file.

    In BOSH a job's spec never passes through the CLI, so its scalars mean what they do in Ruby.
    """
    return load(source, name, unquoted=resolve_as_ruby)


def read_job_spec(document: object, fingerprint: str, has_schema: bool = False) -> JobSpec:
    """Check a job's parsed spec and return it typed. It raises one `DirectorError` with all that is wrong."""
    problems = ProblemCollector()
    spec = Section.of(document, "the job spec", problems)
    name = spec.name() or ""
    if name:
        spec.label = f"the spec of job {name!r}"
    templates = _templates(spec)
    spec.shape_code = Code.JobInvalidPackageSpec
    packages = tuple(dict.fromkeys(spec.texts("packages")))
    spec.shape_code = Code.JobInvalidPropertySpec
    properties = _properties(spec)
    spec.shape_code = Code.JobInvalidLinkSpec
    provides = tuple(ProvidedLink(*named, link.texts("properties")) for named, link in _links(spec, "provides"))
    consumes = tuple(ConsumedLink(*named, bool(link.flag("optional"))) for named, link in _links(spec, "consumes"))
    problems.raise_errors()
    return JobSpec(name, fingerprint, templates, packages, properties, provides, consumes, has_schema)


def _links(owner: Section, key: str) -> Iterator[tuple[tuple[str, str], Section]]:
    """The name and type of each link under `key`, with its entry."""
    seen = set()
    for link in owner.sections(key, "link"):
        name, link_type = link.text("name", required=True), link.text("type", required=True)
        if key == "provides" and "optional" in link.values:
            cause = "only a link that is consumed can be 'optional'"
            in_bosh = BoshError.OPTIONAL_PROVIDER.of(link=name, type=link_type)
            link.reject(
                "optional", Code.JobInvalidLinkSpec, cause, "remove the key; a provider needs no consumer", in_bosh
            )
        if name in seen:
            link.reject("name", Code.JobDuplicateLinkName, f"it is listed twice under {key!r}", "remove one of them")
        elif name is not None and link_type is not None:
            seen.add(name)
            yield (name, link_type), link


def _templates(spec: Section) -> dict[str, str]:
    section = spec.settings("templates")
    templates = {}
    for key in section.values:
        source, destination = to_text(key) or "", section.text(key)
        if destination is None:
            continue
        for path in (source, destination):
            if not _stays_inside(path):
                cause = f"{path!r} is not the path of a file inside the job's folder"
                section.reject(key, Code.JobInvalidArchive, cause, "use a relative path without '..'")
        templates[source] = destination
    return templates


def _stays_inside(text: str) -> bool:
    path = PurePosixPath(text)
    return bool(path.parts) and text.isprintable() and not path.is_absolute() and ".." not in path.parts


def _properties(spec: Section) -> dict[str, Any]:
    section = spec.settings("properties")
    defaults = {}
    for key, definition in section.values.items():
        if name := to_text(key):
            defaults[name] = plain(definition.get("default")) if isinstance(definition, dict) else None
        else:
            cause = f"a property's name must be text, but is {kind_of(key)}"
            section.reject(key, Code.JobInvalidPropertySpec, cause, "put the name in quotes")
    return defaults

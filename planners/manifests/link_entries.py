"""What the `provides`, `consumes` and `custom_provider_definitions` of one job ask for."""

from collections.abc import Collection
from dataclasses import field, replace

from planners.bosh_errors import BoshError
from planners.codes import Code
from planners.documents.tree import sorted_plain
from planners.domain.catalog import ConsumedLink, JobSpec, ProvidedLink
from planners.domain.desired import ManualLink, Provided
from planners.errors import Location, suggest
from planners.frozen import frozen
from planners.manifests.dns_aliases import read_aliases
from planners.manifests.scalars import to_text
from planners.manifests.sections import Section
from planners.warning_codes import WarningCode

ANY_TYPE = ""
"""The type of a link whose job has no spec to name one."""

_OFF = "nil"
_MANUAL_KEYS = ("instances", "properties", "address")


@frozen
class LinkRequest:
    """A link that a job consumes, with what the manifest says about its provider."""

    link: ConsumedLink
    at: Location | None
    source: str | None = None
    """The name of the provider, if the manifest has an entry for the link; without one, its type alone decides."""
    deployment: str | None = None
    network: str | None = None
    manual: ManualLink | None = None
    is_off: bool = field(default=False, kw_only=True)
    """Whether the manifest sets the link to `nil` although it is required."""
    ip_addresses: bool | None = None


def read_definitions(job: Section, spec: JobSpec, release: str) -> list[ProvidedLink]:
    """The links that the spec provides, and the manifest's custom ones."""
    definitions = {link.name: link for link in spec.provides}
    for custom in job.sections("custom_provider_definitions", "custom link"):
        custom.shape_code = Code.DirectorError
        custom.allow(("name", "type", "properties"))
        name, link_type = custom.text("name", required=True), custom.text("type", required=True)
        if name in definitions:
            error = BoshError.PROVIDER_IN_SPEC if definitions[name] in spec.provides else BoshError.PROVIDER_TWICE
            in_bosh = error.of(link=name, job=spec.name, group=job.owner_name, release=release)
            custom.reject(
                "name", Code.DirectorError, "the job already provides a link of that name", "rename it", in_bosh
            )
        elif name and link_type:
            definitions[name] = ProvidedLink(name, link_type, custom.texts("properties"))
        if custom.has_errors:
            job.mark_invalid("provides")
    return list(definitions.values())


def read_provides(job: Section, definitions: list[ProvidedLink], has_spec: bool) -> tuple[Provided, ...]:
    """The links that a job provides, under their aliases. Links set to `nil` are left out."""
    entries = _entries(job, "provides", [link.name for link in definitions] if has_spec else None)
    provided = []
    for link in definitions:
        offer = Provided(link.name, link.type, link.properties)
        if link.name not in entries.values:
            provided.append(offer)
        elif entry := _entry(entries, link.name, ("as", "shared", "aliases")):
            if alias := entry.text("as"):
                offer = replace(offer, name=alias, renamed_from=link.name)
            provided.append(replace(offer, shared=bool(entry.flag("shared")), aliases=read_aliases(entry)))
    if entries.has_errors:
        job.mark_invalid("provides")
    return tuple(provided)


def read_switched_off(job: Section, definitions: list[ProvidedLink]) -> tuple[Provided, ...]:
    """The links that a job would provide if they were not set to `nil`."""
    entries = job.values.get("provides")
    off = [name for name, entry in entries.items() if entry == _OFF] if isinstance(entries, dict) else []
    return tuple(Provided(link.name, link.type) for link in definitions if link.name in off)


def read_consumes(job: Section, spec: JobSpec, has_spec: bool) -> tuple[LinkRequest, ...]:
    """The links that a job asks for. Optional ones set to `nil`, and those whose entries are faulty, are left out."""
    entries = _entries(job, "consumes", [link.name for link in spec.consumes] if has_spec else None)
    if job.is_faulty("consumes"):
        return ()
    links = spec.consumes
    if not has_spec:
        links = tuple(ConsumedLink(name, ANY_TYPE, optional=True) for name in entries.values if isinstance(name, str))
    requests = (
        _request(entries, link) if link.name in entries.values else LinkRequest(link, job.start) for link in links
    )
    return tuple(request for request in requests if request)


def _entries(job: Section, key: str, known: Collection[str] | None) -> Section:
    entries = job.settings(key)
    entries.shape_code = Code.DirectorError
    for name in entries.values:
        if known is not None and name not in known:
            text = to_text(name) or ""
            entries.warn(
                WarningCode.UNKNOWN_LINK,
                name,
                f"the job has no link {text!r}, so this is ignored; {suggest(text, known, 'remove it')}",
            )
    return entries


def _entry(entries: Section, name: str, keys: tuple[str, ...]) -> Section | None:
    """The manifest's entry for one link, or None if it is `nil` or faulty."""
    if entries.values[name] == _OFF:
        return None
    if entries.values[name] is None:
        entries.reject(name, Code.DirectorError, f"{name!r} is empty", "write nil to switch the link off")
        return None
    entry = entries.section(name, f"{entries.label} {name!r}")
    if entry is None:
        return None
    entry.allow((*keys, "name", "type"))
    for key in ("name", "type"):
        if key in entry.values:
            entry.reject(key, Code.DirectorError, f"only the job's spec can set a link's {key!r}", "remove it")
    return entry


def _request(entries: Section, link: ConsumedLink) -> LinkRequest | None:
    if entries.values[link.name] == _OFF and not link.optional:
        return LinkRequest(link, entries.at(link.name), is_off=True)
    entry = _entry(entries, link.name, ("from", "deployment", "network", "ip_addresses", *_MANUAL_KEYS))
    if entry is None:
        return None
    if any(key in entry.values for key in _MANUAL_KEYS):
        request = LinkRequest(link, entry.start, manual=_manual_link(entry))
    else:
        source = (entry.text("from") or link.name).rpartition(".")[2]
        deployment = entry.name("deployment", required=False)
        network, ip_addresses = entry.text("network"), entry.flag("ip_addresses")
        request = LinkRequest(link, entry.start, source, deployment, network, ip_addresses=ip_addresses)
    return None if entry.has_errors else request


def _manual_link(entry: Section) -> ManualLink:
    """A link that the manifest spells out. Its values reach templates as properties do, so they may hold variables."""
    if "from" in entry.values and ("instances" in entry.values or "properties" in entry.values):
        cause = "'from' names a provider, while 'instances' and 'properties' stand in for one"
        entry.reject("from", Code.DirectorError, cause, "keep one or the other")
    elif "properties" in entry.values and "instances" not in entry:
        entry.reject("properties", Code.DirectorError, "'properties' need 'instances'", "add 'instances: []'")
    address = entry.values.get("address")
    return ManualLink(
        {
            "instances": [sorted_plain(instance.values) for instance in entry.sections("instances", "instance")],
            "properties": sorted_plain(entry.open_data("properties")),
            "address": address if address is None or isinstance(address, str) else entry.text("address"),
        }
    )

"""The `features` and `tags` of a manifest."""

from planners.codes import Code
from planners.frozen import frozen
from planners.manifests.scalars import to_text
from planners.manifests.sections import Section

_UNSUPPORTED = {
    "use_dns_addresses": "links and 'spec.address' give IP addresses on manual networks",
    "use_short_dns_addresses": "addresses keep their usual form",
    "use_link_dns_names": "links have no DNS names of their own",
}


@frozen
class Features:
    order_by_links: bool
    use_tmpfs: bool | None
    randomizes_azs: bool


def read_features(manifest: Section) -> Features:
    section = manifest.settings("features", "features")
    section.shape_code = Code.FeaturesInvalidFormat
    section.allow((*_UNSUPPORTED, "converge_variables", "use_tmpfs_config", "update_order", "randomize_az_placement"))
    flags = {key: section.flag(key) for key in (*_UNSUPPORTED, "converge_variables", "use_tmpfs_config")}
    for key, instead in _UNSUPPORTED.items():
        if flags[key]:
            section.warn(key, f"{key!r} is not supported; {instead}")
    for key in ("use_short_dns_addresses", "use_dns_addresses"):
        if flags["use_link_dns_names"] and flags[key] is False:
            cause = f"'use_link_dns_names' needs {key!r}, which is off"
            section.reject(key, Code.IncompatibleFeatures, cause, "remove one of the two")
    return Features(
        order_by_links=section.choice("update_order", ("list", "links")) == "links",
        use_tmpfs=flags["use_tmpfs_config"],
        randomizes_azs=bool(section.flag("randomize_az_placement")),
    )


def read_tags(owner: Section) -> dict[str, str]:
    section = owner.settings("tags")
    tags = {}
    for key in section.values:
        name, value = _to_tag(key), section.read(key, _to_tag, "text")
        if not section.reports_variables(key, "a tag's name", section.at(key)) and name and value is not None:
            tags[name] = value
    return tags


def _to_tag(value: object) -> str | None:
    if value is None:
        return ""
    return str(value).lower() if isinstance(value, bool) else to_text(value)

"""The `features` and `tags` of a manifest."""

from planners.codes import Code
from planners.domain.dns import DnsFeatures
from planners.frozen import frozen
from planners.manifests.scalars import to_text
from planners.manifests.sections import Section

_DNS_FLAGS = ("use_dns_addresses", "use_short_dns_addresses", "use_link_dns_names")


@frozen
class Features:
    order_by_links: bool
    use_tmpfs: bool | None
    randomizes_azs: bool
    dns: DnsFeatures


def read_features(manifest: Section) -> Features:
    section = manifest.settings("features", "features")
    section.shape_code = Code.FeaturesInvalidFormat
    section.allow((*_DNS_FLAGS, "converge_variables", "use_tmpfs_config", "update_order", "randomize_az_placement"))
    flags = {key: section.flag(key) for key in (*_DNS_FLAGS, "converge_variables", "use_tmpfs_config")}
    for key in ("use_short_dns_addresses", "use_dns_addresses"):
        if flags["use_link_dns_names"] and flags[key] is False:
            cause = f"'use_link_dns_names' needs {key!r}, which is off"
            section.reject(key, Code.IncompatibleFeatures, cause, "remove one of the two")
    addresses, short, link_names = (flags[key] for key in _DNS_FLAGS)
    return Features(
        order_by_links=section.choice("update_order", ("list", "links")) == "links",
        use_tmpfs=flags["use_tmpfs_config"],
        randomizes_azs=bool(section.flag("randomize_az_placement")),
        dns=DnsFeatures(link_names or addresses, bool(link_names or short), bool(link_names)),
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

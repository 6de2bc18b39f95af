"""What BOSH DNS needs to know of a director and of its deployments."""

from collections.abc import Mapping
from dataclasses import field

from planners.frozen import frozen

DEFAULT_DOMAIN = "bosh"


@frozen
class DnsIds:
    """The numbers by which DNS names and records refer to things, as far as all deployments share them.

    Numbers end up in rendered files and certificates, so none ever changes or is given twice.
    """

    azs: Mapping[str, int] = field(default_factory=dict)
    networks: Mapping[str, int] = field(default_factory=dict)
    last_group: int = 0
    """The highest number that an instance group or a link has had."""
    last_instance: int = 0


@frozen
class DnsAlias:
    """An entry of a provided link's `aliases`: a name of the operator's choice for the link's instances."""

    domain: str
    health_filter: str | None = None
    initial_health_check: str | None = None
    placeholder_type: str | None = None


@frozen
class DnsFeatures:
    """The `features` of a manifest that choose the form of its addresses."""

    use_dns_addresses: bool | None = None
    """Whether instances are known by their names. None leaves that to the director's settings."""
    use_short_dns_addresses: bool = False
    use_link_dns_names: bool = False


@frozen
class DeploymentDns:
    """What is stored for the DNS records of a deployment. A link is known here as `NAME-TYPE`."""

    domain: str
    use_dns_addresses: bool = False
    """The director's setting when it was last deployed."""
    group_ids: Mapping[str, int] = field(default_factory=dict)
    """The number of each instance group that the deployment has had."""
    link_ids: Mapping[str, int] = field(default_factory=dict)
    """The number of each link that the deployment has provided."""
    links: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The links that each instance group provides, sorted."""
    aliases: Mapping[str, tuple[DnsAlias, ...]] = field(default_factory=dict)
    """The aliases of each link that has any."""


def link_group(name: str, link_type: str) -> str:
    """Returns the name under which the providers of a link are a group in DNS."""
    return f"{name}-{link_type}"

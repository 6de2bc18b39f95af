"""Says how a deployment is laid out: what waits for what, whom it is linked to, and how full its subnets are."""

from collections.abc import Mapping
from dataclasses import dataclass

from director.operations.inspection import readable_inputs
from director.pipeline.configs import CLOUD, configs_in_force
from director.workspace import Workspace
from models.ip_repository import DatabaseIpRepository
from planners.documents import load
from planners.documents.interpolation import interpolate_given
from planners.domain.ip import parse_ip
from planners.domain.networks import Network
from planners.errors import ProblemCollector
from planners.manifests.cloud_config import open_configs, read_cloud_config
from planners.networks.subnet_use import SubnetUse, subnet_uses


@dataclass(frozen=True)
class SharedUse:
    """A link that one deployment consumes from another."""

    consumer: str
    provider: str
    name: str


def shared_uses(workspace: Workspace, deployment: str) -> list[SharedUse]:
    """Lists the links between a deployment and others, in both directions."""
    found = set()
    for consumer, listing in workspace.store.link_listings.all():
        for link in listing.links:
            if link.provider_deployment and deployment in (consumer, link.provider_deployment):
                found.add((consumer, link.provider_deployment, listing.consumer_of(link).name))
    return [SharedUse(*use) for use in sorted(found) if use[0] != use[1]]


def subnets(workspace: Workspace, deployment: str, with_variables: bool) -> tuple[list[SubnetUse], int]:
    """Returns the use of a deployment's subnets in today's cloud config, and how many of its addresses are in none.

    A subnet that is written with variables can be read only `with_variables`, which reveals their values.
    """
    store = workspace.store
    configs = configs_in_force(workspace, teams=store.teams.of_deployment(deployment) or ())
    inputs = readable_inputs(workspace, store.deployments.root(deployment)) if with_variables else None
    given: Mapping[str, object] = inputs.given if inputs else {}
    documents = [load(config.text, config.name, is_stored=True) for config in configs if config.type == CLOUD]
    filled = [interpolate_given(document, given).document for document in documents]
    cloud_config = read_cloud_config(open_configs(filled, "the cloud config", ProblemCollector()), None, False)
    networks = [network for network in cloud_config.networks.entries.values() if isinstance(network, Network)]
    holders = DatabaseIpRepository(store.database).holders()
    own = [parse_ip(ip) for ip, holder in holders.items() if holder == deployment]
    uses = subnet_uses(networks, own, (parse_ip(ip) for ip, holder in holders.items() if holder != deployment))
    return uses, max(0, len(own) - sum(use.own for use in uses))

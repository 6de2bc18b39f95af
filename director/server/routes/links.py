"""Routes of the links API. Its ids are text, and its errors have BOSH's words, since only programs use it."""

from typing import Any

import msgspec
from starlette.responses import Response

from director.operations import links
from director.server.authorization import Access
from director.server.requests import ApiRequest, route
from director.server.routes.forms import time_text
from planners.codes import Code
from planners.dns.names import HEALTH_FILTERS
from planners.domain.link_listing import LinkEnd, LinkListing, ListedLink
from planners.errors import DirectorError

_LONGEST_OWNER = 255


@route("GET", "/link_providers", Access.TEAM_READ)
def list_providers(request: ApiRequest) -> list[dict[str, Any]]:
    deployment, listing = _listing(request)
    return [_end(deployment, end, "provider") | {"shared": end.shared} for end in listing.providers]


@route("GET", "/link_consumers", Access.TEAM_READ)
def list_consumers(request: ApiRequest) -> list[dict[str, Any]]:
    deployment, listing = _listing(request)
    return [_end(deployment, end, "consumer") | {"optional": end.optional} for end in listing.consumers]


@route("GET", "/links", Access.TEAM_READ)
def list_links(request: ApiRequest) -> list[dict[str, Any]]:
    _, listing = _listing(request)
    return [_link(request, listing, link) for link in listing.links]


class _Owner(msgspec.Struct):
    type: str = ""
    name: str = ""


class _Consumer(msgspec.Struct):
    owner_object: _Owner


class _NewLink(msgspec.Struct):
    link_consumer: _Consumer
    link_provider_id: str = ""
    network: str | None = None


@route("POST", "/links", Access.TEAM_ADMIN)
def create_link(request: ApiRequest) -> dict[str, Any]:
    new = request.json(_NewLink)
    owner = new.link_consumer.owner_object
    for is_wrong, cause in (
        (not new.link_provider_id, "`link_provider_id` must be provided"),
        (owner.type != "external", "`link_consumer.owner_object.type` should be 'external'"),
        (not owner.name, "`link_consumer.owner_object.name` must not be empty"),
        (len(owner.name) > _LONGEST_OWNER, f"`link_consumer.owner_object.name` is over {_LONGEST_OWNER} characters"),
    ):
        if is_wrong:
            raise DirectorError(Code.LinkCreateError, f"Invalid request: {cause}")
    _require(request, Access.ADMIN, links.find_provider(request.workspace, new.link_provider_id)[0])
    found = links.create_link(request.workspace, request.operator, new.link_provider_id, owner.name, new.network)
    return _link(request, found.listing, found.link)


@route("DELETE", "/links/{id}", Access.TEAM_ADMIN)
def delete_link(request: ApiRequest) -> Response:
    _require(request, Access.ADMIN, links.find_link(request.workspace, request.path["id"]).deployment)
    links.delete_link(request.workspace, request.operator, request.path["id"])
    return Response(status_code=204)


@route("GET", "/link_address", Access.TEAM_READ)
def link_address(request: ApiRequest) -> dict[str, str | None]:
    query, status = request.query, request.query.get("status")
    if "link_id" not in query:
        raise DirectorError(Code.LinkIdRequiredError, "Link id is required")
    if "azs" in query:
        raise DirectorError(Code.LinkInvalidAzsError, "`azs` param must be array type: `azs[]=`")
    if status not in (None, *HEALTH_FILTERS) or "status[]" in query:
        raise DirectorError(Code.LinkInvalidStatusError, f"status must be one of ({', '.join(HEALTH_FILTERS)})")
    found = links.find_link(request.workspace, query["link_id"])
    _require(request, Access.READ, found.deployment)
    return {"address": links.address_of(request.workspace, found.link, query.getlist("azs[]"), status)}


def _require(request: ApiRequest, access: Access, deployment: str) -> None:
    request.require(access, request.store.teams.of_deployment(deployment) or ())


def _listing(request: ApiRequest) -> tuple[str, LinkListing]:
    if not (deployment := request.query.get("deployment")):
        raise DirectorError(Code.DeploymentRequired, "Deployment name is required")
    _require(request, Access.READ, deployment)
    return deployment, links.listing_of(request.workspace, deployment)


def _end(deployment: str, end: LinkEnd, kind: str) -> dict[str, Any]:
    info = {"info": {"instance_group": end.owner.group}} if end.owner.group else {}
    return {
        "id": str(end.id),
        "name": end.name,
        "deployment": deployment,
        f"link_{kind}_definition": {"name": end.original_name, "type": end.type},
        "owner_object": {"type": end.owner.type, "name": end.owner.name, **info},
    }


def _link(request: ApiRequest, listing: LinkListing, link: ListedLink) -> dict[str, Any]:
    provider = links.provider_of(request.workspace, listing, link)
    return {
        "id": str(link.id),
        "name": listing.consumer_of(link).original_name,
        "link_consumer_id": str(link.consumer_id),
        "link_provider_id": provider and str(provider.id),
        "created_at": time_text(link.created_at),
    }

"""The Director API. Each route says who may call it; none can be added without saying so."""

from director.server.requests import ENDPOINTS
from director.server.routes import (
    artifacts,
    configs,
    deployments,
    director,
    exports,
    housekeeping,
    instances,
    links,
    snapshots,
    ssh,
    tasks,
    variables,
)

__all__ = [
    "ENDPOINTS",
    "artifacts",
    "configs",
    "deployments",
    "director",
    "exports",
    "housekeeping",
    "instances",
    "links",
    "snapshots",
    "ssh",
    "tasks",
    "variables",
]

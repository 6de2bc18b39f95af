"""The Director API. Each route says who may call it; none can be added without saying so."""

from director.server.requests import Endpoint
from director.server.routes import artifacts, configs, deployments, director, housekeeping, instances, tasks

ENDPOINTS: tuple[Endpoint, ...] = tuple(
    endpoint
    for module in (director, configs, artifacts, deployments, instances, housekeeping, tasks)
    for endpoint in module.ENDPOINTS
)

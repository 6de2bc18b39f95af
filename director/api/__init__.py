"""The operations of the command line, for Python programs.

Each method imports its own operation, so that a command loads only the code that it runs.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Self

from director.api.artifacts import ArtifactMethods
from director.api.configs import ConfigMethods
from director.api.credentials import CredentialMethods
from director.api.deploying import DeployMethods
from director.api.disks import DiskMethods
from director.api.fleet import FleetMethods
from director.api.inspecting import InspectionMethods
from director.api.instances import InstanceMethods
from director.api.proposals import ProposalMethods
from director.api.rendering import RenderMethods
from director.api.repairing import RepairMethods
from director.api.scaling import ScalingMethods
from director.api.state import StateMethods
from director.api.tasks import TaskMethods
from director.options import Operator, Options
from director.workspace import Workspace
from planners.codes import Code
from planners.errors import DirectorError


class Director(
    DeployMethods,
    FleetMethods,
    ProposalMethods,
    RenderMethods,
    InstanceMethods,
    ScalingMethods,
    InspectionMethods,
    ArtifactMethods,
    ConfigMethods,
    CredentialMethods,
    RepairMethods,
    DiskMethods,
    StateMethods,
    TaskMethods,
):
    """The operations on one director's state folder. Every failure is a `DirectorError`.

    `cloud` is "local", "container", "sim" or the path of a CPI; it is remembered at first use.
    Reading never creates the folder.

    With the URL of a `director serve` as `environment`, each method acts through that server, and uses no state here.
    `client`, `client_secret` and `ca_cert` then default to BOSH_CLIENT, BOSH_CLIENT_SECRET and BOSH_CA_CERT.
    """

    def __init__(
        self,
        state: str | Path = ".director",
        *,
        database: str | None = None,
        cloud: str | Path | None = None,
        options: Options | None = None,
        operator: Operator | None = None,
        environment: str | None = None,
        client: str | None = None,
        client_secret: str | None = None,
        ca_cert: str | Path | None = None,
    ) -> None:
        self._operator, options, cloud = operator or Operator(), options or Options(), str(cloud) if cloud else None
        if not environment:
            _refuse_url(Path(state))
            self._workspace = Workspace(Path(state), database, cloud, options)
            self._close = self._workspace.close
            return
        from director.remote.client import Client
        from director.remote.connection import Connection

        remote = Client(Connection(environment, client, client_secret, ca_cert), cloud, options, self._operator)
        self._close = remote.close
        for name, function in operations().items():
            setattr(self, name, partial(remote.call, function))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._close()


def _refuse_url(state: Path) -> None:
    """Keeps a server's URL from being taken for the name of a new, empty state folder."""
    if state.parts[:1] in (("https:",), ("http:",)) and not state.exists():
        fix = "to act through a server, give its URL with -e, or in Python as 'environment'"
        raise DirectorError(Code.BadUsage, "the state is a folder, not a URL", fix)


def director_of(workspace: Workspace, operator: Operator) -> Director:
    """Returns a `Director` on a workspace that is open already, as a server's is."""
    director = Director.__new__(Director)
    director._workspace, director._operator, director._close = workspace, operator, workspace.close
    return director


def operations() -> dict[str, Callable[..., Any]]:
    """The public methods of `Director` that act on a state, by name."""
    return {name: getattr(Director, name) for name in dir(Director) if not name.startswith("_") and name != "close"}

"""The operations of the command line, for Python programs.

Each method imports its own operation, so that a command loads only the code that it runs.
"""

from pathlib import Path
from typing import Self

from director.api.artifacts import Artifacts
from director.api.configs import Configs
from director.api.credentials import Credentials
from director.api.deploying import Deploying
from director.api.disks import Disks
from director.api.fleet import Fleet
from director.api.inspecting import Inspecting
from director.api.instances import Instances
from director.api.proposals import Proposals
from director.api.rendering import Rendering
from director.api.repairing import Repairing
from director.api.scaling import Scaling
from director.api.state import StateFolder
from director.api.tasks import Tasks
from director.options import Operator, Options
from director.workspace import Workspace


class Director(
    Deploying,
    Fleet,
    Proposals,
    Rendering,
    Instances,
    Scaling,
    Inspecting,
    Artifacts,
    Configs,
    Credentials,
    Repairing,
    Disks,
    StateFolder,
    Tasks,
):
    """The operations on one director's state folder. Every failure is a `DirectorError`.

    `cloud` is "local", "container", "sim" or the path of a CPI; it is remembered at first use.
    Reading never creates the folder.
    """

    def __init__(
        self,
        state: str | Path = ".director",
        *,
        database: str | None = None,
        cloud: str | Path | None = None,
        options: Options | None = None,
        operator: Operator | None = None,
    ) -> None:
        self._workspace = Workspace(Path(state), database, str(cloud) if cloud else None, options or Options())
        self._operator = operator or Operator()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._workspace.close()

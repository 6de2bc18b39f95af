"""A cloud behind a CPI executable, whose VMs run agents that are reached over NATS."""

import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from director.clouds.base import Cloud
from director.endpoints import Addresses, remember_addresses
from director.workspace import Workspace
from planners.codes import Code
from planners.errors import DirectorError

if TYPE_CHECKING:
    from director.tasks.running import RunningTask


def open_cpi_cloud(workspace: Workspace, task: "RunningTask | None") -> Cloud:
    """Opens the cloud behind the workspace's CPI.

    Nothing is started until a call or a message needs it.
    """
    _prepare(workspace)
    from director.clouds.cpi.cloud import CpiCloud

    return CpiCloud(workspace, task)


@contextmanager
def hosting(workspace: Workspace) -> Iterator[None]:
    """Keep nats-server running and in step with the database, and serve blobs, on background threads.

    Whichever of the two addresses is another machine's is left to that machine. nats-server outlives the block.
    """
    store = workspace.begin()
    _prepare(workspace)
    from director.clouds.cpi.blobstore.server import serving_blobs
    from director.clouds.cpi.certificate_authority import CertificateAuthority
    from director.clouds.cpi.nats.server import NatsServer
    from director.clouds.cpi.nats.supervisor import NatsSupervisor

    authority = CertificateAuthority.of(store)
    server = NatsServer(workspace.path, store, authority)
    with (
        serving_blobs(workspace, authority, Addresses.of(store.settings()).blobs),
        closing(NatsSupervisor(server, store.database, logs_faults=True)) as supervisor,
    ):
        supervisor.soon().result()
        yield


@contextmanager
def following_heartbeats(workspace: Workspace, on_heartbeat: Callable[[str, str], None]) -> Iterator[None]:
    """Call back with the agent's id and job state for each heartbeat, on a thread, across restarts of nats-server.

    An agent sends one when it starts, and then one every 30 s.
    """
    store = workspace.begin()
    _prepare(workspace)
    from director.clouds.cpi.nats.heartbeats import following

    with following(store, on_heartbeat):
        yield


def _prepare(workspace: Workspace) -> None:
    if not sys.platform.startswith("linux"):
        raise DirectorError(Code.NotSupported, "a director with a CPI needs Linux", "run it on Linux")
    if find_spec("nats") is None:
        fix = "install this package with its 'server' extra: pip install 'deploy-director[server]'"
        raise DirectorError(Code.MissingProgram, "a director with a CPI needs nats-py", fix)
    remember_addresses(workspace.store, workspace.options)

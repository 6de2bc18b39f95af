"""The table of clouds: what each can do, and the driver that opens it. A driver is imported only when it is opened."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from director.clouds.base import Cloud
from director.clouds.local.defaults import DEFAULT_CLOUD_CONFIG
from director.system.host_port import Address
from director.workspace import Workspace
from planners.frozen import frozen

if TYPE_CHECKING:
    from director.tasks.running import RunningTask

Check = Callable[[], None]
Driver = Callable[[Workspace, "RunningTask | None", Check], Cloud]


@frozen
class CloudTraits:
    """What a cloud can do, known without opening it. The defaults are those of a built-in cloud."""

    finds_unacknowledged: bool = True
    """Whether it can find a VM or a disk whose cloud id the director never got, or show that there is none."""
    resizes_disks: bool = True
    """Whether it is known to have `resize_disk` and `update_disk`. A CPI has them if the settings say so."""
    restores_snapshots: bool = True
    """Whether it can make a disk from a snapshot, for which the CPI API has no method."""
    has_default_stemcell: bool = True
    stand_in_image: Callable[[], str] | None = None
    """Gives the name of the image that stands in for an Ubuntu stemcell which has not been uploaded."""
    default_cloud_config: str | None = DEFAULT_CLOUD_CONFIG
    boot_seconds: float | None = None
    """How long a new VM's agent may take to answer. None allows it as long as any other answer."""
    silence_seconds: float = 15
    """How long an agent may be silent before its VM counts as dead."""
    uses_nats: bool = False
    """Whether its agents need NATS and the blobstore. They send heartbeats there; other agents must be asked."""
    calls_outlive_director: bool = False
    has_own_console: bool = False
    """Whether operators reach and delete its VMs with the cloud's own tools, and not only through the director."""
    shares_host_system: bool = False
    """Whether jobs run on the host's own system, for which a release that expects a whole VM is unfit."""
    is_simulated: bool = False
    """Whether its VMs are only records, on which nothing runs."""
    needs_ssh_gateway: bool = False
    """Whether its VMs take SSH connections, but only through the server, since no route leads to them."""


def traits_of(workspace: Workspace) -> CloudTraits:
    """Returns the traits of the workspace's cloud."""
    return CLOUDS.get(workspace.cloud, _CPI)[0]


def open_cloud(workspace: Workspace, task: "RunningTask | None", check: Check) -> Cloud:
    """Opens the workspace's cloud. `check` raises if the run may no longer act."""
    return CLOUDS.get(workspace.cloud, _CPI)[1](workspace, task, check)


def _open_local(workspace: Workspace, task: "RunningTask | None", check: Check) -> Cloud:
    from director.clouds.hosted.cloud import HostedCloud
    from director.clouds.local.cpi import LocalCpi

    return HostedCloud(LocalCpi((workspace.path / "local").resolve()), workspace.blobs)


def _open_container(workspace: Workspace, task: "RunningTask | None", check: Check) -> Cloud:
    from director.clouds.container.cloud import ContainerCloud

    return ContainerCloud(workspace.path / "container", workspace.blobs, Address.read(workspace.signal_address), task)


def _open_sim(workspace: Workspace, task: "RunningTask | None", check: Check) -> Cloud:
    from director.clouds.sim import SimCloud

    return SimCloud(workspace.path / "sim", check)


def _open_cpi(workspace: Workspace, task: "RunningTask | None", check: Check) -> Cloud:
    from director.clouds.cpi import open_cpi_cloud

    return open_cpi_cloud(workspace, task)


def _container_image() -> str:
    from director.clouds.container.image import image_name

    return image_name()


_CONTAINER_CLOUD_CONFIG = DEFAULT_CLOUD_CONFIG.replace("127.10.", "10.244.").replace("127.11.", "10.245.")

CLOUDS: dict[str, tuple[CloudTraits, Driver]] = {
    "local": (CloudTraits(shares_host_system=True), _open_local),
    "container": (
        CloudTraits(
            stand_in_image=_container_image, default_cloud_config=_CONTAINER_CLOUD_CONFIG, needs_ssh_gateway=True
        ),
        _open_container,
    ),
    "sim": (
        CloudTraits(
            is_simulated=True,
        ),
        _open_sim,
    ),
}
"""The built-in clouds. Any other name is the path of a CPI."""
_CPI: tuple[CloudTraits, Driver] = (
    CloudTraits(
        finds_unacknowledged=False,
        resizes_disks=False,
        restores_snapshots=False,
        has_default_stemcell=False,
        default_cloud_config=None,
        boot_seconds=600,
        silence_seconds=90,  # Three heartbeats.
        uses_nats=True,
        calls_outlive_director=True,
        has_own_console=True,
    ),
    _open_cpi,
)

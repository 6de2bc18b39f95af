"""The `container` cloud."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from director.blobs import BlobFolder
from director.clouds.base import Context
from director.clouds.container.agent_code import ensure_agent_code
from director.clouds.container.cpi import STEMCELL_FORMAT, ContainerCpi
from director.clouds.container.image import ensure_image, image_folder, image_name
from director.clouds.hosted.cloud import HostedCloud
from director.system.host_port import Address

if TYPE_CHECKING:
    from director.tasks.running import RunningTask


class ContainerCloud(HostedCloud):
    """A cloud whose VMs are containers. `signals` is where the director takes the signals of wait conditions."""

    def __init__(
        self, root: Path, blobs: BlobFolder, signals: Address | None = None, task: "RunningTask | None" = None
    ) -> None:
        self._containers = ContainerCpi(root.resolve(), signals)
        self._task = task
        super().__init__(self._containers, blobs)

    async def prepare_for_vms(self) -> None:
        self._containers.check_host()
        if self._task and not image_folder().exists():
            with self._task.step("Building image, once for this host", image_name()) as report:
                ensure_image(report)
        ensure_agent_code(ensure_image())

    async def send(self, agent_id: str, method: str, arguments: Sequence[Any], context: Context) -> Any:
        if method == "apply":  # The new jobs may have been given another signal address.
            await asyncio.to_thread(self._containers.relay_signals, agent_id)
        return await super().send(agent_id, method, arguments, context)

    async def cpis_for(self, stemcell_formats: Sequence[str]) -> Sequence[str | None]:
        return [None] if STEMCELL_FORMAT in stemcell_formats else []

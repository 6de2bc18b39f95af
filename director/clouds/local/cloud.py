"""The `local` cloud."""

from pathlib import Path

from director.blobs import BlobFolder
from director.clouds.hosted.cloud import HostedCloud
from director.clouds.local.cpi import LocalCpi


class LocalCloud(HostedCloud):
    """A cloud whose VMs are folders and processes that share the host's system and its loopback network."""

    def __init__(self, root: Path, blobs: BlobFolder) -> None:
        super().__init__(LocalCpi(root.resolve()), blobs)

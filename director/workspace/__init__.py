"""A state folder and its database, opened at first use."""

import os
import random
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

from director.blobs import BlobFolder
from director.endpoints import remember_addresses
from director.options import Options
from models.store import StateFolder, Store
from planners.codes import Code
from planners.domain.settings import Settings
from planners.errors import DirectorError, ProblemCollector

if TYPE_CHECKING:
    from director.credentials.store import VariableStore
    from director.workspace.remote_client import RemoteClient

BUILT_IN_CLOUDS = ("local", "container", "sim")
_SIGNAL_PORTS = range(20000, 30000)
"""The ports from which the signal port is drawn. They lie below those that the kernel hands out by itself."""


class Workspace:
    """A director's state folder, database, blobs and options, which every operation is given.

    Until `begin` is called, a state that does not exist reads as an empty one, and nothing is written.
    """

    def __init__(self, path: Path, database: str | None, cloud: str | None, options: Options) -> None:
        self.folder = StateFolder(path.absolute(), database)
        self.path = self.folder.path
        self.options = options
        self.blobs = BlobFolder(self.path / "blobs")
        self.serves_blobs = True
        """Whether this process serves blobs. A worker does not: if paused, it would stall its share of the port."""
        self.client: RemoteClient | None = None
        """The client of `director -e` that this copy of a server's workspace acts for."""
        self._wanted_cloud = cloud if cloud is None or cloud in BUILT_IN_CLOUDS else str(Path(cloud).absolute())
        self._store: Store | None = None
        self._settings: dict[str, str] = {}

    @property
    def store(self) -> Store:
        if self._store is None or self._store.is_blank:
            return self._use(self.folder.open() or self._store or self.folder.blank(self._first_settings()))
        return self._store

    def with_options(self, options: Options) -> "Workspace":
        other = copy(self)
        other.options = options
        return other

    def for_client(self, client: "RemoteClient", options: Options, cloud: str | None) -> "Workspace":
        """Returns a copy that acts for a client, unless that expects another `cloud`."""
        other = self.with_options(options)
        other.client, other._wanted_cloud = client, cloud
        other.refuse_other_cloud(self.cloud, "the server's state")
        return other

    def begin(self) -> Store:
        """Returns the store ready for writing, and creates the state if it does not exist."""
        store = self.store
        store = self._use(self.folder.begin(store)) if store.is_blank else store
        store.cipher.catch_up()
        self.folder.hide_from_git()
        remember_addresses(store, self.options)
        return store

    def setting(self, name: str) -> str:
        """Returns one of the settings that never change: `uuid` or `cloud`."""
        if not self._settings:
            self._use(self.store)
        return self._settings[name]

    def settings(self) -> Settings:
        """Reads the director's settings as they are now. Each call asks the database."""
        if not (document := self.store.settings_document()):
            return Settings()
        from planners.manifests.settings import read_settings

        return read_settings(document, ProblemCollector())

    @property
    def variables(self) -> "VariableStore":
        """The variable store that the settings name now."""
        from director.credentials.store import variable_store

        return variable_store(self.store)

    @property
    def cloud(self) -> str:
        return self.setting("cloud")

    @property
    def signal_address(self) -> str:
        return self.options.signal_address or self.store.settings()["signal_address"]

    def close(self) -> None:
        """Close this thread's connection. The next use opens it again."""
        if self._store and not self._store.is_blank:
            self._store.database.close()

    def refuse_other_cloud(self, cloud: str, owner: str) -> None:
        if self._wanted_cloud not in (None, cloud):
            raise DirectorError(
                Code.CloudMismatch,
                f"{owner} belongs to the cloud {cloud!r}, not {self._wanted_cloud!r}",
                "leave out --cloud, or give the other cloud a state folder of its own with --state",
            )

    def _use(self, store: Store) -> Store:
        settings = store.settings()
        try:
            self.refuse_other_cloud(settings["cloud"], f"the state in {self.path}")
        except DirectorError:
            store.database.close()
            raise
        self._store, self._settings = store, settings
        return store

    def _first_settings(self) -> dict[str, str]:
        cloud = self._wanted_cloud or "local"
        if cloud not in BUILT_IN_CLOUDS and not (Path(cloud).is_file() and os.access(cloud, os.X_OK)):
            raise DirectorError(
                Code.CpiNotFound,
                f"there is no CPI executable at {cloud}",
                "give --cloud local, container, sim, or a CPI's path",
            )
        signal_address = f"127.0.0.1:{random.SystemRandom().choice(_SIGNAL_PORTS)}"
        return {"uuid": str(uuid4()), "cloud": cloud, "signal_address": signal_address}

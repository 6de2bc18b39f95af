"""Everything that a director remembers, behind one object, and how a state folder is opened or begun."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from peewee import fn

from models import migrations
from models.artifacts import Artifacts
from models.bosh_agents import BoshAgents
from models.configs import ConfigStore
from models.database import Database, is_postgres_url
from models.deployments import Deployments
from models.dns import DnsStore
from models.encryption import KEY_BYTES, Cipher
from models.files import exists, private, replace_durably, write_private
from models.link_listings import LinkListings
from models.locks import Locks
from models.problems import Problems
from models.queue import WorkQueue
from models.revisions import Revisions
from models.signals import Signals
from models.snapshots import DiskSnapshots
from models.ssh_accounts import SshAccounts
from models.tables import Instance, Setting
from models.tasks import Events, Tasks
from models.teams import Teams
from models.users import Users
from models.variables import Variables
from planners.codes import Code
from planners.errors import DirectorError

if TYPE_CHECKING:  # Few commands use these, and the others start faster without them.
    from models.proposals import Proposals
    from models.web_sessions import WebSessions

DATABASE_FILE, KEY_FILE, _LOCK_FILE = "director.db", "key", ".director.lock"
DOCUMENT_SETTING = "director_settings"
"""The row of the table of settings that holds, encrypted, those that an operator gives."""
_OWN_ENTRIES = (
    KEY_FILE, _LOCK_FILE, f"{DATABASE_FILE}*", "database", "blobs", "tasks", "lost-tasks-*", "uploads",
    "cache", "calls", "cpi-calls", "nats", "local", "container", "sim",
)  # fmt: skip
"""Patterns for what a director keeps in its state folder."""


class Store:
    """Everything that a director stores, with an attribute for each kind of record."""

    def __init__(self, database: Database, cipher: Cipher, is_blank: bool = False) -> None:
        self.database = database
        self.cipher = cipher
        self.is_blank = is_blank
        """Whether this is a stand-in, in memory, for a state that has not been begun."""
        self.deployments = Deployments(database, cipher)
        self.revisions = Revisions(database, cipher)
        self.configs = ConfigStore(database, cipher)
        self.variables = Variables(database, cipher)
        self.dns = DnsStore(database, cipher)
        self.signals = Signals(database, cipher)
        self.disk_snapshots = DiskSnapshots(database)
        self.artifacts = Artifacts(database)
        self.tasks = Tasks(database)
        self.events = Events(database)
        self.locks = Locks(database)
        self.work = WorkQueue(database, cipher, self.tasks)
        self.problems = Problems(database)
        self.ssh_accounts = SshAccounts(database)
        self.users = Users(database)
        self.teams = Teams(database)
        self.bosh_agents = BoshAgents(database)
        self.link_listings = LinkListings(database, cipher)

    @cached_property
    def proposals(self) -> "Proposals":
        from models.proposals import Proposals

        return Proposals(self.database, self.cipher)

    @cached_property
    def web_sessions(self) -> "WebSessions":
        from models.web_sessions import WebSessions

        return WebSessions(self.database, self.cipher)

    def instance_counts(self) -> dict[tuple[str, str], int]:
        """The number of instances, by deployment and state."""
        columns = Instance.deployment, Instance.state
        rows = self.database.rows(Instance.select(*columns, fn.COUNT(Instance.id)).group_by(*columns))
        return {(deployment, state): count for deployment, state, count in rows}

    def settings(self, prefix: str = "") -> dict[str, str]:
        return dict(self.database.rows(Setting.select().where(Setting.name.startswith(prefix) if prefix else True)))

    def settings_stamp(self) -> str | None:
        """A text that changes whenever the director's settings do. It is None until there are any."""
        return self.settings(DOCUMENT_SETTING).get(DOCUMENT_SETTING, "")[:64] or None

    def settings_document(self) -> Any:
        """The director's settings as `update-settings` stored them, or None."""
        sealed = self.settings(DOCUMENT_SETTING).get(DOCUMENT_SETTING)
        return self.cipher.open_plain(bytes.fromhex(sealed)) if sealed else None

    def put_settings_document(self, document: Mapping[str, Any]) -> None:
        if document != (self.settings_document() or {}):
            self.put_setting(DOCUMENT_SETTING, self.cipher.seal(document).hex())

    def put_setting(self, name: str, value: str) -> None:
        self.database.put(Setting, [(name, value)])

    def remove_setting(self, name: str) -> None:
        if self.settings(name):  # Most calls then need not write.
            self.database.remove(Setting, [(name,)])

    def settle_setting(self, name: str, value: str) -> str:
        """Give a setting its first value, and return the one that it has: of two processes, the first wins."""
        self.database.add_new(Setting, [(name, value)])
        return self.settings()[name]


class StateFolder:
    """A director's state folder, which holds the key, and the SQLite database unless `url` names another.

    Opening it creates nothing; `begin` does.
    """

    def __init__(self, path: Path, url: str | None = None) -> None:
        self.path = path
        self.key_file = path / KEY_FILE
        self._url = url
        self._elsewhere = path / "database"
        """The file that names a non-default database, so that a command without --database cannot start afresh."""
        self.sqlite_file: Path | None = path / DATABASE_FILE
        if url:
            self.sqlite_file = None if is_postgres_url(url) else Path(url.removeprefix("sqlite:///")).absolute()

    def open(self) -> Store | None:
        """Open the stored state, migrating it if its format is older. Returns None if there is no state yet."""
        with self._translating_errors():
            if not self._url and exists(self._elsewhere):
                raise DirectorError(
                    Code.StateUnusable,
                    f"the state folder {self.path} belongs to the database {self._elsewhere.read_text().strip()}",
                    "name it with --database or DIRECTOR_DATABASE",
                )
            if self.sqlite_file and not exists(self.sqlite_file):
                return None
            database = self.connect()
            try:
                return self._checked(database)
            except BaseException:
                database.close()
                raise

    def blank(self, settings: Mapping[str, str]) -> Store:
        with self._translating_errors():
            self._refuse_to_begin_again()
            keys = self.read_keys() if exists(self.key_file) else [os.urandom(KEY_BYTES)]
        database = Database.sqlite(None)
        migrations.create(database, settings)
        return Store(database, Cipher(keys), is_blank=True)

    def begin(self, blank: Store) -> Store:
        """Make a blank state real, with its key and settings, unless another process has begun one meanwhile."""
        with self.exclusively():
            if store := self.open():
                return store
            if not exists(self.key_file):
                self.write_keys(blank.cipher.keys)
            cipher = Cipher(self.read_keys(), self.read_keys)
            check = cipher.seal("key").hex()
            with self.new_database() as database:
                migrations.create(database, {**blank.settings(), "key_check": check})
            return Store(self.connect(), cipher)

    @contextmanager
    def exclusively(self) -> Iterator[None]:
        """Makes the folder if need be, and keeps out any other process that would begin or restore a state in it."""
        from filelock import FileLock  # Most commands need no lock, and start faster without it.

        with self._translating_errors():
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(self.path / _LOCK_FILE):
                if not self._is_shared() or exists(self.key_file):
                    self.path.chmod(0o700)
                self.hide_from_git()
                yield

    def hide_from_git(self) -> None:
        """Keep the state out of a repository around it. In a folder with other files, only its own are ignored."""
        file = self.path / ".gitignore"
        with self._translating_errors():
            present = file.read_bytes().decode(errors="replace").splitlines() if exists(file) else []
            if "*" in present:
                return
            wanted = [f"/{pattern}" for pattern in _OWN_ENTRIES] if self._is_shared() else ["*"]
            if missing := [line for line in wanted if line not in present]:
                with open(file, "a", opener=private) as stream:
                    stream.write("\n" * bool(present) + "".join(f"{line}\n" for line in missing))

    def _is_shared(self) -> bool:
        """Whether the folder holds more than a director's state, as with `--state .` in a checkout."""
        names = [path.name for path in self.path.glob("[!.]*")]
        is_foreign = (not any(fnmatch(name, pattern) for pattern in _OWN_ENTRIES) for name in names)
        return any(is_foreign) or exists(self.path / ".git")

    @contextmanager
    def new_database(self) -> Iterator[Database]:
        """Yield an empty database to fill. A SQLite file appears under its name only once it is whole."""
        draft = self.sqlite_file and self.sqlite_file.with_name(f".{self.sqlite_file.name}.new")
        if draft:
            write_private(draft, "")
            for suffix in ("-wal", "-shm", "-journal"):  # SQLite would take those of a lost database for this one's.
                Path(f"{self.sqlite_file}{suffix}").unlink(missing_ok=True)
        database = Database.sqlite(draft) if draft else self.connect()
        try:
            yield database
            if draft:
                database.engine.pragma("journal_mode", "wal")
        finally:
            database.close()
        if draft and self.sqlite_file:
            replace_durably(draft, self.sqlite_file)
        if self._url and self.sqlite_file != self.path / DATABASE_FILE:
            write_private(self._elsewhere, f"{self.connect().name}\n")

    def connect(self) -> Database:
        return Database.postgres(self._url) if self._url and not self.sqlite_file else Database.sqlite(self.sqlite_file)

    def _refuse_to_begin_again(self) -> None:
        """Refuse to begin a new state in a used folder whose database is missing.

        A second director here would know nothing of the first one's VMs, and would take its blobs for unused.
        """
        traces = self.path / "tasks", self.path / DATABASE_FILE, self._elsewhere
        if not (exists(self.key_file) and any(exists(trace) for trace in traces)):
            return
        if store := self.open():  # Another process has just begun it.
            store.database.close()
            return
        raise DirectorError(
            Code.StateUnusable,
            f"the state folder {self.path} has been used, but the database {self.connect().name} is missing or empty",
            "correct --database, or fill it with 'director restore'; for a new director, name a new --state folder",
        )

    def _checked(self, database: Database) -> Store | None:
        settings = migrations.read_settings(database)
        if not settings:
            database.close()
            return None
        found = int(settings["format"])
        migrations.refuse_newer(found, f"the database {database.name}")
        cipher = Cipher(self.read_keys(), self.read_keys)
        cipher.open_plain(bytes.fromhex(settings["key_check"]))
        if found < migrations.current_format():
            migrations.upgrade(database, cipher)
        return Store(database, cipher)

    def write_keys(self, keys: Iterable[bytes]) -> None:
        write_private(self.key_file, "\n".join(key.hex() for key in keys))

    def read_keys(self) -> list[bytes]:
        """Reads the key file, which has a line for each key that the state has had, the newest last."""
        try:
            keys = [bytes.fromhex(line) for line in self.key_file.read_text().split()]
        except (FileNotFoundError, ValueError):
            keys = []
        if {len(key) for key in keys} != {KEY_BYTES}:
            raise DirectorError(
                Code.StateUnusable,
                f"the key {self.key_file}, which the database's secrets are encrypted with, is missing or damaged",
                "copy it from the state folder that this database was begun with, or restore a backup",
            )
        return keys

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DirectorError(
                Code.StateUnusable,
                f"the state folder {self.path} cannot be used: {error.strerror}",
                "name a folder that you can write to with --state",
            ) from error

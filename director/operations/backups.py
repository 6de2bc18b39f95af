"""A whole director in one file: a gzipped tar of a state folder whose database is SQLite, whatever the original's."""

import json
import os
import shutil
import tarfile
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import mkdtemp

from director.artifacts.archives import Tarball, write_tarball
from director.blobs import BlobFolder
from director.clouds.sim.agent import is_simulated
from director.pipeline.drafted_plan import REMOVALS
from director.pipeline.restored_orphans import RESTORED_AT
from director.system.passphrases import decrypt_file, encrypt_file, is_encrypted
from director.system.scratch import scratch_folder
from director.workspace import Workspace
from models import migrations
from models.blob import Blob
from models.copying import copy_rows, undecryptable_tables
from models.database import Database
from models.files import copy_private
from models.store import DATABASE_FILE, KEY_FILE, StateFolder, Store
from planners.codes import Code
from planners.errors import DirectorError, Location

_LABEL_FILE, _KIND = "backup.json", "director backup"
_SHORTEST_PASSPHRASE = 12
_GIVE_PASSPHRASE = "give its passphrase with --passphrase-stdin"


def back_up(workspace: Workspace, file: Path, passphrase: str | None = None) -> None:
    """Writes the database, the key, the blobs and the task logs to one file, encrypted if there is a passphrase.

    It takes no lock: a deploy that is running is in the backup as if it had been killed at that moment.
    """
    store = workspace.store
    if store.is_blank:
        raise DirectorError(Code.StateUnusable, f"there is no state in {workspace.path}", "name it with --state")
    if passphrase is not None and len(passphrase) < _SHORTEST_PASSPHRASE:
        raise DirectorError(Code.BadUsage, f"a passphrase needs at least {_SHORTEST_PASSPHRASE} characters")
    try:
        if passphrase is None and file.is_file() and is_encrypted(file):
            cause = "this backup is encrypted, so it is not replaced with one that is not"
            raise DirectorError(Code.FileUnreadable, cause, _GIVE_PASSPHRASE, Location(str(file)))
        if file.exists() and not _may_be_replaced(file):
            cause = "this exists and is not a backup, so it is not overwritten"
            raise DirectorError(Code.FileUnreadable, cause, "give the backup another name", Location(str(file)))
        if file.exists() and (damaged := undecryptable_tables(store.database, store.cipher)):
            cause = f"the database has damaged rows (in {', '.join(damaged)}), so this earlier backup is not replaced"
            fix = "restore it, or give the new backup another name"
            raise DirectorError(Code.StateUnusable, cause, fix, Location(str(file)))
        with ExitStack() as stack:
            beside = stack.enter_context(scratch_folder(file.parent, ".backup-"))
            # What is to be encrypted must not pass through the backup's folder in the clear.
            scratch = stack.enter_context(scratch_folder(workspace.path, ".backup-")) if passphrase else beside
            draft = Path(scratch, "backup")
            removals = store.settings().get(REMOVALS)
            try:
                write_tarball(_contents(workspace, scratch), draft)
            finally:  # Its blobs may be gone, which is then no damage.
                if store.settings().get(REMOVALS) != removals:
                    raise DirectorError(Code.StateMoved, "a release was deleted during the backup", "run it again")
            if passphrase:
                draft = encrypt_file(draft, beside / "encrypted", passphrase)
            draft.chmod(0o600)
            with draft.open("rb") as written:
                os.fsync(written.fileno())
            draft.replace(file)
    except OSError as error:
        cause, fix = f"the backup cannot be written: {error.strerror}", "name a file that you can write, with room"
        raise DirectorError(Code.FileUnreadable, cause, fix, Location(str(file))) from None


def _may_be_replaced(file: Path) -> bool:
    """Whether the file is an earlier backup or empty. A typing mistake must not cost a manifest or the key."""
    if not file.is_file():
        return False
    if is_encrypted(file):
        return True
    with suppress(tarfile.TarError, EOFError), tarfile.open(file, "r|gz") as archive:
        return (first := archive.next()) is not None and Path(first.name) == Path(_LABEL_FILE)
    return file.stat().st_size == 0


def _contents(workspace: Workspace, scratch: Path) -> dict[str, Path]:
    """Returns the files of a backup by their names in it, after checking that every blob is whole.

    The blobs are listed after the rows are copied, since a blob is written before the row that names it.
    """
    label, rows = scratch / _LABEL_FILE, scratch / DATABASE_FILE
    label.write_text(json.dumps({"kind": _KIND, "format": migrations.current_format()}))
    with closing(Database.sqlite(rows)) as copy:
        copy_rows(workspace.store.database, copy)
        blobs = _blobs_of(Store(copy, workspace.store.cipher))
    if faults := _faults(blobs, workspace.blobs):
        raise DirectorError(
            Code.StateUnusable,
            f"no backup was written, since it would not be whole. In {workspace.blobs.root}:{faults}",
            "upload its release again; for a compiled package, run 'director clean-up' and deploy to compile it again",
        )
    files = [workspace.folder.key_file, *(workspace.blobs.path(blob.id) for blob in blobs)]
    contents = {str(path.relative_to(workspace.path)): path for path in files}
    for task in workspace.path.glob("tasks/*"):  # Copied first, since a running task may prune them.
        with suppress(FileNotFoundError, NotADirectoryError):
            for log in task.iterdir():
                with suppress(FileNotFoundError):
                    copied = shutil.copyfile(log, scratch / f"{task.name}.{log.name}")
                    contents[str(log.relative_to(workspace.path))] = copied
    return {_LABEL_FILE: label, DATABASE_FILE: rows} | contents


def _blobs_of(store: Store) -> dict[Blob, str]:
    """The blobs that a director needs, each with what it holds."""
    return {blob: what for blob, what in store.artifacts.blobs().items() if not is_simulated(blob)}


def _faults(blobs: Mapping[Blob, str], folder: BlobFolder) -> str:
    """A line for each blob that is missing from the folder or does not match its digest."""
    faults = ((blob, what, folder.fault_of(blob)) for blob, what in blobs.items())
    return "".join(sorted(f"\n  {blob.id} ({what}) is {fault}" for blob, what, fault in faults if fault))


def restore(workspace: Workspace, file: Path, passphrase: str | None = None) -> None:
    """Fills an empty state from a backup. The database comes last, so a restore that was cut short can be run again.

    Instances may have got other disks since the backup, so theirs are unconfirmed, unless the director is only moving.
    """
    folder = workspace.folder
    with scratch_folder() as scratch, scratch_folder() as for_tarball:
        files = Tarball(_in_the_clear(file, passphrase, for_tarball), str(file)).extract(scratch)
        _check_label(files, file)
        backup = StateFolder(scratch).open()
        if backup is None:
            raise _not_a_backup(file)
        with closing(backup.database):
            workspace.refuse_other_cloud(backup.settings()["cloud"], f"the backup {file}")
            _refuse_to_overwrite(folder, backup)
            blobs, unpacked = _blobs_of(backup), BlobFolder(Path(scratch, "blobs"))
            if faults := _faults(blobs, unpacked):
                cause = f"this backup is not whole, and nothing was restored. In its 'blobs' folder:{faults}"
                fix = "restore another backup, or unpack this one, put good copies of those in, and pack it again"
                raise DirectorError(Code.FileUnreadable, cause, fix, Location(str(file)))
            with folder.exclusively():
                _refuse_to_overwrite(folder, backup)
                if _sqlite_stamps(folder) is None:
                    backup.deployments.doubt_disks()
                    backup.put_setting(RESTORED_AT, str(time.time()))
                    backup.dns.skip_versions(int(time.time() * 1000))
                _set_later_logs_aside(workspace, backup)
                _copy_blobs(blobs, unpacked, workspace.blobs)
                _copy_logs(files, workspace)
                folder.write_keys(
                    dict.fromkeys([*(folder.read_keys() if folder.key_file.exists() else ()), *backup.cipher.keys])
                )
                with folder.new_database() as database:
                    copy_rows(backup.database, database)


def _in_the_clear(file: Path, passphrase: str | None, scratch: Path) -> Path:
    if not (file.is_file() and is_encrypted(file)):
        if passphrase is None:
            return file
        cause, fix = "this is not an encrypted backup", "check that it is the right file, and give no passphrase"
    elif passphrase is None:
        cause, fix = "this backup is encrypted", _GIVE_PASSPHRASE
    elif decrypted := decrypt_file(file, scratch / "backup", passphrase):
        return decrypted
    else:
        cause, fix = (
            "the passphrase is wrong, or the backup is damaged or cut short",
            "check both; nothing was restored",
        )
    raise DirectorError(Code.FileUnreadable, cause, fix, Location(str(file)))


def _check_label(files: Mapping[str, Path], file: Path) -> None:
    try:
        label = json.loads(files[_LABEL_FILE].read_bytes())
        is_backup, found = label["kind"] == _KIND and {DATABASE_FILE, KEY_FILE} <= files.keys(), int(label["format"])
    except (KeyError, TypeError, ValueError):
        raise _not_a_backup(file) from None
    migrations.refuse_newer(found, f"the backup {file}")
    if not is_backup:
        raise _not_a_backup(file)


def _not_a_backup(file: Path) -> DirectorError:
    fix = "name a file that 'director backup' wrote"
    return DirectorError(Code.FileUnreadable, "this is not a backup of a director", fix, Location(str(file)))


def _refuse_to_overwrite(folder: StateFolder, backup: Store) -> None:
    if existing := folder.open():
        existing.database.close()
        cause = f"the database {existing.database.name} holds a director already"
        raise DirectorError(Code.StateUnusable, cause, "restore into a new --state folder, or an empty --database")
    if folder.key_file.exists() and folder.read_keys()[0] != backup.cipher.keys[0]:
        cause = f"the state folder {folder.path} has the key of another director"
        raise DirectorError(Code.StateUnusable, cause, "restore into a new --state folder")
    if _sqlite_stamps(folder) not in (None, backup.deployments.stamps()):
        cause = f"the deployments in {folder.path / DATABASE_FILE} have changed since this backup was made"
        raise DirectorError(Code.StateMoved, cause, "make a new backup and restore that, or move that file away")


def _sqlite_stamps(folder: StateFolder) -> dict[str, str] | None:
    """Returns the deployments' stamps in the folder's own SQLite database, or None if it has no readable one.

    There is one when a director is moving from that database to another.
    """
    with suppress(DirectorError):
        if store := StateFolder(folder.path).open():
            with closing(store.database):
                return store.deployments.stamps()
    return None


def _set_later_logs_aside(workspace: Workspace, backup: Store) -> None:
    """Moves the logs of the tasks that ran after the backup to a `lost-tasks` folder.

    New tasks will get their numbers, and the logs are the only trace of what they did.
    """
    newest = max((task.id for task in backup.tasks.recent(1)), default=0)
    later = [logs for logs in workspace.path.glob("tasks/*") if logs.name.isdecimal() and int(logs.name) > newest]
    if later:
        aside = mkdtemp(dir=workspace.path, prefix=time.strftime("lost-tasks-%Y%m%d-"))
        for logs in later:
            shutil.move(logs, aside)


def _copy_blobs(blobs: Iterable[Blob], source: BlobFolder, target: BlobFolder) -> None:
    for blob in blobs:
        with source.path(blob.id).open("rb") as content, target.writing(blob.id) as copy:
            shutil.copyfileobj(content, copy)


def _copy_logs(files: Mapping[str, Path], workspace: Workspace) -> None:
    for name, path in files.items():
        match name.split("/"):
            case ["tasks", _, _]:
                (workspace.path / name).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                copy_private(path, workspace.path / name)

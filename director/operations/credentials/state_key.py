"""Replaces the key that the state's secrets are encrypted with."""

import os
import time
from dataclasses import replace

from director.credentials.passwords import ADMIN, derived_password, generated_password, hash_password, new_salt
from director.options import Operator
from director.signals.handles import KEY_REPLACED_AT
from director.tasks.running import record_event
from director.workspace import Workspace
from models.copying import encrypt_again, lock_tables, shrink, undecryptable_tables
from models.encryption import KEY_BYTES
from models.store import Store
from planners.codes import Code
from planners.errors import DirectorError


def replace_key(workspace: Workspace, operator: Operator) -> list[str]:
    """Adds a key to the key file, and then encrypts everything with it in one transaction.

    The file keeps the earlier keys, so the state opens wherever this is killed, and other processes can catch up.
    Returns the deployments that have wait conditions, whose URLs are signed with the key.
    """
    store, folder = workspace.store, workspace.folder
    if store.is_blank:
        raise DirectorError(Code.StateUnusable, f"there is no state in {workspace.path}", "name it with --state")
    with folder.exclusively(), store.database.writing():
        lock_tables(store.database)
        _refuse_unless_settled(store)
        old = folder.read_keys()
        folder.write_keys([*old, os.urandom(KEY_BYTES)])
        store.cipher.use(folder.read_keys())
        encrypt_again(store.database, store.cipher)
        for number in range(len(old)):
            store.settle_setting(f"{KEY_REPLACED_AT}{number}", str(time.time()))
        if (admin := store.users.get(ADMIN)) and generated_password(old, admin.password_hash):
            salt = new_salt()
            store.users.put(replace(admin, password_hash=hash_password(derived_password(store.cipher.key, salt), salt)))
        record_event(store, operator, "update", "key", "state")
    shrink(store.database, always=True)  # Its free pages still hold what the old key opens.
    return sorted(name for name, record in store.deployments.records().items() if record.conditions)


def _refuse_unless_settled(store: Store) -> None:
    if running := store.tasks.unfinished():
        cause = f"task {running[0].id} has not ended, and would go on with the old key"
        raise DirectorError(Code.StateMoved, cause, "wait for it, or cancel it; nothing was changed")
    if damaged := undecryptable_tables(store.database, store.cipher):
        cause = f"the database has damaged rows (in {', '.join(damaged)})"
        raise DirectorError(Code.StateUnusable, cause, "restore a backup; nothing was changed")

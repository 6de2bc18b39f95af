"""Keeps an uploaded file in the state folder, where every worker can reach it, until its task has run."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import IO
from uuid import uuid4

from director.tasks.running import task_file
from director.workspace import Workspace
from models.files import private

_ABANDONED_SECONDS = 3600


def new_upload(workspace: Workspace) -> tuple[Path, IO[bytes]]:
    """Creates the file for an upload, and deletes the abandoned uploads that a dead server left behind."""
    folder = workspace.path / "uploads"
    folder.mkdir(mode=0o700, exist_ok=True)
    for other in folder.iterdir():
        with suppress(FileNotFoundError):
            if time.time() - other.stat().st_mtime > _ABANDONED_SECONDS:
                other.unlink()
    path = folder / uuid4().hex
    return path, open(path, "xb", opener=private)


def upload_of(workspace: Workspace, task: int) -> Path:
    return task_file(workspace, task, "upload")


def make_durable(upload: Path) -> None:
    with upload.open("rb") as file:
        os.fsync(file.fileno())


def give_to_task(workspace: Workspace, upload: Path, task: int) -> None:
    target = upload_of(workspace, task)
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    upload.replace(target)

import os

import pytest

from director.blobs import BlobFolder
from director.clouds.base import AgentError
from director.clouds.hosted.blob_exchange import BlobExchange


@pytest.fixture
def folders(tmp_path):
    (tmp_path / "vm").mkdir()
    return BlobFolder(tmp_path / "director"), BlobFolder(tmp_path / "vm")


def added(folder, content):
    (source := folder.root.with_name("source")).write_text(content)
    return folder.add(source).id


def spec(*blob_ids):
    return [{"packages": {blob_id: {"blobstore_id": blob_id} for blob_id in blob_ids}}]


def test_a_vm_gets_only_the_blobs_that_it_needs_and_cannot_change_the_originals(folders):
    director, vm = folders
    old, new, _ = (added(director, content) for content in ("old", "new", "another deployment's"))
    exchange = BlobExchange(director, vm.root)
    exchange.offer("apply", spec(old))
    exchange.offer("prepare", spec(new))
    assert set(vm.ids()) == {old, new}
    exchange.offer("apply", spec(new))
    assert vm.ids() == [new]
    vm.path(new).write_text("changed")
    assert director.path(new).read_text() == "new"


def test_a_delivered_blob_is_moved_once(folders):
    director, vm = folders
    blob_id = added(vm, "logs")
    for _ in range(2):
        BlobExchange(director, vm.root).collect(blob_id)
    assert (director.path(blob_id).read_text(), vm.ids()) == ("logs", [])


@pytest.mark.parametrize("plant", [lambda path: path.symlink_to(__file__), os.mkfifo, os.mkdir])
def test_only_a_regular_file_is_collected(folders, plant):
    director, vm = folders
    plant(vm.path("0" * 64))
    with pytest.raises((OSError, AgentError)):
        BlobExchange(director, vm.root).collect("0" * 64)
    assert director.ids() == []

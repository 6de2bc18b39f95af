"""What is stored of a release is whole, or is found and mended."""

import pytest

from director import DirectorError, Operator
from director.operations.clean_up import delete_release
from director.pipeline.releases import Incoming
from director.workspace import Workspace
from tests.support.command_line import Command
from tests.support.sim_director import JOBS, SimDirector, group, manifest, write_release

DOCUMENT = manifest(group("db", job="db"))


def file_of(sim, kind, name):
    workspace = Workspace(sim.state, sim.database, None, None)
    try:
        [blob] = (blob for key, blob in workspace.store.artifacts.archives(kind).items() if key[0] == name)
        return workspace.blobs.path(blob.id)
    finally:
        workspace.close()


def test_an_upload_is_whole_although_a_release_that_shares_its_files_is_deleted_meanwhile(sim, monkeypatch):
    copy_files, deleted = Incoming.copy_files, []

    def copy_and_then_delete(*arguments):
        copied = copy_files(*arguments)
        if not deleted:
            deleted.append(sim.another().delete_release("app", "0+dev.1"))
        return copied

    monkeypatch.setattr(Incoming, "copy_files", copy_and_then_delete)
    sim.director.upload_release(write_release(sim.folder / "next", JOBS | {"extra": {"template": "x"}}))

    assert len(sim.director.releases()) == 1
    assert sim.director.deploy(DOCUMENT).plan.compile == ("base", "engine")


def test_fix_drops_what_was_compiled_and_the_next_deploy_compiles_it_again(tmp_path):
    sim = SimDirector(tmp_path)
    sim.director.deploy(DOCUMENT)
    sim.director.upload_release(tmp_path / "release")
    assert sim.director.plan(DOCUMENT).is_empty

    Command(tmp_path)("upload-release", "release", "--fix")

    assert sim.director.stop("demo", converge=False).plan["db/0"].stops
    assert sim.director.deploy(DOCUMENT).plan.compile == ("base", "engine")


@pytest.mark.parametrize("what", [("job", "db"), ("package", "base")])
@pytest.mark.parametrize("damage", [lambda file: file.unlink(), lambda file: file.write_bytes(file.read_bytes()[:20])])
def test_cloud_check_reports_a_damaged_blob_until_an_upload_mends_it(tmp_path, what, damage):
    sim, command = SimDirector(tmp_path), Command(tmp_path, "-n")
    sim.director.deploy(DOCUMENT)
    assert sim.director.scan("demo") == []
    damage(file := file_of(sim, *what))

    for line in (["cloud-check", "--report"], ["-d", "demo", "cloud-check", "--auto"]):
        assert [(row["fault"], row["cid"]) for row in command.json(*line, status=1)] == [("damaged_blob", file.name)]
    sim.director.upload_release(tmp_path / "release")
    assert command.json("cloud-check", "--report") == []


def damage_compiled(sim, name):
    """Gives a package that the sim cloud pretended to compile a real file, and cuts that short."""
    workspace = sim.director._workspace
    [package] = (package for package in workspace.store.artifacts.compiled() if package.name == name)
    (sim.folder / "compiled").write_text("compiled")
    blob = workspace.blobs.add(sim.folder / "compiled")
    workspace.store.artifacts.remove_compiled([package])
    workspace.store.artifacts.add_compiled(package, blob)
    workspace.blobs.path(blob.id).write_text("comp")


def test_a_damaged_package_is_compiled_again_before_a_vm_is_replaced(tmp_path):
    sim = SimDirector(tmp_path)
    sim.director.deploy(DOCUMENT)
    damage_compiled(sim, "engine")
    sim.new_calls()

    assert sim.director.restart("demo").plan.compile == ()
    assert sim.director.recreate("demo").plan.compile == ("engine",)


@pytest.mark.parametrize("has_folder", [True, False])
def test_no_vm_is_deleted_for_a_replacement_whose_package_is_damaged(tmp_path, has_folder):
    sim = SimDirector(tmp_path)
    sim.director.deploy(DOCUMENT)
    damage_compiled(sim, "engine")
    if not has_folder:
        (sim.state / "blobs").rename(tmp_path / "away")
    sim.new_calls()

    with pytest.raises(DirectorError, match="must be compiled again" if has_folder else "missing or empty"):
        sim.director.recreate("demo", "db/0", converge=False)

    assert sim.new_calls("stop", "delete_vm") == []


def test_force_lets_a_release_go_although_one_of_its_files_cannot_be_deleted(tmp_path):
    sim = SimDirector(tmp_path)
    (file := file_of(sim, "job", "web")).unlink()
    file.mkdir()
    delete_release(sim.director._workspace, Operator(), "app", None, force=True)
    assert (sim.director.releases(), [*file.parent.iterdir()]) == ([], [file])


def test_cloud_check_reports_a_damaged_blob_that_no_deployment_uses(tmp_path):
    file_of(SimDirector(tmp_path), "job", "web").unlink()
    [row] = Command(tmp_path).json("cloud-check", "--report", status=1)
    assert row["problem"].startswith("job 'web': its file")

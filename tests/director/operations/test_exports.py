"""`export-release`, and `upload-release --rebase`."""

import tarfile

import pytest
import yaml

from director import Director, DirectorError
from planners.manifests.versions import rebased
from tests.support.serving import release_tarball, stemcell_tarball
from tests.support.sim_director import SimDirector, group, manifest
from tests.support.tarballs import files_in

RELEASE = "app/0+dev.1"


@pytest.fixture
def sim(tmp_path):
    sim = SimDirector(tmp_path)
    sim.director.deploy(manifest(group("web", job="web")))
    sim.new_calls()
    return sim


def export(sim, stemcell="host/1", release=RELEASE, **more):
    return sim.director.export_release("demo", release, stemcell, dir=sim.folder, **more)


def listing_of(path):
    return yaml.safe_load(files_in(path.read_bytes())["release.MF"])


def test_an_export_compiles_what_is_missing_touches_no_instance_and_deploys_elsewhere_with_nothing_compiled(sim):
    history = sim.director.history("demo")

    path = export(sim)

    calls = sim.new_calls()
    assert [call["package"] for call in calls if "package" in call] == ["engine"]
    assert not any(call.get("instance") for call in calls)
    assert (len(sim.cloud.vms()), sim.director.history("demo")) == (1, history)
    assert sim.director.plan(manifest(group("web", job="web"))).is_empty
    with tarfile.open(path) as tar:
        assert tar.getnames()[0] == "release.MF"
    with Director(sim.folder / "other", cloud="sim") as other:
        other.upload_release(path)
        assert other.deploy(manifest(group("db", job="db"), group("web", job="web"))).plan.compile == ()
    assert export(sim).read_bytes() == path.read_bytes()
    assert sim.new_calls("create_vm") == []


def test_an_export_of_one_job_for_another_stemcell_has_its_packages_and_their_dependencies(sim):
    (sim.folder / "stemcell.tgz").write_bytes(stemcell_tarball("image", "jammy", "1.10"))
    sim.director.upload_stemcell(sim.folder / "stemcell.tgz")

    listing = listing_of(export(sim, "jammy/1.10", job="db"))

    assert [job["name"] for job in listing["jobs"]] == ["db"]
    assert [(p["name"], p["stemcell"], p["dependencies"]) for p in listing["compiled_packages"]] == [
        ("base", "jammy/1.10", []),
        ("engine", "jammy/1.10", ["base"]),
    ]


def test_what_the_sim_cloud_exports_is_refused_by_a_real_one(sim):
    with Director(sim.folder / "other", cloud="local") as other:
        with pytest.raises(DirectorError, match="exported from the sim cloud"):
            other.upload_release(export(sim))
        assert other.releases() == []


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"release": "app"}, "'app' is not NAME/VERSION"),
        ({"release": "app/9"}, "has no version '9'"),
        ({"release": "other/1"}, "Release version 'other/1' not found in deployment 'demo' manifest"),
        ({"stemcell": "jammy/1"}, "no stemcell for the OS 'jammy'"),
        ({"job": "wbe"}, "has no job 'wbe'"),
    ],
)
def test_a_faulty_export_leaves_no_trace(sim, changes, says):
    (sim.folder / "other.tar").write_bytes(release_tarball("other", "1", {}))
    sim.director.upload_release(sim.folder / "other.tar")
    tasks = sim.director.tasks()

    with pytest.raises(DirectorError, match=says):
        export(sim, **changes)

    assert (sim.director.tasks(), list(sim.folder.glob("*.tgz"))) == (tasks, [])


def test_a_failed_compilation_leaves_neither_a_tarball_nor_a_vm(sim):
    sim.configure(fail=[{"method": "compile_package"}])

    with pytest.raises(DirectorError, match="engine"):
        export(sim)

    assert (len(sim.cloud.vms()), list(sim.folder.glob("*.tgz"))) == (1, [])
    assert sim.director.plan(manifest(group("web", job="web"))).is_empty


@pytest.mark.parametrize(
    ("version", "stored", "expected"),
    [
        ("3+dev.7", [], "3+dev.1"),
        ("3+dev.7", ["3", "4+dev.2"], "3+dev.1"),
        ("3+dev.1", ["3+dev.9", "3+dev.10", "3.1+dev.20", "3-rc.1+dev.30"], "3+dev.11"),
        ("8.2-dev", ["8.4-dev"], "8+dev.5"),
        ("1+dev.1", ["1+nightly"], "1+nightly.1"),
    ],
)
def test_a_rebased_version_follows_the_newest_of_its_final_version(version, stored, expected):
    assert rebased(version, stored) == expected


def test_a_dev_release_is_rebased_and_a_final_one_is_not(sim):
    for version in ("0+dev.1", "2"):
        (sim.folder / version).write_bytes(release_tarball("app", version, {"other": {"templates": {"a": "b"}}}))

    assert sim.director.upload_release(sim.folder / "0+dev.1", rebase=True).version == "0+dev.2"
    assert sim.director.upload_release(sim.folder / "release", rebase=True).version == "0+dev.3"
    with pytest.raises(DirectorError, match="only a dev version"):
        sim.director.upload_release(sim.folder / "2", rebase=True)

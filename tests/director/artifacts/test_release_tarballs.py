import hashlib
import tarfile

import pytest
import yaml

from director.artifacts.releases import open_release
from planners.domain.catalog import PackageSpec
from planners.errors import DirectorError
from tests.support.environment import ROOT
from tests.support.tarballs import files_in, special, symlink, tarball

SPEC = "name: web\ntemplates: {conf.erb: config/conf}\npackages: [server]\n"
JOB = {"./job.MF": SPEC, "./monit": "", "./templates/conf.erb": "x"}
PACKAGE = {"./packaging": "true"}


def entry(name, data, **more):
    return {"name": name, "version": f"{name}-print", "sha1": hashlib.sha1(data).hexdigest(), **more}


def release(job=JOB, package=PACKAGE, kind="packages", fields=None, members=None, **package_fields):
    job, package = tarball(job), tarball(package)
    manifest = {"name": "app", "jobs": [entry("web", job)], kind: [entry("server", package) | package_fields]}
    text = yaml.safe_dump(manifest | (fields or {})) + "version: 1.10\n"
    contents = {"release.MF": text, "jobs/web.tgz": job, f"{kind}/server.tgz": package} | (members or {})
    return tarball({name: content for name, content in contents.items() if content is not None})


def without(members, name):
    return {key: content for key, content in members.items() if key != name}


@pytest.fixture
def upload(tmp_path):
    def upload(data):
        (tmp_path / "app.tgz").write_bytes(data)
        return open_release("app.tgz", tmp_path / "scratch", base=tmp_path)

    return upload


def test_a_tarball_of_the_bosh_cli_gives_its_jobs_and_packages(tmp_path):
    opened = open_release(str(ROOT / "tests/conformance/data/releases/app-1.tgz"), tmp_path)

    assert (str(opened.release), opened.commit_hash, opened.uncommitted_changes) == ("app/1", "non-git", False)
    assert opened.release.jobs["web"].properties["port"] == 8080
    assert opened.release.packages["server"].dependencies == ("runtime",)
    assert "templates/conf.erb" in files_in(opened.jobs["web"].read_bytes())
    assert set(files_in(opened.packages["server"].read_bytes())) == {"packaging", "server/VERSION"}


def test_the_version_stays_as_typed(upload):
    assert upload(release()).release.version == "1.10"


def test_a_package_that_the_cli_left_out_is_still_in_the_release(upload):
    opened = upload(release(members={"packages/server.tgz": None}))
    assert opened.release.packages == {"server": PackageSpec("server", "server-print")}
    assert opened.packages == {}


def test_a_compiled_release_has_no_sources(upload):
    opened = upload(release(kind="compiled_packages", stemcell="ubuntu-jammy/1.10"))
    [compiled] = opened.compiled
    assert (compiled.name, compiled.platform) == ("server", "ubuntu-jammy/1.10")
    assert files_in(compiled.path.read_bytes()) == {"packaging": b"true"}
    assert not opened.release.packages["server"].has_source
    assert opened.packages == {}


def test_a_package_may_hold_a_symlink_that_points_outside(upload):
    assert "server" in upload(release(package={"./ruby": symlink("/var/vcap/packages/ruby")})).packages


FAULTS = {
    "not a tarball": (b"name: app", "ReleaseInvalidArchive", "app.tgz is not a gzipped tar"),
    "no manifest": (release(members={"release.MF": None}), "ReleaseManifestNotFound", "no release.MF"),
    "manifest is a symlink": (
        release(members={"release.MF": symlink("../x")}),
        "ReleaseManifestNotFound",
        "no release",
    ),
    "manifest is a list": (release(members={"release.MF": "[]"}), "ValidationInvalidType", "must hold a mapping"),
    "jobs is text": (release(fields={"jobs": "web"}), "ValidationInvalidType", "release.MF:1: 'jobs' must be a list"),
    "no name": (release(fields={"name": None}), "ValidationMissingField", "'name' is missing"),
    "name is a path": (release(name="../server"), "ValidationInvalidType", "'name' must be a word"),
    "no job archive": (release(members={"jobs/web.tgz": None}), "ReleaseInvalidArchive", "jobs/web.tgz is missing"),
    "altered job": (release(members={"jobs/web.tgz": b"x"}), "ReleaseSha1DoesNotMatch", "jobs/web.tgz does not match"),
    "altered package": (release(sha1="sha256:" + "0" * 64), "ReleaseSha1DoesNotMatch", "server.tgz does not match"),
    "no spec": (release(without(JOB, "./job.MF")), "JobMissingManifest", "no job.MF"),
    "no monit": (release(without(JOB, "./monit")), "JobMissingMonit", "'web' has no monit"),
    "no template": (release(without(JOB, "./templates/conf.erb")), "JobMissingTemplateFile", "templates/conf.erb"),
    "misnamed job": (release(JOB | {"./job.MF": "name: db"}), "JobInvalidArchive", "is named 'db'"),
    "unknown package": (release(fields={"packages": []}), "JobMissingPackage", "needs the package 'server'"),
    "unknown dependency": (release(dependencies=["base"]), "ReleaseInvalidPackage", "needs the package 'base'"),
    "cycle": (release(dependencies=["server"]), "ReleaseInvalidPackage", "cycle: server -> server"),
    "no platform": (release(kind="compiled_packages", stemcell="jammy"), "ValidationInvalidType", "OS/VERSION"),
    "escape": (release(members={"../x": "x"}), "ReleaseInvalidArchive", "escapes its folder"),
    "escape in a job": (release(JOB | {"../x": "x"}), "JobInvalidArchive", "web.tgz is refused"),
    "escape by a destination": (
        release(JOB | {"./job.MF": SPEC.replace("config/", "../")}),
        "JobInvalidArchive",
        "../conf",
    ),
    "escape in a package": (
        release(package={"out": symlink(".."), "out/x": "x"}),
        "PackageInvalidArchive",
        "server.tgz is refused",
    ),
    "device in a compiled package": (
        release(package={"disk": special(tarfile.BLKTYPE)}, kind="compiled_packages", stemcell="a/1"),
        "PackageInvalidArchive",
        "server.tgz is refused",
    ),
}


@pytest.mark.parametrize("case", FAULTS)
def test_a_faulty_release_is_refused_with_its_cause(upload, case):
    data, name, cause = FAULTS[case]
    with pytest.raises(DirectorError) as raised:
        upload(data)
    assert raised.value.name == name
    assert cause in str(raised.value)

import hashlib
import os
import subprocess

import pytest

from director.artifacts.archives import extract, list_folder
from director.artifacts.releases import open_release
from planners.errors import DirectorError
from tests.support.environment import ROOT, require_program
from tests.support.tarballs import files_in, tarball

RELEASES = ROOT / "tests/conformance/data/releases"
SOURCES = ["src/lib/a.c", "src/lib/.hidden", "src/lib/deep/b.c", "src/lib/deep/b.h", "src/top.c", "blobs/lib/big.tgz"]
LOCAL_BLOBSTORE = "name: app\nblobstore: {provider: local, options: {blobstore_path: store}}"
VENDORED = tarball({"./packaging": "true"})
VENDORED_DIGEST = f"sha256:{hashlib.sha256(VENDORED).hexdigest()}"


class Folder:
    def __init__(self, tmp_path):
        self.root, self.scratch = tmp_path / "release", tmp_path / "scratch"
        self.write({"config/final.yml": "name: app", "packages/lib/packaging": "true"} | {x: x for x in SOURCES})
        self.write({"jobs/web/spec": "name: web\ntemplates: {a.erb: a}", "jobs/web/monit": ""})
        self.write({"jobs/web/templates/a.erb": "a"})
        self.package("files: [lib/**/*]")

    def write(self, files):
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(content.encode() if isinstance(content, str) else content)

    def package(self, text):
        self.write({"packages/lib/spec": f"name: lib\n{text}"})

    def vendor(self):
        index = f"builds: {{abc: {{blobstore_id: id-1, sha1: '{VENDORED_DIGEST}'}}}}"
        self.write(
            {"packages/go/spec.lock": "name: go\nfingerprint: abc", ".final_builds/packages/go/index.yml": index}
        )

    def open(self):
        return open_release(str(self.root), self.scratch)

    def packed(self, name="lib"):
        return files_in(self.open().packages[name].read_bytes())

    def fingerprint(self):
        return self.open().release.packages["lib"].fingerprint


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "release/home"))
    return Folder(tmp_path)


@pytest.mark.parametrize("name", ["app-1", "app-2"])
def test_a_folder_gives_the_fingerprints_and_files_of_the_bosh_cli(tmp_path, name):
    theirs = open_release(f"{name}.tgz", tmp_path, base=RELEASES)
    ours = open_release(f"file://src/{name}", tmp_path, base=RELEASES)

    assert (ours.release.name, ours.release.version) == ("app", "")
    assert (ours.release.jobs, ours.release.packages) == (theirs.release.jobs, theirs.release.packages)
    for built, expected in ((ours.jobs, theirs.jobs), (ours.packages, theirs.packages)):
        assert {name: files_in(path.read_bytes()) for name, path in built.items()} == {
            name: files_in(path.read_bytes()) for name, path in expected.items()
        }


def test_a_build_is_reproducible_and_leaves_the_folder_alone(folder):
    before = list_folder(folder.root)
    first = folder.open()
    expected = first.packages["lib"].read_bytes(), first.jobs["web"].read_bytes()
    for path in before.values():
        os.utime(path, (1, 1))
    (folder.root / "src/lib/a.c").chmod(0o600)

    second = folder.open()

    assert (second.packages["lib"].read_bytes(), second.jobs["web"].read_bytes()) == expected
    assert second.release == first.release
    assert list_folder(folder.root) == before


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("files: []", ""),
        ("files: [lib/*]", "lib/a.c lib/.hidden lib/big.tgz"),
        ("files: ['**/*.c']", "top.c lib/a.c lib/deep/b.c"),
        ("files: [lib/deep/**, ./top.c]", "lib/deep/b.c lib/deep/b.h top.c"),
        ("files: ['lib/{a,deep/b}.?']", "lib/a.c lib/deep/b.c lib/deep/b.h"),
        ("files: ['l*/deep/b.[^c]']", "lib/deep/b.h"),
        ("files: [lib/**/*]\nexcluded_files: ['**/*.c', lib/.*, none/*]", "lib/deep/b.h lib/big.tgz"),
    ],
)
def test_patterns_choose_from_src_and_blobs(folder, spec, expected):
    folder.package(spec)
    assert set(folder.packed()) == {"packaging", *expected.split()}


def test_src_wins_over_blobs(folder):
    folder.write({"blobs/lib/a.c": "blob"})
    assert folder.packed()["lib/a.c"] == b"src/lib/a.c"


def test_content_mode_symlinks_and_dependencies_each_change_the_fingerprint(folder):
    folder.write({"packages/base/spec": "name: base", "packages/base/packaging": ""})
    seen = [folder.fingerprint()]
    for change in (
        lambda: folder.write({"src/lib/a.c": "new"}),
        lambda: (folder.root / "src/lib/a.c").chmod(0o755),
        lambda: (folder.root / "src/lib/link").symlink_to("nowhere"),
        lambda: folder.package("files: [lib/**/*]\ndependencies: [base]"),
    ):
        change()
        seen.append(folder.fingerprint())
    (folder.root / "packages/lib/packaging").chmod(0o755)
    assert len(set(seen)) == 5
    assert folder.fingerprint() == seen[-1]


def test_symlinks_are_kept_in_packages_and_followed_in_jobs(folder, tmp_path):
    (folder.root / "src/lib/door").symlink_to("deep")
    (folder.root / "jobs/web/templates/a.erb").unlink()
    (folder.root / "jobs/web/templates/a.erb").symlink_to("../../../src/top.c")

    opened = folder.open()
    extract(opened.packages["lib"], tmp_path / "out")

    assert str((tmp_path / "out/lib/door").readlink()) == "deep"
    assert files_in(opened.jobs["web"].read_bytes())["templates/a.erb"] == b"src/top.c"


def test_pre_packaging_runs_on_a_copy_and_only_when_the_archive_is_needed(folder, tmp_path):
    script = f'touch "{tmp_path}/ran"; rm lib/a.c; cp "$RELEASE_DIR/src/top.c" "$BUILD_DIR/made"'
    folder.write({"packages/lib/pre_packaging": script})
    folder.package("files: [lib/a.c]")

    assert "lib" in folder.open().packages
    assert not (tmp_path / "ran").exists()
    assert folder.packed() == {"packaging": b"true", "made": b"src/top.c"}
    assert (folder.root / "src/lib/a.c").exists()


def test_a_failing_pre_packaging_shows_its_output(folder):
    folder.write({"packages/lib/pre_packaging": "echo no compiler >&2; exit 3"})
    with pytest.raises(DirectorError, match=r"'lib' failed with status 3\n  \| no compiler"):
        folder.packed()


def test_files_edited_after_fingerprinting_are_not_packed_under_the_old_fingerprint(folder):
    opened = folder.open()
    folder.write({"src/lib/a.c": "edited"})
    with pytest.raises(DirectorError, match="changed during this run"):
        opened.packages["lib"]


def test_a_blob_that_is_not_synced_comes_from_a_local_blobstore_or_is_named(folder):
    folder.write({"config/blobs.yml": f"lib/jdk.tgz: {{object_id: id-2, sha: '{VENDORED_DIGEST}'}}"})
    with pytest.raises(DirectorError, match=r"blobs.yml:1: the blob 'lib/jdk.tgz' is not in blobs/\n.*sync-blobs"):
        folder.open()

    folder.write({"config/final.yml": LOCAL_BLOBSTORE, "store/id-2": VENDORED})
    assert folder.packed()["lib/jdk.tgz"] == VENDORED


@pytest.mark.parametrize("place", ["store/id-1", f"home/.bosh/cache/{VENDORED_DIGEST}"], ids=["store", "cache"])
def test_a_vendored_package_is_found_on_this_machine_or_is_named(folder, place):
    folder.vendor()
    folder.write({"config/final.yml": LOCAL_BLOBSTORE})
    with pytest.raises(DirectorError, match="vendored package 'go' is neither"):
        folder.open()

    folder.write({place: VENDORED})
    assert folder.open().release.packages["go"].fingerprint == "abc"
    assert folder.packed("go") == {"packaging": b"true"}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"packages/lib/spec": "name: lib\nfiles: [lib]"}, "spec:2: no file in src/ or blobs/ matches 'lib'"),
        ({"packages/lib/spec": "name: lib\nfiles: [../config/*]"}, "no file in src/ or blobs/ matches"),
        ({"packages/lib/spec": "name: lib\nfiles: ['*']", "src/packaging": ""}, "a file named 'packaging'"),
        ({"packages/lib/spec": "name: other"}, "is named 'other'"),
        ({"packages/new/spec": "name: new"}, "has no packaging file"),
        ({"jobs/new/monit": ""}, "has no spec file"),
        ({"jobs/new/spec": "name: new"}, "has no monit file"),
        ({"jobs/web/spec": "name: web\ntemplates: {b.erb: b}"}, "has no file 'templates/b.erb'"),
        ({"jobs/web/spec": "name: web\npackages: [libs]"}, "did you mean 'lib'"),
        ({"config/final.yml": ""}, "'name' is missing"),
    ],
)
def test_a_faulty_folder_is_refused_with_its_cause(folder, files, cause):
    folder.write(files)
    with pytest.raises(DirectorError) as raised:
        folder.open()
    assert cause in str(raised.value)


def test_another_kind_of_folder_is_not_taken_for_a_release(tmp_path):
    with pytest.raises(DirectorError, match="is not a release folder"):
        open_release(str(tmp_path), tmp_path)


def test_the_commit_and_uncommitted_changes_are_recorded(folder):
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        return subprocess.check_output([require_program("git"), *identity, *arguments], cwd=folder.root, text=True)

    def state():
        opened = folder.open()
        return opened.commit_hash, opened.uncommitted_changes

    git("init", "-q")
    assert state() == ("empty", True)
    git("add", ".")
    git("commit", "-qm", "Start")
    assert state() == (git("rev-parse", "HEAD")[:7], False)

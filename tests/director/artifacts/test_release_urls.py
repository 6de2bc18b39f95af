"""When and how the `url` of a manifest's release is read."""

import hashlib
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from director import Director, DirectorError, Operator
from tests.support.environment import require_program
from tests.support.serving import release_tarball, stemcell_tarball
from tests.support.sim_director import group, manifest, write_release
from tests.support.tarballs import files_in, tarball

NODE = {"node": {"templates": {"config/file": "text"}, "packages": ["base"]}}
LOCAL = {"provider": "local", "options": {"blobstore_path": "store"}}


@pytest.fixture
def director(tmp_path):
    with Director(tmp_path / "state", cloud="sim") as director:
        yield director


def using(url, version, **keys):
    return manifest(group("a"), releases=[{"name": "app", "version": version, "url": url}], **keys)


def release_files(version):
    files = files_in(release_tarball("app", version, NODE, {"base": []}))
    return yaml.safe_load(files.pop("release.MF")), files


def repository(folder, blobstore=LOCAL, versions=("1", "2")):
    """Commits a release folder with these final releases, whose blobs are in its `store/`. Returns its URL."""
    require_program("git")
    files = {"config/final.yml": yaml.safe_dump({"name": "app", "blobstore": blobstore}).encode()}
    about, archives = release_files("0")
    for version in versions:
        files[f"releases/app/app-{version}.yml"] = yaml.safe_dump(about | {"version": version}).encode()
    for kind in ("jobs", "packages"):
        [entry] = about[kind]
        index = {"builds": {entry["fingerprint"]: {"blobstore_id": kind, "sha1": entry["sha1"]}}}
        files[f".final_builds/{kind}/{entry['name']}/index.yml"] = yaml.safe_dump(index).encode()
        files[f"store/{kind}"] = archives[f"{kind}/{entry['name']}.tgz"]
    write_release(folder)
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    for command in (["init"], ["add", "."], ["-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-mone"]):
        subprocess.run(["git", *command], cwd=folder, check=True, capture_output=True)
    return f"git+file://{folder}"


@pytest.mark.parametrize(("version", "stored"), [("1", "1"), ("latest", "2"), ("create", "0+dev.1")])
def test_a_git_url_gives_the_release_that_the_version_names(director, tmp_path, version, stored):
    director.deploy(using(repository(tmp_path / "repo"), version))

    assert [release.version for release in director.releases()] == [stored]


def test_an_upload_from_git_takes_the_newest_final_release_or_builds_one(director, tmp_path):
    assert director.upload_release(repository(tmp_path / "final")).version == "2"
    assert director.upload_release(repository(tmp_path / "young", versions=())).version == "0+dev.1"


def test_the_archives_of_a_final_release_come_from_its_bucket_and_are_checked(director, tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "repo")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        options = {"bucket_name": "store", "host": "127.0.0.1", "port": server.server_port, "use_ssl": False}
        document = using(repository(tmp_path / "repo", {"provider": "s3", "options": options}), "1")

        assert director.plan(document).changes
        (tmp_path / "repo/store/jobs").write_text("other")
        with pytest.raises(DirectorError) as raised:
            director.plan(document)
        server.shutdown()

    assert raised.value.name == "ReleaseSha1DoesNotMatch"


def test_what_git_does_not_have_is_named(director, tmp_path):
    with pytest.raises(DirectorError, match="has no final release app/3"):
        director.plan(using(repository(tmp_path / "repo"), "3"))
    with pytest.raises(DirectorError, match=r"cannot clone git\+file://.*/nothing: fatal"):
        director.plan(using(f"git+file://{tmp_path}/nothing", "1"))


def test_nothing_is_cloned_for_a_remote_operator(tmp_path):
    url, remote = repository(tmp_path / "repo"), Director(tmp_path / "s", operator=Operator(reads_files=False))

    with pytest.raises(DirectorError, match="has not been uploaded"):
        remote.plan(using(url, "1"))
    with pytest.raises(DirectorError, match="a remote operator cannot"):
        remote.upload_release(url)


def compiled_for(os):
    about, files = release_files("1")
    files["compiled_packages/base.tgz"] = built = tarball({"built": os})
    [package] = about.pop("packages")
    about["compiled_packages"] = [package | {"stemcell": f"{os}/1", "sha1": hashlib.sha1(built).hexdigest()}]
    del files["packages/base.tgz"]
    return tarball({"release.MF": yaml.safe_dump(about), **files})


@pytest.mark.parametrize("is_source", [False, True])
def test_a_url_is_read_only_when_the_stored_release_cannot_serve(director, tmp_path, is_source):
    def on(os, file):
        (tmp_path / "stemcell.tgz").write_bytes(stemcell_tarball(os, os))
        director.upload_stemcell(tmp_path / "stemcell.tgz")
        return using(f"file://{tmp_path}/{file}", "1", stemcells=[{"alias": "default", "os": os, "version": "1"}])

    (tmp_path / "old.tgz").write_bytes(compiled_for("old"))
    (tmp_path / "new.tgz").write_bytes(
        release_tarball("app", "1", NODE, {"base": []}) if is_source else compiled_for("new")
    )
    director.deploy(on("old", "old.tgz"))

    with pytest.raises(DirectorError, match="not compiled for new/1"):
        director.plan(on("new", "old.tgz"))
    assert len(director.deploy(on("new", "new.tgz")).plan.builds) == is_source
    assert director.plan(on("new", "absent.tgz")).is_empty


def test_the_stored_manifest_means_the_deployed_release_in_any_folder(director, tmp_path):
    write_release(tmp_path / "home/release")
    (tmp_path / "home/m.yml").write_text(yaml.safe_dump(using("file://release", "create")))
    director.deploy(tmp_path / "home/m.yml")
    (elsewhere := tmp_path / "m.yml").write_text(director.manifest("demo"))

    plan = director.plan(elsewhere)

    assert plan.is_empty
    assert "the deployed release app/0+dev.1 is used" in plan.warnings[0]
    with pytest.raises(DirectorError, match="there is no file or folder"):
        director.plan(using("file://misspelt", "create"))

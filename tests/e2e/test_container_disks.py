"""Named disks and their snapshots on container VMs."""

import subprocess

import yaml

from director import Director
from director.clouds.container import user_namespace
from director.clouds.local.defaults import DEFAULT_CLOUD_CONFIG
from tests.support.container_vms import needs_containers, require_containers
from tests.support.disks import DISK_TYPES, named
from tests.support.serving import release_tarball

pytestmark = needs_containers


def test_named_disks_keep_their_files_through_a_resize_a_recreate_and_a_restore(tmp_path):
    require_containers()
    (tmp_path / "app.tgz").write_bytes(release_tarball("app", "1", {"node": {"templates": {"file": "text"}}}, {}))

    def sh(command):
        line = director.ssh_command("demo", "db/0", f"cd /var/vcap/instance/disks && {command}")
        return subprocess.check_output(line, text=True, input="").split()

    with Director(tmp_path / ".director", cloud="container") as director:
        try:
            director.upload_release(tmp_path / "app.tgz")
            director.update_settings({"snapshots": {"enabled": True}})
            config = yaml.safe_load(DEFAULT_CLOUD_CONFIG.replace("127.1", "10.24"))
            director.update_cloud_config(config | {"disk_types": DISK_TYPES})
            director.deploy(named(data="small", log="small"))
            sh("echo first >data/file && echo line >log/file && chown vcap data/file && chmod 600 data/file")

            director.deploy(named(data="large", log="small", cache="small"), recreate=True)
            assert sh("ls && cat data/file log/file") == ["cache", "data", "log", "first", "line"]

            sh("echo second | tee data/file log/file")
            [snapshot] = (each for each in director.snapshots() if each.disk_name == "data")
            director.restore_snapshot("demo", snapshot.cid)
            assert sh("cat data/file log/file && stat -c '%U %a' data/file") == ["first", "second", "vcap", "600"]

            director.deploy(named(data="large"))
            assert sh("ls") == ["data"]
            director.rollback("demo")
            assert sh("cat data/file log/file") == ["first", "second"]
        finally:
            director.delete_deployment("demo", force=True)
            director.clean_up(all=True)
            left = director.snapshots(), director.orphaned_disks()
            user_namespace.remove(tmp_path / ".director/container")
    assert left == ([], [])

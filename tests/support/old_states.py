"""A state with one of everything, kept for each format. `python -m tests.support.old_states` writes the current one.

A file that has been released is never written again: every later version must open it as it is.
"""

import json
import time
from contextlib import chdir, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from director import DirectorError, Operator
from director.artifacts.archives import pack
from director.clouds.local.defaults import DEFAULT_CLOUD_CONFIG
from models.migrations import current_format
from tests.support.command_line import Command
from tests.support.crashes import dies_at
from tests.support.environment import ROOT
from tests.support.sim_director import SimDirector, group, manifest

FOLDER = ROOT / "tests/models/formats"
LISTINGS = [
    *(["instances"], ["deployments"], ["disks", "--orphaned"], ["releases"], ["stemcells"], ["configs"], ["events"]),
    *(["tasks"], ["wait-conditions"], ["-d", "demo", "history"], ["-d", "demo", "variables", "secret"]),
    *(["-d", "demo", "manifest"], ["-d", "demo", "outputs"], ["-d", "demo", "errands"]),
]


def _demo(databases, greeting):
    shared = [{"name": "db", "release": "app", "provides": {"db": {"shared": True}}}]
    return manifest(
        group("db", databases, jobs=shared, persistent_disk=10, azs=["z1", "z2"]),
        group("web", 3, "web", {"greeting": f"{greeting} ((secret))"}, update={"vm_strategy": "create-swap-delete"}),
        group("check", job="check", lifecycle="errand"),
        variables=[{"name": "secret", "type": "password"}],
        wait_conditions=[{"name": "approved", "timeout": 1}],
        deployments=[{"name": "inner", "manifest": manifest(group("node"))}],
        outputs={"databases": "((instance_groups.db.ips))"},
    )


def _fill(folder):
    sim = SimDirector(folder, operator=Operator(name="operator"))
    director = sim.director
    director.update_cloud_config(DEFAULT_CLOUD_CONFIG)
    director.update_config("runtime", {"tags": {"team": "blue"}})
    director.upload_stemcell(ROOT / "tests/conformance/data/stemcells/ubuntu-jammy-1.1.tgz")
    with suppress(DirectorError):
        director.deploy(_demo(2, "héllo"))
    director.signal("demo", "approved", reason="looks right", data={"ticket": 7})
    director.deploy(_demo(2, "héllo"))
    director.deploy(_demo(1, "hi"))
    director.recreate("demo", "web/0")
    director.run_errand("demo", "check")
    director.stop("demo", "web/1", hard=True)
    director.ignore("demo", "web/2")

    director.deploy(manifest(group("db", persistent_disk=10), name="cut-short"))
    resized = manifest(group("db", persistent_disk=20), name="cut-short")
    (folder / "cut-short.json").write_text(json.dumps(resized))
    director.close()
    assert dies_at(50, lambda: sim.another(Operator(name="operator"), lease=3).deploy(resized))
    time.sleep(3)  # On any other machine the dead run counts as alive until then.
    assert len(sim.cloud.disks()) == 4, "it should die in the middle of the migration"

    director.plan(manifest(group("web"), name="saved"), out=folder / "saved.plan")
    director.backup(folder / "backup.tgz")
    director.close()


if __name__ == "__main__":
    with TemporaryDirectory() as name, chdir(name), patch("platform.node", lambda: "host"):
        _fill(Path(name))
        listings = [[arguments, Command(Path(name)).json(*arguments)] for arguments in LISTINGS]
        Path("listings.json").write_text(json.dumps(listings))
        pack(Path(name), FOLDER / f"{current_format()}.tgz")

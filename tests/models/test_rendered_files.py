"""A long file that many instances have is stored once."""

import os

from models import tables
from models.store import StateFolder
from tests.support.sim_director import SimDirector, group, manifest, write_release


def test_a_shared_file_is_stored_once_and_goes_with_its_last_user(tmp_path):
    sim = SimDirector(tmp_path)
    release = write_release(tmp_path / "release")
    (release / "jobs/node/monit").write_text("# {{ spec.index }}")
    sim.director.upload_release(release)
    store = StateFolder(sim.state).open()

    def stored_bytes():
        return sum(len(sealed) for (sealed,) in store.database.rows(tables.Document.select(tables.Document.sealed)))

    for _ in range(2):
        long = os.urandom(50_000).hex()
        sim.director.deploy(manifest(group("web", 8, properties={"greeting": long}), update={"max_in_flight": 8}))
        assert stored_bytes() < 150_000, "once among the properties, and once as a file"

    for instance in store.deployments.get("demo").instances:
        files = store.deployments.rendered_files("demo", *instance.applied.rendered)
        assert files == {"config/file": long, "monit": f"# {instance.index}"}
    sim.director.recreate("demo", "web/1", converge=False)
    sim.director.delete_deployment("demo")
    assert stored_bytes() == 0

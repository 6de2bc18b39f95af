"""A director on the sim cloud that has imported a BOSH director, whose VMs and disks that cloud then has."""

import json
import shutil
from contextlib import closing

from director import Director
from director.clouds.sim import SimRecords
from director.clouds.sim.journal import Journal
from director.clouds.sim.store import DiskUse
from tests.support.environment import require_program, require_shared


def shared_state(name):
    """The folder of a state that BOSH wrote, and the keywords of `Director.import_bosh` for it."""
    folder = require_shared(f"bosh-states/{name}")
    files = {"source": "director.sql.gz", "blobstore": "blobstore.tgz", "settings": "settings.json"}
    files |= {"credentials": "variables.json"} if (folder / "variables.json").exists() else {}
    return folder, {keyword: folder / file for keyword, file in files.items()}


class AdoptedDirector:
    def __init__(self, folder, keywords, cloud, database=None):
        """`cloud` has the form of the shared states' `cloud.json`. Without it the cloud is as the import leaves it."""
        require_program("ruby")
        self.state, self.database = folder / ".director", database
        self.director = Director(self.state, database=database, cloud="sim")
        self.result = self.director.import_bosh(**keywords)
        self.cloud = SimRecords(self.state / "sim")
        if cloud is None:
            return
        shutil.rmtree(self.state / "sim")
        with closing(Journal(self.state / "sim")) as journal:
            journal.run(lambda store: _add(store, cloud))
            for vm in cloud["vms"]:
                ready_at, spec = 0 if vm["job_state"] == "running" else None, json.dumps(_kept(vm["apply_spec"] or {}))
                journal.run(
                    lambda s, cid=vm["cid"], at=ready_at, spec=spec: s.update_vm(s.vm(cid), ready_at=at, spec=spec)
                )

    def instances(self, deployment="demo"):
        return {instance.name: instance for instance in self.director.instances(deployment)}


def touched(plan):
    return {change.name: change.action.value for change in plan.changes}


def _kept(spec):
    return spec if "templates" in spec.get("job", {}) else {}


def _add(store, cloud):
    for stemcell in cloud["stemcells"]:
        store.add_stemcell(stemcell["cid"])
    for vm in cloud["vms"]:
        spec = vm["apply_spec"] or {}
        ips = [network["ip"] for network in vm["networks"].values() if network["type"] != "dynamic"]
        name = f"{spec.get('job', {}).get('name')}/{spec.get('index')}"
        store.add_vm(vm["cid"], vm["agent_id"], spec.get("deployment"), name, ips)
    mounted = {cid for vm in cloud["vms"] for cid in vm["mounted_disks"]}
    for disk in cloud["disks"]:
        store.add_disk(disk["cid"], disk["size"], f"data of {disk['cid']}", None)
        if vm := disk["attached_to"]:
            store.update_disk(disk["cid"], vm=vm, use=DiskUse.MOUNTED if disk["cid"] in mounted else DiskUse.ADDED)

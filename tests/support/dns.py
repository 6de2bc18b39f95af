"""A director on the sim cloud with BOSH DNS turned on, and what its agents and jobs were given."""

import json

from director import Options
from director.clouds.local.defaults import DEFAULT_CLOUD_CONFIG
from director.workspace import Workspace
from planners.documents import load
from tests.support.sim_director import JOBS, SimDirector, group, write_release

ON = {"local_dns": {"enabled": True, "use_dns_addresses": True}}
NAMING = {
    "consumes": [{"name": "db", "type": "db"}],
    "template": "{{ link('db').address }} {{ link('db').address(azs=['z3', 'z2'], status='healthy') }}",
}
DNS_JOBS = JOBS | {"naming": NAMING, "self": {"template": "{{ spec.address }}"}, "bosh-dns": {"template": ""}}


def with_dynamic_network():
    config = load(DEFAULT_CLOUD_CONFIG, "cloud config")
    config["networks"].append({"name": "dhcp", "type": "dynamic", "subnets": [{"azs": ["z1", "z2"]}]})
    return config


def job_group(name, job, instances=1, *, more=None, **keys):
    """A group with one job that has these keys, beside a DNS server."""
    jobs = [{"name": job, "release": "app", **keys}, {"name": "bosh-dns", "release": "app"}]
    return group(name, instances, jobs=jobs, **(more or {}))


class DnsDirector(SimDirector):
    def __init__(self, folder, database=None, settings=ON, operator=None, **options):
        super().__init__(folder, database, operator, **options)
        self.director.upload_release(write_release(folder / "with-dns", DNS_JOBS))
        self.director.update_cloud_config(with_dynamic_network())
        self.director.update_settings(settings)
        self.workspace = Workspace(self.state, database, "sim", Options(**options))

    def instances(self, deployment="demo"):
        return {instance.name: instance for instance in self.workspace.store.deployments.get(deployment).instances}

    def file(self, instance, path="config/file", deployment="demo"):
        """A rendered file of the instance's first job."""
        digest = self.instances(deployment)[instance].applied.rendered[0]
        return self.workspace.store.deployments.rendered_files(deployment, digest).get(path)

    def document(self, call):
        return json.loads((self.state / "blobs" / call["blob"]).read_text())

    def held(self):
        """The records that each living VM was last sent, by `DEPLOYMENT/GROUP/INDEX`."""
        last = {call["vm"]: call for call in self.cloud.calls() if call["method"] == "sync_dns"}
        return {
            f"{name}/{instance.name}": self.document(last[instance.vm.cid]) if instance.vm.cid in last else None
            for name in self.workspace.store.deployments.stamps()
            for instance in self.instances(name).values()
            if instance.vm
        }

    def rows(self):
        """The rows of the records, which every VM must have in the same version, by `DEPLOYMENT/GROUP/INDEX`."""
        first, *others = self.held().values()
        assert all(other == first for other in others)
        return rows_of(first)


def rows_of(document):
    rows = (dict(zip(document["record_keys"], info, strict=True)) for info in document["record_infos"])
    return {f"{row['deployment']}/{row['instance_group']}/{row['instance_index']}": row for row in rows}

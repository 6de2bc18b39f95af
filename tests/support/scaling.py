"""A web group that scales behind a load balancer, on the sim cloud."""

import json
from contextlib import closing

from director import Operator, Options
from director.operations.scaling import apply_policy
from director.workspace import Workspace
from tests.support.sim_director import JOBS, SimDirector, group, write_release

_LISTING = "{{ link('backend').instances | map(attribute='address') | list | tojson }}"
BACKEND = {"name": "backend", "type": "backend"}
SCALING_JOBS = JOBS | {
    "server": {
        "packages": ["base"],
        "provides": [BACKEND | {"properties": ["port"]}],
        "properties": {"port": {"default": 80}},
        "template": "{{ p('port') }}",
    },
    "balancer": {"consumes": [BACKEND], "template": _LISTING + "\n{{ link('backend').p('port') }}"},
    "peer": {"provides": [BACKEND], "consumes": [BACKEND], "template": _LISTING},
    "lister": {"properties": {"members": {}}, "template": "{{ p('members') | tojson }}"},
}
POLICIES = [{"name": "up", "change": 1}, {"name": "down", "change": -1}, {"name": "double", "change": "100%"}]


def web(instances=2, job="server", scaling=None, shared=False, **more):
    made = group("web", instances, job, scaling={"min": 1, "max": 5, "policies": POLICIES} | (scaling or {}), **more)
    made["jobs"][0] |= {"provides": {"backend": {"shared": True}}} if shared else {}
    return made


def balancer(provider=None, **more):
    """`provider` is another deployment to take the link from."""
    made = group("lb", 1, "balancer", **more)
    made["jobs"][0] |= {"consumes": {"backend": {"from": "backend", "deployment": provider}}} if provider else {}
    return made


def lister(members):
    return group("lb", 1, "lister", {"members": members})


class Shop(SimDirector):
    def __init__(self, folder, database=None, **options):
        super().__init__(folder, database, **options)
        self.director.upload_release(write_release(folder / "scaling-release", SCALING_JOBS))

    def workspace(self):
        return closing(Workspace(self.state, self.database, None, Options()))

    def addresses(self, deployment="demo"):
        return [i.ips["default"] for i in self.instances(deployment).values() if i.group == "web"]

    def file_of(self, name="lb/0", deployment="demo"):
        """The text that was last applied to an instance."""
        with self.workspace() as workspace:
            deployments = workspace.store.deployments
            [instance] = (each for each in deployments.get(deployment).instances if each.name == name)
            [text] = filter(None, deployments.rendered_files(deployment, instance.applied.rendered[0]).values())
            return text

    def backends(self, name="lb/0", deployment="demo"):
        return json.loads(self.file_of(name, deployment).splitlines()[0])

    def touches(self):
        """What has been done to instances since this was last asked, in order."""
        calls = self.new_calls("start", "delete_vm")
        return [f"{call['method']} {call['instance']}" for call in calls if "instance" in call]

    def apply_policy(self, name, deployment="demo", task=None):
        """As a server's worker does."""
        with self.workspace() as workspace:
            apply_policy(workspace, Operator(task=task), deployment, "web", name)

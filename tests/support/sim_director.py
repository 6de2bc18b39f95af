"""A director on the sim cloud, with a small release that needs no Ruby, and manifests for it."""

import yaml

from director import Director, Operator, Options
from director.clouds.sim import SimRecords

JOBS = {
    "node": {"properties": {"greeting": {"default": "hello"}}, "template": "{{ p('greeting') }}"},
    "db": {
        "packages": ["engine"],
        "provides": [{"name": "db", "type": "db", "properties": ["port"]}],
        "properties": {"port": {"default": 5432}},
        "template": "{{ spec.ip }}:{{ p('port') }}",
    },
    "web": {
        "packages": ["base"],
        "consumes": [{"name": "db", "type": "db", "optional": True}],
        "properties": {"greeting": {"default": "hello"}},
        "template": "{{ p('greeting') }}{% for db in if_link('db') %}"
        "{{ db.instances | map(attribute='address') | list }}{% endfor %}",
    },
    "check": {"template": "true", "destination": "bin/run"},
}
PACKAGES = {"base": [], "engine": ["base"]}


def write_release(folder, jobs=JOBS, packages=PACKAGES, name="app"):
    """Each job is its spec, with the text of its one `template` and optionally that file's `destination`."""
    files = {"config/final.yml": f"name: {name}"}
    for job, fields in jobs.items():
        spec = {key: value for key, value in fields.items() if key not in ("template", "destination")}
        spec |= {"name": job, "templates": {"file.j2": fields.get("destination", "config/file")}}
        files[f"jobs/{job}/spec"] = yaml.safe_dump(spec)
        files |= {f"jobs/{job}/monit": "", f"jobs/{job}/templates/file.j2": fields["template"]}
    for package, dependencies in packages.items():
        files[f"packages/{package}/spec"] = yaml.safe_dump({"name": package, "dependencies": dependencies, "files": []})
        files[f"packages/{package}/packaging"] = "true"
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    return folder


def group(name, instances=1, job="node", properties=None, **more):
    """For the default cloud config: AZs z1 to z3, and the networks `default` and `signalling`."""
    return {
        "name": name,
        "instances": instances,
        "azs": ["z1"],
        "vm_type": "default",
        "stemcell": "default",
        "networks": [{"name": "default"}],
        "jobs": [{"name": job, "release": "app", "properties": properties or {}}],
        **more,
    }


def manifest(*groups, name="demo", update=None, **more):
    return {
        "name": name,
        "releases": [{"name": "app", "version": "latest"}],
        "stemcells": [{"alias": "default", "os": "host", "version": "latest"}],
        "update": {"canaries": 1, "max_in_flight": 1, "canary_watch_time": "0-2000", "update_watch_time": "0-2000"}
        | (update or {}),
        "instance_groups": list(groups),
        **more,
    }


class SimDirector:
    def __init__(self, folder, database=None, operator=None, **options):
        self.folder = folder
        self.state = folder / ".director"
        self.database = database
        self.director = self.another(operator, **options)
        self.cloud = SimRecords(self.state / "sim")
        self.director.upload_release(write_release(folder / "release"))
        self._seen = 0

    def another(self, operator=None, **options):
        """A further `Director` on the same state."""
        settings = {"options": Options(**options), "operator": operator or Operator()}
        return Director(self.state, database=self.database, cloud="sim", **settings)

    @property
    def flags(self):
        """For a command on the same state."""
        return ["--database", self.database] if self.database else []

    def configure(self, **config):
        """Write the sim cloud's `latency` and `fail`; without arguments, heal it."""
        (self.state / "sim").mkdir(exist_ok=True)
        (self.state / "sim/config.yml").write_text(yaml.safe_dump(config))

    def new_calls(self, *methods):
        """The cloud's calls since this was last asked, of these methods or of all."""
        calls = self.cloud.calls()
        new, self._seen = calls[self._seen :], len(calls)
        return [call for call in new if not methods or call["method"] in methods]

    def instances(self, deployment="demo"):
        return {instance.name: instance for instance in self.director.instances(deployment)}

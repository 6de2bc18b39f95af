"""A small manifest, cloud config and catalog for the tests of `planners.manifests`."""

from dataclasses import dataclass, field

import pytest

from planners.codes import Code
from planners.domain.catalog import PackageSpec, Release, Stemcell
from planners.errors import DirectorError, ProblemCollector
from planners.manifests.binding import bind
from planners.manifests.job_specs import read_job_spec
from planners.manifests.sources import Configs, choose_release, choose_stemcell

JAMMY = Stemcell("jammy-image", "ubuntu-jammy", "1.1")
NOBLE = Stemcell("noble-image", "ubuntu-noble", "1.1")


def release(name, version, *specs, packages=None):
    jobs = {spec["name"]: read_job_spec(spec, spec["name"]) for spec in specs}
    return Release(name, version, jobs, {key: PackageSpec(key, value) for key, value in (packages or {}).items()})


APP = release(
    "app",
    "1",
    {
        "name": "node",
        "packages": ["runtime"],
        "properties": {"port": {"default": 80}, "tls.ca": None, "tls.on": {"default": False}, "labels": {}},
    },
    {
        "name": "db",
        "properties": {"port": {"default": 5432}},
        "provides": [{"name": "db", "type": "sql", "properties": ["port"]}],
    },
    {"name": "web", "consumes": [{"name": "store", "type": "sql", "optional": True}]},
    {"name": "proxy", "consumes": [{"name": "backend", "type": "sql"}]},
    packages={"runtime": "r1"},
)
TOOLS = release(
    "tools",
    "2",
    {"name": "logger", "properties": {"level": {"default": "info"}}},
    {"name": "shell", "packages": ["runtime"]},
    packages={"runtime": "r2"},
)


@dataclass
class Uploads:
    releases: tuple = (APP, TOOLS)
    stemcells: tuple = (JAMMY, NOBLE)
    shared: dict = field(default_factory=dict)
    offline = False

    def release(self, ref):
        return choose_release(ref, self.releases)

    def stemcell(self, ref):
        return choose_stemcell(ref, self.stemcells)

    def shared_links(self, deployment):
        if deployment not in self.shared:
            raise DirectorError(Code.DeploymentNotFound, f"there is no deployment {deployment!r}")
        return self.shared[deployment]


class Offline:
    offline = True

    def __init__(self, release=lambda ref: None):
        self.release = release

    def stemcell(self, ref):
        return Stemcell(ref.name or ref.os, ref.os or ref.name, ref.version)

    def shared_links(self, deployment):
        return None


def job(name, release="app", **keys):
    return {"name": name, "release": release, **keys}


def group(name="a", *jobs, **keys):
    """A key given as None is left out, here and in the builders below."""
    usual = {"instances": 1, "azs": ["z1"], "vm_type": "small", "stemcell": "default", "networks": [{"name": "net"}]}
    return _given({"name": name, "jobs": list(jobs or [job("node")]), **usual, **keys})


def manifest(*groups, **keys):
    usual = {
        "name": "d",
        "releases": [{"name": "app", "version": "1"}, {"name": "tools", "version": "2"}],
        "stemcells": [{"alias": "default", "os": "ubuntu-jammy", "version": "1.1"}],
        "update": {"canaries": 1, "max_in_flight": 2, "canary_watch_time": "1-9", "update_watch_time": 5},
        "instance_groups": list(groups or [group()]),
    }
    return _given(usual | keys)


def subnet(number=1, **keys):
    usual = {"range": f"10.0.{number}.0/24", "gateway": f"10.0.{number}.1", "az": f"z{number}"}
    return _given({**usual, "static": [f"10.0.{number}.200 - 10.0.{number}.220"], **keys})


def cloud(*more_networks, **keys):
    usual = {
        "azs": [{"name": "z1", "cloud_properties": {"zone": 1}}, {"name": "z2"}],
        "vm_types": [{"name": "small", "cloud_properties": {"cpus": 1}}],
        "disk_types": [{"name": "ssd", "disk_size": 1024, "cloud_properties": {"kind": "ssd"}}],
        "networks": [{"name": "net", "subnets": [subnet(1), subnet(2)]}, *more_networks],
        "compilation": {"workers": 2, "network": "net", "az": "z1", "vm_type": "small"},
    }
    return _given(usual | keys)


def bound(document, *clouds, runtime=(), cpi=(), catalog=None, problems=None):
    configs = Configs(clouds or (cloud(),), tuple(runtime), tuple(cpi))
    return bind(document, configs, catalog or Uploads(), problems or ProblemCollector())


def errors(*arguments, **options):
    with pytest.raises(DirectorError) as caught:
        bound(*arguments, **options)
    return caught.value.problems


def codes(*arguments, **options):
    return [problem.code.name for problem in errors(*arguments, **options)]


def warnings(*arguments, **options):
    problems = ProblemCollector()
    bound(*arguments, **options, problems=problems)
    return problems.warnings


def _given(keys):
    return {key: value for key, value in keys.items() if value is not None}

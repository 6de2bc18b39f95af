"""Deployments on the sim cloud that consume each other's links, and changes to all of them."""

import yaml

from director.clouds.local.defaults import DEFAULT_CLOUD_CONFIG
from tests.support.serving import stemcell_tarball
from tests.support.sim_director import group, manifest


def database(name="db", instances=1, port=5432, **more):
    job = {"name": "db", "release": "app", "properties": {"port": port}, "provides": {"db": {"shared": True}}}
    return manifest(group("db", instances, jobs=[job], **more), name=name)


def consumer(name="app", provider="db", **more):
    job = {"name": "web", "release": "app", "consumes": {"db": {"from": "db", "deployment": provider}}}
    return manifest(group("web", jobs=[job], **more), name=name)


def cloud_config(**vm_types):
    """The built-in cloud config, with the cloud properties of some VM types set."""
    config = yaml.safe_load(DEFAULT_CLOUD_CONFIG)
    kept = [each for each in config["vm_types"] if each["name"] not in vm_types]
    changed = [{"name": name, "cloud_properties": value} for name, value in vm_types.items() if value is not None]
    return config | {"vm_types": [*kept, *changed]}


def addon(director, *deployments, **properties):
    jobs = [{"name": "node", "release": "app", "properties": properties}]
    addons = [{"name": "extra", "jobs": jobs, "include": {"deployments": list(deployments)}}]
    return {"releases": [{"name": "app", "version": director.releases()[0].version}], "addons": addons}


def on_linux(document, version="latest"):
    return document | {"stemcells": [{"alias": "default", "os": "linux", "version": version}]}


def stemcell(folder, version):
    path = folder / f"stemcell-{version}.tgz"
    path.write_bytes(stemcell_tarball("small", "linux", version))
    return path


def behind(director):
    """The causes of each deployment that is behind."""
    return {one.deployment: [reason.cause for reason in one.reasons] for one in director.status() if one.reasons}

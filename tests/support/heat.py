"""Small HOT templates, and what they are translated into."""

import pytest
import yaml

from director import Director, Sources, import_heat
from planners.codes import Code
from planners.documents import load
from planners.documents.tree import plain
from planners.errors import DirectorError, Location
from planners.heat import translate


def hot(resources=None, version="wallaby", **sections):
    """A template's text. `outputs` maps each name straight to its value."""
    outputs = {name: {"value": value} for name, value in sections.pop("outputs", {}).items()}
    document = {"heat_template_version": version, **sections, "resources": resources or {}, "outputs": outputs}
    return yaml.safe_dump(document, sort_keys=False)


def resource(type, depends_on=None, **properties):
    return {"type": type, "properties": properties} | ({"depends_on": depends_on} if depends_on else {})


def server(script=None, params=None, **properties):
    if script is not None:
        properties["user_data"] = {"str_replace": {"template": f"#!/bin/sh\n{script}", "params": params or {}}}
    return resource("OS::Nova::Server", **{"flavor": "small", "image": "jammy", **properties})


def group_of(member, count=2, **properties):
    return resource("OS::Heat::ResourceGroup", count=count, resource_def=member, **properties)


def ref(name):
    return {"get_resource": name}


def attr(*path):
    return {"get_attr": list(path)}


def param(*path):
    return {"get_param": list(path) if path[1:] else path[0]}


class Translated:
    """The translation of the template `top.yaml`, among other `files`. It touches no disk."""

    def __init__(self, template, files=None, **arguments):
        files = {"top.yaml": template, **(files or {})}

        def read(path):
            if path not in files:
                raise DirectorError(Code.FileUnreadable, "cannot read the file", at=Location(path))
            return files[path] if isinstance(files[path], bytes) else files[path].encode()

        result = translate("top.yaml", "demo", read, **arguments)
        self.files, self.variables, self.warnings = result.files, result.variables, "\n".join(result.warnings)
        self.manifest, self.cloud = (
            plain(load(self.files[name], name)) for name in ("manifest.yml", "cloud-config.yml")
        )
        self.groups = {group["name"]: group for group in self.manifest["instance_groups"]}
        self.outputs = self.manifest.get("outputs")


def refusal(template, files=None, **arguments):
    with pytest.raises(DirectorError) as caught:
        Translated(template, files, **arguments)
    return caught.value


class Imported:
    """A template that has been imported into a folder, with a director on the sim cloud, where no script runs."""

    def __init__(self, folder, template, files=None, values=None, **arguments):
        if isinstance(template, str):
            for name, text in {"top.yaml": template, **(files or {})}.items():
                (folder / name).write_text(text)
            template = folder / "top.yaml"
        self.result = import_heat(template, name="demo", out=folder / "out", **arguments)
        self.director = Director(folder / "state", cloud="sim")
        self._inputs = {"cloud_config": folder / "out/cloud-config.yml", "sources": Sources(values=values or {})}
        self.manifest = folder / "out/manifest.yml"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.director.close()

    def plan(self):
        return self.director.plan(self.manifest, **self._inputs)

    def deploy(self):
        return self.director.deploy(self.manifest, **self._inputs)

    def rendered(self, instance, path="bin/user-data"):
        files = self.director.render(self.manifest, instance, **self._inputs).files
        return files[f"{instance.partition('/')[0]}/{path}"]

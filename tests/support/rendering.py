"""Renders templates given as text, on a small group with one link."""

from itertools import count

import pytest

from director.templates.renderer import TemplateRenderer
from planners.domain.catalog import JobSpec
from planners.domain.rendering import RenderRequest
from planners.errors import DirectorError
from tests.support.tarballs import tarball

SECRET = "hunter2"
PROPERTIES = {
    "port": 8080,
    "debug": False,
    "banner": None,
    "password": SECRET,
    "tls": {"ciphers": ["b", "a"], "method": "auto", "keys": 2},
}
DB = {
    "address": "db.internal",
    "properties": {"port": 5432, "admin": {"password": SECRET}},
    "instances": [
        {"name": "db", "id": "d1", "index": 1, "az": "z2", "address": "127.0.1.1", "bootstrap": False},
        {"name": "db", "id": "d0", "index": 0, "address": "127.0.1.0", "bootstrap": True, "properties": {"rank": 1}},
    ],
}
SHARED = {
    "deployment": "shop",
    "name": "front",
    "properties": PROPERTIES,
    "links": {"db": DB, "peers": {"instances": [], "properties": {}}},
    "wait_handles": {"dns-ready": {"url": "http://127.0.0.1/w", "curl_cli": "curl -X POST"}},
}


def instance(index):
    ip = f"127.0.0.{index + 2}"
    return {"id": f"i{index}", "index": index, "az": None, "ip": ip, "networks": {"my-net": {"ip": ip}}}


class Workbench:
    def __init__(self, folder):
        self.renderer = TemplateRenderer(lambda job: folder / job.fingerprint)
        self._folder = folder
        self._fingerprints = map(str, count())

    def request(self, templates, monit="", instances=1, **shared):
        """Each template's destination is its name without the extension."""
        destinations = {name: name.partition(".")[0] for name in templates}
        job = JobSpec("web", next(self._fingerprints), destinations, properties=dict.fromkeys(PROPERTIES))
        files = {f"./templates/{name}": text for name, text in templates.items()}
        (self._folder / job.fingerprint).write_bytes(tarball({"./monit": monit, **files}))
        return RenderRequest(job, SHARED | shared, [instance(index) for index in range(instances)])

    def files(self, templates, **options):
        [digests] = self.renderer([self.request(templates, **options)])
        return [self.renderer.files[digest] for digest in digests]

    def texts(self, name, source, **options):
        return [files[name.partition(".")[0]] for files in self.files({name: source}, **options)]

    def error(self, templates, **options):
        with pytest.raises(DirectorError) as raised:
            self.files(templates, **options)
        return raised.value

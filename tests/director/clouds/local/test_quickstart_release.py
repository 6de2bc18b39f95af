import socket
from http.client import HTTPConnection

import pytest

from director.artifacts.releases import open_release
from director.templates.renderer import TemplateRenderer
from planners.domain.rendering import RenderRequest
from tests.support.environment import ROOT
from tests.support.local_vms import in_both_modes

pytestmark = pytest.mark.slow

GREETING = 'Grüße, "$USER"'


@pytest.fixture
def install(host, tmp_path):
    """Compiles the release on a VM that is then deleted, and gives a function that starts its jobs on another."""
    opened = open_release(str(ROOT / "fixtures/quickstart/release"), tmp_path)
    compiler, compiled = host.vm(), {}
    for package in opened.release.closure(("services",)):
        dependencies = {name: compiled[name] for name in package.dependencies}
        compiled[package.name] = compiler.compile(
            package.name, opened.packages[package.name].read_bytes(), dependencies
        )
    host.call("delete_vm", compiler.cid)

    def start(vm, names, properties, links=None):
        instance = {"index": 0, "az": "z1", "ip": vm.ip}
        templates = {}
        with TemplateRenderer(lambda job: opened.jobs[job.name]) as render:
            for job in (opened.release.jobs[name] for name in names):
                shared = {"name": names[0], "properties": {**job.properties, **properties}, "links": links}
                [[digest]] = render([RenderRequest(job, shared, [instance])])
                templates |= {f"{job.name}/{path}": text for path, text in render.files[digest].items()}
        return vm.start(templates, packages={"services": compiled["services"]})

    return start


def http(vm, method, path, body=None):
    connection = HTTPConnection(vm.ip, 8080, timeout=10)
    connection.request(method, path, body)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


@in_both_modes
def test_a_value_put_through_web_is_kept_on_the_stores_disk(host, install):
    store, web, disk = host.vm(), host.vm(), host.disk()
    store.attach(disk)
    link = {"store": {"instances": [{"address": store.ip}], "properties": {"port": 7070}}}
    assert install(store, ["store"], {}) == "running"
    assert install(web, ["web", "smoke-test"], {"greeting": GREETING}, link) == "running"
    store.send("run_script", "post-start", {})
    web.send("run_script", "post-start", {})

    assert http(web, "GET", "/") == (200, f"{GREETING} from web/0 in z1\n")
    assert http(web, "PUT", "/values/colour", "blue")[0] == 200
    assert http(web, "GET", "/values/colour") == (200, "blue")
    assert http(web, "GET", "/values/missing")[0] == http(web, "PUT", "/values/../x", "")[0] == 404
    assert (host.root / "disks" / disk / "data/values/colour").read_text() == "blue"
    assert web.send("run_errand", "smoke-test")["exit_code"] == 0
    assert web.send("drain", "shutdown", {}) == 0

    store.send("stop")
    assert http(web, "GET", "/values/colour")[0] == 503
    assert web.send("run_errand", "smoke-test")["exit_code"] == 1


def test_a_busy_port_fails_the_job_and_is_named_in_its_log(host, install):
    vm = host.vm()
    with socket.create_server((vm.ip, 7070)):
        assert install(vm, ["store"], {}) == "failing"
    assert f"cannot listen on {vm.ip}:7070: Address already in use" in vm.logs()["store/store.start.stderr.log"]

"""Plants secrets of every origin, makes jobs, templates and the CPI repeat them, and looks for them everywhere.

Left out are only the commands whose purpose is to show a value or a document: `manifest`, the configs, `outputs`,
`variables NAME`, `--no-redact`, and the files that `logs` fetches. An errand's output loses only credentials.
"""

import base64
import json
import re

import pytest
import yaml

from director.server.routes import ENDPOINTS
from tests.support.command_line import Command
from tests.support.config_servers import SECRET, credhub
from tests.support.cpi_clouds import cpi_rig, group, manifest
from tests.support.serving import release_tarball, serving

PLANTED = {name: f"planted-{name}-q7Zx" for name in ("given", "written", "outside", "replaced", "set", "settings")}
VARIABLES = [
    {"name": "password", "type": "password"},
    {"name": "ca", "type": "certificate", "options": {"is_ca": True, "common_name": "ca"}},
]
TELLING = {
    "properties": {"text": {}, "generated": {}, "admin_password": {}, "fails": {"default": "never"}},
    "templates": {
        "bin/run": "#!/bin/sh\ncat <<'END'\nsaw {{ p('generated') }} {{ p('admin_password') }}\nEND\n",
        "bin/pre-start": "#!/bin/sh\ncat <<'END' >&2\nsaw {{ p('text') }} {{ p('admin_password') }}\nEND\n"
        "{{ p(p('text')) if p('fails') == 'rendering' }}[ {{ p('fails') }} != starting ]\n",
    },
}
DOCUMENTS = re.compile(r"configs|^/deployments/\{deployment\}$|/logs$|^/resources")
LISTINGS = "deployments", "instances", "vms", "variables", "certificates", "history", "events", "tasks", "settings"


def telling(text, fails="never", variables=VARIABLES, **more):
    properties = {"text": text, "admin_password": PLANTED["written"], "fails": fails}
    properties["generated"] = [f"(({variable['name']}))" for variable in variables if variable["type"] == "password"]
    job = {"name": "telling", "release": "telling", "properties": properties}
    document = manifest(group("app", env={"note": text}, **more) | {"jobs": [job]})
    return document | {"releases": [{"name": "telling", "version": "1"}], "variables": variables}


class Witness:
    """Runs commands, and keeps all that they say."""

    def __init__(self, command):
        self.command, self.said = command, []

    def __call__(self, *arguments, status=0):
        outcome = self.command(*arguments, status=status)
        self.said.append(outcome.out + outcome.err)
        return self.said[-1]

    def with_file(self, verb, document, *flags, status=0):
        (self.command.folder / "document.yml").write_text(yaml.safe_dump(document))
        return self(verb, "document.yml", *flags, status=status)


@pytest.fixture
def rig(tmp_path):
    with cpi_rig(tmp_path) as rig:
        rig.state = tmp_path / ".director"
        with rig.director() as director:
            rig.prepare(director)
        yield rig


def test_no_planted_secret_is_in_any_output_log_event_or_plan(rig, tmp_path):
    addresses = "--nats-address", rig.options.nats_address, "--blob-address", rig.options.blob_address
    run = Witness(Command(tmp_path, "-n", "-d", "demo", *addresses))
    (tmp_path / "release.tgz").write_bytes(release_tarball("telling", "1", {"telling": TELLING}))
    run("upload-release", "release.tgz")
    settings = {"name": "main", "agent": {"env": {"bosh": {"password": PLANTED["settings"]}}}}
    run.with_file("update-settings", settings)
    given = "-v", f"given={PLANTED['given']}"

    # With the director's own store.
    run.with_file("import-variables", {"by_hand": PLANTED["set"]})
    text = "((password)) ((given)) ((by_hand)) ((ca.private_key))"
    assert "saw <redacted>" in run.with_file("deploy", telling(text, "starting"), *given, status=1)
    run.with_file("deploy", telling(text), *given)
    with rig.director() as director:
        generated = director.variables("demo")

    with credhub() as outside:
        run.with_file("update-settings", settings | outside.settings)
        outside.set("/main/demo/outside", PLANTED["replaced"])
        variables = [*VARIABLES, {"name": "made_there", "type": "password"}]
        text += " ((outside)) ((made_there))"
        run.with_file("plan", telling(text, variables=variables), *given, "--out", "saved.json")
        run("apply", "saved.json")
        assert "saw ['<redacted>', '<redacted>'] <redacted>" in run("run-errand", "telling")
        outside.set("/main/demo/outside", PLANTED["outside"])
        own = [*PLANTED.values(), generated["password"], *outside.versions("/main/demo/made_there")]
        secrets = [*own, SECRET, *generated["ca"]["private_key"].splitlines()[1:-2]]

        def fail_in_every_way(deploy):
            assert "telling" in deploy(telling(text, "rendering", variables))
            assert "instances" in deploy(telling(text, variables=variables, instances="((outside))"))
            rig.cloud.stage_fault("create_vm", error=("VMCreationFailed", f"refused {' '.join(own)}", False))
            assert "refused <redacted>" in deploy(telling(f"{text} again", variables=variables))
            assert "saw <redacted>" in deploy(telling(text, "starting", variables))
            outside.stand_in.fault = lambda method, request: (500, {"error": "down"})
            assert "HTTP Code '500'" in deploy(telling(text, variables=variables))
            outside.stand_in.fault = lambda method, request: False

        fail_in_every_way(lambda document: run.with_file("deploy", document, *given, status=1))
        for form in ((), ("--json",)):
            run.with_file("plan", telling(text, variables=variables), *given, *form)
            run("history", "--diff", *form)
            for listing in LISTINGS:
                run(listing, *form)

        with serving(run.command) as server:
            admin = server.admin
            text = text.replace("((given))", "")
            fail_in_every_way(lambda document: json.dumps(admin.deploy(document, "error").events))
            admin.deploy(telling(text, variables=variables))
            run.said.append(admin.send_yaml("/deployments/demo/diff", telling("other", variables=variables)).text)
            for endpoint in (each for each in ENDPOINTS if each.method == "GET" and not DOCUMENTS.search(each.path)):
                path = re.sub(r"\{.*?\}", "1", endpoint.path.replace("{deployment}", "demo"))
                run.said.append(admin.get(path).text)
            for task in admin.json("/tasks", verbose=2):
                for kind in ("event", "debug", "cpi", "result"):
                    run.said.append(admin.get(f"/tasks/{task['id']}/output", params={"type": kind}).text)
            run.said.append(server.daemon.log)
        secrets += outside.uaa.tokens

    files = [tmp_path / "saved.json", *(path for path in (rig.state / "tasks").rglob("*") if path.is_file())]
    everything = "\n".join([*run.said, *(path.read_text(errors="replace") for path in files)])
    forms = {form: secret for secret in secrets for form in (secret, base64.b64encode(secret.encode()).decode())}
    assert [line[:300] for line in everything.splitlines() if any(form in line for form in forms)] == []

"""The records and names that real BOSH directors wrote, worked out again from their manifests and numbers."""

import gzip
import json
import re
import tarfile
from dataclasses import replace

import pytest

from director.templates.renderer import TemplateRenderer
from planners import plan_deploy, state_after
from planners.dns.records import deployment_records, records_document
from planners.domain.catalog import Stemcell
from planners.domain.dns import DeploymentDns, DnsIds
from planners.domain.rendering import RenderRequest
from planners.domain.specs import VmSpec
from planners.domain.state import DeploymentRecord, DeploymentState, Instance, State
from planners.domain.vms import Vm
from planners.instances.instance_specs import template_view
from tests.support.environment import require_program, require_shared

_COPY = re.compile(r"^COPY public\.(\w+) \((.*?)\) FROM stdin;\n(.*?)^\\\.$", re.MULTILINE | re.DOTALL)
STATES = ["simple", "simple-282.0.9", "estate", "troubled"]


class Bosh:
    """A BOSH director's database, and the plan of each of its deployments."""

    def __init__(self, name, scratch):
        self.folder, self.scratch = require_shared("bosh-states") / name, scratch
        dump = gzip.decompress((self.folder / "director.sql.gz").read_bytes()).decode()
        self.tables = {table: rows_of(columns, lines) for table, columns, lines in _COPY.findall(dump)}
        with tarfile.open(self.folder / "blobstore.tgz") as blobs:
            blobs.extractall(scratch / "blobs", filter="data")
        self.ids = DnsIds(self.numbers("azs"), self.numbers("networks"), 1000, 1000)
        self.plans, state = {}, State(dns_ids=self.ids)
        for row in sorted(self.tables["deployments"], key=lambda row: int(row["id"])):
            stored = self.stored(row)
            state = replace(state, deployments={**state.deployments, stored.name: stored})
            self.plans[stored.name] = self.plan(row, state)
            state = state_after(self.plans[stored.name])

    def where(self, table, **wanted):
        return [row for row in self.tables[table] if wanted.items() <= row.items()]

    def numbers(self, kind, **wanted):
        return {row["name"]: int(row["id"]) for row in self.where(f"local_dns_encoded_{kind}", **wanted)}

    def stored(self, deployment):
        own = {"deployment_id": deployment["id"]}
        numbers = (self.numbers("groups", type=kind, **own) for kind in ("instance-group", "link"))
        record = DeploymentRecord(deployment["name"], dns=DeploymentDns("bosh", True, *numbers))
        return DeploymentState(record, tuple(map(self.instance, self.where("instances", compilation="f", **own))))

    def instance(self, row):
        addresses = self.where("ip_addresses", instance_id=row["id"])
        reserved = {a["network_name"]: a["address_str"].partition("/")[0] for a in addresses if "/" in a["address_str"]}
        place = row["job"], int(row["index"]), row["availability_zone"], row["bootstrap"] == "t"
        return Instance(row["uuid"], *place, reserved=reserved, dns_id=int(row["id"]))

    def plan(self, deployment, state):
        """Plans the manifest that BOSH was sent last, with the jobs of the newest releases."""
        specs, name = self.scratch / "specs", deployment["name"]
        self.archives = {}
        for job in sorted(self.tables["templates"], key=lambda row: int(row["id"])):
            [release] = self.where("releases", id=job["release_id"])
            self.archives[job["name"]] = self.scratch / "blobs" / job["blobstore_id"]
            (folder := specs / release["name"] / "jobs" / job["name"]).mkdir(parents=True, exist_ok=True)
            (folder / "spec").write_text(job["spec_json"])
        failed, configs = self.folder / f"manifests/{name}.failed.yml", self.folder / "configs"
        settings = json.loads((self.folder / "settings.json").read_text())
        return plan_deploy(
            failed if failed.exists() else self.folder / f"manifests/{name}.yml",
            cloud_config=[path for path in sorted(configs.glob("cloud.*")) if ".id" not in path.name],
            runtime_config=sorted(configs.glob("runtime.*")),
            settings={key: settings[key] for key in ("dns", "local_dns")},
            release_specs=specs,
            state=state,
        )

    def running(self, plan):
        """The deployment as its plan leaves it, with the instances and the VMs that BOSH has."""
        instances = []
        for instance in plan.before.deployments[plan.deployment].instances:
            [row] = self.where("instances", uuid=instance.id)
            for vm in self.where("vms", instance_id=row["id"], active="t"):
                networks = json.loads(vm["network_spec_json"])
                ips = {name: network["ip"] for name, network in networks.items()}
                instance = replace(instance, vm=Vm(vm["agent_id"], VmSpec(Stemcell("", "", ""), {}, {}, networks), ips))
            has_run = "configuration_hash" in (row["spec_json"] or "")
            instances.append(replace(instance, applied=plan[instance.name].spec if has_run else None))
        return DeploymentState(plan.root.record, tuple(instances))


def rows_of(columns, lines):
    return [dict(zip(columns.split(", "), map(value_of, line.split("\t")), strict=True)) for line in lines.splitlines()]


def value_of(field):
    return None if field == r"\N" else field.encode().decode("unicode_escape")


@pytest.fixture(scope="module", params=STATES)
def bosh(request, tmp_path_factory):
    return Bosh(request.param, tmp_path_factory.mktemp("bosh"))


def test_the_records_are_those_that_bosh_wrote(bosh):
    wanted = json.loads((bosh.folder / "records.json").read_text())
    agents, column = {vm["agent_id"] for vm in bosh.tables["vms"]}, wanted["record_keys"].index("agent_id")
    for info in wanted["record_infos"]:  # BOSH goes on listing the agent of a VM that is gone.
        info[column] = info[column] if info[column] in agents else None

    parts = [deployment_records(bosh.running(plan), bosh.ids) for plan in bosh.plans.values()]
    document = records_document(parts, wanted["version"], include_index=False)

    assert [plan.dns_ids for plan in bosh.plans.values()] == [None] * len(parts)
    for key in ("records", "record_infos"):
        assert sorted(document.pop(key)) == sorted(wanted.pop(key))
    assert json.dumps(document) == json.dumps(wanted)


@pytest.mark.slow
def test_the_names_in_rendered_files_are_those_that_bosh_wrote(bosh):
    require_program("ruby")
    vms = json.loads((bosh.folder / "cloud.json").read_text())["vms"]
    wanted = {vm["apply_spec"]["id"]: vm["rendered_files"] for vm in vms if vm.get("rendered_files")}
    compared = 0

    with TemplateRenderer(lambda job: bosh.archives[job.name]) as render:
        for name, plan in bosh.plans.items():
            for change in (change for change in plan.changes if change.spec and change.instance.id in wanted):
                view = template_view(name, change.instance, change.spec)
                for job in change.spec.software.jobs:
                    [[digest]] = render([RenderRequest(job.spec, job.context, [view])])
                    ours, theirs = render.files[digest], wanted[change.instance.id]
                    assert ours.get(".bosh/links.json", "[]\n") == theirs[f"{job.name}/.bosh/links.json"]
                    for path in ours:
                        assert names_in(ours[path]) == names_in(theirs[f"{job.name}/{path}"])
                        compared += len(names_in(ours[path]))

    assert compared


def names_in(text):
    return sorted(re.findall(r"[\w.-]+\.bosh\b", text))

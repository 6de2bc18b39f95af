"""A small BOSH director's database and blobs, made up row by row, for tests that cannot count on the shared states."""

import json
from collections import defaultdict
from hashlib import sha1
from ipaddress import ip_address
from uuid import UUID

import yaml

from director.bosh_state.schema import COLUMNS
from tests.support.tarballs import tarball

DIRECTOR_UUID = "0b05b05b-0000-4000-8000-000000000001"
MIGRATIONS = ["20110209010747_initial.rb", "20210902232124_add_blobstore_and_nats_shas_to_vms.rb"]
WHEN = "2026-01-02 03:04:05.5"
SETTINGS = {"name": "old", "local_dns": {"enabled": True}}
CLOUD_CONFIG = {
    "azs": [{"name": "z1", "cloud_properties": {"zone": "a"}}],
    "vm_types": [{"name": "small", "cloud_properties": {"cpus": 1}}],
    "networks": [{"name": "net", "subnets": [{"az": "z1", "range": "10.0.0.0/16", "gateway": "10.0.0.1"}]}],
    "compilation": {"workers": 1, "network": "net", "az": "z1", "vm_type": "small"},
}
UPDATE = {"canaries": 1, "max_in_flight": 1, "canary_watch_time": "0-2000", "update_watch_time": "0-2000"}
JOBS = {
    "store": (
        {"provides": [{"name": "db", "type": "db"}], "packages": ["engine"], "properties": {"word": {}}},
        "<%= p('word') %> at <%= spec.ip %>",
    ),
    "client": ({"consumes": [{"name": "db", "type": "db"}]}, "<%= link('db').instances.map(&:address).join(' ') %>"),
}
_ESCAPES = str.maketrans({"\\": r"\\", "\n": r"\n", "\t": r"\t", "\r": r"\r"})
_TYPES = {"": "text", "n": "bigint", "b": "boolean", "j": "text", "t": "timestamp"}


class BoshDatabase:
    """A director with the release `app`. Each `deployment` has a group `store` with disks, and a `client` of it."""

    def __init__(self):
        self.tables, self.blobs, self.settings = defaultdict(list), {}, dict(SETTINGS)
        self.tables["schema_migrations"] = [{"filename": name} for name in MIGRATIONS]
        self.add("director_attributes", name="uuid", value=DIRECTOR_UUID)
        self.add("configs", name="default", type="cloud", content=yaml.safe_dump(CLOUD_CONFIG), created_at=WHEN)
        self.add("stemcells", name="tiny", version="1", cid="stemcell-1", operating_system="linux", api_version=3)
        self.add("local_dns_encoded_azs", name="z1")
        self.add("local_dns_encoded_networks", name="net")
        self.add("local_dns_blobs", version=41)
        self.add("releases", name="app")
        self.add("release_versions", version="1", release_id=1, commit_hash="abc")
        for name, (spec, template) in JOBS.items():
            spec = {"name": name, "templates": {"file.erb": "config/file"}, **spec}
            blob = self.blob(tarball({"job.MF": yaml.safe_dump(spec), "monit": "", "templates/file.erb": template}))
            job = self.add("templates", name=name, version=f"{name}-1", release_id=1, **blob)
            self.add("release_versions_templates", release_version_id=1, template_id=job["id"])
        self.add("packages", name="engine", version="e1", release_id=1, dependency_set_json=[], **self.blob(b"source"))
        self.add("packages_release_versions", release_version_id=1, package_id=1)
        platform = {"stemcell_os": "linux", "stemcell_version": "1"}
        self.add("compiled_packages", package_id=1, build=1, dependency_key=[], **platform, **self.blob(b"built"))

    def add(self, table, **row):
        self.tables[table].append({"id": len(self.tables[table]) + 1, **row})
        return self.tables[table][-1]

    def blob(self, content):
        self.blobs[blob_id := f"blob-{len(self.blobs):04}"] = content
        return {"blobstore_id": blob_id, "sha1": sha1(content).hexdigest()}

    def instance(self, name):
        """The row of the last deployment's `GROUP/INDEX`."""
        return next(row for row in reversed(self.tables["instances"]) if f"{row['job']}/{row['index']}" == name)

    def deployment(self, name="demo", stores=3, word="hello", written=None):
        """Adds a deployment as a successful deploy leaves it, and returns its manifest. `written` stands for `word`."""
        properties = {"word": written or word}
        manifest = {
            "name": name,
            "releases": [{"name": "app", "version": "1"}],
            "stemcells": [{"alias": "default", "os": "linux", "version": "1"}],
            "update": UPDATE,
            "instance_groups": [_group("store", stores, properties, persistent_disk=64), _group("client", 1, {})],
        }
        text = yaml.safe_dump(manifest)
        own = {"deployment_id": self.add("deployments", name=name, manifest=text, manifest_text=text)["id"]}
        self.add("deployments_configs", config_id=1, **own)
        self.add("deployments_release_versions", release_version_id=1, **own)
        self.add("deployments_stemcells", stemcell_id=1, **own)
        self.add("variable_sets", deployed_successfully=True, **own)
        for group, kind in (("store", "instance-group"), ("client", "instance-group"), ("db-db", "link")):
            number = self.add("local_dns_encoded_groups", name=group, type=kind, **own)["id"]
        links_file = json.dumps([{"name": "db", "type": "db", "group": str(number)}], indent=2) + "\n"
        members = [self._instance(name, "store", index, properties, word, links_file) for index in range(stores)]
        members.sort(key=lambda member: (not member["bootstrap"], member["id"]))
        self._instance(name, "client", 0, {}, " ".join(member["address"] for member in members), "[]\n")
        self._link(name, members, own)
        return manifest

    def _instance(self, deployment, group, index, properties, text, links_file):
        number, has_data = len(self.tables["instances"]) + 1, group == "store"
        uuid, ip = str(UUID(int=2**120 - number, version=4)), str(ip_address("10.0.0.1") + number)
        network = {"type": "manual", "ip": ip, "netmask": "255.255.0.0", "gateway": "10.0.0.1", "cloud_properties": {}}
        text = f"{text} at {ip}" if has_data else text
        built = {
            "name": "engine",
            "version": "e1.1",
            "blobstore_id": self.tables["compiled_packages"][0]["blobstore_id"],
        }
        place = {"id": uuid, "name": group, "index": index, "bootstrap": index == 0, "az": "z1", "address": ip}
        spec = place | {
            "deployment": deployment,
            "job": {"name": group, "templates": [{"name": group, "version": f"{group}-1"}]},
            "lifecycle": "service",
            "networks": {"net": network | {"default": ["dns", "gateway"]}},
            "stemcell": {"name": "tiny", "version": "1"},
            "packages": {"engine": built} if has_data else {},
            "properties": {group: properties},
            "properties_need_filtering": True,
            "dns_domain_name": "bosh",
            "persistent_disk": 64 * has_data,
            "update": dict(UPDATE),
            "configuration_hash": sha1(f"{group}{links_file}.bosh/links.json{text}config/file".encode()).hexdigest(),
        }
        self.add(
            "instances",
            job=group,
            index=index,
            uuid=uuid,
            availability_zone="z1",
            bootstrap=index == 0,
            deployment_id=len(self.tables["deployments"]),
            variable_set_id=len(self.tables["variable_sets"]),
            state="started",
            cloud_properties={"zone": "a", "cpus": 1},
            update_completed=True,
            spec_json=spec,
        )
        made = {"stemcell_name": "tiny", "stemcell_version": "1", "network_spec_json": spec["networks"], "env_json": {}}
        vm = self.add("vms", instance_id=number, agent_id=f"agent-{number}", cid=f"vm-{number}", active=True, **made)
        self.add("ip_addresses", network_name="net", address_str=f"{ip}/32", instance_id=number, vm_id=vm["id"])
        if has_data:
            self.add("persistent_disks", instance_id=number, disk_cid=f"disk-{number}", size=64, active=True, name="")
        return place

    def _link(self, deployment, members, own):
        content = {"deployment_name": deployment, "instance_group": "store", "domain": "bosh", "properties": {}}
        content |= {"default_network": "net", "networks": ["net"], "instances": members}
        names = {"original_name": "db", "name": "db", "type": "db"}
        provider = self.add("link_providers", instance_group="store", name="store", type="job", **own)["id"]
        provided = content | {"instances": [each | {"addresses": {"net": each["address"]}} for each in members]}
        offer = self.add("link_provider_intents", link_provider_id=provider, content=provided, consumable=True, **names)
        consumer = self.add("link_consumers", instance_group="client", name="client", type="job", **own)["id"]
        wish = self.add("link_consumer_intents", link_consumer_id=consumer, **names)
        ends = {"link_provider_intent_id": offer["id"], "link_consumer_intent_id": wish["id"]}
        link = self.add("links", link_content=content, created_at=WHEN, **ends)
        self.add("instances_links", link_id=link["id"], instance_id=len(self.tables["instances"]), serial_id=1)

    def sql(self):
        """The database as `pg_dump` writes it."""
        lines = []
        for table in {*COLUMNS, *self.tables}:
            kinds = {name: kind for name, _, kind in (c.partition(":") for c in COLUMNS.get(table, "id:n").split())}
            typed = ", ".join(f'"{name}" {_TYPES[kind]}' for name, kind in kinds.items())
            names = ", ".join(f'"{name}"' for name in kinds)
            lines += [f"CREATE TABLE public.{table} ({typed});", f"COPY public.{table} ({names}) FROM stdin;"]
            lines += ("\t".join(_field(row.get(n), kind) for n, kind in kinds.items()) for row in self.tables[table])
            lines.append(r"\.")
        return "\n".join([*lines, "-- PostgreSQL database dump complete", ""])

    def write(self, folder):
        """Writes the dump, the blobs and the settings, and returns the keywords of `Director.import_bosh`."""
        (folder / "blobs").mkdir(parents=True, exist_ok=True)
        for blob_id, content in self.blobs.items():
            (folder / "blobs" / blob_id).write_bytes(content)
        (folder / "bosh.sql").write_text(self.sql())
        (folder / "settings.json").write_text(json.dumps(self.settings))
        return {"source": folder / "bosh.sql", "blobstore": folder / "blobs", "settings": folder / "settings.json"}

    def cloud(self):
        """The VMs, disks and stemcells that the rows name, in the form of the shared states' `cloud.json`."""
        disks, vms = [], []
        active = {vm["instance_id"]: vm["cid"] for vm in self.tables["vms"] if vm["active"]}
        for row in self.tables["persistent_disks"]:
            disks.append({"cid": row["disk_cid"], "size": row["size"], "attached_to": active.get(row["instance_id"])})
        for vm in self.tables["vms"]:
            instance = self.tables["instances"][vm["instance_id"] - 1]
            own = (d for d in self.tables["persistent_disks"] if d["instance_id"] == instance["id"] and d["active"])
            spec, is_running = instance["spec_json"], vm["active"] and instance["state"] == "started"
            vms.append(
                vm
                | {
                    "networks": vm.get("network_spec_json", {}),
                    "apply_spec": spec,
                    "mounted_disks": [d["disk_cid"] for d in own],
                }
                | {"job_state": "running" if is_running else "stopped"}
            )
        return {"vms": vms, "disks": disks, "stemcells": [{"cid": "stemcell-1"}]}


def as_flags(source, **files):
    """The flags of `director import-bosh` for the keywords of `Director.import_bosh`."""
    return ["--from", str(source), *(str(part) for name, path in files.items() for part in (f"--{name}", path))]


def _group(name, instances, properties, **more):
    place = {"azs": ["z1"], "vm_type": "small", "stemcell": "default", "networks": [{"name": "net"}]}
    jobs = [{"name": name, "release": "app", "properties": properties}]
    return {"name": name, "instances": instances, "jobs": jobs, **place, **more}


def _field(value, kind):
    if kind == "b":
        return "t" if value else "f"
    if value is None:
        return r"\N"
    return (json.dumps(value) if kind == "j" else str(value)).translate(_ESCAPES)

"""Plays the scenarios that were recorded from BOSH through the real deploy path, on the sim cloud."""

import gzip
import json
from collections import defaultdict
from dataclasses import asdict

import yaml

from director import Director, DirectorError
from director.clouds.sim import SimRecords
from tests.support.command_line import Command
from tests.support.environment import ROOT

DATA = ROOT / "tests/conformance/data"
KINDS = ("release", "stemcell")
FLAGS = {"--recreate": "recreate", "--recreate-persistent-disks": "recreate_persistent_disks", "--hard": "hard"}


def scenarios():
    lines = [
        line
        for name in ("named", "random")
        for line in gzip.decompress((DATA / f"{name}.jsonl.gz").read_bytes()).splitlines()
    ]
    return {scenario["name"]: scenario for scenario in map(json.loads, lines)}


class Player:
    def __init__(self, state):
        self.director = Director(state, cloud="sim")
        self.cloud = SimRecords(state / "sim")

    def instances(self):
        return [asdict(instance) for instance in self.director.instances()]

    def play(self, step):
        """What the step did, in the form of a recording's `expect`."""
        deployment = step.get("deployment") or step.get("manifest", {}).get("name")
        before = {instance["id"]: instance for instance in self.instances()}
        known_calls = len(self.cloud.calls())
        if error := self.attempt(step, deployment):
            return {"error": {"name": error["name"], "code": error["code"]}, "message": error["message"]}
        calls = self.cloud.calls()[known_calls:]
        restarted = {call.get("vm") for call in calls if call["method"] in ("stop", "start")}
        return {
            "instances": [
                _describe(instance, before.get(instance["id"], {}), restarted)
                for instance in self.instances()
                if instance["deployment"] == deployment
            ],
            "compiled": sorted(call["package"] for call in calls if call["method"] == "compile_package"),
            "compilation_vms": len({call["vm"] for call in calls if call["method"] == "compile_package"}),
        }

    def attempt(self, step, deployment):
        try:
            return self._perform(step, deployment)
        except DirectorError as error:
            return {"name": error.name, "code": error.code, "message": str(error)}

    def _perform(self, step, deployment):
        director, flags = self.director, {FLAGS[flag]: True for flag in step.get("flags", ())}
        match step["do"]:
            case "upload":
                for path in step.get("releases", ()):
                    director.upload_release(DATA / path)
                for path in step.get("stemcells", ()):
                    director.upload_stemcell(DATA / path)
            case "cloud-config":
                director.update_cloud_config(step["config"])
            case "deploy":
                director.deploy(step["manifest"], **flags)
            case "delete-deployment":
                director.delete_deployment(deployment)
            case "ignore" | "unignore":
                getattr(director, step["do"])(deployment, step["target"])
            case verb:
                getattr(director, verb)(deployment, step.get("target"), **flags)


class CommandLinePlayer(Player):
    """Plays through `director --json`. Each deploy is previewed first, and the answer is kept in `preview`."""

    def __init__(self, folder):
        self.command = Command(folder, "--cloud", "sim", "-n")
        self.cloud = SimRecords(self.command.state / "sim")
        self.preview = None

    def instances(self):
        names = [deployment["name"] for deployment in self.command.json("deployments")]
        return [instance for name in names for instance in self.command.json("-d", name, "instances")]

    def attempt(self, step, deployment):
        flags = step.get("flags", ())
        match step["do"]:
            case "upload":
                lines = [[f"upload-{kind}", DATA / path] for kind in KINDS for path in step.get(f"{kind}s", ())]
            case "cloud-config":
                lines = [["update-cloud-config", self._file("cloud.yml", step["config"])]]
            case "deploy":
                manifest = self._file("manifest.yml", step["manifest"])
                self.preview = self.command.json("plan", manifest, *flags, status=None)
                lines = [["-d", deployment, "deploy", manifest, *flags]]
            case verb:
                lines = [["-d", deployment, verb, *filter(None, [step.get("target")]), *flags]]
        outcomes = [self.command("--json", *line, status=None) for line in lines]
        return next((outcome.json["error"] for outcome in outcomes if outcome.status), None)

    def _file(self, name, document):
        (self.command.folder / name).write_text(yaml.safe_dump(document, sort_keys=False))
        return name


def _describe(instance, before, restarted):
    def fate(key):
        return "none" if instance[key] is None else "same" if instance[key] == before.get(key) else "new"

    return {key: instance[key] for key in ("group", "index", "az", "bootstrap", "state", "ips")} | {
        "disk_mb": instance["disk_mb"] or 0,
        "was": f"{before['group']}/{before['index']}" if before else None,
        "vm": fate("vm_cid"),
        "disk": fate("disk_cid"),
        "restarted": bool({instance["vm_cid"], before.get("vm_cid")} & restarted),
    }


def as_recorded(actual, expected):
    """`actual` cut down to the fields that the recording has, since BOSH leaves the others to chance."""
    if "error" in expected or "error" in actual:
        return {"error": actual["error"]} if "error" in expected and "error" in actual else actual
    result = {key: actual[key] for key in expected if key in actual}
    if len(actual["instances"]) != len(expected["instances"]):
        return result
    pairs = list(zip(actual["instances"], expected["instances"], strict=True))
    result["instances"] = [{key: ours[key] for key in theirs} for ours, theirs in pairs]
    if "ip_sets" in expected:
        by_chance = defaultdict(set)
        for ours, theirs in pairs:
            for network, ip in () if "ips" in theirs else ours["ips"].items():
                by_chance[ours["group"], ours["az"], network].add(ip)
        result["ip_sets"] = [
            entry | {"ips": _in_order_of(entry["ips"], by_chance[entry["group"], entry["az"], entry["network"]])}
            for entry in expected["ip_sets"]
        ]
    return result


def _in_order_of(theirs, ours):
    return theirs if set(theirs) == ours else sorted(ours)

"""Plays the scenarios that were recorded from BOSH through the real deploy path, on the sim cloud."""

import gzip
import json
from collections import defaultdict

from director import Director, DirectorError
from director.clouds.sim import SimRecords
from tests.support.environment import ROOT

DATA = ROOT / "tests/conformance/data"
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
        self.plan = None

    def play(self, step):
        """What the step did, in the form of a recording's `expect`."""
        deployment = step.get("deployment") or step.get("manifest", {}).get("name")
        before = {instance.id: instance for instance in self.director.instances()}
        known_calls = len(self.cloud.calls())
        try:
            self._perform(step, deployment)
        except DirectorError as error:
            return {"error": {"name": error.name, "code": error.code}, "message": str(error)}
        calls = self.cloud.calls()[known_calls:]
        restarted = {call.get("vm") for call in calls if call["method"] in ("stop", "start")}
        return {
            "instances": [
                _describe(instance, before.get(instance.id), restarted)
                for instance in self.director.instances()
                if instance.deployment == deployment
            ],
            "compiled": sorted(call["package"] for call in calls if call["method"] == "compile_package"),
            "compilation_vms": len({call["vm"] for call in calls if call["method"] == "compile_package"}),
        }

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
                self.plan = director.deploy(step["manifest"], **flags).plan
            case "delete-deployment":
                self.plan = director.delete_deployment(deployment).plan
            case "ignore" | "unignore":
                getattr(director, step["do"])(deployment, step["target"])
            case verb:
                self.plan = getattr(director, verb)(deployment, step.get("target"), **flags).plan


def _describe(instance, before, restarted):
    def fate(now, then):
        return "none" if now is None else "same" if now == then else "new"

    return {
        "group": instance.group,
        "index": instance.index,
        "az": instance.az,
        "bootstrap": instance.bootstrap,
        "state": instance.state,
        "ips": instance.ips,
        "disk_mb": instance.disk_mb or 0,
        "was": before and before.name,
        "vm": fate(instance.vm_cid, before and before.vm_cid),
        "disk": fate(instance.disk_cid, before and before.disk_cid),
        "restarted": bool({instance.vm_cid, before and before.vm_cid} & restarted),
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

"""Binding against what BOSH did with the conformance scenarios, and against other people's deployments."""

import gzip
import json
import tarfile
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import pytest
import yaml

from planners.deployments.offline_lookups import OfflineLookups
from planners.documents import read
from planners.domain.catalog import Stemcell
from planners.domain.desired import SharedLink
from planners.errors import DirectorError, ProblemCollector
from planners.manifests.sources import ReleaseRef
from tests.support.binding import Offline, Uploads, bound
from tests.support.environment import ROOT, require_shared

DATA = ROOT / "tests/conformance/data"
FOUND_AFTER_BINDING = {
    "DeploymentIgnoredInstancesDeletion",
    "DeploymentIgnoredInstancesModification",
    "NetworkReservationAlreadyInUse",
    "NetworkReservationError",
    "NetworkReservationNotEnoughCapacity",
}
FAIL_AFTER_BINDING = {"migrate-az-missing", "ignore-static-and-automatic", "invalid-property-missing"}
CORPUS = ["cf-deployment", "cf-deployment-latest-lite", "zookeeper", "concourse-cluster", "nats", "bosh-director"]


@cache
def uploaded_release(path):
    folder = Path(path).stem
    name, version = folder.rsplit("-", 1)
    specs = OfflineLookups(DATA / "releases/src").release("", ReleaseRef(folder, version))
    return replace(specs, name=name)


@cache
def uploaded_stemcell(path):
    with tarfile.open(DATA / path) as archive:
        member = next(member for member in archive if member.name.endswith("stemcell.MF"))
        facts = yaml.safe_load(archive.extractfile(member))
    return Stemcell(facts["name"], facts["operating_system"], str(facts["version"]))


def shared_links(deployment):
    for group in deployment.groups:
        content = {"networks": [network.name for network in group.networks]}
        offers = (offer for job in group.jobs for offer in job.provides if offer.shared)
        yield from (SharedLink(offer.name, offer.type, content) for offer in offers)


def disagreements(scenario):
    catalog, config = Uploads((), ()), None
    for step in scenario["steps"]:
        if step["do"] == "upload":
            catalog.releases += tuple(map(uploaded_release, step.get("releases", ())))
            catalog.stemcells += tuple(map(uploaded_stemcell, step.get("stemcells", ())))
        elif step["do"] == "cloud-config":
            config = step["config"]
        elif step["do"] == "deploy":
            expected = step["expect"].get("error")
            if scenario["name"] in FAIL_AFTER_BINDING or (expected and expected["name"] in FOUND_AFTER_BINDING):
                expected = None
            try:
                deployment = bound(step["manifest"], config, catalog=catalog)
                catalog.shared[deployment.name] = list(shared_links(deployment))
                found = []
            except DirectorError as error:
                found = [{"name": problem.code.name, "code": problem.code.value} for problem in error.problems]
            if found != ([expected] if expected else []):
                yield scenario["name"], expected, found


@pytest.mark.slow
@pytest.mark.parametrize("file", ["named.jsonl.gz", "random.jsonl.gz"])
def test_a_manifest_binds_or_fails_as_it_did_in_bosh(file):
    with gzip.open(DATA / file) as lines:
        scenarios = [json.loads(line) for line in lines]

    assert len(scenarios) > 100
    assert [wrong for scenario in scenarios for wrong in disagreements(scenario)] == []


@pytest.mark.parametrize("name", CORPUS)
def test_a_public_deployment_binds_offline(name):
    folder = require_shared("corpus/deployments") / name
    facts = next(entry for entry in json.loads((folder.parent / "index.json").read_text()) if entry["name"] == name)
    catalog, problems = Offline(partial(OfflineLookups(folder / "releases").release, "")), ProblemCollector()

    deployment = bound(
        read(folder / "manifest.yml"), read(folder / "cloud-config.yml"), catalog=catalog, problems=problems
    )

    assert [(g.name, g.count) for g in deployment.groups] == [(g["name"], g["instances"]) for g in facts["groups"]]
    unresolved = [
        link.name
        for group in deployment.groups
        for job in group.jobs
        for link in job.spec.consumes
        if not link.optional and link.name not in job.consumes
    ]
    assert bool(unresolved) != facts["complete_specs"]
    assert all(any(repr(name) in warning for warning in problems.warnings) for name in unresolved)

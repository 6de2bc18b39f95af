"""Whatever shape a document has, the answer is a value or a `DirectorError`."""

import copy
import random

import pytest

from planners.domain.desired import SharedLink
from planners.errors import DirectorError, ProblemCollector
from planners.manifests.binding import deployment_name
from planners.manifests.configs import check_cloud_config, check_runtime_config
from planners.manifests.job_specs import read_job_spec
from tests.support.binding import APP, Offline, Uploads, bound, cloud, group, job, manifest, subnet

ROUNDS = 250
ODD_VALUES = [
    None, True, 0, -1, 10**9, 10**40, 1.5, float("nan"), float("inf"), b"bytes",
    "", " ", "nil", "all", "latest", "((x))", "a ((x))", "(())", "a.b", ".", "-", "50%", "9" * 5000, "²",
    "\0", "\ud800", "::/0", "0.0.0.0/0", "10.0.1.9 - 10.0.1.2", "10.0.1.0/", "10.0.1.0/x", "fe80::1%eth0",
    [], [None], [[]], [{}], ["((x))"], [1, "a"], {}, {None: None}, {1: 2, "a": {True: []}}, {"name": "a"},
]  # fmt: skip
RULES = {"jobs": [job("db")], "stemcell": [{"os": "ubuntu-jammy"}], "azs": ["z1"], "lifecycle": "service"}
DOCUMENTS = {
    "manifest": manifest(
        group(
            "a",
            job("db", provides={"db": {"as": "main", "shared": True}}),
            job("node", custom_provider_definitions=[{"name": "n", "type": "n", "properties": ["tls.ca"]}]),
            networks=[
                {"name": "net", "default": ["dns", "gateway"], "static_ips": ["10.0.1.200"]},
                {"name": "vip"},
                {"name": "dhcp"},
            ],
            properties={"tls": {"ca": "x"}, "labels": {"a": 1}},
            persistent_disk_type="ssd",
            vm_extensions=["lb"],
            migrated_from=[{"name": "old", "az": "z1"}],
            env={"bosh": {"agent": {}}},
        ),
        group(
            "b",
            job("proxy", consumes={"backend": {"from": "main", "network": "net"}}),
            job("web", consumes={"store": {"instances": [{"address": "x"}], "properties": {"a": 1}, "address": "y"}}),
            vm_type=None,
            vm_resources={"cpu": 1, "ram": 1, "ephemeral_disk_size": 1},
            update={"max_in_flight": "10%", "serial": False, "vm_strategy": "delete-create"},
            depends_on=["ready"],
        ),
        group("c", job("proxy", consumes={"backend": {"from": "x", "deployment": "data"}}), lifecycle="errand"),
        addons=[{"name": "x", "jobs": [job("node")], "include": {"instance_groups": ["b"]}}],
        features={"use_tmpfs_config": True, "update_order": "links"},
        properties={"port": 1},
        tags={"a": "b"},
        wait_conditions=[{"name": "ready", "count": "all", "timeout": 5, "depends_on": ["a"]}],
        deployments=[{"name": "db", "manifest": {}, "vars": {"a": 1}, "count": 2}],
        outputs={"a": "b"},
    ),
    "cloud": cloud(
        {"name": "vip", "type": "vip", "subnets": [{"azs": ["z1"], "static": ["8.0.0.1"]}]},
        {"name": "dhcp", "type": "dynamic", "subnets": [{"az": "z1", "dns": ["1.1.1.1"]}]},
        {
            "name": "six",
            "subnets": [subnet(range="fd00::/64", gateway="fd00::1", static="fd00::9", reserved=["fd00::2"])],
        },
        vm_extensions=[{"name": "lb", "cloud_properties": {"a": 1}}],
    ),
    "runtime": {
        "releases": [{"name": "tools", "version": "2"}],
        "addons": [{"name": "log", "jobs": [job("logger", "tools")], "include": RULES, "exclude": {"teams": ["t"]}}],
        "tags": {"c": "d"},
    },
    "cpi": {"cpis": [{"name": "east"}]},
    "spec": {
        "name": "x",
        "templates": {"a": "b"},
        "packages": ["p"],
        "properties": {"a.b": {"default": 1}},
        "provides": [{"name": "a", "type": "b", "properties": ["a.b"]}],
        "consumes": [{"name": "a", "type": "b", "optional": True}],
    },
}
CATALOGS = [
    Uploads(shared={"data": [SharedLink("x", "sql", {"networks": ["net"]})]}),
    Offline(),
    Offline(lambda ref: APP if ref.name == "app" else None),
]


def slots(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from slots(node[key])


def mutate(documents, chance):
    places = list(slots(documents))
    parent, key = chance.choice(places)
    donor, donor_key = chance.choice(places)
    move = chance.random()
    if move < 0.6 or parent is documents:
        parent[key] = copy.deepcopy(chance.choice(ODD_VALUES))
    elif move < 0.7:
        del parent[key]
    elif move < 0.8:
        parent[key] = copy.deepcopy(donor[donor_key])
    elif isinstance(parent, dict):
        odd_key = chance.choice([value for value in ODD_VALUES if not isinstance(value, dict | list)])
        parent[chance.choice([donor_key, odd_key])] = parent.pop(key)
    else:
        parent.append(copy.deepcopy(parent[key]))


def outcome(documents, catalog):
    check_cloud_config(documents["cloud"], ProblemCollector())
    check_runtime_config(documents["runtime"], ProblemCollector())
    try:
        read_job_spec(documents["spec"], "f")
        configs = {"runtime": [documents["runtime"]], "cpi": [documents["cpi"]]}
        deployment = bound(documents["manifest"], documents["cloud"], **configs, catalog=catalog)
    except DirectorError as error:
        assert all(problem.fix and problem.cause.isprintable() for problem in error.problems), str(error)  # noqa: PT017
        return "refused"
    assert deployment.name == deployment_name(documents["manifest"])
    assert all(group.zones and group.networks and group.stemcell.version for group in deployment.groups)
    return "bound"


@pytest.mark.parametrize("catalog", CATALOGS)
def test_the_unmutated_documents_bind_and_are_left_as_they_were(catalog):
    documents = copy.deepcopy(DOCUMENTS)

    assert outcome(documents, catalog) == "bound"
    assert documents == DOCUMENTS


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(len(CATALOGS)))
def test_no_document_gives_a_traceback(seed):
    chance = random.Random(seed)
    outcomes = set()
    for _ in range(ROUNDS):
        documents = copy.deepcopy(DOCUMENTS)
        for _ in range(chance.randint(1, 3)):
            mutate(documents, chance)
        outcomes.add(outcome(documents, CATALOGS[seed]))

    assert outcomes == {"bound", "refused"}

import json

import pytest
import yaml

from planners.documents import load
from planners.errors import DirectorError, Location
from planners.limits import MAX_INSTANCES
from planners.manifests.binding import deployment_name
from tests.support.binding import Offline, bound, cloud, codes, errors, group, job, manifest, warnings

MANIFEST = """\
name: d
releases: [{name: app, version: 1}]
stemcells: [{alias: default, os: ubuntu-jammy, version: 1.1}]
update: {canaries: 1, max_in_flight: 1, canary_watch_time: 1_000, update_watch_time: 1-2}
instance_groups:
- name: a
  instances: 1
  azs: [z1]
  vm_type: small
  stemcell: default
  networks:
  - name: net
  jobs:
  - {name: node, release: app}
"""


def edited(*replacements):
    text = MANIFEST
    for old, new in replacements:
        text = text.replace(old, new)
    return load(text, "m.yml")


def test_all_problems_come_at_once_with_their_lines_and_suggestions():
    found = errors(edited(("small", "smal"), ("name: net", "name: nett"), ("node", "nod")))

    assert [(problem.code.name, problem.at, problem.fix.split("?")[0]) for problem in found] == [
        ("ReleaseMissingJob", Location("m.yml", 14), "did you mean 'node'"),
        ("InstanceGroupUnknownVmType", Location("m.yml", 9), "did you mean 'small'"),
        ("JobUnknownNetwork", Location("m.yml", 12), "did you mean 'net'"),
    ]


@pytest.mark.parametrize(
    ("key", "typo"),
    [
        ("instance_groups", "instance-groups"),
        ("instance_groups", "instance_group"),
        ("releases", "Releases"),
        ("stemcells", "stemcels"),
        ("update", "updaet"),
        ("instances", "instance"),
        ("azs", "az"),
        ("vm_type", "vmType"),
        ("networks", "network"),
        ("jobs", "job"),
        ("max_in_flight", "max-in-flight"),
        ("alias", "alais"),
        ("vm_type", "vm-types"),
    ],
)
def test_a_near_miss_of_a_key_is_one_error_that_names_the_key(key, typo):
    (problem,) = errors(edited((f"{key}:", f"{typo}:")))

    assert problem.fix == f"did you mean {key!r}?"
    assert f"{typo}:" in MANIFEST.replace(f"{key}:", f"{typo}:").splitlines()[problem.at.line - 1]


@pytest.mark.parametrize("key", ["meta", "_update", "x-releases", "instance_group_defaults"])
def test_another_unknown_key_is_a_warning(key):
    assert warnings(manifest(**{key: {}})) == (f"the manifest: unknown key {key!r} is ignored",)


def test_emptying_a_deployment_takes_an_explicit_empty_list():
    assert codes(manifest(instance_groups=None)) == ["ValidationMissingField"]
    assert codes(manifest() | {"instance_groups": None}) == ["ValidationMissingField"]
    assert bound(manifest(instance_groups=[])).groups == ()


def test_the_first_error_is_the_one_that_bosh_meets_first():
    stemcells = [{"alias": "default", "os": "ubuntu-jammy", "version": "9"}]
    far = group("b", job("proxy"), networks=[{"name": "net", "static_ips": ["10.0.1.9"]}], tag={})
    document = manifest(far, group(vm_type="huge"), stemcells=stemcells, networks=[])

    assert codes(document, cloud(disk_types=[{"name": "x"}])) == [
        "V1DeprecatedNetworks",
        "ValidationMissingField",
        "InstanceGroupUnknownVmType",
        "DirectorError",
        "StemcellNotFound",
        "InstanceGroupNetworkInstanceIpMismatch",
        "ValidationExtraField",
    ]


@pytest.mark.parametrize(
    ("document", "config"),
    [
        (manifest(group(), group("b")), cloud(vm_types=[{"name": "small", "cloud_properties": 3}])),
        (manifest(), cloud(azs="z1")),
        (manifest(), cloud(networks=[{"name": "net", "subnets": [{"range": "x", "gateway": "y", "az": "z1"}]}])),
        (manifest(), cloud(networks=None)),
        (manifest(), {}),
        (manifest(), ["a list"]),
        (manifest(group("a", job("proxy")), group("b", job("db", "ap"))), cloud()),
        (manifest(group("a", job("proxy")), group("b", job("db"), vm_type="huge")), cloud()),
        (manifest(group(), group("b"), releases=[{"name": "app", "version": "7"}]), cloud()),
        (manifest(group(instances="two", networks=[{"name": "net", "static_ips": ["10.0.1.200"]}])), cloud()),
        (manifest(group(azs=["z9"], migrated_from=[{"name": "old", "az": "z9"}])), cloud()),
        (manifest(instance_groups=None, jobs=[group()]), cloud()),
        ("text", cloud()),
    ],
)
def test_one_fault_is_one_error(document, config):
    assert len(errors(document, config)) == 1


def test_quoted_numbers_and_json_bind_like_plain_yaml():
    plain = bound(manifest(group(instances=3, persistent_disk=512, update={"canaries": 2}))).groups[0]
    quoted = manifest(group(instances="3", persistent_disk="512", update={"canaries": "2"}))

    for text in (yaml.safe_dump(quoted), json.dumps(quoted)):
        other = bound(load(text, "m")).groups[0]
        assert (other.count, other.disk, other.update) == (plain.count, plain.disk, plain.update)


@pytest.mark.parametrize("count", ["010", 1.5, True, "3 GB", float("nan"), 10**30])
def test_a_count_must_be_an_unambiguous_whole_number(count):
    assert codes(manifest(group(instances=count))) == ["ValidationInvalidType"]


def test_a_name_that_yaml_read_as_a_boolean_is_explained():
    (problem,) = errors(edited(("name: a\n", "name: no\n")))

    assert problem.at.line == 6
    assert "quotes" in problem.fix


@pytest.mark.parametrize("name", ["a/b", "..", "a\\b", "a\nb", "a\x1b[2J", "", "x" * 201])
def test_a_name_that_is_unsafe_in_a_path_or_a_log_is_refused(name):
    for document in (manifest(name=name), manifest(group(name)), manifest(group("a", job(name)))):
        (problem,) = errors(document)
        assert problem.code.name == "ValidationInvalidValue"
        assert problem.cause.isprintable()
    with pytest.raises(DirectorError, match="'name'"):
        deployment_name({"name": name})


def test_the_name_of_a_deployment_needs_nothing_else():
    assert deployment_name(load("name: 1.10\nupdate: ((later))", "m")) == "1.10"
    with pytest.raises(DirectorError, match="did you mean 'name'"):
        deployment_name({"nmae": "d"})


@pytest.mark.parametrize(
    "keys",
    [{"instances": "((n))"}, {"azs": "((n))"}, {"azs": ["((n))"]}, {"vm_type": "x-((n))"}, {"tags": {"a": "((n))"}}],
)
def test_a_variable_left_outside_properties_is_said_to_have_no_value(keys):
    (problem,) = errors(manifest(group(**keys)), catalog=Offline())

    assert "((n)), which has no value" in problem.cause


def test_an_error_never_quotes_a_property():
    found = errors(manifest(group("a", job("node", properties={"tls": "s3cret"}), env="s3cret", update="s3cret")))

    assert len(found) == 3
    assert not any("s3cret" in str(problem) for problem in found)


def test_the_limit_on_instances_covers_all_groups_together():
    assert bound(manifest(group(instances=MAX_INSTANCES))).groups[0].count == MAX_INSTANCES
    assert codes(manifest(group(instances=MAX_INSTANCES), group("b"))) == ["LimitExceeded"]


def test_a_document_that_holds_itself_is_refused():
    document = manifest()
    document["outputs"] = {"again": document}

    assert codes(document) == ["LimitExceeded"]


@pytest.mark.parametrize("none", [0, "0%"])
def test_a_max_in_flight_of_zero_counts_as_one_with_a_warning(none):
    document = manifest(group(update={"max_in_flight": none}))

    assert bound(document).groups[0].update.max_in_flight.of(10) == 1
    assert ["of 0 counts as 1" in text for text in warnings(document)] == [True]

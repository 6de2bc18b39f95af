import pytest

from planners import DirectorError, plan_deploy
from planners.limits import MAX_FILE_BYTES, MAX_INSTANCES, MAX_NESTING
from tests.support.binding import cloud, group, manifest

LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
HALF = MAX_INSTANCES // 2


def nested(count):
    return {"name": "d", "deployments": [{"name": "child", "count": count, "manifest": manifest(group(instances=0))}]}


def holding_itself():
    document = manifest()
    document["instance_groups"][0]["env"] = {"again": document}
    return document


BEYOND = {
    "nesting": lambda: "name: " + "[" * (MAX_NESTING + 1) + "]" * (MAX_NESTING + 1),
    "aliases": lambda: LAUGHS,
    "a dict that holds itself": holding_itself,
    "instances": lambda: manifest(group(instances=10**12)),
    "instances of several groups": lambda: manifest(group("a", instances=HALF), group("b", instances=HALF + 1)),
    "nested deployments": lambda: nested(10**9),
}


@pytest.mark.parametrize("what", BEYOND)
def test_a_manifest_beyond_a_limit_is_refused(what):
    with pytest.raises(DirectorError) as caught:
        plan_deploy(BEYOND[what](), cloud_config=cloud())

    assert caught.value.name == "LimitExceeded"


def test_a_file_beyond_the_limit_is_refused(tmp_path):
    with (tmp_path / "huge.yml").open("wb") as file:
        file.truncate(MAX_FILE_BYTES * 100)

    with pytest.raises(DirectorError, match="larger than the limit of 32 MiB"):
        plan_deploy(tmp_path / "huge.yml", cloud_config=cloud())


def test_a_vast_static_range_is_counted_and_not_expanded():
    with pytest.raises(DirectorError, match=f"{2**64} static addresses for 1 instances"):
        plan_deploy(manifest(group(networks=[{"name": "net", "static_ips": ["2001:db8::/64"]}])), cloud_config=cloud())

import pytest

from planners.errors import ProblemCollector
from planners.manifests.configs import check_runtime_config
from tests.support.binding import bound, cloud, codes, group, job, manifest, subnet

APP_ONLY = [{"name": "app", "version": "1"}]
LOGGER = job("logger", "tools")


def runtime(*addons, version="2", **keys):
    return {"releases": [{"name": "tools", "version": version}], "addons": list(addons), **keys}


def addon(*jobs, **keys):
    return {"name": "extra", "jobs": list(jobs or [LOGGER]), **keys}


@pytest.mark.parametrize(
    ("rules", "selected"),
    [
        ({"deployments": ["d"]}, "ab"),
        ({"deployments": ["other"]}, ""),
        ({"instance_groups": ["b", "c"]}, "b"),
        ({"jobs": [job("node")]}, "a"),
        ({"jobs": [job("node", "tools")]}, ""),
        ({"stemcell": [{"os": "ubuntu-noble"}]}, "b"),
        ({"networks": ["net"]}, "a"),
        ({"azs": ["z2"]}, "b"),
        ({"lifecycle": "errand"}, "b"),
        ({"teams": ["ops"]}, ""),
        ({"azs": ["z1", "z2"], "instance_groups": ["a"]}, "a"),
        ({"azs": ["z2"], "instance_groups": ["a"]}, ""),
    ],
)
def test_a_group_matches_if_it_meets_every_rule(rules, selected):
    stemcells = [*manifest()["stemcells"], {"alias": "new", "name": "noble-image", "version": "latest"}]
    other = group("b", job("db"), azs=["z2"], networks=[{"name": "x"}], stemcell="new", lifecycle="errand")
    document = manifest(group("a"), other, stemcells=stemcells)

    def given_the_job(**keys):
        deployment = bound(document, cloud({"name": "x", "subnets": [subnet(2)]}), runtime=[runtime(addon(**keys))])
        return {group.name for group in deployment.groups if group.jobs[-1].name == "logger"}

    assert given_the_job(include=rules) == set(selected)
    assert given_the_job(exclude=rules) == set("ab") - set(selected)


def test_a_runtime_release_joins_the_deployment_only_where_its_addon_applies():
    def releases(config):
        return [release.name for release in bound(manifest(releases=APP_ONLY), runtime=[config]).releases]

    assert releases(runtime(addon(exclude={}))) == ["app", "tools"]
    assert releases(runtime(addon(exclude={"deployments": ["d"]}), version="99")) == ["app"]


def test_addons_apply_in_order_with_their_properties_and_links():
    document = manifest(group("a", job("proxy")), addons=[addon(job("db"))])
    config = runtime(addon(include={"jobs": [job("db")]}, properties={"level": "debug"}))

    proxy, db, logger = bound(document, runtime=[config]).groups[0].jobs

    assert proxy.consumes["backend"].job == db.name
    assert logger.properties == {"level": "debug"}


def test_tags_of_the_group_go_over_the_manifests_and_those_over_the_runtime_configs():
    document = manifest(group(tags={"a": "group"}), tags={"a": "manifest", "b": 7})

    deployment = bound(document, runtime=[{"tags": {"b": "runtime", "c": True}}, {"tags": {"d": "more"}}])

    assert deployment.groups[0].tags == {"a": "group", "b": "7", "c": "true", "d": "more"}


@pytest.mark.parametrize(
    ("document", "config", "code"),
    [
        (manifest(), runtime(addon(), version="latest"), "RuntimeInvalidReleaseVersion"),
        (manifest(), runtime(addon(), version="3"), "RuntimeInvalidDeploymentRelease"),
        (manifest(releases=APP_ONLY), runtime(addon(), version="3"), "ReleaseVersionNotFound"),
        (manifest(), runtime(addon(job("node"))), "AddonReleaseNotListedInReleases"),
        (manifest(), runtime(addon(job("nope", "tools"))), "DeploymentUnknownTemplate"),
        (manifest(), runtime(addon(include={"jobs": [{"name": "node"}]})), "AddonIncompleteFilterJobSection"),
        (manifest(), runtime(addon(exclude={"stemcell": [{}]})), "AddonIncompleteFilterStemcellSection"),
        (manifest(group("a", LOGGER)), runtime(addon()), "DirectorError"),
        (manifest(addons=[addon(include={"deployments": ["d"]})]), {}, "AddonDeploymentFilterNotAllowed"),
        (manifest(group("a", job("proxy")), addons=[addon(job("db"), include="a")]), {}, "ValidationInvalidType"),
    ],
)
def test_a_faulty_addon_gets_one_error(document, config, code):
    assert codes(document, runtime=[config]) == [code]


def test_checking_a_runtime_config_only_warns():
    problems = ProblemCollector()

    check_runtime_config(runtime(addon(), version="latest", variables=[]), problems)

    assert not problems.errors
    assert ["give an exact version" in warning for warning in problems.warnings] == [True]

from itertools import pairwise

import pytest

from planners.deployments.offline_lookups import OfflineLookups
from planners.documents import load
from planners.domain.catalog import ConsumedLink, JobSpec, ProvidedLink, Release, Stemcell
from planners.errors import DirectorError
from planners.manifests.job_specs import read_job_spec
from planners.manifests.sources import ReleaseRef, StemcellRef, choose_release, choose_stemcell
from planners.manifests.versions import version_key
from tests.support.binding import Offline, Uploads, bound, codes, errors, group, job, manifest, warnings

VERSIONS = ["0.9", "1-rc.2", "1-rc.10", "1", "1.1-dev", "1+dev.2", "1+dev.10", "1.1", "1.9", "1.10", "1.x", "10"]
RELEASES = [Release("app", version) for version in VERSIONS]


def write(folder, files):
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)


def test_versions_sort_semi_semantically():
    assert all(version_key(older) < version_key(newer) for older, newer in pairwise(VERSIONS))


@pytest.mark.parametrize(
    ("wanted", "chosen"), [("latest", "10"), ("1.latest", "1.x"), ("1.1.latest", "1.1"), ("1+dev.1", "1.1-dev")]
)
def test_a_release_is_chosen_by_its_version(wanted, chosen):
    assert choose_release(ReleaseRef("app", wanted), RELEASES).version == chosen


@pytest.mark.parametrize(("typed", "chosen"), [("1", "1"), ("'1'", "1"), ("1.10", "1.10"), ("1.1", "1.1")])
def test_a_version_is_kept_as_typed(typed, chosen):
    document = manifest(instance_groups=[], releases=load(f"[{{name: app, version: {typed}}}]", "m"))

    assert bound(document, catalog=Uploads(RELEASES)).releases[0].version == chosen


@pytest.mark.parametrize(
    ("releases", "code"),
    [
        ([{"name": "app", "version": "2.latest"}], "ReleaseVersionNotFound"),
        ([{"name": "app", "version": "1"}, {"name": "unused", "version": "1"}], "ReleaseNotFound"),
        ([{"name": "app", "version": "1"}] * 2, "DeploymentDuplicateReleaseName"),
    ],
)
def test_a_faulty_release_gets_boshs_error(releases, code):
    assert codes(manifest(releases=releases)) == [code]


def test_a_stemcell_is_chosen_by_its_name_or_else_its_os():
    stemcells = [Stemcell("b", "jammy", "1.10"), Stemcell("a", "jammy", "1.9"), Stemcell("c", "noble", "2")]

    assert choose_stemcell(StemcellRef("x", None, "jammy", "latest"), stemcells) == stemcells[0]
    assert choose_stemcell(StemcellRef("x", "a", "noble", "1.latest"), stemcells) == stemcells[1]
    with pytest.raises(DirectorError, match=r"1\.9, 1\.10"):
        choose_stemcell(StemcellRef("x", None, "jammy", "1.1"), stemcells)


def test_a_job_spec_may_hold_unknown_keys():
    document = {
        "name": "web",
        "description": "anything",
        "templates": {"run.erb": "bin/run"},
        "packages": None,
        "properties": {"a.b": {"default": [1], "example": 2}, "c": None},
        "provides": [{"name": "web", "type": "http", "properties": ["c"]}],
        "consumes": [{"name": "db", "type": "sql", "optional": True, "description": "x"}],
    }

    assert read_job_spec(document, "f") == JobSpec(
        name="web",
        fingerprint="f",
        templates={"run.erb": "bin/run"},
        properties={"a.b": [1], "c": None},
        provides=(ProvidedLink("web", "http", ("c",)),),
        consumes=(ConsumedLink("db", "sql", optional=True),),
    )


@pytest.mark.parametrize(
    ("keys", "code"),
    [
        ({"templates": {"../../x": "x"}}, "JobInvalidArchive"),
        ({"templates": {"x": "bin/../../x"}}, "JobInvalidArchive"),
        ({"templates": {"x": "/etc/x"}}, "JobInvalidArchive"),
        ({"templates": {"x": "."}}, "JobInvalidArchive"),
        ({"templates": ["x"]}, "ValidationInvalidType"),
        ({"packages": "x"}, "JobInvalidPackageSpec"),
        ({"properties": ["x"]}, "JobInvalidPropertySpec"),
        ({"provides": [{"name": "x"}]}, "JobInvalidLinkSpec"),
        ({"consumes": [{"name": "x", "type": "y"}] * 2}, "JobDuplicateLinkName"),
    ],
)
def test_a_faulty_job_spec_is_refused(keys, code):
    with pytest.raises(DirectorError) as caught:
        read_job_spec({"name": "web", **keys}, "f")

    assert [problem.code.name for problem in caught.value.problems] == [code]


def test_fingerprints_from_a_folder_follow_the_spec_and_the_version(tmp_path):
    def fingerprints(version, spec):
        packages = {"app/packages/own/spec": "dependencies: [go]", "app/packages/go/spec.lock": "fingerprint: abc"}
        write(tmp_path, {"app/jobs/web/spec": spec, **packages})
        release = OfflineLookups(tmp_path).release("", ReleaseRef("app", version))
        return [release.jobs["web"].fingerprint, *(package.fingerprint for package in release.closure(("own",)))]

    def changed(*arguments):
        return [old != new for old, new in zip(fingerprints("1", "name: web"), fingerprints(*arguments), strict=True)]

    assert changed("1", "name: web  # a comment") == [False, False, False]
    assert changed("1", "{name: web, packages: [own]}") == [True, False, False]
    assert changed("2", "name: web") == [True, False, True]


def test_a_release_that_the_folder_lacks_is_unknown(tmp_path):
    assert OfflineLookups(tmp_path).release("", ReleaseRef("app", "1")) is None


def test_a_faulty_spec_in_the_folder_matters_only_if_its_job_is_used(tmp_path):
    write(tmp_path, {"app/jobs/node/spec": "name: node", "app/jobs/bad/spec": "name: bad\npackages: 3"})
    catalog = Offline(lambda ref: OfflineLookups(tmp_path).release("", ref))

    assert bound(manifest(), catalog=catalog).groups[0].jobs[0].name == "node"
    (problem,) = errors(manifest(group("a", job("bad"))), catalog=catalog)
    assert str(problem.at).endswith("bad/spec:2")


def test_offline_packages_that_may_collide_are_a_warning():
    document = manifest(group("a", job("node"), job("shell", "tools")))

    (warning,) = warnings(document, catalog=Offline(Uploads().release))

    assert "'runtime'" in warning

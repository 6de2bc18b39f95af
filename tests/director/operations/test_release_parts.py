"""Tarballs that each hold some jobs of one release version, and compiled releases that fit no stemcell."""

import pytest
import yaml

from director import DirectorError
from tests.support.serving import release_tarball, stemcell_tarball
from tests.support.sim_director import SimDirector, group, manifest
from tests.support.tarballs import files_in, tarball


@pytest.fixture
def sim(tmp_path):
    return SimDirector(tmp_path)


def upload(sim, jobs, name="app", compiled_for=None, text="text", **about):
    """`jobs` gives each job's packages."""
    specs = {job: {"templates": {"file": text}, "packages": packages} for job, packages in jobs.items()}
    files = files_in(release_tarball(name, "4", specs, {p: [] for packages in jobs.values() for p in packages}))
    listing = yaml.safe_load(files["release.MF"]) | about
    if compiled_for:
        listing["compiled_packages"] = [entry | {"stemcell": compiled_for} for entry in listing.pop("packages")]
        files = {path.replace("packages/", "compiled_packages/"): data for path, data in files.items()}
    (sim.folder / "part.tgz").write_bytes(tarball(files | {"release.MF": yaml.safe_dump(listing)}))
    sim.director.upload_release(sim.folder / "part.tgz")


@pytest.mark.parametrize("is_compiled", [True, False])
def test_the_parts_of_one_version_add_up(sim, is_compiled):
    [stemcell] = sim.director.stemcells()
    platform = f"{stemcell.os}/{stemcell.version}" if is_compiled else None

    for jobs in ({"one": ["a"]}, {"two": ["a", "b"]}, {"one": ["a"]}):
        upload(sim, jobs, compiled_for=platform)

    plan = sim.director.deploy(manifest(group("x", job="one"), group("y", job="two"))).plan
    assert sim.instances().keys() == {"x/0", "y/0"}
    assert sorted(build.package.name for build in plan.builds) == ([] if is_compiled else ["a", "b"])


@pytest.mark.parametrize(
    ("jobs", "changes", "cause"),
    [
        ({"one": [], "two": []}, {"text": "edited"}, "with another job 'one'"),
        ({"two": []}, {"commit_hash": "fffffff"}, "from another commit"),
        ({"two": []}, {"uncommitted_changes": True}, "from another commit"),
    ],
)
def test_a_part_that_contradicts_the_stored_one_is_refused(sim, jobs, changes, cause):
    upload(sim, {"one": []})

    with pytest.raises(DirectorError, match=cause):
        upload(sim, jobs, **changes)

    with pytest.raises(DirectorError, match="'two'"):
        sim.director.plan(manifest(group("y", job="two")))


def test_every_package_that_fits_no_stemcell_is_named(sim):
    upload(sim, {"one": ["a", "b"], "two": ["b", "c"]}, compiled_for="other/1")
    upload(sim, {"three": ["d"]}, name="more", compiled_for="other/1")
    jobs = [{"name": job, "release": name} for job, name in (("one", "app"), ("two", "app"), ("three", "more"))]
    releases = [{"name": name, "version": "4"} for name in ("app", "more")]

    with pytest.raises(DirectorError) as raised:
        sim.director.plan(manifest(group("x", jobs=jobs), releases=releases))

    named = [(problem.cause.split()[1], problem.cause.partition(": ")[2]) for problem in raised.value.problems]
    assert (raised.value.name, named) == ("PackageMissingSourceCode", [("app/4", "'a', 'b', 'c'"), ("more/4", "'d'")])


def exported_from(sim, *versions):
    """A manifest for the stemcell jammy/7.5, whose release is exported from these `OS/VERSION`."""
    (sim.folder / "stemcell.tgz").write_bytes(stemcell_tarball("image", "jammy", "7.5"))
    sim.director.upload_stemcell(sim.folder / "stemcell.tgz")
    listed = [dict(zip(("os", "version"), version.split("/"), strict=True)) for version in versions]
    return manifest(
        group("x", job="one"),
        releases=[{"name": "app", "version": "4", "exported_from": listed}],
        stemcells=[{"alias": "default", "os": "jammy", "version": "7.5"}],
    )


def test_exported_from_pins_the_packages_of_the_first_listed_stemcell_that_fits(sim):
    for platform in (None, "noble/7.1", "jammy/7.2", "jammy/7.3", "jammy/7.5", "jammy/8.1"):
        upload(sim, {"one": ["a"]}, compiled_for=platform)

    plan = sim.director.plan(exported_from(sim, "noble/7.1", "jammy/8.1", "jammy/7.1", "jammy/7.2", "jammy/7.3"))

    assert [package.platform for package in plan["x/0"].spec.software.packages] == ["jammy/7.2"]
    assert not plan.builds
    assert not plan.warnings


@pytest.mark.parametrize(
    ("listed", "says"),
    [
        ("jammy/7.1", "Can't use release 'app/4': Packages must be exported from stemcell 'jammy/7.1'"),
        ("jammy/8.1", "must be exported from stemcell 'image/7.5'. Release 'app' is exported from: 'jammy/8.1'."),
    ],
)
def test_a_release_that_was_not_exported_as_listed_is_not_compiled_instead(sim, listed, says):
    upload(sim, {"one": ["a"]})

    with pytest.raises(DirectorError, match=says):
        sim.director.plan(exported_from(sim, listed))

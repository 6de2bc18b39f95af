from director.server.deployment_diffs import deployment_diff
from tests.support.serving import stemcell_tarball
from tests.support.sim_director import JOBS, SimDirector, group, manifest, write_release


def diff_of(director, document):
    return deployment_diff(director._workspace, "demo", (), document, redact=False, redact_configs=False)


def test_the_diff_shows_what_latest_has_come_to_mean(tmp_path):
    def upload_stemcell(version):
        (tmp_path / "stemcell.tgz").write_bytes(stemcell_tarball("image", "ubuntu-jammy", version))
        director.upload_stemcell(tmp_path / "stemcell.tgz")

    director = SimDirector(tmp_path).director
    document = manifest(group("a"), stemcells=[{"alias": "default", "os": "ubuntu-jammy", "version": "latest"}])
    upload_stemcell("1")
    director.deploy(document)
    assert diff_of(director, document) == []

    upload_stemcell("2")
    director.upload_release(write_release(tmp_path / "newer", JOBS | {"more": JOBS["node"]}))

    assert [(text.strip(), state) for text, state in diff_of(director, document) if state] == [
        ("version: 0+dev.1", "removed"),
        ("version: 0+dev.2", "added"),
        ('version: "1"', "removed"),
        ('version: "2"', "added"),
    ]


def test_the_diff_has_only_the_addons_that_apply_and_their_releases(tmp_path):
    def addon(name, **rules):
        return {"name": name, "jobs": [{"name": name, "release": f"{name}-release"}], **rules}

    director = SimDirector(tmp_path).director
    director.deploy(manifest(group("a")))
    addons = [
        addon("elsewhere", include={"deployments": ["other"]}),
        addon("excluded", exclude={"stemcell": [{"os": "host"}]}),
        addon("errands", include={"lifecycle": "errand"}),
    ]
    releases = [{"name": addon["jobs"][0]["release"], "version": "1"} for addon in addons]
    director.update_config("runtime", {"releases": releases, "addons": addons})

    assert diff_of(director, manifest(group("a"))) == []
    text = str(diff_of(director, manifest(group("a", lifecycle="errand"))))
    assert "errands-release" in text
    assert "elsewhere" not in text
    assert "excluded" in str(diff_of(director, manifest(group("a", azs="((zones))"))))

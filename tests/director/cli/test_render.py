"""`render` writes an instance's files as its VM would get them."""

import stat

import pytest

from director import DirectorError, Sources, render_offline
from director.pipeline.rendered_instance import RenderedInstance
from tests.support.outside_director import PASSWORD, OutsideDirector, greeter
from tests.support.sim_cli import SimCli
from tests.support.sim_director import JOBS, group, manifest, write_release

SHOP = manifest(group("db", 2, "db"), group("web", 2, "web", {"greeting": "((word))"}))


@pytest.fixture
def cli(tmp_path):
    return SimCli(tmp_path)


def render(cli, document, instance, *flags, status=0):
    return cli.json("render", cli.write("manifest.yml", document), instance, "--out", "out", *flags, status=status)


def written(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


def test_the_files_are_those_that_a_deploy_then_sends(tmp_path, monkeypatch):
    sim = OutsideDirector(tmp_path, None, monkeypatch)
    with sim.director as director:
        director.deploy(greeter("((password))", [PASSWORD]))
        kept = director.render(greeter("((password))", [PASSWORD]), "app/0")
        assert [kept.files["node/config/file"]] == sim.greetings()

        changed = director.render(SHOP, "web/1", sources=Sources(vars="word=hi"))
        director.deploy(SHOP, sources=Sources(vars="word=hi"))
        assert changed.files["web/config/file"] == sim.greetings()[-1]
    assert (kept.warnings, sorted(changed.files)) == ((), ["web/.bosh/links.json", "web/config/file", "web/monit"])


def test_the_state_stays_as_it_is_and_only_the_owner_can_read_the_files(cli):
    cli.deploy(manifest(group("db", 1, "db")))
    before, document = cli.files(), manifest(group("smoke", job="check", lifecycle="errand"), variables=[PASSWORD])

    result = render(cli, document, "smoke/0", "--vars-store", "store.yml")

    out = cli.folder / "out"
    modes = {str(path.relative_to(out)): stat.S_IMODE(path.stat().st_mode) for path in [out, *out.rglob("*")]}
    assert written(out) == {"check/.bosh/links.json": "[]\n", "check/bin/run": "true", "check/monit": ""}
    assert result["files"] == sorted(written(out))
    assert {name for name, mode in modes.items() if mode != 0o700} == {"check/monit", "check/.bosh/links.json"}
    assert modes["check/monit"] == 0o600
    assert cli.files() == before
    assert not (cli.folder / "store.yml").exists()


def test_a_value_that_is_yet_to_be_generated_is_said_to_be_provisional(cli):
    [warning] = render(cli, greeter("((password))", [PASSWORD]), "app/0")["warnings"]

    assert warning.endswith("will give them other values: password")


def test_a_stopped_instance_is_rendered_as_it_would_start_and_an_ignored_one_as_it_is(cli):
    cli.deploy(greeter("old", instances=2))
    cli("-d", "demo", "stop", "app/0")
    cli("-d", "demo", "ignore", "app/1")

    for instance, text in (("app/0", "new"), ("app/1", "old")):
        render(cli, greeter("new", instances=2), instance)
        assert written(cli.folder / "out")["node/config/file"] == text


@pytest.mark.parametrize("flags", [[], ["--offline", "--cloud-config", "cloud.yml", "--release-specs", "specs"]])
def test_an_errand_is_rendered_with_its_links_before_anything_is_deployed(cli, flags):
    errand = group("smoke", job="web", lifecycle="errand")
    errand["jobs"].append({"name": "check", "release": "app"})

    render(cli, manifest(group("db", job="db", persistent_disk=10), errand), "smoke/0", *flags)

    assert written(cli.folder / "out")["web/config/file"] == "hello['127.10.1.10']"


def test_a_nested_deployment_is_named_with_d(cli):
    child = manifest(group("app", properties={"greeting": "inner"}))
    parent = greeter("outer") | {"deployments": [{"name": "kid", "manifest": child}]}

    render(cli, parent, "app/0", "-d", "demo-kid")

    assert written(cli.folder / "out")["node/config/file"] == "inner"


@pytest.mark.parametrize(
    ("arguments", "name"),
    [(["app"], "BadUsage"), (["app/1"], "InstanceNotFound"), (["app/0", "-d", "other"], "DeploymentNotFound")],
)
def test_nothing_is_written_for_an_instance_that_the_manifest_lacks(cli, arguments, name):
    assert render(cli, greeter("a"), *arguments, status=None)["error"]["name"] == name
    assert not (cli.folder / "out").exists()


def instance(**files):
    return RenderedInstance("demo", "web/0", {"web/.bosh/links.json": "[]"} | {f"web/{k}": v for k, v in files.items()})


def test_rendering_again_replaces_the_earlier_files_and_leaves_other_folders(tmp_path):
    (tmp_path / "notes").write_text("mine")
    instance(a="1", stale="1").write(tmp_path)

    instance(a="2").write(tmp_path)

    assert written(tmp_path) == {"notes": "mine", "web/.bosh/links.json": "[]", "web/a": "2"}


@pytest.mark.parametrize("name", ["web/a", "web/notes", "web/.bosh/links.json"])
@pytest.mark.parametrize("was_rendered", [True, False])
def test_a_file_that_somebody_else_wrote_is_never_lost(tmp_path, name, was_rendered):
    if was_rendered:
        instance(a="1").write(tmp_path)
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("mine")
    before = written(tmp_path)

    with pytest.raises(DirectorError, match=name):
        instance(a="2").write(tmp_path)

    assert written(tmp_path) == before


def test_no_file_is_written_outside_the_folder(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "web").symlink_to("elsewhere")

    for rendered in (instance(a="1"), instance(**{"../../a": "1"})):
        with pytest.raises(DirectorError):
            rendered.write(tmp_path)

    assert list((tmp_path / "elsewhere").iterdir()) == []


def test_offline_rendering_needs_no_state_and_equals_a_first_deploy(cli, monkeypatch, tmp_path_factory):
    render(cli, SHOP, "web/1", "-v", "word=hi")
    monkeypatch.chdir(empty := tmp_path_factory.mktemp("empty"))
    files = {"cloud_config": cli.folder / "cloud.yml", "release_specs": cli.folder / "specs"}

    rendered = render_offline(SHOP, "web/1", sources=Sources(values={"word": "hi"}), **files)

    assert rendered.files == written(cli.folder / "out")
    assert list(empty.iterdir()) == []


def test_offline_templates_read_wait_handles_and_declared_variables_as_stand_ins(tmp_path):
    cli = SimCli(tmp_path, uploads=False)
    job = JOBS["node"] | {"template": "{{ p('greeting') }} {{ spec.wait_handles.up.url }}"}
    write_release(tmp_path / "specs/app", {"node": job})
    document = greeter("((password))", [PASSWORD]) | {"wait_conditions": [{"name": "up", "timeout": 9}]}
    offline = ("--offline", "--cloud-config", "cloud.yml")

    assert render(cli, document, "app/0", *offline, status=1)["error"]["name"] == "JobNotFound"
    render(cli, document, "app/0", *offline, "--release-specs", "specs")

    assert written(tmp_path / "out")["node/config/file"].startswith("((password)) http://director.invalid/signals/")
    assert not cli.state.exists()

"""What BOSH would do and the director does not is said in the plan."""

from director.clouds.local.defaults import DEFAULT_CLOUD_CONFIG
from planners import plan_deploy
from tests.support.sim_director import JOBS, SimDirector, group, manifest, write_release


def test_a_links_dns_name_is_a_warning_where_a_template_writes_it(tmp_path):
    director = SimDirector(tmp_path).director
    naming = JOBS["web"] | {"template": "{% if spec.index == 1 %}{{ link('db').address }}{% endif %}"}
    director.upload_release(write_release(tmp_path / "other", JOBS | {"web": naming}))

    assert director.plan(manifest(group("db", job="db"), group("web", 1, "web"))).warnings == ()
    [warning] = director.plan(manifest(group("db", job="db"), group("web", 2, "web"))).warnings
    assert "job 'web' writes the address of link 'db'" in warning


def test_a_schema_of_properties_is_said_to_be_unchecked_offline(tmp_path):
    document = manifest(group("a"), group("db", job="db"))
    folder = write_release(tmp_path / "specs/app")
    (folder / "jobs/node/properties_schema.json").write_text("{}")

    offline = plan_deploy(document, cloud_config=DEFAULT_CLOUD_CONFIG, release_specs=folder.parent)

    [warning] = (text for text in offline.warnings if "properties_schema.json" in text)
    assert "job 'node'" in warning

"""What BOSH would do and the director does not is said in the plan."""

from director.clouds.local.defaults import DEFAULT_CLOUD_CONFIG
from planners import plan_deploy
from tests.support.sim_director import group, manifest, write_release


def test_a_schema_of_properties_is_said_to_be_unchecked_offline(tmp_path):
    document = manifest(group("a"), group("db", job="db"))
    folder = write_release(tmp_path / "specs/app")
    (folder / "jobs/node/properties_schema.json").write_text("{}")

    offline = plan_deploy(document, cloud_config=DEFAULT_CLOUD_CONFIG, release_specs=folder.parent)

    [warning] = (text for text in offline.warnings if "properties_schema.json" in text)
    assert "job 'node'" in warning

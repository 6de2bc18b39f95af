import pytest
import yaml

from director.clouds.local.defaults import DEFAULT_CLOUD_CONFIG
from tests.support.serving import stemcell_tarball
from tests.support.sim_director import SimDirector, group, manifest


@pytest.mark.parametrize("has_cpi_config", [False, True])
def test_a_cloud_config_whose_azs_name_cpis_can_be_rehearsed(tmp_path, has_cpi_config):
    director, config = SimDirector(tmp_path).director, yaml.safe_load(DEFAULT_CLOUD_CONFIG)
    config["azs"] = [az | {"cpi": "aws"} for az in config["azs"]]
    if has_cpi_config:
        director.update_config("cpi", {"cpis": [{"name": "aws", "type": "aws"}]})
    (tmp_path / "stemcell.tgz").write_bytes(stemcell_tarball("image", "ubuntu-jammy"))
    director.upload_stemcell(tmp_path / "stemcell.tgz")
    stemcells = [{"alias": "default", "os": "ubuntu-jammy", "version": "1"}]

    director.deploy(manifest(group("db", job="db", persistent_disk=10), stemcells=stemcells), cloud_config=config)
    director.recreate("demo")

    assert [instance.process_state for instance in director.instances("demo", ask_agents=True)] == ["running"]
    assert director.scan("demo") == []

"""DNS records reach the agents on a CPI's VMs, through dav or by a signed URL."""

import json

import pytest

from tests.support.cpi_clouds import cpi_rig, group, manifest
from tests.support.dns import ON, rows_of


@pytest.mark.parametrize("agent", ["own", "bosh-agent"])
@pytest.mark.parametrize("stemcell_api_version", [2, 3], ids=["dav", "signed"])
def test_an_agent_has_each_version_of_the_records(tmp_path, agent, stemcell_api_version):
    with cpi_rig(tmp_path, agent) as rig, rig.director() as director:
        rig.prepare(director, stemcell_api_version)
        director.update_settings(ON)
        director.deploy(manifest(group("app")))
        (first,) = director.instances("demo")
        file = rig.cloud.root_of(first.vm_cid) / "instance/dns/records.json"
        assert json.loads(file.read_text())["records"] == [[*first.ips.values(), f"{first.id}.app.default.demo.bosh"]]

        director.deploy(manifest(group("app"), group("check", ["check"], lifecycle="errand")))
        director.run_errand("demo", "check")

        records = json.loads(file.read_text())
        assert (records["version"], list(rows_of(records))) == (3, ["demo/app/0"])

"""What the agent does with the DNS records that it is sent."""

import json

import pytest

from director.clouds.base import AgentError


def send(vm, version, said=None):
    document = {"version": version, "records": [["10.0.0.1", f"v{version}.bosh"]]}
    blob = vm.host.blob(json.dumps(document).encode())
    return vm.send("sync_dns", blob["blobstore_id"], blob["sha1"], said or version)


def test_the_agent_keeps_the_newest_records_and_no_blob(host):
    vm = host.vm()

    assert [send(vm, version) for version in (2, 3, 1)] == ["synced"] * 3
    with pytest.raises(AgentError, match="has version 4 of the records, not 5"):
        send(vm, 4, said=5)

    assert json.loads((vm.vcap / "instance/dns/records.json").read_text())["records"] == [["10.0.0.1", "v3.bosh"]]
    assert not [path for path in vm.folder.rglob("*") if path.name in host.blobs.ids()]

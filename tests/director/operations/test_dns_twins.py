"""Deployments whose names are the same as DNS labels."""

import pytest

from director import DirectorError
from tests.support.dns import ON, DnsDirector
from tests.support.sim_director import group, manifest


def test_only_one_of_them_gets_records(tmp_path):
    sim = DnsDirector(tmp_path, settings={})
    first, second, third = (manifest(group("db"), name=name) for name in ("shop_1", "Shop-1", "shop.-1"))
    sim.director.deploy(first)
    sim.director.deploy(second)
    sim.director.update_settings(ON)
    sim.director.deploy(first)

    for twin in (second, third):
        with pytest.raises(DirectorError, match=r"canonical name already taken \('shop-1'\)"):
            sim.director.deploy(twin)
    sim.director.restart("Shop-1")
    assert sim.director.plan(first).is_empty
    assert [row["id"] for row in sim.rows().values()] == [sim.instances("shop_1")["db/0"].id]

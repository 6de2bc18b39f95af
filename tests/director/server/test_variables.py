"""The routes that tell which versions of variables are deployed."""

import pytest

from tests.support.config_servers import credhub
from tests.support.outside_director import CA, LEAF, OutsideDirector, greeter
from tests.support.serving import on_sim, serving


@pytest.mark.slow
def test_the_config_servers_ids_are_listed_while_they_are_in_use(tmp_path, monkeypatch):
    with credhub() as outside:
        sim = OutsideDirector(tmp_path, outside, monkeypatch)
        old = outside.set("/word", "first word")
        sim.director.deploy(greeter("((/word))", instances=2))
        sim.director.ignore("demo", "app/0")
        new = outside.set("/word", "second word")
        sim.director.deploy(greeter("((/word))", instances=2))
        sim.director.deploy(greeter("hello", [LEAF, CA]) | {"name": "other"})
        ids = {entry["name"]: entry["id"] for entry in outside.stand_in.entries}

        with serving(on_sim(tmp_path), "--workers", "0") as server:
            get = server.admin.json
            assert get("/info")["features"]["config_server"] == {"status": True, "extras": {"urls": [outside.url]}}
            assert {(each["name"], each["id"]) for each in get("/deployments/demo/variables")} == {
                ("/word", old),
                ("/word", new),
            }
            assert get("/deployed_variables/%2Fword") == {"deployments": [{"name": "demo", "version": new}]}
            ends = [(e["name"], e["id"], e["days_left"]) for e in get("/deployments/other/certificate_expiry")]
            assert ends == [(name, ids[name], 364) for name in ("/main/other/ca", "/main/other/leaf")]

import pytest

from tests.support.serving import on_sim, serving
from tests.support.sim_director import SimDirector, group, manifest, write_release

pytestmark = pytest.mark.slow

DB = {"name": "db", "type": "db"}
JOBS = {
    "db": {"provides": [DB | {"properties": ["port"]}], "properties": {"port": {"default": 1}}},
    "app": {"consumes": [DB, {"name": "cache", "type": "cache", "optional": True}]},
}


@pytest.fixture(scope="module")
def sim(tmp_path_factory):
    sim = SimDirector(tmp_path_factory.mktemp("links"))
    jobs = {name: spec | {"template": "text"} for name, spec in JOBS.items()}
    sim.director.upload_release(write_release(sim.folder / "linked", jobs, {}, name="linked"))
    sim.director.update_settings({"local_dns": {"enabled": True}})
    return sim


@pytest.fixture(scope="module")
def server(sim):
    with serving(on_sim(sim.folder), "--workers", "0", "--silence", "86400") as server:
        yield server


@pytest.fixture
def admin(server):
    return server.admin


def deploy(sim, name, db=None, app=None, **more):
    jobs = {"db": db, "app": app}
    groups = [
        group(job, jobs=[{"name": job, "release": "linked", **its}]) for job, its in jobs.items() if its is not None
    ]
    sim.director.deploy(manifest(*groups, name=name, **more) | {"releases": [{"name": "linked", "version": "latest"}]})


def listed(admin, name):
    return [admin.json(path, deployment=name) for path in ("/link_providers", "/link_consumers", "/links")]


def new_link(client, provider, **more):
    owner = {"owner_object": {"type": "external", "name": "broker"}}
    return client.post("/links", json={"link_provider_id": provider, "link_consumer": owner, **more})


SHARED = {"provides": {"db": {"as": "main", "shared": True}}}


def test_providers_consumers_and_links_are_listed_in_boshs_form(sim, admin):
    deploy(sim, "listed", db=SHARED, app={})

    [provider], [consumer, optional], [link] = listed(admin, "listed")

    assert provider == {
        "id": link["link_provider_id"],
        "name": "main",
        "shared": True,
        "deployment": "listed",
        "link_provider_definition": DB,
        "owner_object": {"type": "job", "name": "db", "info": {"instance_group": "db"}},
    }
    assert (consumer["id"], consumer["link_consumer_definition"], link["name"]) == (link["link_consumer_id"], DB, "db")
    assert (consumer["optional"], optional["optional"]) == (False, True)
    assert admin.json("/link_address", link_id=link["id"]) == {"address": "q-s0.db.default.listed.bosh"}


def test_ids_last_until_what_a_link_carries_changes(sim, admin):
    deploy(sim, "lasting", db={}, app={})
    providers, consumers, [link] = before = listed(admin, "lasting")

    deploy(sim, "lasting", db={}, app={})
    sim.director.recreate("lasting")
    assert listed(admin, "lasting") == before

    deploy(sim, "lasting", db={"properties": {"port": 2}}, app={})
    *ends, [new] = listed(admin, "lasting")
    assert (ends, int(new["id"]) > int(link["id"])) == ([providers, consumers], True)


def test_a_link_to_another_deployment_loses_its_provider_with_it(sim, admin):
    deploy(sim, "there", db=SHARED)
    deploy(sim, "here", app={"consumes": {"db": {"from": "main", "deployment": "there"}}})
    [provider], [link] = listed(admin, "there")[0], listed(admin, "here")[2]
    assert link["link_provider_id"] == provider["id"]

    sim.director.delete_deployment("there")

    assert listed(admin, "here")[2] == [link | {"link_provider_id": None}]
    assert new_link(admin, provider["id"]).json()["code"] == 810002


def test_a_manual_link_has_the_address_that_the_manifest_gives(sim, admin):
    deploy(sim, "manual", app={"consumes": {"db": {"address": "db.example", "instances": []}}})
    [provider], _, [link] = listed(admin, "manual")

    assert (provider["owner_object"]["type"], provider["id"]) == ("manual", link["link_provider_id"])
    assert admin.json("/link_address", link_id=link["id"]) == {"address": "db.example"}


def test_a_program_outside_links_to_a_shared_provider_until_it_drops_the_link(sim, admin):
    deploy(sim, "outside", db=SHARED, features={"use_short_dns_addresses": True})
    provider = listed(admin, "outside")[0][0]["id"]
    link = new_link(admin, provider).json()
    dns = sim.director._workspace.store.dns.ids()
    az = sim.instances("outside")["db/0"].az

    deploy(sim, "outside", db=SHARED, features={"use_short_dns_addresses": True})

    assert new_link(admin, provider, network="default").json() == link
    address = admin.json("/link_address", link_id=link["id"], status="healthy", **{"azs[]": az})["address"]
    assert address.startswith(f"q-a{dns.azs[az]}n{dns.networks['default']}s3.q-g")
    assert listed(admin, "outside")[1][0]["owner_object"] == {"type": "external", "name": "broker"}
    assert admin.delete(f"/links/{link['id']}").status_code == 204
    assert listed(admin, "outside")[1:] == [[], []]


def test_each_bad_request_has_boshs_code_and_changes_nothing(sim, admin):
    deploy(sim, "private", db={}, app={})
    deploy(sim, "public", db=SHARED)
    [private], _, [link] = before = listed(admin, "private")
    public = listed(admin, "public")[0][0]["id"]

    answers = [
        new_link(admin, private["id"]),
        new_link(admin, public, network="nowhere"),
        new_link(admin, ""),
        new_link(admin, int(public)),
        admin.delete(f"/links/{link['id']}"),
        admin.delete("/links/0"),
        admin.get("/links"),
        admin.get("/link_address"),
        admin.get("/link_address", params={"link_id": link["id"], "status": "well"}),
        admin.get("/link_address", params={"link_id": link["id"], "azs[]": "nowhere"}),
    ]

    assert [answer.status_code for answer in answers] == [403, 400, 400, 400, 400, 404, 400, 400, 400, 400]
    codes = [answer.json()["code"] for answer in answers]
    assert codes[:3] + codes[4:] == [810009, 810003, 810001, 810005, 810000, 190024, 810006, 810007, 810008]
    assert (listed(admin, "private"), listed(admin, "public")[1:]) == (before, [[], []])


def test_a_team_reaches_only_the_links_of_its_own_deployments(sim, server, admin):
    deploy(sim, "owned", db=SHARED)
    sim.director.set_teams("owned", "blue")
    blue, red = (server.new_user(team, "--team", team) for team in ("blue", "red"))
    provider = listed(blue, "owned")[0][0]["id"]
    link = new_link(blue, provider).json()["id"]

    answers = [new_link(red, provider), red.delete(f"/links/{link}"), red.get(f"/link_address?link_id={link}")]

    assert [answer.status_code for answer in answers] == [403] * 3
    assert blue.delete(f"/links/{link}").status_code == 204


def test_a_deployment_without_a_stored_listing_gets_one_from_its_manifest(sim, admin):
    deploy(sim, "earlier", db=SHARED, app={})
    sim.director._workspace.store.link_listings.remove("earlier")

    providers, consumers, links = first = listed(admin, "earlier")

    assert [len(providers), len(consumers), len(links)] == [1, 2, 1]
    assert listed(admin, "earlier") == first

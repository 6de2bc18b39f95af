"""Options of the `bosh` CLI that would change how a run goes."""

from planners.codes import Code
from tests.support.sim_director import manifest


def test_an_option_that_is_not_honoured_is_refused_by_name(admin):
    admin.deploy(manifest(name="optional"))
    answers = {"resolutions": {}, "max_in_flight_overrides": {"a": "4"}}

    for name, response in {
        "--force-latest-variables": admin.put(
            "/deployments/optional/jobs/*?state=recreate&force_latest_variables=true"
        ),
        "max_in_flight_override": admin.put("/deployments/optional/problems", json=answers),
    }.items():
        assert response.json()["code"] == Code.NotSupported
        assert name in response.json()["description"]


def test_force_latest_variables_renews_one_that_waits_for_a_stemcell(admin):
    waiting = {"name": "pin", "type": "password", "update_mode": "overwrite"}
    document = manifest(name="waiting", variables=[waiting | {"update": {"strategy": "on-stemcell-change"}}])
    ids = []

    for query in ({}, {}, {"force_latest_variables": True}):
        admin.deploy(document, **query)
        ids += [variable["id"] for variable in admin.json("/deployments/waiting/variables")]

    assert ids[0] == ids[1] != ids[2]

"""Options of the `bosh` CLI that would change how a run goes."""

from planners.codes import Code
from tests.support.sim_director import manifest


def test_an_option_that_is_not_honoured_is_refused_by_name(admin):
    admin.deploy(document := manifest(name="optional"))
    answers = {"resolutions": {}, "max_in_flight_overrides": {"a": "4"}}

    for name, response in {
        "--force-latest-variables": admin.send_yaml("/deployments", document, force_latest_variables=True),
        "max_in_flight_override": admin.put("/deployments/optional/problems", json=answers),
    }.items():
        assert response.json()["code"] == Code.NotSupported
        assert name in response.json()["description"]

"""Through a server, a proposal belongs to the teams of its deployment, and only their admins decide on it."""

import pytest

from director import DirectorError
from tests.support.serving import Client
from tests.support.sim_director import group, manifest

pytestmark = pytest.mark.slow


def is_refused(action, *arguments):
    with pytest.raises(DirectorError) as raised:
        action(*arguments)
    return raised.value.name == "UnauthorizedToAccessDeployment"


def test_a_teams_planner_proposes_a_new_deployment_and_only_that_teams_admin_decides(served):
    pat, ann = served.user("pat", "planner", "blue"), served.user("ann", "admin", "blue")
    rex, shop = served.user("rex", "admin", "red"), manifest(group("web"), name="shop")

    proposal = pat.propose(shop, message="Open a shop").proposal

    assert (proposal.author, proposal.teams) == ("pat", ("blue",))
    assert (pat.proposals(), ann.proposals(), rex.proposals()) == ([proposal], [proposal], [])
    assert is_refused(rex.proposal, proposal.id)
    for user in (pat, rex):
        for action in (user.approve, user.reject, user.apply_proposal, user.plan_proposal, user.diff_proposal):
            assert is_refused(action, proposal.id)
    assert ann.approve(proposal.id).approved_by == ("ann",)
    assert ann.plan_proposal(proposal.id).changes
    served.user("dee", "admin").apply_proposal(proposal.id)

    assert (ann.deployment_names(), rex.deployment_names()) == (["shop"], [])
    assert [(each.proposed_by, each.user, each.message) for each in pat.history("shop")] == [
        ("pat", "dee", "Open a shop")
    ]
    assert is_refused(rex.propose, shop)


def test_a_team_that_loses_a_deployment_loses_its_proposals_and_the_next_does_not_gain_them(served):
    ann, rex = served.user("ann", "admin", "blue"), served.user("rex", "admin", "red")
    ann.deploy(manifest(group("web")))
    number = served.user("pat", "planner", "blue").propose(manifest(group("web", 2))).proposal.id

    served.director.set_teams("demo", "red")

    assert [is_refused(user.proposal, number) for user in (ann, rex)] == [True, True]
    assert served.director.proposal(number).proposal.state == "stale"


def test_a_planner_cannot_diff_or_dry_run_through_the_bosh_routes(served):
    served.director.deploy(manifest(group("web")))
    served.user("pat", "planner")
    url, name, secret, ca = served.servers.variables(served.state, user="pat").values()

    with Client({"BOSH_ENVIRONMENT": url, "BOSH_CA_CERT": ca}, (name, secret)) as client:
        paths = "/deployments/demo/diff?redact=false", "/deployments?dry_run=true", "/configs/diff"
        assert [client.post(path, content="name: demo").status_code for path in paths] == [403] * 3
        assert client.get("/deployments/demo").status_code == 403

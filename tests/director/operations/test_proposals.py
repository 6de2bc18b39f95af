"""A proposal is applied once, exactly, and only after admins other than its author have approved it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest

from director import Director, DirectorError, Operator, Sources
from models import tables
from models.store import StateFolder
from planners.domain.proposals import ProposalState
from tests.support.sim_cli import SimCli
from tests.support.sim_director import JOBS, SimDirector, group, manifest, write_release


def greeting(text, instances=2, **more):
    return manifest(group("web", instances, properties={"greeting": text}), **more)


class Team:
    """A deployed `demo`, and a `Director` for each person by name."""

    def __init__(self, sim):
        self.sim, self.director = sim, sim.director
        self._opened = []
        sim.director.deploy(greeting("one"))
        sim.new_calls()

    def __call__(self, name, **fields):
        self._opened.append(self.sim.another(Operator(name=name, **fields)))
        return self._opened[-1]

    def approved(self, document, **flags):
        proposal = self("pat").propose(document, **flags).proposal.id
        self("ann").approve(proposal)
        return proposal

    def state(self, proposal):
        return self.director.proposal(proposal).proposal.state

    def rules(self, **rule):
        self.director.update_config("rules", {"rules": [{"name": "house", **rule}]})

    def close(self):
        for director in (self.director, *self._opened):
            director.close()


@pytest.fixture
def team(tmp_path):
    yield (team := Team(SimDirector(tmp_path)))
    team.close()


@pytest.fixture
def team_on_each_database(sim):
    yield (team := Team(sim))
    team.close()


def refusal(action, *arguments, **keywords):
    with pytest.raises(DirectorError) as raised:
        action(*arguments, **keywords)
    return raised.value


def test_a_proposal_is_applied_once_after_another_admin_approves_and_history_says_who(team_on_each_database):
    team = team_on_each_database
    made = team("pat").propose(greeting("two"), message="Say\n two")
    number = made.proposal.id

    assert refusal(team("bob").apply_proposal, number).name == "ProposalNotApproved"
    assert refusal(team("PAT").approve, number).name == "ProposalNotApproved"
    assert team("ann").approve(number).state == "approved"
    assert team.sim.new_calls() == []
    result = team("bob").apply_proposal(number)

    assert [change.name for change in result.plan.changes] == ["web/0", "web/1"]
    assert team.director.plan(greeting("two")).is_empty
    assert team.director.proposal(number).document == made.document
    for again in (team("bob").apply_proposal, team("cy").approve, team("cy").reject):
        assert f"was applied by 'bob', in task {result.task}" in str(refusal(again, number))
    last = team.director.history("demo")[-1]
    assert (last.proposed_by, last.approved_by, last.user, last.message) == ("pat", ("ann",), "bob", "Say two")
    events = [event for event in team.director.events().values() if event.object_type == "proposal"]
    assert [(e.action, e.user) for e in events] == [("apply", "bob"), ("approve", "ann"), ("propose", "pat")]


def test_approvals_that_a_rule_asks_for_come_from_distinct_admins(team):
    team.rules(approvals=2)
    number = team.approved(greeting("two"))

    assert team("Ann").approve(number).approved_by == ("ann",)
    assert "needs 2 approvals, and has 1" in str(refusal(team.director.apply_proposal, number))
    team("bob").approve(number)
    assert team.director.apply_proposal(number).plan.changes


def test_an_override_does_not_stand_in_for_the_only_approval(team):
    team.rules(approvals=1)
    number = team("pat").propose(greeting("two")).proposal.id

    assert refusal(team("pat", overrides={"house": "hurry"}).apply_proposal, number).name == "ProposalNotApproved"


def test_rules_hold_when_a_plan_is_proposed_and_again_when_it_is_applied(team):
    team.rules(max_down=1)
    hasty = greeting("two", 2, update={"canaries": 0, "max_in_flight": "100%"})

    assert refusal(team("pat").propose, hasty).name == "RuleBroken"
    assert team.director.proposals() == []
    number = team("bob", overrides={"house": "an outage is planned"}).propose(hasty).proposal.id
    team("ann").approve(number)
    assert refusal(team("ann").apply_proposal, number).name == "RuleBroken"
    assert team("ann", overrides={"house": "as agreed"}).apply_proposal(number).plan.changes


def test_a_proposal_keeps_what_is_dangerous_in_its_plan(team):
    number = team("pat").propose(greeting("two"), skip_drain=True).proposal.id

    assert [danger.subject for danger in team.director.proposal(number).dangers] == ["web/0-1 (2 instances)"]


def test_a_closed_proposal_keeps_its_plan_to_read_but_not_its_inputs(team):
    applied, rejected, overtaken = (team.approved(greeting(text)) for text in ("two", "three", "four"))
    team("ann").reject(rejected)
    team.director.apply_proposal(applied)

    assert [each.state for each in team.director.proposals()] == ["stale", "rejected", "applied"]
    with closing((store := StateFolder(team.sim.state).open()).database):
        kept = [store.proposals.plan(number) for number in (applied, rejected, overtaken)]
    assert [(each.saved, each.document["changes"]) for each in kept] == [(None, True)] * 3


def test_open_proposals_are_limited_by_author_and_old_closed_ones_go(team, monkeypatch):
    monkeypatch.setattr("planners.domain.proposals.MOST_OPEN", 2)
    monkeypatch.setattr("director.operations.proposals.CLOSED_KEPT", 1)
    pat = team("pat")
    first, second = (pat.propose(greeting(text)).proposal.id for text in ("two", "three"))

    assert refusal(pat.propose, greeting("four")).name == "LimitExceeded"
    team("ann").propose(greeting("four"))
    team.director.reject(first)
    team.director.reject(second)
    pat.propose(greeting("five"))
    assert [(each.id, each.state) for each in pat.proposals()] == [(4, "pending"), (3, "pending"), (2, "rejected")]


def test_a_run_that_dies_after_recording_its_success_has_applied_its_proposal(team):
    number = team.approved(greeting("two"))
    task = team.director.apply_proposal(number).task
    with closing((store := StateFolder(team.sim.state).open()).database):
        store.proposals.put(replace(store.proposals.get(number), state=ProposalState.APPLYING))
        store.database.change(tables.Task.update(state="error").where(tables.Task.id == task))

    assert team.state(number) == "applied"


def test_a_rejected_proposal_says_by_whom_and_why(team):
    number = team.approved(greeting("two"))
    team("bob").reject(number, reason="not today")

    for action in (team.director.apply_proposal, team("cy").approve, team.director.plan_proposal):
        error = refusal(action, number)
        assert (error.name, error.problems[0].cause) == (
            "ProposalClosed",
            "proposal 1 was rejected by 'bob': not today",
        )


@pytest.mark.parametrize(
    "move",
    [
        lambda team: team.director.deploy(greeting("three")),
        lambda team: team.director.stop("demo", "web/0"),
        lambda team: team.director.set_teams("demo", ["blue"]),
        lambda team: team.rules(approvals=2),
    ],
)
def test_a_proposal_is_stale_as_soon_as_the_state_moves(team, move):
    number = team.approved(greeting("two"))
    move(team)
    team.sim.new_calls()

    assert (team.state(number), team.director.proposals(only_open=True)) == ("stale", [])
    assert (
        refusal(team("cy").approve, number).name == refusal(team.director.apply_proposal, number).name == "StateMoved"
    )
    assert team.sim.new_calls() == []


def test_a_newer_release_behind_latest_is_not_applied_in_the_place_of_the_approved_one(team, tmp_path):
    number = team.approved(greeting("two"))
    team.director.upload_release(write_release(tmp_path / "newer", JOBS | {"node": {"template": "other"}}))

    assert refusal(team.director.apply_proposal, number).name == "StateMoved"
    assert (team.state(number), team.sim.new_calls()) == ("stale", [])


def test_a_proposal_never_builds_or_fetches_a_release(team):
    folder = {"name": "app", "version": "create", "url": f"file://{team.sim.folder / 'release'}"}

    assert refusal(team.director.propose, greeting("two", releases=[folder])).name == "ReleaseVersionNotFound"


def test_a_failed_run_is_finished_under_the_same_approval_unless_it_is_rejected(team):
    team.rules(approvals=1)
    for text, is_rejected in (("two", False), ("three", True)):
        number = team.approved(greeting(text))
        team.sim.configure(fail=[{"method": "apply", "instance": "web/1"}])
        refusal(team.director.apply_proposal, number)
        assert team.state(number) == "failed"
        team.sim.configure()
        if is_rejected:
            team("ann").reject(number)
            assert refusal(team.director.apply_proposal, number).name == "ProposalClosed"
        else:
            assert [change.name for change in team.director.apply_proposal(number).plan.changes] == ["web/1"]
            assert team.state(number) == "applied"


def test_a_proposal_that_was_rolled_back_is_not_tried_again(team):
    team.rules(approvals=1)
    number = team.approved(greeting("two", update={"on_failure": "rollback"}))
    team.sim.configure(fail=[{"method": "apply", "instance": "web/1", "times": 1}])
    refusal(team.director.apply_proposal, number)

    assert refusal(team.director.apply_proposal, number).name == "ProposalClosed"
    attempts = [(each.verb, each.status, each.proposal) for each in team.director.history("demo")]
    assert attempts[1:] == [("deploy", "failed", number), ("rollback", "succeeded", None)]


def test_of_two_who_apply_at_once_one_does(team_on_each_database):
    team = team_on_each_database
    number = team.approved(greeting("two"))

    def overtake(progress):
        if progress.detail.startswith("Task "):  # Bob has planned by now, and does not have the lock yet.
            team("cy").apply_proposal(number)

    assert "was applied by 'cy'" in str(refusal(team("bob", progress=overtake).apply_proposal, number))
    assert len(team.director.history("demo")) == 2


def test_a_rejection_just_before_the_reservation_wins(team_on_each_database):
    team = team_on_each_database
    number = team.approved(greeting("two"))

    def reject(progress):
        if progress.detail.startswith("Task "):
            team("cy").reject(number)

    assert refusal(team("bob", progress=reject).apply_proposal, number).name == "ProposalClosed"
    assert (team.sim.new_calls("apply", "stop"), len(team.director.history("demo"))) == ([], 1)


def test_decisions_at_once_lose_no_approval_and_never_undo_a_rejection(team_on_each_database):
    team = team_on_each_database
    kept, dropped = (team("pat").propose(greeting(text)).proposal.id for text in ("two", "three"))

    def decide(name):
        with team(name) as director:
            director.approve(kept)
            try:
                return director.reject(dropped) if name == "c" else director.approve(dropped)
            except DirectorError as error:
                return error.name

    with ThreadPoolExecutor(5) as pool:
        list(pool.map(decide, "abcde"))
    assert sorted(team.director.proposal(kept).proposal.approved_by) == list("abcde")
    assert team.state(dropped) == "rejected"


def test_a_proposal_is_encrypted_and_outlives_a_new_key_and_a_restore(team_on_each_database, tmp_path):
    team = team_on_each_database
    number = team.approved(greeting("((word))"), sources=Sources(values={"word": "open-sesame"}))
    team.director.replace_key()
    team.director.backup(tmp_path / "backup")

    assert "open-sesame" not in repr(team.director.proposal(number))
    assert not [path for path in team.sim.state.rglob("*.db*") if b"open-sesame" in path.read_bytes()]
    with Director(tmp_path / "restored") as restored:
        restored.restore(tmp_path / "backup")
        assert restored.proposals() == team.director.proposals()
        assert {change.after for change in restored.plan_proposal(number).root.properties} == {"open-sesame"}
        assert restored.propose(greeting("three")).proposal.id == number + 1


@pytest.mark.parametrize(
    ("message", "name"), [("\x1b[2J", "BadUsage"), ("x" * 2001, "LimitExceeded")], ids=["escape", "long"]
)
def test_a_message_that_would_disturb_a_terminal_is_refused(team, message, name):
    for action in (team.director.propose, team.director.deploy):
        assert refusal(action, greeting("two"), message=message).name == name


def test_the_commands_propose_show_approve_and_apply(tmp_path):
    cli = SimCli(tmp_path)
    cli.deploy(greeting("one"), "-m", "First light")
    made = cli.json("propose", cli.write("next.yml", greeting("two")), "-m", "Say two")

    assert made["plan"] == cli.json("plan", "next.yml") == cli.json("proposals", made["id"])["plan"]
    assert cli.json("approve", made["id"], status=1)["error"]["name"] == "ProposalNotApproved"
    assert cli.json("-d", "other", "propose", "next.yml", status=2)["error"]["name"] == "BadUsage"
    assert cli.json("proposals", 2, status=1)["error"]["name"] == "ProposalNotFound"
    assert '"one" -> "two"' in cli("proposals", 1, "--no-redact").out
    assert cli("proposals", 1, "--diff", "--no-redact").out.endswith('/properties/greeting: "one" -> "two"\n')
    assert [each["after"] for each in cli.json("proposals", 1, "--diff")] == ["<redacted>"]
    assert "two" not in cli("proposals", 1).out.replace("Say two", "")
    with Director(cli.state, operator=Operator(name="ann")) as director:
        director.approve(made["id"])
    cli("-d", "other", "apply", "--proposal", 1, status=2)
    cli("apply", "--proposal", 1)

    assert [(each["id"], each["state"]) for each in cli.json("proposals")] == [(1, "applied")]
    history = cli.json("-d", "demo", "history")
    assert [(each["message"], each["approved_by"]) for each in history] == [("First light", []), ("Say two", ["ann"])]

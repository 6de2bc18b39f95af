"""What each page says, and to whom."""

import re
from contextlib import suppress
from html.parser import HTMLParser

import pytest

from director import DirectorError, Operator, Options
from director.clouds.sim.agent import AGENT_MESSAGES
from director.tasks.running import running_task, task_file
from director.workspace import Workspace
from planners.codes import Code
from tests.support.dashboards import deploying, text_of, visitor
from tests.support.sim_director import group, manifest
from tests.support.waiting import eventually

VIEWS = ("instances", "dependencies", "history", "networks")
MARKUP = "a<i onclick='x'>\"&?#%b"


def gated(name):
    waits = [{"name": "go-ahead", "timeout": 600}]
    return manifest(group("web", depends_on=["go-ahead"]), name=name, wait_conditions=waits)


def workspace_of(estate):
    return Workspace(estate.state, None, None, Options())


def failed_task(estate, deployment, error):
    with suppress(DirectorError), running_task(workspace_of(estate), Operator(), "restart", deployment) as task:
        task.note(error)
        with task.step("Updating instance", MARKUP):
            raise DirectorError(Code.AgentJobNotRunning, error)
    return task.id


class Elements(HTMLParser):
    """The tags of a page, with their attributes."""

    def __init__(self, response):
        super().__init__()
        self.found = []
        self.feed(response.text)

    def handle_starttag(self, tag, attrs):
        self.found.append((tag, dict(attrs)))


@pytest.fixture(scope="module")
def shop(estate):
    """A deployment with two revisions, and an instance that fails."""

    def revision(size, greeting):
        db = group("db", 2, "db", azs=["z1", "z2"], persistent_disk=2048, networks=[{"name": "signalling"}])
        web = group("web", size, "web", {"greeting": greeting}, networks=[{"name": "signalling"}])
        return manifest(db, web, name="shop")

    estate.director.deploy(revision(1, "first secret"))
    task = estate.director.deploy(revision(2, "second secret")).task
    estate.director.deploy(manifest(group("web"), name="aviary"))
    estate.cloud.fail_jobs(estate.instances("shop")["db/1"].vm_cid)
    return task


def test_the_estate_has_the_worst_first_and_is_searched_and_filtered(shop, boss):
    text = eventually(lambda: "1 failing db/1" in (text := boss.read("/")) and text)

    assert text.index("shop") < text.index("aviary")
    for query in ({"q": "SHO"}, {"q": "db/1"}, {"only": "unwell"}):
        assert ("shop" in boss.read("/", **query), "aviary" in boss.read("/", **query)) == (True, False)
    assert "No deployment matches" in boss.read("/", q="nothing of the kind")


def test_a_deployment_shows_its_instances_order_history_and_subnets(shop, estate, boss):
    failing = estate.instances("shop")["db/1"]
    row = f"db/1 z2 Failing {failing.ips['signalling']} signalling 2 GB {failing.disk_cid}"
    eventually(lambda: row in boss.read("/deployments/shop"))

    assert "web/0" not in boss.read("/deployments/shop", only="unwell")
    assert "web 2 instances db" in boss.read("/deployments/shop", view="dependencies")
    history = boss.read("/deployments/shop", view="history")
    assert "/instance_groups/name=web/instances: 1 -> 2" in history
    assert "greeting: <redacted> -> <redacted>" in history
    assert re.search(r"/24 z1 3 of \d+ taken 3 by this deployment", boss.read("/deployments/shop", view="networks"))


@pytest.mark.slow
def test_a_long_list_is_paged_and_loses_no_entry(estate, boss):
    wide = manifest(group("web", 101), name="wide", update={"max_in_flight": 100})
    task = estate.director.deploy(wide).task

    pages = [boss.read("/deployments/wide", page=number) for number in (1, 2, 99)]

    assert [len(re.findall(r"web/\d+", page)) for page in pages] == [100, 1, 1]
    assert "web/100" in pages[1]
    assert "Updating instance 101 of 101" in boss.read(f"/tasks/{task}")
    assert boss.get(f"/tasks/{task}").text.count("<rect") < 150


def test_a_task_has_its_timeline_and_critical_path(shop, boss):
    text = boss.read(f"/tasks/{shop}")

    assert "Done" in text
    assert "Timeline" in text
    assert "Updating instance web/" in text.partition("Critical path Each")[2].partition("Steps")[0]


def test_only_an_admin_reads_the_failing_jobs_log(shop, estate, boss, onlooker):
    task = failed_task(estate, "shop", f"web is not running\nthe log quotes hunter2 in {estate.state}/x")
    with task_file(workspace_of(estate), task, "event").open("a") as log:
        log.write('{"time": 1, "sta{"time": 2}\n{"time": 3, "half of a line')

    assert "the log quotes hunter2 in STATE/x" in boss.read(f"/tasks/{task}")
    assert "web is not running" in onlooker.read(f"/tasks/{task}")
    assert "hunter2" not in onlooker.get(f"/tasks/{task}").text + onlooker.get("/tasks").text


@pytest.mark.slow
def test_a_failed_errand_stands_out_and_only_an_admin_reads_its_output(estate, boss, onlooker, monkeypatch):
    outcome = {"exit_code": 10, "stdout": "early\n" + "line\n" * 100 + "late", "stderr": MARKUP}
    monkeypatch.setitem(AGENT_MESSAGES, "run_errand", lambda *_: outcome)
    smoke = group("smoke", job="check", lifecycle="errand")
    estate.director.deploy(manifest(smoke, name="checked"))
    estate.director.run_errand("checked", "smoke")
    path = f"/tasks/{estate.director.tasks()[0].id}"

    whole, abridged = boss.read(path), onlooker.read(path)

    assert ("early" in whole, f"late stderr {MARKUP}" in whole) == (False, True)
    assert "Fetching logs" not in whole.partition("Steps")[0]
    assert ("smoke/0 exited with 10" in abridged, "late stderr" in abridged) == (True, False)
    assert "Errand failed" in onlooker.read("/tasks", deployment="checked")

    with suppress(DirectorError):
        estate.director.deploy(manifest(group("web", update={"verify": "smoke"}), smoke, name="checked"))
    path = f"/tasks/{estate.director.tasks()[0].id}"

    assert [MARKUP in one.read(path) for one in (boss, onlooker)] == [True, False]
    eventually(lambda: f'{path}">Its last deploy failed' in boss.get("/deployments/checked").text)


@pytest.mark.slow
def test_the_plan_of_a_deploy_through_the_api_is_no_step_that_was_interrupted(site, boss):
    task = site.admin.deploy(manifest(group("web"), name="queued")).document["id"]

    steps, _, plan = boss.read(f"/tasks/{task}").partition("Plan for 'queued'")

    assert ("Interrupted" in steps, "0 of 1" in steps, "+ create web/0" in plan) == (False, False, True)


def test_one_who_may_not_read_the_cloud_config_sees_no_range_of_it(shop, onlooker):
    text = onlooker.read("/deployments/shop", view="networks")

    assert "3 taken by this deployment" in text
    assert "/24" not in text


def test_names_and_logs_stay_text_and_no_page_has_inline_code_or_loads_from_elsewhere(estate, boss):
    odd = manifest(group(MARKUP), name=MARKUP)
    estate.director.deploy(manifest(group("web"), name=MARKUP))
    task, failed = estate.director.deploy(odd).task, failed_task(estate, MARKUP, f"{MARKUP}\n{MARKUP}\ud800")
    proposal = estate.director.propose(manifest(group("web"), name=MARKUP), message=MARKUP).proposal.id
    links = [attributes.get("href", "") for _, attributes in Elements(boss.get("/", q="onclick")).found]
    [link] = [link.removeprefix("/ui") for link in links if link.startswith("/ui/deployments/")]
    paths = ["/", "/tasks", f"/tasks/{task}", f"/tasks/{failed}", "/proposals", f"/proposals/{proposal}", link + "x"]

    for response in [*(boss.get(path, q=MARKUP) for path in paths), *(boss.get(link, view=view) for view in VIEWS)]:
        assert "<i onclick=" in text_of(response), response.url
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]
        assert "unsafe" not in response.headers["Content-Security-Policy"]
        assert response.headers["Cache-Control"] == "no-store"
        for tag, attributes in Elements(response).found:
            assert tag not in ("i", "style")
            assert not {"style", "onclick"} & attributes.keys()
            assert attributes.get("src", attributes.get("href", "#" * (tag != "script"))).startswith(("/ui/", "#"))


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/deployments/none", 404),
        ("/deployments/shop?view=other", 400),
        ("/deployments/shop?view=history&revision=9", 404),
        ("/deployments/a%00b", 400),
        ("/?page=-1", 400),
        ("/tasks/99999", 404),
        ("/tasks/one", 400),
        ("/proposals/99999", 404),
        ("/static/..%2Fapp.py", 404),
        ("/elsewhere", 404),
    ],
)
def test_a_bad_address_gets_a_page_that_says_so(shop, boss, path, status):
    response = boss.get(path)

    assert (response.status_code, "Go to the estate" in text_of(response)) == (status, True)


@pytest.mark.slow
def test_a_team_sees_and_decides_only_what_it_owns(shop, estate, site):
    for name in ("ours", "theirs"):
        estate.director.deploy(manifest(group("web"), name=name))
    estate.director.set_teams("ours", ["blue"])
    estate.director.deploy(manifest(group("web"), name="ours"))
    ours, theirs = (estate.director.propose(manifest(group("web", 2), name=n)).proposal.id for n in ("ours", "theirs"))
    member = visitor(site, "member", "--team", "blue")

    with deploying(estate, gated("theirs-gated")) as (task, _):
        eventually(estate.director.wait_conditions)
        for path in ("/", "/tasks", "/proposals", "/deployments/thers"):
            assert "ours" in member.get(path).text
            assert "theirs" not in member.get(path).text
        for path in (f"/tasks/{task}", f"/proposals/{theirs}", *(f"/deployments/shop?view={view}" for view in VIEWS)):
            assert member.get(path).status_code == 403
        answer = {"deployment": "theirs-gated", "condition": "go-ahead", "status": "SUCCESS"}
        assert member.post(f"/tasks/{task}/signals", **answer).status_code == 403
    assert "by others" not in member.read("/deployments/ours", view="networks")
    assert [member.post(f"/proposals/{number}/approve").status_code for number in (ours, theirs)] == [303, 403]
    assert [estate.director.proposal(number).proposal.state for number in (ours, theirs)] == ["approved", "pending"]


@pytest.mark.slow
def test_a_team_does_not_see_the_history_of_a_deleted_deployment_that_had_the_name(estate, site):
    estate.director.deploy(manifest(group("earlier"), name="reused"))
    estate.director.delete_deployment("reused")
    estate.director.deploy(manifest(group("web"), name="reused"))
    estate.director.set_teams("reused", ["green"])
    heir = visitor(site, "heir", "--team", "green", "--read-only")

    assert re.findall(r"\d: \w+", heir.read("/deployments/reused", view="history")) == ["3: deploy"]
    assert heir.get("/deployments/reused", view="history", revision=1).status_code == 404


@pytest.mark.slow
def test_a_proposal_leads_with_its_dangers_and_only_another_admin_decides_it(estate, site, boss, onlooker):
    estate.director.deploy(manifest(group("db", 2, persistent_disk=1024), name="store"))
    smaller = manifest(group("db", 1, persistent_disk=1024), name="store")
    number = estate.another(Operator(name="boss")).propose(smaller).proposal.id
    path, planner = f"/proposals/{number}", visitor(site, "planner", "--role", "planner")

    assert "1 danger db/1 : a disk is ORPHANED" in onlooker.read(path)
    assert [("Approve" in one.read(path), "Reject" in one.read(path)) for one in (boss, planner)] == [
        (False, True),
        (False, False),
    ]
    assert ["name=db/instances: 2 -> 1" in one.read(path) for one in (boss, onlooker)] == [True, False]
    assert "cannot approve it" in text_of(boss.post(f"{path}/approve"))
    for one in (planner, onlooker):
        assert [one.post(f"{path}/{verb}").status_code for verb in ("approve", "reject")] == [403, 403]
    assert estate.director.proposal(number).proposal.state == "pending"

    boss.post(f"{path}/reject", reason="not today")

    assert "rejected by 'boss': not today" in onlooker.read(path)


@pytest.mark.slow
@pytest.mark.parametrize("status", ["SUCCESS", "FAILURE"])
def test_an_admin_answers_a_gate_while_its_task_waits_and_no_longer(estate, boss, onlooker, status):
    name = f"gated-{status.lower()}"
    answer = {"deployment": f"{name}-inner", "condition": "go-ahead", "status": status, "reason": "change 7"}
    outer = manifest(group("web"), name=name, deployments=[{"name": "inner", "manifest": gated("inner")}])
    with deploying(estate, outer) as (task, run):
        path = f"/tasks/{task}"
        eventually(lambda: "Approve" in boss.read(path))
        assert "Approve" in boss.read("/proposals")
        assert f"{name}-inner waits for go-ahead" in onlooker.read("/")
        assert "Approve" not in onlooker.read(path)
        assert "Timeline So far" in onlooker.read(path)
        assert f"wait condition {name}-inner: go-ahead" in onlooker.read(path)
        assert "signature" not in boss.get(path).text
        assert onlooker.post(f"{path}/signals", **answer).status_code == 403

        assert boss.post(f"{path}/signals", **answer).status_code == 303

        error = run.exception(60)
    assert error is None if status == "SUCCESS" else "change 7" in str(error)
    assert boss.post(f"{path}/signals", **answer).status_code == 409
    events = workspace_of(estate).store.events.recent(action="signal", deployment=f"{name}-inner")
    assert [event.user for event in events.values()] == ["boss"]

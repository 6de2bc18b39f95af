"""The dashboard in Chromium, as an operator uses it."""

import pytest

from director import Operator
from tests.support.browser import chromium, emulate
from tests.support.dashboards import admin_password, deploying
from tests.support.serving import on_sim, serving
from tests.support.sim_director import SimDirector, group, manifest
from tests.support.waiting import eventually

SECRETS = "first-planted-secret", "second-planted-secret", "third-planted-secret"


def shop(greeting, name="shop"):
    web = group("web", 3, "web", {"greeting": greeting}, azs=["z1", "z2"])
    return manifest(group("db", 1, "db", persistent_disk=1024), web, name=name)


def staged(name):
    """It stops at a gate between its two groups, so that no test depends on timing."""
    waits = [{"name": "staged", "timeout": 600}, {"name": "approved", "timeout": 600, "depends_on": ["staging"]}]
    groups = group("staging", depends_on=["staged"]), group("web", 2, depends_on=["approved"])
    return manifest(*groups, name=name, wait_conditions=waits)


class Tab:
    def __init__(self, browser, server):
        self.browser, self.root = browser, server.variables["BOSH_ENVIRONMENT"] + "/ui"

    def open(self, path):
        self.browser.get(self.root + path)

    def log_in(self, name, password):
        self.browser.execute_cdp_cmd("Network.clearBrowserCookies", {})
        self.open("/")
        self.browser.find_element("name", "username").send_keys(name, "\t", password, "\n")
        self.wait_for("Estate")

    def text(self, selector="main"):
        script = "return document.querySelector(arguments[0])?.innerText ?? ''"
        return " ".join(self.browser.execute_script(script, selector).split())

    def wait_for(self, text, selector="main"):
        eventually(lambda: text in self.text(selector))

    def press(self, label):
        """Clicks a link or a button. A refresh may replace it between being found and being clicked."""
        from selenium.common import StaleElementReferenceException
        from selenium.webdriver.support.wait import WebDriverWait

        def click(browser):
            browser.find_element("xpath", f"//*[self::a or self::button][normalize-space()='{label}']").click()
            return True

        WebDriverWait(self.browser, 60, ignored_exceptions=[StaleElementReferenceException]).until(click)


@pytest.fixture(scope="module")
def sim(tmp_path_factory):
    sim = SimDirector(tmp_path_factory.mktemp("estate"))
    sim.director.deploy(manifest(group("web"), name="blog"))
    for greeting in SECRETS[:2]:
        sim.director.deploy(shop(greeting))
    sim.cloud.fail_jobs(sim.instances("shop")["web/1"].vm_cid)
    return sim


@pytest.fixture(scope="module")
def server(sim):
    with serving(on_sim(sim.folder), "--silence", "86400") as server:
        yield server


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("chromium")) as browser:
        yield browser


@pytest.fixture
def tab(browser, server):
    """The browser, logged in as `admin`. It must log no error, such as one of the content security policy."""
    tab = Tab(browser, server)
    tab.log_in("admin", admin_password(server))
    yield tab
    assert [entry["message"] for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []


def test_an_operator_logs_in_and_finds_the_failing_instance(tab, sim):
    tab.wait_for("shop 4 instances 1 failing web/1", "tbody tr")
    tab.browser.find_element("tag name", "body").send_keys("/")
    tab.browser.switch_to.active_element.send_keys("web/1\n")
    eventually(lambda: "shop" in (text := tab.text()) and "blog" not in text)

    tab.press("shop")
    tab.press("Show only those that are down")

    tab.wait_for("1 instance, failing or silent")
    assert f"web/1 z2 Failing {sim.instances('shop')['web/1'].ips['default']}" in tab.text("#instances")


def test_a_deploy_advances_without_a_reload_and_keeps_what_is_being_typed(tab, sim):
    with deploying(sim, staged("watched")) as (task, run):
        tab.open(f"/tasks/{task}")
        tab.browser.execute_script("window.isFirstLoad = true")
        tab.wait_for("waits for “staged”")
        assert "Updating instance" not in tab.text()

        sim.director.signal("watched", "staged")

        tab.wait_for("Updating instance 1 of 3")
        tab.wait_for("waits for “approved”")
        tab.browser.find_element("name", "reason").send_keys("half a thought\n")
        facts = tab.text("#facts")
        eventually(lambda: tab.text("#facts") != facts)
        assert tab.browser.find_element("name", "reason").get_property("value") == "half a thought"
        assert not run.done()

        sim.director.signal("watched", "approved")

        tab.wait_for("Done", "#state")
        assert "Updating instance 3 of 3" in tab.text()
        assert "Updating instance web/0" in tab.text("#critical-path")
        assert tab.browser.execute_script("return window.isFirstLoad")


def test_an_admin_approves_a_proposal(tab, sim):
    sim.director.deploy(shop("before", "reviewed"))
    number = sim.another(Operator(name="ci")).propose(shop("after", "reviewed"), message="Say more").proposal.id
    tab.press("Proposals")
    tab.press(f"{number}: reviewed")
    tab.wait_for("3 to update")

    tab.press("Approve")

    tab.wait_for("Approved", "#state")
    assert sim.director.proposal(number).proposal.approved_by == ("admin",)


def test_a_read_only_user_sees_no_secret_and_no_button_on_pages_that_fit_a_phone(tab, sim, server):
    number = sim.another(Operator(name="ci")).propose(shop(SECRETS[2])).proposal.id
    tab.log_in("reader", server.command.json("create-user", "reader", "--read-only")["password"])
    emulate(tab.browser, "dark", 360)
    with deploying(sim, staged("gated")) as (task, _):
        tab.open(f"/tasks/{task}")
        tab.wait_for("waits for “staged”")
        views = (f"/deployments/shop?view={view}" for view in ("instances", "dependencies", "history", "networks"))
        for path in ("/", "/tasks", f"/tasks/{task}", "/tasks/4", "/proposals", f"/proposals/{number}", *views):
            tab.open(path)

            assert not [secret for secret in (*SECRETS, "signature=") if secret in tab.browser.page_source], path
            assert [button.text for button in tab.browser.find_elements("tag name", "button")] == ["Log out"], path
            assert tab.browser.execute_script("return document.documentElement.scrollWidth") <= 360, path
    emulate(tab.browser, "light", 1280)

from html.parser import HTMLParser

from tests.support.command_line import Command
from tests.support.sim_director import group, manifest
from tests.support.stacks import WAITING, greeter


class Page(HTMLParser):
    def __init__(self, stack, task):
        super().__init__()
        self.tags, self.bars = set(), []
        Command(stack.folder)("task", task, "--timeline", "page.html")
        self.text = (stack.folder / "page.html").read_text()
        self.feed(self.text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if "title" in (attributes := dict(attributes)):
            self.bars.append(attributes)

    def titles(self, *classes):
        return [bar["title"].partition(":")[0] for bar in self.bars if set(classes) <= set(bar["class"].split())]


def test_the_critical_path_is_the_chain_that_held_the_run_up(stack):
    def document(greeting):
        groups = {"first": (2, []), "aside": (1, []), "last": (1, ["first", "aside"])}
        return manifest(*(greeter(name, greeting, size, depends_on=its) for name, (size, its) in groups.items()))

    stack.deploy(document("v1"))
    stack.configure(latency={"start": 0.1})

    page = Page(stack, stack.deploy(document("v2")).task)

    assert [title.split()[2] for title in page.titles("update", "critical")] == ["first/0", "first/1", "last/0"]
    assert len(page.titles("update")) == 4


def test_steps_that_overlap_lie_in_lanes_of_their_own(stack):
    stack.configure(latency={"create_vm": 0.05})

    page = Page(stack, stack.deploy(manifest(group("web", 3))).task)

    lanes = [bar["style"].partition(";")[0] for bar in page.bars if "create-vm" in bar["class"]]
    assert lanes == ["--at: 0", "--at: 1", "--at: 2"]


def test_a_rolled_back_deploy_shows_its_failure_and_its_rollback(stack):
    stack.deploy(manifest(greeter("web")))
    stack.configure(fail=[{"method": "pre-start", "times": 1}])
    stack.failure(manifest(greeter("web", "v2"), update={"on_failure": "rollback"}))

    page = Page(stack, stack.director.tasks()[0].id)

    assert (len(page.titles("update")), len(page.titles("failed"))) == (2, 1)
    assert '<div class="run">rollback</div>' in page.text


def test_names_and_reasons_stay_text_and_the_page_loads_nothing(stack):
    name = '"><script>alert(1)'
    stack.signal_at(WAITING, name, {"status": "FAILURE", "reason": "<img src=x>"}, condition=name)
    stack.failure(manifest(wait_conditions=[{"name": name, "timeout": 1}]))

    page = Page(stack, stack.director.tasks()[0].id)

    assert page.titles("failed") == [f"Waiting for {name}"]
    assert "&lt;img src=x&gt;" in page.text
    assert page.tags.isdisjoint({"script", "img", "link"})
    assert "url(" not in page.text


def test_a_task_without_steps_says_so(stack):
    upload = stack.director.tasks()[0].id

    assert "has no timeline" in Command(stack.folder)("task", upload, "--timeline", "page.html", status=1).err
    assert "There was nothing to do" in Page(stack, stack.deploy(manifest()).task).text

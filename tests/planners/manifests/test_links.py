import pytest

from planners.domain.desired import ExternalLink, LocalLink, ManualLink, Provided, SharedLink
from tests.support.binding import APP, Offline, Uploads, bound, errors, group, job, manifest, release, warnings

DB = Provided("db", "sql", ("port",))
SHARED = SharedLink("main", "sql", {"networks": ["net"]})
CATALOG = Uploads(shared={"data": [SHARED]})


def deployment(consumer, *providers):
    return manifest(group("front", consumer), *(group(f"p{n}", provider) for n, provider in enumerate(providers)))


def links(consumer, *providers):
    return bound(deployment(consumer, *providers), catalog=CATALOG).groups[0].jobs[0].consumes


def proxy(entry):
    return job("proxy", consumes={"backend": entry})


def test_a_link_without_an_entry_goes_by_type():
    assert links(job("proxy"), job("db")) == {"backend": LocalLink("p0", "db", DB)}


def test_from_chooses_a_provider_by_its_alias():
    aliased = job("db", provides={"db": {"as": "main", "shared": True}})

    found = links(proxy({"from": "main", "network": "net"}), job("db"), aliased)

    assert found == {"backend": LocalLink("p1", "db", Provided("main", "sql", ("port",), shared=True), "net")}


def test_nil_switches_off_either_end():
    assert links(job("web", consumes={"store": "nil"}), job("db")) == {}
    assert links(job("proxy"), job("db", provides={"db": "nil"}), job("db"))["backend"].group == "p1"


def test_an_optional_link_may_have_no_provider():
    assert links(job("web")) == {}


def test_a_manual_link_is_taken_as_written():
    content = {"instances": [{"address": "db.example.com"}], "properties": {"password": "((pw))"}, "address": "x"}

    assert links(proxy(content), job("db")) == {"backend": ManualLink(content)}


def test_a_custom_provider_passes_on_the_properties_it_lists():
    custom = [{"name": "mine", "type": "sql", "properties": ["port", "extra"]}]
    provider = job("node", custom_provider_definitions=custom, properties={"extra": 1})

    front, back = bound(deployment(job("proxy"), provider)).groups

    assert front.jobs[0].consumes["backend"].provided == Provided("mine", "sql", ("port", "extra"))
    assert back.jobs[0].properties["extra"] == 1


def test_a_link_may_come_from_another_deployment():
    assert links(proxy({"from": "main", "deployment": "data"})) == {"backend": ExternalLink("data", SHARED)}
    assert links(proxy({"from": "db", "deployment": "d"}), job("db")) == {"backend": LocalLink("p0", "db", DB)}


@pytest.mark.parametrize(
    ("jobs", "words"),
    [
        ([job("proxy")], "no provider of type 'sql'"),
        ([job("web"), job("db"), job("db")], "2 providers ('db' of p0/db, 'db' of p1/db)"),
        ([job("web", consumes={"store": {"from": "dbs"}}), job("db")], "did you mean 'db'"),
        ([proxy("nil"), job("db")], "is required"),
        ([proxy(None), job("db")], "write nil"),
        ([proxy({"from": "db", "network": "other"}), job("db")], "which its provider is not on"),
        ([proxy({"from": "db", "instances": []}), job("db")], "keep one or the other"),
        ([proxy({"properties": {}})], "need 'instances'"),
        ([proxy({"from": "db", "type": "x"}), job("db")], "only the job's spec"),
        ([proxy({"from": "main", "deployment": "gone"})], "there is no deployment 'gone'"),
        ([proxy({"from": "db", "deployment": "data"})], "no shared providers named 'db'"),
        ([proxy({"from": "main", "deployment": "data", "network": "x"})], "which its provider is not on"),
        ([job("db", custom_provider_definitions=[{"name": "db", "type": "x"}])], "already provides"),
        ([job("db", custom_provider_definitions=[{"name": "x", "type": "x", "properties": ["y"]}])], "not declare"),
    ],
)
def test_a_link_that_cannot_be_made_is_one_error_that_says_why(jobs, words):
    (problem,) = errors(deployment(*jobs), catalog=CATALOG)

    assert problem.code.name == "DirectorError"
    assert words in str(problem)


def test_an_entry_for_a_link_that_the_job_lacks_is_a_warning():
    (warning,) = warnings(deployment(job("web", consumes={"stor": {"from": "db"}})))

    assert "did you mean 'store'" in warning


@pytest.mark.parametrize(
    ("jobs", "words"),
    [
        ([job("proxy"), job("unknown")], "one without may provide it"),
        ([proxy({"from": "main", "deployment": "data"})], "cannot be checked"),
    ],
)
def test_offline_a_link_that_cannot_be_known_is_a_warning(jobs, words):
    assert words in warnings(deployment(*jobs), catalog=Offline(lambda ref: APP))[-1]


def test_offline_a_missing_provider_is_an_error_if_the_specs_know_its_type():
    older = release("app", "1", {"name": "proxy", "consumes": [{"name": "backend", "type": "sql"}]})

    assert "no provider" in errors(deployment(job("proxy")), catalog=Offline(lambda ref: APP))[0].cause
    assert "in any spec" in warnings(deployment(job("proxy")), catalog=Offline(lambda ref: older))[0]

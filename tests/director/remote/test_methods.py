"""The table of who may call what, and the forms in which values travel."""

import json

import pytest

from director import Options
from director.api import operations
from director.clouds.local.defaults import DEFAULT_CLOUD_CONFIG
from director.remote.methods import METHODS, ON_THE_HOST
from director.remote.parameters import Kind, kinds_of
from director.remote.wire import MALFORMED, Decoder, Encoder, PlainDecoder, PlainEncoder, error_document, error_of
from director.server.calls.requests import hint_of
from planners import plan_deploy
from planners.codes import Code
from planners.documents import load
from planners.documents.tree import as_written, location_of
from planners.errors import DirectorError, Location
from planners.views.document import plan_document
from tests.support.sim_director import group, manifest


def over_the_wire(value, encoder, decoder):
    return decoder(json.loads(json.dumps(encoder(value))))


def test_every_method_of_director_is_classified_once():
    """Add a new method to `director/remote/methods.py`."""
    assert sorted([*METHODS, *ON_THE_HOST]) == sorted(operations())


@pytest.mark.parametrize("name", METHODS)
def test_the_server_can_check_every_argument(name):
    kinds = kinds_of(operations()[name], METHODS[name])

    assert all(hint_of(name, parameter) for parameter, kind in kinds.items() if kind is Kind.PLAIN)


def test_a_document_keeps_its_lines_and_its_spelling():
    sent = load("version: 1.10\nitems:\n- 010\n- {1: .inf}\n", "file.yml")

    got = over_the_wire(sent, PlainEncoder(), PlainDecoder())

    assert got == sent
    assert (as_written(got["version"]), as_written(got["items"][0])) == ("1.10", "010")
    assert location_of(got["items"], 1) == Location("file.yml", 4)


def test_a_plan_arrives_whole():
    plan = plan_deploy(manifest(group("web", 3)), cloud_config=DEFAULT_CLOUD_CONFIG)

    got = over_the_wire(plan, Encoder(), Decoder())

    assert plan_document(got, redact=False) == plan_document(plan, redact=False)
    assert got["web/0"].spec.vm is got["web/1"].spec.vm


def test_an_error_keeps_its_name_its_place_and_its_warnings():
    error = DirectorError(Code.FileUnreadable, "cause", "fix", Location("file.yml", 3))
    error.warnings = ("careful",)

    got = error_of(json.loads(json.dumps(error_document(error))))

    assert (got.problems, got.warnings, str(got)) == (error.problems, error.warnings, str(error))


@pytest.mark.parametrize(
    ("decoder", "form"),
    [
        (PlainDecoder, ["record", ["planners.errors:Problem"]]),
        (PlainDecoder, ["enum", "planners.errors:Location", "x"]),
        (PlainDecoder, ["at", ["list"], 1, None]),
        (Decoder, ["record", ["subprocess:Popen"]]),
        (Decoder, ["record", ["director.api:Director"]]),
        (Decoder, ["enum", "director.remote.methods:StrEnum", "x"]),
        (Decoder, ["record", ["director.api:Options", *vars(Options())], *vars(Options()).values()]),
    ],
)
def test_nothing_but_data_is_built(decoder, form):
    with pytest.raises(MALFORMED):
        decoder()(form)

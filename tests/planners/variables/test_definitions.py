import pytest

from planners.documents import load, read
from planners.errors import ProblemCollector
from planners.variables.definitions import read_definitions
from tests.support.environment import require_shared


def definitions_of(*entries, rest="", known=()):
    problems = ProblemCollector()
    text = "variables:\n" + "".join(f"- {{{entry}}}\n" for entry in entries) + rest
    return read_definitions(load(text, "m.yml"), problems, known), problems


def test_a_variables_own_update_mode_wins_over_the_feature():
    definitions, problems = definitions_of(
        "name: a, type: password, update: {strategy: on-stemcell-change}",
        "name: b, type: rsa, update_mode: no-overwrite",
        rest="features: {converge_variables: true}",
    )
    assert [(each.update_mode, each.waits_for_stemcell) for each in definitions] == [
        ("converge", True),
        ("no-overwrite", False),
    ]
    assert not problems.errors


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("type: password", "no name"),
        ("name: a, type: pasword", "unknown type"),
        ("name: first, type: rsa", "declared twice"),
        ("name: a, type: rsa, update_mode: always", "unknown update_mode"),
        ("name: a, type: rsa, update-mode: converge", "did you mean 'update_mode'"),
        ("name: a, type: rsa, options: [1]", "must be a mapping"),
        ("name: a, type: rsa, options: {key_length: 512}", "2048"),
        ("name: a, type: password, options: {exclude_lower: y, exclude_upper: y, exclude_number: y}", "excludes every"),
        ("name: a, type: certificate, options: {common_name: a}", "nothing to sign it"),
        ("name: a, type: certificate, options: {ca: firts}", "did you mean 'first'"),
        ("name: a, type: certificate, options: {ca: first}", "not a CA"),
        ("name: a, type: certificate, options: {ca: a, is_ca: true}", "a -> a"),
        ("name: a, type: certificate, options: {is_ca: true, key_usage: [anything]}", "digital_signature"),
    ],
)  # fmt: skip
def test_a_bad_definition_is_reported_at_its_line(entry, message):
    _, problems = definitions_of("name: first, type: password", entry)
    (problem,) = problems.errors
    assert message in str(problem)
    assert problem.at.line == 3


def test_a_ca_may_come_from_elsewhere():
    entries = [f"name: c{n}, type: certificate, options: {{ca: {ca}}}" for n, ca in enumerate(["given", "/x", "((y))"])]
    definitions, problems = definitions_of(*entries, known={"given"})
    assert (len(definitions), problems.errors) == (3, ())


def test_the_variables_of_real_manifests_are_valid():
    problems = ProblemCollector()
    manifests = require_shared("corpus/deployments").glob("*/manifest.yml")
    assert sum(len(read_definitions(read(path), problems)) for path in manifests) > 200
    assert (problems.errors, problems.warnings) == ((), ())

"""What becomes of a job's properties on their way from the manifest to its templates."""

import json

import pytest

from director import DirectorError
from planners.digests import as_json
from planners.domain.rendering import TYPED_PATHS, typed_paths
from tests.support.sim_director import SimDirector, group, manifest, write_release

DRAFT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
NODE = {"properties": {"port": {"default": 80}, "tls.ca": {"default": ""}}, "template": ""}
SCHEMA = DRAFT | {
    "properties": {
        "port": {"type": "integer", "minimum": 1, "pattern": r"\p{L}"},
        "tls": {"properties": {"ca": {"type": "certificate"}}},
    }
}


@pytest.mark.parametrize(
    ("name", "source", "expected"),
    [
        ("a.erb", "<%= p('m').keys.inspect %> <%= p('m')[80][0][true] %>", '[80, 1.5, "443"] on'),
        ("a.erb", "<%= properties.m['443'] %> <%= spec.typed_paths.inspect %>", "tls nil"),
        ("a.j2", "{{ p('m') | list }} {{ p('m')[80][0][true] }}", "[80, 1.5, '443'] on"),
    ],
)
def test_a_key_keeps_its_type_although_properties_are_stored_as_json(bench, name, source, expected):
    properties = {"m": {80: [{True: "on"}], 1.5: "", "443": "tls"}}
    stored = as_json({"properties": properties, TYPED_PATHS: list(typed_paths(properties))})

    assert bench.texts(name, source, **stored) == [expected]


def test_a_number_key_is_a_number_from_the_manifest_and_text_from_a_default(tmp_path):
    template = "{% if (p('a') | list) + (p('b') | list) != [80, '81'] %}{{ fail('wrong keys') }}{% endif %}"
    director = SimDirector(tmp_path).director
    write_release(tmp_path / "r", {"node": {"properties": {"a": {}, "b": {"default": {81: 1}}}, "template": template}})
    releases = [{"name": "app", "version": "create", "url": f"file://{tmp_path}/r"}]
    document = manifest(group("a", properties={"a": {80: "http"}}), releases=releases)

    director.deploy(document)

    assert director.plan(document).is_empty
    assert len(director.recreate("demo", converge=False).plan.changes) == 1


def with_schema(tmp_path, schema):
    director, folder = SimDirector(tmp_path).director, write_release(tmp_path / "r", {"node": NODE})
    (folder / "jobs/node/properties_schema.json").write_text(schema if isinstance(schema, str) else json.dumps(schema))
    director.upload_release(folder)
    return director


def test_properties_must_fit_the_schema_of_their_job(tmp_path):
    director = with_schema(tmp_path, SCHEMA)
    ca = {"name": "ca", "type": "certificate", "options": {"is_ca": True, "common_name": "ca"}}

    assert director.plan(manifest(group("a"))).warnings == ()
    assert director.plan(manifest(group("a", properties={"tls": {"ca": "((ca.ca))"}}), variables=[ca])).changes
    with pytest.raises(DirectorError) as raised:
        director.plan(manifest(group("a", 2, properties={"port": "hunter2", "tls": {"ca": "hunter2"}})))

    assert [problem.cause.partition(": ")[2] for problem in raised.value.problems] == [
        "property 'port' breaks this rule of properties_schema.json: type: \"integer\"",
        "property 'tls.ca' breaks this rule of properties_schema.json: type: \"certificate\"",
    ]


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ("{", "is not a valid JSON Schema"),
        ({}, "is not of a supported draft"),
        (DRAFT | {"type": "thing"}, "is not a valid JSON Schema"),
        (DRAFT | {"$ref": "other.json"}, "something that is not in it"),
    ],
)
def test_a_faulty_schema_is_an_error_of_its_release(tmp_path, schema, cause):
    with pytest.raises(DirectorError, match=cause):
        with_schema(tmp_path, schema).plan(manifest(group("a")))

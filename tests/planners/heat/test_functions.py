"""HOT's intrinsic functions, conditions, parameters and environments."""

import pytest
import yaml

from tests.support.heat import Translated, attr, hot, param, ref, refusal, resource, server


def value_of(expression, version="wallaby", **sections):
    return Translated(hot(version=version, outputs={"it": expression}, **sections)).outputs["it"]


def expression(text):
    return yaml.safe_load(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("str_replace: {template: $a $ab, params: {$a: $ab, $ab: 2}}", "$ab 2"),
        ("str_replace: {template: a b c, params: {a: null, b: true, c: {z: 1, k: [2]}}}", ' True {"k": [2], "z": 1}'),
        ("str_replace: {template: {str_replace: {template: aX, params: {X: b}}}, params: {ab: whole}}", "whole"),
        ("list_join: [', ', [a, null], [], [{k: v}]]", 'a, , {"k": "v"}'),
        ("str_split: [',', 'a,b']", ["a", "b"]),
        ("str_split: [',', 'a,b', '1']", "b"),
        ("digest: [MD5, '']", "d41d8cd98f00b204e9800998ecf8427e"),
        ("repeat: {for_each: {X: [a, b], Z: ['1', '2']}, template: XZ}", ["a1", "a2", "b1", "b2"]),
        (
            "repeat: {for_each: {X: [a, b], Z: ['1', '2']}, template: {X: Z}, permutations: false}",
            [{"a": "1"}, {"b": "2"}],
        ),
        ("repeat: {for_each: {X: {a: 1}}, template: [X]}", [["a"]]),
        ("map_merge: [{a: 1, b: 1}, null, {b: 2}]", {"a": 1, "b": 2}),
        ("map_replace: [{a: x, b: [x]}, {keys: {a: c}, values: {x: z}}]", {"c": "z", "b": ["x"]}),
        ("filter: [[1], [1, 2, 1]]", [2]),
        ("list_concat: [[1], null, [1, 2]]", [1, 1, 2]),
        ("list_concat_unique: [[2, 1], [1, 3]]", [2, 1, 3]),
        ("contains: [a, [a, b]]", True),
        (
            "make_url: {scheme: http, host: '::1', port: 80, path: a b, query: {q: a/b c}}",
            "http://[::1]:80/a%20b?q=a/b+c",
        ),
        ("make_url: {scheme: ftp, username: u, password: 'p/@', host: h, fragment: f}", "ftp://u:p%2F%40@h#f"),
        ("if: [{and: [true, {not: {equals: [1, 2]}}]}, chosen, {get_param: undefined}]", "chosen"),
        ("[a, {if: [false, b]}, {k: {if: [false, c]}}]", ["a", {}]),
        ("get_param: OS::stack_name", "demo"),
    ],
)
def test_a_function_gives_what_heat_gives(text, expected):
    assert value_of(expression(text)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Fn::Select: [1, [a, b]]", "b"),
        ("Fn::Join: ['-', {'Fn::Split': [',', 'a,b']}]", "a-b"),
        ("Fn::Base64: {'Fn::Replace': [{$a: b}, $a]}", "b"),
        ("Fn::MemberListToMap: [Name, Value, [.member.0.Name=a, .member.0.Value=b]]", {"a": "b"}),
        ("map_merge: [a]", {"map_merge": ["a"]}),
    ],
)
def test_the_first_version_has_cloudformations_functions_and_none_of_the_later_ones(text, expected):
    assert value_of(expression(text), version="2013-05-23") == expected


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("str_replace_strict: {template: a, params: {b: c}}", "ValidationInvalidValue"),
        ("str_replace_vstrict: {template: a, params: {a: ''}}", "ValidationInvalidValue"),
        ("str_replace: [a]", "ValidationInvalidValue"),
        ("list_join: [',', text]", "ValidationInvalidValue"),
        ("str_split: [',', a, 1]", "ValidationInvalidValue"),
        ("get_attr: nothing", "ValidationInvalidValue"),
        ("get_resource: nothing", "UnknownDependency"),
        ("get_file: missing.sh", "FileUnreadable"),
        ("get_file: 'http://example.invalid/a.sh'", "NotSupported"),
        ("yaql: {expression: $.data, data: 1}", "NotSupported"),
    ],
)
def test_a_function_that_cannot_be_evaluated_is_an_error_at_its_line(text, name):
    error = refusal(f"heat_template_version: pike\noutputs:\n  it:\n    value:\n      {text}\n")

    assert (error.name, str(error.problems[0].at)) == (name, "top.yaml:5")


def test_a_template_that_asks_for_a_vast_value_is_refused():
    resources = {"v0": resource("OS::Heat::Value", value="x" * 1000)}
    for step in range(1, 9):
        grown = {"str_replace": {"template": "x" * 1000, "params": {"x": attr(f"v{step - 1}", "value")}}}
        resources[f"v{step}"] = resource("OS::Heat::Value", value=grown)

    assert refusal(hot(resources)).name == "LimitExceeded"


def test_a_resource_whose_condition_is_false_is_not_there_and_its_values_are_null():
    template = hot(
        {
            "big": server() | {"condition": "is_big"},
            "small": server(depends_on="big") | {"condition": {"not": "is_big"}},
        },
        parameters={"size": {"type": "string", "default": "small"}},
        conditions={"is_big": {"equals": [param("size"), "big"]}},
        outputs={"big": ref("big")},
    )

    assert (list(Translated(template).groups), Translated(template).outputs) == (["small"], {"big": None})
    assert list(Translated(template, parameters={"size": "big"}).groups) == ["big"]


@pytest.mark.parametrize(
    ("type", "given", "expected"),
    [
        ("number", "1.5", 1.5),
        ("boolean", "On", True),
        ("string", 7, "7"),
        ("comma_delimited_list", "a, b", ["a", " b"]),
        ("comma_delimited_list", "", []),
        ("json", '{"a": [1]}', {"a": [1]}),
    ],
)
def test_a_parameter_has_its_type(type, given, expected):
    template = hot(parameters={"p": {"type": type}}, outputs={"it": param("p")})

    assert Translated(template, parameters={"p": given}).outputs["it"] == expected


@pytest.mark.parametrize(
    ("type", "constraint", "good", "bad"),
    [
        ("string", {"length": {"max": 3}}, "abc", "hush"),
        ("number", {"range": {"min": 1, "max": 5}}, "5", "77"),
        ("number", {"modulo": {"step": 2, "offset": 1}}, "3", "44"),
        ("string", {"allowed_values": [4, 6]}, "4", "hush"),
        ("comma_delimited_list", {"allowed_values": ["a", "b"]}, "b,a", "a,hush"),
        ("string", {"allowed_pattern": "[a-z]+"}, "abc", "hush1"),
        ("string", {"custom_constraint": "ip_addr"}, "10.0.0.1", "hush"),
    ],
)
def test_a_value_that_breaks_a_constraint_is_refused_and_not_shown(type, constraint, good, bad):
    template = hot(parameters={"p": {"type": type, "constraints": [constraint]}})

    Translated(template, parameters={"p": good})
    error = refusal(template, parameters={"p": bad})

    assert error.name == "ValidationInvalidValue"
    assert bad not in str(error)


def test_missing_and_unknown_parameters_are_all_named():
    error = refusal(hot(parameters={"image": {"type": "string"}}), parameters={"imgae": "x"})

    assert [problem.code.name for problem in error.problems] == ["ValidationExtraField", "ValidationMissingField"]


def test_a_flag_beats_an_environment_whose_defaults_alone_reach_nested_templates():
    parameters = {name: {"type": "string", "default": "template"} for name in "abc"}
    values = [param(name) for name in "abc"]
    files = {
        "inner.yaml": hot(parameters=parameters, outputs={"all": values}),
        "one.env": "parameters: {a: one, b: one}\nparameter_defaults: {c: default}",
        "two.env": "parameters: {a: two, b: two}".encode("utf-16"),
    }
    outputs = {"top": values, "inner": attr("inner", "all")}
    template = hot({"inner": {"type": "inner.yaml"}}, parameters=parameters, outputs=outputs)

    result = Translated(template, files, environments=["one.env", "two.env"], parameters={"a": "flag"})

    assert result.outputs == {"top": ["flag", "two", "default"], "inner": ["template", "template", "default"]}


def test_the_registry_maps_types_to_templates_beside_it_and_to_other_types():
    registry = {
        "OS::Nova::Server": "../lib/wrapped.yaml",
        "My::*": "OS::Heat::*",
        "resources": {"spare*": {"OS::Nova::Server": "OS::Heat::None"}},
    }
    files = {
        "env/site.yaml": yaml.safe_dump({"resource_registry": registry}),
        "lib/wrapped.yaml": hot({"server": server(user_data={"get_file": "boot.sh"})}),
        "lib/boot.sh": b"\xef\xbb\xbf#!/bin/sh\r\necho up\r\n",
    }
    resources = {"web": {"type": "OS::Nova::Server"}, "spare1": server(), "v": resource("My::Value", value=1)}

    result = Translated(hot(resources, outputs={"v": attr("v", "value")}), files, environments=["env/site.yaml"])

    assert (list(result.groups), result.outputs) == (["web"], {"v": 1})
    assert result.files["release/jobs/web/templates/user-data.j2"] == "#!/bin/sh\necho up\n"


@pytest.mark.parametrize(
    ("template", "name"),
    [
        ("", "ValidationInvalidValue"),
        ("heat_template_version: 1999-01-01", "ValidationInvalidValue"),
        ("heat_template_version: pike\nresources: [a]", "ValidationInvalidValue"),
        ("heat_template_version: pike\nresources: {a: {", "InvalidYamlError"),
        ("AWSTemplateFormatVersion: '2010-09-09'", "NotSupported"),
        (hot({"self": {"type": "top.yaml"}}), "LimitExceeded"),
        (hot({"a": server(depends_on="b"), "b": server(name=ref("a"))}), "DependencyCycle"),
        (hot({"a": server() | {"condition": "c"}}, conditions={"c": {"not": "c"}}), "ValidationInvalidValue"),
    ],
)
def test_a_faulty_template_is_an_error_with_a_line(template, name):
    error = refusal(template)

    assert error.name == name
    assert error.problems[0].at.line

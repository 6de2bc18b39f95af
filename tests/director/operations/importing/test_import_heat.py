"""`import-heat` as a command, and what the imported files render to. No imported script runs here."""

import shlex

import pytest

from tests.support.command_line import Command
from tests.support.heat import Imported, attr, group_of, hot, param, ref, refusal, resource, server

AWKWARD = "{{ 7*7 }} {% raw %} ${#all[@]} $((i)) ((name)) <%= x %> 'a' \"b\" \\n é {"


@pytest.fixture
def command(tmp_path):
    (tmp_path / "top.yaml").write_text(hot({"web": server("echo hello")}))
    return Command(tmp_path)


def test_the_command_that_an_import_prints_deploys_its_files(command):
    printed = command("import-heat", "top.yaml", "--name", "shop", "--out", "new/my shop").out

    assert not command.state.exists()
    command(*shlex.split(printed.splitlines()[-1])[1:], "-n")
    assert [row["group"] for row in command.json("--state", ".rehearsal", "instances")] == ["web"]


def test_a_folder_that_is_not_empty_is_left_alone(command):
    (command.folder / "out").mkdir()
    command("import-heat", "top.yaml", "--name", "shop", "--out", "out")
    (command.folder / "out/manifest.yml").write_text("mine")

    error = command.json("import-heat", "top.yaml", "--name", "shop", "--out", "out", status=1)["error"]

    assert (error["name"], (command.folder / "out/manifest.yml").read_text()) == ("OperationFailed", "mine")


@pytest.mark.parametrize(
    ("flags", "status"),
    [(["--name", "a b"], 2), (["--parameter", "hush"], 2), (["--parameter", "a=hush"], 1), (["--env-file", "no"], 1)],
)
def test_a_failed_import_writes_nothing(command, flags, status):
    outcome = command("import-heat", "top.yaml", "--name", "shop", "--out", "a/b", *flags, status=status)

    assert [path.name for path in command.folder.iterdir()] == ["top.yaml"]
    assert "hush" not in outcome.err


def test_text_stays_text_in_scripts_properties_and_outputs(tmp_path):
    params = {"OPEN": param("open"), "SHUT": param("shut"), "SHORT": "{{ x }}", "NUMBER": "007"}
    template = hot(
        {"web": server(f"{AWKWARD}OPEN SHUT SHORT NUMBER {{", params, flavor="((odd))")},
        parameters={"open": {"type": "string", "default": AWKWARD}, "shut": {"type": "string", "hidden": True}},
        outputs={"text": {"list_join": [" ", [param("open"), attr("web", "first_address")]]}},
    )

    with Imported(tmp_path, template, values={"shut": "{{ y }}'"}) as imported:
        imported.deploy()

        assert imported.rendered("web/0") == f"#!/bin/sh\n{AWKWARD}{AWKWARD} {{{{ y }}}}' {{{{ x }}}} 007 {{"
        assert imported.director.outputs("demo") == {"text": f"{AWKWARD} 10.128.0.10"}


def test_a_script_gets_its_index_its_twins_address_and_the_list_of_another_group(tmp_path):
    pair = hot(
        {"db": server(), "app": server("INDEX DB", {"INDEX": param("index"), "DB": attr("db", "first_address")})},
        parameters={"index": {"type": "number"}},
        outputs={"address": attr("app", "first_address")},
    )
    apps = attr("pairs", "address")
    resources = {
        "pairs": group_of(resource("pair.yaml", index="%index%")),
        "proxy": server("JOINED JSON", {"JOINED": {"list_join": [",", apps]}, "JSON": {"apps": apps}}),
    }

    with Imported(tmp_path, hot(resources), {"pair.yaml": pair}) as imported:
        ip = {change.name: change.ips["default"] for change in imported.plan().instances}
        one, two = ip["pairs-app/0"], ip["pairs-app/1"]

        assert imported.rendered("pairs-app/1") == f"#!/bin/sh\n1 {ip['pairs-db/1']}"
        assert imported.rendered("proxy/0") == f'#!/bin/sh\n{one},{two} {{"apps": ["{one}", "{two}"]}}'


def test_the_parts_of_user_data_run_in_cloud_inits_order_and_a_secret_stays_one_word(tmp_path):
    text = "#cloud-config\nmerge_how: list(append)\nruncmd: [[login, SECRET], echo last]\n"
    resources = {
        "first": resource("OS::Heat::CloudConfig", cloud_config={"runcmd": ["echo first"], "packages": ["jq"]}),
        "script": resource("OS::Heat::SoftwareConfig", config="#!/bin/bash\necho script"),
        "all": resource(
            "OS::Heat::MultipartMime",
            parts=[
                {"config": ref("first")},
                {"config": {"str_replace": {"template": text, "params": {"SECRET": param("secret")}}}},
                {"config": ref("script")},
            ],
        ),
        "web": server(user_data=ref("all")),
    }
    template = hot(resources, parameters={"secret": {"type": "string", "hidden": True}})

    with Imported(tmp_path, template, values={"secret": "a b'; $(c)"}) as imported:
        setup, script, last = (imported.rendered("web/0", f"bin/user-data-{n}").splitlines() for n in (1, 2, 3))

    assert setup[-1].endswith("apt-get install --yes jq")
    assert script == ["#!/bin/bash", "echo script"]
    assert list(map(shlex.split, last[1:])) == [["echo", "first"], ["login", "a b'; $(c)"], ["echo", "last"]]


def test_a_template_that_could_not_be_planned_is_not_imported(command):
    twins = {name: server(networks=[{"network": "office", "fixed_ip": "10.0.0.5"}]) for name in ("a", "b")}
    (command.folder / "top.yaml").write_text(hot(twins))

    error = command.json("import-heat", "top.yaml", "--name", "shop", "--out", "out", status=1)["error"]

    assert "10.0.0.5" in error["message"]
    assert not (command.folder / "out").exists()


def test_a_cloud_config_sets_passwords_but_makes_none_up(tmp_path):
    config = {"password": "it's", "chpasswd": {"list": "root:a b\n", "expire": False}}
    resources = {
        "config": resource("OS::Heat::CloudConfig", cloud_config=config),
        "vm": server(user_data=ref("config")),
    }

    with Imported(tmp_path, hot(resources)) as imported:
        assert [shlex.split(line)[2] for line in imported.rendered("vm/0").splitlines()[1:]] == [
            "vcap:it's",
            "root:a b",
        ]
    config["password"] = "RANDOM"
    assert refusal(hot(resources)).name == "NotSupported"


def test_hidden_parameters_of_each_type_are_written_into_a_script_as_heat_does(tmp_path):
    kinds = {"flag": "boolean", "text": "comma_delimited_list", "items": "comma_delimited_list", "map": "json"}
    params = {"A": param("flag"), "B": {"list_join": ["+", param("text")]}, "C": param("items"), "D": param("map", "k")}
    parameters = {name: {"type": kind, "hidden": True} for name, kind in kinds.items()}
    values = {"flag": "yes", "text": "ab,c", "items": ["x"], "map": {"k": {"on": True}}}

    with Imported(tmp_path, hot({"vm": server("A B C D", params)}, parameters=parameters), values=values) as imported:
        assert imported.rendered("vm/0") == '#!/bin/sh\nTrue ab+c ["x"] {"on": true}'


def test_a_text_for_each_member_of_an_autoscaling_group_follows_its_size(tmp_path):
    each = {"repeat": {"for_each": {"IP": attr("web", "outputs_list", "first_address")}, "template": "{IP:80"}}
    resources = {
        "web": resource("OS::Heat::AutoScalingGroup", min_size=1, max_size=3, resource=server()),
        "proxy": server("A B", {"A": {"list_join": [";", each]}, "B": each}),
    }

    with Imported(tmp_path, hot(resources)) as imported:
        imported.deploy()
        imported.director.scale("demo", "web", 2)

        one, two = (f"{{{each.ips['default']}:80" for each in imported.plan().instances if each.name.startswith("web"))
        assert imported.rendered("proxy/0") == f'#!/bin/sh\n{one};{two} ["{one}", "{two}"]'

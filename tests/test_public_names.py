"""The names that users' programs rely on. More may be added, but to drop or rename one breaks such a program.

The keys of the commands' JSON are held to those of each format's fixture, in `models/test_formats.py`.
"""

import dataclasses
import inspect
from pathlib import Path
from typing import get_args

import click
import pytest
import yaml

import director
import planners
from director import Director, Operator, Options, Sources
from director.cli.root import root
from director.clouds.sim import SimRecords
from director.clouds.sim.records import VmView
from director.clouds.sim.store import Disk
from director.operations.credentials.certificates import CertificateInfo
from director.operations.credentials.rotations import RotationResult
from director.operations.errands import ErrandResult
from director.operations.inspection import InstanceInfo
from director.pipeline.runner import Result
from director.server.routes import ENDPOINTS
from planners import Action, Change, DirectorError, Plan, State, plan_deploy, state_after
from planners.codes import Code
from planners.domain.state import DeploymentState, Instance
from planners.errors import Problem

LISTED = yaml.safe_load(Path(__file__).with_name("public_names.yml").read_text())
CLASSES = (
    *(ErrandResult, InstanceInfo, Operator, Options, Result, Sources),
    *(CertificateInfo, RotationResult),
    *(Action, Change, DeploymentState, Instance, Plan, Problem, State),
    *(Disk, SimRecords, VmView),
)


def attributes():
    found = {"director": director.__all__, "planners": planners.__all__}
    for kind in CLASSES:
        fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
        found[kind.__name__] = [*dir(kind), *(field.name for field in fields)]
    return found | {"DirectorError": dir(DirectorError(Code.DirectorError, "a cause", "a fix"))}


def keywords_of(function):
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is not parameter.VAR_KEYWORD:
            yield from {parameter.name} - {"self"}
        else:
            hint = eval(hint, function.__globals__) if isinstance(hint := parameter.annotation, str) else hint
            yield from (name for keys in get_args(hint) for name in keys.__annotations__)


def keywords():
    calls = {f"Director.{name}": getattr(Director, name) for name in dir(Director) if not name.startswith("_")}
    calls |= {call.__name__: call for call in (Director, director.render_offline, plan_deploy, state_after)}
    return {name: list(keywords_of(call)) for name, call in calls.items()}


def flags(command=root, name="director"):
    options = [option for option in command.params if isinstance(option, click.Option)]
    found = {name: [flag for option in options for flag in (*option.opts, *option.secondary_opts)]}
    for word in command.list_commands(None) if isinstance(command, click.Group) else ():
        found |= flags(command.get_command(None, word), f"{name} {word}")
    return found


def routes():
    found = {}
    for endpoint in ENDPOINTS:
        found.setdefault(endpoint.path, []).append(endpoint.method)
    return found


@pytest.mark.parametrize("section", [attributes, keywords, flags, routes])
def test_no_public_name_is_lost(section):
    listed, present = LISTED[section.__name__], section()

    assert listed.keys() - present.keys() == set()
    assert [(owner, name) for owner, names in listed.items() for name in names if name not in present[owner]] == []


@pytest.mark.parametrize("package", [director, planners])
def test_each_exported_name_can_be_imported(package):
    assert [getattr(package, name).__name__ for name in package.__all__] == package.__all__

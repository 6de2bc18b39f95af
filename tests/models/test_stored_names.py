"""The names that the state is stored under. To drop or rename one takes a step in `models/migrations.py`.

A dataclass is stored as an object of its fields, so without that step a renamed field would read back as its default.
"""

import dataclasses
from enum import Enum
from pathlib import Path
from typing import get_args, get_type_hints

import yaml

from director.operations.health import Finding
from director.operations.saved_plans import SavedPlan
from director.server.orders import ORDERS
from models.revisions import Inputs
from models.tables import TABLES
from models.tasks import TaskState
from models.users import Role
from models.work import Lane
from planners.catalog import Release
from planners.credentials import StoredVariable
from planners.desired import DiskSpec, Machine
from planners.history import RevisionStatus
from planners.specs import Software, VmSpec
from planners.state import Attachment, DeploymentRecord, InstanceState, Jobs, Looseness, Order, VmStatus

LISTED = yaml.safe_load(Path(__file__).with_name("stored_names.yml").read_text())
STORED_AS_JSON = (DeploymentRecord, DiskSpec, Finding, Inputs, Release, SavedPlan, Software, StoredVariable, VmSpec)
STORED_IN_A_DIGEST = (Machine,)
STORED_IN_ROWS = (Attachment, InstanceState, Jobs, Lane, Looseness, Order, RevisionStatus, Role, TaskState, VmStatus)


def reachable(kind, found):
    """Add to `found` the dataclasses and enums that a value of this type can hold."""
    if kind in found:
        return
    if dataclasses.is_dataclass(kind):
        found.append(kind)
        hints = get_type_hints(kind)
        parts = [hints[field.name] for field in dataclasses.fields(kind)]
    elif isinstance(kind, type) and issubclass(kind, Enum):
        found.append(kind)
        parts = []
    else:
        parts = get_args(kind)
    for part in parts:
        reachable(part, found)


def field_names(kind):
    return [field.name for field in dataclasses.fields(kind)]


def stored_names():
    kinds = []
    for root in (*STORED_AS_JSON, *STORED_IN_A_DIGEST, *STORED_IN_ROWS, *ORDERS.values()):
        reachable(root, kinds)
    kinds = [kind for kind in kinds if kind not in ORDERS.values()]
    assert len({kind.__name__ for kind in kinds}) == len(kinds)
    return {
        "tables": {table._meta.table_name: list(table._meta.columns) for table in TABLES},
        "queued tasks": {name: field_names(kind) for name, kind in ORDERS.items()},
        "classes": {kind.__name__: field_names(kind) for kind in kinds if dataclasses.is_dataclass(kind)},
        "enums": {kind.__name__: [member.value for member in kind] for kind in kinds if issubclass(kind, Enum)},
    }


def flat(names):
    return {(section, owner, name) for section in names for owner in names[section] for name in names[section][owner]}


def test_no_stored_name_is_lost():
    assert flat(LISTED) - flat(stored_names()) == set()

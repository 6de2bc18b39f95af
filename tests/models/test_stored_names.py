"""The code stores exactly what `models/format.yml` lists. To change that takes a step in `models/migrations.py`."""

import dataclasses
from enum import Enum
from importlib.resources import files
from typing import get_args, get_type_hints

import yaml

from director.pipeline.saved_plans import SavedPlan
from director.server.task_types import TASK_TYPES
from models.proposals import ProposedPlan
from models.queue import Lane
from models.revisions import Inputs
from models.rows import DETAILS
from models.tables import TABLES
from models.tasks import TaskState
from models.users import Role
from planners.deployments.history import RevisionStatus
from planners.domain.catalog import Release
from planners.domain.desired import DiskSpec, VmSize
from planners.domain.disks import Attachment
from planners.domain.dns import DnsIds
from planners.domain.link_listing import LinkIds, LinkListing
from planners.domain.proposals import Proposal, Provenance
from planners.domain.snapshots import DiskSnapshot
from planners.domain.specs import Software, VmSpec
from planners.domain.state import DeploymentRecord, InstanceState, JobState, PendingAction
from planners.domain.vms import UnassignedReason, VmStatus
from planners.repair.problems import Finding
from planners.variables.generation import StoredVariable
from planners.variables.rotation import Rotation

LISTED = yaml.safe_load((files("models") / "format.yml").read_text())
STORED_AS_JSON = (
    DiskSnapshot,
    DeploymentRecord,
    DiskSpec,
    DnsIds,
    Finding,
    Inputs,
    LinkIds,
    LinkListing,
    Proposal,
    ProposedPlan,
    Provenance,
    Release,
    Rotation,
    SavedPlan,
    Software,
    StoredVariable,
    VmSpec,
)
STORED_IN_A_DIGEST = (VmSize,)
STORED_IN_ROWS = (
    Attachment,
    InstanceState,
    JobState,
    Lane,
    UnassignedReason,
    PendingAction,
    RevisionStatus,
    Role,
    TaskState,
    VmStatus,
)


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
    for root in (*STORED_AS_JSON, *STORED_IN_A_DIGEST, *STORED_IN_ROWS, *TASK_TYPES.values()):
        reachable(root, kinds)
    kinds = [kind for kind in kinds if kind not in TASK_TYPES.values()]
    assert len({kind.__name__ for kind in kinds}) == len(kinds)
    return {
        "tables": {table._meta.table_name: list(table._meta.columns) for table in TABLES},
        "details": DETAILS,
        "queued tasks": {name: field_names(kind) for name, kind in TASK_TYPES.items()},
        "classes": {kind.__name__: field_names(kind) for kind in kinds if dataclasses.is_dataclass(kind)},
        "enums": {kind.__name__: [member.value for member in kind] for kind in kinds if issubclass(kind, Enum)},
    }


def flat(names):
    return {(section, owner, name) for section in names for owner in names[section] for name in names[section][owner]}


def test_no_stored_name_is_lost():
    assert flat(LISTED) - flat(stored_names()) == set(), "migrate these, and change models/format.yml"


def test_every_stored_name_is_listed():
    assert flat(stored_names()) - flat(LISTED) == set(), "migrate to these, and add them to models/format.yml"

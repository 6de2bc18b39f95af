"""The states that an instance passes through. The table is the only way to move, and the documentation's source."""

from functools import cache
from types import SimpleNamespace

from transitions import Machine

from planners.domain.change import IN_PLACE, Action, Change, DiskChange, VmChange

UNTOUCHED = ["planned", "checking_disks"]
AT_REST = [*UNTOUCHED, "stopping", "snapshotting"]
BUSY = [
    "checking_disks", "preparing", "draining", "stopping", "snapshotting", "detaching", "deleting_vm", "creating_vm",
    "swapping", "removing", "resizing_disk", "attaching_disk", "migrating_disk", "applying", "starting", "watching",
]  # fmt: skip
TABLE: list[tuple[str, list[str], str, str | None]] = [  # The first matching row wins.
    # trigger   from                                                to                only if
    ("advance", ["planned"],                                        "checking_disks", "trusts_disk_records"),
    ("advance", UNTOUCHED,                                          "preparing",      "stays_on_its_vm"),
    ("advance", [*UNTOUCHED, "preparing"],                          "draining",       "stops"),
    ("advance", ["draining"],                                       "stopping",       None),
    ("advance", ["stopping"],                                       "snapshotting",   "snapshots"),
    ("advance", AT_REST,                                            "detaching",      "takes_disks_along"),
    ("advance", ["detaching"],                                      "swapping",       "orphans_vm"),
    ("advance", [*AT_REST, "detaching"],                            "deleting_vm",    "deletes_vm"),
    ("advance", [*AT_REST, "preparing", "deleting_vm", "swapping"], "resizing_disk",  "resizes"),
    ("advance", ["deleting_vm", "resizing_disk"],                   "creating_vm",    "replaces_vm"),
    ("advance", [*AT_REST, "deleting_vm", "swapping"],              "removing",       "is_deleted"),
    ("advance", [*AT_REST, "preparing", "creating_vm", "swapping"], "attaching_disk", "mounts"),
    ("advance", ["resizing_disk"],                                  "attaching_disk", None),
    ("advance", ["attaching_disk"],                                 "migrating_disk", "may_migrate"),
    ("advance", ["attaching_disk", "migrating_disk"],               "applying",       "applies"),
    ("advance", ["applying"],                                       "starting",       "starts"),
    ("advance", ["starting"],                                       "watching",       None),
    ("advance", [*AT_REST, "deleting_vm", "removing", "attaching_disk", "applying", "watching"], "done", None),
    ("fail",    BUSY,                                               "failed",         None),
]  # fmt: skip

_MACHINE = Machine(
    model=None,
    states=["planned", *BUSY, "done", "failed"],
    initial="planned",
    auto_transitions=False,
    transitions=[
        {"trigger": trigger, "source": sources, "dest": target, "conditions": guard}
        for trigger, sources, target, guard in TABLE
    ],
)


_GUARDS = {guard for *_, guard in TABLE if guard}


@cache
def _next_state(trigger: str, state: str, holding: frozenset[str]) -> str:
    """Asks the machine for a move, once for all the instances of which the same guards hold."""
    model = SimpleNamespace(state=state, **{guard: guard in holding for guard in _GUARDS})
    _MACHINE.events[trigger].trigger(model)
    return str(model.state)


class InstanceStateMachine:
    """The state of one instance's update, with the table's guards. They read the plan and never decide it again."""

    def __init__(self, change: Change) -> None:
        self.change = change
        self.state = "planned"
        self._holding = frozenset([guard for guard in _GUARDS if getattr(self, guard)()])

    def trigger(self, name: str) -> str:
        self.state = _next_state(name, self.state, self._holding)
        return self.state

    def trusts_disk_records(self) -> bool:
        """Whether it mounts a disk on a VM that is there already, or takes one off. Stale records would lose data."""
        change, instance = self.change, self.change.instance
        has_disk = bool(instance.disks or instance.has_unconfirmed_disk or change.disks)
        return has_disk and instance.vm is not None and (change.mounts or change.vm is not VmChange.NONE)

    def stays_on_its_vm(self) -> bool:
        return self.applies() and self.change.vm in (VmChange.NONE, VmChange.CREATE)

    def stops(self) -> bool:
        return self.change.stops

    def snapshots(self) -> bool:
        return self.change.snapshots

    def takes_disks_along(self) -> bool:
        return self.orphans_vm() or (self.deletes_vm() and not self.is_deleted())

    def orphans_vm(self) -> bool:
        return self.change.vm in (VmChange.SWAP, VmChange.ORPHAN)

    def deletes_vm(self) -> bool:
        return self.change.vm in (VmChange.REPLACE, VmChange.DELETE)

    def replaces_vm(self) -> bool:
        return self.change.vm is VmChange.REPLACE

    def is_deleted(self) -> bool:
        return self.change.action is Action.DELETE

    def mounts(self) -> bool:
        return self.change.mounts

    def resizes(self) -> bool:
        return self.change.resizes

    def may_migrate(self) -> bool:
        """Whether the unnamed disk is copied, or would be if the cloud declined to change it in place."""
        return self.change.disk in (DiskChange.MIGRATE, *IN_PLACE)

    def applies(self) -> bool:
        return self.change.spec is not None

    def starts(self) -> bool:
        return self.change.starts

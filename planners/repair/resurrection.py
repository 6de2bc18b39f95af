"""Decides which dead VMs a server rebuilds of its own accord."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from planners.codes import Code
from planners.documents.tree import plain
from planners.domain.rules import EVERYTHING, RuleFilter, RuleScope
from planners.domain.state import DeploymentState, Instance, InstanceState
from planners.domain.vms import VmStatus
from planners.errors import DirectorError

_FEWEST_FOR_OUTAGE, _SHARE_FOR_OUTAGE = 5, 0.2


@dataclass(frozen=True)
class Watched:
    """An instance that is meant to have a VM."""

    deployment: str
    instance: Instance

    @property
    def key(self) -> str:
        """The id that its heartbeats come under: its agent's.

        Without a VM that is ready it is the instance's own id, from which nothing is ever heard.
        """
        vm = self.instance.vm
        return vm.agent_id if vm and vm.status is VmStatus.READY else self.instance.id

    @property
    def has_agent(self) -> bool:
        return self.key != self.instance.id


def watched_in(state: DeploymentState) -> Iterator[Watched]:
    for instance in () if state.record.deleting else state.instances:
        group = state.record.groups.get(instance.group)
        is_left_alone = instance.ignored or instance.state is InstanceState.DETACHED or not group or group.is_errand
        if instance.applied and not is_left_alone:
            yield Watched(state.name, instance)


@dataclass(frozen=True)
class Verdict:
    """The instances that count as dead, and the deployments in which they are not to be resurrected yet."""

    dead: Mapping[str, Sequence[Watched]]
    """The instances whose agents have been silent for too long, by deployment."""
    held_off: frozenset[str]
    """The deployments where so many are silent that the network is the likelier cause, and new VMs would do harm."""


def judge(silences: Sequence[tuple[Watched, float]], limit: float) -> Verdict:
    """Decide which instances are dead, from the seconds for which each has been silent.

    Agents that are cut off together reach the limit one by one, so an outage counts those halfway there too.
    """
    dead: dict[str, list[Watched]] = defaultdict(list)
    quiet: dict[str, list[bool]] = defaultdict(list)
    for watched, seconds in silences:
        quiet[watched.deployment].append(seconds > limit / 2)
        if seconds > limit:
            dead[watched.deployment].append(watched)
    everywhere = _is_outage([flag for flags in quiet.values() for flag in flags])
    return Verdict(dict(dead), frozenset(name for name in dead if everywhere or _is_outage(quiet[name])))


def silent_among(
    silences: Sequence[tuple[Watched, float]], limit: float, changing: Collection[str], before: Sequence[Watched]
) -> list[Watched]:
    """The instances to report as silent.

    One that was silent `before` stays so until it has an agent again, however long a repair takes. Any other may be
    between two VMs for as long as its deployment is `changing`.
    """
    known = {one.instance.id for one in before}

    def is_silent(one: Watched, seconds: float) -> bool:
        if one.has_agent:
            return seconds > limit
        return one.instance.id in known or (seconds > limit and one.deployment not in changing)

    return [one for one, seconds in silences if is_silent(one, seconds)]


def _is_outage(quiet: Sequence[bool]) -> bool:
    return sum(quiet) >= max(_FEWEST_FOR_OUTAGE, _SHARE_FOR_OUTAGE * len(quiet))


class ResurrectionRule(msgspec.Struct, forbid_unknown_fields=True):
    """An entry of a resurrection config."""

    enabled: bool
    include: RuleFilter = EVERYTHING
    exclude: RuleFilter = EVERYTHING

    def forbids(self, deployment: str, group: str) -> bool:
        return not self.enabled and RuleScope(self.include, self.exclude).covers([deployment], group)


class _Config(msgspec.Struct, forbid_unknown_fields=True):
    rules: list[ResurrectionRule] = []


def read_resurrection_rules(document: Any, name: str) -> list[ResurrectionRule]:
    try:
        return msgspec.convert(plain(document), _Config).rules
    except msgspec.ValidationError as error:
        cause = f"the resurrection config {name!r} cannot be read: {error}"
        raise DirectorError(Code.ValidationInvalidValue, cause, "see docs/server.md for its form") from None

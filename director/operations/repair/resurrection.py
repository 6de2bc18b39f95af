"""Applies the operator's controls over resurrection: the on/off switch and the resurrection configs."""

from collections.abc import Sequence
from itertools import chain

from director.operations.importing.cut_over import confirm_agents, is_unconfirmed
from director.options import Operator
from director.pipeline.configs import RESURRECTION
from director.tasks.running import record_event
from director.workspace import Workspace
from models.store import Store
from planners.documents import load
from planners.repair.resurrection import Watched, read_resurrection_rules

_SETTING = "resurrection"


def is_on(store: Store) -> bool:
    return store.settings().get(_SETTING) != "off" and not is_unconfirmed(store)


def switch(workspace: Workspace, operator: Operator, on: bool) -> None:
    store, word = workspace.begin(), "on" if on else "off"
    if on and is_unconfirmed(store):
        confirm_agents(workspace)
    with store.database.writing():
        store.put_setting(_SETTING, word)
        record_event(store, operator, "update", "resurrection", word)


def permitted(store: Store, candidates: Sequence[Watched]) -> list[Watched]:
    """Returns the candidates that the switch and the resurrection configs allow to be recreated.

    A config that cannot be read raises an error, so nothing is recreated.
    """
    if not is_on(store):
        return []
    configs = store.configs.current(RESURRECTION)
    rules = list(chain.from_iterable(read_resurrection_rules(load(c.text, c.name), c.name) for c in configs))

    def is_forbidden(watched: Watched) -> bool:
        return any(rule.forbids(watched.deployment, watched.instance.group) for rule in rules)

    return [watched for watched in candidates if not is_forbidden(watched)]

"""Hands a deployment to other teams."""

import re
from collections.abc import Collection

from director.options import Operator
from director.pipeline.runner import operating
from director.workspace import Workspace
from planners.codes import Code
from planners.errors import DirectorError

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def check_team_names(teams: Collection[str]) -> None:
    for team in teams:
        if not _NAME.fullmatch(team):
            fix = "use up to 64 letters, digits, '-' and '_', as in the scope bosh.teams.NAME.admin"
            raise DirectorError(Code.BadUsage, f"{team!r} cannot be a team's name", fix)


def set_teams(workspace: Workspace, operator: Operator, deployment: str, teams: Collection[str]) -> None:
    check_team_names(teams)
    store = workspace.store
    if parent := store.deployments.record(deployment).parent:
        cause = f"{deployment!r} is nested in {parent!r}, and has the same teams"
        raise DirectorError(Code.NestedDeployment, cause, f"set those of {store.deployments.root(deployment)!r}")
    with operating(workspace, operator, deployment, "set teams") as operation:
        operation.lock()
        with store.database.writing():
            store.teams.hand_over(deployment, teams)
            store.events.add([operation.task.event("update", "teams", ", ".join(teams), deployment=deployment)])

"""Plans a manifest. The code that calls clouds and agents is loaded only if the plan is to ask them."""

from pathlib import Path

from director.options import Operator
from director.pipeline.inputs import Submission
from director.pipeline.restrictions import drafting_for, refuse_admins_flags
from director.pipeline.rules import under_rules
from director.workspace import Workspace
from planners.domain.plan import Plan
from planners.domain.request import Request


def plan(
    workspace: Workspace,
    operator: Operator,
    submission: Submission,
    request: Request,
    fix: bool,
    refresh: bool,
    out: Path | None,
) -> Plan:
    """Returns what a deploy would do. It asks no agent, unless `refresh` or `fix` is set."""
    refuse_admins_flags(operator, submission, fix)
    if fix and not workspace.store.is_blank:
        from director.clouds.session import cloud_session
        from director.pipeline.scan import with_damage

        with cloud_session(workspace) as session:
            request = with_damage(workspace, session, submission.deployment, request)
    with drafting_for(workspace, operator, submission) as draft:
        if refresh or fix:
            from director.pipeline.refresh import Refresh

            drafted = Refresh(workspace).make_plan(draft.make_plan, request)
        else:
            drafted = draft.make_plan(request)
        shown = under_rules(workspace, operator, drafted.plan)
        if out:
            from director.pipeline.saved_plans import write_plan

            write_plan(out, workspace, draft, drafted)
        return shown

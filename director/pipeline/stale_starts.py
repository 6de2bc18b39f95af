"""Keeps an instance that was stopped during a CA's rotation from starting with the old certificates."""

from director.credentials.x509_reader import X509Reader
from director.pipeline.rotation_survey import texts_on
from director.workspace import Workspace
from models.rotations import Rotations
from planners.codes import Code
from planners.domain.plan import Plan
from planners.domain.state import InstanceState, JobState
from planners.errors import DirectorError
from planners.variables.rotation import Phase
from planners.variables.rotation_progress import Holding, is_behind, is_involved


def refuse_stale_starts(workspace: Workspace, plan: Plan) -> None:
    """Refuses a plan from the records alone if it starts a stopped instance that has missed a rotation's phase."""
    rotations, x509 = Rotations(workspace.store.variables), X509Reader()
    unfinished = [rotation for rotation in rotations.unfinished() if rotation.phase is not Phase.REPLACE]
    retired = rotations.retired()
    for part in plan.root.walk():
        starting = {change.instance.id for change in part.changes if change.starts}
        for instance in plan.before.deployments[part.deployment].instances:
            if instance.id not in starting or instance.jobs is not JobState.STOPPED:
                continue
            # One that is meant to run has been counted by every phase that is under way.
            missed = [] if instance.state is InstanceState.STARTED else unfinished
            holding = Holding(part.deployment, instance.name, texts_on(instance))
            if is_involved(holding, retired, x509) or any(is_behind(each, holding, x509) for each in missed):
                cause = f"a CA has been rotated since instance {instance.name} was stopped, so others may not trust it"
                raise DirectorError(Code.RotationBlocked, cause, "leave out --no-converge, so that it is updated first")

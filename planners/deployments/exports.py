"""Plans the export of a release: which compiled packages it holds, and which of them have to be compiled first."""

from collections.abc import Mapping, Sequence
from typing import Any

from planners.codes import Code
from planners.deployments.context import DeploymentCatalog, PlanningContext
from planners.deployments.deletion import refuse_half_deleted
from planners.deployments.from_manifest import with_compilation
from planners.deployments.from_state import in_place
from planners.deployments.interpolation import bind_filled
from planners.domain.catalog import JobSpec, Release, Stemcell
from planners.domain.desired import Job
from planners.domain.plan import Plan
from planners.domain.specs import PackageRef
from planners.errors import DirectorError, suggest
from planners.frozen import frozen


@frozen
class Export:
    """The jobs of one release that are to be exported, and the stemcell that their packages are compiled on."""

    release: Release
    jobs: tuple[JobSpec, ...]
    stemcell: Stemcell


def choose_jobs(release: Release, names: Sequence[str]) -> tuple[JobSpec, ...]:
    """Returns the named jobs of a release, or all of them if none is named."""
    for name in names:
        if name not in release.jobs:
            fix = suggest(name, release.jobs, "leave it out")
            raise DirectorError(Code.ReleaseMissingJob, f"release {release} has no job {name!r}", fix)
    return tuple(release.jobs[name] for name in sorted(set(names) or release.jobs))


def plan_export(
    export: Export, deployment: str, manifest: Mapping[str, Any], given: Mapping[str, Any], context: PlanningContext
) -> tuple[Plan, tuple[PackageRef, ...]]:
    """Returns a plan that only compiles, on the deployment's compilation VMs, and the packages of the export."""
    stored = context.settled[deployment]
    refuse_half_deleted(stored.record, context.state)
    desired = bind_filled(context, deployment, manifest, given, DeploymentCatalog(context, deployment))
    jobs = [Job(export.release, spec, {}) for spec in export.jobs]
    packages = context.builds.with_dependencies(jobs, export.stemcell)
    root = in_place(stored, (), context.request, context.observations)
    return with_compilation(root, context, desired.compilation), packages

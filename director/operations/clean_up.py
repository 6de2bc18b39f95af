"""Deletes what no deployment needs: releases, stemcells, orphaned disks and VMs, and the blobs behind them."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

from director.clouds.base import BUILT_IN_STEMCELL, Context
from director.clouds.client import CloudCallError
from director.clouds.session import Session, cloud_session
from director.operations.artifacts import ReleaseInfo, StemcellInfo, Usage, releases, runtime_releases, stemcells
from director.operations.repair.vms import delete_vms
from director.options import Operator
from director.pipeline.damaged_packages import forget_damaged_packages, removing
from director.pipeline.restored_orphans import doubtful_orphans
from director.pipeline.runner import operating
from director.tasks import bosh_steps
from director.tasks.lease import leased
from director.tasks.running import RunningTask, running_task
from director.updater.snapshots import Snapshotter
from director.workspace import Workspace
from models.artifacts import EXPORT, JOB, PACKAGE
from models.copying import shrink
from models.tasks import RUNNING
from planners.bosh_errors import BoshError
from planners.checks.disks import holders
from planners.codes import Code
from planners.deployments.compilation import package_key
from planners.deployments.history import surplus
from planners.domain.disks import OrphanedDisk
from planners.domain.state import DeploymentState
from planners.domain.vms import UnassignedReason, Vm
from planners.errors import DirectorError, Problem, suggest
from planners.wording import command, listed

_Info = TypeVar("_Info", ReleaseInfo, StemcellInfo)

_MOST_NAMED = 5
_BLOB_GRACE_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Unused:
    """The releases, stemcells, orphaned disks and orphaned VMs that a clean-up deletes."""

    releases: Sequence[ReleaseInfo] = ()
    stemcells: Sequence[StemcellInfo] = ()
    disks: Sequence[OrphanedDisk] = ()
    vms: Sequence[tuple[str, str]] = ()
    """The deployment and cloud id of each VM that was swapped out."""
    histories: Sequence[str] = ()
    """The deleted deployments whose revisions go."""
    exports: Sequence[tuple[str, str]] = ()
    """The name and blob id of each release that `bosh export-release` has left."""
    snapshots: Sequence[str] = ()
    """The cloud ids of the snapshots that go with the `disks`."""


def clean_up(
    workspace: Workspace,
    operator: Operator,
    everything: bool,
    keep_orphaned_disks: bool,
    dry_run: bool,
    confirm: Callable[[Unused], object] = lambda unused: None,
) -> Unused:
    """Deletes what no deployment needs, and returns it.

    Unless `everything` is to go, orphaned disks stay, as do the newest unused versions and what a rollback needs.
    """
    usage = Usage(workspace, for_rollback=not everything)
    states = workspace.store.deployments.all().values()
    named = runtime_releases(workspace)
    orphans = workspace.store.deployments.orphaned_disks() if everything and not keep_orphaned_disks else ()
    held = holders(orphans, workspace.store.deployments.stray_vms())
    doubtful = doubtful_orphans(workspace, orphans)
    unused = Unused(
        surplus([r for r in releases(workspace, usage) if (r.name, r.version) not in named], everything),
        surplus(_uploaded(stemcells(workspace, usage)), everything),
        [orphan for orphan in orphans if orphan.disk.id not in held and orphan not in doubtful],
        [(state.name, str(vm.cid)) for state in states for vm in _orphaned_vms(state)],
        exports=sorted(workspace.store.artifacts.archives(EXPORT)),
    )
    if going := {orphan.disk.id for orphan in unused.disks}:
        snapshots = (held.snapshot for held in workspace.store.disk_snapshots.of(None))
        unused = replace(unused, snapshots=[each.cid for each in snapshots if each.cid and each.disk_id in going])
    if everything:  # A history stays for as long as a rollback could give its instances their disks back.
        owners = {o.deployment for o in workspace.store.deployments.orphaned_disks() if o not in unused.disks}
        deleted = workspace.store.revisions.of_deleted()
        kept = {name for name in deleted for owner in owners if f"{owner}-".startswith(f"{name}-")}
        unused = replace(unused, histories=[name for name in deleted if name not in kept])
    if not (dry_run or workspace.store.is_blank):
        confirm(unused)
        notes = [f"{_doubt(orphan)}; it is kept" for orphan in doubtful] + forget_damaged_packages(workspace)
        _delete(workspace, operator, "clean up", unused, notes)
    return unused


def _doubt(orphan: OrphanedDisk) -> str:
    return f"disk {orphan.disk.cid} may have newer data than the restored backup knows of"


def delete_disk(workspace: Workspace, operator: Operator, cid: str, force: bool = False) -> None:
    """Deletes an orphaned disk. A disk that an instance has is never deleted."""
    disks = [orphan for orphan in workspace.store.deployments.orphaned_disks() if orphan.disk.cid == cid]
    if not disks:
        fix = "run 'director disks --orphaned' to see them; a disk that an instance has is never deleted"
        raise DirectorError(Code.DeletingPersistentDiskError, f"there is no orphaned disk {cid!r}", fix)
    for vm in holders(disks, workspace.store.deployments.stray_vms()).values():
        cause = f"disk {cid} may still be attached to VM {vm}, which the cloud failed to delete"
        raise DirectorError(Code.DeletingPersistentDiskError, cause, f"run '{command('delete-vm', vm)}' first")
    if not force and doubtful_orphans(workspace, disks):
        fix = f"attach it to its instance, or if none needs it run '{command('delete-disk', cid, '--force')}'"
        raise DirectorError(Code.DeletingPersistentDiskError, _doubt(disks[0]), fix)
    _delete(workspace, operator, f"delete orphan disk {cid}", Unused(disks=disks))


def delete_release(
    workspace: Workspace, operator: Operator, name: str, version: str | None, force: bool = False
) -> None:
    """Deletes one version of a release, or all of them, unless a deployment needs one.

    With `force`, a file that cannot be deleted is only a warning.
    """
    chosen = _chosen(releases(workspace), name, version, "release", Code.ReleaseNotFound)
    _refuse_if_needed(chosen, is_whole_release=version is None)
    _delete(workspace, operator, f"delete release: {name}", Unused(releases=chosen), force=force)


def delete_stemcell(workspace: Workspace, operator: Operator, name: str, version: str | None, force: bool) -> None:
    """Deletes a stemcell that no deployment needs. With `force` its record goes even if the cloud fails."""
    chosen = _chosen(_uploaded(stemcells(workspace)), name, version, "stemcell", Code.StemcellNotFound)
    _refuse_if_needed(chosen)
    _delete(workspace, operator, f"delete stemcell: {name}", Unused(stemcells=chosen), force=force)


def _uploaded(found: Iterable[StemcellInfo]) -> list[StemcellInfo]:
    return [stemcell for stemcell in found if stemcell.cid != BUILT_IN_STEMCELL.name]


def _chosen(found: Sequence[_Info], name: str, version: str | None, noun: str, code: Code) -> list[_Info]:
    chosen = [artifact for artifact in found if artifact.name == name and version in (None, artifact.version)]
    if not chosen:
        wanted = f"{name}/{version}" if version else name
        fix = suggest(wanted, {f"{a.name}/{a.version}" for a in found}, f"run 'director {noun}s' to see them")
        in_bosh = BoshError.NOT_FOUND.of(noun=noun.title(), name=wanted)
        raise DirectorError(code, f"there is no {noun} {wanted!r}", fix, in_bosh=in_bosh)
    return chosen


def _refuse_if_needed(artifacts: Iterable[ReleaseInfo | StemcellInfo], is_whole_release: bool = False) -> None:
    for artifact in artifacts:
        if artifact.deployments:
            noun = (
                "Stemcell"
                if isinstance(artifact, StemcellInfo)
                else "Release"
                if is_whole_release
                else "ReleaseVersion"
            )
            name = artifact.name if is_whole_release else f"{artifact.name}/{artifact.version}"
            raise DirectorError(
                Code.ReleaseVersionInUse if isinstance(artifact, ReleaseInfo) else Code.StemcellInUse,
                f"{artifact.name}/{artifact.version} is still in use by {', '.join(artifact.deployments)}",
                "deploy another version there first",
                in_bosh=BoshError.IN_USE.of(noun=noun, name=name, deployments=", ".join(artifact.deployments)),
            )


def _delete(
    workspace: Workspace,
    operator: Operator,
    description: str,
    unused: Unused,
    notes: Iterable[str] = (),
    force: bool = False,
) -> None:
    for deployment in dict.fromkeys(deployment for deployment, _ in unused.vms):
        _delete_orphaned_vms(workspace, Operator(name=operator.name, progress=operator.progress), deployment)
    with (
        running_task(workspace, operator, description) as task,
        leased(workspace.store, "clean-up", task, workspace.options),
        cloud_session(workspace, task) as session,
    ):
        for note in notes:
            task.note(note)
        for orphan in unused.disks:
            with _deleting(
                task,
                "disk",
                str(orphan.disk.cid),
                deployment=orphan.deployment,
                instance=f"{orphan.group}/{orphan.instance_id}",
            ):
                _delete_disk(workspace, session, task, orphan)
        usage: Usage | None = None
        for stemcell in unused.stemcells:
            usage = usage.current() if usage else Usage(workspace)
            with _deleting(task, "stemcell", f"{stemcell.name}/{stemcell.version}"):
                _delete_stemcell(workspace, session, task, stemcell, usage, force)
        if unused.releases:
            _delete_releases(workspace, task, unused.releases)
        if unused.histories:
            with task.step("Deleting history", listed(unused.histories, _MOST_NAMED)):
                with removing(workspace):
                    workspace.store.revisions.forget(unused.histories)
                shrink(workspace.store.database)
        for number, (name, blob_id) in enumerate(unused.exports, 1):
            with task.step("Deleting exported releases", name, number, len(unused.exports)):
                workspace.store.artifacts.remove_archives(EXPORT, [(name, blob_id)])
                workspace.blobs.delete(blob_id)
        _sweep_blobs(workspace, task, force)


@contextmanager
def _deleting(task: RunningTask, noun: str, name: str, **about: str) -> Iterator[None]:
    task.raise_if_cancelled()
    with (
        task.step(f"Deleting {noun}", name, in_bosh=bosh_steps.deleting(noun, name)),
        task.audited("delete", noun, name, **about),
    ):
        yield


def _delete_orphaned_vms(workspace: Workspace, operator: Operator, deployment: str) -> None:
    with operating(workspace, operator, deployment, "delete orphaned vms") as operation:
        operation.lock()
        if stored := workspace.store.deployments.of_tree(deployment).get(deployment):
            delete_vms(operation, stored, _orphaned_vms(stored))


def _orphaned_vms(state: DeploymentState) -> list[Vm]:
    return [unassigned.vm for unassigned in state.unassigned_vms if unassigned.why is UnassignedReason.ORPHANED]


def _delete_disk(workspace: Workspace, session: Session, task: RunningTask, orphan: OrphanedDisk) -> None:
    """Deletes an orphan and its snapshots. They go first, since some clouds keep a disk that has any."""
    deployments, disk = workspace.store.deployments, orphan.disk
    if not deployments.doom_orphaned_disk(disk.id):
        cause = f"disk {disk.cid} is no longer an orphan, and was not deleted"
        raise DirectorError(Code.DeletingPersistentDiskError, cause, "run 'director disks' to see who has it")
    for snapshot in workspace.store.disk_snapshots.of_disk(disk.id):
        session.run(Snapshotter(session, task, workspace.settings()).delete(snapshot))
    session.run(session.cloud.delete_disk(str(disk.cid), Context(orphan.deployment, cpi=disk.cpi)))
    deployments.record_disk_deletion(orphan)


def _delete_stemcell(
    workspace: Workspace, session: Session, task: RunningTask, info: StemcellInfo, usage: Usage, force: bool
) -> None:
    """Deletes a stemcell from the records and from the cloud.

    Its row goes first, so that no deploy can come to rely on an image that is being deleted.
    """
    artifacts = workspace.store.artifacts
    for uploaded in (found for found in artifacts.stemcells() if (found.cid, found.cpi) == (info.cid, info.cpi)):
        with removing(workspace):
            _refuse_if_needed(other for other in stemcells(workspace, usage.current()) if other.cid == info.cid)
            artifacts.remove_stemcell(uploaded)
        try:
            session.run(session.cloud.delete_stemcell(info.cid, Context(cpi=info.cpi)))
        except DirectorError as error:
            if force and isinstance(error, CloudCallError):
                task.note(f"Warning: the image {info.cid} may be left in the cloud: {error.problems[0].cause}")
                continue
            artifacts.add_stemcell(uploaded)
            forced = command("delete-stemcell", f"{info.name}/{info.version}", "--force")
            error.problems += (Problem(Code.CloudFailed, "its record is kept", f"to drop that anyway, run '{forced}'"),)
            raise


def _delete_releases(workspace: Workspace, task: RunningTask, infos: Sequence[ReleaseInfo]) -> None:
    """Deletes releases in one transaction, with those of their jobs and packages that no other release has.

    The others are decoded before it begins, and inside it only those that have been uploaded meanwhile.
    """
    artifacts, doomed = workspace.store.artifacts, {(info.name, info.version) for info in infos}
    names = [f"{info.name}/{info.version}" for info in infos]
    task.raise_if_cancelled()
    kept, usage = artifacts.releases(but=doomed), Usage(workspace)
    with (
        task.step(
            "Deleting release", listed(names, _MOST_NAMED), in_bosh=bosh_steps.deleting("release", ", ".join(names))
        ),
        removing(workspace),
    ):
        _refuse_if_needed(r for r in releases(workspace, usage.current()) if (r.name, r.version) in doomed)
        artifacts.remove_releases(doomed)
        workspace.store.events.add([task.event("delete", "release", name) for name in names])
        left = [*kept.values(), *artifacts.releases(but=kept).values()]
        jobs = {(name, job.fingerprint) for release in left for name, job in release.jobs.items()}
        packages = {(name, package.fingerprint) for release in left for name, package in release.packages.items()}
        keys = {package_key(release, name) for release in left for name in release.packages}
        unused_jobs, sources = artifacts.archives(JOB).keys() - jobs, artifacts.archives(PACKAGE).keys() - packages
        compiled = [package for package in artifacts.compiled() if package.key not in keys]
        artifacts.remove_archives(JOB, unused_jobs)
        artifacts.remove_archives(PACKAGE, sources)
        artifacts.remove_compiled(compiled)
    unused_packages = sources | {(package.name, package.fingerprint) for package in compiled} - packages
    task.bosh_steps_done(*bosh_steps.release_parts_deleted(unused_jobs, unused_packages))


def _sweep_blobs(workspace: Workspace, task: RunningTask, force: bool) -> None:
    """Deletes the blobs that no row names.

    A blob is written before its row, so while other tasks run, only old blobs are taken for unused.
    """
    store, blobs = workspace.store, workspace.blobs
    candidates = blobs.ids()
    is_alone = all(other.id == task.id or other.state not in RUNNING for other in store.tasks.unfinished())
    used = store.artifacts.blob_ids()
    for blob_id in (blob_id for blob_id in candidates if blob_id not in used):
        if is_alone or time.time() - blobs.path(blob_id).stat().st_mtime > _BLOB_GRACE_SECONDS:
            try:
                blobs.delete(blob_id)
            except OSError as error:
                if not force:
                    raise
                task.note(f"Warning: the blob {blob_id} is left for a later clean-up: {error.strerror}")

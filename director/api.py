"""The operations of the command line, for Python programs.

Each method imports its own operation, so that a command loads only the code that it runs.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Self, TypedDict, Unpack

from director.credentials.sources import Sources
from director.options import Operator, Options
from director.pipeline.configs import CLOUD, DEFAULT, configs_in_force
from director.pipeline.inputs import read_manifest
from director.workspace import Workspace
from planners.domain.request import Request, Verb
from planners.manifests.updates import read_pace

if TYPE_CHECKING:
    from director.operations.access import Endpoints
    from director.operations.artifacts import ReleaseInfo, StemcellInfo
    from director.operations.certificates import CertificateInfo
    from director.operations.clean_up import Unused
    from director.operations.conditions import ConditionInfo
    from director.operations.configs import ConfigUpdate
    from director.operations.errands import ErrandResult
    from director.operations.followed_logs import LogLine
    from director.operations.import_bosh import BoshImport
    from director.operations.inspection import DeploymentInfo, InstanceInfo
    from director.operations.rotations import RotationResult
    from director.operations.settings import SettingsUpdate
    from director.operations.snapshots import SnapshotInfo
    from director.pipeline.runner import Result
    from models.configs import Config
    from models.locks import Holder
    from models.tasks import Event, Task
    from planners.deployments.history import Revision
    from planners.domain.catalog import Release, Stemcell
    from planners.domain.plan import Plan
    from planners.domain.state import OrphanedDisk
    from planners.manifests.loading import Document
    from planners.repair.problems import Finding
    from planners.repair.resolutions import Choose, Resolution
    from planners.views.comparison import Difference


class Pace(TypedDict, total=False):
    """How a change is rolled out. `canaries` and `max_in_flight` are numbers, or percentages such as "25%"."""

    skip_drain: bool
    canaries: int | str | None
    max_in_flight: int | str | None


class StateChange(Pace, total=False):
    """The keywords of `start`, `stop`, `restart` and `recreate`. By default `converge` is True and `fix` is False."""

    converge: bool
    fix: bool


class Director:
    """The operations on one director's state folder. Every failure is a `DirectorError`.

    `cloud` is "local", "container", "sim" or the path of a CPI; it is remembered at first use.
    Reading never creates the folder.
    """

    def __init__(
        self,
        state: str | Path = ".director",
        *,
        database: str | None = None,
        cloud: str | Path | None = None,
        options: Options | None = None,
        operator: Operator | None = None,
    ) -> None:
        self._workspace = Workspace(Path(state), database, str(cloud) if cloud else None, options or Options())
        self._operator = operator or Operator()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._workspace.close()

    def plan(
        self,
        manifest: Document,
        *,
        sources: Sources | None = None,
        cloud_config: Document | None = None,
        recreate: bool = False,
        recreate_persistent_disks: bool = False,
        allow_empty_disks: bool = False,
        force_latest_variables: bool = False,
        fix: bool = False,
        refresh: bool = False,
        out: str | Path | None = None,
        **pace: Unpack[Pace],
    ) -> Plan:
        """Returns what `deploy` would do. It changes nothing, but saves the plan for `apply` if `out` is given.

        With `refresh` it asks the agents whether the jobs are running, as a deploy does.
        """
        from director.operations import plans

        submission = read_manifest(manifest, sources or Sources(), cloud_config, self._operator.reads_files)
        disks = {"recreate_disks": recreate_persistent_disks, "allow_empty_disks": allow_empty_disks}
        request = _request(Verb.DEPLOY, pace, recreate=recreate, force_latest_variables=force_latest_variables, **disks)
        return plans.plan(self._workspace, submission, request, fix, refresh, Path(out) if out else None)

    def deploy(
        self,
        manifest: Document,
        *,
        sources: Sources | None = None,
        cloud_config: Document | None = None,
        recreate: bool = False,
        recreate_persistent_disks: bool = False,
        allow_empty_disks: bool = False,
        force_latest_variables: bool = False,
        fix: bool = False,
        **pace: Unpack[Pace],
    ) -> Result:
        """Plans a manifest and carries the plan out.

        A `cloud_config` is stored as the default once the plan is accepted.
        """
        from director.operations import deploys

        submission = read_manifest(manifest, sources or Sources(), cloud_config, self._operator.reads_files)
        disks = {"recreate_disks": recreate_persistent_disks, "allow_empty_disks": allow_empty_disks}
        request = _request(Verb.DEPLOY, pace, recreate=recreate, force_latest_variables=force_latest_variables, **disks)
        return deploys.deploy(self._workspace, self._operator, submission, request, fix)

    def apply(self, saved_plan: str | Path) -> Result:
        """Do exactly what a saved plan says, or refuse because the state has moved."""
        from director.operations import deploys

        return deploys.apply(self._workspace, self._operator, Path(saved_plan))

    def rollback(
        self,
        deployment: str,
        *,
        to: int | None = None,
        allow_empty_disks: bool = False,
        restore_variables: bool = False,
        **pace: Unpack[Pace],
    ) -> Result:
        """Deploys an earlier revision, with the configs and releases that it had.

        With `allow_empty_disks`, an instance whose disk has been deleted since comes back with an empty one.

        With `restore_variables`, credentials that were rotated since get their old values back.
        """
        from director.operations import deploys

        request = _request(
            Verb.ROLLBACK, pace, allow_empty_disks=allow_empty_disks, restore_variables=restore_variables
        )
        return deploys.rollback(self._workspace, self._operator, deployment, to, request)

    def start(self, deployment: str, target: str | None = None, **how: Unpack[StateChange]) -> Result:
        """Starts the jobs of a deployment, or of `target`, which is a group or `GROUP/INDEX-OR-ID`.

        Without `converge`, nothing but the target is touched.

        With `fix`, the target's missing or silent VMs are rebuilt, as in a deploy.
        """
        return self._change_state(Verb.START, deployment, target, how)

    def stop(
        self, deployment: str, target: str | None = None, *, hard: bool = False, **how: Unpack[StateChange]
    ) -> Result:
        return self._change_state(Verb.STOP, deployment, target, how, hard)

    def restart(self, deployment: str, target: str | None = None, **how: Unpack[StateChange]) -> Result:
        return self._change_state(Verb.RESTART, deployment, target, how)

    def recreate(self, deployment: str, target: str | None = None, **how: Unpack[StateChange]) -> Result:
        return self._change_state(Verb.RECREATE, deployment, target, how)

    def ignore(self, deployment: str, target: str) -> None:
        from director.operations import instances

        instances.set_ignored(self._workspace, self._operator, deployment, target, True)

    def unignore(self, deployment: str, target: str) -> None:
        from director.operations import instances

        instances.set_ignored(self._workspace, self._operator, deployment, target, False)

    def delete_deployment(self, deployment: str, *, force: bool = False, skip_drain: bool = False) -> Result | None:
        """Deletes a deployment and orphans its disks. Returns None if it was deleted already.

        With `force`, agents that fail do not stop it, and a VM that cannot be deleted becomes one of `stray_vms`.
        """
        from director.operations import instances

        request = Request(Verb.DELETE, force=force, skip_drain=skip_drain)
        return instances.delete_deployment(self._workspace, self._operator, deployment, request)

    def upload_release(
        self, source: str | Path, *, sha1: str | None = None, fix: bool = False, rebase: bool = False
    ) -> Release:
        """Stores a release from a tarball, a release folder or a URL.

        With `fix` it replaces the stored jobs and packages, and drops what was compiled from them. With `rebase` a dev
        release is numbered as the next after those that are stored.
        """
        from director.operations import uploads

        return uploads.upload_release(self._workspace, self._operator, str(source), sha1, fix, rebase=rebase)

    def export_release(
        self, deployment: str, release: str, stemcell: str, *, job: str | Sequence[str] = (), dir: str | Path = "."
    ) -> Path:
        """Compiles a deployment's release `NAME/VERSION` for the stemcell `OS/VERSION`, and returns its tarball."""
        from director.operations import exports

        request = exports.ExportRequest.parse(release, stemcell, _listed(job))
        return exports.export_to_folder(self._workspace, self._operator, deployment, request, Path(dir))

    def upload_stemcell(self, source: str | Path, *, sha1: str | None = None) -> Stemcell:
        from director.operations import uploads

        return uploads.upload_stemcell(self._workspace, self._operator, str(source), sha1)

    def update_cloud_config(
        self, config: Document, *, name: str = DEFAULT, sources: Sources | None = None
    ) -> ConfigUpdate:
        return self.update_config(CLOUD, config, name=name, sources=sources)

    def update_config(
        self, type: str, config: Document, *, name: str = DEFAULT, sources: Sources | None = None
    ) -> ConfigUpdate:
        """Stores a config whose `type` is "cloud", "runtime", "cpi" or "resurrection"."""
        from director.operations import configs

        return configs.update_config(self._workspace, self._operator, type, name, config, sources or Sources())

    def instances(
        self, deployment: str | None = None, *, ask_agents: bool = False, failing: bool = False
    ) -> list[InstanceInfo]:
        """Lists the instances of one deployment or of all, by group and index. `ask_agents` adds their processes."""
        from director.operations import inspection

        found = inspection.instances(self._workspace, deployment, ask_agents or failing)
        return [instance for instance in found if instance.is_failing or not failing]

    def config(self, type: str, name: str = DEFAULT) -> Config:
        from director.operations import configs

        return configs.get_config(self._workspace, type, name)

    def configs(self) -> list[Config]:
        """Lists the configs in force."""
        return configs_in_force(self._workspace)

    def delete_config(self, type: str, name: str = DEFAULT) -> None:
        from director.operations import configs

        configs.delete_config(self._workspace, self._operator, type, name)

    def settings(self, *, redact: bool = True) -> dict[str, Any]:
        """Returns all the director's settings, as a document that `update_settings` takes."""
        from director.operations import settings

        return settings.settings(self._workspace, redact)

    def update_settings(
        self,
        settings: Document,
        *,
        sources: Sources | None = None,
        confirm: Callable[[SettingsUpdate], object] = lambda update: None,
    ) -> SettingsUpdate:
        """Replaces the director's settings. `confirm` may raise to stop it."""
        from director.operations.settings import update_settings

        return update_settings(self._workspace, self._operator, settings, sources or Sources(), confirm)

    def releases(self) -> list[ReleaseInfo]:
        from director.operations import artifacts

        return artifacts.releases(self._workspace)

    def stemcells(self) -> list[StemcellInfo]:
        from director.operations import artifacts

        return artifacts.stemcells(self._workspace)

    def delete_release(self, name: str, version: str | None = None) -> None:
        from director.operations import clean_up

        clean_up.delete_release(self._workspace, self._operator, name, version)

    def delete_stemcell(self, name: str, version: str | None = None, *, force: bool = False) -> None:
        """Deletes a stemcell that no deployment uses. With `force` its record goes even if the cloud fails."""
        from director.operations import clean_up

        clean_up.delete_stemcell(self._workspace, self._operator, name, version, force)

    def deployments(self) -> list[DeploymentInfo]:
        from director.operations import inspection

        return inspection.deployments(self._workspace)

    def set_teams(self, deployment: str, teams: str | Sequence[str]) -> None:
        """Replaces the teams that own a deployment and those nested in it."""
        from director.operations.teams import set_teams

        set_teams(self._workspace, self._operator, deployment, _listed(teams))

    def manifest(self, deployment: str) -> str:
        """Returns the manifest of the last deploy that succeeded or, if none has, of the last attempt."""
        from director.operations import inspection

        return inspection.manifest(self._workspace, deployment)

    def variables(self, deployment: str) -> dict[str, Any]:
        """Returns the values that the director generated for a deployment's variables."""
        from director.operations import inspection

        return inspection.variable_values(self._workspace, deployment)

    def set_variables(self, deployment: str | None, values: Mapping[str, Any]) -> list[str]:
        """Stores values for the next deploy, and returns the names that changed. A `/` name needs no deployment."""
        from director.operations import variables

        return variables.set_variables(self._workspace, self._operator, deployment, values)

    def delete_variable(self, deployment: str | None, name: str) -> None:
        from director.operations import variables

        variables.delete_variable(self._workspace, self._operator, deployment, name)

    def rotate(
        self, deployment: str, name: str, *, one_phase: bool = False, abort: bool = False, **pace: Unpack[Pace]
    ) -> RotationResult:
        """Generates a variable again and rolls it out wherever it is used, or goes on with its unfinished rotation.

        A CA has three phases, and the operator confirms a plan for each phase and deployment.
        """
        from director.operations import rotations

        request = _request(Verb.ROTATE, pace)
        return rotations.rotate(self._workspace, self._operator, deployment, name, request, one_phase, abort)

    def plan_rotation(
        self, deployment: str, name: str, *, one_phase: bool = False, abort: bool = False, **pace: Unpack[Pace]
    ) -> Plan | None:
        """Returns the next plan that `rotate` would carry out, or None if none is left. It changes nothing."""
        from director.operations import rotations

        return rotations.plan_rotation(self._workspace, deployment, name, _request(Verb.ROTATE, pace), one_phase, abort)

    def certificates(
        self, deployment: str | None = None, *, expiring_days: float | None = None
    ) -> list[CertificateInfo]:
        """Lists the certificates of a deployment, or of all and of the director, or those of them that end soon."""
        from director.operations import certificates

        return certificates.certificates(self._workspace, deployment, expiring_days)

    def outputs(self, deployment: str) -> dict[str, Any]:
        """Returns a deployment's outputs, as of its last successful deploy."""
        return dict(self._workspace.variables.reveal(self._workspace.store.deployments.record(deployment).outputs))

    def logs(
        self,
        deployment: str,
        archive: str | Path,
        target: str | None = None,
        *,
        agent: bool = False,
        only: str | Sequence[str] = (),
        job: str | Sequence[str] = (),
    ) -> None:
        """Write the jobs' logs, or the agent's, as a gzipped tar. For several instances it holds one for each."""
        from director.operations import inspection

        inspection.logs(
            self._workspace, deployment, target, Path(archive), "agent" if agent else "job", _log_patterns(only, job)
        )

    def follow_logs(
        self,
        deployment: str,
        target: str | None = None,
        *,
        lines: int = 10,
        agent: bool = False,
        only: str | Sequence[str] = (),
        job: str | Sequence[str] = (),
    ) -> Generator[LogLine, None, None]:
        """Yields the last `lines` of each log, and then every new line, until the generator is closed."""
        from director.operations import followed_logs

        return followed_logs.follow(
            self._workspace, self._operator, deployment, target, lines, agent, _log_patterns(only, job)
        )

    def ssh_command(self, deployment: str, target: str, command: str | None = None) -> list[str]:
        """Returns the command line, for `subprocess`, that runs `command` or a shell on an instance's VM."""
        from director.operations import access

        return access.ssh_command(self._workspace, self._operator, deployment, target, command)

    def port_forward(
        self, deployment: str, target: str, local: int, remote: int, *, report: Callable[[str], object] = print
    ) -> NoReturn:
        """Forwards a port of 127.0.0.1 to an instance until it is interrupted. `report` gets a line for each event."""
        from director.operations import port_forwarding

        port_forwarding.forward(self._workspace, deployment, target, local, remote, report)

    def endpoints(self, deployment: str) -> list[Endpoints]:
        """Returns the addresses of each group's started instances, and the ports on which the first one listens."""
        from director.operations import access

        return access.endpoints(self._workspace, deployment)

    def errands(self, deployment: str) -> list[str]:
        from director.operations import errands

        return errands.errands(self._workspace, deployment)

    def run_errand(
        self,
        deployment: str,
        name: str,
        *,
        instances: str | Sequence[str] = (),
        keep_alive: bool = False,
        when_changed: bool = False,
    ) -> list[ErrandResult]:
        """Runs an errand and returns a result for each instance, or no results if it was skipped.

        An errand that exits with an error gives a result, not a `DirectorError`.
        """
        from director.operations import errands

        return errands.run_errand(
            self._workspace, self._operator, deployment, name, _listed(instances), keep_alive, when_changed
        )

    def history(self, deployment: str) -> list[Revision]:
        """Lists a deployment's revisions, one for each attempt, the oldest first."""
        from director.operations import history

        return history.history(self._workspace, deployment)

    def diff(self, deployment: str, old: int, new: int, *, redact: bool = True) -> list[Difference]:
        """Lists the differences between two revisions of a deployment."""
        from director.operations import history

        return history.diff_revisions(self._workspace, deployment, old, new, redact)

    def wait_conditions(self, deployment: str | None = None) -> list[ConditionInfo]:
        from director.operations import conditions

        return conditions.wait_conditions(self._workspace, deployment)

    def signal(
        self,
        deployment: str,
        condition: str,
        *,
        status: str = "SUCCESS",
        reason: str = "",
        data: Any = None,
        id: str | None = None,
    ) -> None:
        from director.operations import conditions
        from director.signals.bodies import signal_of

        signal = signal_of(status, reason, data, id)
        conditions.signal_by_hand(self._workspace, self._operator, deployment, condition, signal)

    def scan(self, deployment: str | None = None) -> list[Finding]:
        """Returns the problems that `cloud_check` would find, in one deployment or in all, and changes nothing."""
        from director.operations import cloud_check

        if deployment is None:
            return cloud_check.scan_all(self._workspace)
        return cloud_check.scan(self._workspace, deployment)

    def cloud_check(
        self,
        deployment: str,
        *,
        resolution: str | Sequence[str] = (),
        auto: bool = False,
        report: bool = False,
        choose: Choose | None = None,
    ) -> dict[Finding, Resolution]:
        """Mends what the cloud has lost. By default it does so as with `auto`, which never gives up a disk.

        Each `resolution` is used wherever it applies, and other problems are then left to `choose` or `auto`, or else
        ignored. With `report` nothing changes, and every problem comes back as ignored.
        """
        from director.operations import blob_check, cloud_check
        from planners.repair.resolutions import Resolution, automatic, preferring

        choose = preferring(_listed(resolution), choose or (automatic if auto or not resolution else None))
        if report:
            return dict.fromkeys(self.scan(deployment), Resolution.IGNORE)
        done = cloud_check.repair(self._workspace, self._operator, deployment, choose)
        return done | dict.fromkeys(blob_check.damaged_blobs(self._workspace, deployment), Resolution.IGNORE)

    def damaged_blobs(self) -> list[Finding]:
        """The stored jobs and packages whose files are missing or damaged, whether or not a deployment uses them."""
        from director.operations import blob_check

        return blob_check.damaged_blobs(self._workspace)

    def stray_vms(self) -> list[Finding]:
        """The VMs that deleted deployments have left, or may have. Each holds its addresses until `delete_vm`."""
        from director.operations import cloud_check

        return cloud_check.strays(self._workspace)

    def orphaned_disks(self) -> list[OrphanedDisk]:
        return list(self._workspace.store.deployments.orphaned_disks())

    def attach_disk(
        self,
        deployment: str,
        instance: str,
        disk_cid: str,
        *,
        disk_properties: str | None = None,
        disk_name: str | None = None,
    ) -> Result:
        from director.operations import disks

        return disks.attach_disk(
            self._workspace, self._operator, deployment, instance, disk_cid, disk_properties, disk_name
        )

    def snapshots(self, deployment: str | None = None, target: str | None = None) -> list[SnapshotInfo]:
        from director.operations import snapshots

        return snapshots.snapshots(self._workspace, deployment, target)

    def take_snapshot(self, deployment: str, target: str | None = None) -> list[SnapshotInfo]:
        """Takes a snapshot of each disk of the target's instances, or of all, and raises an error if it takes none."""
        from director.operations import snapshots

        return snapshots.take_snapshots(self._workspace, self._operator, deployment, target)

    def restore_snapshot(
        self, deployment: str, snapshot_cid: str, instance: str | None = None, *, disk_name: str | None = None
    ) -> Result:
        """Gives an instance a new disk with a snapshot's data, and orphans the disk that it had."""
        from director.operations import snapshots

        return snapshots.restore_snapshot(
            self._workspace, self._operator, deployment, snapshot_cid, instance, disk_name
        )

    def delete_snapshot(self, snapshot_cid: str, deployment: str | None = None) -> None:
        from director.operations import snapshots

        snapshots.delete_snapshot(self._workspace, self._operator, deployment, snapshot_cid)

    def delete_snapshots(self, deployment: str) -> list[str]:
        """Deletes the snapshots of a deployment's instances, and returns their cloud ids. Those of orphans stay."""
        from director.operations import snapshots

        return snapshots.delete_snapshots(self._workspace, self._operator, deployment)

    def delete_disk(self, disk_cid: str, *, force: bool = False) -> None:
        """Deletes an orphaned disk. One that may have been used again since a restored backup needs `force`."""
        from director.operations import clean_up

        clean_up.delete_disk(self._workspace, self._operator, disk_cid, force)

    def delete_vm(self, vm: str, *, deployment: str | None = None, force: bool = False) -> None:
        """Deletes a VM, given its cloud id or its agent id. Its instance and its disk stay."""
        from director.operations import vms

        vms.delete_vm(self._workspace, self._operator, deployment, vm, force)

    def clean_up(
        self,
        *,
        all: bool = False,
        keep_orphaned_disks: bool = False,
        dry_run: bool = False,
        confirm: Callable[[Unused], object] = lambda unused: None,
    ) -> Unused:
        """Delete what no deployment needs. Orphaned disks go only with `all`. `confirm` may raise to stop it."""
        from director.operations import clean_up

        return clean_up.clean_up(self._workspace, self._operator, all, keep_orphaned_disks, dry_run, confirm)

    def backup(self, file: str | Path, *, passphrase: str | None = None) -> None:
        from director.operations.backups import back_up

        back_up(self._workspace, Path(file), passphrase)

    def restore(self, file: str | Path, *, passphrase: str | None = None) -> None:
        """Restores a backup into an empty database, which may be of another kind than the one that was backed up."""
        from director.operations.backups import restore

        restore(self._workspace, Path(file), passphrase)

    def import_bosh(
        self,
        source: str | Path,
        *,
        settings: Document,
        blobstore: str | Path | None = None,
        credentials: str | Path | None = None,
        nats_ca: str | Path | None = None,
        check: bool = False,
    ) -> BoshImport:
        """Takes over a BOSH director from its database's URL, a BBR backup or a dump. `check` changes nothing."""
        from director.operations.import_bosh import import_bosh

        blobs, values, ca = (Path(path) if path else None for path in (blobstore, credentials, nats_ca))
        return import_bosh(self._workspace, self._operator, str(source), blobs, settings, values, ca, check)

    def replace_key(self) -> list[str]:
        """Encrypts the state with a new key. Returns the deployments whose signal URLs change at their next deploy."""
        from director.operations.state_key import replace_key

        return replace_key(self._workspace, self._operator)

    def tasks(self, deployment: str | None = None, *, limit: int | None = 30) -> list[Task]:
        """Lists the tasks of one deployment or of all, the newest first."""
        return self._workspace.store.tasks.recent(limit, deployment)

    def task(self, number: int) -> Task:
        return self._workspace.store.tasks.get(number)

    def task_output(self, number: int, kind: str = "event") -> Iterator[str]:
        """Yields the lines of a task's event, debug, cpi or result log, until the task has ended."""
        from director.operations import tasks

        return tasks.follow_output(self._workspace, number, kind)

    def timeline(self, number: int, file: str | Path) -> None:
        """Draw a task's steps as an HTML page, with the critical path marked."""
        from director.operations import tasks

        tasks.write_timeline_page(self._workspace, number, Path(file))

    def cancel_task(self, number: int) -> None:
        from director.operations import tasks

        tasks.cancel_task(self._workspace, number)

    def events(self, *, limit: int = 200, before_id: int | None = None, **equal: Any) -> dict[int, Event]:
        """Returns events by id, the newest first.

        Each further keyword names a field and the value that it must have.
        """
        return self._workspace.store.events.recent(limit, before_id, **equal)

    def locks(self) -> list[Holder]:
        return self._workspace.store.locks.held()

    def _change_state(
        self, verb: Verb, deployment: str, target: str | None, how: StateChange, hard: bool = False
    ) -> Result:
        from director.operations import instances

        converge, fix = how.pop("converge", True), how.pop("fix", False)
        request = _request(verb, how, target=target, converge=converge, hard=hard)
        return instances.change_state(self._workspace, self._operator, deployment, request, fix)


def _listed(texts: str | Sequence[str]) -> Sequence[str]:
    return (texts,) if isinstance(texts, str) else texts


def _log_patterns(only: str | Sequence[str], jobs: str | Sequence[str]) -> list[str]:
    return [*_listed(only), *(f"{job}/**/*" for job in _listed(jobs))]


def _request(verb: Verb, pace: Pace, **fields: Any) -> Request:
    if unknown := pace.keys() - Pace.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    canaries, most = read_pace(pace.get("canaries"), pace.get("max_in_flight"))
    return Request(verb, skip_drain=pace.get("skip_drain", False), canaries=canaries, max_in_flight=most, **fields)

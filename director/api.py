"""The operations of the command line, for Python programs."""

from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

from director.credentials.sources import Sources
from director.operations import configs, deploys, inspection, instances, releases, stemcells
from director.operations.configs import CLOUD, DEFAULT, ConfigUpdate
from director.operations.inputs import read_manifest
from director.operations.inspection import InstanceInfo
from director.operations.operation import Result
from director.options import Operator, Options
from director.workspace import Workspace
from planners.catalog import Release, Stemcell
from planners.codes import Code
from planners.desired import Share
from planners.errors import DirectorError
from planners.inputs import Document
from planners.manifests.updates import to_share
from planners.plan import Plan
from planners.request import Request, Verb


class Pace(TypedDict, total=False):
    """How a change is rolled out. `canaries` and `max_in_flight` are numbers, or percentages such as "25%"."""

    skip_drain: bool
    canaries: int | str | None
    max_in_flight: int | str | None


class Director:
    """A director's state folder. Every failure is a `DirectorError`.

    `cloud` is "local", "sim" or the path of a CPI; it is remembered at first use. Reading never creates the folder.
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
        fix: bool = False,
        out: str | Path | None = None,
        **pace: Unpack[Pace],
    ) -> Plan:
        """What `deploy` would do. Nothing changes, except that `out` is written, for `apply`."""
        submission = read_manifest(manifest, sources or Sources(), cloud_config, self._operator.reads_files)
        request = _request(Verb.DEPLOY, pace, recreate=recreate, recreate_disks=recreate_persistent_disks)
        return deploys.plan(self._workspace, submission, request, fix, Path(out) if out else None)

    def deploy(
        self,
        manifest: Document,
        *,
        sources: Sources | None = None,
        cloud_config: Document | None = None,
        recreate: bool = False,
        recreate_persistent_disks: bool = False,
        fix: bool = False,
        **pace: Unpack[Pace],
    ) -> Result:
        """`cloud_config` is stored as the default one once the plan is accepted."""
        submission = read_manifest(manifest, sources or Sources(), cloud_config, self._operator.reads_files)
        request = _request(Verb.DEPLOY, pace, recreate=recreate, recreate_disks=recreate_persistent_disks)
        return deploys.deploy(self._workspace, self._operator, submission, request, fix)

    def apply(self, saved_plan: str | Path) -> Result:
        """Do exactly what a saved plan says, or refuse because the state has moved."""
        return deploys.apply(self._workspace, self._operator, Path(saved_plan))

    def rollback(self, deployment: str, *, to: int | None = None, **pace: Unpack[Pace]) -> Result:
        return deploys.rollback(self._workspace, self._operator, deployment, to, _request(Verb.ROLLBACK, pace))

    def start(
        self, deployment: str, target: str | None = None, *, converge: bool = True, **pace: Unpack[Pace]
    ) -> Result:
        """`target` is a group or `GROUP/INDEX-OR-ID`. Without `converge` nothing but the target is touched."""
        return self._change_state(deployment, _request(Verb.START, pace, target=target, converge=converge))

    def stop(
        self,
        deployment: str,
        target: str | None = None,
        *,
        hard: bool = False,
        converge: bool = True,
        **pace: Unpack[Pace],
    ) -> Result:
        return self._change_state(deployment, _request(Verb.STOP, pace, target=target, converge=converge, hard=hard))

    def restart(
        self, deployment: str, target: str | None = None, *, converge: bool = True, **pace: Unpack[Pace]
    ) -> Result:
        return self._change_state(deployment, _request(Verb.RESTART, pace, target=target, converge=converge))

    def recreate(
        self, deployment: str, target: str | None = None, *, converge: bool = True, **pace: Unpack[Pace]
    ) -> Result:
        return self._change_state(deployment, _request(Verb.RECREATE, pace, target=target, converge=converge))

    def ignore(self, deployment: str, target: str) -> None:
        instances.set_ignored(self._workspace, self._operator, deployment, target, True)

    def unignore(self, deployment: str, target: str) -> None:
        instances.set_ignored(self._workspace, self._operator, deployment, target, False)

    def delete_deployment(self, deployment: str, *, force: bool = False, skip_drain: bool = False) -> Result:
        """Its disks are orphaned. With `force`, agents that fail or stay silent do not stop it."""
        request = Request(Verb.DELETE, force=force, skip_drain=skip_drain)
        return instances.delete_deployment(self._workspace, self._operator, deployment, request)

    def upload_release(self, source: str | Path, *, sha1: str | None = None) -> Release:
        """`source` is a tarball, a release folder or a URL."""
        return releases.upload_release(self._workspace, self._operator, str(source), sha1)

    def upload_stemcell(self, source: str | Path, *, sha1: str | None = None) -> Stemcell:
        return stemcells.upload_stemcell(self._workspace, self._operator, str(source), sha1)

    def update_cloud_config(
        self, config: Document, *, name: str = DEFAULT, sources: Sources | None = None
    ) -> ConfigUpdate:
        return self.update_config(CLOUD, config, name=name, sources=sources)

    def update_config(
        self, type: str, config: Document, *, name: str = DEFAULT, sources: Sources | None = None
    ) -> ConfigUpdate:
        """`type` is "cloud", "runtime" or "cpi"."""
        return configs.update_config(self._workspace, self._operator, type, name, config, sources or Sources())

    def instances(self, deployment: str | None = None, *, ask_agents: bool = False) -> list[InstanceInfo]:
        """Of one deployment or of all, by group and index. `ask_agents` adds their processes."""
        return inspection.instances(self._workspace, deployment, ask_agents)

    def _change_state(self, deployment: str, request: Request) -> Result:
        return instances.change_state(self._workspace, self._operator, deployment, request)


def _request(verb: Verb, pace: Pace, **fields: Any) -> Request:
    if unknown := pace.keys() - Pace.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    canaries, most = _share(pace.get("canaries"), "canaries"), _share(pace.get("max_in_flight"), "max_in_flight")
    return Request(verb, skip_drain=pace.get("skip_drain", False), canaries=canaries, max_in_flight=most, **fields)


def _share(value: int | str | None, name: str) -> Share | None:
    share = None if value is None else to_share(value)
    if value is not None and share is None:
        raise DirectorError(Code.BadUsage, f"{name} cannot be {value!r}", "give a number, or a percentage such as 25%")
    return share

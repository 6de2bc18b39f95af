"""The one table of who may call each method of `Director` through a server, and of the files that it touches.

A method that is missing here cannot be called through a server.
"""

from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Any

from planners.codes import Code
from planners.errors import DirectorError
from planners.frozen import frozen

Arguments = Mapping[str, Any]


class Needs(StrEnum):
    """The access that a caller must have. The names are those of the server's `Access`."""

    READ = "READ"
    PLAN = "PLAN"
    ADMIN = "ADMIN"
    LIST = "LIST"
    """As READ, but for something that is the whole director's, and that its teams' admins and planners use."""
    UPLOAD_RELEASE = "UPLOAD_RELEASE"
    UPLOAD_STEMCELL = "UPLOAD_STEMCELL"


class CallSubject(StrEnum):
    """What a call is about. The role of a team's user counts only if that team owns it."""

    DIRECTOR = "director"
    DEPLOYMENT = "deployment"
    """The argument `deployment`. Without one, a list is cut down to the entries whose deployments the caller sees."""
    MANIFEST = "manifest"
    """The deployment that the argument `manifest` names."""
    SAVED_PLAN = "saved plan"
    """The deployment of the plan in the file that the method reads."""
    TASK = "task"
    """The task `number`."""
    PROPOSAL = "proposal"
    """The argument `proposal`."""
    CONFIG = "config"
    """The config of the arguments `type` and `name`."""


@frozen
class Method:
    """How the server offers one method of `Director`.

    Whoever is not an admin of its subject gets the result without the fields that are free-form or `repr=False`.
    """

    needs: Needs
    subject: CallSubject = CallSubject.DIRECTOR
    lists: bool = False
    """Whether it returns a list of things that each have a `deployment`, so that it needs no subject."""
    is_public: bool = False
    """Whether the result holds no secret, and reaches every caller whole."""
    resumes: bool = False
    """Whether a worker may call it again after the process that ran its task has died."""
    for_admins: Callable[[Arguments], object] = lambda arguments: False
    """Whether these arguments make the call one for the admins of its subject."""
    for_director: Callable[[Arguments], object] = lambda arguments: False
    """Whether these arguments reach beyond the subject, so that no team's role will do."""
    reads: str | None = None
    """The parameter that names a file which the client sends."""
    writes: str | None = None
    """The parameter that names a file which the client gets."""
    fills: str | None = None
    """The parameter that names a folder into which the client gets files."""


def _has_cloud_config(arguments: Arguments) -> bool:
    return arguments.get("cloud_config") is not None


def _is_shared(arguments: Arguments) -> bool:
    """Whether it names a variable that all deployments share."""
    return any(str(name).startswith("/") for name in arguments.get("values", [arguments.get("name")]))


def _is_unredacted(arguments: Arguments) -> bool:
    return not arguments.get("redact", True)


READ, PLAN, ADMIN = Needs.READ, Needs.PLAN, Needs.ADMIN
_READS = Method(READ, CallSubject.DEPLOYMENT)
_LISTS = Method(READ, CallSubject.DEPLOYMENT, lists=True)
_ADMINISTERS = Method(ADMIN, CallSubject.DEPLOYMENT)
_ROLLS_OUT = Method(ADMIN, CallSubject.DEPLOYMENT, resumes=True)
_FOR_DIRECTORS_ADMINS = Method(ADMIN)

METHODS: dict[str, Method] = {
    # Deploying
    "plan": Method(PLAN, CallSubject.MANIFEST, for_director=_has_cloud_config, writes="out"),
    "deploy": Method(ADMIN, CallSubject.MANIFEST, resumes=True, for_director=_has_cloud_config),
    "render": Method(ADMIN, CallSubject.MANIFEST, for_director=_has_cloud_config),
    "apply": Method(ADMIN, CallSubject.SAVED_PLAN, resumes=True, reads="saved_plan"),
    "saved_plan_deployment": Method(ADMIN, CallSubject.SAVED_PLAN, reads="saved_plan"),
    "plan_all": _FOR_DIRECTORS_ADMINS,
    "deploy_all": _FOR_DIRECTORS_ADMINS,
    "plan_rollback": _ADMINISTERS,
    "rollback": _ROLLS_OUT,
    "delete_deployment": _ROLLS_OUT,
    "wait_conditions": Method(ADMIN, CallSubject.DEPLOYMENT, lists=True),
    "signal": _ADMINISTERS,
    # Proposals
    "propose": Method(PLAN, CallSubject.MANIFEST, is_public=True),
    "proposals": Method(READ, lists=True),
    "proposal": Method(READ, CallSubject.PROPOSAL, is_public=True),
    "plan_proposal": Method(ADMIN, CallSubject.PROPOSAL),
    "diff_proposal": Method(ADMIN, CallSubject.PROPOSAL),
    "approve": Method(ADMIN, CallSubject.PROPOSAL),
    "reject": Method(ADMIN, CallSubject.PROPOSAL),
    "apply_proposal": Method(ADMIN, CallSubject.PROPOSAL, resumes=True),
    # Instances
    "start": _ROLLS_OUT,
    "stop": _ROLLS_OUT,
    "restart": _ROLLS_OUT,
    "recreate": _ROLLS_OUT,
    "plan_state_change": _ADMINISTERS,
    "scale": _ROLLS_OUT,
    "scaling_policies": Method(ADMIN, CallSubject.DEPLOYMENT, lists=True),
    "ignore": _ADMINISTERS,
    "unignore": _ADMINISTERS,
    "logs": Method(ADMIN, CallSubject.DEPLOYMENT, writes="archive"),
    "follow_logs": _ADMINISTERS,
    "endpoints": _READS,
    "errands": _READS,
    "run_errand": _ADMINISTERS,
    # Inspecting
    "instances": Method(READ, CallSubject.DEPLOYMENT, lists=True, is_public=True),
    "deployment_names": _LISTS,
    "deployments": _LISTS,
    "status": _LISTS,
    "manifest": _ADMINISTERS,
    "outputs": _ADMINISTERS,
    "history": _READS,
    "diff": Method(READ, CallSubject.DEPLOYMENT, is_public=True, for_admins=_is_unredacted),
    # Releases and stemcells
    "upload_release": Method(Needs.UPLOAD_RELEASE, resumes=True),
    "upload_stemcell": Method(Needs.UPLOAD_STEMCELL, resumes=True),
    "export_release": Method(ADMIN, fills="dir"),
    "releases": Method(Needs.LIST),
    "stemcells": Method(Needs.LIST),
    "delete_release": _FOR_DIRECTORS_ADMINS,
    "delete_stemcell": _FOR_DIRECTORS_ADMINS,
    # Configs
    "update_cloud_config": Method(ADMIN, CallSubject.CONFIG),
    "update_config": Method(ADMIN, CallSubject.CONFIG),
    "config": Method(ADMIN, CallSubject.CONFIG),
    "delete_config": Method(ADMIN, CallSubject.CONFIG),
    "configs": Method(READ, lists=True),
    "settings": _FOR_DIRECTORS_ADMINS,
    "update_settings": _FOR_DIRECTORS_ADMINS,
    "set_teams": _FOR_DIRECTORS_ADMINS,
    # Credentials
    "variables": _ADMINISTERS,
    "set_variables": Method(ADMIN, CallSubject.DEPLOYMENT, for_director=_is_shared),
    "delete_variable": Method(ADMIN, CallSubject.DEPLOYMENT, for_director=_is_shared),
    "rotate": Method(ADMIN, CallSubject.DEPLOYMENT, for_director=_is_shared),
    "plan_rotation": Method(ADMIN, CallSubject.DEPLOYMENT, for_director=_is_shared),
    "certificates": _LISTS,
    # Repair
    "scan": _LISTS,
    "worth_repairing": Method(ADMIN, CallSubject.DEPLOYMENT, lists=True),
    "cloud_check": _ADMINISTERS,
    "damaged_blobs": Method(READ, lists=True),
    "stray_vms": Method(READ, lists=True),
    "delete_vm": _FOR_DIRECTORS_ADMINS,
    "update_resurrection": _FOR_DIRECTORS_ADMINS,
    "clean_up": _FOR_DIRECTORS_ADMINS,
    # Disks
    "orphaned_disks": Method(READ),
    "attach_disk": _FOR_DIRECTORS_ADMINS,
    "delete_disk": _FOR_DIRECTORS_ADMINS,
    "snapshots": _LISTS,
    "take_snapshot": _ADMINISTERS,
    "restore_snapshot": _FOR_DIRECTORS_ADMINS,
    "delete_snapshot": _ADMINISTERS,
    "delete_snapshots": _ADMINISTERS,
    # Tasks
    "tasks": _LISTS,
    "task": Method(READ, CallSubject.TASK),
    "task_output": Method(
        READ, CallSubject.TASK, for_admins=lambda arguments: arguments.get("kind", "event") != "event"
    ),
    "timeline": Method(READ, CallSubject.TASK, writes="file"),
    "cancel_task": Method(ADMIN, CallSubject.TASK),
    "events": Method(READ, lists=True, is_public=True),
    "locks": Method(READ),
}

ON_THE_HOST: dict[str, str] = {
    "backup": "it holds the director's key",
    "restore": "it fills a state that no server has open",
    "import_bosh": "it fills a state that no server has open",
    "replace_key": "it changes the director's key",
    "ssh_command": "it enters a VM from there; 'bosh ssh' goes through the server",
    "port_forward": "it connects to a VM from there; 'bosh ssh' can forward a port through the server",
}
"""The methods that work only on the director's machine, each with the reason."""


def only_on_the_host(command: str, why: str) -> DirectorError:
    cause = f"{command!r} works only on the director's own machine: {why}"
    return DirectorError(Code.BadUsage, cause, "run it there, without -e and DIRECTOR_ENVIRONMENT")

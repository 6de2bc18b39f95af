"""BOSH's wording of the errors that pipelines match. The server sends it ahead of the cause and the fix."""

from collections.abc import Iterable, Iterator
from enum import Enum

BoshText = tuple[str, ...]
"""An error as BOSH words it: the headings that it is listed under, if it has any, and then its own sentence."""

_Outline = dict[str, "_Outline"]

_NOT_ALLOWED = "This operation is not allowed."
_HAS_IGNORED = "which contains ignored instance(s). Operation not allowed."
_LINKS = "Failed to resolve links from deployment '{deployment}'. See errors below:"
_LINK = "Failed to resolve link '{link}' with {alias}type '{type}' from job '{job}' in instance group '{group}'."
_RENDERING = (
    "Unable to render instance groups for deployment. Errors are:",
    "Unable to render jobs for instance group '{group}'. Errors are:",
    "Unable to render templates for job '{job}'. Errors are:",
)


class BoshError(Enum):
    """The errors that have a wording of BOSH's. As in a cause, nothing that is filled in may be a secret."""

    MISSING_KEY = "Required property '{key}' was not specified in object ({owner})"
    UNKNOWN_IN_GROUP = "Instance group '{user}' references an unknown {noun} '{name}'"
    UNKNOWN_COMPILATION_AZ = "Compilation config references unknown az '{name}'. Known azs are: [{known}]"
    UNLISTED_ADDON_RELEASE = (
        "Manifest specifies job '{user}' which is defined in '{name}', "
        "but '{name}' is not listed in the runtime releases section."
    )
    FLOATING_RUNTIME_RELEASE = (
        "Runtime manifest contains the release '{name}' with version as '{version}'. "
        "Please specify the actual version string."
    )
    AZ_OFF_NETWORK = (
        "Instance group '{group}' must specify availability zone that matches availability zones of network '{network}'"
    )
    JOB_LISTED_TWICE = "Colocated job '{job}' is already added to the instance group '{group}'."
    PACKAGE_COLLISION = "Package name collision detected in {group}: {first}, {second}."
    PACKAGE_NEED = "job '{release}/{job}' depends on package '{release}/{name}' with fingerprint '{fingerprint}'"
    NO_CONFIG_SERVER = (
        "Failed to fetch variable '{name}' from config server: Director is not configured with a config server"
    )

    NO_PROVIDER = _LINKS, f"{_LINK} Details below:", "No link providers found"
    SEVERAL_PROVIDERS = _LINKS, f"{_LINK} Multiple link providers found:", "{providers}"
    PROVIDER_OFF_NETWORK = _LINKS, f"{_LINK} Details below:", "{provider} does not belong to network '{network}'"
    PROVIDER_IN_SPEC = (
        "Custom provider '{link}' in job '{job}' in instance group '{group}' is already defined in release '{release}'"
    )
    PROVIDER_TWICE = (
        "Custom provider '{link}' in job '{job}' in instance group '{group}' is defined multiple times in manifest."
    )
    OPTIONAL_PROVIDER = "Link '{link}' of type '{type}' is a provides link, not allowed to have 'optional' key"
    UNDECLARED_LINK_PROPERTY = "Link property {name} in template {job} is not defined in release spec"
    TEMPLATE = *_RENDERING, "Error filling in template '{template}' (line {line}: {reason})"
    IN_PROPERTIES = *_RENDERING, "{cause}"
    SCHEMA = *_RENDERING, "Error validating properties for {job}: value at `/{path}` {reason}"

    NO_FREE_ADDRESS = "Failed to reserve IP for '{instance}' for {type} network '{network}': no more available"
    ADDRESS_TAKEN = "Failed to reserve IP '{ip}' for instance '{instance}': already reserved by {holder}"

    IGNORED_INSTANCE = (
        f"You are trying to change the state of the ignored instance '{{instance}}'. {_NOT_ALLOWED} "
        "You need to unignore it first."
    )
    IGNORED_IN_GROUP = f"You are trying to delete instance group '{{group}}', {_HAS_IGNORED}"
    IGNORED_IN_DEPLOYMENT = f"You are trying to delete deployment '{{deployment}}', {_HAS_IGNORED}"
    IGNORED_TOO_MANY = (
        "Instance Group '{group}' has {ignored} ignored instance(s). {count} instance(s) of that instance group were "
        "requested. Deleting ignored instances is not allowed."
    )
    IGNORED_IN_AZ = "Instance Group '{group}' no longer contains AZs {azs} where ignored instance(s) exist."
    IGNORED_NETWORKS = (
        "In instance group '{group}', which contains ignored vms, an attempt was made to modify the networks. "
        f"{_NOT_ALLOWED}"
    )
    IGNORED_ADDRESS = (
        "In instance group '{group}', an attempt was made to remove a static ip that is used by an ignored instance. "
        f"{_NOT_ALLOWED}"
    )
    IGNORED_GETS_NO_DISK = (
        "Instance '{instance}' in deployment '{deployment}' is in 'ignore' state. "
        "Attaching disks to ignored instances is not allowed."
    )
    ERRAND_HAS_NO_STATE = "Isolated {verb} can not be run on instances of type errand. Try the bosh run-errand command."

    NOT_FOUND = "{noun} '{name}' doesn't exist"
    NO_SUCH_STEMCELL = "Stemcell '{family}/{version}' doesn't exist"
    NO_STEMCELL_FOR_OS = "Stemcell version '{version}' for OS '{family}' doesn't exist"
    IN_USE = "{noun} '{name}' is still in use by: {deployments}"
    WRONG_DIGEST = "Expected stream to have digest '{expected}' but was '{actual}'"
    UNKNOWN_ALGORITHM = "Computing digest from stream: Unable to create digest of unknown algorithm '{algorithm}'"
    OTHER_FINGERPRINT = "{kind} '{name}' had different fingerprint in previously uploaded release '{release}'"
    OTHER_COMMIT = (
        "release '{release}' has already been uploaded with commit_hash as '{commit}' "
        "and uncommitted_changes as '{uncommitted}'"
    )
    NOT_COMPILED = (
        "Can't use release '{release}'. It references packages without source code and are not compiled against "
        "stemcell '{stemcell}':{packages}"
    )
    STEMCELL_NOT_UPLOADED = (
        'Required stemcell {{"name" => "{name}", "version" => "{version}"}} not found for {cpi}, please upload again'
    )

    STEMCELL_FORMATS = "uploaded stemcell with formats {formats} are not supported by available cpi formats: {taken}"
    UNKNOWN_CPI = "CPI '{name}' not found in cpi-config"
    CPI_FAILED = "CPI error 'Bosh::Clouds::{type}' with message '{message}' in '{method}' CPI method"
    AGENT_FAILED = "Action Failed get_task: result: {message}"
    AGENT_SILENT = "Timed out sending '{method}' to instance: '{instance}', agent-id: '{agent}'"
    AGENT_NEVER_ANSWERED = "Timed out pinging VM '{vm}' with agent '{agent}' after {seconds:g} seconds"
    NOT_RUNNING = "'{instance}' is not running after update. Review logs for failed jobs: {jobs}"
    CANCELLED = "Task {task} cancelled"

    def of(self, **values: object) -> BoshText:
        lines = [self.value] if isinstance(self.value, str) else self.value
        return tuple(line.format(**values) for line in lines)


def outline(errors: Iterable[BoshText]) -> str:
    """Lays errors out as BOSH does: each heading once, with all that is under it as an indented list."""
    top: _Outline = {}
    for error in errors:
        level = top
        for line in error:
            level = level.setdefault(line, {})
    return "\n".join(_lines(top, 0))


def _lines(level: _Outline, depth: int) -> Iterator[str]:
    for text, below in level.items():
        yield from (f"{'  ' * depth}- {line}" for line in text.split("\n")) if depth else [text]
        yield from _lines(below, depth + 1)


def instance_label(group: str, instance_id: str, index: int) -> str:
    return f"{group}/{instance_id} ({index})"


def provider_label(name: str, alias: str, job: str | None, group: str, deployment: str) -> str:
    names = f"'{name}'" if alias == name else f"'{name}' with alias '{alias}'"
    owner = f"job '{job}' in instance group '{group}'" if job else f"instance group '{group}'"
    return f"Link provider {names} from {owner} in deployment '{deployment}'"

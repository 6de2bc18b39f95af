"""Finds the way into an instance's VM, and the addresses and ports at which it serves. Nothing here takes a lock."""

import subprocess
import sys
from collections.abc import Iterator
from concurrent import futures
from contextlib import contextmanager
from ipaddress import ip_address

from director.clouds.access import VmAccess
from director.clouds.base import CpiError
from director.clouds.drivers import traits_of
from director.clouds.session import cloud_session
from director.options import Operator
from director.system.host_port import is_loopback
from director.tasks.running import record_event
from director.workspace import Workspace
from planners.codes import Code
from planners.domain.request import select
from planners.domain.state import Instance, JobState, group_of
from planners.errors import DirectorError
from planners.frozen import frozen

_PROBE_SECONDS = 5
_PROBES_AT_ONCE = 8
_LISTENING = "0A"


@frozen
class Target:
    """An instance that has a VM."""

    name: str
    id: str
    vm_cid: str
    addresses: tuple[str, ...]


@frozen
class Endpoints:
    """Where the started instances of one group can be reached."""

    group: str
    addresses: dict[str, str]
    """The first address of each instance, by `GROUP/INDEX`."""
    ports: tuple[int, ...]
    """The TCP ports on which the first instance listens at that address, if its cloud lets the director look."""
    has_shell: bool
    needs_forwarding: bool
    """Whether this host reaches the addresses only through `port-forward`."""


@contextmanager
def vm_access(workspace: Workspace, deployment: str, command: str) -> Iterator[VmAccess]:
    """Opens the cloud for `command`, or refuses if it has no way into its VMs."""
    workspace.store.deployments.record(deployment)
    if traits_of(workspace).has_own_console:
        fix = "use the cloud's own way to its VMs; 'director instances' has their addresses, and 'logs' their logs"
        raise DirectorError(Code.NotSupported, f"{command} cannot reach the VMs of a CPI", fix)
    with cloud_session(workspace) as session:
        if not isinstance(session.connection.cloud, VmAccess):
            cause = f"{command} needs real VMs, which the {workspace.cloud} cloud does not have"
            raise DirectorError(Code.NotSupported, cause, "deploy with --cloud local or --cloud container")
        yield session.connection.cloud


def targets(workspace: Workspace, deployment: str, target: str | None) -> list[Target]:
    """Returns the instances that `target` names and that have a VM."""
    chosen = select(workspace.store.deployments.get(deployment).instances, target)
    return [found for instance in chosen if (found := _as_target(instance))]


def one_target(workspace: Workspace, deployment: str, target: str) -> Target:
    """Returns the instance that `target` names. A group stands for its instance if it has only one."""
    chosen = select(workspace.store.deployments.get(deployment).instances, target)
    if len(chosen) > 1:
        raise DirectorError(Code.BadUsage, f"{target} has {len(chosen)} instances", f"name one, like {chosen[0].name}")
    if found := _as_target(chosen[0]):
        return found
    raise DirectorError(Code.InstanceVmMissing, f"{chosen[0].name} has no VM", "start it")


def ssh_command(
    workspace: Workspace, operator: Operator, deployment: str, target: str, command: str | None
) -> list[str]:
    """Returns the command line that runs `command`, or a shell, on the instance. Its event omits the command."""
    with vm_access(workspace, deployment, "ssh") as access:
        instance = one_target(workspace, deployment, target)
        command_line = shell_on(access, deployment, instance, command)
    record_access(workspace, operator, "setup ssh", deployment, instance)
    return command_line


def record_access(workspace: Workspace, operator: Operator, action: str, deployment: str, target: Target) -> None:
    name = f"{group_of(target.name)}/{target.id}"
    record_event(workspace.store, operator, action, "instance", name, deployment=deployment, instance=name)


def shell_on(access: VmAccess, deployment: str, target: Target, command: str | None) -> list[str]:
    """Returns the cloud's command line for a shell, with advice in the error if the VM is off or gone."""
    try:
        return access.shell(target.vm_cid, command)
    except CpiError as error:
        fix = f"run 'director -d {deployment} cloud-check'"
        raise DirectorError(Code.CloudFailed, f"{target.name}: {error}", fix) from None


def endpoints(workspace: Workspace, deployment: str) -> list[Endpoints]:
    """Returns the endpoints of each group whose jobs run. A simulated VM has none."""
    if traits_of(workspace).has_own_console:
        return [_endpoints_of(*group, None) for group in _running_groups(workspace, deployment)]
    with cloud_session(workspace) as session:
        if not isinstance(access := session.connection.cloud, VmAccess):
            return []
        groups = _running_groups(workspace, deployment)
        with futures.ThreadPoolExecutor(_PROBES_AT_ONCE) as threads:
            return list(threads.map(lambda group: _endpoints_of(group[0], group[1], access), groups))


def _running_groups(workspace: Workspace, deployment: str) -> list[tuple[str, list[Target]]]:
    groups: dict[str, list[Target]] = {}
    for instance in workspace.store.deployments.get(deployment).instances:
        if instance.jobs is JobState.RUNNING and (target := _as_target(instance)) and target.addresses:
            groups.setdefault(instance.group, []).append(target)
    return list(groups.items())


def listening_ports(table: str, address: str) -> tuple[int, ...]:
    """Returns the ports in the text of /proc/net/tcp and tcp6 that take connections at a VM's address.

    A VM with a loopback address shares the host's network, where a port that is open on every address may be anyone's.
    """
    ports = set()
    for fields in map(str.split, table.splitlines()):
        if len(fields) > 3 and fields[3] == _LISTENING:
            host, _, port = fields[1].partition(":")
            words = (int(host[start : start + 8], 16) for start in range(0, len(host), 8))
            bound = ip_address(b"".join(word.to_bytes(4, sys.byteorder) for word in words))
            bound = getattr(bound, "ipv4_mapped", None) or bound
            if bound == ip_address(address) or (bound.is_unspecified and not is_loopback(address)):
                ports.add(int(port, 16))
    return tuple(sorted(ports))


def _endpoints_of(group: str, members: list[Target], access: VmAccess | None) -> Endpoints:
    addresses = {member.name: member.addresses[0] for member in members}
    if access is None:
        return Endpoints(group, addresses, (), has_shell=False, needs_forwarding=False)
    first = members[0]
    try:
        command = access.shell(first.vm_cid, "cat /proc/net/tcp /proc/net/tcp6")
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_SECONDS,
            start_new_session=True,
            check=False,
        )
        ports = listening_ports(done.stdout.decode(), first.addresses[0])
    except (CpiError, OSError, ValueError, subprocess.TimeoutExpired):  # The addresses are worth having without them.
        ports = ()
    return Endpoints(group, addresses, ports, has_shell=True, needs_forwarding=not is_loopback(first.addresses[0]))


def _as_target(instance: Instance) -> Target | None:
    if instance.vm is None or instance.vm.cid is None:
        return None
    return Target(
        instance.name, instance.id, instance.vm.cid, tuple(address for address in instance.ips.values() if address)
    )

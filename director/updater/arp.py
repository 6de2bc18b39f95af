"""Tells the neighbours of a new VM to forget the hardware address that they may remember for its address.

Three things keep the messages few. Only VMs on the same subnet are told. The addresses that nobody holds go out
together, once, and only to VMs that are older than the run. Those that change hands at one time share a message.
"""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from ipaddress import ip_address

from director.clouds.session import Session, for_each
from models.store import Store
from planners.codes import Code
from planners.domain.change import VmChange
from planners.domain.plan import Plan
from planners.domain.state import DeploymentState
from planners.domain.vms import Vm, VmStatus
from planners.errors import DirectorError

_SECONDS = 5
_SECONDS_IF_SILENT = 0.1
"""How long the run waits for an agent that has failed to answer before. It is still sent each message."""

_Neighbour = tuple[str, str, Vm]
"""A VM with the names of its deployment and its instance."""
_Subnet = tuple[int, int, int]
"""An IP version, a netmask, and the bits that addresses on the subnet have under it."""


class ArpFlusher:
    """Sends `delete_arp_entries` for the VMs that one run creates. `current` gives a planned deployment's state."""

    def __init__(self, plan: Plan, session: Session, store: Store, current: Callable[[str], DeploymentState]) -> None:
        self._session = session
        self._store = store
        self._current = current
        self._planned = plan.deployment_names
        old = [vm for name in self._planned if (state := plan.before.deployments.get(name)) for vm in state.vms()]
        self._used = {address for vm in old for address in _addresses(vm)}
        """The addresses that a VM has had at some time in this run."""
        coming = (c.spec for c in plan.changes if c.spec and c.vm in (VmChange.CREATE, VmChange.SWAP))
        self._unused = {str(ip_address(address)) for spec in coming for address in spec.ips.values()} - self._used
        self._waiting = dict.fromkeys(self._unused, False)
        """The addresses for the next message, each with whether the VMs of this run may remember it too."""
        self._new: set[str] = set()
        self._silent: set[str] = set()
        self._turn = asyncio.Lock()

    async def flush(self, vm: Vm) -> None:
        """Returns once the neighbours of a VM that has just booted have been told. One that fails is passed over."""
        self._new.add(vm.agent_id)
        for address in _addresses(vm):
            if address in self._used or address not in self._unused:
                self._waiting[address] = address in self._used
            self._used.add(address)
        async with self._turn:
            batch, self._waiting = self._waiting, {}
            if batch:
                await for_each(list(self._messages(batch)), self._send)

    def _messages(self, batch: Mapping[str, bool]) -> Iterator[tuple[_Neighbour, list[str]]]:
        parsed = {address: ip_address(address) for address in batch}
        by_subnet: dict[tuple[_Subnet, bool], list[str]] = {}
        planned = _neighbours(map(self._current, self._planned))
        for deployment, instance, vm in (*self._others, *planned):
            is_new, addresses = vm.agent_id in self._new, set()
            for subnet in _subnets(vm):
                if (subnet, is_new) not in by_subnet:
                    version, mask, bits = subnet
                    near = (text for text, ip in parsed.items() if ip.version == version and int(ip) & mask == bits)
                    by_subnet[subnet, is_new] = [text for text in near if batch[text] or not is_new]
                addresses.update(by_subnet[subnet, is_new])
            if addresses := addresses.difference(_addresses(vm)):
                yield (deployment, instance, vm), sorted(addresses)

    @cached_property
    def _others(self) -> list[_Neighbour]:
        deployments = self._store.deployments
        return list(_neighbours(deployments.readable(deployments.stamps().keys() - self._planned).values()))

    async def _send(self, message: tuple[_Neighbour, list[str]]) -> None:
        (deployment, instance, vm), addresses = message
        seconds = _SECONDS_IF_SILENT if vm.agent_id in self._silent else _SECONDS
        try:
            await self._session.agent(deployment, instance, vm).ask(
                "delete_arp_entries", {"ips": addresses}, timeout=seconds
            )
        except DirectorError as error:
            if error.code not in (Code.RpcTimeout, Code.RpcRemoteException):
                raise
            self._silent.add(vm.agent_id)


def _neighbours(states: Iterable[DeploymentState]) -> Iterator[_Neighbour]:
    for state in states:
        for instance in state.instances:
            if instance.vm and instance.vm.status is VmStatus.READY:
                yield state.name, instance.name, instance.vm


def _networks(vm: Vm) -> Iterator[tuple[str, str | None]]:
    """Yields a VM's address and netmask on each network. A vip network has no neighbours."""
    for name, settings in vm.spec.networks.items():
        known = {**settings, **vm.assigned.get(name, {})}
        if settings["type"] != "vip" and (address := vm.ips.get(name) or known.get("ip")):
            with suppress(ValueError):  # A cloud or an agent may report anything for a dynamic network.
                yield str(ip_address(address)), known.get("netmask") and str(ip_address(known["netmask"]))


def _addresses(vm: Vm) -> list[str]:
    return [address for address, _ in _networks(vm)]


def _subnets(vm: Vm) -> Iterator[_Subnet]:
    """Yields the subnets of a VM. Without a netmask, any address may be on the same one."""
    for address, netmask in _networks(vm):
        ip, mask = ip_address(address), int(ip_address(netmask)) if netmask else 0
        yield ip.version, mask, int(ip) & mask

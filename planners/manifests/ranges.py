"""Addresses as documents write them: `A`, `A - B` or `A/BITS`, alone or in a list."""

from collections.abc import Iterator
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_address, summarize_address_range
from typing import NamedTuple

from planners.codes import Code
from planners.documents.tree import kind_of, location_of
from planners.domain.ip import IPV6_BASE, Span, format_ip, parse_ip
from planners.errors import Location
from planners.manifests.sections import Section
from planners.warning_codes import WarningCode


class Block(NamedTuple):
    """A CIDR block."""

    cidr: str
    span: Span
    netmask: str


class IpRange(NamedTuple):
    """A range of addresses, and where it was written."""

    span: Span
    at: Location | None

    def __str__(self) -> str:
        first, last = self.span
        return format_ip(first) if first == last else f"{format_ip(first)} - {format_ip(last)}"


def parse_block(text: str) -> Block | None:
    """An address or a CIDR block, whose bits outside the mask are dropped; None for any other text."""
    address, slash, mask = text.strip().partition("/")
    try:
        ip = parse_ip(address)
        kind, width = (IPv6Network, 128) if ip >= IPV6_BASE else (IPv4Network, 32)
        network = kind((ip % IPV6_BASE, _prefix_length(ip, mask) if slash else width), strict=False)
    except ValueError:
        return None
    span = _span_of(network)
    return Block(f"{format_ip(span[0])}/{network.prefixlen}", span, network.netmask.exploded)


def _prefix_length(ip: int, mask: str) -> int:
    """Reads what follows the slash of a block, which is a number of bits or a mask."""
    with suppress(ValueError):
        return int(mask)
    from netaddr import AddrFormatError, IPNetwork

    try:
        return IPNetwork(f"{format_ip(ip)}/{mask}").prefixlen
    except AddrFormatError:
        raise ValueError(f"{mask!r} is not a mask") from None


def blocks_in(span: Span) -> Iterator[Span]:
    """The fewest CIDR blocks that make up `span`."""
    first, last = (ip_address(format_ip(ip)) for ip in span)
    return map(_span_of, summarize_address_range(first, last))


def read_ranges(section: Section, key: str) -> list[IpRange]:
    """The address ranges under `key`, in the order written. They are never expanded into single addresses."""
    ip_ranges = []
    for item, at in _flattened(section.values.get(key), section.at(key)):
        if section.reports_variables(item, repr(key), at):
            continue
        span = _parse_span(item) if isinstance(item, str) else None
        if span is None:
            shown = repr(item) if isinstance(item, str) else kind_of(item)
            cause = f"{key!r} holds {shown}, which is not an address or a range"
            fix = "write 10.0.0.5, 10.0.0.5 - 10.0.0.9 or 10.0.0.8/29"
            section.error(Code.NetworkInvalidIpRangeFormat, cause, fix, at)
        elif span[0] > span[1]:
            section.problems.warn(
                WarningCode.UNUSABLE_ADDRESSES,
                f"{section.label}: the range {item!r} runs backwards, so it holds no address",
                at,
            )
        else:
            ip_ranges.append(IpRange(span, at))
    return ip_ranges


def _flattened(value: object, at: Location | None) -> Iterator[tuple[object, Location | None]]:
    if isinstance(value, list | tuple):
        for position, item in enumerate(value):
            yield from _flattened(item, location_of(value, position) or at)
    elif value is not None:
        yield value, at


def _parse_span(text: str) -> Span | None:
    start, dash, end = text.partition("-")
    if "/" in text and not dash:
        block = parse_block(text)
        return block.span if block else None
    try:
        first, last = parse_ip(start.strip()), parse_ip((end if dash else start).strip())
    except ValueError:
        return None
    return (first, last) if (first >= IPV6_BASE) == (last >= IPV6_BASE) else None


def _span_of(network: IPv4Network | IPv6Network) -> Span:
    base = IPV6_BASE if network.version == 6 else 0
    return base + int(network.network_address), base + int(network.broadcast_address)

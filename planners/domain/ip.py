"""Addresses as integers, and sets of them as intervals, so that an IPv6 /64 costs what a /24 does.

netaddr is slow to import, so it is left to the spellings of IPv6.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import lru_cache

from planners.frozen import frozen

Span = tuple[int, int]
"""The first and the last address of a range."""

IPV6_BASE = 1 << 128
"""The offset that is added to every IPv6 address, so that none equals an IPv4 address."""

_IPV4 = re.compile(r"\.".join(["(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"] * 4))


@lru_cache(maxsize=1 << 17)
def parse_ip(text: str) -> int:
    """An address as an integer. Raises `ValueError` unless `text` is one IPv4 or IPv6 address."""
    if octets := _IPV4.fullmatch(text):
        return int.from_bytes(map(int, octets.groups()))
    from netaddr import AddrFormatError, IPAddress

    try:
        return int(IPAddress(text, 6)) + IPV6_BASE
    except (AddrFormatError, ValueError):
        raise ValueError(f"{text!r} is not an IP address") from None


def format_ip(ip: int) -> str:
    """An address as text, in the one spelling that plans and the database use. IPv6 is compressed."""
    if ip >= IPV6_BASE:
        from netaddr import IPAddress

        return str(IPAddress(ip - IPV6_BASE, 6))
    return f"{ip >> 24}.{ip >> 16 & 255}.{ip >> 8 & 255}.{ip & 255}"


@frozen
class IpSet:
    """An immutable set of addresses: sorted spans that neither overlap nor touch."""

    spans: tuple[Span, ...] = ()

    @classmethod
    def of(cls, spans: Iterable[Span]) -> "IpSet":
        merged: list[Span] = []
        for first, last in sorted(spans):
            if first > last:
                continue
            if merged and first <= merged[-1][1] + 1:
                merged[-1] = (merged[-1][0], max(last, merged[-1][1]))
            else:
                merged.append((first, last))
        return cls(tuple(merged))

    def __contains__(self, ip: int) -> bool:
        position = self._position(ip)
        return position >= 0 and ip <= self.spans[position][1]

    def __sub__(self, other: "IpSet") -> "IpSet":
        return IpSet(tuple(piece for span in self.spans for piece in other.gaps_in(span)))

    def covers(self, span: Span) -> bool:
        position = self._position(span[0])
        return position >= 0 and self.spans[position][1] >= span[1]

    def gaps_in(self, span: Span) -> Iterator[Span]:
        """The parts of `span` that are not in this set."""
        start, end = span
        for position in range(max(self._position(start), 0), len(self.spans)):
            first, last = self.spans[position]
            if first > end:
                break
            if first > start:
                yield (start, first - 1)
            start = max(start, last + 1)
        if start <= end:
            yield (start, end)

    def _position(self, ip: int) -> int:
        """The index of the last span that starts at or before `ip`, or -1."""
        return bisect_right(self.spans, (ip + 1,)) - 1

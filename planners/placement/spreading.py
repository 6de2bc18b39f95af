"""Gives an AZ to each static address whose subnet is in several, so that all networks have as many in each AZ."""

from collections import Counter
from collections.abc import Sequence

Az = str | None

_MOST_STEPS_BACK = 20_000


def spread(networks: Sequence[Sequence[Sequence[Az]]]) -> list[list[Az]] | None:
    """Choose one of the candidate AZs for each address of each network, or return None if no even spread is found.

    The lists are walked one after another. An address gets the candidate with the fewest addresses earlier in the walk,
    ties to the first, or the next best if that leaves no even spread.
    """
    walk = [(number, azs) for number, addresses in enumerate(networks) for azs in addresses]
    tally = _Tally(networks)
    chosen: list[Az] = []
    untried: list[list[Az]] = []
    steps_back = 0
    while len(chosen) < len(walk):
        number, azs = walk[len(chosen)]
        if len(untried) == len(chosen):
            untried.append(sorted(azs, key=tally.in_walk.__getitem__))
        if untried[-1]:
            chosen.append(untried[-1].pop(0))
            tally.count(number, azs, chosen[-1], 1)
            if tally.can_be_even():
                continue
        else:
            untried.pop()
            steps_back += 1
        if not chosen or steps_back > _MOST_STEPS_BACK:
            return None
        tally.count(*walk[len(chosen) - 1], chosen.pop(), -1)
    in_order = iter(chosen)
    return [[next(in_order) for _ in addresses] for addresses in networks]


class _Tally:
    """The fewest and the most addresses that each network can still have in each AZ."""

    def __init__(self, networks: Sequence[Sequence[Sequence[Az]]]) -> None:
        self.in_walk: Counter[Az] = Counter()
        self._size = len(networks[0])
        self._fewest = [Counter(azs[0] for azs in addresses if len(azs) == 1) for addresses in networks]
        self._most = [Counter(az for azs in addresses for az in azs) for addresses in networks]
        self._azs = {az for counts in self._most for az in counts}

    def count(self, network: int, candidates: Sequence[Az], choice: Az, times: int) -> None:
        """Count the choice of an AZ for one address. With `times` of -1, take that choice back."""
        self.in_walk[choice] += times
        if len(candidates) > 1:
            self._fewest[network][choice] += times
            self._most[network].subtract({az: times for az in candidates if az != choice})

    def can_be_even(self) -> bool:
        floors = [max(counts[az] for counts in self._fewest) for az in self._azs]
        ceilings = [min(counts[az] for counts in self._most) for az in self._azs]
        fits = all(floor <= ceiling for floor, ceiling in zip(floors, ceilings, strict=True))
        return fits and sum(floors) <= self._size <= sum(ceilings)

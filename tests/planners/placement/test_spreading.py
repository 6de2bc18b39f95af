from collections import Counter
from itertools import product

from hypothesis import given
from hypothesis import strategies as st

from planners.placement.spreading import spread

CANDIDATES = st.lists(st.sampled_from("abc"), min_size=1, unique=True)
NETWORKS = st.integers(1, 4).flatmap(
    lambda size: st.lists(st.lists(CANDIDATES, min_size=size, max_size=size), min_size=1, max_size=3)
)


@given(NETWORKS)
def test_an_even_spread_is_found_whenever_there_is_one(networks):
    possible = set.intersection(*({tuple(sorted(choice)) for choice in product(*network)} for network in networks))

    chosen = spread(networks)

    assert (chosen is not None) == bool(possible)
    for azs, network in zip(chosen or (), networks, strict=False):
        assert Counter(azs) == Counter(chosen[0])
        assert all(az in candidates for az, candidates in zip(azs, network, strict=True))


def test_one_network_alternates_around_the_addresses_that_are_decided():
    assert spread([["ba", "b", "ba", "ba", "ba"]]) == [["b", "b", "a", "a", "b"]]


def test_a_stretched_network_follows_one_that_is_not():
    assert spread([["ab"] * 2000, ["b"] * 2000]) == [["b"] * 2000] * 2

import pytest
from hypothesis import given
from hypothesis import strategies as st

from planners.domain.ip import IpSet, format_ip, parse_ip

SPANS = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), max_size=6)


def members(spans):
    return {ip for first, last in spans for ip in range(first, last + 1)}


@given(SPANS, SPANS)
def test_a_set_of_intervals_behaves_as_the_set_of_its_addresses(ours, theirs):
    difference = IpSet.of(ours) - IpSet.of(theirs)

    assert {ip for ip in range(-1, 42) if ip in difference} == members(ours) - members(theirs)
    assert sum(last - first + 1 for first, last in difference.spans) == len(members(ours) - members(theirs))
    assert difference == IpSet.of(difference.spans)


@pytest.mark.parametrize(("text", "spelling"), [("10.0.0.255", "10.0.0.255"), ("2001:0DB8:0:0:0:0:0:1", "2001:db8::1")])
def test_an_address_has_one_spelling(text, spelling):
    assert format_ip(parse_ip(text)) == spelling


def test_no_ipv6_address_equals_an_ipv4_address():
    assert parse_ip("::a00:1") != parse_ip("10.0.0.1")


@pytest.mark.parametrize("text", ["", "10.1", "10.0.0.256", "010.0.0.1", "host", "1::2::3"])
def test_what_is_not_one_address_is_refused(text):
    with pytest.raises(ValueError, match="not an IP address"):
        parse_ip(text)

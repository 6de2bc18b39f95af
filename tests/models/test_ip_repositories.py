"""One suite for the repository in memory and the one in a database."""

from contextlib import contextmanager
from random import Random

import pytest

from models.ip_repository import DatabaseIpRepository
from models.store import StateFolder
from planners.domain.ip import format_ip, parse_ip
from planners.domain.networks import Subnet
from planners.networks.ip_repository import AddressTakenError, InMemoryIpRepository
from tests.support.postgres import fresh_database

A, B, C = map(parse_ip, ("10.0.0.2", "10.0.0.3", "10.0.0.4"))


def subnet(*spans):
    return Subnet(pool=tuple((parse_ip(first), parse_ip(last)) for first, last in spans))


@contextmanager
def opened(kind, folder):
    if kind == "memory":
        yield InMemoryIpRepository()
        return
    state = StateFolder(folder / "state", fresh_database() if kind == "postgres" else None)
    database = state.begin(state.blank({"uuid": "u", "name": "director", "cloud": "sim"})).database
    yield DatabaseIpRepository(database)
    database.close()


@pytest.fixture(scope="module", params=["memory", "sqlite", "postgres"])
def lasting(request, tmp_path_factory):
    with opened(request.param, tmp_path_factory.mktemp("addresses")) as repository:
        yield repository


@pytest.fixture
def repository(lasting):
    if isinstance(lasting, InMemoryIpRepository):
        return InMemoryIpRepository()
    lasting.release(map(parse_ip, lasting.holders()))
    return lasting


def test_a_claim_is_all_or_nothing_and_names_the_holder(repository):
    repository.claim([B], "one")

    with pytest.raises(AddressTakenError, match=r"10\.0\.0\.3 is held by one"):
        repository.claim([A, B, C], "two")

    assert [repository.holder(ip) for ip in (A, B, C)] == [None, "one", None]


def test_a_holder_may_claim_its_own_again(repository):
    repository.claim([A], "one")
    repository.claim([A, B, B], "one")

    assert [repository.holder(ip) for ip in (A, B)] == ["one", "one"]


def test_allocation_follows_the_pool_skips_what_is_held_and_ends(repository):
    pool = subnet(("10.0.0.9", "10.0.0.9"), ("10.0.0.2", "10.0.0.4"))
    repository.claim([B], "other")

    assert [repository.allocate(pool, "one") for _ in range(4)] == [parse_ip("10.0.0.9"), A, C, None]


def test_a_released_address_is_the_next_to_go(repository):
    pool = subnet(("10.0.0.2", "10.0.0.4"))
    assert [repository.allocate(pool, "one") for _ in range(4)] == [A, B, C, None]

    repository.release([B, parse_ip("10.9.9.9")])

    assert (repository.allocate(pool, "two"), repository.holder(B)) == (B, "two")


def test_overlapping_subnets_share_one_pool(repository):
    one, two = subnet(("10.0.0.2", "10.0.0.4")), subnet(("10.0.0.2", "10.0.0.9"))

    assert [repository.allocate(pool, "one") for pool in (one, two, one)] == [A, B, C]


def test_a_huge_ipv6_range_is_not_enumerated_and_has_one_spelling(repository):
    repository.claim([parse_ip("2001:0DB8:0:0::2")], "other")

    ip = repository.allocate(subnet(("2001:db8::2", "2001:db8::ffff:ffff:ffff:fffe")), "one")

    assert format_ip(ip) == "2001:db8::3"


def outcomes(repository, seed):
    random = Random(seed)
    pools = [subnet(("10.0.0.2", "10.0.0.6"), ("10.0.0.9", "10.0.0.11")), subnet(("10.0.0.5", "10.0.0.10"))]
    pools.append(subnet(("::a00:2", "::a00:5")))
    universe = sorted({ip for pool in pools for first, last in pool.pool for ip in range(first, last + 1)})
    for _ in range(60):
        some, holder, verb = random.sample(universe, random.randint(1, 3)), random.choice("abc"), random.random()
        try:
            if verb < 0.4:
                yield repository.allocate(random.choice(pools), holder)
            else:
                yield repository.claim(some, holder) if verb < 0.65 else repository.release(some)
        except AddressTakenError:
            yield "taken"
    yield [repository.holder(ip) for ip in universe]


@pytest.mark.parametrize("lasting", ["sqlite", "postgres"], indirect=True)
@pytest.mark.parametrize("seed", range(5))
def test_the_repositories_agree_on_any_sequence_of_calls(repository, seed):
    assert list(outcomes(repository, seed)) == list(outcomes(InMemoryIpRepository(), seed))

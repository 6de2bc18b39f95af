"""`frozen` is held to what the standard library's frozen dataclass does."""

import copy
from dataclasses import FrozenInstanceError, asdict, dataclass, field, replace
from functools import cached_property, partial

import pytest

from planners.frozen import frozen
from planners.frozen import replace as quickly_replace

pytestmark = pytest.mark.parametrize("decorator", [frozen, partial(dataclass, frozen=True)], ids=["ours", "standard"])


@pytest.fixture
def user(decorator):
    @decorator
    class User:
        name: str
        password: str = field(default="", repr=False)
        teams: tuple = field(default_factory=tuple)
        seen: int = field(default=0, compare=False, kw_only=True)

        def __post_init__(self):
            if not self.name:
                raise ValueError

        @cached_property
        def title(self):
            return self.name.title()

    return User


def test_fields_are_given_by_position_or_name_or_have_defaults(user):
    assert vars(user("a")) == {"name": "a", "password": "", "teams": (), "seen": 0}
    assert asdict(user("a", "b", seen=1, teams=("c",))) == {"name": "a", "password": "b", "teams": ("c",), "seen": 1}
    for wrong in (user, lambda: user("a", "b", (), 1), lambda: user("a", age=1), lambda: user("a", name="b")):
        with pytest.raises(TypeError, match=r"User\.__init__"):
            wrong()
    with pytest.raises(ValueError):  # noqa: PT011
        user("")


def test_values_are_equal_by_their_class_and_compared_fields(user):
    class Admin(user):
        pass

    assert Admin("a") != user("a") != user("a", "b")
    assert len({user("a"), user("a", seen=1), copy.deepcopy(user("a"))}) == 1


@pytest.mark.parametrize("extending", [frozen, dataclass(frozen=True)])
def test_a_subclass_adds_fields(user, extending):
    @extending
    class Admin(user):
        level: int = 1

    assert (Admin("a", level=2).level, Admin("a").name) == (2, "a")
    assert Admin("a") != Admin("a", level=2)


@pytest.mark.parametrize("replace", [replace, quickly_replace])
def test_a_value_is_replaced_and_never_changed(user, replace):
    with pytest.raises(ValueError):  # noqa: PT011
        replace(user("ann"), name="")
    user = frozen(type("User", (), {"__annotations__": {"name": str}, "title": user.title}))
    before = user("ann")
    assert (replace(before, name="bob"), before) == (user("bob"), user("ann"))
    with pytest.raises(TypeError):
        replace(before, age=1)
    assert (before.title, replace(before, name="bob").title) == ("Ann", "Bob")
    with pytest.raises(FrozenInstanceError):
        before.name = "bob"
    with pytest.raises(FrozenInstanceError):
        del before.name


def test_a_value_may_be_equal_only_to_itself(decorator):
    subnet = decorator(eq=False)(type("Subnet", (), {}))
    assert len({subnet(), subnet()}) == 2


def test_a_hidden_field_stays_out_of_the_repr(user):
    assert repr(user("a", "secret")).endswith("User(name='a', teams=(), seen=0)")


def test_a_class_keeps_its_own_methods_and_may_take_only_keywords(decorator):
    @decorator(kw_only=True)
    class Range:
        first: int = 0
        last: int

        def __repr__(self):
            return f"{self.first}-{self.last}"

    assert repr(Range(last=2)) == "0-2"
    with pytest.raises(TypeError):
        Range(1, 2)

"""Things that a document defines under a name, and the references to them."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from planners.bosh_errors import BoshError
from planners.codes import Code
from planners.domain.networks import canonical_name
from planners.errors import suggest
from planners.manifests.scalars import to_text
from planners.manifests.sections import Section, Word

T = TypeVar("T")

_UNKNOWN = {
    Code.InstanceGroupUnknownVmType: BoshError.UNKNOWN_IN_GROUP,
    Code.InstanceGroupUnknownStemcell: BoshError.UNKNOWN_IN_GROUP,
    Code.InstanceGroupUnknownDiskType: BoshError.UNKNOWN_IN_GROUP,
    Code.CompilationConfigInvalidAvailabilityZone: BoshError.UNKNOWN_COMPILATION_AZ,
    Code.CpiNotFound: BoshError.UNKNOWN_CPI,
    Code.AddonReleaseNotListedInReleases: BoshError.UNLISTED_ADDON_RELEASE,
}


def read_dns_name(section: Section) -> str | None:
    """The `name` of something that appears in DNS names: a deployment, a group or a network."""
    name = section.name()
    if name is not None and (label := canonical_name(name)) != label.strip("-"):
        cause = "a name that goes into DNS names cannot start or end with '-' or '_'"
        section.reject("name", Code.DnsInvalidCanonicalName, cause, "start and end it with a letter or a digit")
    return name


@dataclass(eq=False)
class Table(Generic[T]):
    """The definitions of one kind, such as networks, by name.

    One that could not be read is kept as None, so that using it causes no second error.
    """

    noun: str
    home: str
    duplicate_code: Code
    as_dns_labels: bool = False
    entries: dict[str, T | None] = field(default_factory=dict)
    is_complete: bool = True
    """False if a definition may have been lost to an error, which makes any name possible."""
    _taken: dict[str, str] = field(default_factory=dict)

    def read(
        self,
        sources: Iterable[Section],
        key: str,
        known_keys: Collection[str],
        read: Callable[[Section, str], T | None],
        required: bool = False,
        named_by: str = "name",
    ) -> "Table[T]":
        """Define each entry of the list `key` in each of `sources`."""
        for source in sources:
            for section in source.sections(key, self.noun, required, named_by):
                section.allow(known_keys)
                name = read_dns_name(section) if self.as_dns_labels else section.name(named_by)
                value = read(section, name or "")
                if name is None:
                    self.is_complete = False
                else:
                    is_first = self._take(name, section, named_by)
                    self.entries[name] = value if is_first and not section.has_errors else None
            self.is_complete &= not source.is_faulty(key)
        return self

    def find(self, name: Word | None, user: Section, unknown_code: Code) -> T | None:
        if name is None:
            return None
        if self.lacks(name.text):
            fix = suggest(name.text, self.entries, f"add it under {self.home}")
            names = {"name": name.text, "user": to_text(user.values.get("name")), "known": ", ".join(self.entries)}
            in_bosh = _UNKNOWN[unknown_code].of(noun=self.noun.lower(), **names) if unknown_code in _UNKNOWN else ()
            user.error(unknown_code, f"{self.noun} {name.text!r} is not defined", fix, name.at, in_bosh)
        value = self.entries.get(name.text)
        if value is None:
            user.mark_incomplete()
        return value

    def lacks(self, name: str) -> bool:
        return self.is_complete and name not in self.entries

    def _take(self, name: str, section: Section, named_by: str) -> bool:
        label = canonical_name(name) if self.as_dns_labels else name
        other = self._taken.get(label)
        if other is None:
            self._taken[label] = name
            return True
        cause = "it is defined twice" if other == name else f"its name is the same as {other!r} in DNS names"
        section.reject(named_by, self.duplicate_code, cause, "rename or remove one of them")
        return False

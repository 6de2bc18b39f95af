"""Reads a document key by key, recording each problem and going on, so that all of them are reported at once."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

from planners.bosh_errors import BoshError, BoshText
from planners.codes import Code
from planners.documents import references
from planners.documents.expansion import check_size
from planners.documents.spelling import meant_key
from planners.documents.syntax import false_space_in
from planners.documents.tree import kind_of, location_of, plain
from planners.errors import Location, ProblemCollector
from planners.manifests.misplaced_keys import advice_on
from planners.manifests.scalars import name_flaw, placeholder_name, to_integer, to_text
from planners.warning_codes import WarningCode

T = TypeVar("T")


class Word(NamedTuple):
    """Text and where it was written."""

    text: str
    at: Location | None


class Section:
    """A mapping in a document.

    A reader gives None (or nothing) for a value that is absent or wrong, and has then reported the fault, if it is one.
    `has_errors` and `is_faulty` let callers keep quiet about whatever only follows from that.
    """

    def __init__(
        self,
        values: Mapping[Any, Any],
        label: str,
        problems: ProblemCollector,
        at: Location | None = None,
        parent: "Section | None" = None,
    ) -> None:
        self.values = values
        self.label = label
        self.problems = problems
        self.start = at or location_of(values)
        self.has_errors = False
        self.shape_code: Code | None = parent.shape_code if parent else None
        """The code to use for a missing key or a wrong type, where BOSH has a special one."""
        self._parent = parent
        self._faulty: set[object] = set()
        self._is_unreadable = False

    @classmethod
    def of(cls, document: object, label: str, problems: ProblemCollector) -> "Section":
        """The top of a document. If it cannot be read at all, that is reported, and every key counts as faulty."""
        with problems.collecting():
            check_size(document)
            if isinstance(document, dict):
                return cls(document, label, problems)
            cause = f"{label} must be a mapping of keys to values, but is {kind_of(document)}"
            fix = "check that this is the right file"
            problems.error(Code.ValidationInvalidType, cause, fix, location_of(document))
        section = cls({}, label, problems)
        section.has_errors = section._is_unreadable = True
        return section

    def __contains__(self, key: str) -> bool:
        """Whether the author gave this key, or tried to."""
        return self.values.get(key) is not None or self.is_faulty(key)

    @property
    def owner_name(self) -> str | None:
        """The `name` of the section around this one."""
        return to_text(self._parent.values.get("name")) if self._parent else None

    def at(self, key: object) -> Location | None:
        return (location_of(self.values, key) if key in self.values else None) or self.start

    def is_faulty(self, key: str) -> bool:
        return self._is_unreadable or key in self._faulty

    def mark_invalid(self, key: str) -> None:
        """Count `key` as faulty, for an error reported somewhere inside its value."""
        self._faulty.add(key)

    def error(self, code: Code, cause: str, fix: str | None, at: Location | None, in_bosh: BoshText = ()) -> None:
        self.problems.error(code, f"{self.label}: {cause}", fix, at, in_bosh)
        self.mark_incomplete()

    def reject(self, key: object, code: Code, cause: str, fix: str | None = None, in_bosh: BoshText = ()) -> None:
        self._faulty.add(key)
        self.error(code, cause, fix, self.at(key), in_bosh)

    def warn(self, code: WarningCode, key: object, text: str) -> None:
        self.problems.warn(code, f"{self.label}: {text}", self.at(key))

    def mark_incomplete(self) -> None:
        """Note that this section, and so each one around it, could not be read in full."""
        self.has_errors = True
        if self._parent:
            self._parent.mark_incomplete()

    def reporting_to(self, problems: ProblemCollector) -> "Section":
        """A view of this section for the checks of another stage."""
        return Section(self.values, self.label, problems, self.start)

    def for_new_rule(self) -> "Section":
        """A view for a key that earlier versions did not read. In a stored document, its faults are passed over."""
        return self.reporting_to(ProblemCollector()) if self.start and self.start.is_stored else self

    def allow(self, known: Collection[str]) -> None:
        """Report the keys that are not `known`: a near miss of a known key as an error, and any other as a warning.

        A key that is written twice is a warning too. Only a document stored by an earlier version can have one.
        """
        for key in self.values:
            if key in known:
                if (at := location_of(self.values, key)) and at.hides:
                    self.warn(
                        WarningCode.DUPLICATE_KEY,
                        key,
                        f"{key!r} is written twice, and the one on line {at.hides} is ignored",
                    )
                continue
            written = to_text(key) or kind_of(key)
            if meant := meant_key(written, known):
                self._faulty.add(meant)
                self.reject(key, Code.ValidationExtraField, f"unknown key {written!r}", f"did you mean {meant!r}?")
            else:
                advice = advice_on(written, known)
                self.warn(
                    WarningCode.UNKNOWN_KEY,
                    key,
                    f"unknown key {written!r} is ignored" + (f"; {advice}" if advice else ""),
                )

    def read(self, key: Any, convert: Callable[[Any], T | None], wanted: str, required: bool = False) -> T | None:
        """The value as `convert` gives it; `convert` refuses a value by giving None."""
        if key in self.values:
            result = self._convert(self.values[key], convert, repr(key), wanted, self.at(key))
            if result is None:
                self._faulty.add(key)
            return result
        if required and not self.is_faulty(key):
            code = self.shape_code or Code.ValidationMissingField
            in_bosh = BoshError.MISSING_KEY.of(key=key, owner=self.label)
            self.reject(key, code, f"{key!r} is missing", f"add {key!r}, {wanted}", in_bosh)
        return None

    def text(self, key: Any, required: bool = False) -> str | None:
        return self.read(key, to_text, "text", required)

    def word(self, key: str, required: bool = False) -> Word | None:
        text = self.text(key, required)
        return None if text is None else Word(text, self.at(key))

    def name(self, key: str = "name", required: bool = True) -> str | None:
        """The value of `key` as a name, which must be safe in a path and in a log."""
        name = self.text(key, required)
        if name is not None and (flaw := name_flaw(name)):
            self.reject(key, Code.ValidationInvalidValue, f"{key!r} {flaw}", "use letters, digits, '-' and '_'")
            return None
        return name

    def choice(self, key: str, choices: Collection[str], code: Code = Code.ValidationInvalidValue) -> str | None:
        text = self.text(key)
        if text is not None and text not in choices:
            self.reject(key, code, f"{key!r} cannot be {text!r}", f"use one of ({', '.join(choices)})")
            return None
        return text

    def integer(
        self, key: str, required: bool = False, minimum: int = 0, too_small: Code = Code.ValidationViolatedMin
    ) -> int | None:
        number = self.read(key, to_integer, "a whole number", required)
        if number is not None and number < minimum:
            self.reject(key, too_small, f"{key!r} is {number}", f"use {minimum} or more")
            return None
        return number

    def flag(self, key: str) -> bool | None:
        return self.read(key, lambda value: value if isinstance(value, bool) else None, "true or false")

    def section(self, key: Any, label: str | None = None, required: bool = False) -> "Section | None":
        values = self._container(key, dict, "a mapping", required)
        if values is None:
            return None
        return Section(values, label or f"{self.label}, {key}", self.problems, self.at(key), self)

    def settings(self, key: str, label: str | None = None) -> "Section":
        """A mapping whose keys are all optional, so that an absent or faulty one reads as empty."""
        return self.section(key, label) or Section({}, self.label, self.problems, self.start, self)

    def data(self, key: str) -> dict[Any, Any]:
        """A free-form mapping that is passed on as it is, so it must hold no variable."""
        values = self._container(key, dict, "a mapping") or {}
        self.reports_variables(values, repr(key), self.at(key))
        return plain(values)  # type: ignore[no-any-return]

    def open_data(self, key: str) -> Mapping[Any, Any]:
        """A free-form mapping, uncopied, whose variables may get their values later."""
        if name := placeholder_name(self.values.get(key)):
            self.warn(WarningCode.MISSING_VARIABLE, key, f"{key!r} is unknown until (({name})) has a value")
            return {}
        return self._container(key, dict, "a mapping") or {}

    def entries(self, key: str, convert: Callable[[Any], T | None], wanted: str) -> Iterator[tuple[T, Location | None]]:
        """Each entry of a list that `convert` accepts, with its place."""
        items = self._container(key, list | tuple, "a list") or ()
        for position, item in enumerate(items):
            at = location_of(items, position) or self.at(key)
            result = self._convert(item, convert, f"entry {position + 1} of {key!r}", wanted, at)
            if result is None:
                self._faulty.add(key)
            else:
                yield result, at

    def words(self, key: str) -> list[Word]:
        return [Word(*entry) for entry in self.entries(key, to_text, "text")]

    def texts(self, key: str) -> tuple[str, ...]:
        return tuple(word.text for word in self.words(key))

    def sections(self, key: str, noun: str, required: bool = False, named_by: str = "name") -> Iterator["Section"]:
        """The mappings in a list, each labelled by `noun` and its name."""
        if required and self._container(key, list | tuple, "a list", required) is None:
            return
        prefix = f"{self.label}, " if self._parent else ""
        entries = self.entries(key, lambda item: item if isinstance(item, dict) else None, "a mapping")
        for position, (values, at) in enumerate(entries, start=1):
            name = to_text(values.get(named_by))
            title = repr(name) if name and name.isprintable() else f"#{position}"
            yield Section(values, f"{prefix}{noun} {title}", self.problems, at, self)

    def _container(self, key: Any, kind: Any, wanted: str, required: bool = False) -> Any:
        """An optional list or mapping that is left empty counts as absent."""
        if self.values.get(key) is None and not required:
            return None
        return self.read(key, lambda value: value if isinstance(value, kind) else None, wanted, required)

    def _convert(
        self, value: object, convert: Callable[[Any], T | None], subject: str, wanted: str, at: Location | None
    ) -> T | None:
        if isinstance(value, str) and "((" in value and self.reports_variables(value, subject, at):
            return None
        result = convert(value)
        if result is None:
            kind = kind_of(value)
            is_out_of_range = kind.endswith("number") and wanted.startswith((kind, "a number"))
            cause = f"{subject} must be {wanted}" + ("" if is_out_of_range else f", but is {kind}")
            fix = _type_fix(value, wanted)
            if space := false_space_in(value):
                cause, fix = f"{cause}, since it has {space}", "type a plain space"
            self.error(self.shape_code or Code.ValidationInvalidType, cause, fix, at)
        return result

    def reports_variables(self, value: object, subject: str, at: Location | None) -> bool:
        """Whether `value` still holds variables, each of which is then an error."""
        names = sorted(references(value))
        for name in names:
            cause = f"{subject} uses the variable (({name})), which has no value"
            self.error(Code.ConfigServerFetchError, cause, "give it one with -v, -l or a vars store", at)
        return bool(names)


def _type_fix(value: object, wanted: str) -> str:
    if isinstance(value, bool) and wanted == "text":
        return "put it in quotes: YAML reads yes, no, on, off, y, n, true and false as booleans"
    if isinstance(value, str) and wanted == "true or false":
        return "write true or false without quotes"
    if isinstance(value, str) and wanted == "a whole number":
        return "write it in digits, with no unit and no leading zero"
    if wanted == "a list":
        return "start each entry with '- ', or write [] for none"
    return f"give {wanted}"

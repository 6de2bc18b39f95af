"""The options of each type of variable, under CredHub's names."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from planners.codes import Code
from planners.documents.interpolation import references
from planners.documents.spelling import meant_key
from planners.documents.tree import as_written, location_of
from planners.errors import Location, ProblemCollector
from planners.frozen import frozen
from planners.warning_codes import WarningCode

KEY_USAGES = (
    "digital_signature",
    "non_repudiation",
    "key_encipherment",
    "data_encipherment",
    "key_agreement",
    "key_cert_sign",
    "crl_sign",
    "encipher_only",
    "decipher_only",
)
EXTENDED_KEY_USAGES = ("server_auth", "client_auth", "code_signing", "email_protection", "timestamping")
PASSWORD_EXCLUSIONS = ("exclude_lower", "exclude_upper", "exclude_number")


@frozen
class _Option:
    expected: str
    read: Callable[[Any], Any]  # Gives None for a value that does not fit.


def _text(value: Any) -> str | None:
    return as_written(value) if isinstance(value, str | int | float) and not isinstance(value, bool) else None


def _number(expected: str, allowed: Collection[int]) -> _Option:
    def read(value: Any) -> int | None:
        if isinstance(value, str) and value.isdecimal() and len(value) < 10:
            value = int(value)
        return int(value) if isinstance(value, int) and not isinstance(value, bool) and int(value) in allowed else None

    return _Option(expected, read)


def _texts(expected: str, fits: Callable[[str], bool]) -> _Option:
    def read(value: Any) -> list[str | None] | None:
        if not isinstance(value, list):
            return None
        items = [_text(item) for item in value]
        return items if all(item and fits(item) for item in items) else None

    return _Option(expected, read)


_FLAG = _Option("true or false", lambda value: value if isinstance(value, bool) else None)
_TEXT = _Option("a string", _text)
_KEY_LENGTH = _number("2048, 3072 or 4096", (2048, 3072, 4096))

OPTIONS: Mapping[str, Mapping[str, _Option]] = {
    "password": {
        "length": _number("a whole number up to 4096", range(4097)),
        **dict.fromkeys(("include_special", *PASSWORD_EXCLUSIONS), _FLAG),
    },
    "certificate": {
        **dict.fromkeys(("common_name", "organization", "organization_unit", "locality", "state", "ca"), _TEXT),
        "country": _Option("two letters", lambda value: value if isinstance(value, str) and len(value) == 2 else None),
        **dict.fromkeys(("is_ca", "self_sign"), _FLAG),
        "alternative_names": _texts("a list of addresses and ASCII host names", str.isascii),
        "key_usage": _texts(f"a list out of ({', '.join(KEY_USAGES)})", KEY_USAGES.__contains__),
        "extended_key_usage": _texts(
            f"a list out of ({', '.join(EXTENDED_KEY_USAGES)})", EXTENDED_KEY_USAGES.__contains__
        ),
        "duration": _number("a whole number of days up to 365000", range(365_001)),
        "key_length": _KEY_LENGTH,
    },
    "rsa": {"key_length": _KEY_LENGTH},
    "ssh": {"key_length": _KEY_LENGTH, "ssh_comment": _TEXT},
}


def read_options(
    kind: str, options: Mapping[str, Any], subject: str, at: Location | None, problems: ProblemCollector
) -> dict[str, Any]:
    """The valid options in their proper types. One that still mentions a variable is left for a later call."""
    check_keys(options, OPTIONS[kind], subject, problems)
    valid = {}
    for key, option in OPTIONS[kind].items():
        if options.get(key) is None or references(options[key]):
            continue
        if (value := option.read(options[key])) is not None:
            valid[key] = value
        else:
            cause, fix = f"{subject}: option {key!r} is not valid", f"give {option.expected}"
            problems.error(Code.VariablesInvalidFormat, cause, fix, location_of(options, key) or at)
    if contradiction := _contradiction(kind, options, valid):
        problems.error(Code.VariablesInvalidFormat, f"{subject} {contradiction[0]}", contradiction[1], at)
    return valid


def check_keys(mapping: Mapping[Any, Any], known: Collection[str], subject: str, problems: ProblemCollector) -> None:
    """Report the unknown keys of a mapping.

    A near miss of a known key is an error, unless its document is stored. Any other unknown key is a warning.
    """
    for key in mapping:
        if key in known:
            continue
        text, at = f"{subject}: unknown key {key!r}", location_of(mapping, key)
        if (meant := meant_key(str(key), known)) and not (at and at.is_stored):
            problems.error(Code.ValidationExtraField, text, f"did you mean {meant!r}?", at)
        else:
            problems.warn(WarningCode.UNKNOWN_KEY, f"{text} is ignored", at)


def _contradiction(kind: str, written: Mapping[str, Any], valid: Mapping[str, Any]) -> tuple[str, str] | None:
    if kind == "certificate" and not any(written.get(key) for key in ("ca", "is_ca", "self_sign")):
        return "has nothing to sign it", "give it the option 'ca', 'is_ca: true' or 'self_sign: true'"
    if valid.get("ca") and valid.get("self_sign"):
        return "has both 'ca' and 'self_sign'", "remove one of them"
    if all(map(valid.get, PASSWORD_EXCLUSIONS)) and not written.get("include_special"):
        return "excludes every character", "remove one of the exclusions"
    usages = set(valid.get("key_usage", ()))
    if usages & {"encipher_only", "decipher_only"} and "key_agreement" not in usages:
        return "has a key usage that needs key_agreement", "add key_agreement to 'key_usage'"
    return None

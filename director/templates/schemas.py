"""Checks a job's properties against its `properties_schema.json`. No message shows a property's value."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from cryptography import x509
from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry
from referencing.exceptions import Unresolvable

from director.templates.failures import describe_job
from planners.bosh_errors import BoshError, BoshText
from planners.codes import Code
from planners.domain.catalog import SCHEMA_FILE
from planners.domain.rendering import RenderRequest
from planners.errors import Problem

_DRAFT = "https://json-schema.org/draft/2020-12/schema"
_LONGEST_RULE = 200


def schema_problems(source: bytes, request: RenderRequest) -> list[Problem]:
    """A problem for each rule of the schema that the job's properties break, or one for a schema that is faulty."""

    def problem(cause: str, fix: str, in_bosh: BoshText = ()) -> Problem:
        return Problem(Code.DirectorError, f"{describe_job(request)}: {cause}", fix, request.at, in_bosh)

    try:
        schema = json.loads(source)
        if not isinstance(schema, dict) or str(schema.pop("$schema", "")).removesuffix("#") != _DRAFT:
            return [problem(f"its {SCHEMA_FILE} is not of a supported draft", f"set its '$schema' to {_DRAFT}")]
        # With an empty registry, a `$ref` is never fetched from the network.
        validator = _Validator(schema, registry=Registry(), format_checker=Draft202012Validator.FORMAT_CHECKER)
        errors = list(validator.iter_errors(request.shared["properties"]))
    except Unresolvable:
        return [problem(f"its {SCHEMA_FILE} has a '$ref' to something that is not in it", "correct the release")]
    except Exception:  # The library leaves open what a malformed schema raises.
        return [problem(f"its {SCHEMA_FILE} is not a valid JSON Schema", "correct the release")]
    return [problem(_describe(error), "correct the job's properties", _in_bosh(error, request)) for error in errors]


def _in_bosh(error: ValidationError, request: RenderRequest) -> BoshText:
    is_of_type = error.validator == "type" and isinstance(wanted := error.validator_value, str)
    return BoshError.SCHEMA.of(
        group=request.shared.get("name"),
        job=request.job.name,
        path="/".join(map(str, error.absolute_path)),
        reason=f"is not {'an' if wanted.startswith(tuple('aio')) else 'a'} {wanted}" if is_of_type else "is not valid",
    )


def _describe(error: ValidationError) -> str:
    path = ".".join(map(str, error.absolute_path))
    subject = f"property {path!r} breaks" if path else "its properties break"
    rule = f"{error.validator}: {json.dumps(error.validator_value)}" if error.validator else "false"
    return f"{subject} this rule of {SCHEMA_FILE}: {rule[:_LONGEST_RULE]}"


def _is_certificate(_checker: object, value: object) -> bool:
    """BOSH's own type `certificate`, which is PEM certificates or the empty string."""
    with suppress(ValueError):
        return isinstance(value, str) and (not value or bool(x509.load_pem_x509_certificates(value.encode())))
    return False


def _pattern(validator: Any, pattern: str, value: object, schema: object) -> Iterator[ValidationError]:
    """The keyword `pattern`. Schemas are written for Ruby, and one that Python cannot read passes every value."""
    with suppress(re.error):
        yield from Draft202012Validator.VALIDATORS["pattern"](validator, pattern.replace(r"\z", r"\Z"), value, schema)


_Validator = validators.extend(
    Draft202012Validator,
    {"pattern": _pattern},
    type_checker=Draft202012Validator.TYPE_CHECKER.redefine("certificate", _is_certificate),
)

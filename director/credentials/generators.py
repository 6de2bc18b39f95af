"""Generates a value for each type of variable, under the keys that BOSH gives it. The defaults are CredHub's."""

import base64
import hashlib
import secrets
import string
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from director.credentials.certificates import Identity, Subject, issue, private_pem, rsa_key
from planners.codes import Code
from planners.errors import DirectorError
from planners.variables.definitions import VariableDefinition

_PASSWORD_LENGTH = 30
_KEY_BITS = 2048
_DAYS = 365


def new_value(
    definition: VariableDefinition, options: Mapping[str, Any], ca: Any, authorities: dict[str, Identity]
) -> Any:
    """Generates a password, a certificate, or an RSA or SSH key for a variable.

    `options` are valid and hold no variables; `ca` is the value of the variable that they name, if any.
    `authorities` keeps the CAs that have been parsed, because checking an RSA key takes as long as making one.
    """
    if definition.type != "certificate":
        return {"password": _password, "rsa": _rsa, "ssh": _ssh}[definition.type](options)
    if (name := options.get("ca")) and name not in authorities:
        try:
            authorities[name] = Identity.from_pem(str(ca["certificate"]), str(ca["private_key"]))
        except (LookupError, TypeError, ValueError):
            cause = f"cannot generate variable {definition.name!r}: its CA {name!r} cannot sign"
            fix = f"give {name!r} a 'certificate' and the matching, unencrypted 'private_key', both as PEM"
            raise DirectorError(Code.ConfigServerGenerationError, cause, fix, definition.at) from None
    return _certificate(options, authorities[name] if name else None)


def _password(options: Mapping[str, Any]) -> str:
    """A random password with a character of every allowed kind, as far as its length permits."""
    allowed = {
        string.ascii_lowercase: not options.get("exclude_lower"),
        string.ascii_uppercase: not options.get("exclude_upper"),
        string.digits: not options.get("exclude_number"),
        string.punctuation: options.get("include_special"),
    }
    kinds = [kind for kind, is_allowed in allowed.items() if is_allowed]
    alphabet, length = "".join(kinds), options.get("length") or _PASSWORD_LENGTH
    while True:
        password = "".join(secrets.choice(alphabet) for _ in range(length))
        if length < len(kinds) or all(set(kind) & set(password) for kind in kinds):
            return password


def _certificate(options: Mapping[str, Any], issuer: Identity | None) -> dict[str, str]:
    identity = issue(
        Subject(**{part.name: options[part.name] for part in fields(Subject) if options.get(part.name)}),
        issuer,
        alternative_names=options.get("alternative_names", ()),
        extended_key_usage=options.get("extended_key_usage", ()),
        key_usage=options.get("key_usage", ()),
        is_ca=options.get("is_ca", False),
        days=options.get("duration") or _DAYS,
        rsa_bits=options.get("key_length", _KEY_BITS),
    )
    return {
        "ca": (issuer or identity).certificate_pem,
        "certificate": identity.certificate_pem,
        "private_key": identity.private_key_pem,
    }


def _rsa(options: Mapping[str, Any]) -> dict[str, str]:
    key = rsa_key(options.get("key_length", _KEY_BITS))
    public = key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    return {"private_key": private_pem(key), "public_key": public.decode()}


def _ssh(options: Mapping[str, Any]) -> dict[str, str]:
    key = rsa_key(options.get("key_length", _KEY_BITS))
    public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
    fingerprint = hashlib.md5(base64.b64decode(public.split()[1]), usedforsecurity=False).digest().hex(":")
    return {
        "private_key": private_pem(key),
        "public_key": " ".join([public, *options.get("ssh_comment", "").split()]) + "\n",
        "public_key_fingerprint": fingerprint,
    }

"""Reads a document of the director's settings, and writes one."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import Field, fields, replace
from functools import reduce
from typing import Any

from planners.codes import Code
from planners.documents.spelling import meant_key
from planners.domain.settings import ScheduledJobs, Settings
from planners.errors import ProblemCollector
from planners.manifests.bosh_settings import OWN_AGENT_ENV, WITHOUT_EFFECT
from planners.manifests.schedules import read_scheduled_jobs
from planners.manifests.sections import Section
from planners.manifests.silencing import read_warning_codes
from planners.secrecy import REDACTED
from planners.warning_codes import WarningCode

_HTTPS_URL = re.compile(r"https://([-.\w]+|\[[:.\da-f]+\])(:\d{1,5})?(/[-./~%\w]*)?", re.ASCII | re.IGNORECASE)
_DOMAIN = re.compile(r"(?!-)[a-z0-9-]{1,63}(?<!-)(\.(?!-)[a-z0-9-]{1,63}(?<!-))*")
_CERTIFICATE = re.compile(r"^-----BEGIN CERTIFICATE-----[ \t\r]*\n[^-]+\n-----END CERTIFICATE-----\s*?$", re.MULTILINE)
_FIELDS: dict[tuple[str, ...], Field[Any]] = {tuple(f.metadata["key"].split(".")): f for f in fields(Settings)}
_READERS: dict[Any, Callable[[Section, str], Any]] = {
    bool: Section.flag,
    int: Section.integer,
    str: Section.text,
    tuple[str, ...]: Section.texts,
    Mapping[str, Any]: Section.data,
    ScheduledJobs: read_scheduled_jobs,
}


def read_settings(document: object, problems: ProblemCollector) -> Settings:
    """Reads the settings, with the default for each key that is left out or empty. Unknown keys are warnings."""
    top = Section.of(document, "settings", problems)
    settings = Settings(**{name: value for name, value in _values(top, ()) if value is not None})
    with problems.collecting(top.at("silence_warnings")):
        codes = read_warning_codes(settings.silenced_warnings, Code.ValidationInvalidValue)
        settings = replace(settings, silenced_warnings=codes)
    if not top.has_errors:
        _check(settings, top)
        _check_vm_settings(settings, top)
    return replace(settings, agent_env={key: v for key, v in settings.agent_env.items() if key not in OWN_AGENT_ENV})


def settings_document(settings: Settings, *, redact: bool = False, with_defaults: bool = True) -> dict[str, Any]:
    """Returns a document that `read_settings` reads as these settings, unless secrets are redacted."""
    document: dict[str, Any] = {}
    defaults = Settings()
    for (*parents, key), field in _FIELDS.items():
        value = getattr(settings, field.name)
        if value is None or not (with_defaults or value != getattr(defaults, field.name)):
            continue
        if redact and field.metadata["secret"] and value:
            value = REDACTED
        parent = reduce(lambda mapping, name: mapping.setdefault(name, {}), parents, document)
        parent[key] = list(value) if isinstance(value, tuple) else value
    return document


def changed_keys(old: Settings, new: Settings) -> list[str]:
    return [".".join(path) for path, field in _FIELDS.items() if getattr(old, field.name) != getattr(new, field.name)]


def with_kept_values(document: Any, stored: Any) -> Any:
    """Puts the stored value wherever a document says `<redacted>`, so that the output of `settings` can be edited."""
    if isinstance(document, dict) and isinstance(stored, dict):
        for key in document.keys() & stored.keys():
            document[key] = stored[key] if document[key] == REDACTED else with_kept_values(document[key], stored[key])
    return document


def _check(settings: Settings, top: Section) -> None:
    """Reports the values that are wrong in a way that their types do not show."""
    top.name(required=False)
    if settings.uses_uaa:
        _check_uaa(settings, top.settings("user_management").settings("uaa"))
    if settings.config_server:
        _check_config_server(top.settings("config_server"))
    if settings.use_dns_addresses and not settings.local_dns:
        top.warn(
            WarningCode.NO_EFFECT,
            "local_dns",
            "'use_dns_addresses' has no effect until 'local_dns' also has 'enabled: true'",
        )
    if not _DOMAIN.fullmatch(settings.dns_domain_name):
        cause, fix = "'domain_name' is not a domain name", "use lower-case letters, digits, '-' and '.', as in 'bosh'"
        top.settings("dns").reject("domain_name", Code.ValidationInvalidValue, cause, fix)


def _check_vm_settings(settings: Settings, top: Section) -> None:
    if "PRIVATE KEY-----" in settings.trusted_certs:
        cause = "'trusted_certs' holds a private key, which every VM would get"
        top.reject("trusted_certs", Code.ValidationInvalidValue, cause, "give only the certificates")
    elif settings.trusted_certs.count("BEGIN CERTIFICATE") > len(_CERTIFICATE.findall(settings.trusted_certs)):
        cause = "'trusted_certs' holds a certificate that is cut short, or whose lines are joined or indented"
        top.reject("trusted_certs", Code.ValidationInvalidValue, cause, "paste it whole, below 'trusted_certs: |'")
    elif settings.trusted_certs.strip() and "-----BEGIN CERTIFICATE-----" not in settings.trusted_certs:
        top.warn(
            WarningCode.NO_EFFECT,
            "trusted_certs",
            "'trusted_certs' holds no certificate; it takes their text in PEM, and not a path",
        )
    for key in sorted(settings.agent_env.keys() & OWN_AGENT_ENV.keys()):
        top.warn(WarningCode.NO_EFFECT, "agent", f"{key!r} in 'agent.env.bosh' has no effect; {OWN_AGENT_ENV[key]}")
    for key in ("max_vm_create_tries", "max_tasks", "max_threads"):
        if getattr(settings, key) == 0:
            top.integer(key, minimum=1)
    if settings.agent_wait_timeout == 0:
        top.settings("agent").integer("agent_wait_timeout", minimum=1)


def _check_config_server(server: Section) -> None:
    uaa = server.settings("uaa")
    uaa.text("client_id", required=True)
    uaa.text("client_secret", required=True)
    for service in (server, uaa):
        url = service.text("url", required=True)
        if url is not None and not _HTTPS_URL.fullmatch(url):
            cause, fix = "'url' must be an https:// URL, with no user, query or spaces", "write https://HOST:PORT/PATH/"
            service.reject("url", Code.ValidationInvalidValue, cause, fix)


def _check_uaa(settings: Settings, uaa: Section) -> None:
    """Refuses a UAA through which nobody could log in."""
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicKey
    from cryptography.hazmat.primitives.serialization import load_pem_public_key

    code, urls = Code.ValidationInvalidValue, [settings.uaa_url] if settings.uaa_url else settings.uaa_urls
    if bool(settings.uaa_url) == bool(settings.uaa_urls) or not all(map(_HTTPS_URL.fullmatch, urls)):
        cause = "a UAA needs an https:// address, with no user, query or spaces"  # `/info` shows it to anyone.
        uaa.reject("url", code, cause, "give it as either 'url' or 'urls'")
    if "-----BEGIN" in (settings.uaa_symmetric_key or "") or (settings.uaa_symmetric_key or "").startswith("ssh-"):
        uaa.reject("symmetric_key", code, "'symmetric_key' is one half of a key pair", "give it as 'public_key'")
    if settings.uaa_public_key or not settings.uaa_symmetric_key:
        with suppress(ValueError):
            if isinstance(load_pem_public_key((settings.uaa_public_key or "").encode()), RSAPublicKey):
                return
        fix = "give the key that the UAA serves at /token_key, from '-----BEGIN PUBLIC KEY-----' on"
        uaa.reject("public_key", code, "'public_key' must be an RSA public key in PEM", fix)


def _values(section: Section, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
    """Yields the name and value of each field that the section at `path` gives."""
    known = {key[len(path)] for key in _FIELDS if key[: len(path)] == path}
    for key, written in section.values.items():
        if key not in known and not path and key in WITHOUT_EFFECT:
            usual, instead = WITHOUT_EFFECT[key]
            if written not in (None, usual):
                section.warn(WarningCode.NO_EFFECT, key, f"{key!r} has no effect; {instead}")
        elif key not in known and (*path, *(parts := str(key).split("."))) in _FIELDS:
            nested = reduce(lambda inner, part: f"{part}: {{{inner}}}", reversed(parts[:-1]), f"{parts[-1]}: VALUE")
            section.reject(key, Code.ValidationInvalidValue, f"{key!r} stands for nested keys", f"write {nested}")
        elif key not in known:
            meant = meant_key(str(key), known)
            section.warn(
                WarningCode.UNKNOWN_KEY,
                key,
                f"unknown key {key!r} is ignored" + (f"; did you mean {meant!r}?" if meant else ""),
            )
        elif written is None:
            continue
        elif field := _FIELDS.get((*path, key)):
            yield field.name, _read(section, key, field)
        else:
            yield from _values(section.settings(key), (*path, key))


def _read(section: Section, key: str, field: Field[Any]) -> Any:
    if section.values[key] == REDACTED:
        section.reject(key, Code.ValidationInvalidValue, f"{key!r} is {REDACTED}, and none is stored", "give its value")
        return None
    if choices := field.metadata["choices"]:
        return section.choice(key, choices)
    return next(read for kind, read in _READERS.items() if field.type in (kind, kind | None))(section, key)

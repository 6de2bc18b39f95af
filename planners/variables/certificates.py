"""Lists the certificates of a deployment, and warns of those that are about to expire or to lose their CA."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import field
from typing import Any, NamedTuple

from planners.domain.variable_changes import Values
from planners.frozen import frozen
from planners.variables.definitions import declared_entries
from planners.variables.pem import X509, CertificateFacts, certificates_in, own_certificate, pem_texts
from planners.warning_codes import CodedWarning, WarningCode
from planners.wording import command, listed

WARNING_DAYS = 30
_DAY = 24 * 3600
_MOST_NAMED = 20


@frozen
class ListedCertificate:
    """A certificate in a variable or a document."""

    name: str
    """A variable, a part of one such as `tls.ca`, or a path in a document. A bundle's second one ends in `#2`."""
    facts: CertificateFacts
    ca: str | None
    """The variable that has issued it. It is None if there is no such variable, or if it has issued itself."""
    variable: str | None
    pem: str = field(repr=False)


class Stranded(NamedTuple):
    """A certificate whose CA has a value that did not issue it."""

    ca: str
    deployment: str
    name: str


def used_values(values: Values, documents: Mapping[str, Any], read: Iterable[str] = ()) -> dict[str, Any]:
    """A deployment's variables, less the given ones that it has no use for, as a shared vars file has them.

    `read` names those that are known to be used. Others are recognised by their certificates, in the `documents` or
    as the `ca` of another variable.
    """
    known = {*values.credentials, *read}
    used = {name: value for name, value in values.given.items() if name in known} | dict(values.generated)
    others = {name: value for name, value in values.given.items() if name not in used}
    marks = {name: _pems(_own({name: value})) or _pems(_parts({name: value})) for name, value in others.items()}
    if any(marks.values()):
        found = _pems(_written(documents)) | _pems(_parts(used))
        while more := {name: others[name] for name in others.keys() - used.keys() if marks[name] & found}:
            used |= more
            found |= _pems(_parts(more))
    return dict(sorted(used.items()))


def list_certificates(
    variables: Mapping[str, Any], documents: Mapping[str, Any], shared: Mapping[str, Any], x509: X509
) -> list[ListedCertificate]:
    """Lists each certificate of `variables`, and the others that `documents` hold. Each document's key is its prefix.

    Of the `shared` variables it adds those that have issued one of the rest.
    """
    own = list(_own(variables))
    issuers = [*own, *_own({name: value for name, value in shared.items() if name not in variables})]
    seen = {pem for _, _, pem in own}
    places = list(own)
    for name, variable, pem in (*_parts(variables), *_written(documents)):
        if pem not in seen:
            seen.add(pem)
            places.append((name, next((v for _, v, its in issuers if its == pem), variable), pem))

    found: dict[str, ListedCertificate] = {}
    for name, variable, pem in places:
        issuer = next((each for each in issuers if each[2] != pem and x509.signs(each[2], pem)), None)
        name = next((its_name for its_name, v, its in issuers if (v, its) == (variable, pem)), name)
        if name not in found and (facts := x509.read(pem)):
            found[name] = ListedCertificate(name, facts, issuer[1] if issuer else None, variable, pem)
            if issuer and issuer[2] not in seen:
                seen.add(issuer[2])
                places.append(issuer)
    return sorted(found.values(), key=lambda certificate: (certificate.variable is None, certificate.name))


_Place = tuple[str, str | None, str]
"""A certificate's name, its variable if it has one, and its PEM."""


def _own(variables: Mapping[str, Any]) -> Iterator[_Place]:
    """The certificates that variables stand for, as opposed to those that they only carry."""
    for name, value in variables.items():
        yield from _numbered(name, name, value.get("certificate") if isinstance(value, Mapping) else value)


def _parts(variables: Mapping[str, Any]) -> Iterator[_Place]:
    for path, text in pem_texts(variables):
        yield from _numbered(".".join(path), path[0], text)


def _written(documents: Mapping[str, Any]) -> Iterator[_Place]:
    for (prefix, *path), text in pem_texts(documents):
        yield from _numbered("/".join([prefix, *path]), None, text)


def _pems(places: Iterable[_Place]) -> set[str]:
    return {pem for _, _, pem in places}


def _numbered(name: str, variable: str | None, text: object) -> Iterator[_Place]:
    for number, pem in enumerate(certificates_in(text), 1):
        yield name if number == 1 else f"{name}#{number}", variable, pem


def expiry_warnings(
    deployment: str, certificates: Iterable[ListedCertificate], generated: Iterable[str], now: float
) -> list[CodedWarning]:
    """Warns of each certificate that has expired, or expires within `WARNING_DAYS` of `now`."""
    warnings, rotatable = [], set(generated)
    for certificate in certificates:
        facts = certificate.facts
        if facts.not_after <= now + WARNING_DAYS * _DAY:
            verb = "expired" if facts.not_after <= now else "expires"
            rotate = f"run '{command('-d', deployment, 'rotate', certificate.name)}'"
            fix = rotate if certificate.name in rotatable else "replace it"
            text = f"certificate {certificate.name!r} of {deployment!r} {verb} on {facts.expiry[:10]}; {fix}"
            warnings.append(CodedWarning(WarningCode.CERTIFICATE_EXPIRING, text))
    return warnings


def replaced_cas(before: Sequence[ListedCertificate], after: Sequence[ListedCertificate]) -> list[ListedCertificate]:
    """The CAs of `before` whose variable still exists, but no longer has them."""
    kept = {(each.variable, each.pem) for each in after}
    variables = {each.variable for each in after if each.variable}
    cas = [each for each in before if each.facts.is_ca and each.name.partition("#")[0] == each.variable]
    return [ca for ca in cas if ca.variable in variables and (ca.variable, ca.pem) not in kept]


def left_behind(
    deployment: str,
    replaced: Iterable[ListedCertificate],
    staying: Mapping[str, Sequence[ListedCertificate]],
    x509: X509,
) -> Iterator[Stranded]:
    """Finds the certificates that stay, in any deployment, although the CA that issued them is replaced."""
    for ca in replaced:
        successors = [each.pem for each in staying[deployment] if each.variable == ca.variable]
        for holder, certificates in staying.items():
            for each in certificates:
                is_its = each.pem != ca.pem and x509.signs(ca.pem, each.pem)
                if is_its and not any(x509.signs(new, each.pem) for new in successors):
                    yield Stranded(str(ca.variable), holder, each.name)


def declared_otherwise(
    deployment: str, manifest: Mapping[str, Any], values: Mapping[str, Any], x509: X509
) -> Iterator[Stranded]:
    """Finds the declared certificates that were not issued by the present value of the CA that they name."""
    for entry in declared_entries(manifest):
        name, options = str(entry.get("name")), entry.get("options")
        ca = str(options.get("ca")) if isinstance(options, Mapping) else ""
        certificate, issuer = own_certificate(values.get(name)), values.get(ca)
        issuers = certificates_in(issuer.get("certificate")) if isinstance(issuer, Mapping) else []
        if certificate and issuers and not any(x509.signs(each, certificate) for each in issuers):
            yield Stranded(ca, deployment, name)


def stranding_warnings(deployment: str, stranded: Iterable[Stranded]) -> list[CodedWarning]:
    by_ca: dict[str, list[str]] = {}
    for ca, holder, name in sorted(set(stranded)):
        by_ca.setdefault(ca, []).append(repr(name) + f" of {holder!r}" * (holder != deployment))
    return [
        CodedWarning(
            WarningCode.CERTIFICATE_STRANDED,
            f"CA {ca!r} of {deployment!r} strands {listed(names, _MOST_NAMED)}: whatever trusts only this value "
            "refuses what an earlier one issued; 'director rotate' replaces a CA together with its certificates",
        )
        for ca, names in by_ca.items()
    ]

"""Lists the certificates of a deployment, and warns of those that are about to expire or to lose their CA."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import field
from typing import Any

from planners.domain.variable_changes import Values
from planners.frozen import frozen
from planners.variables.pem import X509, CertificateFacts, certificates_in, pem_texts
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


def used_values(values: Values, documents: Mapping[str, Any], read: Iterable[str] = ()) -> dict[str, Any]:
    """A deployment's variables, less the given ones that it has no use for, as a shared vars file has them.

    `read` names those that are known to be used. Others are recognised by their certificates in the `documents`.
    """
    used = {*values.credentials, *read}
    written = {pem for _, _, pem in _written(documents)} if values.given else set()
    for name, value in values.given.items():
        own = {pem for _, _, pem in _own({name: value})} or {pem for _, _, pem in _parts({name: value})}
        if not own.isdisjoint(written):
            used.add(name)
    return {name: value for name, value in values.given.items() if name in used} | dict(values.generated)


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


def _numbered(name: str, variable: str | None, text: object) -> Iterator[_Place]:
    for number, pem in enumerate(certificates_in(text), 1):
        yield name if number == 1 else f"{name}#{number}", variable, pem


def expiry_warnings(
    deployment: str, certificates: Iterable[ListedCertificate], generated: Iterable[str], now: float
) -> list[str]:
    """Warns of each certificate that has expired, or expires within `WARNING_DAYS` of `now`."""
    warnings, rotatable = [], set(generated)
    for certificate in certificates:
        facts = certificate.facts
        if facts.not_after <= now + WARNING_DAYS * _DAY:
            verb = "expired" if facts.not_after <= now else "expires"
            rotate = f"run '{command('-d', deployment, 'rotate', certificate.name)}'"
            fix = rotate if certificate.name in rotatable else "replace it"
            warnings.append(f"certificate {certificate.name!r} of {deployment!r} {verb} on {facts.expiry[:10]}; {fix}")
    return warnings


def replaced_cas(before: Sequence[ListedCertificate], after: Sequence[ListedCertificate]) -> list[ListedCertificate]:
    """The CAs of `before` whose variable still exists, but no longer has them."""
    kept = {(each.variable, each.pem) for each in after}
    variables = {each.variable for each in after if each.variable}
    cas = [each for each in before if each.facts.is_ca and each.name.partition("#")[0] == each.variable]
    return [ca for ca in cas if ca.variable in variables and (ca.variable, ca.pem) not in kept]


def stranding_warnings(
    deployment: str,
    replaced: Iterable[ListedCertificate],
    staying: Mapping[str, Sequence[ListedCertificate]],
    x509: X509,
) -> list[str]:
    """Names the certificates that stay, by deployment, although the CA that issued them is replaced."""
    warnings = []
    for ca in replaced:
        successors = [each.pem for each in staying[deployment] if each.variable == ca.variable]
        stranded = []
        for holder, certificates in staying.items():
            issued = [each for each in certificates if each.pem != ca.pem and x509.signs(ca.pem, each.pem)]
            lost = [each for each in issued if not any(x509.signs(new, each.pem) for new in successors)]
            stranded += [repr(each.name) + f" of {holder!r}" * (holder != deployment) for each in lost]
        if stranded:
            warnings.append(
                f"the new value of CA {ca.variable!r} of {deployment!r} strands {listed(stranded, _MOST_NAMED)}, "
                "which the old one issued: whatever trusts only the new one will refuse them; "
                "'director rotate' replaces a CA together with its certificates"
            )
    return warnings

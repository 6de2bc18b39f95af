"""Reads certificates for the planner. Each is parsed once, and the library is imported only if there is one."""

from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from planners.variables.pem import CertificateFacts

if TYPE_CHECKING:
    from cryptography.x509 import Certificate

_MOST_REMEMBERED = 16384


class _Parsed(NamedTuple):
    certificate: "Certificate"
    subject: str
    issuer: str
    facts: CertificateFacts


class X509Reader:
    """The planner's `X509`."""

    def read(self, certificate: str) -> CertificateFacts | None:
        parsed = _parse(certificate)
        return parsed.facts if parsed else None

    def signs(self, ca: str, certificate: str) -> bool:
        signer, signed = _parse(ca), _parse(certificate)
        return bool(signer and signed and signer.subject == signed.issuer and _verifies(ca, certificate))


@lru_cache(_MOST_REMEMBERED)
def _parse(pem: str) -> _Parsed | None:
    from cryptography import x509

    from director.credentials.certificates import ignoring_advice

    try:
        with ignoring_advice():
            certificate = x509.load_pem_x509_certificate(pem.encode())
            subject, issuer = certificate.subject, certificate.issuer
            extensions = [extension.value for extension in certificate.extensions]
        names = subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
        end = certificate.not_valid_after_utc
    except (ValueError, x509.InvalidVersion, x509.DuplicateExtension, x509.UnsupportedGeneralNameType):
        return None
    is_ca = any(isinstance(value, x509.BasicConstraints) and value.ca for value in extensions)
    facts = CertificateFacts(
        str(names[0].value) if names else "",
        end.timestamp(),
        f"{end:%Y-%m-%dT%H:%M:%SZ}",
        is_ca,
        has_key_id=any(isinstance(value, x509.SubjectKeyIdentifier) for value in extensions),
        has_issuer_key_id=any(isinstance(value, x509.AuthorityKeyIdentifier) for value in extensions),
    )
    return _Parsed(certificate, subject.rfc4514_string(), issuer.rfc4514_string(), facts)


@lru_cache(_MOST_REMEMBERED)
def _verifies(ca: str, certificate: str) -> bool:
    from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm

    signer, signed = _parse(ca), _parse(certificate)
    if not (signer and signed):
        return False
    try:
        signed.certificate.verify_directly_issued_by(signer.certificate)
    except (ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        return False
    return True

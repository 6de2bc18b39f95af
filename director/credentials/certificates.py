"""X.509 certificates, for manifests' variables and for the director's own connections."""

import ipaddress
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Self

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

PrivateKey = rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey

_FILTERING = threading.Lock()
"""Guards the warning filters, which all threads share."""
_CLOCK_SKEW = timedelta(minutes=5)
_EXTENDED_KEY_USAGES = {
    "server_auth": ExtendedKeyUsageOID.SERVER_AUTH,
    "client_auth": ExtendedKeyUsageOID.CLIENT_AUTH,
    "code_signing": ExtendedKeyUsageOID.CODE_SIGNING,
    "email_protection": ExtendedKeyUsageOID.EMAIL_PROTECTION,
    "timestamping": ExtendedKeyUsageOID.TIME_STAMPING,
}


@dataclass(frozen=True, slots=True)
class Subject:
    """The parts of a certificate's subject name."""

    common_name: str = ""
    organization: str = "Cloud Foundry"
    country: str = "US"
    organization_unit: str = ""
    locality: str = ""
    state: str = ""


@dataclass(frozen=True, slots=True)
class Identity:
    """A certificate with its private key."""

    certificate: x509.Certificate
    key: PrivateKey = field(repr=False)

    @classmethod
    def from_pem(cls, certificate: str, private_key: str) -> Self:
        """Parse a certificate and its own, unencrypted RSA or EC key. Anything else raises ValueError."""
        parsed = x509.load_pem_x509_certificate(certificate.encode())
        try:
            key = serialization.load_pem_private_key(private_key.encode(), password=None)
        except (TypeError, UnsupportedAlgorithm) as error:
            raise ValueError("the key is encrypted or of an unknown kind") from error
        if not isinstance(key, PrivateKey) or key.public_key() != parsed.public_key():
            raise ValueError("the key is not the certificate's RSA or EC key")
        return cls(parsed, key)

    @property
    def certificate_pem(self) -> str:
        return self.certificate.public_bytes(serialization.Encoding.PEM).decode()

    @property
    def private_key_pem(self) -> str:
        return private_pem(self.key)


def make_ca(subject: Subject, *, days: int = 365, rsa_bits: int | None = None) -> Identity:
    return issue(subject, None, is_ca=True, days=days, rsa_bits=rsa_bits)


def issue(
    subject: Subject,
    issuer: Identity | None,
    *,
    alternative_names: Sequence[str] = (),
    extended_key_usage: Sequence[str] = (),
    key_usage: Sequence[str] = (),
    is_ca: bool = False,
    days: int = 365,
    rsa_bits: int | None = None,
) -> Identity:
    """Make a new key and a certificate for it.

    Without an `issuer` the certificate signs itself. Without `rsa_bits` its key is P-256, which is far quicker.
    """
    key = rsa_key(rsa_bits) if rsa_bits else ec.generate_private_key(ec.SECP256R1())
    start = datetime.now(UTC) - _CLOCK_SKEW
    with ignoring_advice():
        name = _name(subject)
        issuer_name = issuer.certificate.subject if issuer else name
    builder = (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(issuer_name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(start + timedelta(days=days))
        .add_extension(x509.BasicConstraints(ca=is_ca, path_length=None), critical=True)
        .add_extension(_key_usage(key_usage or _usual_key_usage(key, is_ca)), critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(_authority_key(issuer, key), critical=False)
    )
    if alternative_names:
        builder = builder.add_extension(x509.SubjectAlternativeName(map(_host, alternative_names)), critical=False)
    if extended_key_usage:
        usages = x509.ExtendedKeyUsage(_EXTENDED_KEY_USAGES[usage] for usage in extended_key_usage)
        builder = builder.add_extension(usages, critical=False)
    return Identity(builder.sign(issuer.key if issuer else key, hashes.SHA256()), key)


@contextmanager
def ignoring_advice() -> Iterator[None]:
    """Silences the library's warnings of certificates that go against X.509's advice.

    BOSH's have the country `USA` and common names over 64 characters, and some public CAs have the serial number 0.
    """
    with _FILTERING, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Attribute's length|Country names|Parsed a .*serial number", UserWarning)
        yield


def rsa_key(bits: int) -> rsa.RSAPrivateKey:
    return rsa.generate_private_key(public_exponent=65537, key_size=bits)


def is_key_of(certificate: str, private_key: str) -> bool:
    """Whether a private key of any kind can be a certificate's. An encrypted one cannot be checked, and passes."""
    try:
        key = serialization.load_pem_private_key(private_key.encode(), password=None)
    except (TypeError, UnsupportedAlgorithm):
        return True
    except ValueError:
        return False
    with ignoring_advice():
        return bool(key.public_key() == x509.load_pem_x509_certificate(certificate.encode()).public_key())


def private_pem(key: PrivateKey) -> str:
    """A private key as PEM, in the traditional form (PKCS #1 for RSA) that BOSH's tools and jobs expect."""
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode()


def _name(subject: Subject) -> x509.Name:
    parts = {
        NameOID.COUNTRY_NAME: subject.country,
        NameOID.STATE_OR_PROVINCE_NAME: subject.state,
        NameOID.LOCALITY_NAME: subject.locality,
        NameOID.ORGANIZATION_NAME: subject.organization,
        NameOID.ORGANIZATIONAL_UNIT_NAME: subject.organization_unit,
        NameOID.COMMON_NAME: subject.common_name,
    }
    return x509.Name([x509.NameAttribute(oid, text, _validate=False) for oid, text in parts.items() if text])


def _host(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


def _usual_key_usage(key: PrivateKey, is_ca: bool) -> Sequence[str]:
    if is_ca:
        return "key_cert_sign", "crl_sign"
    return ("digital_signature", "key_encipherment") if isinstance(key, rsa.RSAPrivateKey) else ("digital_signature",)


def _key_usage(usages: Sequence[str]) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature="digital_signature" in usages,
        content_commitment="non_repudiation" in usages,
        key_encipherment="key_encipherment" in usages,
        data_encipherment="data_encipherment" in usages,
        key_agreement="key_agreement" in usages,
        key_cert_sign="key_cert_sign" in usages,
        crl_sign="crl_sign" in usages,
        encipher_only="encipher_only" in usages,
        decipher_only="decipher_only" in usages,
    )


def _authority_key(issuer: Identity | None, own_key: PrivateKey) -> x509.AuthorityKeyIdentifier:
    """The identifier of the key that signs a certificate.

    Tools derive key identifiers in different ways, so the one in the issuer's certificate comes first.
    """
    for extension in issuer.certificate.extensions if issuer else ():
        if isinstance(extension.value, x509.SubjectKeyIdentifier):
            return x509.AuthorityKeyIdentifier.from_issuer_subject_key_identifier(extension.value)
    return x509.AuthorityKeyIdentifier.from_issuer_public_key((issuer.key if issuer else own_key).public_key())

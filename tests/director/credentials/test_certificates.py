import contextlib
import ssl

import pytest

from director.credentials.certificates import Identity, Subject, issue, make_ca


def context_for(protocol, identity, ca, path):
    path.write_text(identity.certificate_pem + identity.private_key_pem)
    context = ssl.SSLContext(protocol)
    context.verify_mode = ssl.CERT_REQUIRED
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    context.load_cert_chain(path)
    context.load_verify_locations(cadata=ca.certificate_pem)
    return context


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rsa_bits", [None, 2048])
def test_issued_certificates_pass_a_strict_mutual_tls_handshake(tmp_path, rsa_bits):
    made = make_ca(Subject("ca", country="USA"), rsa_bits=rsa_bits)
    ca = Identity.from_pem(made.certificate_pem, made.private_key_pem)
    server = issue(Subject("s"), ca, alternative_names=["127.0.0.1"], extended_key_usage=["server_auth"])
    long_name = "a" * 36 + ".bootstrap.agent.bosh-internal"
    client = issue(Subject(long_name, country="USA"), ca, extended_key_usage=["client_auth"], rsa_bits=rsa_bits)

    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    serving = context_for(ssl.PROTOCOL_TLS_SERVER, server, ca, tmp_path / "s").wrap_bio(up, down, server_side=True)
    calling = context_for(ssl.PROTOCOL_TLS_CLIENT, client, ca, tmp_path / "c").wrap_bio(down, up, False, "127.0.0.1")
    for side in (calling, serving) * 3:
        with contextlib.suppress(ssl.SSLWantReadError):
            side.do_handshake()

    subject = [value for ((_, value),) in serving.getpeercert()["subject"]]
    assert subject == ["USA", "Cloud Foundry", long_name]

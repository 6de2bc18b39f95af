"""A certificate that consumes links gets their DNS names."""

import pytest
import yaml
from cryptography import x509

from director import DirectorError, Operator, Sources
from tests.support.dns import ON, DnsDirector, job_group
from tests.support.sim_director import manifest

CONSUMES = {"common_name": {"from": "mine"}, "alternative_name": {"from": "mine", "properties": {"wildcard": True}}}


def stack(consumes=CONSUMES, **more):
    own = [{"name": "mine", "type": "address"}]
    node = job_group("a", "node", custom_provider_definitions=own, properties={"greeting": "((tls.certificate))"})
    options = {"self_sign": True, "alternative_names": ["written.example"]}
    tls = {"name": "tls", "type": "certificate", "options": options, "update_mode": "converge", "consumes": consumes}
    return manifest(node, variables=[tls], **more)


def names(sim, deployment="demo"):
    certificate = x509.load_pem_x509_certificate(sim.file("a/0", deployment=deployment).encode())
    alternatives = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    [common_name] = certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
    return [common_name.value, *alternatives.get_values_for_type(x509.DNSName)]


def test_the_names_follow_the_features(tmp_path):
    sim = DnsDirector(tmp_path)

    for features, label, suffix in (
        ({}, "q-s0", "a.default.demo.bosh"),
        ({"use_short_dns_addresses": True}, "q-n1s0", "q-g1.bosh"),
        ({"use_link_dns_names": True}, "q-n1s0", "q-g2.bosh"),
    ):
        sim.director.deploy(stack(features=features))
        assert names(sim) == [f"{label}.{suffix}", "written.example", f"*.{suffix}"]
        assert sim.director.plan(stack(features=features)).is_empty


def test_a_certificate_from_before_the_names_converges_only_once_dns_is_on(tmp_path):
    sim = DnsDirector(tmp_path, settings={})
    sim.director.deploy(stack(consumes=None))

    assert sim.director.plan(stack()).is_empty
    sim.director.update_settings(ON)
    assert [change.name for change in sim.director.plan(stack()).variables] == ["tls"]


def test_a_plan_that_loses_its_numbers_makes_the_certificate_again(tmp_path):
    sim = DnsDirector(tmp_path)
    first, second = (stack(name=name, features={"use_short_dns_addresses": True}) for name in "xy")

    def overtaken(plan):
        return "x" in sim.workspace.store.deployments.stamps() or sim.director.deploy(first)

    sim.another(Operator(confirm=overtaken)).deploy(second)

    assert [names(sim, name)[0] for name in "xy"] == ["q-n1s0.q-g1.bosh", "q-n1s0.q-g3.bosh"]


def test_faulty_entries_are_refused(tmp_path):
    sim = DnsDirector(tmp_path)

    for document, cause in (
        (stack({"common_name": {"from": "mien"}}), "link 'mien' of type 'address' has no providers"),
        (stack({"subject": {"from": "mine"}}), "a link cannot supply 'subject'"),
        (stack({"common_name": "mine"}), "must be a mapping"),
        (stack(["mine"]), "must be a mapping"),
    ):
        with pytest.raises(DirectorError, match=cause):
            sim.director.plan(document)


def test_with_a_vars_store_the_director_makes_the_certificates_that_need_names(tmp_path):
    sim, store, document = DnsDirector(tmp_path), tmp_path / "creds.yml", stack()
    document["variables"][0]["options"] = {"ca": "ca"}
    document["variables"].append({"name": "ca", "type": "certificate", "options": {"is_ca": True, "common_name": "ca"}})

    sim.director.deploy(document, sources=Sources(vars_store=store))

    assert names(sim) == ["q-s0.a.default.demo.bosh", "*.a.default.demo.bosh"]
    assert list(yaml.safe_load(store.read_text())) == ["ca"]
    assert sim.director.plan(document, sources=Sources(vars_store=store)).is_empty

import string
import subprocess

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import load_pem_private_key, load_pem_public_key

from director.credentials import generator
from director.credentials.certificates import Subject, make_ca
from planners.errors import DirectorError
from planners.variables import generation
from planners.variables.definitions import UpdateMode, VariableDefinition
from tests.support.environment import require_program


def resolve_variables(definitions, stored, given, **more):
    return generation.resolve_variables(definitions, stored, given, generator(), **more)


def variable(name, kind, mode="no-overwrite", **options):
    return VariableDefinition(name, kind, options, UpdateMode(mode))


def generated(kind, **options):
    return resolve_variables([variable("v", kind, **options)], {}, {})["v"].value


def given_ca():
    ca = make_ca(Subject("given"))
    return {"ca": {"certificate": ca.certificate_pem, "private_key": ca.private_key_pem}}


def test_a_password_follows_its_options():
    assert len(generated("password")) == 30
    password = generated("password", length="12", include_special=True, exclude_lower=True, exclude_upper=True)
    assert len(password) == 12
    assert set(password) <= set(string.digits + string.punctuation)
    assert set(password) & set(string.punctuation)


def test_an_rsa_variable_is_a_key_pair():
    value = generated("rsa")
    private = load_pem_private_key(value["private_key"].encode(), None)
    assert private.public_key() == load_pem_public_key(value["public_key"].encode())


def test_openssh_agrees_with_an_ssh_keys_fingerprint():
    value = generated("ssh", ssh_comment="me@here")
    command = [require_program("ssh-keygen"), "-l", "-E", "md5", "-f", "-"]
    shown = subprocess.check_output(command, input=value["public_key"], text=True)
    assert shown.startswith(f"2048 MD5:{value['public_key_fingerprint']} me@here")


def test_a_chain_is_generated_in_dependency_order():
    definitions = [
        variable("leaf", "certificate", ca="((signer))", alternative_names=["((label)).test", "::1"], duration=7),
        variable("middle", "certificate", ca="root", is_ca=True, common_name="middle"),
        variable("root", "certificate", is_ca=True, common_name="root", organization="Acme"),
        variable("label", "password"),
    ]
    values = {name: each.value for name, each in resolve_variables(definitions, {}, {"signer": "middle"}).items()}

    leaf, middle, root = (
        x509.load_pem_x509_certificate(values[name]["certificate"].encode()) for name in ("leaf", "middle", "root")
    )
    leaf.verify_directly_issued_by(middle)
    middle.verify_directly_issued_by(root)
    assert values["leaf"]["ca"] == values["middle"]["certificate"]
    assert values["root"]["ca"] == values["root"]["certificate"]
    assert root.subject.rfc4514_string() == "CN=root,O=Acme,C=US"
    names = leaf.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert [str(name.value) for name in names] == [f"{values['label']}.test", "::1"]
    assert (leaf.not_valid_after_utc - leaf.not_valid_before_utc).days == 7


@pytest.mark.parametrize(
    ("mode", "length", "is_kept"),
    [("no-overwrite", 21, True), ("converge", 20, True), ("converge", 21, False), ("overwrite", 20, False)],
)
def test_the_update_mode_decides_whether_a_stored_value_stays(mode, length, is_kept):
    stored = resolve_variables([variable("p", "password", length=20)], {}, {})
    assert (resolve_variables([variable("p", "password", mode, length=length)], stored, {}) == stored) is is_kept


def test_a_converging_certificate_follows_its_ca():
    definitions, ca = [variable("leaf", "certificate", "converge", ca="ca")], given_ca()
    stored = resolve_variables(definitions, {}, ca)
    assert resolve_variables(definitions, stored, ca) == stored

    new_ca = given_ca()
    assert resolve_variables(definitions, stored, new_ca)["leaf"].value["ca"] == new_ca["ca"]["certificate"]


def test_a_variable_can_wait_for_a_stemcell_change():
    definitions = [VariableDefinition("p", "password", {}, UpdateMode.OVERWRITE, waits_for_stemcell=True)]
    stored = resolve_variables(definitions, {}, {})
    assert resolve_variables(definitions, stored, {}) == stored
    assert resolve_variables(definitions, stored, {}, stemcells_changed=True) != stored


def test_a_given_variable_is_not_generated():
    assert resolve_variables([variable("p", "password")], {}, {"p": "given"}) == {}


def test_a_stored_value_of_another_type_is_neither_used_nor_lost():
    stored = resolve_variables([variable("v", "password")], {}, {})
    with pytest.raises(DirectorError, match="stored value has type password"):
        resolve_variables([variable("v", "rsa")], stored, {})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ca": "absent"}, "without a value for 'absent'"),
        ({"is_ca": True, "common_name": "((domain))"}, "without a value for 'domain'"),
        ({"is_ca": True, "duration": "((text))"}, "'duration' is not valid"),
        ({"ca": "text"}, "cannot sign"),
        ({"ca": "mismatched"}, "cannot sign"),
    ],
)
def test_what_generation_lacks_is_named_without_any_value(options, message):
    mismatched = {**given_ca()["ca"], "private_key": given_ca()["ca"]["private_key"]}
    with pytest.raises(DirectorError, match=message) as raised:
        resolve_variables([variable("v", "certificate", **options)], {}, {"text": "s3cret", "mismatched": mismatched})
    assert "s3cret" not in str(raised.value)

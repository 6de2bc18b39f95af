"""Certificates are listed with their expiry and CA, and plans warn of those in danger."""

import json
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from director import Sources
from director.credentials.certificates import Subject, issue, make_ca
from director.operations.credentials import certificates
from tests.support.command_line import Command
from tests.support.mutual_tls import ca, cluster, leaf, peers
from tests.support.sim_director import group, manifest


def value_of(identity, issuer):
    parts = issuer.certificate_pem, identity.certificate_pem, identity.private_key_pem
    return dict(zip(("ca", "certificate", "private_key"), parts, strict=True))


def lasting(variable, days):
    return variable | {"options": variable["options"] | {"duration": days}}


def with_secret(secret, **more):
    return manifest(group("x", 1, "peer", {"secret": secret}), **more)


def test_generated_given_and_written_certificates_are_listed_with_their_cas(estate, tmp_path):
    root, other = make_ca(Subject("given"), days=900), make_ca(Subject("other"), days=50)
    written = [issue(Subject("written"), root, days=days).certificate_pem for days in (20, 70)]
    given = {"root": value_of(root, root), "tls": value_of(issue(Subject("tls"), other, days=40), other)}
    given |= {
        "unused": make_ca(Subject("unused")).certificate_pem,
        "text": issue(Subject("text"), root).certificate_pem,
    }
    broken = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
    secret = ["((tls.certificate))", "((text))", "".join(written).replace("\n", "\r\n"), broken]
    declared = [ca("/shared"), lasting(ca("middle", "root"), 100), leaf("far", "middle")]
    estate.director.deploy(manifest(name="first", variables=declared[:1]))
    document = manifest(group("x", 1, "peer", {"unread": secret}), variables=[*declared[1:], leaf("near", "/shared")])
    estate.director.deploy(document, sources=Sources(values=given))

    rows = Command(tmp_path).json("certificates")

    path = "/instance_groups/name=x/jobs/name=peer/properties/unread/2"
    assert {(row["deployment"], row["name"]): (row["ca"], row["days_left"] + 1) for row in rows} == {
        ("first", "/shared"): (None, 365),
        ("demo", "/shared"): (None, 365),
        ("demo", "near"): ("/shared", 365),
        ("demo", "root"): (None, 900),
        ("demo", "middle"): ("root", 100),
        ("demo", "far"): ("middle", 365),
        ("demo", "tls"): (None, 40),
        ("demo", "tls.ca"): (None, 50),
        ("demo", "text"): ("root", 365),
        ("demo", path): ("root", 20),
        ("demo", f"{path}#2"): ("root", 70),
    }
    end = datetime.fromisoformat(next(row["not_after"] for row in rows if row["name"] == "root"))
    assert abs(end - datetime.now(UTC) - timedelta(days=900)) < timedelta(hours=1)


def test_those_of_configs_are_listed_and_expiring_sets_the_exit_status(estate, tmp_path):
    director, pem = Command(tmp_path), make_ca(Subject("corporate"), days=10).certificate_pem
    job = {"name": "peer", "release": "app", "properties": {"trust": pem}}
    addons = {"releases": [{"name": "app", "version": estate.director.releases()[0].version}]}
    addons["addons"] = [{"name": "extra", "jobs": [job], "include": {"deployments": ["none"]}}]
    estate.director.update_config("runtime", addons)
    estate.director.deploy(cluster())

    assert director.json("certificates", "--expiring", "9d") == []
    [row] = director.json("certificates", "--expiring", "2w", status=1)

    assert row["name"] == "runtime-config:default:/addons/name=extra/jobs/name=peer/properties/trust"
    assert len(director.json("certificates", "--expiring", "1y", status=1)) == 4
    assert "is not a period" in director("certificates", "--expiring", "soon", status=2).err
    assert "there is no deployment" in director("-d", "nothing", "certificates", status=1).err


def test_a_plan_warns_of_certificates_that_expire_within_a_month_and_so_does_an_offline_plan(estate, tmp_path):
    old = {"old": make_ca(Subject("old"), days=0.001).certificate_pem}
    document = with_secret("((old))", variables=[lasting(ca("soon"), 29), lasting(ca("later"), 31)])
    (tmp_path / "manifest.yml").write_text(json.dumps(document))
    (tmp_path / "vars.yml").write_text(yaml.safe_dump(old))
    (tmp_path / "cloud.yml").write_text(estate.director.config("cloud").text)

    expired, soon = estate.director.plan(document, sources=Sources(values=old)).warnings

    assert expired.startswith("certificate 'old' of 'demo' expired on 20")
    assert soon.startswith("certificate 'soon' of 'demo' expires on 20")
    assert soon.endswith("run 'director -d demo rotate soon'")
    offline = ["plan", "manifest.yml", "-l", "vars.yml", "--offline", "--cloud-config", "cloud.yml"]
    assert expired in Command(tmp_path).json(*offline)["warnings"]


@pytest.mark.parametrize("how", ["converge", "delete", "given"])
def test_a_plan_names_the_leaves_that_a_new_ca_would_strand(estate, how):
    def document(mode="no-overwrite", name="root"):
        root = {**ca("/root", update_mode=mode), "options": {"is_ca": True, "common_name": name}}
        return manifest(variables=[root, leaf("kept", "/root"), leaf("follows", "/root", update_mode="converge")])

    director, new = estate.director, make_ca(Subject("new"))
    assert director.deploy(document()).plan.warnings == ()
    director.deploy(manifest(peers("a", "((tls.ca))", "tls"), name="other", variables=[leaf("tls", "/root")]))
    if how == "delete":
        director.delete_variable(None, "/root")
    sources = Sources(values={"/root": value_of(new, new)} if how == "given" else {})
    changed = document("converge", "renamed") if how == "converge" else document()

    [warning] = director.deploy(changed, sources=sources).plan.warnings

    assert warning.startswith("CA '/root' of 'demo' strands 'kept', 'tls' of 'other':")
    assert director.plan(changed, sources=sources).warnings[0].startswith("CA '/root' of 'demo' strands 'kept':")


def test_an_offline_plan_names_them_too(estate, tmp_path):
    (tmp_path / "cloud.yml").write_text(estate.director.config("cloud").text)
    for file, days in (("old.yml", 100), ("new.yml", 200)):
        declared = [lasting(ca("ca", update_mode="converge"), days), leaf("kept", "ca")]
        (tmp_path / file).write_text(json.dumps(manifest(variables=declared)))

    plan = Command(tmp_path).json(
        "plan", "new.yml", "--offline", "--cloud-config", "cloud.yml", "--previous", "old.yml"
    )

    assert any(each.startswith("CA 'ca' of 'demo' strands 'kept':") for each in plan["warnings"])


def test_the_cache_reads_only_the_deployments_that_have_changed(estate, monkeypatch):
    for name in ("one", "two", "three"):
        estate.director.deploy(manifest(name=name, variables=[ca("ca")]))
    cache, read, reader = certificates.CertificateCache(estate.workspace), [], certificates.deployed_certificates
    assert len(cache.certificates()) == 3
    estate.director.deploy(manifest(name="two", variables=[ca("ca"), leaf("tls", "ca")]))
    estate.director.delete_deployment("three")
    monkeypatch.setattr(certificates, "deployed_certificates", lambda *given: read.append(given[1]) or reader(*given))

    listed = [cache.certificates(), cache.certificates()]

    assert read == [["two"]]
    assert listed == [estate.director.certificates()] * 2

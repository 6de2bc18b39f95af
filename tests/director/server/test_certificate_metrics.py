"""The server reports when certificates expire."""

import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from director.credentials.certificates import Subject, make_ca
from tests.support.serving import on_sim, serving
from tests.support.sim_director import SimDirector, manifest

pytestmark = pytest.mark.slow


@pytest.fixture
def sim(tmp_path):
    sim = SimDirector(tmp_path)
    with sim.director:
        yield sim


@pytest.fixture
def admin(sim):
    with serving(on_sim(sim.folder), "--silence", "86400") as server:
        yield server.admin


def days_left(admin):
    families = text_string_to_metric_families(admin.request("GET", "/metrics").text)
    [family] = (each for each in families if each.name == "director_certificate_expiry_timestamp_seconds")
    return {(s.labels["deployment"], s.labels["name"]): round((s.value - time.time()) / 86400) for s in family.samples}


def test_the_metrics_follow_the_certificates_of_deployments_and_of_the_director(admin, sim):
    assert days_left(admin) == {("", "director.ssl.ca"): 3650}
    ca = {"name": "ca", "type": "certificate", "options": {"is_ca": True, "duration": 40}}

    sim.director.deploy(manifest(name="secured", variables=[ca]))
    sim.director.update_settings({"trusted_certs": make_ca(Subject("company"), days=70).certificate_pem})

    assert days_left(admin) == {("", "director.ssl.ca"): 3650, ("", "trusted_certs"): 70, ("secured", "ca"): 40}
    assert [(each["certificate_path"], each["days_left"]) for each in admin.json("/director/certificate_expiry")] == [
        ("director.ssl.ca", 3649),
        ("trusted_certs", 69),
    ]

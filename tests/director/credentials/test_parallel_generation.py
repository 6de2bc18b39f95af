"""Variables that do not need each other are generated at the same time."""

import threading

from director.credentials import generators
from tests.support.sim_director import SimDirector, group, manifest


def test_the_certificates_of_one_ca_are_made_side_by_side(tmp_path, monkeypatch):
    both, issue = threading.Barrier(2, timeout=20), generators.issue

    def meeting(subject, issuer, **options):
        if issuer:
            both.wait()
        return issue(subject, issuer, **options | {"rsa_bits": None})

    monkeypatch.setattr(generators, "issue", meeting)
    monkeypatch.setattr("os.cpu_count", lambda: 2)
    options = {"a": {"ca": "root"}, "root": {"is_ca": True}, "b": {"ca": "root"}}
    variables = [{"name": n, "type": "certificate", "options": {"common_name": n, **o}} for n, o in options.items()]
    director = SimDirector(tmp_path).director

    director.deploy(manifest(group("web", 0), variables=variables))

    values = director.variables("demo")
    assert values["a"]["ca"] == values["b"]["ca"] == values["root"]["certificate"]
    assert values["a"]["private_key"] != values["b"]["private_key"]

"""The unmodified `bosh` CLI logs in at a token issuer, and is held to its scopes."""

import yaml

from tests.support.bosh_cli import Bosh
from tests.support.environment import require_program
from tests.support.serving import on_sim, release_tarball, serving
from tests.support.sim_director import SimDirector, group, manifest
from tests.support.token_issuer import issuing, uaa_settings

ACCOUNTS = {"ada": ("her password", ["openid", "bosh.teams.blue.admin"]), "ci": ("secret", ["bosh.releases.upload"])}


def test_the_cli_logs_in_with_a_password_or_as_a_client_and_renews_its_token(tmp_path):
    require_program("bosh")
    sim = SimDirector(tmp_path)
    (tmp_path / "manifest.yml").write_text(yaml.safe_dump(manifest(group("web"))))
    (tmp_path / "own.tgz").write_bytes(release_tarball("own", "1", {"job": {"templates": {}}}, {"package": []}))
    with issuing(tmp_path, ACCOUNTS) as issuer, serving(on_sim(sim.folder)) as server:
        sim.director.update_settings(uaa_settings(issuer.url))
        bosh = Bosh(server, tmp_path)
        bosh.environment |= {"BOSH_CLIENT": "", "BOSH_CLIENT_SECRET": ""}
        bosh.environment["BOSH_CA_CERT"] += issuer.ca
        client = {"BOSH_CLIENT": "ci", "BOSH_CLIENT_SECRET": "secret"}

        issuer.lifetime = -1
        assert "Successfully authenticated with UAA" in bosh("login", stdin="ada\nher password\n")
        issuer.lifetime = 600
        bosh("-n", "-d", "demo", "deploy", "manifest.yml")

        assert issuer.grants[:2] == ["password", "refresh_token"]
        assert "blue" in bosh("deployments")
        assert "web/" in bosh("-d", "demo", "vms")
        assert sim.director.tasks("demo")[-1].user == "ada"
        assert "Require one of the scopes" in bosh("upload-release", "own.tgz", status=1)
        bosh("upload-release", "own.tgz", **client)
        assert "Require one of the scopes" in bosh("deployments", status=1, **client)

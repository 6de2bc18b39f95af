"""Rules hold for what the `bosh` CLI asks of a server."""

import pytest
import yaml

from tests.support.serving import task_of
from tests.support.sim_director import group, manifest

pytestmark = pytest.mark.slow


def ruled(greeting, **update):
    return manifest(group("node", 3, properties={"greeting": greeting}), name="ruled", update=update)


def test_a_deploy_its_dry_run_and_a_deletion_are_refused_by_a_rule(admin):
    rule = {"name": "quorum", "include": {"deployments": ["ruled"]}, "max_down": 1, "forbid": ["delete_deployment"]}
    config = {"type": "rules", "name": "ruled", "content": yaml.safe_dump({"rules": [rule]})}
    assert admin.post("/configs", json=config).status_code == 201
    admin.deploy(ruled("hello"))

    refused = [
        admin.deploy(ruled("hi", max_in_flight="100%"), "error"),
        admin.deploy(ruled("hi"), "error", dry_run="true", max_in_flight="2"),
        admin.follow(task_of(admin.delete("/deployments/ruled", params={"force": "true"})), "error"),
    ]

    assert all("rule 'quorum' refuses this" in ended.error["message"] for ended in refused)
    assert len(admin.instances("ruled")) == 3


def test_a_team_cannot_store_rules(server):
    config = {"type": "rules", "name": "own", "content": "rules: [{name: own, max_down: 0}]"}

    answer = server.new_user("rule-maker", "--team", "makers").post("/configs", json=config)

    assert answer.is_client_error
    assert "whole director" in answer.text

"""cf-deployment, with the DNS runtime config that it is meant to be deployed with."""

import re

import pytest

from planners import plan_deploy, state_after
from tests.support.environment import require_shared

_ABOUT_THE_FILES = re.compile(r"is not in the job spec|has no value here|has no specs|with specs|have no RELEASE/")
"""The warnings that come from stale properties, and from the variables and specs that the corpus lacks."""


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cf-deployment", "cf-deployment-latest-lite"])
def test_it_plans_with_no_warning_of_an_unsupported_key(name):
    corpus = require_shared("corpus")
    folder = corpus / "deployments" / name

    plan = plan_deploy(
        folder / "manifest.yml",
        cloud_config=folder / "cloud-config.yml",
        runtime_config=corpus / "interpolate/sources/bosh-deployment/runtime-configs/dns.yml",
        release_specs=folder / "releases",
        settings={"local_dns": {"enabled": True, "use_dns_addresses": True}},
    )

    assert [warning for warning in plan.warnings if not _ABOUT_THE_FILES.search(warning)] == []
    running = [change.spec.software.jobs for change in plan.changes if change.spec]
    assert running
    assert all("bosh-dns" in [job.name for job in jobs] for jobs in running)
    assert all(instance.dns_id for instance in state_after(plan).deployments[plan.deployment].instances)

"""Imports are most of a short command's time, so these are the modules that the commonest commands do without."""

import pytest

from tests.benchmarks.fleets import FIRST, operations, prepared
from tests.support.command_line import Command

NOT_FOR_A_DEPLOY = {
    *("cryptography.x509", "filelock", "httpx", "huey", "jinja2", "jsonschema", "nats", "prometheus_client", "psycopg"),
    *("netaddr", "psutil", "rich", "starlette", "structlog", "tenacity", "transitions", "uvicorn", "wcmatch"),
    *("director.artifacts.releases", "director.clouds.container", "director.clouds.cpi", "director.clouds.hosted"),
    *("director.operations.clean_up", "director.operations.repair.cloud_check", "director.operations.inspection"),
    *(
        "director.operations.estate.fleet",
        "director.remote",
        "director.updater.errands",
        "models.proposals",
        "statistics",
    ),
    *("planners.checks.rules", "planners.checks.variable_places", "planners.deployments.resize", "planners.heat"),
    *(
        "director.pipeline.saved_plans",
        "director.updater.vms",
        "playhouse.migrate",
        "director.server.app",
        "director.vm_agent",
    ),
}
NOT_FOR_A_PLAN = NOT_FOR_A_DEPLOY | {
    *("asyncio", "ssl"),
    *("director.clouds.sim", "director.tasks", "director.updater"),
}
NOT_FOR_HELP = NOT_FOR_A_PLAN | {
    *("cryptography", "msgspec", "peewee", "yaml"),
    *("director.api", "models", "planners.domain"),
}


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    command = prepared(tmp_path_factory.mktemp("start-up"))
    command(*operations(command.folder, 10)[FIRST])
    return command


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], NOT_FOR_HELP),
        (["plan", "changed.yml"], NOT_FOR_A_PLAN),
        (["deploy", "fleet.yml"], NOT_FOR_A_DEPLOY),
    ],
    ids=["help", "plan", "unchanged deploy"],
)
def test_a_command_imports_nothing_heavy_that_it_does_not_use(deployed, arguments, unwanted):
    command = Command(deployed.folder, "-n", own_process=True)
    command.program[1:] = ["-c", _LISTING_IMPORTS]
    imported = set(command(*arguments).err.splitlines()[-1].split())

    assert "click" in imported
    assert imported & unwanted == set()


_LISTING_IMPORTS = """
import sys
from director.cli import main
try:
    main()
finally:
    print(*(name for name, module in sys.modules.items() if module), file=sys.stderr)
"""

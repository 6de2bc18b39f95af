"""Reads the configs that a plan is made with."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from director.clouds.drivers import traits_of
from director.workspace import Workspace
from models.configs import Config
from planners.digests import digest
from planners.documents import load
from planners.manifests.loading import Loaded
from planners.manifests.sources import Configs

CLOUD, RUNTIME, CPI, RESURRECTION, RULES = "cloud", "runtime", "cpi", "resurrection", "rules"
DEFAULT = "default"
_PLANNED_WITH = (CLOUD, RUNTIME, CPI)

ConfigsInstead = Mapping[tuple[str, str], Config | None]
"""Configs to take for the stored ones, by type and name. None stands for a deleted one."""


def configs_in_force(
    workspace: Workspace,
    cloud_config: Loaded | None = None,
    teams: Collection[str] | None = None,
    instead: ConfigsInstead | None = None,
) -> list[Config]:
    """Returns the stored configs, with `cloud_config`, if it is given, as the default cloud config.

    With `teams`, it returns only those that apply to a deployment of these teams.

    A built-in cloud adds a cloud config of its own. That one gives way to a stored default, and to any stored cloud
    config with a `compilation` block, which can stand alone.
    """
    stored = {(config.type, config.name): config for config in workspace.store.configs.current()}
    chosen = {**stored, **(instead or {})}
    configs = [c for key in sorted(chosen) if (c := chosen[key]) and (teams is None or c.team in (None, *teams))]
    if cloud_config:
        others = (config for config in configs if (config.type, config.name) != (CLOUD, DEFAULT))
        return sorted([Config(CLOUD, DEFAULT, str(cloud_config.text)), *others], key=lambda c: (c.type, c.name))
    default = traits_of(workspace).default_cloud_config
    if default and not any(_stands_alone(config) for config in configs if teams or not config.team):
        return [Config(CLOUD, DEFAULT, default), *configs]
    return configs


def config_digests(configs: Iterable[Config]) -> dict[tuple[str, str], str]:
    """A digest of each config that goes into a plan, by its type and name."""
    return {(config.type, config.name): digest(config.text) for config in configs if config.type in _PLANNED_WITH}


def _stands_alone(config: Config) -> bool:
    return config.type == CLOUD and (config.name == DEFAULT or "compilation" in (load(config.text, config.name) or {}))


def as_documents(
    configs: Sequence[Config], teams: tuple[str, ...], cloud_config: Loaded | None = None, of_revision: bool = False
) -> Configs:
    """Parses configs for the planner.

    `cloud_config` is the default one as it was just read from its file, so that errors can name that file.
    The configs of a revision cannot be corrected, unlike those in force.
    """

    def documents(type: str) -> tuple[object, ...]:
        return tuple(
            cloud_config.document
            if cloud_config and (type, config.name) == (CLOUD, DEFAULT)
            else load(config.text, f"{type} config {config.name!r}", is_stored=of_revision)
            for config in configs
            if config.type == type
        )

    return Configs(documents(CLOUD), documents(RUNTIME), documents(CPI), teams)

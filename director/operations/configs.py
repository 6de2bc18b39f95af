"""Stores cloud, runtime and CPI configs. They are stored unchecked, as in BOSH, but what is wrong is said at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from time import time

from director.clouds.container.defaults import CONTAINER_CLOUD_CONFIG
from director.clouds.cpi_configs import check_cpi_config
from director.clouds.local.defaults import DEFAULT_CLOUD_CONFIG
from director.credentials.sources import Sources
from director.operations.inputs import read_config
from director.options import Operator
from director.tasks.running import user_of
from director.workspace import Workspace
from models.configs import Config
from models.tasks import Event
from planners.codes import Code
from planners.documents import load
from planners.errors import DirectorError, Findings, Location, suggest
from planners.inputs import Document, Loaded
from planners.manifests import Configs, check_cloud_config, check_runtime_config
from planners.resurrection import read_rules
from planners.wording import command

CLOUD, RUNTIME, CPI, RESURRECTION = "cloud", "runtime", "cpi", "resurrection"
DEFAULT = "default"
_CHECKS = {CLOUD: check_cloud_config, RUNTIME: check_runtime_config, CPI: check_cpi_config}


@dataclass(frozen=True)
class ConfigUpdate:
    config: Config
    warnings: tuple[str, ...]


def update_config(
    workspace: Workspace, operator: Operator, type: str, name: str, config: Document, sources: Sources
) -> ConfigUpdate:
    if not all(part and part.isprintable() for part in (type, name)):
        raise DirectorError(Code.ValidationInvalidValue, "a config needs a type and a name, of printable characters")
    loaded, save_variables = read_config(config, f"{type} config", sources, operator.reads_files)
    if not isinstance(loaded.document, dict):
        at = Location(str(loaded.path)) if loaded.path else None
        raise DirectorError(Code.ValidationInvalidType, f"a {type} config must be a mapping", "check the file", at)
    if type == RESURRECTION:  # No later plan would show its faults.
        read_rules(loaded.document, name)
    findings = Findings()
    if check := _CHECKS.get(type):
        check(loaded.document, findings)
    save_variables()
    stored = _put(workspace, operator, type, name, loaded.text)
    assert stored is not None
    return ConfigUpdate(stored, findings.warnings)


def delete_config(workspace: Workspace, operator: Operator, type: str, name: str) -> None:
    if workspace.store.configs.get(type, name) is None:
        raise _not_found(workspace, type, name)
    _put(workspace, operator, type, name, None)


def delete_version(workspace: Workspace, operator: Operator, config: Config) -> None:
    if config.id is None:
        raise DirectorError(
            Code.ConfigNotFound, "the built-in cloud config cannot be deleted", "store one in its place"
        )
    store = workspace.begin()
    with store.database.writing():
        store.events.add([Event(time(), user_of(operator), "delete", f"{config.type}-config", config.name)])
        store.configs.remove_version(config.id)


def get_config(workspace: Workspace, type: str, name: str) -> Config:
    found = next((c for c in configs_in_force(workspace) if (c.type, c.name) == (type, name)), None)
    if found is None:
        raise _not_found(workspace, type, name)
    return found


def configs_in_force(workspace: Workspace, cloud_config: Loaded | None = None) -> list[Config]:
    """Those stored, with `cloud_config` as the default one. A built-in cloud has a cloud config of its own.

    That one gives way to a stored default, and to any with a `compilation` block, which can stand alone.
    """
    configs = workspace.store.configs.current()
    if cloud_config:
        others = (config for config in configs if (config.type, config.name) != (CLOUD, DEFAULT))
        return sorted([Config(CLOUD, DEFAULT, str(cloud_config.text)), *others], key=lambda c: (c.type, c.name))
    if workspace.has_built_in_cloud and not any(map(_stands_alone, configs)):
        return [
            Config(CLOUD, DEFAULT, CONTAINER_CLOUD_CONFIG if workspace.cloud == "container" else DEFAULT_CLOUD_CONFIG),
            *configs,
        ]
    return configs


def _stands_alone(config: Config) -> bool:
    return config.type == CLOUD and (config.name == DEFAULT or "compilation" in (load(config.text, config.name) or {}))


def as_documents(configs: Sequence[Config], cloud_config: Loaded | None = None) -> Configs:
    """`cloud_config` is the default one as it was just read, whose errors can name its file."""

    def documents(type: str) -> tuple[object, ...]:
        return tuple(
            cloud_config.document
            if cloud_config and (type, config.name) == (CLOUD, DEFAULT)
            else load(config.text, f"{type} config {config.name!r}")
            for config in configs
            if config.type == type
        )

    return Configs(documents(CLOUD), documents(RUNTIME), documents(CPI))


def _put(workspace: Workspace, operator: Operator, type: str, name: str, text: str | None) -> Config | None:
    store = workspace.begin()
    with store.database.writing():
        store.events.add([Event(time(), user_of(operator), "update" if text else "delete", f"{type}-config", name)])
        return store.configs.put(type, name, text)


def _not_found(workspace: Workspace, type: str, name: str) -> DirectorError:
    names = [config.name for config in workspace.store.configs.current(type)]
    store_one = command("update-config", "--type", type, "--name", name, "FILE")
    fix = suggest(name, names, f"store one with '{store_one}'")
    return DirectorError(Code.ConfigNotFound, f"there is no {type} config {name!r}", fix)

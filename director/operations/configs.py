"""Stores configs. As in BOSH a faulty cloud or runtime config is stored too, but what is wrong is said at once."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

from director.clouds.cpi_configs import check_cpi_config
from director.credentials.sources import Evaluated, Sources
from director.credentials.store import outside_store
from director.options import Operator
from director.pipeline.configs import CLOUD, CPI, DEFAULT, RESURRECTION, RULES, RUNTIME, configs_in_force
from director.pipeline.inputs import read_config
from director.pipeline.rules import check_rules_config
from director.tasks.running import record_event
from director.workspace import Workspace
from models.configs import Config
from models.variables import CONFIGS_SCOPE
from planners.codes import Code
from planners.digests import as_json
from planners.documents import load, references
from planners.documents.tree import location_of
from planners.errors import DirectorError, Location, ProblemCollector, suggest
from planners.manifests.configs import check_cloud_config, check_runtime_config
from planners.manifests.loading import Document, Loaded
from planners.repair.resurrection import read_resurrection_rules
from planners.secrecy import REDACTED, secrets_in
from planners.views.comparison import Difference, compare
from planners.views.fleet import ConfigDiff
from planners.wording import command

KNOWN_TYPES = frozenset({CLOUD, RUNTIME, CPI, RESURRECTION, RULES, "deploy"})
"""The types of config in which it is known where secrets can be. In any other, every value counts as one."""
_CHECKS = {CLOUD: check_cloud_config, RUNTIME: check_runtime_config}


@dataclass(frozen=True)
class ConfigUpdate:
    config: Config
    warnings: tuple[str, ...]


def update_config(
    workspace: Workspace,
    operator: Operator,
    type: str,
    name: str,
    config: Document,
    sources: Sources,
    team: str | None = None,
    confirm: Callable[[ConfigDiff], object] | None = None,
    redact: bool = True,
) -> ConfigUpdate:
    """Stores a config. With a `team` it becomes that team's, and otherwise it keeps the owner that it has.

    `confirm` is given the diff first, and may raise to stop it.
    """
    seen = workspace.store.configs.get(type, name)
    if workspace.client and not seen:
        team = next(iter(workspace.client.teams), None)
    loaded, evaluated, warnings = _checked(workspace, operator, type, name, config, sources, team)
    if confirm:
        confirm(ConfigDiff(type, name, _differences(workspace, type, name, evaluated, redact), warnings))
    evaluated.save()  # A client writes its own vars store, and no transaction may wait for that.
    store = workspace.begin()
    with store.database.writing():
        store.database.lock_writers()
        if confirm and store.configs.get(type, name) != seen:
            cause = f"somebody else has changed the {type} config {name!r} meanwhile; nothing was changed"
            raise DirectorError(Code.StateMoved, cause, "run the same command again")
        store.variables.remember_config_values(evaluated.given.values())
        stored = _put(workspace, operator, type, name, loaded.text, team)
    assert stored is not None
    return ConfigUpdate(stored, warnings)


def preview_config(
    workspace: Workspace, operator: Operator, type: str, name: str, config: Document, sources: Sources
) -> tuple[Config, ConfigDiff]:
    """Returns a config as it would be stored, and its redacted diff."""
    loaded, evaluated, warnings = _checked(workspace, operator, type, name, config, sources, None)
    latest = workspace.store.configs.get(type, name)
    unstored = Config(type, name, str(loaded.text), team=latest.team if latest else None)
    return unstored, ConfigDiff(type, name, _differences(workspace, type, name, evaluated, redact=True), warnings)


def _differences(workspace: Workspace, type: str, name: str, new: Evaluated, redact: bool) -> tuple[Difference, ...]:
    """How a config differs from the one in force. With `redact`, no value that came from a variable is shown."""
    old = next((each for each in configs_in_force(workspace) if (each.type, each.name) == (type, name)), None)
    before = load(old.text, f"{type} config", is_stored=True) if old else None
    differences = compare(as_json(before or {}), as_json(new.document), redact, is_secret=type not in KNOWN_TYPES)
    filled_in = [variable.value for variable in workspace.store.variables.of(CONFIGS_SCOPE).values()]
    secrets = set(secrets_in([filled_in, new.given])) if redact else set()
    return tuple(replace(d, before=_masked(d.before, secrets), after=_masked(d.after, secrets)) for d in differences)


def _masked(value: Any, secrets: Collection[str]) -> Any:
    if isinstance(value, dict):
        return {key: _masked(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, secrets) for item in value]
    return REDACTED if any(secret in str(value) for secret in secrets) else value


def _checked(
    workspace: Workspace, operator: Operator, type: str, name: str, config: Document, sources: Sources, team: str | None
) -> tuple[Loaded, Evaluated, tuple[str, ...]]:
    """Reads a config, and refuses one that cannot be stored. Returns it with its variables and its warnings."""
    if not all(part and part.isprintable() for part in (type, name)):
        raise DirectorError(Code.ValidationInvalidValue, "a config needs a type and a name, of printable characters")
    loaded, evaluated = read_config(config, f"{type} config", sources, operator.reads_files)
    if not isinstance(loaded.document, dict):
        at = Location(str(loaded.path)) if loaded.path else None
        raise DirectorError(Code.ValidationInvalidType, f"a {type} config must be a mapping", "check the file", at)
    latest = workspace.store.configs.get(type, name)
    if team or (latest and latest.team):
        _check_for_a_team(type, name, loaded.document)
    if type == RESURRECTION:  # No later plan would show its faults.
        read_resurrection_rules(loaded.document, name)
    if type == RULES:
        check_rules_config(workspace, name, loaded.document)
    if type == CPI:
        check_cpi_config(loaded.document)
        if outside := outside_store(workspace.store):
            outside.refuse_unfilled(loaded.document)
    problems = ProblemCollector()
    if check := _CHECKS.get(type):
        check(loaded.document, problems)
    return loaded, evaluated, problems.warnings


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
        record_event(store, operator, "delete", f"{config.type}-config", config.name)
        store.configs.remove_version(config.id)


def get_config(workspace: Workspace, type: str, name: str) -> Config:
    found = next((c for c in configs_in_force(workspace) if (c.type, c.name) == (type, name)), None)
    if found is None:
        raise _not_found(workspace, type, name)
    return found


def _check_for_a_team(type: str, name: str, document: dict[str, Any]) -> None:
    """Refuses a team's config that would reach beyond the team's deployments."""
    if type in (CPI, RESURRECTION, RULES, "deploy"):  # The `bosh` CLI takes its flags from the last kind.
        cause = f"a {type} config applies to the whole director, so it cannot be a team's"
        raise DirectorError(Code.UnauthorizedToAccessDeployment, cause, "have an admin store it")
    if type in (CLOUD, RUNTIME) and name == DEFAULT:
        cause = f"the {type} config {DEFAULT!r} is the one that all deployments share"
        raise DirectorError(Code.UnauthorizedToAccessDeployment, cause, "give a team's config another name")
    if type == RUNTIME:
        _refuse_release_urls(document)


def _refuse_release_urls(config: dict[str, Any]) -> None:
    """Refuses a release's `url`, and a variable that stands where its value could bring one."""
    cause, releases = "a team's config cannot bring a release with it", config.get("releases")
    for release in releases if isinstance(releases, list) else [releases]:
        if isinstance(release, dict) and "url" in release:
            fix = "have it uploaded, and remove 'url'"
            raise DirectorError(Code.UnauthorizedToAccessDeployment, cause, fix, location_of(release, "url"))
        if references(list(release) if isinstance(release, dict) else release):
            fix = "write out each release with its 'name' and 'version'"
            raise DirectorError(Code.UnauthorizedToAccessDeployment, cause, fix, location_of(config, "releases"))
    if references(list(config)):
        raise DirectorError(Code.UnauthorizedToAccessDeployment, cause, "use no variable in a top-level key")


def _put(
    workspace: Workspace, operator: Operator, type: str, name: str, text: str | None, team: str | None = None
) -> Config | None:
    store = workspace.begin()
    with store.database.writing():
        record_event(store, operator, "update" if text else "delete", f"{type}-config", name)
        return store.configs.put(type, name, text, team)


def _not_found(workspace: Workspace, type: str, name: str) -> DirectorError:
    names = [config.name for config in workspace.store.configs.current(type)]
    store_one = command("update-config", "--type", type, "--name", name, "FILE")
    fix = suggest(name, names, f"store one with '{store_one}'")
    return DirectorError(Code.ConfigNotFound, f"there is no {type} config {name!r}", fix)

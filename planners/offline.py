"""Plans with no director: no database, tarballs or Ruby. What cannot be known that way is a warning."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from planners.deployments.from_files import OfflineInputs, plan_after, plan_offline
from planners.documents import apply_ops, parse_ops
from planners.documents.expansion import adopt, expand
from planners.documents.interpolation import interpolate_given
from planners.domain.plan import Plan
from planners.domain.request import Request
from planners.domain.state import State
from planners.errors import errors_about
from planners.manifests.loading import Document, anchor_releases, load_document, with_nested_inline
from planners.manifests.silencing import read_warning_codes
from planners.manifests.sources import Configs
from planners.variables.generation import credentials_among, placed_as_credentials
from planners.warning_codes import CodedWarning, WarningCode

Documents = Document | Sequence[Document]
Ops = str | Path | Sequence[str | Path | list[Any]]


def plan_deploy(
    manifest: Document,
    *,
    cloud_config: Documents,
    state: State | None = None,
    runtime_config: Documents = (),
    release_specs: str | Path | None = None,
    ops: Ops = (),
    variables: Mapping[str, Any] | None = None,
    settings: Document | None = None,
    recreate: bool = False,
    recreate_persistent_disks: bool = False,
    silence_warnings: str | Sequence[str] = (),
    rules: Documents = (),
    previous: Document | None = None,
    previous_cloud_config: Documents | None = None,
    previous_runtime_config: Documents | None = None,
    previous_release_specs: str | Path | None = None,
    previous_ops: Ops | None = None,
    previous_variables: Mapping[str, Any] | None = None,
    previous_settings: Document | None = None,
) -> Plan:
    """What deploying `manifest` would do to `state`, by default an empty director. Raises `DirectorError`.

    Each document is a path, YAML text or a dict; each item of `ops` is a path, YAML text or a list of operations.
    `release_specs` is a folder that holds `RELEASE/jobs/JOB/spec`, or the folder of one release.
    `settings` are the director's, as `update-settings` takes them. A plan that breaks one of `rules` is an error.

    With any of the `previous` arguments, those inputs are taken to have been deployed onto `state` first. One that is
    left out is taken to be as it is now.
    """
    now = {
        "manifest": manifest,
        "cloud config": cloud_config,
        "runtime config": runtime_config,
        "release specs": release_specs,
        "ops files": ops,
        "variables": variables or {},
        "settings": settings,
    }
    earlier = {
        "manifest": previous,
        "cloud config": previous_cloud_config,
        "runtime config": previous_runtime_config,
        "release specs": previous_release_specs,
        "ops files": previous_ops,
        "variables": None if previous_variables is None else {**(variables or {}), **previous_variables},
        "settings": previous_settings,
    }
    inputs, silenced = _read(now), read_warning_codes(silence_warnings)
    request = Request(recreate=recreate, recreate_disks=recreate_persistent_disks, silenced_warnings=silenced)
    if given := {what: value for what, value in earlier.items() if value is not None}:
        with errors_about("in the previous manifest"):
            before = _read(now | given)
        return under_rule_files(plan_after(before, inputs, state or State(), request, given), rules, {})
    return under_rule_files(plan_offline(inputs, state or State(), request), rules, {})


def under_rule_files(plan: Plan, rules: Document | Sequence[Document], overrides: Mapping[str, str]) -> Plan:
    """Refuses a plan that breaks a rule of these configs, or adds a warning of the approvals that it needs."""
    if not (rules or overrides):
        return plan
    from planners.checks.rules import review
    from planners.domain.rules import Authority
    from planners.manifests.rules import read_rules

    if rules and plan.deployment not in plan.before.deployments:
        text = "the rules are checked against a first deploy, which loses nothing; to check a change, give --previous"
        plan = plan.with_warnings([CodedWarning(WarningCode.ASSUMED_STATE, text)])
    return review(plan, read_rules(_documents(rules, "rules config")), Authority(overrides))


def _read(arguments: Mapping[str, Any]) -> OfflineInputs:
    loaded, ops, specs = (
        load_document(arguments["manifest"], "manifest"),
        arguments["ops files"],
        arguments["release specs"],
    )
    variables = adopt(arguments["variables"], "mapping of variables")
    sources = [load_document(source, "ops") for source in ([ops] if isinstance(ops, str | Path) else ops)]
    operations = [operation for s in sources for operation in parse_ops(s.document, str(s.path or "ops"))]
    document = apply_ops(loaded.document, operations)
    filled, folder = interpolate_given(document, variables), loaded.folder or Path.cwd()
    return OfflineInputs(
        with_nested_inline(filled.document, folder, loaded.path),
        Configs(
            _documents(arguments["cloud config"], "cloud config"),
            _documents(arguments["runtime config"], "runtime config"),
        ),
        variables,
        credentials_among(variables, placed_as_credentials(document), filled.used),
        folder,
        Path(specs) if specs else None,
        arguments["settings"],
        has_ops=bool(sources),
    )


def _documents(sources: Document | Sequence[Document], what: str) -> tuple[Any, ...]:
    listed = [sources] if isinstance(sources, str | Path | Mapping) else sources
    documents = []
    for loaded in (load_document(source, what) for source in listed):
        documents.append(expand(loaded.document))
        anchor_releases(documents[-1], loaded.folder or Path.cwd())
    return tuple(documents)

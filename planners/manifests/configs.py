"""Reads a config by itself. The checks before it is stored only warn: its errors surface at the next deploy."""

from collections.abc import Collection

from planners.codes import Code
from planners.errors import ProblemCollector
from planners.manifests.cloud_config import open_configs, read_cloud_config
from planners.manifests.releases import read_release_refs
from planners.manifests.runtime_config import read_runtime_addons, read_runtime_tags
from planners.manifests.versions import choose_version
from planners.manifests.vm_types import read_compilation
from planners.warning_codes import WarningCode


def check_cloud_config(document: object, problems: ProblemCollector) -> None:
    trial = ProblemCollector()
    configs = open_configs([document], "the cloud config", trial)
    read_compilation(configs, read_cloud_config(configs, cpis=None, is_whole=False), required=False)
    _pass_on_as_warnings(trial, problems)


def check_runtime_config(document: object, problems: ProblemCollector) -> None:
    trial = ProblemCollector()
    configs = open_configs([document], "the runtime config", trial)
    read_runtime_tags(configs)
    for config in configs:
        read_runtime_addons(config)
    _pass_on_as_warnings(trial, problems)


def releases_named_by(runtime_config: object, uploaded: Collection[tuple[str, str]]) -> set[tuple[str, str]]:
    """The names and versions among `uploaded` that a deploy would use for a runtime config.

    Entries that cannot be read are passed over.
    """
    named = set()
    for config in open_configs([runtime_config], "the runtime config", ProblemCollector()):
        for ref in filter(None, read_release_refs(config, required=False).entries.values()):
            if chosen := choose_version(ref.version, (version for name, version in uploaded if name == ref.name)):
                named.add((ref.name, chosen))
    return named


def _pass_on_as_warnings(trial: ProblemCollector, problems: ProblemCollector) -> None:
    """Report the problems of a trial reading as warnings, except for missing variables.

    Variables in a stored config get their values at each deploy, so those are no fault yet.
    """
    for problem in trial.errors:
        if problem.code is not Code.ConfigServerFetchError:
            problems.warn(
                WarningCode.ERROR_TOLERATED,
                f"{problem.cause}; {problem.fix}" if problem.fix else problem.cause,
                problem.at,
            )
    problems.take_warnings(trial)

"""What needs no state folder: interpolating a document, and planning a manifest offline."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from director.credentials.sources import Sources, evaluate
from director.pipeline.inputs import read_config, read_manifest
from planners.deployments.outcome import state_after
from planners.documents import read
from planners.domain.plan import Plan
from planners.domain.request import Request
from planners.domain.state import State
from planners.errors import Problem, errors_about
from planners.manifests.binding import deployment_name
from planners.manifests.sources import Configs
from planners.offline import OfflineLookups, plan_offline
from planners.warning_codes import WarningCode


def interpolate(file: Path, sources: Sources, warn: Callable[[str], None]) -> Any:
    """Returns the document that `bosh interpolate` would print. As there, a duplicate key is not an error."""

    def warn_of_each(duplicates: Sequence[Problem]) -> None:
        for problem in duplicates:
            warn(f"{problem.at}: {problem.cause}; the last one counts")

    evaluated = evaluate(read(file, on_duplicates=warn_of_each), sources)
    evaluated.save()
    return evaluated.document


def plan(
    manifest: Path,
    sources: Sources,
    cloud_configs: Sequence[Path],
    runtime_configs: Sequence[Path],
    release_specs: Path | None,
    previous: Path | None,
    settings: Path | None,
    request: Request,
) -> Plan:
    """Plans a manifest from files alone, without a state folder.

    `previous` is taken to have been deployed on an empty director, with the same configs, ops and variables.
    """
    submission = read_manifest(manifest, sources, None, reads_files=True)
    values = Sources(values=submission.given)
    configs = Configs(
        tuple(read_config(file, "cloud config", values, True)[0].document for file in cloud_configs),
        tuple(read_config(file, "runtime config", values, True)[0].document for file in runtime_configs),
    )
    folder = Path(submission.folder or "")
    lookups, earlier = (OfflineLookups(release_specs, folder, settings) for _ in range(2))
    state = State()
    if previous:
        with errors_about("in the previous manifest"):
            old = read_manifest(
                previous, replace(values, ops_files=sources.ops_files, path=sources.path), None, reads_files=True
            )
            first = plan_offline(old.document, configs, state, earlier, Request(), old.given, old.credentials)
        state = state_after(first)
        lookups.problems.warn(
            WarningCode.ASSUMED_STATE,
            "the present instances and addresses are taken to be those of a first deploy of --previous",
        )
        if first.deployment != deployment_name(submission.document):
            lookups.problems.warn(
                WarningCode.OTHER_DEPLOYMENT,
                f"the previous manifest is of another deployment, {first.deployment!r}, which stays",
            )
    made = plan_offline(submission.document, configs, state, lookups, request, submission.given, submission.credentials)
    if "CERTIFICATE" not in submission.text:
        return made
    from director.pipeline.certificates import offline_warnings

    return made.with_warnings(offline_warnings(made))

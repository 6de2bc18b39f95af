"""What needs no state folder: interpolating a document, and planning a manifest offline."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from director.credentials import flags
from director.credentials.sources import Sources, evaluate
from director.pipeline.inputs import read_config, read_manifest
from planners.deployments.from_files import OfflineInputs, plan_after, plan_offline
from planners.documents import read
from planners.domain.plan import Plan
from planners.domain.request import Request
from planners.domain.state import State
from planners.errors import Problem, errors_about
from planners.frozen import frozen
from planners.manifests.loading import Document
from planners.manifests.sources import Configs


def interpolate(file: Path, sources: Sources, warn: Callable[[str], None]) -> Any:
    """Returns the document that `bosh interpolate` would print. As there, a duplicate key is not an error."""

    def warn_of_each(duplicates: Sequence[Problem]) -> None:
        for problem in duplicates:
            warn(f"{problem.at}: {problem.cause}; the last one counts")

    evaluated = evaluate(read(file, on_duplicates=warn_of_each), sources)
    evaluated.save()
    return evaluated.document


@frozen(kw_only=True)
class OfflineFiles:
    """The files that stand for a director's state in an offline plan."""

    cloud_config: Sequence[Document] = ()
    runtime_config: Sequence[Document] = ()
    release_specs: Path | None = None
    settings: Document | None = None


@frozen(kw_only=True)
class PreviousFiles(OfflineFiles):
    """The inputs that were deployed before. One that is left out is taken to be as it is now."""

    manifest: Path | None = None
    ops: Sequence[Path] = ()
    vars_file: Sequence[Path] = ()

    @property
    def given(self) -> list[str]:
        words = {"ops": "ops files", "vars_file": "variables"}
        return [words.get(name, name.replace("_", " ")) for name, value in vars(self).items() if value]


def plan(manifest: Path, sources: Sources, files: OfflineFiles, previous: PreviousFiles, request: Request) -> Plan:
    """Plans a manifest from files alone, without a state folder.

    The `previous` files are taken to have been deployed on an empty director.
    """
    inputs, text = read_inputs(manifest, sources, files)
    if previous.given:
        with errors_about("in the previous manifest"):
            before = _read_previous(manifest, sources, files, previous, inputs.given)
        made = plan_after(before, inputs, State(), request, previous.given)
    else:
        made = plan_offline(inputs, State(), request)
    if "CERTIFICATE" not in text:
        return made
    from director.pipeline.certificates import offline_warnings

    return made.with_warnings(offline_warnings(made))


def read_inputs(manifest: Document, sources: Sources, files: OfflineFiles) -> tuple[OfflineInputs, str]:
    """Reads all that an offline plan is made from, and also returns the manifest's text."""
    submission = read_manifest(manifest, sources, None, reads_files=True)
    values = Sources(values=submission.given)
    configs = Configs(
        tuple(read_config(file, "cloud config", values, True)[0].document for file in files.cloud_config),
        tuple(read_config(file, "runtime config", values, True)[0].document for file in files.runtime_config),
    )
    inputs = OfflineInputs(
        submission.document,
        configs,
        submission.given,
        submission.credentials,
        Path(submission.folder or ""),
        files.release_specs,
        files.settings,
        has_ops=bool(sources.ops_files),
    )
    return inputs, submission.text


def _read_previous(
    manifest: Path, sources: Sources, files: OfflineFiles, previous: PreviousFiles, given: Mapping[str, Any]
) -> OfflineInputs:
    layers = [given, *map(flags.from_vars_file, previous.vars_file)]
    values = flags.nest(chain.from_iterable(layer.items() for layer in layers))
    earlier = Sources(values=values, ops_files=previous.ops or sources.ops_files, path=sources.path)
    files = OfflineFiles(**{name: getattr(previous, name) or value for name, value in vars(files).items()})
    return read_inputs(previous.manifest or manifest, earlier, files)[0]

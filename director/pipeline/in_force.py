"""Plans a deployment's manifest in force with today's configs, links, variables and `latest`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from director.artifacts.opened import OpenedRelease
from director.pipeline.configs import RUNTIME
from director.pipeline.inputs import Submission
from director.pipeline.planning import ManifestDraft, drafting
from director.workspace import Workspace
from models.configs import Config
from models.revisions import Inputs
from planners.deployments.history import Revision
from planners.documents import load


@dataclass(frozen=True)
class FetchedReleases:
    """The releases that runtime configs bring from their URLs. Each is read once for many plans."""

    scratch: Path
    reads_files: bool
    urls: frozenset[str]
    opened: dict[str, OpenedRelease] = field(default_factory=dict)


def release_urls(configs: Iterable[Config]) -> frozenset[str]:
    """The URLs that the runtime configs among these give for their releases."""
    urls = set()
    for config in (each for each in configs if each.type == RUNTIME):
        document = load(config.text, f"runtime config {config.name!r}")
        releases = document.get("releases") if isinstance(document, dict) else None
        entries = releases if isinstance(releases, list) else ()
        urls |= {entry["url"] for entry in entries if isinstance(entry, dict) and isinstance(entry.get("url"), str)}
    return frozenset(urls)


@contextmanager
def drafting_afresh(
    workspace: Workspace, revision: Revision, inputs: Inputs, downloads: FetchedReleases | None = None
) -> Iterator[ManifestDraft]:
    """Opens a draft of a revision's manifest, with the variables that were given to it.

    A release that the manifest took from a folder or a URL stays the one that it got. Without `downloads` no URL is
    read at all.
    """
    name = f"revision {revision.number} of {revision.deployment!r}"
    here = "." if workspace.client else str(Path.cwd())  # A client is asked for the folders, and reads them itself.
    submission = replace(
        Submission.of_text(inputs.manifest, name, inputs.given, inputs.credentials),
        folder=here if downloads and (downloads.reads_files or workspace.client) else None,
        fetches_releases=downloads is not None,
    )
    with drafting(workspace, submission) as draft:
        lookups = draft.lookups
        lookups.in_force = inputs.pins
        if downloads:
            lookups.scratch, lookups.opened, lookups.fresh_urls = downloads.scratch, downloads.opened, downloads.urls
        yield draft

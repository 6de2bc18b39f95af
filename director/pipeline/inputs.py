"""Reads what an operator hands in: a manifest or a config, with its ops files, variables and nested manifests."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import field, replace
from pathlib import Path
from typing import Any, NamedTuple

from director.credentials.sources import Evaluated, Sources, evaluate
from planners.codes import Code
from planners.deployments.interpolation import FILLED_LATER
from planners.documents import dump, load
from planners.documents.tree import kind_of
from planners.errors import DirectorError, Location
from planners.frozen import frozen
from planners.manifests.binding import deployment_name
from planners.manifests.loading import Document, Loaded, anchor_releases, load_document, with_nested_inline
from planners.variables.definitions import declared_entries


@frozen
class Submission:
    """A manifest that is complete in itself: planning it reads no further file but those of its releases."""

    document: Any = field(repr=False)
    text: str = field(repr=False)
    given: Mapping[str, Any] = field(repr=False)
    folder: str | None = None
    """The folder that relative release URLs start from."""
    cloud_config: Loaded | None = field(default=None, repr=False)
    """A cloud config that is to replace the default one."""
    save_variables: Callable[[], None] = field(default=lambda: None, repr=False)
    credentials: frozenset[str] = frozenset()
    """The names in `given` that the manifest uses as credentials."""
    teams: tuple[str, ...] = ()
    """The teams for which it is submitted. They own the deployment if it is new, and otherwise one of them must."""
    fetches_releases: bool = True

    @property
    def deployment(self) -> str:
        return deployment_name(self.document)

    @classmethod
    def of_text(cls, text: str, name: str, given: Mapping[str, Any], credentials: Iterable[str] = ()) -> "Submission":
        """Builds a submission from a manifest that was stored in a revision or a saved plan."""
        return cls(load(text, name, is_stored=True), text, given, credentials=frozenset(credentials))


class ReadConfig(NamedTuple):
    """A config with its ops files and variables applied, and the variables that were given or generated for it."""

    loaded: Loaded
    evaluated: Evaluated


def read_manifest(
    manifest: Document | Submission, sources: Sources, cloud_config: Document | None, reads_files: bool
) -> Submission:
    """Reads a manifest, unless a server's client has done so."""
    if isinstance(manifest, Submission):
        return manifest
    loaded = load_document(manifest, "manifest", reads_files)
    filled_later = {*FILLED_LATER, *_declared(loaded.document, sources)}
    evaluated = evaluate(loaded.document, sources, skip_nested=True, filled_later=filled_later)
    if not isinstance(evaluated.document, Mapping):
        cause = f"a manifest must be a mapping of keys to values, but this is {kind_of(evaluated.document)}"
        at = Location(str(loaded.path)) if loaded.path else None
        raise DirectorError(Code.ValidationInvalidType, cause, "check that this is the right file", at)
    folder = _folder_of(loaded, reads_files)
    document = with_nested_inline(evaluated.document, folder, loaded.path)
    config = None
    if cloud_config is not None:
        config = read_config(cloud_config, "cloud config", Sources(values=evaluated.given), reads_files)[0]
    is_untouched = document is evaluated.document and not (sources.ops_files or sources.path or evaluated.given)
    text = loaded.text if is_untouched and loaded.text is not None else _text_of(document, loaded)
    return Submission(
        document, text, evaluated.given, str(folder) if folder else None, config, evaluated.save, evaluated.credentials
    )


def read_config(config: Document | ReadConfig, what: str, sources: Sources, reads_files: bool) -> ReadConfig:
    """Reads a config, unless a server's client has done so."""
    if isinstance(config, ReadConfig):
        return config
    loaded = load_document(config, what, reads_files)
    evaluated = evaluate(loaded.document, sources, filled_later=_declared(loaded.document, sources))
    if what == "runtime config" and (folder := _folder_of(loaded, reads_files)):
        anchor_releases(evaluated.document, folder)
    return ReadConfig(
        replace(loaded, document=evaluated.document, text=_text_of(evaluated.document, loaded)), evaluated
    )


def _folder_of(loaded: Loaded, reads_files: bool) -> Path | None:
    return loaded.folder or (Path.cwd() if reads_files else None)


def _declared(document: Any, sources: Sources) -> set[str]:
    """Returns the variables that a document declares. The director generates them, so --var-errs accepts them."""
    names = (entry.get("name") for entry in declared_entries(document)) if sources.var_errs else ()
    return {name for name in names if isinstance(name, str)}


def _text_of(document: Any, loaded: Loaded) -> str:
    """Returns a document's YAML as it was written, comments and anchors included, unless something changed it."""
    text = dump(document)
    return loaded.text if loaded.text is not None and dump(loaded.document) == text else text

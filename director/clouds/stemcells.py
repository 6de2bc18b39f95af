"""The uploaded copies of stemcells, on any cloud. Where there are several CPIs, each has its own."""

import re
from collections.abc import Sequence
from dataclasses import replace

from director.clouds.base import BUILT_IN_STEMCELL
from director.clouds.cpi_configs import configured_names, present_names, refuse_unknown_cpis
from director.clouds.drivers import traits_of
from director.workspace import Workspace
from models.artifacts import UploadedStemcell
from models.store import Store
from planners.bosh_errors import BoshError
from planners.codes import Code
from planners.deployments.prerequisites import needed_stemcells
from planners.domain.catalog import Stemcell
from planners.domain.plan import Plan
from planners.errors import DirectorError
from planners.manifests.sources import StemcellRef

_UBUNTU = re.compile(r"ubuntu(-[a-z]+)?")


def stemcell_copies(store: Store) -> dict[tuple[Stemcell, str | None], UploadedStemcell]:
    """Indexes the uploaded copies by stemcell and by every name that their CPI has or had.

    A copy that was uploaded under that very name wins.
    """
    present, copies = present_names(store), store.artifacts.stemcells()
    return {
        (copy.stemcell, name): copy
        for copy in copies
        for name in (*present, *present.values())
        if present.get(name, name) == present.get(copy.cpi, copy.cpi)
    } | {(copy.stemcell, copy.cpi): copy for copy in copies}


def put_copy(store: Store, new: UploadedStemcell) -> None:
    """Stores a copy of a stemcell, in place of those that its CPI has under any of its names."""
    present = present_names(store)
    with store.database.writing():
        for old in store.artifacts.stemcells():
            if str(old.stemcell) == str(new.stemcell) and present.get(old.cpi, old.cpi) == new.cpi:
                store.artifacts.remove_stemcell(old)
        store.artifacts.add_stemcell(new)


def note_takers(store: Store, stemcell: Stemcell, takers: Sequence[str | None]) -> None:
    """Remembers which CPIs are not among those that take a stemcell, so that it is not sent again for their sake."""
    declined_by = tuple(name for name in configured_names(store) if name not in takers)
    with store.database.writing():
        for copy in store.artifacts.stemcells():
            if copy.stemcell == stemcell:
                store.artifacts.add_stemcell(replace(copy, declined_by=declined_by))


def is_needed(workspace: Workspace, name: str, version: str) -> bool:
    """Whether some CPI has neither a copy of a stemcell nor declined it."""
    store, served = workspace.store, set[str | None]()
    for (stemcell, cpi), copy in stemcell_copies(store).items():
        if (stemcell.name, stemcell.version) == (name, version):
            served.update((cpi, *copy.declined_by))
    return not served.issuperset(configured_names(store) or [None])


def stand_in(workspace: Workspace, ref: StemcellRef) -> Stemcell | None:
    """The container cloud's built-in image, under the OS of an Ubuntu stemcell that it is to replace.

    With that OS, addons choose the instances that they would choose on the real stemcell. With the image's name as its
    version, packages that are compiled on it are never taken for those of the real stemcell.
    """
    if (image_name := traits_of(workspace).stand_in_image) is None:
        return None
    if ubuntu := _UBUNTU.search(ref.name or ref.os or ""):
        return Stemcell(BUILT_IN_STEMCELL.name, ubuntu[0], image_name())
    asks_for_built_in = ref.name == BUILT_IN_STEMCELL.name if ref.name else ref.os == BUILT_IN_STEMCELL.os
    return replace(BUILT_IN_STEMCELL, version=image_name()) if asks_for_built_in else None


def refuse_missing_stemcells(workspace: Workspace, plan: Plan) -> None:
    """Raises an error if the plan needs a CPI that is gone, or a stemcell that the right CPI does not have.

    If that came to light only when the VM was due, an instance would be left with its old VM deleted.
    """
    if traits_of(workspace).has_default_stemcell:
        return
    store = workspace.store
    if not plan.request.force:
        refuse_unknown_cpis(store, plan)
    uploaded = stemcell_copies(store)
    for user, stemcell, cpi in needed_stemcells(plan):
        if (stemcell, cpi) not in uploaded:
            whose = f"the CPI {cpi!r}" if cpi else "the director's own CPI"
            needs_a_name = cpi is None and store.configs.current("cpi")
            raise DirectorError(
                Code.StemcellNotFound,
                f"{user} needs stemcell {stemcell}, which has not been uploaded to {whose}",
                "give its zone a 'cpi' in the cloud config" if needs_a_name else "run 'director upload-stemcell' again",
                in_bosh=BoshError.STEMCELL_NOT_UPLOADED.of(
                    name=stemcell.name, version=stemcell.version, cpi=f"cpi {cpi}" if cpi else "default cpi"
                ),
            )


def available_stemcells(workspace: Workspace) -> list[UploadedStemcell]:
    if not traits_of(workspace).has_default_stemcell:
        return workspace.store.artifacts.stemcells()
    built_in = stand_in(workspace, StemcellRef("", BUILT_IN_STEMCELL.name, None, "latest")) or BUILT_IN_STEMCELL
    return [*workspace.store.artifacts.stemcells(), UploadedStemcell(built_in, built_in.name)]

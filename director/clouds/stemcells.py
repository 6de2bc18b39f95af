"""The uploaded copies of stemcells, on any cloud. Where there are several CPIs, each has its own."""

from director.clouds.cpi_configs import present_names
from director.workspace import Workspace
from models.artifacts import UploadedStemcell
from models.store import Store
from planners.catalog import Stemcell
from planners.codes import Code
from planners.errors import DirectorError
from planners.plan import Plan
from planners.prerequisites import needed_stemcells


def stemcell_copies(store: Store) -> dict[tuple[Stemcell, str | None], UploadedStemcell]:
    """Each under every name that its CPI has or had. A copy that was uploaded under that very name wins."""
    present, copies = present_names(store), store.artifacts.stemcells()
    return {
        (copy.stemcell, name): copy
        for copy in copies
        for name in (*present, *present.values())
        if present.get(name, name) == present.get(copy.cpi, copy.cpi)
    } | {(copy.stemcell, copy.cpi): copy for copy in copies}


def put_copy(store: Store, new: UploadedStemcell) -> None:
    """In place of those that its CPI has, under any of its names."""
    present = present_names(store)
    with store.database.writing():
        for old in store.artifacts.stemcells():
            if str(old.stemcell) == str(new.stemcell) and present.get(old.cpi, old.cpi) == new.cpi:
                store.artifacts.remove_stemcell(old)
        store.artifacts.add_stemcell(new)


def refuse_missing_stemcells(workspace: Workspace, plan: Plan) -> None:
    """Found only when its VM is due, a missing copy would leave an instance with its old VM deleted."""
    if workspace.has_built_in_cloud:
        return
    store = workspace.store
    uploaded = stemcell_copies(store)
    for user, stemcell, cpi in needed_stemcells(plan):
        if (stemcell, cpi) not in uploaded:
            whose = f"the CPI {cpi!r}" if cpi else "the director's own CPI"
            needs_a_name = cpi is None and store.configs.current("cpi")
            raise DirectorError(
                Code.StemcellNotFound,
                f"{user} needs stemcell {stemcell}, which has not been uploaded to {whose}",
                "give its zone a 'cpi' in the cloud config" if needs_a_name else "run 'director upload-stemcell' again",
            )

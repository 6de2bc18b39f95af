"""A stemcell whose image the cloud fails to delete."""

import pytest

from director import DirectorError
from director.clouds.base import CpiError
from director.clouds.sim.cpi import CPI_METHODS
from models.artifacts import UploadedStemcell
from planners.domain.catalog import Stemcell
from tests.support.sim_director import SimDirector


def failing(tmp_path, monkeypatch, message):
    def delete_stemcell(cpi, cid):
        raise CpiError("CloudError", message)

    monkeypatch.setitem(CPI_METHODS, "delete_stemcell", delete_stemcell)
    monkeypatch.setattr("director.clouds.client._FIRST_PAUSE_SECONDS", 0)
    director = SimDirector(tmp_path).director
    director._workspace.store.artifacts.add_stemcell(UploadedStemcell(Stemcell("old", "linux", "1"), "ami-1 light"))
    return director


def test_an_image_that_is_gone_holds_up_no_clean_up(tmp_path, monkeypatch):
    director = failing(tmp_path, monkeypatch, "could not find AMI 'ami-1'")
    director.clean_up(all=True)
    assert [stemcell.name for stemcell in director.stemcells()] == ["built-in"]


def test_after_any_other_error_the_record_goes_only_by_force(tmp_path, monkeypatch):
    director = failing(tmp_path, monkeypatch, "credentials not found")
    with pytest.raises(DirectorError, match="delete-stemcell old/1 --force"):
        director.clean_up(all=True)
    director.delete_stemcell("old", "1", force=True)
    assert [stemcell.name for stemcell in director.stemcells()] == ["built-in"]

from unittest.mock import patch

import pytest

from director import Options
from director.server import accounts
from director.server.queue import TaskQueue
from director.server.task_types.deployments import DeleteDeployment
from director.signals.handles import SIGNALS, is_signed, wait_handle
from director.workspace import Workspace
from models.copying import undecryptable_tables
from models.encryption import Cipher
from planners import DirectorError
from tests.support.sim_director import group, manifest
from tests.support.stacks import Stack

SECRETS = manifest(group("web", properties={"greeting": "((pin))"}), variables=[{"name": "pin", "type": "password"}])


def keys_of(director):
    return director._workspace.folder.read_keys()


def test_only_the_new_key_opens_the_state_and_nothing_else_changes(sim):
    sim.director.update_settings({"name": "prod"})
    sim.director.update_config("runtime", {"tags": {"a": "b"}})
    sim.director.deploy(SECRETS)
    before, running = sim.director.variables("demo"), sim.another()
    running.deployments()

    sim.director.replace_key()

    old, new = keys_of(sim.director)
    store = sim.director._workspace.store
    assert undecryptable_tables(store.database, Cipher([new])) == []
    assert set(undecryptable_tables(store.database, Cipher([old]))) >= {"config", "deployment", "revision", "variable"}
    for name in ("key_check", "director_settings"):
        assert Cipher([new]).open_plain(bytes.fromhex(store.settings()[name]))
    for director in (running, sim.another()):
        with director:
            assert (director.variables("demo"), director.settings()["name"]) == (before, "prod")
            assert director.plan(SECRETS).is_empty


def test_a_process_that_has_had_nothing_to_decrypt_still_takes_up_the_new_key(sim):
    workspace = Workspace(sim.state, sim.database, None, Options())
    queue, store = TaskQueue(workspace), workspace.store

    def is_all_under_the_new_key():
        return not undecryptable_tables(store.database, Cipher(keys_of(sim.director)[-1:]))

    with sim.another() as running:
        running.deployments()
        sim.director.replace_key()
        running.update_config("runtime", {"tags": {"a": "b"}})
    assert is_all_under_the_new_key()

    assert wait_handle(workspace, "demo", "ready") == wait_handle(sim.director._workspace, "demo", "ready")

    sim.director.replace_key()
    queue.submit(DeleteDeployment(deployment="demo"), "ada")
    assert is_all_under_the_new_key()
    workspace.close()


def test_a_saved_plan_and_an_earlier_backup_still_work(sim, tmp_path):
    sim.director.plan(SECRETS, out=tmp_path / "saved")
    sim.director.replace_key()
    sim.director.apply(tmp_path / "saved")
    sim.director.backup(tmp_path / "backup")

    with type(sim.director)(tmp_path / "restored") as restored:
        restored.restore(tmp_path / "backup")
        assert restored.variables("demo") == sim.director.variables("demo")


def test_a_replacement_that_is_cut_short_loses_nothing(sim):
    sim.director.deploy(SECRETS)
    with (
        patch("director.operations.credentials.state_key.record_event", side_effect=KeyboardInterrupt),
        pytest.raises(KeyboardInterrupt),
    ):
        sim.director.replace_key()

    with sim.another() as director:
        assert director.plan(SECRETS).is_empty
        director.replace_key()
        assert undecryptable_tables(director._workspace.store.database, Cipher(keys_of(director)[-1:])) == []


def test_it_waits_for_no_task_and_changes_nothing_then(sim):
    sim.director.deploy(SECRETS)
    sim.director._workspace.store.tasks.add("create deployment", "demo", "ada")

    with pytest.raises(DirectorError, match="has not ended"):
        sim.director.replace_key()
    assert len(keys_of(sim.director)) == 1


@pytest.mark.slow
def test_the_admins_generated_password_changes_with_it(sim):
    store = sim.director._workspace.begin()
    accounts.ensure_admin(store)
    before = accounts.admin_password(store)

    sim.director.replace_key()

    assert accounts.admin_password(store) != before


def test_an_old_signal_url_works_until_its_deployment_is_deployed_again(tmp_path):
    stack, condition = Stack(tmp_path), {"name": "ready", "timeout": 60, "count": "all", "depends_on": ["none"]}
    waiting = manifest(group("none", 0), wait_conditions=[condition])
    workspace = Workspace(stack.state, None, None, Options())

    def works(url):
        return is_signed(workspace, (SIGNALS, "demo", "ready"), url.rpartition("=")[2])

    with stack.director as director:
        director.deploy(waiting)
        old = stack.condition().url

        assert director.replace_key() == ["demo"]
        assert (works(old), works(stack.condition().url), works(old[:-1])) == (True, True, False)

        director.deploy(waiting)
        assert (works(old), works(stack.condition().url)) == (False, True)
    workspace.close()

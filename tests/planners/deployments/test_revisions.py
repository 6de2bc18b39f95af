"""Which revision is in force, which a rollback goes to, and what `clean-up` keeps."""

import pytest

from planners import DirectorError
from planners.deployments.history import Artifact, Revision, RevisionStatus, in_force, still_needed, surplus, to_restore


def history(text):
    """A letter stands for an attempt's inputs. `!` marks a failure, `<` a rollback, and `-` is a deletion."""
    revisions = []
    for number, word in enumerate(text.split(), 1):
        verb = "delete" if word == "-" else "rollback" if "<" in word else "deploy"
        status = RevisionStatus.FAILED if "!" in word else RevisionStatus.SUCCEEDED
        revisions.append(Revision("d", number, verb, status, 0, 0, number, word.strip("!<")))
    return revisions


@pytest.mark.parametrize(("text", "number"), [("a b", 2), ("a b!", 1), ("a! b!", 2), ("a - b!", 3), ("a -", None)])
def test_the_last_success_since_a_deletion_is_in_force(text, number):
    revision = in_force(history(text))
    assert (revision and revision.number) == number


@pytest.mark.parametrize(("text", "number"), [("a b", 1), ("a b b", 1), ("a b c!", 2), ("a b <a!", 1), ("a b -", 2)])
def test_a_rollback_undoes_the_last_change(text, number):
    assert to_restore(history(text), None, half_deleted=False).number == number


def test_a_rollback_of_a_half_deleted_deployment_goes_to_its_last_success():
    assert to_restore(history("a b"), None, half_deleted=True).number == 2


@pytest.mark.parametrize(("text", "number"), [("a", None), ("a a", None), ("a!", None), ("a b", 3), ("a - b", 2)])
def test_a_rollback_with_nothing_to_go_back_to_is_refused(text, number):
    with pytest.raises(DirectorError) as raised:
        to_restore(history(text), number, half_deleted=False)
    assert raised.value.name == "RevisionNotFound"


@pytest.mark.parametrize(("for_rollback", "digests"), [(False, "cd"), (True, "bcd")])
def test_the_last_success_and_all_later_attempts_are_still_needed(for_rollback, digests):
    assert {revision.digest for revision in still_needed(history("a b c c d!"), for_rollback)} == set(digests)


@pytest.mark.parametrize(("everything", "deleted"), [(False, ["app/1"]), (True, ["app/4", "app/2", "app/1", "db/1"])])
def test_clean_up_keeps_what_is_in_use_and_two_spare_versions_of_each_name(everything, deleted):
    stored = [*(Artifact("app", v, ("d",) if v == "3" else ()) for v in "4321"), Artifact("db", "1", ())]
    assert [f"{a.name}/{a.version}" for a in surplus(stored, everything)] == deleted

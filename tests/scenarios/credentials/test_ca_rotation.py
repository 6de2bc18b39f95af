"""A CA is rotated while real TLS handshakes between all instances are tried after every step."""

from datetime import UTC, datetime, timedelta

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec

from director import DirectorError, Operator, Sources
from director.credentials.certificates import Identity, Subject, make_ca
from tests.support.mutual_tls import ca, cluster, guests, leaf, peers, sharing
from tests.support.sim_director import manifest

CHAIN = [ca("root"), ca("middle", "root"), leaf("near", "root"), leaf("far", "middle")]


def refusal(action, *arguments, **keywords):
    with pytest.raises(DirectorError) as caught:
        action(*arguments, **keywords)
    return str(caught.value)


def fail_in(estate, phase, instance="members/1"):
    """Runs the phases before `phase`, and then that one until it fails at an instance."""
    for _ in range(("trust", "reissue", "drop").index(phase)):
        estate.director.rotate("demo", "ca", one_phase=True)
    estate.sim.configure(fail=[{"method": "start", "instance": instance, "times": 1}])
    with pytest.raises(DirectorError) as caught:
        estate.director.rotate("demo", "ca")
    estate.sim.configure()
    return caught.value


def test_a_ca_goes_through_three_plans_and_leaves_nothing_to_deploy(estate):
    document = cluster(features={"converge_variables": True})
    estate.director.deploy(document)
    before = estate.running()

    done = estate.director.rotate("demo", "ca")

    estate.assert_replaced(before)
    assert done.next_phase is None
    assert [revision.verb for revision in estate.director.history("demo")] == ["deploy", "rotate", "rotate", "rotate"]
    assert [task.description for task in estate.director.tasks("demo")][:3] == [
        "rotate ca (drop)",
        "rotate ca (reissue)",
        "rotate ca (trust)",
    ]
    assert estate.plans[1].warnings == ("this is phase 1 of 3 (trust both CAs) of the rotation of 'ca'",)
    assert {(each.name, each.action) for each in estate.plans[2].variables} == {
        (name, "regenerate") for name in ("ca", "member", "client")
    }
    again = estate.director.plan(document)
    assert (again.is_empty, again.warnings) == (True, ())


def test_the_intermediates_below_a_root_are_replaced_with_it_however_they_are_referred_to(estate):
    groups = [
        peers("a", "((root.certificate))", "far", chain="((far.ca))"),
        peers("b", "((root.ca))", "far", chain="((middle.certificate))"),
        peers("c", "((middle.ca))", "near"),
        peers("d", "((near.ca))((far.ca))", "near"),
    ]
    estate.director.deploy(manifest(*groups, variables=CHAIN))
    before = estate.running()

    estate.director.rotate("demo", "root")

    estate.assert_replaced(before)


def test_an_intermediate_is_rotated_without_its_root(estate):
    groups = peers("a", "((far.ca))", "far", 2), peers("b", "((middle.certificate))", "far")
    estate.director.deploy(manifest(*groups, variables=CHAIN))
    before, values = estate.running(), estate.director.variables("demo")

    estate.director.rotate("demo", "middle", one_phase=True)
    assert "is in one chain with 'middle'" in refusal(estate.director.rotate, "demo", "root")
    estate.director.rotate("demo", "middle")

    estate.assert_replaced(before)
    assert {name for name, value in estate.director.variables("demo").items() if value != values[name]} == {
        "middle",
        "far",
    }


def test_a_self_signed_certificate_goes_through_the_phases_too(estate):
    own = {"name": "own", "type": "certificate", "options": {"self_sign": True, "common_name": "own"}}
    estate.director.deploy(manifest(peers("a", "((own.ca))", "own", 2), variables=[own]))
    before = estate.running()

    assert len(estate.director.rotate("demo", "own").results) == 3

    estate.assert_replaced(before)


def test_other_deployments_follow_by_absolute_names_and_through_links(estate):
    director = estate.director
    core = sharing(peers("core", "((/root.certificate))", "tls"))
    director.deploy(manifest(core, name="z-core", variables=[ca("/root"), leaf("tls", "/root")]))
    own = [ca("middle", "/root"), leaf("tls", "middle")]
    director.deploy(manifest(peers("app", "((middle.ca))", "tls", chain="((tls.ca))"), name="app", variables=own))
    director.deploy(manifest(guests("z-core"), name="a-guest"))
    apart = director.deploy(manifest(name="apart", variables=[ca("own")]))
    before = estate.running()

    done = director.rotate("app", "/root")

    estate.assert_replaced(before)
    assert [each.plan.deployment for each in done.results] == ["z-core", "a-guest", "app"] * 3
    assert [revision.task for revision in director.history("apart")] == [apart.task]


def test_a_nested_deployment_follows_its_parents_ca(estate, tmp_path):
    (tmp_path / "child.yml").write_text(yaml.safe_dump(manifest(peers("inner", "((tls.ca))", "tls"))))
    entry = {"name": "child", "manifest": str(tmp_path / "child.yml"), "vars": {"tls": "((client))"}}
    estate.director.deploy(cluster(deployments=[entry]))
    before = estate.running()

    assert "gets the value of 'tls' from 'demo'" in refusal(estate.director.rotate, "demo-child", "tls")
    estate.director.rotate("demo", "ca")
    estate.director.recreate("demo-child")

    estate.assert_replaced(before)


@pytest.mark.parametrize(
    ("phase", "meanwhile"),
    [("trust", "deploy"), ("reissue", "deploy"), ("reissue", "rollback"), ("reissue", "repair"), ("drop", "recreate")],
)
def test_a_rotation_that_failed_goes_on_whatever_has_happened_since(estate, phase, meanwhile):
    director, features = estate.director, {"converge_variables": True}
    director.deploy(cluster(features=features))
    before = estate.running()

    assert "rotate ca' to finish it" in fail_in(estate, phase).warnings[0]
    if meanwhile == "deploy":
        late = peers("late", "((middle.ca))", "late", chain="((late.ca))")
        grown = cluster(late, variables=[ca("middle", "ca"), leaf("late", "middle")], features=features)
        assert "the rotation of 'ca' is in phase" in director.deploy(grown).plan.warnings[0]
        assert director.plan(grown).is_empty
    elif meanwhile == "recreate":
        director.recreate("demo")
    elif meanwhile == "rollback":
        director.rollback("demo", to=1)
    elif meanwhile == "repair":
        director.delete_vm(director.instances("demo")[0].vm_cid)
        director.recreate("demo", director.instances("demo")[0].name, converge=False)
    director.rotate("demo", "ca")

    estate.assert_replaced(before)


def test_a_phase_that_fails_is_rolled_back_if_the_manifest_says_so(estate):
    estate.director.deploy(cluster(update={"on_failure": "rollback"}))
    before = estate.running()

    fail_in(estate, "trust")
    assert estate.running() == before
    estate.director.rotate("demo", "ca")

    estate.assert_replaced(before)


def test_a_rotation_can_be_aborted_only_in_its_first_phase(estate):
    estate.director.deploy(cluster())
    before, values = estate.running(), estate.director.variables("demo")
    assert "nothing to abort" in refusal(estate.director.rotate, "demo", "ca", abort=True)

    fail_in(estate, "trust")
    estate.director.rotate("demo", "ca", abort=True)

    assert (estate.running(), estate.director.variables("demo"), estate.distrust) == (before, values, set())
    assert estate.director.plan(cluster()).is_empty
    fail_in(estate, "reissue")
    assert "can no longer be aborted" in refusal(estate.director.rotate, "demo", "ca", abort=True)
    assert "cannot be restored" in refusal(estate.director.rollback, "demo", to=1, restore_variables=True)
    assert "takes part in the unfinished rotation" in refusal(estate.director.delete_variable, "demo", "member")


@pytest.mark.parametrize("way_back", ["deploy", "rollback"])
def test_a_certificate_that_was_undeclared_during_the_rotation_is_issued_again(estate, way_back):
    more = peers("more", "((middle.ca))", "more", chain="((more.ca))")
    larger = cluster(more, variables=[ca("middle", "ca"), leaf("more", "middle")])
    estate.director.deploy(larger)
    before = estate.running()
    estate.director.deploy(cluster())
    estate.director.rotate("demo", "ca")

    estate.director.deploy(larger) if way_back == "deploy" else estate.director.rollback("demo", to=1)

    assert "demo/more/0" in estate.running()
    estate.assert_replaced(before)


def test_an_ignored_instance_holds_the_rotation_back(estate):
    estate.director.deploy(cluster())
    before = estate.running()
    estate.director.ignore("demo", "members/1")
    assert "the ignored instance members/1" in refusal(estate.director.rotate, "demo", "ca")
    assert len(estate.director.history("demo")) == 1

    estate.director.unignore("demo", "members/1")
    estate.director.rotate("demo", "ca", one_phase=True)
    estate.director.ignore("demo", "members/1")
    assert "cannot finish phase 2 of 3" in refusal(estate.director.rotate, "demo", "ca")
    estate.director.unignore("demo", "members/1")
    estate.director.rotate("demo", "ca")

    estate.assert_replaced(before)


def test_a_stopped_instance_starts_only_with_the_new_certificates(estate):
    estate.director.deploy(cluster())
    before = estate.running()
    estate.director.stop("demo", "members/1")

    estate.director.rotate("demo", "ca")

    assert "leave out --no-converge" in refusal(estate.director.start, "demo", "members/1", converge=False)
    estate.director.start("demo", "members/1")
    assert len(estate.running()) == 3
    estate.assert_replaced(before)


@pytest.mark.parametrize("phases", [2, 3])
def test_a_repair_passes_over_an_instance_whose_start_after_a_rotation_did_not_get_far(estate, phases):
    director = estate.director
    director.deploy(cluster())
    before = estate.running()
    director.stop("demo", "members/1", hard=True)
    for _ in range(phases):
        director.rotate("demo", "ca", one_phase=True)
    estate.sim.configure(fail=[{"method": "create_vm"}])
    refusal(director.start, "demo", "members/1")
    estate.sim.configure()
    estate.sim.cloud.lose_vm(estate.sim.instances()["client/0"].vm_cid)

    assert "run 'director -d demo start members/1 --fix'" in refusal(director.cloud_check, "demo", auto=True)

    assert set(estate.running()) == {"demo/members/0", "demo/client/0"}
    assert [finding.instance for finding in director.cloud_check("demo", report=True)] == ["members/1"]
    director.start("demo", "members/1", fix=True)
    if phases < 3:
        director.rotate("demo", "ca")
    assert len(estate.running()) == 3
    estate.assert_replaced(before)


def test_an_old_ca_that_was_brought_back_on_purpose_hinders_no_start(estate):
    director = estate.director
    director.deploy(cluster())
    before = estate.running()
    director.rotate("demo", "ca")
    director.rollback("demo", to=1, restore_variables=True)
    director.delete_vm(estate.sim.instances()["client/0"].vm_cid)
    director.stop("demo", "members/1", converge=False)

    director.cloud_check("demo", auto=True)
    director.start("demo", "members/1", converge=False)

    assert estate.running() == before


def test_a_copy_of_the_ca_is_named_and_can_be_kept_in_step_by_hand(estate):
    director = estate.director

    def paste():
        values = Sources(values={"tls": director.variables("demo")["client"]})
        director.deploy(manifest(peers("far", "((tls.ca))", "tls"), name="other"), sources=values)

    director.deploy(cluster())
    paste()
    before = estate.running()
    assert "in 'other', the given variable 'tls' has" in refusal(director.rotate, "demo", "ca")

    for _ in range(3):
        assert "in 'other', the given variable 'tls' has" in refusal(director.rotate, "demo", "ca", one_phase=True)
        paste()
    director.rotate("demo", "ca")

    estate.assert_replaced(before)
    assert director.variables("demo")["ca"]["certificate"].count("BEGIN") == 1


def test_the_ca_of_a_vars_store_is_rotated_once_it_has_been_imported(estate, tmp_path):
    store, document = tmp_path / "creds.yml", cluster(features={"converge_variables": True})
    for variable in document["variables"]:
        variable["options"]["key_length"] = 2048
    estate.director.deploy(document, sources=Sources(vars_store=store))
    before = estate.running()
    assert "import-variables" in refusal(estate.director.rotate, "demo", "ca")

    estate.director.set_variables("demo", yaml.safe_load(store.read_text()))
    assert not estate.director.deploy(document).plan.changes
    assert estate.director.plan(document).is_empty
    estate.director.rotate("demo", "ca")

    estate.assert_replaced(before)


def test_a_rotation_does_not_undo_half_of_a_failed_deploy(estate):
    estate.director.deploy(cluster())
    estate.sim.configure(fail=[{"method": "start", "instance": "more/0"}])
    refusal(estate.director.deploy, cluster(peers("more", "((ca.ca))", "client")))

    assert "the last deploy of 'demo' did not finish" in refusal(estate.director.rotate, "demo", "ca")


def test_a_deploy_that_was_planned_before_a_whole_rotation_is_planned_again(estate):
    core = peers("core", "((/root.ca))", "tls")
    estate.director.deploy(manifest(core, name="core", variables=[ca("/root"), leaf("tls", "/root")]))
    before, asked = estate.running(), []

    def rotate_first(plan):
        asked.append(plan)
        return len(asked) > 1 or bool(estate.director.rotate("core", "/root"))

    with estate.sim.another(Operator(confirm=rotate_first)) as slow:
        slow.deploy(manifest(core, name="late", variables=[leaf("tls", "/root")]))

    assert len(asked) == 2
    estate.assert_replaced(before)


def test_a_preview_and_a_declined_plan_change_nothing(estate):
    estate.director.deploy(cluster())

    assert len(estate.director.plan_rotation("demo", "ca").changes) == 3
    with estate.sim.another(Operator(confirm=lambda plan: False)) as declining:
        assert "nothing was changed" in refusal(declining.rotate, "demo", "ca")

    again = estate.director.plan(cluster())
    assert (again.is_empty, again.warnings, len(estate.director.history("demo"))) == (True, (), 1)


def test_a_leaf_can_be_rotated_in_the_middle(estate):
    document = cluster(features={"converge_variables": True})
    estate.director.deploy(document)
    before = estate.running()
    estate.director.rotate("demo", "ca", one_phase=True)

    assert len(estate.director.rotate("demo", "member").results[0].plan.changes) == 2

    assert estate.director.plan(document).is_empty
    estate.director.rotate("demo", "ca")
    estate.assert_replaced(before)


def test_a_plan_that_is_saved_in_the_middle_applies_unless_it_adds_a_ca(estate, tmp_path):
    estate.director.deploy(cluster())
    before, file = estate.running(), tmp_path / "saved"
    estate.director.plan(cluster(), out=file)
    estate.director.rotate("demo", "ca", one_phase=True)
    assert "the state has moved" in refusal(estate.director.apply, file)

    assert "cannot be saved" in refusal(estate.director.plan, cluster(variables=[ca("middle", "ca")]), out=file)
    estate.director.plan(cluster(peers("late", "((late.ca))", "late"), variables=[leaf("late", "ca")]), out=file)
    estate.director.apply(file)
    estate.director.rotate("demo", "ca")

    estate.assert_replaced(before)


def test_the_variables_of_a_runtime_config_are_rotated_once_for_all_deployments(estate):
    estate.director.update_config("runtime", {"variables": [ca("/root"), leaf("/tls", "/root")]})
    for name in ("one", "two"):
        estate.director.deploy(manifest(peers("a", "((/tls.ca))", "/tls"), name=name))
    before = estate.running()

    estate.director.rotate("two", "/root")

    estate.assert_replaced(before)
    assert estate.director.variables("one") == estate.director.variables("two")


def test_a_nested_deployments_own_ca_is_rotated_through_its_parent_and_can_be_ended_after_a_deletion(estate):
    child = manifest(peers("a", "((tls.ca))", "tls"), variables=[ca("ca"), leaf("tls", "ca")])
    estate.director.deploy(manifest(deployments=[{"name": "child", "manifest": child}]))
    before = estate.running()

    estate.director.rotate("demo-child", "ca")
    estate.director.recreate("demo")

    estate.assert_replaced(before)
    estate.director.rotate("demo-child", "ca", one_phase=True)
    estate.director.delete_deployment("demo")
    assert estate.director.rotate("demo-child", "ca").results == ()
    assert "there is no deployment" in refusal(estate.director.rotate, "demo-child", "ca")


def without_key_ids(name, issuer=None):
    """A certificate as older tools make it, which names its issuer only by subject."""
    key, subject = (
        ec.generate_private_key(ec.SECP256R1()),
        x509.Name.from_rfc4514_string(f"CN={name},O=Cloud Foundry,C=US"),
    )
    start = datetime.now(UTC) - timedelta(days=1)
    builder = x509.CertificateBuilder(
        issuer.certificate.subject if issuer else subject, subject, key.public_key(), 7, start, start + timedelta(99)
    ).add_extension(x509.BasicConstraints(issuer is None, None), critical=True)
    return Identity(builder.sign(issuer.key if issuer else key, hashes.SHA256()), key)


@pytest.mark.parametrize("root", [without_key_ids("ca"), make_ca(Subject("ca"))], ids=["old CA", "old leaves"])
def test_the_successor_gets_another_subject_if_key_ids_cannot_tell_the_two_apart(estate, root):
    identities = {"ca": root, **{name: without_key_ids(name, root) for name in ("member", "client")}}
    values = {
        name: {"ca": root.certificate_pem, "certificate": each.certificate_pem, "private_key": each.private_key_pem}
        for name, each in identities.items()
    }
    estate.director.set_variables("demo", values)
    estate.director.deploy(cluster())
    before = estate.running()

    estate.director.rotate("demo", "ca")

    estate.assert_replaced(before)

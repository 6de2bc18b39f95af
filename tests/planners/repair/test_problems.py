"""Reports become problems, and problems and answers become a request."""

from dataclasses import replace

import pytest

from planners.domain.request import Damage
from planners.repair.disks import DiskReport, judge_disk
from planners.repair.problems import Report, problems_of
from planners.repair.resolutions import Resolution, automatic, repair_request, resolve
from tests.support.binding import group
from tests.support.planning import deployed

STORED = deployed(group(persistent_disk=10)).deployments["d"]
[INSTANCE] = STORED.instances
CID = INSTANCE.disk.cid
HEALTHY = Report(has_vm=True, agent_state={"job_state": "running"}, mounted=[CID])


def problems(**seen):
    return problems_of(STORED.record, INSTANCE, replace(HEALTHY, **seen))


@pytest.mark.parametrize(
    ("seen", "faults"),
    [
        ({}, []),
        ({"agent_state": {"job_state": "starting"}}, []),
        ({"agent_state": {"job_state": "failing"}}, ["jobs_not_running"]),
        ({"agent_state": None, "mounted": []}, ["unresponsive_agent"]),
        ({"agent_state": None, "has_vm": False, "lost_disks": [CID]}, ["missing_disk", "missing_vm"]),
        ({"mounted": []}, ["mount_info_mismatch"]),
        ({"mounted": ["new"], "unknown": ["new"], "lost_disks": [CID]}, ["unknown_disk"]),
    ],
)
def test_a_report_becomes_problems(seen, faults):
    assert [finding.fault for finding in problems(**seen)] == faults


def test_a_vm_is_rebuilt_without_its_lost_disk_only_if_the_operator_gives_that_up():
    found = problems(agent_state=None, has_vm=False, lost_disks=[CID])
    answers = {"missing_disk": Resolution.DELETE_DISK_REFERENCE, "missing_vm": Resolution.RECREATE_VM_WITHOUT_WAIT}

    request = repair_request(resolve(found, lambda finding: answers[finding.fault]))

    assert (request.damage, request.unwatched) == ({INSTANCE.id: {Damage.DISK_LOST, Damage.VM_LOST}}, (INSTANCE.id,))
    assert repair_request(resolve(found, automatic)).damage == {}


@pytest.mark.parametrize(
    ("report", "doubts"),
    [
        (DiskReport(mounted=[CID], is_stopped=False), []),
        (DiskReport(attached=[CID]), []),
        (DiskReport(last=CID), []),
        (DiskReport(), ["unconfirmed_disk"]),
        (DiskReport(last="new"), ["later_disk"]),
        (DiskReport(mounted=[CID, "new"], others=["new"], is_stopped=False), ["unknown_disk"]),
    ],
)
def test_a_restored_disk_is_trusted_only_if_nothing_points_to_a_newer_one(report, doubts):
    check = judge_disk(replace(INSTANCE, has_unconfirmed_disk=True), report, str)

    assert (check.instance.disk.cid, check.instance.has_unconfirmed_disk) == (CID, bool(doubts))
    assert [finding.fault for finding in problems_of(STORED.record, check.instance, HEALTHY, check)] == doubts

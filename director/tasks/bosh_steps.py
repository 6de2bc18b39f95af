"""BOSH's names for the steps of tasks, which pipelines read in the output of the `bosh` CLI."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence

from director.progress import BoshStep
from planners.bosh_errors import instance_label
from planners.domain.catalog import Release, Stemcell
from planners.domain.change import Action, Change
from planners.domain.plan import Plan
from planners.domain.request import Verb
from planners.domain.specs import PackageRef
from planners.domain.state import DeploymentState, Instance
from planners.domain.task_graph import Build, Step, StepKind
from planners.repair.problems import Fault, Finding
from planners.repair.resolutions import Resolution
from planners.wording import counted

Key = tuple[str, str]
"""The name and fingerprint of a job or a package."""

PREPARING = (
    BoshStep("Preparing deployment", "Preparing deployment", 1, 2),
    BoshStep("Preparing deployment", "Rendering templates", 2, 2),
    BoshStep("Preparing package compilation", "Finding packages to compile"),
)
PACKING_LOGS = BoshStep("Fetching group of logs", "Packing log files together")

IGNORED_INSTANCES = "You have ignored instances. They will not be changed."
ERRAND_ON_SEVERAL = "Executing errand on multiple instances in parallel. To run it on one, name that with --instance."

RESOLUTIONS = {
    Resolution.IGNORE: "Skip for now",
    Resolution.REBOOT_VM: "Reboot VM",
    Resolution.RECREATE_VM_WITHOUT_WAIT: "Recreate VM without waiting for processes to start",
    Resolution.RECREATE_VM: "Recreate VM and wait for processes to start",
    Resolution.DELETE_VM: "Delete VM",
    Resolution.DELETE_VM_REFERENCE: (
        "Delete VM reference (forceful; may need to manually delete VM from the Cloud to avoid IP conflicts)"
    ),
    Resolution.REATTACH_DISK: "Reattach disk to instance",
    Resolution.ADOPT_DISK: "Make that disk the instance's store, and orphan the recorded one",
    Resolution.CONFIRM_DISK: "Go on with the recorded disk: the instance has had no other since the backup",
    Resolution.RESTART_JOBS: "Restart the jobs",
    Resolution.DELETE_DISK_REFERENCE: "Delete disk reference (DANGEROUS!)",
    Resolution.END_ERRAND: "Delete the errand's VM, and free its addresses",
}
"""What the menu of `bosh cck` says of each resolution. The order is BOSH's, since operators answer by number."""

_ALONE = (Verb.START, Verb.STOP, Verb.RESTART, Verb.RECREATE)
_PHASES = {
    "draining": "Stopping instance",
    "deleting_vm": "Deleting VM",
    "swapping": "Deleting VM",
    "creating_vm": "Creating VM",
    "applying": "Applying spec",
    "starting": "Starting instance",
}


def numbered(stage: str, tasks: Iterable[str]) -> list[BoshStep]:
    names = list(tasks)
    return [BoshStep(stage, name, index, len(names)) for index, name in enumerate(names, 1)]


def label_of(instance: Instance) -> str:
    return instance_label(instance.group, instance.id, instance.index)


class PlanSteps:
    """Names and numbers the steps of a plan as they begin. BOSH counts the instances of each group by themselves."""

    def __init__(self, plan: Plan) -> None:
        self._is_alone = not plan.request.converge and plan.request.verb in _ALONE
        self._outcomes = {part.deployment: part.outcome for part in plan.root.walk()}
        self._totals = Counter(map(self._stage_of, plan.graph.steps))
        self._begun: Counter[tuple[str, tuple[str, ...]] | None] = Counter()

    def begin(self, step: Step) -> BoshStep | None:
        """Returns BOSH's names for a step, or None if it has no such step."""
        if (stage := self._stage_of(step)) is None:
            return None
        self._begun[stage] += 1
        if isinstance(step.subject, Build):
            task = f"{step.subject.package.name}/{step.subject.package.fingerprint}"
        else:
            assert isinstance(step.subject, Change)
            task = label_of(step.subject.instance) + (" (canary)" if step.canary else "")
        return BoshStep(stage[0], task, self._begun[stage], self._totals[stage], stage[1])

    def phase(self, step: Step, state: str) -> BoshStep | None:
        """Returns the step that begins with a state of an update, if BOSH shows one: it does with `--no-converge`."""
        if self._is_alone and isinstance(step.subject, Change) and state in _PHASES:
            return BoshStep(f"Updating instance {label_of(step.subject.instance)}", _PHASES[state])
        return None

    def _stage_of(self, step: Step) -> tuple[str, tuple[str, ...]] | None:
        """Returns a step's stage and tags."""
        change = step.subject
        if step.kind is StepKind.COMPILE:
            return "Compiling packages", ()
        if step.kind is StepKind.CREATE_VM:
            return "Creating missing vms", ()
        if step.kind is not StepKind.UPDATE or not isinstance(change, Change):
            return None
        if change.action is not Action.DELETE:
            return "Updating instance", (change.group,)
        if (outcome := self._outcomes[step.deployment]) is None:
            return "Deleting instances", ()
        return "Deleting unneeded instances", (change.group,) if change.group in outcome.groups else ()


def downloading_packages(instance: Instance) -> BoshStep:
    return BoshStep("Downloading packages", label_of(instance))


def fetching_logs(instance: Instance) -> BoshStep:
    return BoshStep(f"Fetching logs for {label_of(instance)}", "Finding and packing log files")


def scan_results(state: DeploymentState, findings: Sequence[Finding]) -> list[BoshStep]:
    """Returns the steps in which BOSH sums up a scan of a deployment's VMs and disks."""
    faults = Counter(finding.fault for finding in findings if finding.deployment == state.name)
    lost = {finding.instance_id for finding in findings if finding.fault is Fault.MISSING_VM}
    unchecked = {finding.instance_id for finding in findings if finding.fault is Fault.UNCHECKED}
    checked = [instance for instance in state.instances if instance.id not in unchecked]
    expected = [instance for instance in checked if instance.vm or instance.id in lost]
    ignored = sum(instance.ignored for instance in expected)
    silent, missing = faults[Fault.UNRESPONSIVE_AGENT], faults[Fault.MISSING_VM]
    vms = f"{len(expected) - ignored - silent - missing} OK, {silent} unresponsive, {missing} missing, 0 unbound"
    count = sum(len(instance.disks) for instance in checked if not instance.ignored)
    gone, unmounted = faults[Fault.MISSING_DISK], faults[Fault.UNMOUNTED_DISK]
    disks = f"{count - gone - unmounted} OK, {gone} missing, 0 inactive, {unmounted} mount-info mismatch"
    return [
        *numbered(
            f"Scanning {len(expected)} VMs", ["Checking VM states", vms + f", {ignored} ignored" * bool(ignored)]
        ),
        *numbered(f"Scanning {count} persistent disks", ["Looking for inactive disks", disks]),
    ]


def problem_description(finding: Finding, instances: Mapping[str | None, Instance]) -> str:
    """Describes a problem as BOSH does, if it is of a kind that BOSH finds. `instances` are by id."""
    instance = instances.get(finding.instance_id)
    if instance and finding.fault in (Fault.MISSING_VM, Fault.UNRESPONSIVE_AGENT):
        vm = f"VM for '{label_of(instance)}'" + (f" with cloud ID '{finding.cid}'" if finding.cid else "")
        return f"{vm} missing." if finding.fault is Fault.MISSING_VM else f"{vm} is not responding."
    if instance and finding.fault is Fault.MISSING_DISK and (disk := instance.disk_named(finding.disk_name)):
        return f"Disk '{finding.cid}' ({instance.group}/{instance.id}, {disk.spec.size_mb}M) is missing"
    return str(finding)


def resolving(chosen: Mapping[Finding, Resolution], states: Iterable[DeploymentState]) -> list[BoshStep]:
    instances: dict[str | None, Instance] = {instance.id: instance for state in states for instance in state.instances}
    return numbered(
        "Applying problem resolutions",
        (f"{problem_description(f, instances)} ({f.fault}): {RESOLUTIONS[how]}" for f, how in chosen.items()),
    )


def release_stored(
    release: Release, known_jobs: Container[Key], known_packages: Container[Key], compiled: Iterable[PackageRef] | None
) -> list[BoshStep]:
    """Returns the steps in which BOSH stores a release. `compiled` are the new ones of a compiled release."""

    def steps(noun: str, keys: Sequence[Key], known: Container[Key]) -> list[BoshStep]:
        new = numbered(f"Creating new {noun}s", ("/".join(key) for key in keys if key not in known))
        existing = f"Processing {counted(len(keys) - len(new), f'existing {noun}')}"
        return new + [BoshStep(existing, existing)] * (len(new) < len(keys))

    return [
        *steps("package", [(name, package.fingerprint) for name, package in release.packages.items()], known_packages),
        *numbered(
            "Creating new compiled packages", (f"{p.name}/{p.fingerprint} for {p.platform}" for p in compiled or ())
        ),
        *steps("job", [(name, job.fingerprint) for name, job in release.jobs.items()], known_jobs),
        BoshStep(f"{'' if compiled is None else 'Compiled '}Release has been created", str(release)),
    ]


def release_parts_deleted(jobs: Iterable[Key], packages: Iterable[Key]) -> list[BoshStep]:
    return [
        *numbered("Deleting packages", map("/".join, sorted(packages))),
        *numbered("Deleting jobs", map("/".join, sorted(jobs))),
    ]


def stemcell_upload(stemcell: Stemcell, cpi: str | None, is_skipped: bool = False) -> BoshStep:
    return BoshStep("Update stemcell", f"Uploading stemcell {stemcell} to the cloud{_remarks(cpi, is_skipped)}", 1, 2)


def stemcell_saved(stemcell: Stemcell, cid: str, cpi: str | None, is_skipped: bool = False) -> BoshStep:
    return BoshStep("Update stemcell", f"Save stemcell {stemcell} ({cid}){_remarks(cpi, is_skipped)}", 2, 2)


def _remarks(cpi: str | None, is_skipped: bool) -> str:
    return (f" (cpi: {cpi})" if cpi else "") + (" (already exists, skipped)" if is_skipped else "")


def deleting(noun: str, name: str) -> BoshStep:
    """Returns the step in which a clean-up deletes a `release`, a `stemcell` or an orphaned `disk`."""
    if noun == "disk":
        return BoshStep("Deleting orphaned disks", f"Deleting orphaned disk {name}")
    return BoshStep(f"Deleting {noun}s", name)


def deleting_vm(cid: str) -> BoshStep:
    return BoshStep("Delete VM", cid)


def vm_deleted(cid: str) -> BoshStep:
    return BoshStep("Delete VM", f"VM {cid} is successfully deleted")

"""A BOSH deployment as a whole: its record, its instances, and what its first revision is made of."""

from collections.abc import Mapping, Sequence
from dataclasses import field

from planners.adoption.artifacts import Artifacts
from planners.adoption.dns import deployment_dns
from planners.adoption.instances import Instances
from planners.adoption.last_deploy import LastDeploy
from planners.adoption.link_listing import link_listing
from planners.adoption.links import LinkContents
from planners.adoption.rows import BoshRows, Row
from planners.adoption.software import AppliedSoftware
from planners.adoption.variables import PinnedValues
from planners.adoption.vms import Vms, orphaned_vm
from planners.domain.desired import SharedLink
from planners.domain.link_listing import LinkListing
from planners.domain.request import Request
from planners.domain.settings import Settings
from planners.domain.state import DeploymentRecord, DeploymentState, GroupRecord, Instance
from planners.errors import ProblemCollector
from planners.frozen import frozen
from planners.manifests.sections import Section
from planners.manifests.updates import read_deployment_update
from planners.variables.pins import Credential


@frozen
class AdoptedDeployment:
    """One deployment of a BOSH director, in this director's values."""

    state: DeploymentState
    teams: tuple[str, ...]
    listing: LinkListing
    last: LastDeploy
    variables: Mapping[str, Credential] = field(repr=False)
    """The credentials of its last success, by each name that it may write for them."""
    links: Mapping[str, tuple[SharedLink, ...]] = field(repr=False)
    """The links that it last read from other deployments."""
    credentials: Sequence[Credential] = field(repr=False)
    """Every version that its records may hold the value of."""

    @property
    def name(self) -> str:
        return self.state.name


def adopt_deployment(
    bosh: BoshRows, row: Row, settings: Settings, artifacts: Artifacts, values: PinnedValues, links: LinkContents
) -> AdoptedDeployment:
    """Converts one deployment. The records of its groups lack what only planning its manifest can tell."""
    name, last = row["name"], LastDeploy(bosh, row, artifacts)
    software = AppliedSoftware(bosh, settings, artifacts, values, links, last)
    builder = Instances(bosh, row, values, Vms(bosh, artifacts, last), software)
    instances = tuple(builder.all())
    rows = [bosh.where("instances", "uuid", instance.id)[0] for instance in instances]
    samples = {instance.group: (instance, each) for instance, each in zip(instances, rows, strict=True)}
    is_unfinished = last.text is None or last.reached_set != last.variable_set
    record = DeploymentRecord(
        name,
        groups={group: _group_record(*sample) for group, sample in samples.items()},
        unfinished=Request().signature if is_unfinished else None,
        owes_post_deploy=is_unfinished,
        succeeded=last.text is not None,
        shared_links=tuple(links.shared_by(row)),
        dns=deployment_dns(bosh, row, samples, settings),
        adopted=True,
    )
    orphans = (orphaned_vm(bosh, each) for each in bosh.where("orphaned_vms", "deployment_name", name))
    sets = sorted(bosh.where("variable_sets", "deployment_id", row["id"]), key=lambda s: s["id"] == last.variable_set)
    return AdoptedDeployment(
        DeploymentState(record, instances, (*builder.unassigned_vms, *orphans)),
        tuple(team["name"] for team in bosh.joined("deployments_teams", "deployment_id", row["id"], "teams")),
        link_listing(bosh, row, links),
        last,
        values.named_by(name, last.variable_set),
        links.read_by(row, last.variable_set),
        [credential for each in sets for credential in values.of_set(each["id"])],
    )


def _group_record(instance: Instance, row: Row) -> GroupRecord:
    """Returns what an instance's spec says of its group. An instance that never got a VM has no spec."""
    spec = row["spec_json"] or {}
    section = Section.of(spec, "an instance's spec", ProblemCollector())
    update, _ = read_deployment_update(section, Settings().default_vm_strategy, required=False)
    jobs = instance.applied.software.jobs if instance.applied else ()
    errands = tuple(job.name for job in jobs if job.spec.is_errand)
    return GroupRecord(update, is_errand=spec.get("lifecycle") == "errand", errands=errands)

"""Turns all of a BOSH director's rows into this director's values."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from planners.adoption.addresses import address_of
from planners.adoption.artifacts import Artifacts
from planners.adoption.deployments import AdoptedDeployment, adopt_deployment
from planners.adoption.links import LinkContents
from planners.adoption.rows import BoshRows
from planners.adoption.variables import PinnedValues
from planners.adoption.vms import orphaned_vm
from planners.codes import Code
from planners.domain.catalog import JobSpec
from planners.domain.settings import Settings
from planners.domain.vms import UnassignedVm
from planners.errors import DirectorError, errors_about
from planners.frozen import frozen
from planners.variables.pins import Version
from planners.wording import listed

_MOST_NAMED = 10


@frozen
class Adoption:
    """What a BOSH director's rows amount to, before any template is rendered."""

    bosh: BoshRows
    artifacts: Artifacts
    deployments: Sequence[AdoptedDeployment]
    stray_vms: Sequence[tuple[str, UnassignedVm]]
    """The orphaned VMs of deleted deployments, each with the deployment's name."""
    warnings: Sequence[str]


def take_over(
    bosh: BoshRows, settings: Settings, job_specs: Mapping[int, JobSpec], credentials: Mapping[Version, Any]
) -> Adoption:
    """Converts BOSH's rows. `job_specs` are by the id in `templates`, and `credentials` has each version's value."""
    _refuse_other_name(bosh, settings)
    artifacts, values = Artifacts(bosh, job_specs), PinnedValues(bosh, settings.name, credentials)
    links, deployments = LinkContents(bosh, settings, values), []
    for row in sorted(bosh["deployments"], key=lambda row: row["name"]):
        with errors_about(f"deployment {row['name']!r}"):
            deployments.append(adopt_deployment(bosh, row, settings, artifacts, values, links))
    strays = [
        (row["deployment_name"] or "", orphaned_vm(bosh, row))
        for row in bosh["orphaned_vms"]
        if not bosh.where("deployments", "name", row["deployment_name"])
    ]
    held = Counter(ip for deployment in deployments for ip in deployment.state.held())
    held.update(ip for _, stray in strays for ip in stray.vm.ips.values())
    if twice := sorted(ip for ip, count in held.items() if count > 1):
        cause = f"BOSH has given these addresses to more than one deployment: {listed(twice, _MOST_NAMED)}"
        raise DirectorError(Code.NetworkReservationAlreadyInUse, cause, "move one of each pair to another address")
    return Adoption(bosh, artifacts, deployments, strays, list(_released(bosh, held)))


def _refuse_other_name(bosh: BoshRows, settings: Settings) -> None:
    """Refuses a name that cannot be this director's: under it, its credentials would be generated anew."""
    fix = "give the settings of the BOSH director that wrote this database"
    for row in bosh["variables"]:
        deployment = bosh.get("deployments", bosh.get("variable_sets", row["variable_set_id"])["deployment_id"])
        _, director, scope, name = [*row["variable_name"].split("/", 3), "", "", ""][:4]
        is_relative = row["is_local"] and scope == deployment["name"] and f"(({name}" in (deployment["manifest"] or "")
        if is_relative and director != settings.name and row["variable_name"] not in deployment["manifest"]:
            cause = f"the settings name the director {settings.name!r}, but its credentials are under /{director}/"
            raise DirectorError(Code.ValidationInvalidValue, cause, fix)


def _released(bosh: BoshRows, held: Mapping[str, int]) -> Iterator[str]:
    if unused := [ip for row in bosh["ip_addresses"] if (ip := address_of(row["address_str"])) not in held]:
        yield f"no VM has these addresses, which BOSH had reserved, so they become free: {listed(unused, _MOST_NAMED)}"

"""Binds a manifest and the configs into a `Deployment`, in BOSH's order, which decides the first error."""

from dataclasses import replace

from planners.codes import Code
from planners.documents.tree import plain
from planners.domain.desired import Compilation, Deployment, Group
from planners.errors import DirectorError, ProblemCollector
from planners.manifests.addons import apply_addons, read_addons
from planners.manifests.cloud_config import CLOUD_KEYS, CloudConfig, open_configs, read_cloud_config, read_cpi_names
from planners.manifests.dependencies import check_graph, read_nested, read_wait_conditions
from planners.manifests.error_order import Stages
from planners.manifests.features import read_features, read_tags
from planners.manifests.groups import GROUP_KEYS, DraftGroup, GroupReader, check_migrations
from planners.manifests.jobs import JobBinder, check_packages
from planners.manifests.links import LinkResolver
from planners.manifests.names import Table, read_dns_name
from planners.manifests.properties import read_given
from planners.manifests.releases import Releases, read_release_refs, read_stemcells
from planners.manifests.runtime_config import read_runtime_addons, read_runtime_tags
from planners.manifests.sections import Section
from planners.manifests.sources import Catalog, Configs
from planners.manifests.updates import read_deployment_update
from planners.manifests.verify import check_verifies, read_verify
from planners.manifests.vm_types import read_compilation
from planners.warning_codes import WarningCode

_KEYS = (
    "name", "director_uuid", "manifest_version", "releases", "release", "stemcells", "update", "features", "tags",
    "instance_groups", "addons", "properties", "variables", "wait_conditions", "deployments", "outputs",
)  # fmt: skip
_V1_KEYS = {
    "networks": (Code.V1DeprecatedNetworks, "move it to the cloud config"),
    "disk_pools": (Code.V1DeprecatedDiskPools, "use 'disk_types' in the cloud config"),
    "jobs": (Code.V1DeprecatedJob, "use 'instance_groups'"),
    "resource_pools": (Code.V1DeprecatedResourcePools, "use 'vm_types' in the cloud config"),
}


HOW_TO_EMPTY = "list its groups; to delete every instance, write 'instance_groups: []'"


def bind(manifest: object, configs: Configs, catalog: Catalog, problems: ProblemCollector) -> Deployment:
    """Check a manifest, and resolve every name in it against the configs and the catalog.

    It raises one `DirectorError` with every problem, starting with the one that BOSH would report. Warnings are left in
    `problems`.
    """
    stages = Stages()
    deployment = _bind(Section.of(manifest, "the manifest", stages.parsing), configs, catalog, stages)
    stages.report_to(problems)
    problems.raise_errors()
    assert deployment, "binding gives up only after an error"
    return deployment


def deployment_name(manifest: object) -> str:
    """The manifest's `name`. Nothing else is needed, so this also works before variables are filled in."""
    problems = ProblemCollector()
    section = Section.of(manifest, "the manifest", problems)
    if "name" not in section:
        section.allow(_KEYS)
    name = read_dns_name(section)
    if name is None or problems.errors:
        raise DirectorError.of(problems.errors)
    return name


def _bind(manifest: Section, configs: Configs, catalog: Catalog, stages: Stages) -> Deployment | None:
    _check_keys(manifest, stages)
    name = read_dns_name(manifest) or ""
    runtime = open_configs(configs.runtime, "the runtime config", stages.parsing)
    tags = read_runtime_tags(runtime) | read_tags(manifest)
    cloud_config, compilation = _read_cloud_config(configs, stages.parsing)

    is_only_a_parent = "deployments" in manifest and not manifest.values.get("instance_groups")
    stemcells = read_stemcells(manifest, catalog, stages)
    properties = read_given(manifest)
    listed = read_release_refs(manifest, required=not is_only_a_parent)
    binder = JobBinder(Releases(listed, catalog, stages), stages)
    update, rollback = read_deployment_update(manifest, configs.default_vm_strategy, required=not is_only_a_parent)
    features = read_features(manifest)
    reader = GroupReader(
        cloud_config, stemcells, listed, binder, update, features, properties, tags, read_verify(manifest)
    )
    drafts = _read_groups(manifest, reader)

    apply_addons(read_addons(manifest, listed, in_manifest=True), name, configs.teams, drafts, binder)
    for config in runtime:
        apply_addons(read_runtime_addons(config), name, configs.teams, drafts, binder)
    if not is_only_a_parent and not drafts and stemcells.is_complete and not stemcells.entries:
        cause = "it has no stemcell"
        manifest.reject("stemcells", Code.DeploymentInvalidResourceSpecification, cause, "add one under 'stemcells'")
    lost_addons = any(document.is_faulty("addons") for document in (manifest, *runtime))
    has_all_jobs = not manifest.is_faulty("instance_groups") and not lost_addons
    resolver = LinkResolver(name, drafts, has_all_jobs, catalog, stages.parsing)
    groups = tuple(_finish(draft, resolver, catalog, stages) for draft in drafts)
    check_migrations(drafts, stages.placement)
    if has_all_jobs and all(draft.jobs.is_complete for draft in drafts):
        check_verifies(groups, stages.jobs)

    conditions, nested = read_wait_conditions(manifest), read_nested(manifest)
    check_graph(manifest, (*groups, *conditions, *nested))
    outputs = plain(manifest.open_data("outputs"))
    releases = binder.releases.all()
    if compilation is None:
        return None
    by_alias = {alias: stemcell for alias, stemcell in stemcells.entries.items() if stemcell}
    return Deployment(
        name,
        groups,
        releases,
        by_alias,
        compilation,
        features.order_by_links,
        rollback,
        conditions,
        nested,
        outputs,
        dns_features=features.dns,
        az_names=tuple(cloud_config.zones.entries),
        network_names=tuple(cloud_config.networks.entries),
    )


def _check_keys(manifest: Section, stages: Stages) -> None:
    early = manifest.reporting_to(stages.preliminary)
    for key in CLOUD_KEYS:
        if key in manifest.values and key not in _V1_KEYS:
            early.reject(key, Code.DeploymentInvalidProperty, f"{key!r} belongs in the cloud config", "move it there")
    for key, (code, fix) in _V1_KEYS.items():
        if key in manifest.values:
            early.reject(key, code, f"top-level {key!r} belongs to v1 manifests", fix)
    if "jobs" in manifest.values:
        manifest.mark_invalid("instance_groups")
    if manifest.values.get("properties"):
        manifest.warn(
            WarningCode.GLOBAL_PROPERTIES,
            "properties",
            "top-level 'properties' reach only jobs that have none; set them on each job",
        )
    manifest.allow((*_KEYS, *CLOUD_KEYS, *_V1_KEYS))


def _read_cloud_config(configs: Configs, problems: ProblemCollector) -> tuple[CloudConfig, Compilation | None]:
    documents = open_configs(configs.cloud, "the cloud config", problems)
    if not documents:
        fix = "store one with 'update-cloud-config', or pass --cloud-config"
        problems.error(Code.ValidationMissingField, "there is no cloud config, so no network is defined", fix)
    cpi_configs = open_configs(configs.cpi, "the CPI config", problems)
    cpis = read_cpi_names(cpi_configs) if cpi_configs else None
    cloud_config = read_cloud_config(documents, cpis, is_whole=bool(documents))
    return cloud_config, read_compilation(documents, cloud_config, required=True)


def _read_groups(manifest: Section, reader: GroupReader) -> list[DraftGroup]:
    is_stored = manifest.start and manifest.start.is_stored  # The server takes one that deletes nothing.
    if "instance_groups" not in manifest and "deployments" not in manifest and not is_stored:
        manifest.reject("instance_groups", Code.ValidationMissingField, "it has no 'instance_groups'", HOW_TO_EMPTY)
    drafts: list[DraftGroup] = []
    names = Table[None]("instance group", "'instance_groups'", Code.DeploymentCanonicalJobNameTaken, as_dns_labels=True)
    names.read([manifest], "instance_groups", GROUP_KEYS, lambda entry, name: drafts.append(reader.read(entry, name)))
    return drafts


def _finish(draft: DraftGroup, resolver: LinkResolver, catalog: Catalog, stages: Stages) -> Group:
    jobs = tuple(resolver.resolve(draft, job) for job in draft.jobs.drafts)
    check_packages(draft.section.label, jobs, catalog.offline, stages.jobs)
    return replace(draft.group, jobs=jobs)

"""Reads interpolated manifests and configs into the typed values of `planners.domain.desired`."""

from planners.manifests.binding import bind, deployment_name
from planners.manifests.configs import check_cloud_config, check_runtime_config, releases_named_by
from planners.manifests.job_specs import read_job_spec
from planners.manifests.release_specs import read_release_folder, read_release_specs
from planners.manifests.sources import Catalog, Configs, ReleaseRef, StemcellRef, choose_release, choose_stemcell
from planners.manifests.versions import version_key

__all__ = [
    "Catalog",
    "Configs",
    "ReleaseRef",
    "StemcellRef",
    "bind",
    "check_cloud_config",
    "check_runtime_config",
    "choose_release",
    "choose_stemcell",
    "deployment_name",
    "read_job_spec",
    "read_release_folder",
    "read_release_specs",
    "releases_named_by",
    "version_key",
]

"""The interface through which the planner has job templates rendered."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from planners.domain.catalog import JobSpec
from planners.errors import Location


@dataclass(frozen=True)
class RenderRequest:
    """A request to render one job for some instances of one group.

    A template's `spec` is `shared` overlaid with one of `instances`.
    """

    job: JobSpec
    shared: Mapping[str, Any]
    """The part of `spec` that is the same on every instance.

    It has `deployment`, `name`, `job`, `release`, `properties`, `links`, `wait_handles`, `persistent_disk` and
    `dns_domain_name`. A link has `instances`, `properties`, `address`, `deployment_name` and `instance_group`.
    """
    instances: Sequence[Mapping[str, Any]]
    """The rest of `spec` for each instance: `id`, `index`, `az`, `bootstrap`, `ip`, `address` and `networks`."""
    at: Location | None = None


class Renderer(Protocol):
    """A template engine, as the planner sees it."""

    def __call__(self, requests: Sequence[RenderRequest]) -> list[list[str]]:
        """For each request and each of its instances, a digest of the job's rendered files, `monit` included.

        Raises a `DirectorError` with a problem for each template that fails.
        """

    def texts(self, digests: Iterable[str]) -> Collection[str]:
        """The distinct texts of the files behind digests that it has returned."""

"""The planner's question to a template engine: what would these jobs' files be?"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from planners.domain.catalog import JobSpec
from planners.errors import Location


@dataclass(frozen=True)
class RenderRequest:
    """One job on some instances of one group. A template's `spec` is `shared` overlaid with one of `instances`."""

    job: JobSpec
    shared: Mapping[str, Any]
    """`deployment`, `name`, `job`, `release`, `properties`, `links`, `wait_handles`, `persistent_disk` and
    `dns_domain_name`. A link has `instances`, `properties`, `address`, `deployment_name` and `instance_group`."""
    instances: Sequence[Mapping[str, Any]]
    """`id`, `index`, `az`, `bootstrap`, `ip`, `address` and `networks`."""
    at: Location | None = None


class Renderer(Protocol):
    def __call__(self, requests: Sequence[RenderRequest]) -> list[list[str]]:
        """For each request and each of its instances, a digest of the job's rendered files, `monit` included.

        Raises a `DirectorError` with a problem for each template that fails.
        """

    def texts(self, digests: Iterable[str]) -> Collection[str]:
        """The distinct texts of the files behind digests that it has returned."""

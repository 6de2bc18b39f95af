"""The interface through which the planner has job templates rendered."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any, Protocol

from planners.domain.catalog import JobSpec
from planners.errors import Location
from planners.frozen import frozen

DNS = "dns"
"""The entry that a job's context and each of its links have if DNS makes a difference to them.

A job's is made by `Naming.of_job`, and templates do not see it. A link's has what `address` needs for its arguments:
the `query`, and the numbers of `azs` and `instances`.
"""
TYPED_PATHS = "typed_paths"
"""The entry of a job's context that lists the keys in its properties which are not text, if there are any.

A context is stored as JSON, in which the `80` of `{80: http}` is text. Each such key is listed by its path there.
"""


def typed_paths(value: Any) -> Iterator[list[str | int]]:
    """The path of each key in a value that is not text, the deeper ones first."""
    if isinstance(value, dict):
        for key, item in value.items():
            step = key if isinstance(key, str) else json.dumps(key)
            if isinstance(key, str) or step not in value:
                yield from ([step, *path] for path in typed_paths(item))
                if not isinstance(key, str):
                    yield [step]
    elif isinstance(value, list):
        for position, item in enumerate(value):
            yield from ([position, *path] for path in typed_paths(item))


def with_typed_keys(shared: Mapping[str, Any]) -> Mapping[str, Any]:
    """A job's context as its templates see it, with the keys of its properties as the manifest has them."""
    if TYPED_PATHS not in shared:
        return shared
    typed = deepcopy(dict(shared))
    for *parents, last in typed.pop(TYPED_PATHS):
        holder = typed["properties"]
        for step in parents:
            holder = holder[step]
        items = [(json.loads(key) if key == last else key, item) for key, item in holder.items()]
        holder.clear()
        holder.update(items)
    return typed


@frozen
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
    checks_schema: bool = False
    """Whether the properties must fit the job's schema. Those that an instance already runs with need not."""


class Renderer(Protocol):
    """A template engine, as the planner sees it."""

    def __call__(self, requests: Sequence[RenderRequest]) -> list[list[str]]:
        """For each request and each of its instances, a digest of the job's rendered files, `monit` included.

        Raises a `DirectorError` with a problem for each template that fails.
        """

    def texts(self, digests: Iterable[str]) -> Collection[str]:
        """The distinct texts of the files behind digests that it has returned."""

    def ruby_for(self, jobs: Iterable[JobSpec]) -> str | None:
        """The version of Ruby that would render the jobs, or None if they need none or there is none."""

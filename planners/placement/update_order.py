"""The order in which the instances of a group are updated."""

from planners.domain.state import Instance


def rollout_rank(instance: Instance, bootstrap: Instance | None) -> tuple[bool, bool, str, int]:
    """The sort key for updates: the bootstrap instance, then the rest of its AZ, then the other AZs by name."""
    elsewhere = bootstrap is None or instance.az != bootstrap.az
    return not instance.bootstrap, elsewhere, instance.az or "", instance.index

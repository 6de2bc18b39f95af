"""What a plan is to assume in place of what is stored, in order to say what would happen."""

from collections.abc import Mapping, Sequence
from dataclasses import field, replace

from director.pipeline.configs import ConfigsInstead
from planners.domain.desired import SharedLink
from planners.domain.dns import DnsIds
from planners.domain.plan import Plan
from planners.domain.state import State
from planners.frozen import frozen


@frozen
class Assumptions:
    """Other configs and links than the stored ones, and what plans that come earlier will have taken.

    A plan that is made with assumptions is only for showing.
    """

    configs: ConfigsInstead = field(default_factory=dict)
    links: Mapping[str, Sequence[SharedLink]] = field(default_factory=dict)
    """The links that some deployments share, by their names."""
    addresses: Mapping[str, str] = field(default_factory=dict)
    """The holder of each address that the deployments in `links` will have."""
    compiled: frozenset[tuple[str, str]] = frozenset()
    dns_ids: DnsIds | None = None

    def after(self, plan: Plan) -> "Assumptions":
        """The assumptions once a plan, which `by_itself` has cut down, has been carried out too."""
        from planners.deployments.outcome import state_after

        state = state_after(plan)
        links = {name: each.record.shared_links for name, each in state.deployments.items()}
        return replace(
            self,
            links={**self.links, **links},
            addresses={**self.addresses, **state.addresses},
            compiled=self.compiled | state.compiled,
            dns_ids=plan.dns_ids or self.dns_ids,
        )

    def applied_to(self, state: State) -> State:
        if not (self.addresses or self.compiled or self.dns_ids):
            return state
        kept = {ip: holder for ip, holder in state.addresses.items() if holder not in self.links}
        return replace(
            state,
            addresses={**kept, **self.addresses},
            compiled=state.compiled | self.compiled,
            dns_ids=self.dns_ids or state.dns_ids,
        )

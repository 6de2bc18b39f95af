"""The IP repository in the database."""

from collections.abc import Iterable

from models.repository import Repository
from models.tables import Address
from planners.domain.ip import format_ip, parse_ip
from planners.domain.networks import Subnet
from planners.networks.ip_repository import AddressTakenError, InMemoryIpRepository


class DatabaseIpRepository(Repository):
    """An `IpRepository` in the address table, whose key keeps two runs from taking the same address."""

    def holders(self) -> dict[str, str]:
        return dict(self._database.many_rows(Address.select()))

    def holder(self, ip: int) -> str | None:
        rows = self._database.rows(Address.select(Address.holder).where(Address.ip == format_ip(ip)))
        return rows[0][0] if rows else None

    def claim(self, ips: Iterable[int], holder: str) -> None:
        # In one order for everyone, so that two claims on PostgreSQL cannot wait for each other.
        wanted = [format_ip(ip) for ip in sorted(set(ips))]
        with self._database.writing():
            if self._database.add_new(Address, [(ip, holder) for ip in wanted]) < len(wanted):
                holders = self.holders()
                for ip in wanted:
                    if holders.get(ip) != holder:
                        raise AddressTakenError.by(holders.get(ip, "another run"), parse_ip(ip))

    def allocate(self, subnet: Subnet, holder: str) -> int | None:
        free = InMemoryIpRepository({parse_ip(ip): other for ip, other in self.holders().items()})
        while (ip := free.allocate(subnet, holder)) is not None:
            if self._database.add_new(Address, [(format_ip(ip), holder)]):
                return ip
        return None

    def release(self, ips: Iterable[int]) -> None:
        self._database.remove(Address, [(format_ip(ip),) for ip in ips])

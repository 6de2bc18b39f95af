"""How a manifest writes the values that only a deploy knows."""

from dataclasses import dataclass, field

from planners.heat.hot.problems import no_counterpart
from planners.heat.hot.symbols import AbsentValue, Each, Filtered, Members, Symbol, Variable
from planners.heat.output.yaml_text import inert
from planners.heat.resources.base import Reference, Resource
from planners.heat.resources.groups import GroupValue, is_listed_by_plans
from planners.heat.resources.ports import Binding, PlannedAddress
from planners.heat.resources.servers import Server
from planners.heat.resources.waits import HandleValue


@dataclass
class References:
    """The names of the manifest's parts, and the ((references)) that are made of them."""

    names: dict[Resource, str]
    """The name of each server's instance group, and of each wait condition."""
    networks: dict[Binding, str]
    variables: dict[str, None] = field(default_factory=dict)
    """The variables that have been mentioned."""
    absent: dict[Binding, AbsentValue] = field(default_factory=dict)
    """What stands for each address that no server has."""

    def condition_of(self, value: HandleValue) -> str:
        if value.handle.condition is None:
            raise no_counterpart(f"{value.handle.title}, a handle without a wait condition,", "add the condition")
        return self.names[value.handle.condition]

    def server_of(self, symbol: Symbol) -> Server | None:
        """The server that an address or an id is of."""
        server = symbol.binding.server if isinstance(symbol, PlannedAddress) else getattr(symbol, "target", None)
        return server if isinstance(server, Server) else None

    def list_of(self, symbol: Symbol) -> str:
        """The variable that lists an address or an id for all the instances of its group."""
        if (server := self.server_of(symbol)) is None:
            if isinstance(symbol, PlannedAddress):  # If it is not there, its server has an error.
                raise self.absent.get(symbol.binding, AbsentValue("")).refusal()
            title = getattr(getattr(symbol, "target", None), "title", "a port")
            raise no_counterpart(f"the id of {title}", "write a value in its place")
        ending = f"networks.{self.networks[symbol.binding]}.ips" if isinstance(symbol, PlannedAddress) else "ids"
        return f"instance_groups.{self.names[server]}.{ending}"

    def of(self, symbol: Symbol) -> str:
        """What the manifest writes for a symbol: a ((reference)), or the name of something in the cloud."""
        match symbol:
            case Variable(name, path):
                self.variables[name] = None
                if not all(str(key).replace("-", "_").replace("_", "a").isalnum() for key in path):
                    raise no_counterpart(f"a key of the secret {name!r} with other characters than a name's")
                return f"(({'.'.join(map(str, (name, *path)))}))"
            case Reference(target) if hasattr(target, "cloud_name"):
                return str(inert(target.cloud_name))
            case PlannedAddress(_, member) | Reference(_, member):
                return f"(({self.list_of(symbol)}.{member or 0}))"
            case Each(members, value, None) if is_listed_by_plans(value, members):
                return f"(({self.list_of(value)}))"
            case HandleValue(_, key):
                return f"((wait_conditions.{self.condition_of(symbol)}.{key}))"
            case GroupValue(members, path):
                return f"((instance_groups.{self._group_of(members)}.{'.'.join(path)}))"
            case Filtered():
                raise no_counterpart("this way of making text from a secret or a list", "output the value as it is")
        raise symbol.refusal()

    def _group_of(self, members: Members) -> str:
        for resource, name in self.names.items():
            if isinstance(resource, Server) and resource.members is members:
                return name
        raise AbsentValue(members.group, is_left_out=True).refusal()

"""Wait conditions and their handles."""

import re
from typing import Any

from planners.frozen import frozen
from planners.heat.hot.parameters import to_number
from planners.heat.hot.problems import invalid, no_counterpart
from planners.heat.hot.symbols import MembersDiffer, Symbol, known
from planners.heat.resources.base import Definition, Resource


class WaitHandle(Resource):
    """`OS::Heat::WaitConditionHandle`, or its AWS twin. Here a handle is a part of its condition."""

    IGNORED = ("signal_transport",)

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        self.condition: WaitCondition | None = None

    def reference(self) -> Any:
        return HandleValue(self, "url")

    def attributes(self) -> dict[str, Any]:
        url = HandleValue(self, "url")  # It is signed, so that a sender needs no token.
        return {"curl_cli": HandleValue(self, "curl_cli"), "endpoint": url, "token": "", "signal": {"alarm_url": url}}


@frozen
class HandleValue(Symbol):
    """The `url`, the `curl_cli` or the `data` of a handle's wait condition."""

    handle: WaitHandle
    key: str

    def part(self, key: Any) -> Symbol | None:
        is_signal = self.key == "data" and re.fullmatch(r"[-/\w]+", str(key))
        return HandleValue(self.handle, f"data.{key}") if is_signal else None


class WaitCondition(Resource):
    """`OS::Heat::WaitCondition`, or its AWS twin."""

    def __init__(self, definition: Definition) -> None:
        super().__init__(definition)
        properties = self.properties
        self.count = properties.integer("count", "Count", least=1) or 1
        self.timeout = properties.read(["timeout", "Timeout"], _to_seconds, "a number of seconds above 0", True)
        value = properties.value("handle", "Handle", required=True)
        if not isinstance(value, HandleValue):
            known(value)
            raise invalid("'handle' must be a wait condition handle", "use get_resource", properties.at("handle"))
        self.handle = value.handle
        if self.members and (self.count > 1 or self.handle.members is not self.members):
            raise MembersDiffer(self.members, "each waits for signals that cannot be told from another's")
        if self.handle.condition:
            raise no_counterpart("a second wait condition on one handle", "give it a handle of its own", self.at)
        self.handle.condition = self

    def attribute(self, path: Any) -> Any:
        if self.members:
            raise MembersDiffer(self.members, "the data of each one's signals is read")
        return super().attribute(path)

    def attributes(self) -> dict[str, Any]:
        return dict.fromkeys(("data", "Data"), HandleValue(self.handle, "data"))


def _to_seconds(value: Any) -> int | float:
    if (seconds := to_number(known(value))) <= 0:
        raise ValueError
    return seconds

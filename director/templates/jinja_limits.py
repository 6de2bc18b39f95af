"""Stops a Jinja2 template that takes too long. It runs in the director's own process, so it cannot be killed."""

import math
import time
from typing import Any

from jinja2 import nodes
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from planners.limits import MAX_EXPANDED_CHARACTERS

_MOST_BITS = 2**16


class OutOfTime(BaseException):
    """A template has passed its deadline. No handler of a template's own errors catches this."""


class LimitedSandbox(ImmutableSandboxedEnvironment):
    """A sandbox that looks at its `deadline` in each turn of a loop and at each call of a macro.

    It refuses a product or a power that is too large, since nothing can interrupt its computation.
    """

    intercepted_binops = frozenset({"*", "**"})
    deadline = math.inf

    @property
    def in_time(self) -> bool:
        if time.monotonic() > self.deadline:
            raise OutOfTime
        return True

    def with_checks(self, template: nodes.Template) -> nodes.Template:
        """Makes the loops and blocks of a parsed template look at the deadline, also for the items that they skip."""
        for node in list(template.find_all((nodes.For, nodes.Macro, nodes.CallBlock, nodes.Block))):
            check = nodes.EnvironmentAttribute("in_time", lineno=node.lineno)
            node.body.insert(0, nodes.ExprStmt(check, lineno=node.lineno))  # type: ignore[attr-defined]
            if isinstance(node, nodes.For) and node.test:
                node.test = nodes.And(check, node.test, lineno=node.lineno)
        template.set_environment(self)
        return template

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if _is_too_large(operator, left, right) or (operator == "*" and _is_too_large(operator, right, left)):
            raise OverflowError("the result is too large")
        return super().call_binop(context, operator, left, right)


def _is_too_large(operator: str, left: Any, right: Any) -> bool:
    if not isinstance(right, int):
        return False
    if isinstance(left, int):
        bits = (left.bit_length() - 1) * right if operator == "**" else left.bit_length() + right.bit_length()
        return abs(left) > 1 and bits > _MOST_BITS
    return isinstance(left, str | list | tuple) and len(left) * right > MAX_EXPANDED_CHARACTERS

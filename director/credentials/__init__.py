"""Where the values of ((variables)) come from: flags, files, a vars store, or a generator."""

from collections.abc import Mapping
from typing import Any

from planners.variables.definitions import VariableDefinition
from planners.variables.generation import Generate


def generator() -> Generate:
    """A function that generates the values of one set of variables.

    It imports the code that makes keys on first use, since most runs generate nothing.
    """
    authorities: dict[str, Any] = {}

    def generate(definition: VariableDefinition, options: Mapping[str, Any], ca: Any) -> Any:
        from director.credentials.generators import new_value

        return new_value(definition, options, ca, authorities)

    return generate

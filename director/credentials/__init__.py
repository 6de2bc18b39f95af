"""Where the values of ((variables)) come from: flags, files, a vars store, or a generator."""

import os
from collections.abc import Callable, Mapping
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


def on_all_cores(function: Callable[[Any], Any], items: list[Any]) -> list[Any]:
    """Maps a function over items in threads, which run in parallel while they make keys."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(os.cpu_count(), "keys") as threads:
        return list(threads.map(function, items))

"""The intrinsic functions on lists and mappings. Each takes its evaluated arguments.

Arguments of the wrong shape raise TypeError or the like, which the evaluator words.
"""

import json
import math
from collections.abc import Sequence
from itertools import product
from typing import Any

from planners.heat.hot.problems import invalid
from planners.heat.hot.size import check_weight, weight_of
from planners.heat.hot.symbols import AbsentValue, Each, Symbol, known, opened, symbols_in, unnamed
from planners.heat.hot.text_functions import str_replace


def select(value: Any, path: Sequence[Any], otherwise: Any = None) -> Any:
    """The part of a value that a path of keys and indexes leads to."""
    for key in map(known, path):
        if isinstance(value, Symbol) and (part := value.part(key)):
            value = part
            continue
        container = opened(value)
        try:
            value = container[key if isinstance(container, dict) else int(key)]
        except (LookupError, TypeError, ValueError):
            return otherwise
    return value


def _of_kind(value: Any, kind: type) -> Any:
    """A list or a mapping. Null counts as an empty one."""
    value = opened(value)
    if not isinstance(value, kind | None):
        raise TypeError
    return kind() if value is None else value


def repeat(arguments: dict[str, Any]) -> list[Any] | Each:
    for_each, template = opened(arguments["for_each"]), unnamed(arguments["template"])
    match list(for_each.items()):
        case [(placeholder, Each(members, value, None))] if members.scales:
            return Each(members, _repeated(template, {placeholder: value}))
    lists = [list(items) if isinstance(items, dict) else _of_kind(items, list) for items in for_each.values()]
    if arguments.get("permutations", True):
        check_weight(math.prod(map(len, lists)) * weight_of(template))
        rows = list(product(*lists))
    elif len({len(items) for items in lists if items}) > 1:
        raise invalid("without permutations, the lists of 'for_each' must be equally long")
    else:
        rows = list(zip(*lists, strict=False))
    results, weight = [], 0
    for row in rows:
        results.append(_repeated(template, dict(zip(for_each, row, strict=True))))
        check_weight(weight := weight + weight_of(results[-1]))
    return results


def _repeated(template: Any, values: dict[str, Any]) -> Any:
    if isinstance(template, dict):
        return {known(_repeated(key, values)): _repeated(item, values) for key, item in template.items()}
    if isinstance(template, list):
        return [_repeated(item, values) for item in template]
    for key, value in values.items() if isinstance(template, str | Symbol) else ():
        template = unnamed(str_replace({"template": template, "params": {key: value}}))
    return template


def map_merge(arguments: Any) -> dict[Any, Any]:
    merged: dict[Any, Any] = {}
    for each in _of_kind(arguments, list):
        merged.update(_of_kind(each, dict))
    return merged


def map_replace(arguments: list[Any]) -> dict[Any, Any]:
    source, changes = (_of_kind(each, dict) for each in arguments)
    if changes.keys() - {"keys", "values"}:
        raise ValueError
    keys, values = known(_of_kind(changes.get("keys"), dict)), _of_kind(changes.get("values"), dict)
    result = {}
    for key, value in unnamed(source).items():
        new_key = key if keys.get(key) is None else keys[key]
        if new_key != key and (new_key in source or new_key in result):
            raise invalid(f"the new key {new_key!r} is in the mapping already")
        result[new_key] = value if isinstance(value, list | dict) else values.get(value, value)
    return result


def list_concat(arguments: Any) -> list[Any]:
    result: list[Any] = []
    for each in _of_kind(arguments, list):
        result += _of_kind(each, list)
    return result


def list_concat_unique(arguments: Any) -> list[Any]:
    return list({repr(item): item for item in unnamed(list_concat(arguments))}.values())


def filter_out(arguments: list[Any]) -> Any:
    unwanted, items = unnamed(arguments)
    unwanted = set(map(repr, _of_kind(unwanted or None, list)))
    return items and [item for item in _of_kind(items, list) if repr(item) not in unwanted]


def contains(arguments: list[Any]) -> bool:
    value, items = known(arguments)
    return value in items


def equals(arguments: list[Any]) -> bool:
    """Whether two values are equal. An id or an address is not known yet, but is certainly not empty."""
    one, other = unnamed(arguments)
    if "" in (one, other) and not any(isinstance(symbol, AbsentValue) for symbol in symbols_in(arguments)):
        return bool(one == other)
    return bool(known(one) == known(other))


def fn_select(arguments: list[Any]) -> Any:
    key, items = unnamed(arguments)
    return select(json.loads(items) if isinstance(items, str) and items else items, [key], "")


def member_list_to_map(arguments: list[Any]) -> dict[str, str]:
    """Makes a mapping of entries such as `.member.0.Name=a` and `.member.0.Value=b`."""
    key_name, value_name, entries = known(arguments)
    values = dict(entry.split("=", 1) for entry in entries)
    stems = [name.removesuffix(key_name) for name in values if name.endswith(f".{key_name}")]
    return {values[stem + key_name]: values[stem + value_name] for stem in stems if stem + value_name in values}

"""Writes a template's values in a manifest, which has ((references)) but neither filters nor loops."""

from collections.abc import Callable
from typing import Any

from planners.documents.tree import InertText
from planners.heat.hot.symbols import Each, Filtered, Members, Symbol, parts_of, symbols_in, unnamed
from planners.heat.hot.text_functions import AS_TEXT, as_text, list_join
from planners.heat.output.references import References
from planners.heat.output.yaml_text import inert
from planners.heat.resources.base import Reference
from planners.heat.resources.groups import is_listed_by_plans
from planners.heat.resources.servers import Server


def manifest_value(value: Any, references: References, warn: Callable[[str], None]) -> Any:
    """A value such as an output's. Text of the template that looks like a ((variable)) stays text."""

    def written(item: Any) -> Any:
        match item:
            case dict():
                return {inert(key): written(inner) for key, inner in item.items()}
            case list():
                return list(map(written, item))
            case Filtered(Each(members) as each, "join") if members.scales:
                warn("it has a list in place of joined text, since the group's size changes")
                return written(each)
            case Each(members, inner, key) if key or not is_listed_by_plans(inner, members):
                warn("what Heat gives for each member is given once, with lists of their addresses or ids")
                return written(_turned_over(inner, members))
            case Symbol():
                return text_of(item)
        return inert(item)

    def text_of(symbol: Symbol) -> str:
        pieces: list[str] = []
        kept: set[str] = set()
        for part in parts_of(symbol):
            for piece in parts_of(_written_out(part)):
                pieces.append(text := piece_of(piece))
                kept.update(text.inert if isinstance(text, InertText) else ())
        return InertText.of("".join(pieces), kept)

    def piece_of(piece: str | Symbol) -> Any:
        match piece:
            case Reference(target) if not isinstance(target, Server) and not hasattr(target, "cloud_name"):
                warn(f"it has the name {target.name!r} in place of an id that only OpenStack would know")
                return inert(target.name)
        return inert(piece) if isinstance(piece, str) else references.of(piece)

    return written(unnamed(value))


def _turned_over(value: Any, members: Members) -> Any:
    """One member's value with a list of all the members' in place of each address and id."""
    if isinstance(value, list) and len(value) == 1 and is_listed_by_plans(value[0], members):
        return Each(members, value[0])
    if isinstance(value, dict):
        return {key: _turned_over(inner, members) for key, inner in value.items()}
    if isinstance(value, list):
        return [_turned_over(inner, members) for inner in value]
    if is_listed_by_plans(value, members):
        return Each(members, value)
    if any(is_listed_by_plans(symbol, members) for symbol in symbols_in(value)):
        raise Each(members, value).refusal()
    return value


def _written_out(part: str | Symbol) -> str | Symbol:
    """A part of a text without its filter, where it can do without."""
    match part:
        case Filtered(Each() as each, name, arguments):
            return list_join([*arguments, each.items()]) if name == "join" else as_text(each.items())
        case Filtered(variable, name) if name == AS_TEXT and variable.path:
            return variable  # type: ignore[no-any-return]
    return part

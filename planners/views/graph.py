"""The order of a plan as a drawing, in Mermaid or DOT. An arrow points from a unit to one that waits for it."""

from collections.abc import Iterator
from dataclasses import replace

from planners.domain.plan import DeploymentPlan, Plan, Unit
from planners.frozen import frozen
from planners.views.text import tally
from planners.wording import counted


@frozen
class _Node:
    id: str
    name: str
    note: str
    is_condition: bool = False
    needs: tuple[str, ...] = ()
    inside: tuple["_Node", ...] = ()


def mermaid(plan: Plan) -> str:
    def lines(nodes: tuple[_Node, ...], indent: str) -> Iterator[str]:
        for node in nodes:
            label = "<br>".join(_for_mermaid(text) for text in (node.name, node.note) if text)
            if node.inside:
                yield f'{indent}subgraph {node.id}["{label}"]'
                yield from lines(node.inside, f"{indent}    ")
                yield f"{indent}end"
            else:
                yield indent + (f'{node.id}{{{{"{label}"}}}}' if node.is_condition else f'{node.id}["{label}"]')
        yield from (f"{indent}{need} --> {node.id}" for node in nodes for need in node.needs)

    return "\n".join(["flowchart LR", *lines(_nodes(plan.root, "n"), "    ")]) + "\n"


def dot(plan: Plan) -> str:
    """The plan's order as a Graphviz drawing.

    DOT has no edges between clusters, so each is drawn between nodes inside them and cut off at the border.
    """

    def lines(nodes: tuple[_Node, ...], indent: str) -> Iterator[str]:
        by_id = {node.id: node for node in nodes}
        for node in nodes:
            label = "\\n".join(_for_dot(text) for text in (node.name, node.note) if text)
            if node.inside:
                yield f'{indent}subgraph cluster_{node.id} {{ label="{label}"'
                yield from lines(node.inside, f"{indent}    ")
                yield f"{indent}}}"
            else:
                yield f'{indent}{node.id} [label="{label}", shape={"hexagon" if node.is_condition else "box"}]'
        for tail, head in ((by_id[need], node) for node in nodes for need in node.needs):
            ends = (("ltail", tail), ("lhead", head))
            borders = ", ".join(f"{end}=cluster_{node.id}" for end, node in ends if node.inside)
            yield f"{indent}{_innermost(tail, -1)} -> {_innermost(head, 0)}{f' [{borders}]' if borders else ''}"

    opening = [f'digraph "{_for_dot(plan.deployment)}" {{', "    rankdir=LR", "    compound=true"]
    return "\n".join([*opening, *lines(_nodes(plan.root, "n"), "    "), "}"]) + "\n"


def _nodes(part: DeploymentPlan, prefix: str) -> tuple[_Node, ...]:
    """A node for each unit of a deployment. Arrows that others imply are left out."""
    ids: dict[str, str] = {}
    ancestors: dict[str, set[str]] = {}
    nodes = []
    for number, unit in enumerate(part.units):
        needs = [name for name in unit.needs if name in ids]
        implied = set().union(*(ancestors[name] for name in needs))
        direct = tuple(ids[name] for name in needs if name not in implied)
        own = ids[unit.name] = f"{prefix}{number}"
        ancestors[unit.name] = implied.union(needs)
        if len(unit.children) == 1:
            node = _nested(unit.children[0], own)
        else:
            members = tuple(_nested(child, f"{own}_{index}") for index, child in enumerate(unit.children))
            is_condition = unit.name in part.record.conditions
            node = _Node(own, unit.name, _note(unit, is_condition), is_condition, inside=members)
        nodes.append(replace(node, needs=direct))
    return tuple(nodes)


def _nested(child: DeploymentPlan, own: str) -> _Node:
    return _Node(own, child.deployment, "" if child.outcome else "deleted", inside=_nodes(child, f"{own}_"))


def _note(unit: Unit, is_condition: bool) -> str:
    if unit.wait:
        return f"waits for {counted(unit.wait.condition.count, 'signal')}"
    if unit.gone and not unit.changes and not unit.children:
        return "removed"
    if unit.verification:
        return ", ".join([*tally(unit.changes), f"verified by {unit.verification.errand}"])
    return "" if unit.children else ", ".join(tally(unit.changes)) or ("no wait" if is_condition else "unchanged")


def _innermost(node: _Node, position: int) -> str:
    return _innermost(node.inside[position], position) if node.inside else node.id


def _for_mermaid(text: str) -> str:
    return "".join(char if char.isalnum() or char in " ,._-" else f"#{ord(char)};" for char in text)


def _for_dot(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"')

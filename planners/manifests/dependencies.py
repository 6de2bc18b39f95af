"""The additions to BOSH's manifest that order an update: `depends_on`, `wait_conditions` and `deployments`."""

from collections.abc import Iterable, Sequence

from planners.codes import Code
from planners.domain.desired import Dependency, Group, Nested, WaitCondition
from planners.domain.networks import canonical_name
from planners.errors import suggest
from planners.limits import MAX_INSTANCES
from planners.manifests.names import read_dns_name
from planners.manifests.scalars import to_integer, to_number
from planners.manifests.sections import Section

_NOUNS = {Group: "instance group", WaitCondition: "wait condition", Nested: "nested deployment"}
_NODE_KEYS = ("instance_groups", "wait_conditions", "deployments")

Node = Group | WaitCondition | Nested


def read_dependencies(section: Section) -> tuple[Dependency, ...]:
    return tuple({word.text: Dependency(*word) for word in section.words("depends_on")}.values())


def read_wait_conditions(manifest: Section) -> tuple[WaitCondition, ...]:
    conditions = []
    for section in manifest.sections("wait_conditions", _NOUNS[WaitCondition]):
        section.allow(("name", "depends_on", "count", "timeout"))
        name = section.name() or ""
        timeout = section.read("timeout", _to_seconds, "a number of seconds above 0", required=True)
        is_all = section.values.get("count") == "all"
        count = None if is_all else section.read("count", _to_count, "a whole number above 0, or 'all'") or 1
        conditions.append(WaitCondition(name, timeout or 0, count, read_dependencies(section), section.start))
        if is_all and not section.values.get("depends_on") and not section.is_faulty("depends_on"):
            cause = "'count: all' counts the instances of the groups in 'depends_on', which lists none"
            section.reject("count", Code.ValidationInvalidValue, cause, "list a group there, or give a number")
    return tuple(conditions)


def read_nested(manifest: Section) -> tuple[Nested, ...]:
    return tuple(map(_nested, manifest.sections("deployments", _NOUNS[Nested])))


def check_graph(manifest: Section, nodes: Sequence[Node]) -> None:
    """Check that groups, wait conditions and nested deployments have distinct names, and that each dependency exists.

    A node without a name has already been reported.
    """
    by_name: dict[str, Node] = {}
    for node in nodes:
        first = by_name.setdefault(node.name, node)
        if node.name and first is not node and not isinstance(node, Group):
            cause = f"{_title(node)} has the same name as {_title(first)}"
            manifest.problems.error(Code.ValidationInvalidValue, cause, "rename one of them", node.at)
    _check_child_names(manifest, (node for node in by_name.values() if isinstance(node, Nested) and node.name))
    if "" in by_name or any(map(manifest.is_faulty, _NODE_KEYS)):
        return
    for node in nodes:
        for dependency in node.depends_on or ():
            if dependency.name not in by_name:
                cause = f"{_title(node)} depends on {dependency.name!r}, which is not defined"
                fix = suggest(dependency.name, by_name, "add a group, wait condition or nested deployment of that name")
                manifest.problems.error(Code.UnknownDependency, cause, fix, dependency.at)


def _nested(section: Section) -> Nested:
    section.allow(("name", "manifest", "ops", "vars", "count", "depends_on"))
    name = read_dns_name(section) or ""
    document = section.values.get("manifest")
    if not isinstance(document, dict) and not section.is_faulty("manifest"):
        fix = "put the manifest itself under 'manifest', or deploy from a file so that its path can be followed"
        section.reject("manifest", Code.NestedDeployment, "the nested manifest must come inline", fix)
    count = section.integer("count")
    if count is not None and count > MAX_INSTANCES:
        section.reject("count", Code.LimitExceeded, f"'count' is over the limit of {MAX_INSTANCES:,}", "lower it")
    manifest = document if isinstance(document, dict) else {}
    return Nested(name, manifest, section.open_data("vars"), count, read_dependencies(section), section.start)


def _check_child_names(manifest: Section, children: Iterable[Nested]) -> None:
    """Check that no two nested deployments get the same name.

    Children become deployments, so `db_0`, `db-0` and the first copy of `db` would all be the same one.
    """
    labels = [(canonical_name(child.name), child) for child in children]
    first_by_label = dict(reversed(labels))
    for label, child in labels:
        stem, _, index = label.rpartition("-")
        rival = first_by_label[label]
        copied = first_by_label.get(stem)
        number = to_integer(index)
        if copied and copied.count and child.count is None and number is not None and number < copied.count:
            rival = copied
        if rival is not child:
            cause = f"{_title(child)} would get the same deployment name as {_title(rival)}"
            manifest.problems.error(Code.DeploymentCanonicalNameTaken, cause, "rename one of them", child.at)


def _title(node: Node) -> str:
    return f"{_NOUNS[type(node)]} {node.name!r}"


def _to_seconds(value: object) -> float | None:
    number = to_number(value)
    return float(number) if number is not None and number > 0 else None


def _to_count(value: object) -> int | None:
    number = to_integer(value)
    return number if number is not None and number > 0 else None

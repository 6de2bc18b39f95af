from planners.views.graph import dot, mermaid
from tests.support.sim_director import group, manifest
from tests.support.stacks import nested, planned

STACK = manifest(
    group("dns", 2),
    group("portal", depends_on=["dns", "ready"]),
    wait_conditions=[{"name": "ready", "depends_on": ["dns"], "count": "all", "timeout": 1}],
    deployments=[nested("db", group("store"), entry={"depends_on": ["portal"]})],
)


def test_mermaid_has_each_unit_and_no_arrow_that_others_imply():
    assert mermaid(planned(STACK)).splitlines() == [
        "flowchart LR",
        '    n0["dns<br>2 to create"]',
        '    n1{{"ready<br>waits for 2 signals"}}',
        '    n2["portal<br>1 to create"]',
        '    subgraph n3["demo-db"]',
        '        n3_0["store<br>1 to create"]',
        "    end",
        "    n0 --> n1",
        "    n1 --> n2",
        "    n2 --> n3",
    ]


def test_dot_ends_an_arrow_at_the_border_of_a_nested_deployment():
    lines = [line.strip() for line in dot(planned(STACK)).splitlines()]

    assert lines[0] == 'digraph "demo" {'
    assert 'n1 [label="ready\\nwaits for 2 signals", shape=hexagon]' in lines
    assert lines[-4:] == ["n0 -> n1", "n1 -> n2", "n2 -> n3_0 [lhead=cluster_n3]", "}"]


def test_the_members_of_a_counted_entry_share_a_box_and_one_that_goes_is_marked():
    def members(count):
        return manifest(deployments=[nested("db", group("store"), entry={"count": count})])

    drawing = mermaid(planned(members(2), after=planned(members(3))))

    assert 'subgraph n0["db"]\n        subgraph n0_0["demo-db-0"]' in drawing
    assert 'subgraph n1["demo-db-2<br>deleted"]\n        n1_0["store<br>1 to delete"]' in drawing


def test_a_name_cannot_end_its_label():
    plan = planned(manifest(wait_conditions=[{"name": 'a"] --> <b>', "timeout": 1}]))

    assert '{{"a#34;#93; --#62; #60;b#62;<br>waits for 1 signal"}}' in mermaid(plan)
    assert '[label="a\\"] --> <b>\\nwaits for 1 signal"' in dot(plan)

"""The Markdown view, as a CommonMark parser reads it."""

from dataclasses import replace

import pytest
from markdown_it import MarkdownIt

from planners.domain.plan import AffectedLink
from planners.views.fleet import FleetEntry, FleetPlan
from planners.views.markdown import MOST_BYTES, fleet_markdown, plan_markdown
from planners.warning_codes import CodedWarning, WarningCode
from tests.support.binding import group
from tests.support.planning import deployed, planned

PARSER = MarkdownIt("commonmark").enable("table")


def prose_of(markdown):
    """All that is not code, and the kinds of the elements."""
    tokens = PARSER.parse(markdown)
    tokens += [child for token in tokens for child in token.children or ()]
    return " ".join(token.content for token in tokens if token.type in ("text", "html_block")), {t.type for t in tokens}


def test_what_is_dangerous_comes_first():
    before = deployed(
        group("db", instances=1, persistent_disk=2048), group("files", instances=3, persistent_disk=10), group("idle")
    )

    text = plan_markdown(
        planned(
            group("db", instances=1, persistent_disk=1024),
            group("files", instances=2, persistent_disk=10),
            group("idle"),
            on=before,
        )
    )

    assert text.split("\n\n")[2].splitlines() == [
        "> [!CAUTION]",
        "> - `db/0`: **a disk SHRINKS from 2048 MB to 1024 MB**",
        "> - `files/2`: **a disk is ORPHANED with the data still on it**",
        "> - `db`: **its ONLY serving instance goes down**",
    ]
    assert "| `files` | 3 → 2 | 1 to delete |" in text
    assert "`idle`" not in text


def test_versions_batches_and_consumers_have_tables():
    stemcells = [{"alias": "default", "os": "ubuntu-jammy", "version": "2"}]
    plan = planned(group("web", instances=3), on=deployed(group("web", instances=3)), stemcells=stemcells)
    links = AffectedLink("shop", "d", "db", goes=True), AffectedLink("blog", "d", "cache", goes=False)

    text = plan_markdown(replace(plan, affected_links=links))

    assert "| `web` | 3 | 3 to recreate | `1 canary, then 2 together` | 2 |" in text
    assert "| stemcell `ubuntu-jammy` | `1.1` | `2` |" in text
    assert "| `blog` | `cache` | it changes" in text
    assert "> - `shop`: **a link that it consumes GOES** (`db`)" in text
    assert "\nDuration: " in text.partition("<details>")[0]


def test_a_large_fleet_fits_into_a_comment_with_the_dangerous_plans_first():
    harmless, lossy = planned(group("web")), planned(group("web"), on=deployed(group("db", persistent_disk=10)))
    entries = [FleetEntry(f"d{number}", harmless) for number in range(120)]

    text = fleet_markdown(FleetPlan((*entries, FleetEntry("last", lossy))))

    assert len(text.encode()) <= MOST_BYTES
    assert "CAUTION" in text.split("### Plan for")[1]
    assert text.endswith("more plans; see --no-fold\n")


def test_a_harmless_plan_has_no_alert():
    assert "CAUTION" not in plan_markdown(
        planned(group("web"), on=deployed(group("web"), group("e", lifecycle="errand")))
    )
    assert "CAUTION" not in plan_markdown(planned(group("web", instances=3), on=deployed(group("web", instances=2))))


@pytest.mark.parametrize("odd", ["`", "```\n# ", "\n\n</details><img src=x>", " | ", "` [a](b) `", "\\`**", "\r- "])
def test_what_a_user_wrote_stays_text(odd):
    plan = planned(group("web", env={f"{odd}@marker": 1}), on=deployed(group("web")))

    text = plan_markdown(plan.with_warnings([CodedWarning(WarningCode.UNKNOWN_KEY, f"{odd}@marker{odd}")]))

    prose, kinds = prose_of(text)
    assert text.count("@marker") == 3
    assert "marker" not in prose
    assert kinds.isdisjoint({"link_open", "html_inline", "image"})
    assert prose.count("</details>") == 1


def test_a_large_plan_fits_into_a_comment_and_says_what_it_leaves_out():
    groups = [group(f"group-{number}", persistent_disk=10) for number in range(150)]
    plan = planned(group("web"), on=deployed(*groups))
    plan = plan.with_warnings(CodedWarning(WarningCode.UNKNOWN_KEY, f"{n} {'ü`' * 900}") for n in range(100))

    text = plan_markdown(plan)

    assert len(text.encode()) <= MOST_BYTES < len(plan_markdown(plan, fold=False))
    assert text.count("more lines; see --no-fold") == 4
    assert prose_of(text)[0].count("</details>") == 1

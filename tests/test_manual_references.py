"""Whatever the manual points at exists: its links, their anchors, and the code that the architecture page names."""

import ast
import re
from functools import cache

import pytest

from tests.support.environment import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
ARCHITECTURE = ROOT / "docs/architecture.md"
PACKAGES = ("director", "models", "planners")


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors(page):
    """The anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each link within the project, as its target and its anchor."""
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def code_spans(text):
    return re.findall(r"`([^`]+)`", text)


def is_path(span):
    return re.fullmatch(r"[\w./]+", span) and ("/" in span or span.endswith((".py", ".toml", ".yml")))


def is_class(span):
    return re.fullmatch(r"[A-Z][a-z]\w*(\.\w+)?", span)


@cache
def definitions(file):
    """The classes and functions of a file, and the members of its classes as `Class.member`."""
    names = set()
    for node in ast.parse(file.read_text()).body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            names.add(node.name)
        if isinstance(node, ast.ClassDef):
            for member in node.body:
                name = member.target.id if isinstance(member, ast.AnnAssign) else getattr(member, "name", None)
                names.add(f"{node.name}.{name}")
    return names


def table_under(heading):
    """The rows of the first table below a heading of the architecture page, each as a list of cells."""
    section = prose(ARCHITECTURE).split(f"# {heading}\n")[1]
    rows = re.search(r"(^\|.*\n)+", section, re.MULTILINE)[0].splitlines()[2:]
    return [re.split(r"(?<!\\)\|", row)[1:-1] for row in rows]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_and_anchor_resolves(page):
    assert [target for target, _ in links(page) if not target.exists()] == []
    assert [(target.name, anchor) for target, anchor in links(page) if anchor and anchor not in anchors(target)] == []


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) <= {target for target, _ in links(ROOT / "README.md")}


def test_every_path_on_the_architecture_page_exists():
    paths = [span for span in code_spans(prose(ARCHITECTURE)) if is_path(span)]
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_every_class_on_the_architecture_page_exists():
    sources = [file.read_text() for package in PACKAGES for file in (ROOT / package).rglob("*.py")]
    defined = set(re.findall(r"^class (\w+)", "\n".join(sources), re.MULTILINE))
    named = {span.partition(".")[0] for span in code_spans(prose(ARCHITECTURE)) if is_class(span)}
    assert named
    assert named - defined == set()


@pytest.mark.parametrize("heading", ["Where the core is", "Where a decision is made"])
def test_each_name_is_in_the_file_beside_it(heading):
    rows = table_under(heading)
    assert rows
    for _, names, file in rows:
        (path,) = code_spans(file)
        assert set(code_spans(names)) <= definitions(ROOT / path), path

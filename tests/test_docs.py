import re

import pytest

from dashboard.templatetags.sources import hook_settings
from tests.support.server import ROOT

ARCHITECTURE = ROOT / "docs/contributing/architecture.md"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_paths_that_the_architecture_names_exist():
    paths = re.findall(r"`((?:client|dashboard|handoffs|rooms|templates|tests)/[\w/.]*)`", ARCHITECTURE.read_text())

    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in PAGES[0].read_text()] == []


def test_the_hooks_to_paste_are_those_that_the_import_page_offers():
    assert hook_settings("http://127.0.0.1:8000") in (ROOT / "docs/guides/claude-code.md").read_text()

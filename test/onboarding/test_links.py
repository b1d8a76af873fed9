"""Every relative link in the manual leads to a file, and to a heading if it names one."""

import collections
import functools
import itertools
import re
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from onboarding_parts import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def links(page):
    for block in tokens(page):
        for token in block.children or ():
            if token.type in ("link_open", "image"):
                yield urlsplit(token.attrGet("href") or token.attrGet("src"))


@functools.cache
def anchors(page):
    """The anchors that GitHub gives the page's headings. It numbers those that repeat."""
    counts = collections.Counter()
    for opening, content in itertools.pairwise(tokens(page)):
        if opening.type == "heading_open":
            title = "".join(token.content for token in content.children)
            counts[re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-")] += 1
    return {*counts, *(f"{name}-{n}" for name, count in counts.items() for n in range(1, count))}


def resolves(page, link):
    target = page.parent / unquote(link.path) if link.path else page
    return target.exists() and (not link.fragment or unquote(link.fragment) in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_relative_link_resolves(page):
    relative = [link for link in links(page) if not link.scheme]
    assert [link.geturl() for link in relative if not resolves(page, link)] == []


def test_the_readme_lists_every_page():
    listed = {ROOT / link.path for link in links(ROOT / "README.md")}
    assert not set(ROOT.glob("docs/*.md")) - listed

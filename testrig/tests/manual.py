"""Reads the manual's pages."""

import re
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

ROOT = Path(__file__).parents[2]
TECHNICIANS_PAGES = ("install", "commission", "operate", "troubleshoot", "glossary")
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def path_of(name):
    return ROOT / ("README.md" if name == "README" else f"docs/{name}.md")


@cache
def parse(path):
    markdown = MarkdownIt("commonmark").enable("table")
    return SyntaxTreeNode(markdown.parse(path.read_text(encoding="utf-8"))).children


def find(nodes, *kinds):
    return [each for node in nodes for each in node.walk() if each.type in kinds]


def text(*nodes):
    parts = find(nodes, "text", "code_inline", "softbreak")
    return "".join(part.content or " " * (part.type == "softbreak") for part in parts)


def code(*nodes):
    """What is between backticks."""
    return [span.content for span in find(nodes, "code_inline")]


def section(name, heading=None):
    """All up to the next heading. With no `heading`, it is the part under the page's title."""
    sections = {}
    for node in parse(path_of(name)):
        if node.type == "heading":
            current = sections[text(node) if sections else None] = []
        else:
            current.append(node)
    return sections[heading]


def tables(nodes):
    """Each as its rows of cells, without the header."""
    return [[row.children for row in body.children] for body in find(nodes, "tbody")]


def shell_blocks(nodes):
    return [block.content for block in find(nodes, "fence") if block.info == "sh"]


@cache
def anchors(path):
    """By GitHub's rules."""
    found = set()
    for heading in find(parse(path), "heading"):
        anchor = slug = re.sub(r"[^\w\- ]", "", text(heading).lower()).replace(" ", "-")
        repeats = 0
        while anchor in found:
            repeats += 1
            anchor = f"{slug}-{repeats}"
        found.add(anchor)
    return found

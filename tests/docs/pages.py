"""The pages of the manual, and their code blocks."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


class Block(NamedTuple):
    language: str
    code: str
    before: str
    """The text since the last block."""


def blocks(page):
    found = re.findall(r"(.*?)^```(.*?)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)
    # Sphinx's directives, such as {toctree}, are no examples.
    return [Block(kind, code, before) for before, kind, code in found if not kind.startswith("{")]

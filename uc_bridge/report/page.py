"""One offline HTML page, from sections of text, tables and figures."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import jinja2
import matplotlib
import pandas as pd
from matplotlib.figure import Figure

SIMULATED = "Simulated data. These patients do not exist, and the numbers say nothing of real ones."


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Bullets:
    lines: Sequence[str]


@dataclass(frozen=True)
class Table:
    rows: pd.DataFrame
    caption: str = ""
    folded: bool = False
    """True to show only the caption until it is clicked."""


@dataclass(frozen=True)
class Picture:
    name: str
    figure: Figure
    caption: str


Block = Text | Heading | Bullets | Table | Picture


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block] = field(default_factory=list)


def new_figure(width: float, height: float) -> Figure:
    """A figure that pyplot does not know, so that no window opens and nothing needs closing."""
    return Figure(figsize=(width, height), layout="constrained")


def file_stem(name: str) -> str:
    """Any text as a harmless file name."""
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:80]


def templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def write_page(folder: Path, title: str, sections: Sequence[Section], *, banner: str = "") -> None:
    """Write `report.html`, and each figure as SVG and PNG under `figures/`."""
    figures = folder / "figures"
    figures.mkdir(exist_ok=True)

    def embed(picture: Picture) -> str:
        number = len(list(figures.glob("*.svg"))) + 1
        path = figures / f"{number:02d}-{file_stem(picture.name)}.svg"
        with matplotlib.rc_context({"svg.hashsalt": "uc_bridge"}):
            picture.figure.savefig(path, metadata={"Date": None})
        picture.figure.savefig(path.with_suffix(".png"), dpi=150)
        return "data:image/svg+xml;base64," + base64.b64encode(path.read_bytes()).decode()

    environment = templates()
    environment.filters |= {"embed": embed, "cell": _cell, "kind": lambda b: type(b).__name__}
    shown = [section for section in sections if section.blocks]
    page = environment.get_template("page.html").render(title=title, banner=banner, sections=shown)
    (folder / "report.html").write_text(page, encoding="utf-8")


def _cell(value: object) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.3g}" if isinstance(value, float) else str(value)

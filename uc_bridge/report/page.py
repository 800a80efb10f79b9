"""One offline HTML page: an answer and its figure, then sections that open on demand.

The page can be sent alone, so it embeds its figures and their numbers. It embeds no table with a
row for each sample: those stay in the results folder.
"""

import base64
import hashlib
import html
import io
import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import count, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager

from uc_bridge.report import glossary
from uc_bridge.runtime.output import write_table

SIMULATED = "Simulated data. These patients do not exist."
COLUMN, PAGE = 89 / 25.4, 183 / 25.4
"""A journal's single and double column, in inches. Only the first fits a phone unscrolled."""
FONT, FONTS = "Report Sans", Path(__file__).with_name("fonts")
"""The common letters of DejaVu Sans, which a PDF embeds several times faster than the whole."""
_STYLE: dict[Any, Any] = {
    "font.family": [FONT, "sans-serif"],
    "font.size": 7.5,
    "axes.titlesize": "medium",
    "axes.linewidth": 0.6,
    "lines.linewidth": 1.2,
    "lines.markersize": 4.5,
    "text.hinting": "no_hinting",  # Hinted widths are not those of the SVG and the PDF.
    "svg.fonttype": "none",
    "svg.hashsalt": "uc_bridge",
    "pdf.fonttype": 42,
}
_MEDIA_TYPES = {
    ".svg": "image/svg+xml",
    ".pdf": "application/pdf",
    ".tsv": "text/tab-separated-values",
}
_NAMES_A_SAMPLE = re.compile(r"(sample|patient)([ _]?id)?", re.IGNORECASE)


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
class Copyable:
    """Paragraphs for a manuscript, with a button that copies them."""

    paragraphs: Sequence[str]


class Reason(str):
    """A cell that says why its row has no figure. It spans the empty cells to its right."""


@dataclass(frozen=True)
class TableBlock:
    rows: pd.DataFrame
    caption: str = ""
    folded: bool = False
    """True to show only the caption until it is clicked."""
    key: Mapping[str, str] = field(default_factory=dict)
    """The meaning of columns that the glossary cannot know, such as those named by the data."""
    per_sample: bool = False
    """True keeps it out of the page, as does a column called `sample` or `patient`."""

    def __str__(self) -> str:
        """As aligned text, for a terminal."""
        header = [Cell(str(name)) for name in self.rows.columns]
        rows = [header, *_cells(self.rows)]
        widths = [
            max(len(row[at].text) for row in rows if at < len(row) and not row[at].is_reason)
            for at in range(len(header))
        ]
        lines = [
            "  ".join(cell.text.ljust(width) for cell, width in zip(row, widths, strict=False))
            for row in rows
        ]
        return "\n".join(filter(None, [self.caption, *(f"  {line}".rstrip() for line in lines)]))


@dataclass(frozen=True)
class Picture:
    name: str
    figure: Figure
    caption: str
    numbers: pd.DataFrame | None = None
    """Shown under the figure and offered for download, so they must be aggregate."""
    points: pd.DataFrame | None = None
    """All that is drawn. The figure's table in the folder holds these, in place of `numbers`."""
    aggregate: bool = False
    """True if no row of `points` is about one sample, so that the page may offer them too."""
    key: Mapping[str, str] = field(default_factory=dict)
    """As a `TableBlock`'s, for `numbers`."""


Block = Text | Heading | Bullets | Copyable | TableBlock | Picture


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block] = field(default_factory=list)
    gist: str = ""
    """A few words beside the title, seen while the section is closed."""


@dataclass(frozen=True)
class Answer:
    """What a result prints, and what its page opens with."""

    sentences: Sequence[str]
    """The first is the conclusion, and stands out. Each of the others is a short paragraph."""
    warnings: Sequence[str] = ()
    simulated: bool = False
    tables: Sequence[TableBlock] = ()
    """Small ones, which a terminal can show."""

    def __str__(self) -> str:
        opening = [SIMULATED, *self.sentences] if self.simulated else self.sentences
        return "\n\n".join([*opening, *map(str, self.tables), *self.warnings])


class Cell(NamedTuple):
    text: str
    number: float | None = None
    """What it sorts by, where the text is rounded."""
    span: int = 1
    is_reason: bool = False


@contextmanager
def journal_style() -> Iterator[None]:
    """Type sized for `COLUMN` and `PAGE`, and kept as text. Figures are drawn within it."""
    _register_fonts()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # A letter that matplotlib's font lacks is kept as text, and drawn by the reader's browser.
        warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from font")
        yield


@cache
def _register_fonts() -> None:
    for font in FONTS.glob("*.ttf"):
        fontManager.addfont(font)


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


def write_page(
    folder: Path,
    title: str,
    sections: Sequence[Section],
    *,
    answer: Answer,
    picture: Picture | None = None,
    opening: Sequence[Text | TableBlock] = (),
) -> None:
    """Write `report.html`, and under `figures/` each figure as SVG and PDF, with its table."""
    files = _Files(folder)
    environment = _environment()
    environment.filters |= {"save": files.save_figure, "set_aside": files.save_table}
    body = environment.get_template("page_body.html").render(
        title=title,
        answer=answer,
        picture=picture,
        opening=opening,
        banner=SIMULATED if answer.simulated else "",
        sections=[section for section in sections if section.blocks],
        column=COLUMN,
    )
    terms = glossary.terms_in(html.unescape(re.sub(r"<[^>]*>", " ", body)))
    page = environment.get_template("page.html").render(title=title, body=body, terms=terms)
    (folder / "report.html").write_text(page, encoding="utf-8")


class Result(ABC):
    """What prints its answer, and in a notebook shows the first screen of its report."""

    @abstractmethod
    def _answer(self) -> Answer: ...

    @abstractmethod
    def _overview(self) -> Picture | None: ...

    def summary(self) -> str:
        """The answer in plain words, as the report opens with it.

        Returns
        -------
        What was found and how sure that is, with the warnings that change it.
        """
        return str(self._answer())

    __repr__ = summary

    def _repr_html_(self) -> str:
        with journal_style():
            return notebook_html(self._answer(), self._overview())


def notebook_html(answer: Answer, picture: Picture | None) -> str:
    """The page's first screen, for `_repr_html_`."""
    with journal_style():
        address = picture and _data_url(_svg(picture.figure), ".svg")
    template = _environment().get_template("notebook.html")
    banner = SIMULATED if answer.simulated else ""
    return template.render(answer=answer, banner=banner, picture=picture, address=address)


def _environment() -> jinja2.Environment:
    environment = templates()
    environment.filters |= {
        "cells": _cells,
        "key": _key,
        "kind": lambda block: type(block).__name__,
        "digest": lambda text: base64.b64encode(hashlib.sha256(text.encode()).digest()).decode(),
    }
    environment.tests["per_sample"] = _names_samples
    return environment


class _Download(NamedTuple):
    name: str
    address: str


class _SavedFigure(NamedTuple):
    downloads: dict[str, _Download]
    """By the link's text."""
    in_folder: str
    """The path of its table, if the page does not offer that one."""


class _Files:
    """Writes a page's figures and tables into its folder, numbered in the page's order."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._figures, self._tables = count(1), count(1)
        (folder / "figures").mkdir(exist_ok=True)

    def save_figure(self, picture: Picture) -> _SavedFigure:
        stem = f"figures/{next(self._figures):02d}-{file_stem(picture.name)}"
        svg, pdf, tsv = (self._folder / f"{stem}{suffix}" for suffix in _MEDIA_TYPES)
        with journal_style():
            svg.write_bytes(_svg(picture.figure))
            picture.figure.savefig(pdf, metadata={"CreationDate": None})
        downloads = {"SVG": _download(svg), "PDF": _download(pdf)}
        whole = picture.numbers if picture.points is None else picture.points
        if whole is None:
            return _SavedFigure(downloads, "")
        offered = whole if picture.aggregate else picture.numbers
        if offered is not None and _names_samples(offered):
            offered = None
        if offered is not None:
            write_table(offered, tsv)
            downloads["Data (TSV)"] = _download(tsv)
        if offered is whole:
            return _SavedFigure(downloads, "")
        write_table(whole, tsv)
        return _SavedFigure(downloads, f"{stem}.tsv")

    def save_table(self, table: TableBlock) -> str:
        name = f"tables/samples-{next(self._tables):02d}.tsv"
        (self._folder / "tables").mkdir(exist_ok=True)
        write_table(table.rows, self._folder / name)
        return name


def _names_samples(rows: pd.DataFrame) -> bool:
    return any(_NAMES_A_SAMPLE.fullmatch(str(name)) for name in rows.columns)


def _svg(figure: Figure) -> bytes:
    # Laid out here, once. Left to `savefig`, that is done again for each format, after a dry run.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)
    figure.savefig(buffer := io.BytesIO(), format="svg", metadata={"Date": None})
    return buffer.getvalue()


def _download(path: Path) -> _Download:
    return _Download(path.name, _data_url(path.read_bytes(), path.suffix))


def _data_url(content: bytes, suffix: str) -> str:
    return f"data:{_MEDIA_TYPES[suffix]};base64,{base64.b64encode(content).decode()}"


def _key(rows: pd.DataFrame, own: Mapping[str, str]) -> list[tuple[str, str]]:
    """Each column's header and meaning."""
    return [(str(name), own.get(name) or glossary.column_meaning(str(name))) for name in rows]


def _cells(rows: pd.DataFrame) -> Iterator[list[Cell]]:
    for values in rows.itertuples(index=False, name=None):
        cells = [_cell(value) for value in values]
        for at, cell in enumerate(cells):
            if cell.is_reason:
                span = 1 + len(list(takewhile(lambda other: not other.text, cells[at + 1 :])))
                cells[at : at + span] = [cell._replace(span=span)]
                break
        yield cells


def _cell(value: Any) -> Cell:
    if pd.isna(value):
        return Cell("")
    if isinstance(value, bool | np.bool_):
        return Cell("yes" if value else "no")
    if isinstance(value, float | np.floating):
        text = f"{value:,.0f}" if 999.5 <= abs(float(value)) < 1e9 else f"{value:.3g}"
        return Cell(text, float(value) if np.isfinite(value) else None)
    return Cell(str(value), is_reason=isinstance(value, Reason))

"""One offline HTML page: an answer and its figure, then sections that open on demand."""

import base64
import hashlib
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import pandas as pd
from matplotlib.figure import Figure

from uc_bridge.runtime.output import write_table

SIMULATED = "Simulated data. These patients do not exist."
COLUMN, PAGE = 89 / 25.4, 183 / 25.4
"""A journal's single and double column, in inches. Only the first fits a phone unscrolled."""
_STYLE: dict[Any, Any] = {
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


@dataclass(frozen=True)
class Answer:
    """What a result prints, and what its page opens with."""

    sentences: Sequence[str]
    """The first is the verdict, and stands out."""
    warnings: Sequence[str] = ()
    simulated: bool = False

    def __str__(self) -> str:
        lines = [" ".join(self.sentences), *self.warnings]
        if self.simulated:
            lines.insert(0, SIMULATED)
        return "\n".join(lines)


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
class TableBlock:
    rows: pd.DataFrame
    caption: str = ""
    folded: bool = False
    """True to show only the caption until it is clicked."""
    sortable: bool = True
    """False where a row means nothing out of its place. A short table never sorts."""


@dataclass(frozen=True)
class Picture:
    name: str
    figure: Figure
    caption: str
    numbers: pd.DataFrame | None = None
    """Shown under the figure, and written as a table next to its files."""
    points: pd.DataFrame | None = None
    """Written in place of `numbers`, where what is drawn is too long to read."""


Block = Text | Heading | Bullets | TableBlock | Picture


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block] = field(default_factory=list)
    gist: str = ""
    """A few words beside the title, seen while the section is closed."""


@contextmanager
def journal_style() -> Iterator[None]:
    """Type sized for `COLUMN` and `PAGE`, and kept as text. Figures are drawn within it."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # A letter that matplotlib's font lacks is kept as text, and drawn by the reader's browser.
        warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from font")
        yield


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
    """Write `report.html`, and under `figures/` each figure as SVG, PDF and PNG, with its table."""
    (folder / "figures").mkdir(exist_ok=True)
    numbers = count(1)

    def save(picture: Picture) -> tuple[str, str]:
        stem = f"figures/{next(numbers):02d}-{file_stem(picture.name)}"
        with journal_style():
            svg = _svg(picture.figure)
            picture.figure.savefig(folder / f"{stem}.pdf", metadata={"CreationDate": None})
            picture.figure.savefig(
                folder / f"{stem}.png", dpi=200, pil_kwargs={"compress_level": 2}
            )
        (folder / f"{stem}.svg").write_bytes(svg)
        if (table := picture.numbers if picture.points is None else picture.points) is not None:
            write_table(table, folder / f"{stem}.tsv")
        return stem, _data_url(svg)

    environment = templates()
    environment.filters |= {
        "save": save,
        "cell": _cell,
        "kind": lambda block: type(block).__name__,
        "digest": lambda text: base64.b64encode(hashlib.sha256(text.encode()).digest()).decode(),
    }
    page = environment.get_template("page.html").render(
        title=title,
        answer=answer,
        picture=picture,
        opening=opening,
        banner=SIMULATED if answer.simulated else "",
        sections=[section for section in sections if section.blocks],
        column=COLUMN,
    )
    (folder / "report.html").write_text(page, encoding="utf-8")


def notebook_html(answer: Answer, picture: Picture | None) -> str:
    """The page's first screen, for `_repr_html_`."""
    with journal_style():
        address = picture and _data_url(_svg(picture.figure))
    template = templates().get_template("notebook.html")
    return template.render(lines=str(answer).splitlines(), picture=picture, address=address)


def _svg(figure: Figure) -> bytes:
    # Laid out here, once. Left to `savefig`, that is done again for each format, after a dry run.
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)
    figure.savefig(buffer := io.BytesIO(), format="svg", metadata={"Date": None})
    return buffer.getvalue()


def _data_url(svg: bytes) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()


def _cell(value: object) -> str:
    if pd.isna(value):
        return ""
    return f"{value:.3g}" if isinstance(value, float) else str(value)

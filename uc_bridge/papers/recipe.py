"""What a recipe is given, and the sheet on which each of its analyses is written up."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from anndata import AnnData
from matplotlib.figure import Figure

from uc_bridge.cohort import info
from uc_bridge.errors import InputError, UcBridgeError, option
from uc_bridge.papers import verdicts
from uc_bridge.papers.catalogue import Paper
from uc_bridge.papers.claims import Analysis, Claim
from uc_bridge.r.errors import RUnavailable
from uc_bridge.report.page import Block, Picture, Table, Text, new_figure

_ROWS_SHOWN = 25
_SCALE = 0.75  # The recipes give sizes for 10-point type, and a report's is 7.5.
CLAUSES = "; "
"""What parts the remarks of a note."""
Z_SCORED = "genes were z-scored over each whole cohort, without outcomes"
Interval = tuple[float, float, float]
"""An estimate, and the ends of its 95% interval."""


class MissingCohort(InputError):
    """An analysis needs a cohort that was not given."""

    def __init__(self, role: str, what: str) -> None:
        super().__init__(f"needs {what} ({option('cohorts', {role: 'FILE'})})")
        self.role = role


@dataclass
class BaseRecipe:
    """A recipe has a method per analysis of `claims.toml`, which takes a `Sheet`."""

    paper: Paper
    cohorts: Mapping[str, AnnData]
    quick: bool
    seed: int
    jobs: int | None
    gene_sets: Sequence[Any] = ()
    """The user's gene sets for enrichment."""
    cut: Sequence[str] = ()
    """The slow learners whose search is to be short."""
    cuts: dict[str, str] = field(default_factory=dict)
    """All that was cut, in words."""

    def run(self, step: Analysis, sheet: "Sheet") -> None:
        getattr(self, step.id)(sheet)

    def cohort(self, role: str) -> AnnData:
        if role not in self.cohorts:
            role = self.paper.roles[role].default or role
            raise MissingCohort(role, self.paper.roles[role].what)
        return self.cohorts[role]

    def amount(self, what: str, *, full: int, quick: int) -> int:
        """How many repeats, shuffles or the like to run. The report says what `quick` cut."""
        if self.quick and quick != full:
            self.cuts[what] = f"{what}: {quick}, not {full}"
        return quick if self.quick else full

    @property
    def collections(self) -> Sequence[Any]:
        """What to test for enrichment: the user's gene sets, or GO's biological processes."""
        return self.gene_sets or ["go-bp"]

    def departures(self, claim: Claim) -> Iterator[str]:
        """How a claim's input is not the paper's. This never looks at the value obtained."""
        return verdicts.departures(claim, self.paper.roles, self.cohorts)

    def remaining(self, claim: Claim) -> Iterator[str]:
        """What a claim's leak-free value still owes to the patients that it is judged on."""
        scales = {info(self.cohorts[role]).scale for role in claim.roles}
        if claim.inputs != "clinical" and "zscore" in scales:
            yield Z_SCORED


@dataclass(frozen=True)
class Obtained:
    as_published: Interval
    leak_free: Interval | None
    approximate: str
    note: str
    holds_in_whole: bool


@dataclass
class Sheet:
    """The values, figures and tables of one analysis."""

    published: Mapping[str, float | str]
    """Each claim's printed value, which gives the direction of its effect."""
    obtained: dict[str, Obtained] = field(default_factory=dict)
    not_run: dict[str, str] = field(default_factory=dict)
    awaited: dict[str, str] = field(default_factory=dict)
    """For a claim that did not run for lack of a cohort, that cohort's role."""
    beside: dict[str, tuple[float, float]] = field(default_factory=dict)
    """For each accuracy, that of giving everyone the commoner call, and the ROC-AUC."""
    blocks: list[Block] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    def claim(
        self,
        id: str,
        as_published: float | Interval | pd.Series,
        *,
        leak_free: Interval | pd.Series | None = None,
        approximate: str = "",
        note: str = "",
        holds_in_whole: bool = False,
    ) -> None:
        """Record a claim's value by the paper's protocol, and with nothing learned from the test.

        A Series is a row of `Comparison.metrics`. `approximate` names a way in which the input is
        not the paper's, beyond what the cohorts themselves show. `holds_in_whole` says that
        what was found in parts of the paper's cohorts settles the claim.
        """
        value = _interval(as_published)
        if math.isnan(value[0]):
            self.not_run[id] = _why(as_published) or note or "these data give no value"
            return
        clean = None if leak_free is None else _interval(leak_free)
        if clean and math.isnan(clean[0]):
            why = _why(leak_free) or "these data give none"
            clean, note = None, joined(f"no leak-free value: {why}", note)
        self.obtained[id] = Obtained(value, clean, approximate, note, holds_in_whole)

    @contextmanager
    def attempt(self, *ids: str) -> Iterator[None]:
        """If the block lacks its input, these claims are not run, and the analysis goes on."""
        try:
            yield
        except UcBridgeError as error:
            if not is_lack_of_input(error):
                raise
            reason = " ".join(str(error).split())
            for id in (id for id in ids if id not in {*self.obtained, *self.not_run}):
                self.not_run[id] = reason
                if isinstance(error, MissingCohort):
                    self.awaited[id] = error.role
            if not ids:  # Otherwise the claims' table says so.
                self.text(f"Not run: {reason}")

    def text(self, text: str) -> None:
        self.blocks.append(Text(text))

    def figure(self, name: str, caption: str, size: tuple[float, float] = (5.5, 4.5)) -> Figure:
        """A figure to draw on. `name` starts with its counterpart in the paper: `Figure 2a`."""
        figure = new_figure(*(_SCALE * inches for inches in size))
        self.blocks.append(Picture(name, figure, f"{name}. {caption}"))
        return figure

    def table(self, name: str, rows: pd.DataFrame, caption: str = "") -> None:
        """Show a table's first rows, without its index, and write it whole under `tables/`."""
        self.tables[name] = rows
        cut = f" The first {_ROWS_SHOWN} of {len(rows):,} rows." if len(rows) > _ROWS_SHOWN else ""
        self.blocks.append(Table(rows.head(_ROWS_SHOWN), f"{name}. {caption}{cut}".strip()))


def joined(*notes: str) -> str:
    return CLAUSES.join(dict.fromkeys(filter(None, notes)))


def is_lack_of_input(error: UcBridgeError) -> bool:
    """A crash or a full disk is no verdict on a paper, so it stops the run."""
    return isinstance(error, InputError | RUnavailable)


def _interval(value: float | Interval | pd.Series) -> Interval:
    if isinstance(value, pd.Series):
        value = (value["estimate"], value["low"], value["high"])
    estimate, low, high = value if isinstance(value, tuple) else (value, math.nan, math.nan)
    return float(estimate), float(low), float(high)


def _why(value: object) -> str:
    return str(value.get("note", "")) if isinstance(value, pd.Series) else ""

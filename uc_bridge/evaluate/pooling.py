"""One verdict over all the cohorts that a method learned nothing from.

The verdict is that of the stratified estimate, which compares patients only within their cohort.
Random effects are also given. They estimate what to expect in cohorts that were not studied.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy.special import expit

from uc_bridge.cohort import Floats
from uc_bridge.evaluate.added_value import BaselineDesign, Tested, ratio_table, stratum, with_fields
from uc_bridge.evaluate.metrics import Scored, primary_metric
from uc_bridge.evaluate.verdicts import (
    BENCHMARKS,
    UNDECIDED,
    Gap,
    Standing,
    against_chance,
    difference_table,
    gap_between,
)
from uc_bridge.pp.specimens import cohort_cancers
from uc_bridge.stats.pooling import logit_effect
from uc_bridge.stats.ratios import Ratio, random_effects

COLUMNS = [
    "method", "metric", "estimate", "low", "high", "tau2", "cohorts", "n", "cancer", "verdict",
    "p_value", "p_adjusted", "family_size", "test", "random_estimate", "random_low", "random_high",
    "i2",
]  # fmt: skip
PART_COLUMNS = [
    "method", "metric", "cohort", "estimate", "low", "high", "n", "effect", "variance", "weight",
    "cancer",
]  # fmt: skip
MINUS = "_minus_"
ADDED_VALUE = "added_value"
NOT_STATED, ACROSS = "not stated", "across cancer types"
LEAST_FOR_RANDOM_EFFECTS = 3
_RANDOM_EFFECTS_COLUMNS = ["random_estimate", "random_low", "random_high", "i2"]


def ratio_metric(endpoint: str) -> str:
    return "odds_ratio_per_sd" if endpoint == "response" else "hazard_ratio_per_sd"


@dataclass(frozen=True)
class Source:
    """A cohort that may be pooled."""

    label: str
    people: pd.Series
    """By sample, a name for its cluster, which is the same in every cohort that has the patient."""
    cancer: str = NOT_STATED
    """`ACROSS` for a cohort of several types."""
    left_out: bool = False
    """True when its models were fitted on other sources, whose own models were fitted on it."""
    baseline: BaselineDesign | None = None
    methods: Mapping[str, Scored] = field(default_factory=dict)
    display_name: str = ""

    @property
    def title(self) -> str:
        return self.display_name or self.label

    def scored_by(self, methods: Sequence[Scored]) -> "Source":
        """This source, with the methods that did not learn from its patients' outcomes."""
        names = self.people.to_numpy(dtype=str)
        own = {
            each.spec.name: each.regrouped(
                names[self.people.index.get_indexer(each.samples)],
                # Sources that train each other's models vary together, as folds do.
                external=each.external and not self.left_out,
            )
            for each in methods
            if not each.refitted
        }
        return replace(self, methods=own)


def cancer_of(cohort: AnnData) -> str:
    """The cancer type under which a cohort is pooled."""
    first, *others = cohort_cancers(cohort) or (NOT_STATED,)
    return ACROSS if others else first


def join_people(
    people: Mapping[str, pd.Series], earlier: str, later: str, pairs: pd.DataFrame
) -> None:
    """In every cohort of `people`, give one name to the patients of each pair of samples."""
    renamed: dict[str, str] = {}

    def present(name: str) -> str:
        while name in renamed:
            name = renamed[name]
        return name

    ours, theirs = people[earlier][pairs["sample_a"]], people[later][pairs["sample_b"]]
    for kept, dropped in zip(ours, theirs, strict=True):
        if present(kept) != present(dropped):
            renamed[present(dropped)] = present(kept)
    for names in people.values():
        names[:] = list(map(present, names))


@dataclass(frozen=True, eq=False)
class Part:
    """What one source puts into one pooled figure."""

    source: Source
    scored: Scored
    """The patients that count there."""
    figure: Any
    limits: Any
    """The source's own estimate and its 95% limits."""
    effect: float
    variance: float
    """Of `effect`, which is the estimate on the scale that random effects pool."""


_Measure = Callable[[Source, Scored], Part | None]
Parts = dict[str, list[Part]]
"""By method."""
Figures = tuple[pd.DataFrame, pd.DataFrame]
"""The methods' pooled rows for one metric, and the cohorts' parts in them."""


def pool(sources: Sequence[Source]) -> Figures:
    """Every pooled figure of every method, and what each cohort put into them."""
    return stacked((each.cancer, figures) for each in pools(sources) for figures in each.tables())


def pools(sources: Sequence[Source], *, complete: bool = False) -> list["Pool"]:
    """A pool for each cancer type, in the sources' order, and then one across the types."""
    types = list(dict.fromkeys(source.cancer for source in sources))
    groups = {name: [each for each in sources if each.cancer == name] for name in types}
    if len(types) > 1:
        groups.pop(ACROSS, None)
        groups[ACROSS] = list(sources)
    everyone = Pool(sources, complete=complete)
    return [replace(everyone, sources=own, cancer=cancer) for cancer, own in groups.items()]


def stacked(found: Iterable[tuple[str, Figures]]) -> Figures:
    """The figures of several cancer types, as two tables."""
    totals, parts = [], []
    for cancer, (total, own) in found:
        totals.append(total.assign(cancer=cancer).reindex(columns=COLUMNS))
        parts.append(own.assign(cancer=cancer).reindex(columns=PART_COLUMNS))
    if not totals:
        return pd.DataFrame(columns=COLUMNS), pd.DataFrame(columns=PART_COLUMNS)
    return pd.concat(totals, ignore_index=True), pd.concat(parts, ignore_index=True)


@dataclass
class Pool:
    """The cohorts of one cancer type, or all of them.

    Each kind of figure comes as an iterator, which is empty if no method has that figure here.
    """

    sources: Sequence[Source]
    cancer: str = NOT_STATED
    complete: bool = False
    """True to give a figure even where it rests on one cohort, or repeats another pool's."""
    clusters: NDArray[np.str_] = field(default_factory=lambda: np.array([], str))
    """The people of all pools, sorted. By default those of `sources`."""
    measured: dict[tuple[str, str, str, bytes], Part | None] = field(default_factory=dict)
    """The parts that were worked out, which the pool across cancer types uses again."""

    def __post_init__(self) -> None:
        people = [each.people.to_numpy(str) for each in self.sources]
        if people and not len(self.clusters):
            self.clusters = np.unique(np.concatenate(people))
        self._repeats_people = [
            not set(own).isdisjoint(chain(*people[:at])) for at, own in enumerate(people)
        ]

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(name for source in self.sources for name in source.methods))

    @property
    def endpoint(self) -> str:
        return next(each.endpoint for source in self.sources for each in source.methods.values())

    def tables(self) -> Iterator[Figures]:
        """Every figure of every method."""
        if not self.standing_parts(methods := self.methods):
            return
        yield from self.standings(methods)
        for marker in BENCHMARKS:
            yield from self.against(marker, methods)
        yield from self.ratios(methods)

    def standing_parts(self, methods: Iterable[str]) -> Parts:
        return self._parts(methods, "standing", partial(_standing, self.clusters))

    def standings(self, methods: Iterable[str]) -> Iterator[Figures]:
        """ROC-AUC or the C-index, tested against chance."""
        if found := self.standing_parts(methods):
            yield _pooled_standings(primary_metric(self.endpoint), found)

    def against(self, marker: str, methods: Iterable[str]) -> Iterator[Figures]:
        """Each method's lead over a marker, on the patients who have both."""
        # The two markers are one pair, which is listed under TMB.
        others = [name for name in methods if name not in (marker, "tmb")]
        if found := self._gap_parts(others, marker):
            yield _pooled_gaps(primary_metric(self.endpoint) + MINUS + marker, found)

    def differences(self, method: str, rivals: Iterable[str]) -> pd.DataFrame:
        """A method's lead over each rival, in the `cohorts` and on the patients that they share."""
        found = [self._gap_parts([method], rival).get(method) for rival in rivals]
        shared = [parts for parts in found if parts]
        gaps = [Gap.pooled([part.figure for part in parts], weights(parts)) for parts in shared]
        return difference_table(gaps).assign(cohorts=[len(parts) for parts in shared])

    def leads(self, methods: Iterable[str]) -> pd.DataFrame:
        """Methods by methods: the row's pooled lead over the column, in the cohorts of both.

        It is missing for a pair that shares no cohort. `differences` tests such leads.
        """
        found = self.standing_parts(methods)
        place = {source.label: at for at, source in enumerate(self.sources)}
        value, weight = np.zeros((2, len(found), len(place)))
        for row, parts in enumerate(found.values()):
            for part in parts:
                cell = row, place[part.source.label]
                value[cell], weight[cell] = part.limits[0], part.scored.weight
        shared = np.minimum(weight[:, None], weight)
        shared[np.diag_indices(len(found))] = 0
        with np.errstate(invalid="ignore"):
            lead = (shared * (value[:, None] - value)).sum(axis=2) / shared.sum(axis=2)
        return pd.DataFrame(lead, list(found), list(found))

    def ratios(self, methods: Sequence[str]) -> Iterator[Figures]:
        """The odds or hazard ratio, alone and then given the baseline."""
        if found := self._parts(methods, "ratio", _unadjusted_ratio):
            yield _pooled_ratios(ratio_metric(self.endpoint), found, ("better", "worse", UNDECIDED))
        if found := self._parts(methods, ADDED_VALUE, _adjusted_ratio):
            yield _pooled_ratios(ADDED_VALUE, found)

    def _gap_parts(self, methods: Iterable[str], rival: str) -> Parts:
        return self._parts(methods, MINUS + rival, partial(_gap, self.clusters, rival))

    def _parts(self, methods: Iterable[str], figure: str, measure: _Measure) -> Parts:
        """A patient who is in several cohorts counts in the first that gives this figure."""
        wanted, found = set(methods), dict[str, list[Part]]()
        for source, repeats_people in zip(self.sources, self._repeats_people, strict=True):
            for method in filter(wanted.__contains__, source.methods):
                scored, earlier = source.methods[method], found.setdefault(method, [])
                new = np.ones(len(scored.samples), dtype=bool)
                if repeats_people and earlier:
                    seen = set(chain(*(part.scored.clusters.tolist() for part in earlier)))
                    new = np.array([name not in seen for name in scored.clusters.tolist()], bool)
                key = (figure, source.label, method, new.tobytes())
                if key not in self.measured:
                    self.measured[key] = measure(source, scored.only(new))
                if part := self.measured[key]:
                    earlier.append(part)
        return {method: parts for method, parts in found.items() if self._is_a_pool(parts)}

    def _is_a_pool(self, parts: Sequence[Part]) -> bool:
        """Two cohorts or more, which are not already pooled under their one cancer type."""
        if self.complete:
            return bool(parts)
        types = {part.source.cancer for part in parts}
        has_its_own_row = self.cancer == ACROSS and len(types) == 1 and ACROSS not in types
        return len(parts) > 1 and not has_its_own_row


def _standing(all_clusters: NDArray[np.str_], source: Source, scored: Scored) -> Part | None:
    if not scored.primary:
        return None
    standing = Standing.of(scored, all_clusters)
    own = standing.concordance
    return Part(source, scored, standing, own.interval(), *logit_effect(own))


def _gap(all_clusters: NDArray[np.str_], rival: str, source: Source, scored: Scored) -> Part | None:
    if rival not in source.methods:
        return None
    ours = scored.among(source.methods[rival].samples)
    gap = gap_between(ours, source.methods[rival].among(ours.samples), all_clusters)
    if gap is None or not (own := gap.difference).class_freedom:
        return None
    return Part(source, ours, gap, own.interval(), own.value, own.test(alone=True).error ** 2)


def _unadjusted_ratio(
    source: Source, scored: Scored, fields: pd.DataFrame | None = None
) -> Part | None:
    own = with_fields(scored, fields)
    patients = stratum(own, fields)
    if patients.obstacle:
        return None
    tested = Tested(own, Ratio.fit([patients], own.inflation))
    limits = tested.as_defined(*tested.ratio.limits())
    return Part(source, own, patients, limits, np.log(limits[0]), tested.ratio.error**2)


def _adjusted_ratio(source: Source, scored: Scored) -> Part | None:
    if source.baseline is None or not source.baseline.tests(scored.spec):
        return None
    if source.baseline.holds(scored.spec):
        return None
    return _unadjusted_ratio(source, scored, source.baseline.values)


def weights(parts: Sequence[Part]) -> Floats:
    """Each cohort's share in a pooled ROC-AUC or C-index, or in a difference of them."""
    own = np.array([part.scored.weight for part in parts])
    return own / own.sum()


def _pooled_standings(metric: str, found: Parts) -> Figures:
    totals = [
        Standing.pooled([p.figure for p in parts], weights(parts)) for parts in found.values()
    ]
    return _with_random_effects(metric, against_chance(totals), found, expit)


def _pooled_gaps(metric: str, found: Parts) -> Figures:
    totals = [Gap.pooled([p.figure for p in parts], weights(parts)) for parts in found.values()]
    table = difference_table(totals).rename(
        columns={"method_a": "method", "difference": "estimate"}
    )
    return _with_random_effects(metric, table, found, _as_difference)


def _as_difference(values: Floats) -> Floats:
    return np.clip(values, -1, 1)


def _pooled_ratios(metric: str, found: Parts, *verdicts: tuple[str, str, str]) -> Figures:
    totals = []
    for parts in found.values():
        widest = max((part.scored for part in parts), key=lambda each: each.inflation)
        totals.append(Tested(widest, Ratio.fit([part.figure for part in parts], widest.inflation)))
    # One model is fitted to all cohorts, so none has a weight.
    table, parts_table = _with_random_effects(metric, ratio_table(totals, *verdicts), found, np.exp)
    return table, parts_table.assign(weight=np.nan)


def _with_random_effects(
    metric: str, totals: pd.DataFrame, found: Parts, back: Callable[..., Floats]
) -> Figures:
    """The pooled rows and the cohorts' rows. `back` takes an effect to the metric's own scale."""
    rows, by_method = [], {}
    for method, parts in found.items():
        rows += [
            (method, p.source.label, *p.limits, p.scored.n, p.effect, p.variance, weight)
            for p, weight in zip(parts, weights(parts), strict=True)
        ]
        own: dict[str, float] = {"cohorts": len(parts), "n": sum(p.scored.n for p in parts)}
        if len(parts) >= LEAST_FOR_RANDOM_EFFECTS:
            effect, variance = np.array([(part.effect, part.variance) for part in parts]).T
            limits, own["tau2"], i2 = random_effects(effect, variance)
            with np.errstate(over="ignore"):
                own |= zip(_RANDOM_EFFECTS_COLUMNS, (*back(limits), i2), strict=True)
        by_method[method] = own
    table = totals.drop(columns="n", errors="ignore").assign(metric=metric)
    table = table.join(pd.DataFrame.from_dict(by_method, orient="index"), on="method")
    cohorts = pd.DataFrame(rows, columns=["method", *PART_COLUMNS[2:-1]]).assign(metric=metric)
    return table.sort_values(["estimate", "method"], ascending=[False, True]), cohorts

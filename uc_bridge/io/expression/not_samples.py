"""Columns of numbers that describe the genes: lengths, positions, means, test statistics.

A name only casts doubt on a column, and its values decide. So a poor sample that is named like the
others, or that the clinical table lists, always stays.
"""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from uc_bridge.cohort import Floats
from uc_bridge.errors import InputError, some
from uc_bridge.io.expression.orientation import in_clinical
from uc_bridge.io.expression.source import Expression, Options
from uc_bridge.io.tables.text import key

# For tables with too few genes or samples for their values to tell.
_STATISTIC = re.compile(
    r".*(mean|median|average|avg|pval|padj|fdr|qval|foldchange|logfc|log2fc|lfc|length|stdev).*"
    r"|stat|logcpm|aveexpr|start|end|stop|chr(om(osome)?)?|strand|gc(content)?"
)
_SUMMARIES: tuple[Callable[..., Floats], ...] = (
    np.mean,
    np.sum,
    np.median,
    np.min,
    np.max,
    np.std,
    np.var,
)
_FEWEST_GENES, _FEWEST_SAMPLES, _MOST_GENES = 10, 3, 3000


def without_descriptions(source: Expression, options: Options) -> Expression:
    """The table without its columns that are no samples."""
    source = _without_odd_columns(source, options)
    values = source.values[:, :: source.values.shape[1] // _MOST_GENES + 1]
    fractional, is_filled = _fractional(values), (values > 0).sum(axis=1) >= 2 * _FEWEST_GENES
    is_whole, is_decimal = is_filled & (fractional == 0), is_filled & (fractional > 0.8)
    if is_whole.any() and is_decimal.any():
        names = np.array(source.samples)
        named = options.keep | options.ignore
        is_listed = len(in_clinical(source.samples, options.clinical)) == len(names)
        if not (is_listed or any(named.issuperset(names[kind]) for kind in (is_whole, is_decimal))):
            raise InputError(
                f"{source.label} has whole numbers in {some(names[is_whole].tolist(), 3)} and "
                f"decimals in {some(names[is_decimal].tolist(), 20)}, which are hardly one unit. "
                "Name the columns of one kind with --ignore, or with --keep if all are samples."
            )
    return source


def _without_odd_columns(source: Expression, options: Options) -> Expression:
    names = source.samples
    stems = [re.split(r"[\d\W_]", name)[0][:3].casefold() for name in names]
    sharing = Counter(stems)
    is_word = np.array([not re.search(r"\d", re.sub(r"(?i)log(2|10)", "", n)) for n in names])
    is_named = np.array([bool(_STATISTIC.fullmatch(key(name))) for name in names])
    is_named &= is_word | (is_named.mean() < 0.75)
    is_rare = np.array([sharing[stem] <= min(2, len(names) / 4) for stem in stems])
    doubted = is_word | is_named | is_rare
    if not doubted.any():
        return source
    listed = in_clinical(names, options.clinical)
    doubted &= [name not in listed and name not in options.keep for name in names]
    is_named &= doubted
    if is_named.sum() > 1 and (is_named | (is_word & doubted)).all() and is_named.mean() >= 0.5:
        raise InputError(
            f"{source.label} holds statistics about genes ({some(names)}), and no samples. Import "
            "the table that they were computed from, or name the samples with --keep."
        )
    trusted = ~doubted if (~doubted).sum() >= _FEWEST_SAMPLES else ~is_named
    values = source.values[:, :: source.values.shape[1] // _MOST_GENES + 1]
    dropped, unclear = is_named.copy(), []
    for at in np.flatnonzero(doubted & ~is_named):
        others = trusted & (np.arange(len(names)) != at)
        if others.sum() < _FEWEST_SAMPLES:
            continue
        # Spread over the table, fifty samples show what a sample is like.
        samples = _Samples(values[np.flatnonzero(others)[:: others.sum() // 50 + 1]])
        stands_out = is_word[at] and not trusted[at]
        if samples.rule_out(values[at], values[others]):
            dropped[at] = True
        elif samples.are_alike:
            likeness = samples.likeness(values[at])
            dropped[at] = stands_out and samples.differ_from(values[at], likeness)
            if not dropped[at] and likeness < (samples.least_likeness if stands_out else 0.3):
                unclear.append(names[at])
        elif stands_out and others.sum() >= 5 and not is_word[others].any():
            unclear.append(names[at])
    if unclear:
        raise InputError(
            f"{source.label}: {some(unclear, 10)} could be samples, or numbers that describe the "
            "genes. Name each with --keep if it is a sample, and with --ignore if not."
        )
    if not dropped.any():
        return source
    left = np.array(names)[dropped].tolist()
    note = f"Left out, as describing the genes (--keep overrules this): {some(left, 30)}."
    source = replace(source, notes=[*source.notes, note], passed_over=(*source.passed_over, *left))
    return source.subset(samples=~dropped)


def _fractional(values: Floats) -> Floats:
    return np.sum(values % 1 > 0, axis=-1) / np.maximum(np.sum(np.abs(values) > 0, axis=-1), 1)


class _Samples:
    """What the columns that are surely samples look like. `values` is samples by genes."""

    def __init__(self, values: Floats) -> None:
        self.known = ~np.isnan(values).any(axis=0)
        self.values = values[:, self.known]
        self.has_genes = self.known.sum() >= _FEWEST_GENES

    def rule_out(self, column: Floats, every_sample: Floats) -> bool:
        """Whether the column is of another kind than any sample, or is computed from them."""
        known = ~np.isnan(column[self.known])
        own = column[self.known][known]
        if len(own) < _FEWEST_GENES:
            return False
        values = self.values[:, known]
        fractional, tops = _fractional(values), np.abs(values).max(axis=1)
        top = np.abs(own).max()
        return bool(
            (_fractional(own) > 0.5 and fractional.max() == 0)
            or (_fractional(own) == 0 and fractional.min() > 0.8)
            or ((own < 0).mean() > 0.1 and values.min() >= 0)
            or (top > 1000 * tops.max() or (top > 5 * tops.max() and tops.max() < 35))
            or (top <= 1 and tops.min() > 5)
            or _is_summary(own, every_sample[:, self.known][:, known])
        )

    @cached_property
    def _ranks(self) -> Floats:
        return pd.DataFrame(self.values.T).rank().to_numpy().T

    @cached_property
    def _own_likeness(self) -> Floats:
        total = self._ranks.sum(axis=0)
        return np.array([_correlation(ranks, total - ranks) for ranks in self._ranks])

    @property
    def are_alike(self) -> bool:
        """False for z-scores and ratios, in which genes have no level of their own."""
        return bool(self.has_genes and np.median(self._own_likeness) > 0.6)

    @property
    def least_likeness(self) -> float:
        return min(0.8, 1 - 2 * (1 - self._own_likeness.min()))

    def likeness(self, column: Floats) -> float:
        """Spearman's correlation with the samples' mean ranks."""
        known = ~np.isnan(own := column[self.known])
        return _correlation(pd.Series(own[known]).rank().to_numpy(), self._ranks.sum(axis=0)[known])

    def differ_from(self, column: Floats, likeness: float) -> bool:
        """Too unlike the samples, or so free of their noise that it is an average of some."""
        own = self._own_likeness
        never_zero = (self.values == 0).sum(axis=1).min() >= 20 and (column != 0).all()
        is_average = (
            len(own) >= 6 and self.known.sum() >= 25 and 1 - likeness < 0.35 * (1 - own.max())
        )
        return likeness < (0.8 if never_zero else 0.6 * np.median(own)) or is_average


def _correlation(one: Floats, other: Floats) -> float:
    varies = len(one) > 2 and np.ptp(one) > 0 and np.ptp(other) > 0
    return float(np.corrcoef(one, other)[0, 1]) if varies else 0.0


def _is_summary(column: Floats, values: Floats) -> bool:
    """Whether the column is a statistic of the samples, and no copy of one."""
    rounding = 0.51 if _fractional(column) == 0 and column.max() > 100 else 0.006
    unbiased = len(values) / (len(values) - 1)  # R divides a variance by n - 1.
    return not (values == column).all(axis=1).any() and any(
        np.allclose(column, summary * factor, rtol=1e-3, atol=rounding)
        for summary in (statistic(values, axis=0) for statistic in _SUMMARIES)
        for factor in (1, unbiased, unbiased**0.5)
    )

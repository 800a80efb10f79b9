"""From finished runs to the tables of a comparison."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import merged_by, patients
from uc_bridge.evaluate import pooling, verdicts
from uc_bridge.evaluate.added_value import is_baseline_model
from uc_bridge.evaluate.metrics import CALL_METRICS, Scored, primary_metric
from uc_bridge.evaluate.runs import Run, Unranked
from uc_bridge.stats.intervals import central_range, permutation_p
from uc_bridge.tl.sample_quality import Components, components, quality

METRIC_COLUMNS = [
    "method", "cohort", "endpoint", "protocol", "metric", "estimate", "low", "high", "n",
    "transductive", "derived_here", "status", "note",
]  # fmt: skip
_KEYS = ["method", "cohort", "endpoint", "protocol"]
_PREDICTION_COLUMNS = [
    *_KEYS, "repeat", "fold", "sample", "patient", "score", "quantile", "call", "outcome", "months",
    "cluster", "turned", "is_probability",
]  # fmt: skip
_UNJUDGED_COLUMNS = ["method", "cohort", "fold", "sample", "patient", "score", "call"]
_UNDETERMINED = {
    "roc_auc": "no fold has both a responder and a non-responder with a score",
    "c_index": "no fold has two scored patients whose survival can be compared",
    "hazard_ratio": "the training median leaves a group that is empty or has no event",
    "ppv": "no patient is predicted to respond",
    "npv": "every patient is predicted to respond",
    "calibration_intercept": "a probability is exactly 0 or 1, and so has no log odds",
    "calibration_slope": (
        "a probability is exactly 0 or 1, or they are constant, or separate the classes completely"
    ),
}


@dataclass(frozen=True)
class Tables:
    metrics: pd.DataFrame
    """Every metric of every method in each cohort, with its 95% interval."""
    differences: pd.DataFrame
    """Each pair of ranked methods on their common patients, with the `verdict`."""
    ranking: pd.DataFrame
    """Per cohort, the ranked methods, with their tests against chance."""
    pooled: pd.DataFrame
    """Each method's figures and verdicts over all the cohorts that it learned nothing from."""
    pooled_from: pd.DataFrame
    """What each cohort put into `pooled`."""
    predictions: pd.DataFrame
    """Each held-out score, with its call and outcome."""
    unjudged: pd.DataFrame
    """The scores and calls of patients who have survival but no response. No metric uses them."""
    features: pd.DataFrame
    """How often each feature was used across the fits of a cross-validation, and its weight."""
    permutations: pd.DataFrame
    """The primary metric in each permutation."""
    scored: dict[tuple[str, str], dict[str, Scored]]
    """By cohort and endpoint, each method's held-out scores as the statistics read them."""
    unranked: dict[tuple[str, str], dict[str, Unranked]]
    """By cohort and endpoint, why each of the other methods is not in `ranking`."""


@dataclass(frozen=True)
class Entry:
    """One run, judged on one endpoint in one group of patients."""

    run: Run
    cohort: str
    endpoint: str
    scored: Scored | None
    derived_here: bool
    whole_cohort: bool

    @property
    def keys(self) -> dict[str, str]:
        names = (self.run.spec.name, self.cohort, self.endpoint, self.run.protocol)
        return dict(zip(_KEYS, names, strict=True))

    @property
    def unranked(self) -> Unranked | None:
        if self.scored is None:
            return self.run.lacks if self.run.lacking else Unranked.FAILED
        if self.derived_here:
            return Unranked.DERIVED
        return None if self.scored.primary else Unranked.TOO_FEW


def tabulate(
    runs: Sequence[Run],
    subgroups: Mapping[str, Mapping[str, pd.Index]],
    sources: Mapping[str, pooling.Source],
) -> Tables:
    """All the tables of a comparison.

    Both mappings are keyed by a scheme's label. `subgroups` gives each subgroup's label and
    samples, and `sources` describes the cohorts to pool.
    """
    null = _null_table([run for run in runs if run.scheme.permutation is not None])
    observed = [run for run in runs if run.scheme.permutation is None]
    groups: dict[tuple[str, str], list[Entry]] = {}
    for run in observed:
        for entry in _entries(run, subgroups.get(run.scheme.label, {})):
            groups.setdefault((entry.cohort, entry.endpoint), []).append(entry)
    entries = [entry for group in groups.values() for entry in group]
    pairs, ranks, to_pool = [], [], []
    for (cohort, endpoint), group in groups.items():
        rivals = (e for e in group if not (e.unranked or is_baseline_model(e.run.spec)))
        ranked = [e.scored for e in rivals if e.scored]
        n_subgroups = 1 if group[0].whole_cohort else len(subgroups[group[0].run.scheme.label])
        where = {"cohort": cohort, "endpoint": endpoint}
        pairs.append(verdicts.paired_differences(ranked, n_subgroups).assign(**where))
        ranks.append(verdicts.ranking(ranked, n_subgroups).assign(**where))
        if cohort in sources:
            to_pool.append(sources[cohort].scored_by(ranked))
    pooled, pooled_from = pooling.pool(to_pool)
    predictions = [
        e.scored.table().assign(**e.keys) for e in entries if e.scored and e.whole_cohort
    ]
    metrics = [row for entry in entries for row in metric_rows(entry, null)]
    return Tables(
        metrics=pd.DataFrame(metrics, columns=METRIC_COLUMNS),
        differences=stack(pairs, ["cohort", "endpoint", *verdicts.DIFFERENCE_COLUMNS]),
        ranking=stack(ranks, ["cohort", "endpoint", *verdicts.RANKING_COLUMNS]),
        pooled=pooled,
        pooled_from=pooled_from,
        predictions=stack(predictions, _PREDICTION_COLUMNS),
        unjudged=stack([part for run in observed for part in _unjudged(run)], _UNJUDGED_COLUMNS),
        features=stack(
            [_features(run) for run in observed if run.status == "ok" and not run.scheme.external],
            ["method", "feature", "share_of_fits", "mean_weight"],
        ),
        permutations=null,
        scored={
            key: {e.run.spec.name: e.scored for e in group if e.scored}
            for key, group in groups.items()
            if group[0].whole_cohort
        },
        unranked={
            key: {e.run.spec.name: e.unranked for e in group if e.unranked}
            for key, group in groups.items()
        },
    )


def stack(parts: list[pd.DataFrame], columns: list[str]) -> pd.DataFrame:
    """The parts as one table, which has these columns even if it is empty."""
    filled = [part[columns] for part in parts if len(part)]
    return pd.concat(filled, ignore_index=True) if filled else pd.DataFrame(columns=columns)


def _entries(run: Run, subgroups: Mapping[str, pd.Index]) -> Iterator[Entry]:
    scheme = run.scheme
    derived = run.derived_here
    for endpoint in scheme.judged_on:
        scored = Scored.gather(scheme, run.spec, run.fits, endpoint) if run.status == "ok" else None
        yield Entry(run, scheme.label, endpoint, scored, derived, True)
        if scored is None:
            continue
        for label, samples in subgroups.items():
            part = scored.only(scored.samples.isin(samples))
            yield Entry(run, label, endpoint, part, derived, False)


def metric_rows(entry: Entry, null: pd.DataFrame | None = None) -> Iterator[dict[str, Any]]:
    """Its rows of `metrics`. `null` has the results of any permutations."""
    run, scored = entry.run, entry.scored
    notes = run.notes
    if scored and entry.endpoint != run.scheme.endpoint:
        notes.append("a response score, judged on survival")
    if scored and scored.turned and entry.endpoint != "response":
        notes.append("a high score is taken for low risk, so a hazard ratio below 1 supports it")
    common = {
        **entry.keys,
        "n": scored.n if scored else 0,
        "transductive": run.scheme.is_transductive(run.spec),
        "derived_here": entry.derived_here,
    }

    def row(metric: str, limits: Sequence[float] | None, status: str, note: str) -> dict[str, Any]:
        numbers = dict(zip(("estimate", "low", "high"), limits or (np.nan,) * 3, strict=True))
        found = {**common, "metric": metric, **numbers, "status": status, "note": note}
        # Calls split at the cohort's own median depend on its other patients. Scores do not.
        is_split = metric in (*CALL_METRICS, "hazard_ratio")
        at_own_median = is_split and run.scheme.splits_at_own_median(run.spec)
        return found | {"transductive": True} if at_own_median else found

    name = primary_metric(entry.endpoint)
    if scored is None:
        yield row(name, None, run.status, "; ".join(notes))
        return
    reasons = _UNDETERMINED | scored.why_no_auc()
    for metric, limits in scored.metrics().items():
        if limits:
            yield row(metric, limits, "ok", "; ".join(notes))
        else:
            yield row(metric, None, "not-run", reasons.get(metric, "no cut-off was learned"))
    if null is None:
        return
    shuffled = null.loc[null["method"] == run.spec.name, "estimate"].to_numpy(dtype=float)
    if len(shuffled) and scored.primary and entry.whole_cohort and not run.scheme.external:
        if failed := np.isnan(shuffled).sum():
            yield row("permutation_p", None, "failed", f"{failed} permutations gave no result")
            return
        note = f"{len(shuffled)} permutations"
        yield row(f"null_{name}", central_range(shuffled), "ok", f"mean and central 95% of {note}")
        yield row("permutation_p", permutation_p(shuffled, scored.primary.value), "ok", note)


def _unjudged(run: Run) -> Iterator[pd.DataFrame]:
    if (cohort := run.scheme.survival_only) is None or run.status != "ok":
        return
    everyone = pd.DataFrame({"sample": cohort.obs_names, "patient": patients(cohort)})
    for split, fit in zip(run.scheme.splits, run.fits, strict=True):
        if not fit.survival_only:
            continue
        score = np.array(fit.survival_only)
        call = np.where(np.isnan(fit.threshold), np.nan, score > fit.threshold)
        rows = everyone.iloc[run.scheme.survival_only_rows(split)]
        rows = rows.assign(method=run.spec.name, cohort=run.scheme.label, fold=split.fold + 1)
        yield rows.assign(score=score, call=pd.array(call, dtype="Int8"))[np.isfinite(score)]


def _null_table(runs: Sequence[Run]) -> pd.DataFrame:
    rows = []
    for run in runs:
        scheme, ok = run.scheme, run.status == "ok"
        estimate = (
            Scored.gather(scheme, run.spec, run.fits, scheme.endpoint).primary if ok else None
        )
        rows.append((run.spec.name, scheme.permutation, estimate.value if estimate else np.nan))
    return pd.DataFrame(rows, columns=["method", "permutation", "estimate"])


def _features(run: Run) -> pd.DataFrame:
    used = [fit.importances for fit in run.fits if fit.importances is not None]
    if not any(map(len, used)):
        return pd.DataFrame()
    weights = pd.concat([each for each in used if len(each)]).groupby(level=0)
    table = pd.DataFrame(
        {"share_of_fits": weights.size() / len(used), "mean_weight": weights.sum() / len(used)}
    )
    order = np.lexsort((-table["mean_weight"].abs(), -table["share_of_fits"]))
    return table.iloc[order].rename_axis("feature").reset_index().assign(method=run.spec.name)


def assess(cohorts: Mapping[str, AnnData]) -> tuple[pd.DataFrame, Components | None]:
    """Every sample's checks, and its place on the components of all cohorts together."""
    tables = []
    for position, (label, cohort) in enumerate(cohorts.items()):
        table = quality(cohort).reset_index()
        if not merged_by(cohort):
            table["cohort"] = label
        elif position:
            table["cohort"] = f"{label}: " + table["cohort"]
        tables.append(table)
    table, found = pd.concat(tables, ignore_index=True), components(list(cohorts.values()))
    table[["pc1", "pc2"]] = found.scores if found else np.nan
    return table, found

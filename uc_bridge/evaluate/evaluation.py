"""Everything that a comparison found, and what is worked out from it on request."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from uc_bridge import r
from uc_bridge.cohort import Floats
from uc_bridge.errors import InputError, some
from uc_bridge.evaluate.added_value import (
    ADDED_VALUE_COLUMNS,
    NOT_RUN,
    Baseline,
    BaselineDesign,
    added_value_table,
    is_baseline_model,
)
from uc_bridge.evaluate.fitting import MAX_FEATURES_KEPT
from uc_bridge.evaluate.metrics import Scored
from uc_bridge.evaluate.runs import with_fallbacks
from uc_bridge.evaluate.tables import Tables
from uc_bridge.models.features import usable_genes
from uc_bridge.models.registry import MethodSpec, registry
from uc_bridge.r.adapters.annotation import GO_PACKAGES
from uc_bridge.stats.intervals import Estimate
from uc_bridge.tl import enrichment
from uc_bridge.tl.enrichment import GeneSets, measured_sets, sized
from uc_bridge.tl.sample_quality import Components

ENRICHMENT_COLUMNS = ["method", *enrichment.COLUMNS]
MIN_SHARE_OF_FITS = 0.5
MIN_GENES = 3
SET_SIZES: tuple[int, int] = (10, 500)
THRESHOLDS = np.arange(1, 61) / 100
RESPONSE_RATE_COLUMNS = [
    "method", "cohort", "group", "n", "responders", "rate", "low", "high", "derived_here",
]  # fmt: skip
DECISION_COLUMNS = [
    "method", "cohort", "basis", "threshold", "net_benefit", "low", "high", "treat_all",
    "treated", "n", "derived_here",
]  # fmt: skip


class FeatureEnrichment(NamedTuple):
    table: pd.DataFrame
    """`method`, then the columns of `tl.over_representation`, for sets that hold a chosen gene."""
    reason: str
    """Why methods that select genes are absent from the table; empty if none is."""


def enrich_features(
    features: pd.DataFrame,
    cohort: AnnData,
    gene_sets: GeneSets = "go-bp",
    *,
    specs: Sequence[MethodSpec] = (),
) -> FeatureEnrichment:
    """Test the genes that each method chose in half of its fits or more. Writes no slot.

    `features` is a comparison's table, and `cohort` holds the patients that it cross-validated. The
    background is the genes that the method could choose from. Signatures, random genes and methods
    that weigh most genes are passed over. `specs` describes methods that are not built in.
    """
    known = registry() | {spec.name: spec for spec in specs}
    usable = usable_genes(cohort) if len(features) else []
    lists, reasons = {}, []
    for method, rows in features.groupby("method"):
        spec = known.get(str(method))
        if spec is not None and not _may_select(spec):
            continue
        share = rows[rows["mean_weight"] != 0].set_index("feature")["share_of_fits"]
        used = share[share.index.isin(cohort.var_names)]
        # Skip a method that weighs most genes, or as many as a fit can report: it selects none.
        if used.empty or used.sum() > min(len(usable) / 2, 0.9 * MAX_FEATURES_KEPT):
            continue
        chosen = frozenset(used.index[used >= MIN_SHARE_OF_FITS])
        candidates = spec.estimator.chooses_among(cohort, usable) if spec else usable
        if candidates is None:
            continue
        if len(chosen) < MIN_GENES:
            reasons.append(f"{method} chose fewer than {MIN_GENES} genes in half of its fits.")
        else:
            lists[method] = chosen, frozenset(candidates).union(used.index)
    if lists and gene_sets == "go-bp" and (absent := r.unavailable(*GO_PACKAGES)):
        lists, reasons = {}, [f"The Gene Ontology is not available. {absent}"]
    tables = []
    try:
        everyone = frozenset().union(*(pool for _, pool in lists.values()))
        sets = measured_sets(gene_sets, pd.Index(sorted(everyone))) if lists else {}
    except InputError as error:
        lists, reasons = {}, [str(error)]
    for method, (chosen, pool) in lists.items():
        try:
            own = sized({name: pool & genes for name, genes in sets.items()}, len(pool), *SET_SIZES)
        except InputError:
            reasons.append(f"No gene set has {SET_SIZES[0]} of the genes open to {method}.")
            continue
        found = enrichment.overlap_tests(chosen, own, len(pool)).query("overlap > 0")
        if found.empty:
            reasons.append(f"No tested gene set holds a gene that {method} chose.")
        else:
            tables.append(found.assign(method=method)[ENRICHMENT_COLUMNS])
    table = (
        pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=ENRICHMENT_COLUMNS)
    )
    return FeatureEnrichment(table, " ".join(reasons))


def _may_select(spec: MethodSpec) -> bool:
    """Whether outcomes alone choose its genes. Fixed lists would show up as enriched sets."""
    return spec.learns == "outcomes" and spec.needs.all_genes and not spec.needs.gene_lists


@dataclass(frozen=True, repr=False)
class Evaluation(Tables):
    cohort: AnnData
    """The cohort that was given, less what `subset` left out."""
    patients: dict[str, pd.DataFrame]
    """For each cohort that was scored, by its label in the tables, the rows of `obs`."""
    everyone: dict[str, pd.DataFrame]
    """As `patients`, with the samples that lack the outcome."""
    flow: pd.DataFrame
    """By cohort: its `title` and the samples `imported`. For an external one, also the patients
    `trained_on`, those `left_out` of training for being in both, the shared `genes`, whether
    expression was `standardised`, and the fields that were `rescaled`. `selected` counts the
    samples that `subset` kept, and `units` are those of TMB and TNB."""
    subgroups: dict[str, str]
    """For each subgroup's label in the tables, its cohort's."""
    baseline: Baseline
    designs: dict[str, BaselineDesign]
    """The baseline in each cohort that has it."""
    methods: pd.DataFrame
    """Each method's summary and reference."""
    specs: list[MethodSpec]
    gene_sets: GeneSets
    quality: pd.DataFrame
    """Checks on every sample of the cohort and of the validation cohorts."""
    components: Components | None
    overlap: pd.DataFrame
    """The training samples that were left out of a cohort's models, and why."""
    notes: list[str]
    cautions: dict[str, str | None]
    """The notes that change the answer, gravest first, each with its method if it has one."""
    run: dict[str, Any]
    """Inputs, parameters and versions, as in `run.json`."""

    @property
    def endpoint(self) -> str:
        return str(self.run["parameters"]["endpoint"])

    @cached_property
    def added_value(self) -> pd.DataFrame:
        """Each score's ratio given the baseline, by cohort. Worked out on first use."""
        specs, parts = {spec.name: spec for spec in with_fallbacks(self.specs)}, []
        for (cohort, endpoint), scored in self.scored.items():
            rows = self.headline
            rows = rows[(rows["cohort"] == cohort) & (rows["endpoint"] == endpoint)]
            # A method whose reduced variant ran has its row under that name.
            wanted = {
                name: spec
                for name, spec in specs.items()
                if (name in scored or spec.fallback not in scored) and not is_baseline_model(spec)
            }
            if design := self.designs.get(cohort):
                tested = [name for name, spec in wanted.items() if design.tests(spec)]
                parts.append(added_value_table(rows[rows["method"].isin(tested)], scored, design))
            elif self.baseline.asked:
                rows = rows.loc[
                    rows["method"].isin(list(wanted)), [*ADDED_VALUE_COLUMNS[:4], "derived_here"]
                ]
                why = "the cohort lacks the baseline's columns"
                parts.append(rows.assign(verdict=NOT_RUN, status="not-run", note=why))
        filled = [part for part in parts if len(part)] or [pd.DataFrame()]
        return pd.concat(filled, ignore_index=True).reindex(columns=ADDED_VALUE_COLUMNS)

    @cached_property
    def response_rates(self) -> pd.DataFrame:
        """The response rate on each side of each method's cut-off, with its 95% interval.

        Where the cut-off differs between repeats, the counts are means over them.
        """
        rows = []
        known = self.metrics[self.metrics["metric"].isin(["ppv", "npv"])].dropna(subset="estimate")
        for row in known.itertuples():
            if not (scored := self.scored.get((row.cohort, row.endpoint), {}).get(row.method)):
                continue  # A subgroup.
            if row.metric == "ppv":
                group, rate = "predicted responders", (row.estimate, row.low, row.high)
            else:
                group, rate = (
                    "predicted non-responders",
                    (1 - row.estimate, 1 - row.high, 1 - row.low),
                )
            is_in = scored.call == (row.metric == "ppv")
            sizes = is_in.sum(axis=1).mean(), (is_in @ scored.outcome.event).mean()
            rows.append((row.method, row.cohort, group, *sizes, *rate, row.derived_here))
        return pd.DataFrame(rows, columns=RESPONSE_RATE_COLUMNS)

    @cached_property
    def feature_enrichment(self) -> FeatureEnrichment:
        """Worked out on first use, since reading the gene sets takes seconds."""
        cross_validated = self.cohort[next(iter(self.patients.values())).index]
        return enrich_features(self.features, cross_validated, self.gene_sets, specs=self.specs)

    @property
    def enrichment(self) -> pd.DataFrame:
        """The gene sets among the genes that each method keeps choosing."""
        return self.feature_enrichment.table

    @property
    def headline(self) -> pd.DataFrame:
        """The rows of `metrics` that hold ROC-AUC or the C-index."""
        return self.metrics[self.metrics["metric"].isin(["roc_auc", "c_index"])]


def decision_curves(
    result: Evaluation,
    methods: str | Sequence[str] | None = None,
    *,
    cohort: str | None = None,
    thresholds: ArrayLike = THRESHOLDS,
) -> pd.DataFrame:
    """Net benefit of treating by each method's held-out predictions.

    That is responders treated per patient, less non-responders treated times the threshold's odds.
    Treating none scores 0.

    Parameters
    ----------
    result
        A comparison on response.
    methods
        By default all. Only patients that all of them can score count, so that the curves can be
        compared.
    cohort
        One of the comparison's cohorts; by default its first.
    thresholds
        Chances of response at which treatment is just worth giving; by default 0.01 to 0.60.

    Returns
    -------
    A row per method and `threshold`, with `net_benefit` and its pointwise 95% limits `low` and
    `high`, the net benefit of `treat_all`, the share `treated`, and `n`. `basis` is `probability`
    where patients at or above the threshold are treated, and `call` where the method has no
    probabilities and its training cut-off decides.

    Examples
    --------
    >>> ucb.pl.decision_curves(ucb.decision_curves(result, ["integrated", "tmb"]))
    """
    cohort = next(iter(result.patients)) if cohort is None else cohort
    cuts = np.ravel(thresholds).astype(float)
    if not (cuts.size and ((cuts > 0) & (cuts < 1)).all()):
        raise InputError("Thresholds are chances of response above 0 and below 1, such as 0.2.")
    rows = called(result, cohort)
    if rows.empty:
        raise InputError(
            f"Decision curves need response predictions, and there are none for '{cohort}'. "
            f"The comparison's cohorts are {some(result.patients)}, and it predicts "
            f"{result.endpoint}."
        )
    scored = rows["method"].unique().tolist()
    names = [methods] if isinstance(methods, str) else list(scored if methods is None else methods)
    if unknown := [name for name in names if name not in scored]:
        raise InputError(f"There are no predictions of {some(unknown)}. Choose {some(scored, 12)}.")
    rows = on_shared_samples(rows, names)
    if rows["outcome"].nunique() < 2:
        raise InputError(
            f"The patients that {some(names)} can all score do not include both a responder and a "
            "non-responder. Choose fewer `methods`."
        )
    metrics = result.metrics[result.metrics["cohort"] == cohort]
    derived = set(metrics.loc[metrics["derived_here"], "method"])
    held_out = result.scored[cohort, "response"]
    points = [
        {"method": name, "cohort": cohort, "derived_here": name in derived, **point}
        for name in dict.fromkeys(names)
        for point in _curve(rows[rows["method"] == name], cuts, held_out[name])
    ]
    return pd.DataFrame(points, columns=DECISION_COLUMNS)


def called(result: Evaluation, cohort: str) -> pd.DataFrame:
    """A cohort's response predictions, of the methods that made a call in every fold."""
    rows = result.predictions
    rows = rows[(rows["cohort"] == cohort) & (rows["endpoint"] == "response")]
    return rows[~rows["method"].isin(rows.loc[rows["call"].isna(), "method"])]


def on_shared_samples(predictions: pd.DataFrame, methods: Sequence[str]) -> pd.DataFrame:
    """These methods' predictions of the samples that all of them scored."""
    rows = predictions[predictions["method"].isin(methods)]
    return rows[rows.groupby("sample")["method"].transform("nunique") == len(set(methods))]


def _curve(rows: pd.DataFrame, cuts: Floats, method: Scored) -> Iterator[dict[str, Any]]:
    probable = method.gives_probability
    column = "score" if probable else "call"
    by_repeat = rows.pivot(index="sample", columns="repeat", values=column)
    samples = rows.drop_duplicates("sample").set_index("sample").loc[by_repeat.index]
    chances, responder = by_repeat.to_numpy(dtype=float), samples["outcome"].to_numpy() == 1
    clusters = samples["cluster"].nunique()
    inflation = method.inflation if probable else method.call_inflation
    for cut in cuts:
        worth = np.where(responder, 1, -cut / (1 - cut))
        # A call is 0 or 1, so it is the same at every threshold.
        treated = (chances >= cut).mean(axis=1)
        benefit = treated * worth
        influence = (benefit - benefit.mean()) / len(benefit)
        # Add the variance of one responder, so that the interval never has zero width.
        estimate = Estimate(benefit.mean(), influence, "real", clusters, len(benefit) ** -2)
        value, low, high = estimate.interval(samples["cluster"], inflation)
        yield {
            "basis": "probability" if probable else "call",
            "threshold": cut,
            "net_benefit": value,
            "low": low,
            "high": high,
            "treat_all": worth.mean(),
            "treated": treated.mean(),
            "n": samples["patient"].nunique(),
        }

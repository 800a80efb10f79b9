"""A benchmark: fixed scores in many cohorts, pooled as a comparison pools its cohorts.

Cohorts are scored one at a time and then let go, so that memory holds few at once.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import count_patients, fold_groups, info, outcome
from uc_bridge.errors import UcBridgeError, some
from uc_bridge.evaluate import pooling
from uc_bridge.evaluate.added_value import Baseline, BaselineDesign
from uc_bridge.evaluate.fixed_scores import (
    ENDPOINTS,
    FixedScores,
    score_fixed,
    signature_of,
    single_genes,
)
from uc_bridge.evaluate.metrics import Scored, primary_metric
from uc_bridge.evaluate.pooling import ACROSS, NOT_STATED, Figures, Pool, Source
from uc_bridge.evaluate.random_genes import RandomSignatures, Standardised, linear_weights
from uc_bridge.evaluate.runs import Unranked, absent_genes_note, unmatched_origins
from uc_bridge.evaluate.tables import METRIC_COLUMNS, stack
from uc_bridge.models import registry
from uc_bridge.models.registry import MethodSpec
from uc_bridge.pp.origins import (
    from_origin,
    origin_names,
    public_cohort,
    public_origins,
    public_patients,
    unknown_origin,
)
from uc_bridge.pp.overlap import overlap
from uc_bridge.pp.specimens import UROTHELIAL
from uc_bridge.stats.intervals import central_range, permutation_p

TMB = "tmb"
LEAST_SHARE_TO_RANK = 0.25
"""A published signature with a smaller share of the others' patients would often lead by luck."""
RANKING_COLUMNS = [
    "cancer", "endpoint", "method", "rank", "rivals", "estimate", "low", "high", "cohorts", "n",
    "p_chance", "p_chance_adjusted", "verdict", "family_size",
]  # fmt: skip
_DIFFERENCE_COLUMNS = [
    "cancer", "endpoint", "method_a", "method_b", "metric", "estimate_a", "estimate_b",
    "difference", "low", "high", "cohorts", "n", "p_value", "p_adjusted", "verdict", "family_size",
]  # fmt: skip
_RANDOM_COLUMNS = [
    "cancer", "endpoint", "method", "estimate", "random_mean", "random_low", "random_high",
    "p_value", "draws", "cohorts", "n",
]  # fmt: skip
_GENE_COLUMNS = [
    "cancer", "method", "gene", "weight", "estimate", "low", "high", "cohorts", "n", "p_value",
    "p_adjusted",
]  # fmt: skip


@dataclass(frozen=True)
class Study:
    """A cohort to be judged, as it is known before it is loaded."""

    label: str
    title: str
    cancer: str
    load: Callable[["Study"], tuple["Study", AnnData]]
    """Gives the cohort, and what is then known of it, since another may have stood in."""
    left_out: str = ""
    """Why it is judged but not pooled, as a sentence."""
    stands_in_for: str = ""
    """The study that could not be read, of which this is a part or another copy."""
    is_users: bool = False
    may_share_with: Sequence[str] = ()
    """The studies in which to look for its patients. A user's are looked for in all."""
    facts: Mapping[str, str] = field(default_factory=dict)
    """Its `treatment`, `response`, `citation` and `terms`, where they are known."""


@dataclass(frozen=True)
class BenchmarkTables:
    """No table has a row for a patient."""

    metrics: pd.DataFrame
    """Each signature in each cohort, with the `reason` wherever a figure is not pooled."""
    pooled: pd.DataFrame
    """As a comparison's, for each `cancer` and `endpoint`."""
    pooled_from: pd.DataFrame
    """What each cohort put into `pooled`."""
    ranking: pd.DataFrame
    """For each `cancer` and `endpoint`, every signature's `rank` among the published ones."""
    differences: pd.DataFrame
    """Each of yours less each published signature, on the patients that they share."""
    random_genes: pd.DataFrame
    """Each of yours beside signatures of random genes with the same weights."""
    genes: pd.DataFrame
    """Each gene of yours as a score of its own: its pooled ROC-AUC for response."""
    correlations: pd.DataFrame
    """Spearman's correlation of each of yours with each published signature."""
    cohorts: pd.DataFrame
    """Every cohort, with its citation and terms, and why it failed or was not pooled."""
    shared_patients: pd.DataFrame
    """The pairs of cohorts that share patients, who count once in each pooled figure."""
    yours: Sequence[MethodSpec]
    rivals: Sequence[MethodSpec]
    absent_genes: dict[str, dict[str, list[str]]]
    """By cohort and each of yours that was scored there, the genes that it went without."""
    cautions: list[str]
    """What the answer warns of."""
    notes: list[str]
    """Doubts that do not change the answer."""
    run: dict[str, Any]
    """Inputs, parameters and versions, as in `run.json`."""

    @property
    def headline(self) -> pd.DataFrame:
        """The rows of `metrics` that hold ROC-AUC or the C-index."""
        return self.metrics[self.metrics["metric"].isin(["roc_auc", "c_index"])]


@dataclass
class _Judged:
    """What is kept of one cohort."""

    study: Study
    scores: FixedScores
    people: pd.Series
    """As a `Source` has them."""
    counts: dict[str, int]
    tmb: BaselineDesign | None
    genes: dict[str, dict[str, Scored]]
    """For each of the user's signatures, its single genes as scores of response."""
    standardised: Standardised | None
    derived: set[str]

    def poolable(self, endpoint: str) -> list[Scored]:
        scored = self.scores.scored.get(endpoint, {})
        return [each for name, each in scored.items() if name not in self.derived]


class Benchmarking:
    """Takes the studies one by one, and then gives the tables."""

    def __init__(
        self, yours: Sequence[MethodSpec], rivals: Sequence[MethodSpec], min_coverage: float
    ) -> None:
        self.yours, self.rivals, self.min_coverage = yours, rivals, min_coverage
        self.tmb = [] if TMB in _names(yours) else [registry.get(TMB)]
        self.weights = {
            spec.name: linear_weights(own) for spec in yours if (own := signature_of(spec))
        }
        self.studies: list[Study] = []
        self.judged: dict[str, _Judged] = {}
        self.failed: dict[str, str] = {}
        self.sources: dict[str, dict[str, str]] = {}
        """By cohort, the files that it was read from."""
        self.shared: list[tuple[str, str, int]] = []
        self.cautions: list[str] = []
        self.notes: list[str] = []

    def judge(self, studies: Sequence[Study], announce: Callable[[Study], None]) -> None:
        """Score each study. One whose source fails is recorded, and the others go on."""
        self.studies = list(studies)
        held: dict[str, AnnData] = {}
        for at, wanted in enumerate(studies):
            announce(wanted)
            try:
                study, cohort = wanted.load(wanted)
            except UcBridgeError as error:
                self.failed[wanted.label] = " ".join(str(error).split())
                continue
            self.judged[study.label] = self._judged(study, cohort)
            self.sources[study.label] = dict(info(cohort).sources)
            for label, other in held.items():
                if _may_share(self.judged[label].study, study):
                    self._join_patients(label, other, study.label, cohort)
            held = {
                label: each
                for label, each in (held | {study.label: cohort}).items()
                if any(_may_share(self.judged[label].study, later) for later in studies[at + 1 :])
            }

    def _judged(self, study: Study, cohort: AnnData) -> _Judged:
        others = [*self.tmb, *self.rivals]
        scores = score_fixed(cohort, study.label, self.yours, others, self.min_coverage)
        self.cautions += scores.notes
        if study.is_users:
            origins = {spec.derived_from for spec in self.yours if spec.name not in scores.derived}
            doubts = (unknown_origin(cohort, origin) for origin in sorted(filter(None, origins)))
            self.notes += filter(None, doubts)
        else:
            scores = replace(scores, derived=scores.derived | self._made_on_a_copy(cohort))
        response = outcome(cohort, "response")
        counts = {
            "patients": count_patients(cohort),
            "with_response": count_patients(cohort, response.known),
            "responders": count_patients(cohort, response.event == 1),
            "measured_genes": cohort.n_vars,
        }
        genes = {
            name: single_genes(cohort, list(self.weights[name].index), scored)
            for name, scored in scores.scored.get("response", {}).items()
            if name in self.weights
        }
        is_drawn_from = self.weights and not (study.left_out or info(cohort).panel)
        return _Judged(
            study,
            scores,
            pd.Series([f"{study.label} {name}" for name in fold_groups(cohort)], cohort.obs_names),
            counts,
            Baseline((TMB,)).within(cohort, "response"),
            genes,
            Standardised.of(cohort) if is_drawn_from else None,
            set(scores.derived),
        )

    def _made_on_a_copy(self, cohort: AnnData) -> set[str]:
        """A whole public cohort is never a hold-out for what was made on some copy of it."""
        origins = {spec.name: ",".join(public_origins(spec.derived_from)) for spec in self.yours}
        return {
            name for name, origin in origins.items() if any(from_origin(cohort, origin or None))
        }

    def _join_patients(self, first: str, a: AnnData, second: str, b: AnnData) -> None:
        found = overlap(a, b)
        # Between two cancers, a mere resemblance is chance. Only a sure match overrules the labels.
        in_doubt = len(found.pairs) or _cancers_agree(
            self.judged[first].study, self.judged[second].study
        )
        pairs = pd.concat([found.pairs, found.possible]) if in_doubt else found.pairs
        if found.could_miss or len(found.possible):
            pairs = pd.concat([pairs, _of_one_trial(a, b, pairs)])
        if pairs.empty:
            return
        people = {label: each.people for label, each in self.judged.items()}
        pooling.join_people(people, first, second, pairs)
        self.shared.append((first, second, count_patients(b, b.obs_names.isin(pairs["sample_b"]))))
        if len(found.pairs):
            # Whatever was made on one cohort was made on some patients of the other.
            ours, theirs = self.judged[first], self.judged[second]
            ours.derived |= theirs.scores.derived
            theirs.derived |= ours.scores.derived

    def tables(self, seed: int, run: dict[str, Any]) -> BenchmarkTables:
        in_order = _in_pooling_order([j for j in self.judged.values() if not j.study.left_out])
        standardised = {j.study.label: j.standardised for j in in_order if j.standardised}
        random = RandomSignatures(standardised, seed)
        pooled, parts, ranks, gaps, draws = [], [], [], [], []
        for endpoint in ENDPOINTS:
            sources = [_source(each, each.poolable(endpoint)) for each in in_order]
            pools = [each for each in pooling.pools(sources, complete=True) if each.methods]
            totals, own = pooling.stacked((p.cancer, f) for p in pools for f in self._figures(p))
            pooled.append(totals.assign(endpoint=endpoint))
            parts.append(own.assign(endpoint=endpoint))
            for pool in pools:
                where = {"cancer": pool.cancer, "endpoint": endpoint}
                leads = [pool.differences(spec.name, _names(self.rivals)) for spec in self.yours]
                gaps += [each.assign(**where) for each in leads]
                rows = totals[totals["cancer"] == pool.cancer]
                rows = rows[rows["metric"] == primary_metric(endpoint)]
                ranks.append(self._ranking(pool, rows, leads).assign(**where))
                draws.append(pd.DataFrame(self._among_random(pool, random)).assign(**where))
        pooled_from = stack(parts, ["endpoint", *pooling.PART_COLUMNS])
        derived = {name for judged in self.judged.values() for name in judged.derived}
        return BenchmarkTables(
            metrics=self._metrics(pooled_from),
            pooled=stack(pooled, ["endpoint", *pooling.COLUMNS]),
            pooled_from=pooled_from,
            ranking=stack(ranks, RANKING_COLUMNS),
            differences=stack(gaps, _DIFFERENCE_COLUMNS),
            random_genes=stack(draws, _RANDOM_COLUMNS),
            genes=stack(list(self._genes(in_order)), _GENE_COLUMNS),
            correlations=self._correlations(in_order),
            cohorts=self._cohorts(),
            shared_patients=pd.DataFrame(self.shared, columns=["cohort_a", "cohort_b", "patients"]),
            yours=self.yours,
            rivals=self.rivals,
            absent_genes={label: j.scores.absent_genes for label, j in self.judged.items()},
            notes=self.notes,
            cautions=[
                *self._absent_genes(in_order),
                *unmatched_origins(self.yours, derived),
                *self.cautions,
            ],
            run=run,
        )

    def _absent_genes(self, in_order: Sequence[_Judged]) -> Iterator[str]:
        """A gene that no cohort has is more likely a misspelling than a gap."""
        for spec in self.yours:
            absent = [each.scores.absent_genes.get(spec.name) for each in in_order]
            scored = [set(genes) for genes in absent if genes is not None]
            if scored and (nowhere := sorted(set.intersection(*scored))):
                yield absent_genes_note(spec.title, {some(nowhere): ["every cohort"]})

    def _figures(self, pool: Pool) -> Iterator[Figures]:
        """Yours are tested apart from the published ones, which would cost them power."""
        yours, rivals = _names(self.yours), _names(self.rivals)
        yield from pool.standings(yours)
        yield from pool.standings([*_names(self.tmb), *rivals])
        yield from pool.against(TMB, yours or rivals)
        yield from pool.ratios(yours)

    def _ranking(self, pool: Pool, rows: pd.DataFrame, leads: list[pd.DataFrame]) -> pd.DataFrame:
        """Yours has rank 1, plus the rivals that do better in the cohorts that both share.

        The rivals are put in order by that same count.
        """
        lead = pool.leads([*_names(self.yours), *_names(self.rivals)])
        # These are on the very same patients, even where one score has gaps.
        for each in filter(len, leads):
            lead.loc[each["method_a"].iloc[0], each["method_b"]] = each["difference"].to_numpy()
        sizes = rows.set_index("method")["n"].filter(_names(self.rivals))
        rivals = sizes.index[sizes >= LEAST_SHARE_TO_RANK * sizes.max()]
        lead = lead.loc[lead.index.isin([*_names(self.yours), *rivals]), rivals]
        places = pd.DataFrame({"rank": 1 + (lead < 0).sum(axis=1), "rivals": lead.count(axis=1)})
        table = rows.rename(columns={"p_value": "p_chance", "p_adjusted": "p_chance_adjusted"})
        table = table.join(places.astype("Int64"), on="method")
        table = table.sort_values(["rank", "estimate"], ascending=[True, False])
        # Pairs share different cohorts, so the counts can tie, and the best may still lose once.
        is_rival = table["method"].isin(rivals)
        table.loc[is_rival, "rank"] = np.arange(is_rival.sum()) + 1
        order = table.assign(is_rival=is_rival).sort_values(["rank", "is_rival"], kind="stable")
        return order.drop(columns="is_rival")

    def _among_random(self, pool: Pool, random: RandomSignatures) -> Iterator[dict[str, Any]]:
        """On the cohorts that measured enough genes to draw from."""
        for method, parts in pool.standing_parts(self.weights).items():
            parts = [part for part in parts if part.source.label in random.cohorts]
            if not (parts and random.can_replace(self.weights[method])):
                continue
            share = pooling.weights(parts)
            estimate = share @ [part.limits[0] for part in parts]
            drawn = share @ [
                random.concordances(self.weights[method], part.source.label, part.scored)
                for part in parts
            ]
            mean, low, high = central_range(drawn)
            yield {
                "method": method,
                "estimate": estimate,
                "random_mean": mean,
                "random_low": low,
                "random_high": high,
                "p_value": permutation_p(drawn, estimate)[0],
                "draws": len(drawn),
                "cohorts": len(parts),
                "n": sum(part.scored.n for part in parts),
            }

    def _genes(self, in_order: Sequence[_Judged]) -> Iterator[pd.DataFrame]:
        """On the cohorts that their signature is pooled over."""
        for method, weights in self.weights.items():
            sources = [
                _source(j, j.genes.get(method, {}).values())
                for j in in_order
                if method not in j.derived
            ]
            for pool in pooling.pools(sources, complete=True):
                for table, _ in pool.standings(pool.methods):
                    table = table.rename(columns={"method": "gene"})
                    weight = table["gene"].map(weights)
                    yield table.assign(method=method, cancer=pool.cancer, weight=weight)

    def _metrics(self, pooled_from: pd.DataFrame) -> pd.DataFrame:
        pooled = set(
            pooled_from[["method", "cohort", "endpoint"]].itertuples(index=False, name=None)
        )
        rows = []
        for judged in self.judged.values():
            for row in judged.scores.metrics:
                derived, reason = row["method"] in judged.derived, row["reason"]
                if not reason and (row["method"], row["cohort"], row["endpoint"]) not in pooled:
                    reason = Unranked.LEFT_OUT if judged.study.left_out else Unranked.COUNTED
                    reason = Unranked.DERIVED if derived else reason
                facts = {"derived_here": derived, "reason": str(reason or "")}
                rows.append(row | facts | {"cancer": judged.study.cancer})
        return pd.DataFrame(rows, columns=[*METRIC_COLUMNS, "cancer", "reason"])

    def _correlations(self, in_order: Sequence[_Judged]) -> pd.DataFrame:
        """Within each cohort, and averaged by its size."""
        found = []
        for judged in in_order:
            scores = judged.scores.toward_response
            if yours := [name for name in _names(self.yours) if name in scores]:
                own = scores.rank().corr().loc[yours].filter(_names(self.rivals))
                own = own.rename_axis(index="method", columns="rival").stack().dropna()
                found.append(own.rename("r").reset_index().assign(n=len(scores)))
        rows = stack(found, ["method", "rival", "r", "n"])
        groups = rows.assign(weighted=rows["r"] * rows["n"]).groupby(["method", "rival"])
        table = pd.DataFrame(
            {
                "correlation": groups["weighted"].sum() / groups["n"].sum(),
                "lowest": groups["r"].min(),
                "highest": groups["r"].max(),
                "cohorts": groups.size(),
            }
        )
        return table.reset_index().sort_values(["method", "correlation"], ascending=[True, False])

    def _cohorts(self) -> pd.DataFrame:
        by_size = [j.study for j in _in_pooling_order(list(self.judged.values()))]
        rows = [
            {
                "cohort": study.label,
                "title": study.title,
                "cancer": study.cancer,
                "yours": study.is_users,
                "stands_in_for": study.stands_in_for,
                "pooled": study.label in self.judged and not study.left_out,
                "left_out": study.left_out,
                "failure": self.failed.get(study.label, ""),
                **(self.judged[study.label].counts if study.label in self.judged else {}),
                **{
                    k: study.facts.get(k, "")
                    for k in ("treatment", "response", "citation", "terms")
                },
            }
            for study in chain(by_size, (s for s in self.studies if s.label in self.failed))
        ]
        counts = ("patients", "with_response", "responders", "measured_genes")
        return pd.DataFrame(rows).astype(dict.fromkeys(counts, "Int64"))


def _names(specs: Iterable[MethodSpec]) -> list[str]:
    return [spec.name for spec in specs]


def _cancers_agree(a: Study, b: Study) -> bool:
    return a.cancer == b.cancer or not {a.cancer, b.cancer}.isdisjoint((NOT_STATED, ACROSS))


def _may_share(a: Study, b: Study) -> bool:
    if a.is_users or b.is_users:
        # A user may call melanoma "skin", and all cancers are pooled together in the end.
        return _cancers_agree(a, b) or not (a.left_out or b.left_out)
    declared = any((x.stands_in_for or x.label) in y.may_share_with for x, y in ((a, b), (b, a)))
    return declared and not (a.left_out or b.left_out)


def _of_one_trial(a: AnnData, b: AnnData, found: pd.DataFrame) -> pd.DataFrame:
    """Pair off the samples that are known to be from one trial, where expression leaves doubt.

    Who is paired with whom is arbitrary, so as many as could be there twice count only once.
    """
    ours = public_patients(a).drop(found["sample_a"]).dropna()
    theirs = public_patients(b).drop(found["sample_b"]).dropna()
    pairs: list[tuple[str, str]] = []
    for name in ours.unique():
        entry = public_cohort(name)
        related = [name, *origin_names(entry.shares_patients_with if entry else None)]
        pairs += zip(ours.index[ours == name], theirs.index[theirs.isin(related)], strict=False)
    return pd.DataFrame(pairs, columns=["sample_a", "sample_b"])


def _in_pooling_order(judged: Sequence[_Judged]) -> list[_Judged]:
    """Urothelial cancer first, and otherwise the largest. A shared patient counts in the first."""
    sizes: dict[str, int] = {}
    for each in judged:
        sizes[each.study.cancer] = sizes.get(each.study.cancer, 0) + each.counts["patients"]

    def place(each: _Judged) -> tuple[Any, ...]:
        cancer = each.study.cancer
        is_vague = cancer in (NOT_STATED, ACROSS)
        by_cancer = (cancer != UROTHELIAL, is_vague, -sizes[cancer], cancer)
        return *by_cancer, -each.counts["patients"], each.study.is_users, each.study.label

    return sorted(judged, key=place)


def _source(judged: _Judged, scored: Iterable[Scored]) -> Source:
    study = judged.study
    source = Source(study.label, judged.people, study.cancer, baseline=judged.tmb)
    return source.scored_by(list(scored))

"""`discover`: find a signature, judge the search by `compare`, and save it as `train` does."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge._docs import shared_parameters
from uc_bridge.api.arguments import CohortSource, load, whole
from uc_bridge.api.compare import compare
from uc_bridge.api.results import FILES, Comparison, write_tables
from uc_bridge.api.train import fit_on_all
from uc_bridge.cohort import count_patients, fold_groups, info, one_per_patient, outcome
from uc_bridge.errors import InputError, some
from uc_bridge.evaluate import provenance, subgroups
from uc_bridge.evaluate.added_value import Baseline
from uc_bridge.evaluate.metrics import member_codes
from uc_bridge.evaluate.picked_genes import signs_of_picking
from uc_bridge.evaluate.screening import screen
from uc_bridge.evaluate.splits import shared_patients
from uc_bridge.evaluate.subgroups import Condition
from uc_bridge.genes.matching import MIN_COVERAGE, match_genes
from uc_bridge.genes.signatures import known_genes, with_variants
from uc_bridge.io.signatures import scored_as_written
from uc_bridge.models import registry
from uc_bridge.models.base import Needs
from uc_bridge.models.discovery import MAX_GENES, FrozenSignature, SignatureSearch
from uc_bridge.models.penalised import RandomGenes
from uc_bridge.models.registry import MethodSpec
from uc_bridge.pp.origins import (
    from_origin,
    joined_origins,
    origin_column,
)
from uc_bridge.pp.overlap import overlap
from uc_bridge.pp.sample_digests import with_fingerprints
from uc_bridge.pp.scales import SharedGenes
from uc_bridge.report import discovery as report
from uc_bridge.report.discovery import DISCOVERED, RANDOM_GENES, Findings
from uc_bridge.report.page import Answer, Picture, Result
from uc_bridge.runtime.output import check_folder, results_folder, write_table
from uc_bridge.saved.fitting import Training, Validation
from uc_bridge.stats.metrics import concordance
from uc_bridge.tl.signatures import score_collection

_OWN_FILES = ("signature.csv", "model.ucb", "genes.tsv", "resemblance.tsv")


@dataclass(frozen=True, repr=False, eq=False)
class Discovery(Result, Findings):
    """The result of `discover`. Printing it says whether anything was found, and how sure that is.

    Attributes
    ----------
    signature
        Weights by gene, for z-scores, the heaviest first. A high score means response or, for
        survival, risk. It remembers its patients, so `compare` and `benchmark` do not judge it on
        them.
    model
        The same signature as a `Model`, for `predict`. It remembers them too.
    comparison
        The honest figures, beside TMB, PD-L1 and random genes. Its method `discovered` is the whole
        search in the first cohort, and the finished signature in the others.
    flattering
        The signature's ROC-AUC or C-index on the patients that it was found on. Do not report it.
    resemblance
        For each published signature, the rank `correlation` of the two scores and the
        `shared_genes`; the closest first.
    run
        Inputs, parameters and versions, as in `run.json`.
    """

    comparison: Comparison

    def _answer(self) -> Answer:
        return report.answer(self)

    def _overview(self) -> Picture | None:
        return report.overview(self)

    @shared_parameters
    def write(self, folder: str | Path, *, overwrite: bool = False) -> Path:
        """Write `signature.csv`, `model.ucb`, the report, and the comparison's tables.

        Parameters
        ----------
        {results_folder}

        Returns
        -------
        The path of `report.html`.
        """
        findings: Findings = self
        record = {**self.run, "notes": self.comparison.notes}
        table = self.signature.reset_index()
        table["derived_from"] = origin_column(self.model.derived_from, len(table))
        own_tables = {"genes": self.genes.reset_index(), "resemblance": self.resemblance}
        with results_folder(Path(folder), record, overwrite=overwrite) as draft:
            write_table(table, draft / "signature.csv", sep=",")
            self.model.save(draft / "model.ucb")
            public = write_tables(self.comparison, draft, own_tables)
            report.write_report(replace(findings, comparison=public), draft)
        return Path(folder) / "report.html"


@shared_parameters
def discover(
    cohort: CohortSource,
    *,
    endpoint: str = "response",
    max_genes: int = MAX_GENES,
    candidates: Any = None,
    baseline: Any = None,
    validate: CohortSource | Sequence[CohortSource] | None = None,
    holdout: Condition | None = None,
    subset: Condition | None = None,
    all_visits: bool = False,
    repeats: int = 5,
    folds: int = 5,
    seed: int = 0,
    jobs: int | None = None,
    progress: bool = True,
    output: str | Path | None = None,
    overwrite: bool = False,
) -> Discovery:
    """Find a small weighted signature, and measure it on patients who had no part in finding it.

    The whole search is repeated inside each fold of a cross-validation, which gives the honest
    figure. The signature itself comes from one more search, on all patients.

    Parameters
    ----------
    {cohort_or_path}
    {endpoint}
    max_genes
        The most genes that the signature may have.
    candidates
        The genes to choose among: a list, a published signature's name, or a table or file of
        genes. They must have been picked without these patients' outcomes.
    baseline
        Look for genes that add to these columns, given as for `added_value`, such as `"tmb"`. The
        answer is then whether they do. The signature and the model still hold only genes.
    validate
        Cohorts in which to test the finished signature, once. Only genes that they all have are
        considered, and a patient who is also in one of them takes no part in the search.
    holdout
        Samples of `cohort` to set aside, and to test the finished signature on in the same way.
    {subset}
    {all_visits}
    repeats
        Rounds of cross-validation.
    folds
        Folds in each round.
    {seed}
    {jobs}
    progress
        Show the time left.
    output
        A folder for `signature.csv`, `model.ucb` and `report.html`. It is checked before any
        fitting.
    {overwrite}

    Returns
    -------
    A `Discovery`, with the `signature`, its `model` and the `comparison`. No slot is written.

    Examples
    --------
    >>> found = ucb.discover(ucb.datasets.simulate(100, 120), max_genes=5, repeats=1, jobs=1)
    >>> print(found)
    >>> found.signature
    """
    max_genes, seed = whole("max_genes", max_genes, 1), whole("seed", seed, 0)
    repeats, folds = whole("repeats", repeats, 1), whole("folds", folds, 2)
    sources = [validate] if isinstance(validate, CohortSource) else validate or []
    imported, *others = (load(source, output) for source in (cohort, *sources))
    outcome(imported, endpoint)  # Refuses an unknown endpoint.
    kept, held = subgroups.conditions(subset), subgroups.conditions(holdout)
    base = Baseline.of(baseline, imported, endpoint)
    pool = _Candidates.of(candidates, imported)
    run: dict[str, Any] = {
        "inputs": [
            provenance.describe_cohort("cohort", imported),
            *(provenance.describe_cohort("validation", other) for other in others),
        ],
        "parameters": {
            "endpoint": endpoint,
            "max_genes": max_genes,
            "candidates": pool.genes,
            "baseline": list(base.columns) if base.asked else None,
            "subset": kept,
            "holdout": held,
            "all_visits": all_visits,
            "repeats": repeats,
            "folds": folds,
            "seed": seed,
        },
    }
    if output is not None:
        check_folder(Path(output), run, overwrite=overwrite, names=(*FILES, *_OWN_FILES))

    # Fingerprints are taken while the cohort has all its genes.
    imported = with_fingerprints(imported)
    apart, in_both = _apart_from(imported, others)
    needs = [Needs(all_genes=True, optional_fields=base.columns if base.asked else ())]
    parts, notes = screen([apart, *others], kept, needs, all_visits=all_visits)
    selected, *validation_parts = parts
    base = base.narrowed(selected, endpoint)
    if held:
        selected = subgroups.hold_out(selected, held)[0]
    pool.refuse_if_chosen_on(selected)
    spec = _search(max_genes, pool, base, endpoint)
    with_all_genes = _with_genes_of(imported, selected)
    training = Training(spec, endpoint, imported, with_all_genes, selected, None, None)
    fitted, inputs = fit_on_all(training, MIN_COVERAGE, seed)
    weights = fitted.importances()

    assert isinstance(fitted, SignatureSearch)
    frozen = FrozenSignature.of(fitted)
    spec = replace(spec, frozen=replace(spec, estimator=frozen, needs=frozen.needs()))
    comparison = compare(
        apart,
        [spec, _random_genes(len(weights)), "tmb", "pdl1"],
        endpoint=endpoint,
        validate=others,
        baseline=baseline,
        subset=subset,
        holdout=holdout,
        all_visits=all_visits,
        repeats=repeats,
        folds=folds,
        seed=seed,
        jobs=jobs,
        progress=progress,
    )
    cautions = _shared_patient_cautions(imported, apart, in_both)
    cautions += pool.cautions([selected, *validation_parts], endpoint)
    comparison = replace(
        comparison,
        flow=_from_import(comparison.flow, imported.n_obs),
        overlap=in_both if len(in_both) else comparison.overlap,
        notes=[*cautions, *comparison.notes],
        cautions=dict.fromkeys(cautions) | comparison.cautions,
    )

    settings = {"repeats": repeats, "folds": folds, "notes": [*notes, *cautions]}
    settings["versions"] = comparison.run["versions"]
    validation = _cross_validated(comparison, spec)
    model = training.model(fitted, inputs, validation, settings, recognise_samples=True)
    known = outcome(selected, endpoint).known
    scores = pd.Series(fitted.score_samples(selected), selected.obs_names)
    result = Discovery(
        signature=_as_signature(weights, endpoint, model.derived_from),
        model=model,
        comparison=comparison,
        flattering=_concordance(scores[known], selected[known], endpoint),
        resemblance=_resemblance(scores, weights.index, with_all_genes),
        run=comparison.run | run,
    )
    if output is not None:
        result.write(output, overwrite=overwrite)
    return result


@dataclass(frozen=True)
class _Candidates:
    """The genes that the user allows, and the cohorts that they are known to come from."""

    genes: list[str] | None = None
    derived_from: str | None = None

    @classmethod
    def of(cls, given: Any, cohort: AnnData) -> "_Candidates":
        if given is None:
            return cls()
        if isinstance(given, str) and given in with_variants():
            found = [with_variants()[given]]
        else:
            is_listing = isinstance(given, str) and "," in given and not Path(given).is_file()
            source = [gene for gene in given.split(",") if gene.strip()] if is_listing else given
            found = [signature for signature, _ in scored_as_written(source)]
        genes = sorted({gene for signature in found for gene in signature.genes})
        if len(measured := match_genes(genes, cohort.var_names)) < 2:
            raise InputError(
                f"'{info(cohort).name}' has {len(measured)} of the {len(genes)} candidate genes "
                f"({some(genes)}), so there is nothing to choose. Give two or more of its genes."
            )
        return cls(genes, joined_origins(*(signature.derived_from for signature in found)))

    def refuse_if_chosen_on(self, cohort: AnnData) -> None:
        if any(from_origin(cohort, self.derived_from)):
            raise InputError(
                f"The candidate genes were chosen on patients of '{info(cohort).name}', so every "
                "held-out patient would already have helped, and no figure would be honest. Leave "
                "out the candidates: the search picks genes by itself, inside each fold."
            )

    def cautions(self, cohorts: Sequence[AnnData], endpoint: str) -> list[str]:
        """A bare list does not say where it came from."""
        if self.genes is None or self.derived_from:
            return []
        picked = signs_of_picking({"candidates": self.genes}, cohorts, endpoint)
        return [
            f"The candidate genes {signs}. If they were, no figure there is honest, not even a "
            "cross-validated one. Run again without candidates."
            for _, _, signs in picked
        ] or [
            "These figures are honest only if the candidate genes were picked without these "
            "patients' outcomes."
        ]


def _search(max_genes: int, pool: _Candidates, baseline: Baseline, endpoint: str) -> MethodSpec:
    """The built-in `discover`, with the user's settings."""
    method = SignatureSearch(max_genes, candidates=pool.genes, endpoint=endpoint)
    summary = f"Elastic net that keeps at most {max_genes} genes"
    if pool.genes:
        summary += f" of {len(pool.genes)} candidates"
    if baseline.asked:
        method.set_params(baseline=baseline.columns, categories=baseline.categories)
        summary += f", chosen to add to {', '.join(baseline.columns)}"
    return replace(
        registry.get("discover"),
        name=DISCOVERED,
        estimator=method,
        summary=summary,
        needs=method.needs(),
        derived_from=pool.derived_from,
    )


def _random_genes(count: int) -> MethodSpec:
    summary = f"Control: ridge regression on random genes, {count} in each fit"
    return replace(registry.get(RANDOM_GENES), estimator=RandomGenes(count), summary=summary)


def _apart_from(cohort: AnnData, others: Sequence[AnnData]) -> tuple[AnnData, pd.DataFrame]:
    """The genes that the others all have, without any patient who is or may be in one of them.

    `compare` looks for shared patients again, and must find none, since the signature is frozen by
    then. What it finds depends on the genes and patients, so what is left is checked again.
    """
    pairs: list[pd.DataFrame] = []
    genes = _genes_in_all(cohort, others)
    while True:
        shared = [
            shared_patients(cohort, overlap(cohort, each), info(each).name) for each in others
        ]
        in_any = np.any([np.zeros(cohort.n_obs, bool), *(each.in_both for each in shared)], axis=0)
        if not in_any.any() and cohort.n_vars == len(genes):
            return cohort, pd.concat(pairs, ignore_index=True) if pairs else pd.DataFrame()
        pairs += [each.pairs for each in shared if len(each.pairs)]
        cohort = cohort[~in_any, genes].copy()


def _genes_in_all(cohort: AnnData, others: Sequence[AnnData]) -> pd.Index:
    genes = cohort.var_names
    for other in others:
        shared = SharedGenes.of([cohort, other]).genes
        genes = genes[genes.isin(list(known_genes(other, shared)))]
        if len(genes) < 2:
            raise InputError(
                f"'{info(other).name}' has {len(genes)} of the genes that a signature could use, "
                f"so none could be tested there. Validate on another cohort, or import "
                "it with its expression and gene symbols."
            )
    return genes


def _with_genes_of(imported: AnnData, part: AnnData) -> AnnData:
    """A part of the cohort, with the genes that it lost."""
    if part.n_vars == imported.n_vars:
        return part
    restored = imported[part.obs_names].copy()
    restored.obs, restored.uns = part.obs, part.uns
    return restored


def _shared_patient_cautions(imported: AnnData, apart: AnnData, pairs: pd.DataFrame) -> list[str]:
    if pairs.empty:
        return []
    return [
        f"{count_patients(imported) - count_patients(apart)} patients of '{info(imported).name}' "
        f"are, or may be, also in {some(pairs['cohort'].unique())}. They took no part in the "
        "search. overlap.tsv lists them."
    ]


def _from_import(flow: pd.DataFrame, imported: int) -> pd.DataFrame:
    """The flow of patients, with the samples that were left out before `compare` saw the cohort."""
    flow = flow.assign(in_other_cohorts=0)
    first = flow.index[0]
    flow.loc[first, "in_other_cohorts"] = imported - flow.at[first, "imported"]
    flow.loc[first, "imported"] = imported
    return flow


def _cross_validated(comparison: Comparison, spec: MethodSpec) -> Validation:
    """How the search did in the first cohort's folds. Without that there is no answer."""
    metrics, predictions = (
        table[table["protocol"] != "external"]
        for table in (comparison.metrics, comparison.predictions)
    )
    headline = metrics[metrics["method"] == spec.name].iloc[0]
    if headline["status"] != "ok":
        raise InputError(f"The search cannot be cross-validated: {headline['note']}")
    return Validation.of(spec, metrics, predictions)


def _as_signature(weights: pd.Series, endpoint: str, origin: str | None) -> pd.Series:
    """Its name is the column's heading, from which a reader takes the direction of the score."""
    heaviest_first = weights.sort_values(key=abs, ascending=False, kind="stable")
    signature = heaviest_first.rename("weight" if endpoint == "response" else "logHR")
    signature = signature.rename_axis("gene")
    signature.attrs["derived_from"] = origin
    return signature


def _concordance(scores: pd.Series, cohort: AnnData, endpoint: str) -> float:
    one_fold = np.zeros((1, len(scores)), dtype=int)
    observed = outcome(cohort, endpoint)
    groups, strata = fold_groups(cohort), member_codes(cohort)
    found = concordance(scores.to_numpy()[None], one_fold, observed, groups, strata)
    return np.nan if found is None else found.value


def _resemblance(scores: pd.Series, genes: pd.Index, cohort: AnnData) -> pd.DataFrame:
    """Each published signature is taken in its own direction."""
    published, rows = score_collection(cohort), one_per_patient(cohort)
    theirs = published.scores.iloc[rows]
    theirs = theirs.loc[:, theirs.nunique() > 1]
    records = [published.signatures[name] for name in theirs]
    table = pd.DataFrame(
        {
            "signature": theirs.columns,
            "title": [each.title for each in records],
            "correlation": [scores.corr(theirs[name], method="spearman") for name in theirs],
            "shared_genes": [" ".join(match_genes(each.genes, genes).values()) for each in records],
            "high_means": [each.high_means for each in records],
        }
    )
    return table.sort_values("correlation", key=abs, ascending=False, ignore_index=True)

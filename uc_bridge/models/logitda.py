"""LogitDA, its variants, the comparators refitted beside it, and the published 49-gene model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from typing import Literal, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from sklearn.base import clone

from uc_bridge._docs import shared_parameters
from uc_bridge.cohort import OUTCOME_FIELDS, Floats, fold_groups, info, outcome
from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.matching import MIN_COVERAGE, match_genes
from uc_bridge.genes.signatures import signatures
from uc_bridge.models import logitda_fitting
from uc_bridge.models.base import (
    EMPTY_SELECTION,
    Method,
    Needs,
    Reads,
    View,
    check_fit_arguments,
    in_name_order,
)
from uc_bridge.models.features import field_matrix, varying_fields
from uc_bridge.models.logitda_fitting import (
    CLASSIFIERS,
    PACKAGES,
    Classifier,
    Domains,
    Reference,
    Search,
    Setting,
    coverage_notes,
    is_informative,
    measured_genes,
    rank_candidates,
    repeated_folds,
    roc_areas,
    scale_notes,
    train,
    tune,
)
from uc_bridge.models.registry import MethodSpec
from uc_bridge.models.state import Linear, stored
from uc_bridge.pp.scales import MIN_TO_STANDARDISE, best_scale
from uc_bridge.runtime.executor import run_tasks

BALANCED_STATE = "features_ classifier_ importances_"

__all__ = [
    "METHODS",
    "LogitDA",
    "LogitDA49",
    "PublishedGrid",
    "SignatureRidge",
    "logitda_as_published",
]


class Balanced(Method):
    """The classes weigh the same, so a score is not the probability of response in the clinic."""

    searches_cut_off = False
    transductive = True
    classifier = "ridge"
    repeats: int
    jobs: int | None

    training_features_: Reference
    features_: Reference
    """The scaling of the patients to be scored: the target's, where there was one."""
    classifier_: Classifier
    setting_: Setting
    search_: Search
    importances_: Floats

    def fit(self, cohort: AnnData, target: AnnData | None = None) -> Self:
        """Learn from `cohort`, for patients like those of `target`.

        Parameters
        ----------
        cohort
            The training patients.
        target
            The patients to be scored, whose outcomes are not read. Their genes are z-scored among
            them.

        Returns
        -------
        The fitted method.
        """
        if self.endpoint != "response":
            raise InputError(f"LogitDA predicts response, not '{self.endpoint}'.")
        super().fit(cohort, target)
        # Only now, because fitting ends by scoring the training patients.
        self.features_ = self.__dict__.pop("_target_features")
        if self.classifier_.held_out_median is not None:
            self.median_ = self.classifier_.held_out_median
        return self

    def _train(
        self, domains: Domains, genes: Sequence[str], fields: Sequence[str], setting: Setting
    ) -> None:
        self.training_features_, self._target_features = domains.references(genes, fields)
        self.features_, self.setting_ = self.training_features_, setting
        x, y = self.features_.matrix(domains.training), outcome(domains.training, "response").event
        self.classifier_ = train(self.classifier, x, y, setting, self.seed)
        self.importances_ = self.classifier_.importances(x)
        if not self.importances_.any():
            self.notes_.append(EMPTY_SELECTION)

    def _threshold(self, cohort: AnnData, scores: Floats) -> float:
        return self.classifier_.threshold

    def importances(self) -> pd.Series:
        importances = pd.Series(self.importances_, index=self.features_.names, dtype=float)
        return importances[importances != 0]

    def view(self, cohort: AnnData) -> View:
        predictor = self.classifier_.predictor
        return self.features_.view(cohort, predictor, log_odds=isinstance(predictor, Linear))

    def reads(self) -> Reads:
        return self.features_.reads()

    def scaled_by(self, cohort: AnnData, target: AnnData | None) -> AnnData:
        if target is None or self.features_ is self.training_features_:
            return cohort[outcome(cohort, "response").known].copy()
        return target

    def chooses_among(self, cohort: AnnData, usable: list[str]) -> Iterable[str]:
        return filter(is_informative, usable)


@stored("logitda", BALANCED_STATE)
class LogitDA(Balanced):
    """Ridge logistic regression on differential genes that are distributed alike in the target.

    After `fit` it has `genes_`, `p_`, `alpha_`, `setting_`, `search_` and `candidates()`.

    Parameters
    ----------
    classifier
        `ridge`, or `lasso`, `rf` or `svm` on the genes that ridge chose.
    domain_adaptation
        Keep only genes that a Kolmogorov-Smirnov test finds alike in the target.
    test
        `deseq2`, `limma`, or `auto` for DESeq2 where there are counts.
    fdr
        The false discovery rate for differential genes.
    min_genes
        If fewer pass, this many of the smallest p-values are taken. The paper has no such rule.
    top_p, alphas, penalties
        The grid: how many genes, the filter's level, and ridge's lambda.
    repeats
        Rounds of five inner folds in which the grid is searched.
    jobs
        Processes for that search.
    endpoint, seed
        As for `Method`.
    """

    def __init__(
        self,
        classifier: str = "ridge",
        *,
        domain_adaptation: bool = True,
        test: str = "auto",
        fdr: float = 0.1,
        min_genes: int = 15,
        top_p: Sequence[int] = logitda_fitting.TOP_P,
        alphas: Sequence[float] = logitda_fitting.ALPHAS,
        penalties: Sequence[float] = logitda_fitting.PENALTIES,
        repeats: int = 1,
        jobs: int | None = 1,
        endpoint: str = "response",
        seed: int = 0,
    ) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.classifier = classifier
        self.domain_adaptation = domain_adaptation
        self.test = test
        self.fdr = fdr
        self.min_genes = min_genes
        self.top_p = top_p
        self.alphas = alphas
        self.penalties = penalties
        self.repeats = repeats
        self.jobs = jobs

    def needs(self) -> Needs:
        self._check_parameters()
        tests = PACKAGES.values() if self.test == "auto" else [PACKAGES[self.test]]
        packages = (*tests, "glmnet") if self.classifier == "lasso" else tuple(tests)
        check = _lacking_counts if self.test == "deseq2" else None
        return Needs(all_genes=True, layers=("counts", "tpm"), r_packages=packages, check=check)

    def _check_parameters(self) -> None:
        rules = {
            "classifier": (self.classifier in CLASSIFIERS, f"one of {', '.join(CLASSIFIERS)}"),
            "test": (self.test in ("auto", *PACKAGES), "auto, deseq2 or limma"),
            "fdr": (0 < self.fdr < 1, "a number between 0 and 1"),
            "min_genes": (self.min_genes >= 0, "a number of genes, from 0"),
            "top_p": (_all_within(self.top_p, 1, np.inf), "a list of gene counts, from 1"),
            "alphas": (_all_within(self.alphas, 0, 1), "a list of numbers from 0 to under 1"),
        }
        for name, (holds, wanted) in rules.items():
            if not holds:
                raise InputError(f"LogitDA's `{name}` is {getattr(self, name)!r}. Give {wanted}.")

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        self._check_parameters()
        y = outcome(cohort, "response").event
        folds = logitda_fitting.repeated_folds(cohort, self.repeats, self.seed)
        domains = Domains.of(cohort, target)
        table, notes = rank_candidates(
            domains,
            test=self.test,
            fdr=self.fdr,
            count=int(max(self.top_p)),
            min_genes=self.min_genes,
        )
        self.notes_ += notes + domains.notes
        self.candidates_ = table.reset_index(names="gene").to_dict("list")
        x = domains.references(table.index.tolist())[0].matrix(cohort)
        ks_p = table["ks_p"].to_numpy(dtype=float)
        adapts = self.domain_adaptation and domains.target is not None
        self.search_ = logitda_fitting.search_grid(
            x,
            y,
            ks_p,
            folds,
            top_p=self.top_p,
            alphas=self.alphas if adapts else [0.0],
            penalties=self.penalties,
            jobs=self.jobs,
        )
        self.p_, self.alpha_, penalty = self.search_.best or (0, np.nan, np.nan)
        columns = np.flatnonzero(logitda_fitting.passes_ks_filter(ks_p[: self.p_], self.alpha_))
        if len(table) and not columns.size:
            self.notes_.append("no candidate gene is distributed alike in the target")
        self.genes_ = table.index[columns].tolist()
        if self.classifier == "ridge":
            setting = {"penalty": penalty}
        else:
            setting = tune(self.classifier, x[:, columns], y, folds)
        self._train(domains, self.genes_, (), setting)

    def candidates(self) -> pd.DataFrame:
        """The ranked genes of the fit.

        Returns
        -------
        By gene: fold change, p-values, `bw_ratio`, `ks_p`, and whether it was `selected`.
        """
        table = pd.DataFrame(self.candidates_).set_index("gene")
        return table.assign(selected=table.index.isin(self.genes_))


def _lacking_counts(cohort: AnnData) -> str | None:
    return None if "counts" in cohort.layers else "needs read counts for DESeq2, or test='auto'"


def _all_within(numbers: Sequence[float], low: float, high: float) -> bool:
    return np.ndim(numbers) == 1 and len(numbers) > 0 and all(low <= n < high for n in numbers)


@cache
def published_model() -> tuple[dict[str, float], float]:
    """The weight of each gene, and the intercept."""
    with files(__package__).joinpath("logitda49.tsv").open(encoding="utf-8") as file:
        weights = pd.read_csv(file, sep="\t", comment="#", index_col="gene")["weight"].to_dict()
    return weights, weights.pop("(Intercept)")


@stored("logitda49", "features_ predictor_")
class LogitDA49(Method):
    """The published weights on z-scores of log2(TPM + 1). A responder scores above 0.5.

    `LogitDA49().fit(cohort).predict(cohort)` is the published use, and needs no outcomes.

    Parameters
    ----------
    min_coverage
        The share of the 49 genes that must be measured and vary.
    endpoint, seed
        As for `Method`.
    """

    searches_cut_off = False
    learns = "reference"
    takes_target = True
    derived_from = "imvigor210"

    def __init__(
        self, *, min_coverage: float = MIN_COVERAGE, endpoint: str = "response", seed: int = 0
    ) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.min_coverage = min_coverage

    @staticmethod
    def weights() -> pd.Series:
        """The published weights.

        Returns
        -------
        For each of the 49 genes, its weight per standard deviation.
        """
        return pd.Series(published_model()[0])

    def needs(self) -> Needs:
        return Needs(gene_lists={"logitda49": list(published_model()[0])}, layers=("tpm",))

    def fit(self, cohort: AnnData, target: AnnData | None = None) -> Self:
        """Freeze each gene's mean and standard deviation. No outcome is read.

        Parameters
        ----------
        cohort
            The patients to take them from, where there is no `target`.
        target
            Other patients to take them from.

        Returns
        -------
        The fitted method.
        """
        check_fit_arguments(cohort, target)
        reference = in_name_order(cohort if target is None else target)
        self._fit(reference, None)
        return self._learn_cut_offs(reference)

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        if self.endpoint != "response":
            raise InputError(f"logitda49 predicts response, not '{self.endpoint}'.")
        if cohort.n_obs < MIN_TO_STANDARDISE:
            raise InputError(
                f"logitda49 standardises genes within a cohort, which takes {MIN_TO_STANDARDISE} "
                f"samples, and '{info(cohort).name}' has {cohort.n_obs}. Fit it on a larger "
                "cohort measured in the same way, and then score these patients."
            )
        (weights, intercept), scale = published_model(), best_scale(cohort)
        genes = measured_genes(cohort, list(weights), scale)
        self.notes_ = scale_notes(scale) + coverage_notes(list(weights), genes, self.min_coverage)
        self.features_ = Reference.within(cohort, genes, scale)
        self.predictor_ = Linear(np.array([weights[gene] for gene in genes]), intercept)

    def _threshold(self, cohort: AnnData, scores: Floats) -> float:
        return 0.5

    def importances(self) -> pd.Series:
        return pd.Series(self.predictor_.weights, index=self.features_.names)

    def view(self, cohort: AnnData) -> View:
        return self.features_.view(cohort, self.predictor_, log_odds=True)

    def reads(self) -> Reads:
        return self.features_.reads()


@stored("signature-ridge", BALANCED_STATE)
class SignatureRidge(Balanced):
    """Class-balanced ridge logistic regression on given features, as LogitDA's comparators are.

    Parameters
    ----------
    genes
        Symbols, names of built-in signatures and `logitda49`, in any mix.
    fields
        Columns of `obs`, such as `tmb`. A patient who lacks one is not used or scored.
    selected
        An unfitted `LogitDA`, whose choice among the training patients' genes is added.
    penalties
        The values of ridge's lambda to search.
    min_coverage
        The share of each list that must be measured and vary.
    repeats
        Rounds of five inner folds for the search.
    jobs
        Processes for the search.
    endpoint, seed
        As for `Method`.
    """

    def __init__(
        self,
        genes: str | Sequence[str] = (),
        *,
        fields: str | Sequence[str] = (),
        selected: LogitDA | None = None,
        penalties: Sequence[float] = logitda_fitting.PENALTIES,
        min_coverage: float = MIN_COVERAGE,
        repeats: int = 1,
        jobs: int | None = 1,
        endpoint: str = "response",
        seed: int = 0,
    ) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.genes = genes
        self.fields = fields
        self.selected = selected
        self.penalties = penalties
        self.min_coverage = min_coverage
        self.repeats = repeats
        self.jobs = jobs

    @property
    def transductive(self) -> bool:  # type: ignore[override]
        """True when it has genes, which are z-scored within the target."""
        return len(self.genes) > 0 or self.selected is not None

    def needs(self) -> Needs:
        lists, fields = self._inputs()
        needs = Needs(layers=("tpm",)) if self.selected is None else self.selected.needs()
        return replace(needs, gene_lists=lists, fields=tuple(fields))

    def _inputs(self) -> tuple[dict[str, list[str]], list[str]]:
        """The gene lists by name, and the fields."""
        names, fields = _distinct(self.genes), _distinct(self.fields)
        if not isinstance(self.selected, LogitDA | None):
            raise InputError(f"`selected` is {self.selected!r}. Give `LogitDA()`, or leave it out.")
        if not (names or fields or self.selected is not None):
            raise InputError("SignatureRidge has no features. Give genes, fields or selected.")
        if outcomes := set(fields) & set(OUTCOME_FIELDS):
            raise InputError(f"{some(sorted(outcomes))} is an outcome. Take it out of `fields`.")
        known = {"logitda49": list(published_model()[0])} | {
            name: [gene for part in signature.lists if part.coefficient for gene in part.genes]
            for name, signature in signatures().items()
        }
        lists = {name: _distinct(known[name]) for name in names if name in known}
        symbols = [name for name in names if name not in known]
        return lists | ({"the gene list": symbols} if symbols else {}), fields

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        lists, fields = self._inputs()
        complete = cohort[~np.isnan(field_matrix(cohort, fields)).any(axis=1)].copy()
        if unusable := set(fields) - set(varying_fields(complete, fields)):
            raise InputError(
                f"{some(sorted(unusable))} is missing or constant in the training patients. "
                f"Import it with {option('mapping', {'FIELD': 'COLUMN'})}, or take it out of "
                "`fields`."
            )
        if complete.n_obs < cohort.n_obs:
            self.notes_.append(f"patients without {' or '.join(fields)} are left out")
        folds = logitda_fitting.repeated_folds(complete, self.repeats, self.seed)
        domains = Domains.of(complete, target if self.transductive else None)
        self.notes_ += domains.notes if self.transductive else []
        genes = []
        for wanted in lists.values():
            found = domains.usable(wanted)
            genes += found
            self.notes_ += coverage_notes(wanted, found, self.min_coverage)
        if self.selected is not None:
            selection = clone(self.selected).set_params(seed=self.seed).fit(cohort, target)
            genes += domains.usable(selection.genes_)
            said = (*self.notes_, EMPTY_SELECTION)
            self.notes_ += [note for note in selection.notes_ if note not in said]
        # By the cohort's own names, or a gene that two lists spell differently would count twice.
        genes = sorted({match_genes([gene], cohort.var_names)[gene] for gene in genes})
        x = domains.references(genes, fields)[0].matrix(complete)
        self.search_ = logitda_fitting.search_grid(
            x,
            outcome(complete, "response").event,
            np.ones(x.shape[1]),
            folds,
            top_p=[x.shape[1]],
            alphas=[0.0],
            penalties=self.penalties,
            jobs=self.jobs,
        )
        best = self.search_.best
        self._train(domains, genes, fields, {"penalty": best[2] if best else np.nan})


def _distinct(names: str | Sequence[str]) -> list[str]:
    return sorted({names} if isinstance(names, str) else set(names))


@dataclass(frozen=True)
class PublishedGrid:
    """Selection and tuning saw every outcome, so none of this estimates future performance."""

    model: Balanced
    """Fitted on all the patients at the best cell of the grid, to score the target."""
    grid: pd.DataFrame
    """The ridge model's `auc` at each `p`, `alpha` and `penalty`."""
    repeats: pd.DataFrame
    """A row per repeat: `auc`, `accuracy`, `f1`, `tp`, `tn`, `fp`, `fn`."""
    scores: pd.DataFrame
    """Held-out scores, samples by repeats."""
    calls: pd.DataFrame
    """Held-out calls, likewise."""

    @property
    def auc(self) -> float:
        """The mean over the repeats; NaN if the protocol selected nothing."""
        return float(self.repeats["auc"].mean())


@shared_parameters
def logitda_as_published(
    cohort: AnnData,
    method: Balanced | None = None,
    *,
    target: AnnData | None = None,
    repeats: int = 100,
    leave_one_out: bool = False,
    jobs: int | None = None,
) -> PublishedGrid:
    """Select genes once, search the grid by repeated 5-fold CV, and report the best cell's CV.

    As in the paper, no gene that fails the FDR is taken, whatever the method's `min_genes`.

    Parameters
    ----------
    cohort
        The training patients.
    method
        A `LogitDA` (the default) or a `SignatureRidge`. Its seed draws the folds.
    target
        The cohort to adapt to, whose outcomes are not read.
    repeats
        Rounds of cross-validation.
    leave_one_out
        Report the chosen model by holding out each patient in turn, with the AUC pooled.
    {jobs}

    Returns
    -------
    A `PublishedGrid`, whose figures are optimistic. If no gene is selected, its `auc` is NaN and
    it has no repeats. No slot is written.
    """
    if not isinstance(method, Balanced | None):
        raise InputError(f"`method` is {method!r}. Give a LogitDA or a SignatureRidge.")
    model = clone(LogitDA() if method is None else method).set_params(repeats=repeats, jobs=jobs)
    model.set_params(**{name: 0 for name in model.get_params() if name.endswith("min_genes")})
    features = model.fit(cohort, target).training_features_
    if not features.names:
        none = pd.DataFrame(columns=["auc", "accuracy", "f1", "tp", "tn", "fp", "fn"], dtype=float)
        return PublishedGrid(model, model.search_.table(), none, pd.DataFrame(), pd.DataFrame())
    fitted = features.view(cohort, model.classifier_.predictor).score()
    used = outcome(cohort, "response").known & ~np.isnan(fitted)
    cohort = in_name_order(cohort[used].copy())
    y = outcome(cohort, "response").event
    if leave_one_out:
        folds = np.unique(fold_groups(cohort), return_inverse=True)[1][None]
    else:
        folds = repeated_folds(cohort, repeats, model.seed)
    held_out = run_tasks(_held_out, (model, features.matrix(cohort), y), list(folds), jobs=jobs)
    rows = [
        summarise_calls(*result, y, 0 * fold if leave_one_out else fold)
        for result, fold in zip(held_out, folds, strict=True)
    ]
    scores, calls = (
        pd.DataFrame(np.transpose(part), index=cohort.obs_names).rename_axis(columns="repeat")
        for part in zip(*held_out, strict=True)
    )
    table = pd.DataFrame(rows).rename_axis("repeat")
    return PublishedGrid(model, model.search_.table(), table, scores, calls)


def _held_out(
    shared: tuple[Balanced, Floats, Floats], folds: NDArray[np.int_]
) -> tuple[Floats, NDArray[np.bool_]]:
    model, x, y = shared
    scores, calls = np.empty(len(y)), np.empty(len(y), dtype=bool)
    for test in (folds == fold for fold in np.unique(folds)):
        fitted = train(model.classifier, x[~test], y[~test], model.setting_, model.seed)
        scores[test] = fitted.score(x[test])
        calls[test] = scores[test] > fitted.threshold
    return scores, calls


def summarise_calls(
    scores: Floats, calls: NDArray[np.bool_], y: Floats, folds: NDArray[np.int_]
) -> dict[str, float]:
    """The paper's measures of one round of cross-validation. Its AUC is the mean of the folds'."""
    tests = [folds == fold for fold in np.unique(folds)]
    tn, fp, fn, tp = np.bincount((2 * y + calls).astype(int), minlength=4).tolist()
    return {
        "auc": float(np.mean([roc_areas(scores[None, test], y[test]) for test in tests])),
        "accuracy": (tp + tn) / len(y),
        "f1": 2 * tp / (2 * tp + fp + fn),
    } | {"tp": tp, "tn": tn, "fp": fp, "fn": fn}


_PAPER = "Langfelder et al. 2025, Front Immunol 16:1607222"


def _entry(
    name: str, estimator: LogitDA, summary: str, cost: Literal["seconds", "minutes"] = "seconds"
) -> MethodSpec:
    return MethodSpec(
        name,
        estimator,
        summary,
        cost=cost,
        default=name == "logitda",
        reference=_PAPER,
    )


METHODS = [
    _entry("logitda", LogitDA(), "Ridge on differential genes that look alike in the test cohort"),
    _entry("logitda-no-da", LogitDA(domain_adaptation=False), "LogitDA without its KS filter"),
    _entry("logitda-lasso", LogitDA("lasso"), "Lasso on LogitDA's genes"),
    _entry("logitda-rf", LogitDA("rf"), "Random forest on LogitDA's genes"),
    _entry("logitda-svm", LogitDA("svm"), "RBF support vector machine on LogitDA's genes"),
    MethodSpec(
        "logitda49",
        # Whoever runs an entry checks its needs first, at the coverage that the user asked for.
        LogitDA49(min_coverage=0),
        "The published 49-gene LogitDA model",
        cost="instant",
        reference=_PAPER,
    ),
]

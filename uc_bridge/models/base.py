"""The estimator contract that every method follows."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

import uc_bridge.r as r
from uc_bridge._docs import shared_parameters
from uc_bridge.cohort import Floats, numeric, outcome
from uc_bridge.errors import InputError, option
from uc_bridge.genes.matching import MIN_COVERAGE, match_genes
from uc_bridge.genes.signatures import Scale, lacking_genes, lacking_scale
from uc_bridge.models.state import Linear, TreeEnsemble, stored_objects
from uc_bridge.stats.metrics import youden_threshold

Scaling = Literal["levels", "ranks", "frozen", "within-cohort"]


@dataclass(frozen=True)
class Needs:
    """A method's inputs. In `compare` it is handed these and nothing else.

    Parameters
    ----------
    all_genes
        It reads, or chooses among, every gene.
    gene_lists
        Named lists, each of which must be covered well enough.
    scale
        `log` rules out z-scores, `tpm` needs that layer, and any other but `any` names one scale.
    layers
        Layers that it uses where the cohort has them.
    fields, optional_fields
        Columns of `obs` that it cannot do without, and those that it uses where present.
    obsm
        Blocks that it cannot do without.
    r_packages
        R packages that its fit calls.
    by_sample_id
        It looks samples up by ID, so no ID may stand for two patients.
    check
        Any further condition: a function of the cohort that says what is lacking, or returns None.
    gene_weights
        Weights for the genes of the lists. Coverage is then the share of their absolute sum.
    optional_genes
        It scores each patient from whichever genes they have, even none, so no coverage is too low.
    """

    all_genes: bool = False
    gene_lists: Mapping[str, Sequence[str]] = field(default_factory=dict)
    scale: Scale = "any"
    layers: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()
    optional_fields: tuple[str, ...] = ()
    obsm: tuple[str, ...] = ()
    r_packages: tuple[str, ...] = ()
    by_sample_id: bool = False
    check: Callable[[AnnData], str | None] | None = None
    gene_weights: Mapping[str, float] = field(default_factory=dict)
    optional_genes: bool = False

    @property
    def uses_expression(self) -> bool:
        """Whether it reads any gene."""
        return self.all_genes or bool(self.gene_lists)

    @property
    def all_fields(self) -> tuple[str, ...]:
        """Every column of `obs` that it may read."""
        return (*self.fields, *self.optional_fields)

    @property
    def listed_genes(self) -> set[str]:
        """The members of all its gene lists."""
        return {gene for genes in self.gene_lists.values() for gene in genes}

    def lacking(self, cohort: AnnData, min_coverage: float = MIN_COVERAGE) -> str | None:
        """Check a cohort.

        Parameters
        ----------
        cohort
            Patients to fit on or to score.
        min_coverage
            The share of each list, or of the weights, that must be measured.

        Returns
        -------
        Why the method cannot run there, or None if it can.
        """
        for name in self.fields:
            if np.isnan(numeric(cohort, name)).all():
                mapping = option("mapping", {name: "COLUMN"})
                return f"needs '{name}', which the cohort lacks (import with {mapping})"
        for name in self.obsm:
            if name not in cohort.obsm:
                return f"needs obsm['{name}'], which the cohort lacks"
        lists = {} if self.optional_genes else self.gene_lists
        if self.all_genes and not self.optional_genes and cohort.n_vars < 2:
            return f"needs at least 2 genes, and has {cohort.n_vars}"
        return (
            lacking_scale(cohort, self.scale)
            or lacking_genes(cohort, lists, min_coverage, self.gene_weights)
            or (self.check(cohort) if self.check else None)
            or (r.unavailable(*self.r_packages) if self.r_packages else None)
        )

    def genes(self, measured: pd.Index) -> list[str]:
        """Find the members of its gene lists.

        Parameters
        ----------
        measured
            A cohort's genes.

        Returns
        -------
        Those that are members, under the cohort's names, sorted.
        """
        return sorted(set(match_genes(self.listed_genes, measured).values()))


@dataclass(frozen=True)
class Reads:
    """What a fitted method reads of new patients, which a model file records."""

    genes: list[str]
    fields: list[str]
    blocks: dict[str, list[str]]
    """For each key of `obsm`, its columns."""
    scaling: Scaling = "frozen"
    """`levels` needs the very unit of training, `frozen` can be moved to another by a reference
    cohort, `ranks` reads only the order of a sample's genes, and `within-cohort` is on z-scores."""
    scale: str | None = None
    """The genes' unit. By default log2(TPM + 1) where training had TPM, or else that of its `X`."""
    keeps_zeros: bool = False
    """True when a zero means undetected, which scaling must not hide."""


@dataclass(frozen=True)
class View:
    """What `Method.view` returns.

    Parameters
    ----------
    names
        The features.
    x
        Samples by features, NaN where a value is missing.
    predictor
        A function of such a matrix, or an object with `predict`. `Linear` and `TreeEnsemble` of
        `uc_bridge.models.state` are explained exactly.
    centre
        The average training patient, whose values also stand in for missing ones.
    sign
        -1 where the score is minus the prediction.
    log_odds
        True where the score is the logistic function of the prediction.
    shown
        The features' values, NaN where missing, if `x` holds something made from them.
    scores
        The method's scores, if they are not simply the predictor's.
    errors
        The standard error of each sample's log odds, if the method knows it. Otherwise a saved
        model goes by its held-out scores.
    """

    names: list[str]
    x: np.ndarray
    predictor: Any
    centre: Floats | None = None
    sign: float = 1.0
    log_odds: bool = False
    shown: Floats | None = None
    scores: Floats | None = None
    errors: Floats | None = None

    @property
    def is_exact(self) -> bool:
        """Whether its SHAP values need no sampling."""
        return isinstance(self.predictor, Linear | TreeEnsemble)

    @property
    def filled(self) -> np.ndarray:
        """`x` as the predictor takes it."""
        return self.x if self.centre is None else np.where(np.isnan(self.x), self.centre, self.x)

    def output(self, x: np.ndarray) -> Floats:
        """The score, or its log odds.

        Parameters
        ----------
        x
            Rows like those of `filled`.

        Returns
        -------
        A value per row.
        """
        if isinstance(self.predictor, TreeEnsemble):
            return self.sign * self.predictor.margin(x)
        return self.sign * np.ravel(getattr(self.predictor, "predict", self.predictor)(x))

    def score(self) -> Floats:
        """Score its samples.

        Returns
        -------
        A score for each, NaN where there is none.
        """
        if self.scores is not None:
            return self.scores
        output = self.output(self.filled)
        return expit(output) if self.log_odds else output

    def without(self, unscorable: ArrayLike) -> Self:
        """Withhold some scores.

        Parameters
        ----------
        unscorable
            For each sample, whether it lacks too much.

        Returns
        -------
        The view in which those samples have no score.
        """
        return replace(self, scores=np.where(unscorable, np.nan, self.score()))

    def gives(self, scores: Floats) -> bool:
        """Whether this view is true to a method.

        Parameters
        ----------
        scores
            The method's scores of the same samples.

        Returns
        -------
        True if the view gives back those that are not missing.
        """
        known = ~np.isnan(scores)
        # Boosting libraries add up in single precision.
        return np.allclose(self.score()[known], scores[known], 1e-5, 1e-6)


Learns = Literal["outcomes", "reference", "nothing"]


class Scoring(NamedTuple):
    """One reading of a cohort by a fitted method: its scores, and what explains them."""

    cohort: AnnData
    scores: Floats
    view: View | None


@shared_parameters
class Method(BaseEstimator):
    """A scikit-learn-style estimator on AnnData, which states all that is known about it.

    A subclass writes `_fit`, and `score_samples` or `view`, and restates whichever attribute or
    method below does not hold for it. Its fitted state, the attributes that end in `_`, is plain
    data: numbers, text, arrays, and lists, dicts or dataclasses of them.

    A higher score means more likely to respond or, for a survival endpoint, higher risk.

    Parameters
    ----------
    {endpoint}
    seed
        For whatever the fit draws at random.
    """

    endpoint: str = "response"
    seed: int = 0

    endpoints: tuple[str, ...] = ("response",)
    """Those that it can predict."""
    learns: Learns = "outcomes"
    """What the score takes from patients. `reference` is expression alone, such as gene means."""
    transductive: bool = False
    """True when the fit needs the unlabelled patients that it is to score."""
    takes_target: bool = False
    """True when `train` hands it the target cohort although it is not transductive."""
    derived_from: str | None = None
    """The cohorts whose outcomes chose its genes or weights, with commas between them. It is not
    ranked there."""
    unsavable: str | None = None
    """Why a fit cannot go in a model file."""
    gives_probability: bool = False
    """True when the score is the probability of response, so that calibration can be measured."""
    high_means: Literal["response", "resistance"] | None = None
    """What a high score means as its author defined it, where `score_samples` turns it to suit the
    endpoint. Ratios are for the author's score."""
    searches_cut_off: bool = True
    """True when the cut-off is the best on the training patients, and so is itself uncertain."""
    has_fixed_cut_off: bool = False
    """True when the cut-off is part of its definition, and so is the same in every cohort."""

    threshold_: float
    """Scores above it are called responders, or high risk."""
    median_: float
    """The median training score, which splits the groups of a hazard ratio."""
    notes_: list[str]
    """What a reader should know about this fit. `compare` counts each note across folds."""

    def __init__(self, *, endpoint: str = "response", seed: int = 0) -> None:
        self.endpoint = endpoint
        self.seed = seed

    def needs(self) -> Needs:
        """What it asks of a cohort. In `compare` it is handed that and nothing else.

        Returns
        -------
        The inputs that its parameters call for; all genes, unless the class says otherwise.
        """
        return Needs(all_genes=True)

    def fit(self, cohort: AnnData, target: AnnData | None = None) -> Self:
        """Learn from the samples whose outcome is known.

        Parameters
        ----------
        cohort
            The training patients. Their outcomes are read from `obs`, so there is no `y`.
        target
            The patients to be scored, which only transductive methods use, without outcomes.

        Returns
        -------
        The method, with `threshold_`, `median_`, `notes_` and its own state set.
        """
        check_fit_arguments(cohort, target)
        training = self._known(cohort)
        self.notes_ = []
        self._fit(training, None if target is None else in_name_order(target))
        return self._learn_cut_offs(training)

    def fit_on_reference(self, reference: AnnData, cohort: AnnData | None) -> Self:
        """Fit a method that learns no outcomes: its score on some patients, its cut-off on others.

        Parameters
        ----------
        reference
            The patients who set the score's scale. They need no outcomes.
        cohort
            The patients whose outcomes set the cut-off. With None, it is the reference's median.

        Returns
        -------
        The method, as from `fit`.
        """
        self.notes_ = []
        self._fit(in_name_order(reference), None)
        if cohort is not None:
            return self._learn_cut_offs(self._known(cohort))
        self.threshold_ = self.median_ = float(pd.Series(self.score_samples(reference)).median())
        return self

    def _was_trained_on(self, cohort: AnnData) -> bool:
        """Whether a method that was trained before this run recognises some of these patients."""
        return False

    def _known(self, cohort: AnnData) -> AnnData:
        known = outcome(cohort, self.endpoint).known
        if not known.any():
            raise InputError(
                f"No sample has a known '{self.endpoint}' outcome, so nothing can be learned. "
                "Import the cohort with its clinical table, or choose another endpoint."
            )
        return in_name_order(cohort if known.all() else cohort[known].copy())

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        """Learn from a cohort in name order whose outcomes are all known."""
        raise NotImplementedError

    def _learn_cut_offs(self, training: AnnData) -> Self:
        scores = self.score_samples(training)
        scored = ~np.isnan(scores)
        self.median_ = float(np.median(scores[scored])) if scored.any() else np.nan
        is_response = self.endpoint == "response"
        self.threshold_ = self._threshold(training, scores) if is_response else self.median_
        return self

    def _threshold(self, cohort: AnnData, scores: Floats) -> float:
        """The response cut-off. A method that overfits its training scores needs its own rule."""
        responder = outcome(cohort, "response").event
        if self.gives_probability and not self.searches_cut_off:
            # A calibrated probability has its best Youden index at the response rate.
            return float(np.mean(responder))
        return youden_threshold(scores, responder)

    def score_samples(self, cohort: AnnData) -> Floats:
        """Score each sample by itself.

        Parameters
        ----------
        cohort
            Patients on the scale of training. Genes are matched by name.

        Returns
        -------
        A score per sample, NaN where its inputs are missing. By default those of `view`.
        """
        if (view := self.view(cohort)) is None:
            raise NotImplementedError
        return view.score()

    def predict(self, cohort: AnnData) -> pd.Series:
        """Call each sample.

        Parameters
        ----------
        cohort
            As for `score_samples`.

        Returns
        -------
        By sample, True for a responder or for high risk; missing where there is no score.
        """
        check_is_fitted(self, "threshold_")
        scores = self.score_samples(cohort)
        calls = pd.Series(scores > self.threshold_, index=cohort.obs_names, dtype="boolean")
        return calls.mask(np.isnan(scores))

    def importances(self) -> pd.Series:
        """The features that the fit uses.

        Returns
        -------
        By name, a weight or importance for each; empty if the method does not say.
        """
        return pd.Series(dtype=float)

    def view(self, cohort: AnnData) -> View | None:
        """How it scores, in a form that can be explained.

        Parameters
        ----------
        cohort
            The patients to explain.

        Returns
        -------
        The fit as a function of their features, or None to have its inputs swapped between
        patients, which works for any method but is slower.
        """
        return None

    def reads(self) -> Reads:
        """What the fit reads of new patients.

        Returns
        -------
        By default, the `genes`, `fields` and `blocks` of each dataclass in its stored state.
        """
        state = list(stored_objects(self))[1:]
        return Reads(
            genes=sorted({gene for piece in state for gene in getattr(piece, "genes", ())}),
            fields=[name for piece in state for name in getattr(piece, "fields", ())],
            blocks={k: v for piece in state for k, v in getattr(piece, "blocks", {}).items()},
        )

    def scaled_by(self, cohort: AnnData, target: AnnData | None) -> AnnData:
        """The patients on whose scale new ones must be.

        Parameters
        ----------
        cohort, target
            What `fit` was given.

        Returns
        -------
        One of the two, or a part of it.
        """
        return cohort if target is None else target

    def weight_covered(self, known: pd.DataFrame) -> Floats | None:
        """How much of the fit's weight new patients cover, where it is not that of single genes.

        Parameters
        ----------
        known
            Samples by the genes of `reads`: whether there is a value.

        Returns
        -------
        A share per sample, or None to count by `importances`.
        """
        return None

    def named_genes(self) -> list[str]:
        """The genes that were chosen in advance, which a random-gene control replaces.

        Returns
        -------
        Their symbols; by default those of its gene lists.
        """
        return sorted(self.needs().listed_genes)

    def chooses_among(self, cohort: AnnData, usable: list[str]) -> Iterable[str] | None:
        """The background against which its chosen genes are tested for enrichment.

        Parameters
        ----------
        cohort
            The training patients.
        usable
            Their genes that vary and are expressed.

        Returns
        -------
        The genes open to the fit, or None if its choice says nothing about outcomes.
        """
        return usable


def check_fit_arguments(cohort: object, target: object) -> None:
    """Refuse scikit-learn's `fit(X, y)`."""
    if not isinstance(cohort, AnnData):
        raise InputError(
            f"`fit` takes a cohort, not {type(cohort).__name__}. Make one from your expression and "
            "clinical tables with `ucb.io.read_cohort`, and call `fit(cohort)`."
        )
    if target is not None and not isinstance(target, AnnData):
        raise InputError(
            "`fit` takes no `y`: its second argument is a cohort to be scored. Call `fit(cohort)`, "
            "which reads the outcome from `obs`. For other labels, first set "
            "`cohort.obs['responder']` to them, as True and False. To cross-validate, use "
            "`ucb.compare`."
        )


def scoring(method: Method, cohort: AnnData) -> Scoring:
    """A method that scores through its view reads the cohort once."""
    view = method.view(cohort)
    if view and type(method).score_samples is Method.score_samples:
        return Scoring(cohort, view.score(), view)
    # A subclass may score otherwise than the class whose view it inherits.
    scores = np.asarray(method.score_samples(cohort), dtype=float)
    return Scoring(cohort, scores, view if view and view.gives(scores) else None)


EMPTY_SELECTION = "no feature was selected, so the score is constant"


def name_order(names: pd.Index) -> NDArray[np.intp]:
    return np.argsort(names.to_numpy(dtype=str), kind="stable")


def in_name_order(cohort: AnnData) -> AnnData:
    """The cohort with its samples and genes sorted, so that file order changes nothing."""
    if cohort.obs_names.is_monotonic_increasing and cohort.var_names.is_monotonic_increasing:
        return cohort
    return cohort[name_order(cohort.obs_names), name_order(cohort.var_names)].copy()

"""PRIMUS: immune-normalised T-cell and NK-cell signatures with the IgG1/IgA ratio."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.base import clone

from uc_bridge.cohort import Floats, fold_groups, info, outcome, patients, set_info
from uc_bridge.errors import InputError, some
from uc_bridge.genes.matching import match_genes
from uc_bridge.genes.signatures import Scale, known_genes, lacking_scale
from uc_bridge.models.base import Method, Needs, Reads, View, in_name_order
from uc_bridge.models.registry import MethodSpec
from uc_bridge.models.state import Linear, TreeEnsemble, grow_forest, predict_at_depth, stored
from uc_bridge.pp.immune import ImmuneNormaliser, ImmuneSet
from uc_bridge.pp.scales import amount_unit, amounts, moments
from uc_bridge.runtime.executor import derive_seed
from uc_bridge.stats.folds import INNER_FOLDS, assign_folds, cohort_folds
from uc_bridge.stats.metrics import concordance
from uc_bridge.tl.immune import isotype_ratio
from uc_bridge.tl.signatures import first_component

PRIMUS_FEATURES = ("cd8", "igg1-iga", "nk", "IL21", "GNLY", "tgfb1-raw")

N_TREES = 50
# Each runs from the simplest model, which wins a tie.
MIN_LEAVES = (20, 10, 5, 1)
DEPTHS = (2, 3, 4, 6, 8)
SVM_COSTS = (0.01, 0.1, 1.0, 10.0)
THRESHOLDS = {"forest": 0.5, "svm": 0.0}

HOLDOUT_SHARE = 0.15
_OUTER_FOLDS = 5

__all__ = [
    "METHODS",
    "Primus",
    "PublishedPrimus",
    "primus_as_published",
    "primus_features",
    "primus_holdout",
    "primus_transfer",
]

_KEPT = 4  # CD8 genes, in the refined model


@cache
def _definitions() -> dict[str, dict[str, Any]]:
    return tomllib.loads(files(__package__).joinpath("primus.toml").read_text(encoding="utf-8"))


@stored("primus-feature")
@dataclass(frozen=True)
class Feature:
    name: str
    genes: list[str]
    normalised: bool = True
    ratio: bool = False
    centre: Floats | None = None
    weights: Floats | None = None
    """For a first component, its loadings over each gene's standard deviation."""

    @classmethod
    def named(cls, name: str) -> Self:
        entry = _definitions().get(name, {"genes": name})
        return cls(name, **{**entry, "genes": entry["genes"].split()})

    def absent(self, cohort: AnnData) -> list[str]:
        found = known_genes(cohort, self.genes)
        return [gene for gene in self.genes if gene not in found]

    def learn(self, cohort: AnnData, immune: ImmuneSet | None) -> Self:
        own = replace(self, genes=list(known_genes(cohort, self.genes).values()))
        if self.ratio or len(self.genes) == 1:
            return own
        centre, spread = moments(x := own._inputs(cohort, immune))
        centre, per_sd = np.nan_to_num(centre), 1 / np.where(spread > 0, spread, np.inf)
        loadings = first_component(np.nan_to_num((x - centre) * per_sd))
        return replace(own, centre=centre, weights=loadings * per_sd)

    def column(self, cohort: AnnData, immune: ImmuneSet | None, unit: str) -> Floats:
        x = self._inputs(cohort, immune, unit)
        if self.ratio:
            return isotype_ratio(x)
        if self.centre is None or self.weights is None:
            return x[:, 0]
        return ((x - self.centre) * self.weights).sum(axis=1)

    def _inputs(self, cohort: AnnData, immune: ImmuneSet | None, unit: str | None = None) -> Floats:
        if self.normalised and immune:
            return immune.normalise(cohort, self.genes)
        return amounts(cohort, self.genes, unit)


@stored("primus-features")
@dataclass(frozen=True)
class Features:
    """The model's columns. A missing value becomes the training median."""

    parts: list[Feature]
    immune: ImmuneSet | None
    unit: str
    noise: int
    seed: int
    medians: Floats

    @classmethod
    def learn(
        cls,
        cohort: AnnData,
        wanted: Sequence[Feature],
        immune: ImmuneSet | None,
        *,
        noise: int,
        seed: int,
    ) -> Self:
        parts = [feature.learn(cohort, immune) for feature in wanted]
        draft = cls(parts, immune, amount_unit(cohort), noise, seed, np.empty(0))
        return replace(draft, medians=draft.frame(cohort).median().fillna(0).to_numpy())

    @property
    def names(self) -> list[str]:
        return [part.name for part in self.parts] + [f"noise-{i + 1}" for i in range(self.noise)]

    def frame(self, cohort: AnnData) -> pd.DataFrame:
        """Samples by features, NaN where one cannot be computed."""
        columns = [part.column(cohort, self.immune, self.unit) for part in self.parts]
        if self.noise:
            seeds = [derive_seed(self.seed, "noise", sample) for sample in cohort.obs_names]
            columns.append(np.array([np.random.default_rng(s).random(self.noise) for s in seeds]))
        return pd.DataFrame(np.column_stack(columns), cohort.obs_names, self.names)

    def filled(self, frame: pd.DataFrame) -> Floats:
        return np.where(frame.isna(), self.medians, frame)

    def scorable(self, frame: pd.DataFrame) -> np.ndarray:
        """The samples that have more than half of the real features."""
        return frame.iloc[:, : len(self.parts)].notna().mean(axis=1).to_numpy() > 0.5


@dataclass(frozen=True)
class Tuned:
    predictor: TreeEnsemble | Linear
    grid: list[dict[str, float]]
    """Each setting with its mean inner `f1`."""
    best: dict[str, float]


def f1(called: np.ndarray, responder: Floats) -> float:
    return float(2 * responder[called].sum() / max(called.sum() + responder.sum(), 1))


def _tune_forest(x: Floats, y: Floats, folds: NDArray[np.int_], seed: int) -> Tuned:
    def grow(rows: np.ndarray, min_leaf: int, depth: int) -> TreeEnsemble:
        return grow_forest(
            x[rows],
            y[rows],
            n_trees=N_TREES,
            min_leaf=min_leaf,
            max_depth=depth,
            max_features="sqrt",
            seed=seed,
            weights=_balancing(y[rows]),
        )

    grid: list[dict[str, float]] = []
    for min_leaf in MIN_LEAVES:
        forests = [(grow(~test, min_leaf, DEPTHS[-1]), test) for test in _tests(folds)]
        for depth in DEPTHS:
            scores = [
                f1(predict_at_depth(forest, x[test], depth) > THRESHOLDS["forest"], y[test])
                for forest, test in forests
            ]
            grid.append({"min_leaf": min_leaf, "max_depth": depth, "f1": float(np.mean(scores))})
    best = max(grid, key=lambda setting: setting["f1"])
    return Tuned(grow(np.arange(len(y)), int(best["min_leaf"]), int(best["max_depth"])), grid, best)


def _tune_svm(x: Floats, y: Floats, folds: NDArray[np.int_], seed: int) -> Tuned:
    grid = []
    for cost in SVM_COSTS:
        scores = [
            f1(_svm(x[~test], y[~test], cost).predict(x[test]) > THRESHOLDS["svm"], y[test])
            for test in _tests(folds)
        ]
        grid.append({"C": cost, "f1": float(np.mean(scores))})
    best = max(grid, key=lambda setting: setting["f1"])
    return Tuned(_svm(x, y, best["C"]), grid, best)


def _svm(x: Floats, y: Floats, cost: float) -> Linear:
    """Fitted on z-scores, with the scaling then folded into the weights."""
    from sklearn.svm import SVC

    centre, spread = moments(x, ddof=0)
    spread[spread == 0] = 1
    machine = SVC(kernel="linear", C=cost, class_weight="balanced").fit((x - centre) / spread, y)
    weights = machine.coef_[0] / spread
    return Linear(weights, float(machine.intercept_[0] - weights @ centre))


def _tests(folds: NDArray[np.int_]) -> list[np.ndarray]:
    return [folds == fold for fold in np.unique(folds)]


def _balancing(y: Floats) -> Floats:
    return 0.5 / np.where(y == 1, y.mean(), 1 - y.mean())


@stored("primus", "features_ predictor_ importances_")
class Primus(Method):
    """A 50-tree forest tuned on F1, on the features of Dyugay et al.

    Parameters
    ----------
    learner
        `forest`, or `svm` for the linear SVM with which the paper checked it.
    features
        Names from docs/primus.md. Any other name is one gene, immune-normalised.
    immune_set
        `learn` from the training patients, `tcga`, `imvigor210`, or a list of genes.
    reduced
        Leave out features, other than the first, whose genes are absent, and do without TPM.
    noise
        Add this many columns of random numbers, as a yardstick for importances.
    endpoint, seed
        As for `Method`.
    """

    searches_cut_off = False
    derived_from = "imvigor210"
    """Its CD8 genes and its features were chosen on IMvigor210's responses."""

    features_: Features
    predictor_: TreeEnsemble | Linear
    grid_: list[dict[str, float]]
    """Each setting tried, with its mean inner F1; `best_` is the one chosen."""
    best_: dict[str, float]
    importances_: Floats

    def __init__(
        self,
        learner: Literal["forest", "svm"] = "forest",
        *,
        features: str | Sequence[str] = PRIMUS_FEATURES,
        immune_set: str | Sequence[str] = "learn",
        reduced: bool = False,
        noise: int = 0,
        endpoint: str = "response",
        seed: int = 0,
    ) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.learner = learner
        self.features = features
        self.immune_set = immune_set
        self.reduced = reduced
        self.noise = noise

    def _wanted(self) -> list[Feature]:
        if self.endpoint != "response":
            raise InputError(f"PRIMUS predicts response, not '{self.endpoint}'.")
        if self.learner not in THRESHOLDS:
            raise InputError(f"Unknown learner={self.learner!r}. Choose {some(THRESHOLDS)}.")
        if not isinstance(self.noise, Integral) or self.noise < 0:
            raise InputError(f"noise={self.noise!r} is not usable. Give a whole number from 0.")
        names = [self.features] if isinstance(self.features, str) else dict.fromkeys(self.features)
        if not names:
            raise InputError(f"No feature was given. PRIMUS has {', '.join(PRIMUS_FEATURES)}.")
        return [Feature.named(name) for name in names]

    @property
    def _scale(self) -> Scale:
        return "log" if self.reduced else "tpm"

    def needs(self) -> Needs:
        self._wanted()
        # Which genes may be absent depends on the feature, so `_lacking` judges the coverage.
        return Needs(all_genes=True, layers=("tpm",), check=self._lacking)

    def named_genes(self) -> list[str]:
        # Genes that are used only to normalise are left out.
        return sorted({gene for feature in self._wanted() for gene in feature.genes})

    def _lacking(self, cohort: AnnData) -> str | None:
        wanted = self._wanted()
        required = wanted[:1] if self.reduced else wanted
        reasons = [_describe(required, cohort), lacking_scale(cohort, self._scale)]
        if reasons[0]:
            reasons[0] = f"needs genes that the cohort lacks: {reasons[0]}"
        if any(reasons):
            return ", and ".join(filter(None, reasons))
        normalises = any(feature.normalised for feature in wanted)
        return ImmuneNormaliser(self.immune_set).lacking(cohort) if normalises else None

    def learn_features(self, cohort: AnnData) -> tuple[Features, list[str]]:
        """Learn the immune set and the first components.

        Parameters
        ----------
        cohort
            The training patients. Their outcomes are not read.

        Returns
        -------
        The frozen features, and notes.
        """
        if reason := self._lacking(cohort):
            raise InputError(f"PRIMUS cannot run on cohort '{info(cohort).name}': it {reason}.")
        cohort, wanted = in_name_order(cohort), self._wanted()
        present = [feature for feature in wanted if not feature.absent(cohort)]
        notes = [f"lacks {_describe(wanted, cohort)}"] if len(present) < len(wanted) else []
        immune = None
        if any(feature.normalised for feature in present):
            normaliser = ImmuneNormaliser(self.immune_set).fit(cohort)
            immune, notes = normaliser.set_, notes + normaliser.notes_
        features = Features.learn(cohort, present, immune, noise=self.noise, seed=self.seed)
        if features.unit != "tpm":
            notes.append(f"computed on {features.unit} values, as the cohort has no TPM")
        return features, notes

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        self.features_, notes = self._features_for(cohort)
        self.notes_ += notes
        frame = self.features_.frame(cohort)
        rows = self.features_.scorable(frame)
        if not rows.all():
            self.notes_.append("samples that lack half of the features or more are not scored")
        if frame[rows].isna().any(axis=None):
            self.notes_.append("missing features were replaced by the training median")
        x, y = self.features_.filled(frame)[rows], outcome(cohort, "response").event[rows]
        groups = fold_groups(cohort)[rows]
        if min(len(set(groups[y == label])) for label in (0, 1)) < 2:
            raise InputError(
                f"PRIMUS needs 2 responders and 2 non-responders with its features to tune on, "
                f"and cohort '{info(cohort).name}' has fewer. Add patients."
            )
        folds = assign_folds(y, groups, INNER_FOLDS, self.seed)
        tuned = (_tune_forest if self.learner == "forest" else _tune_svm)(x, y, folds, self.seed)
        self.predictor_, self.grid_, self.best_ = tuned.predictor, tuned.grid, tuned.best
        if isinstance(self.predictor_, TreeEnsemble):
            self.importances_ = self.predictor_.importances(x.shape[1])
        else:
            self.importances_ = self.predictor_.weights * x.std(axis=0)

    def _features_for(self, training: AnnData) -> tuple[Features, list[str]]:
        return self.learn_features(training)

    def _threshold(self, cohort: AnnData, scores: Floats) -> float:
        """The cut-off at which F1 was tuned."""
        return THRESHOLDS[self.learner]

    def view(self, cohort: AnnData) -> View:
        features = self.features_
        frame = features.frame(cohort)
        view = View(features.names, frame.to_numpy(), self.predictor_, features.medians)
        return view.without(~features.scorable(frame))

    def reads(self) -> Reads:
        return replace(super().reads(), scaling="levels")

    def weight_covered(self, known: pd.DataFrame) -> Floats:
        # A feature is lost with any one of its genes.
        parts = self.features_.parts
        weights = np.abs(self.importances_[: len(parts)])
        whole = np.column_stack([known[part.genes].all(axis=1) for part in parts])
        return (
            (whole * weights).sum(axis=1) / weights.sum() if weights.any() else np.ones(len(known))
        )

    def chooses_among(self, cohort: AnnData, usable: list[str]) -> None:
        return None

    def importances(self) -> pd.Series:
        """The features of the fit.

        Returns
        -------
        The forest's share of impurity removed, or the SVM's weight per standard deviation.
        """
        return pd.Series(self.importances_, index=self.features_.names, dtype=float)


def primus_features(cohort: AnnData, method: Primus | None = None) -> pd.DataFrame:
    """The features of PRIMUS, learned on this cohort.

    Parameters
    ----------
    cohort
        Patients with TPM. No outcome is needed.
    method
        Whose features; by default the full model's.

    Returns
    -------
    Samples by features. No slot is written.
    """
    return (method or Primus()).learn_features(cohort)[0].frame(cohort)


def _describe(features: Sequence[Feature], cohort: AnnData) -> str:
    """The features that cannot be computed, with their absent genes: `nk (KLRC2), IL21`."""
    absent = {feature.name: feature.absent(cohort) for feature in features}
    return ", ".join(
        name if genes == [name] else f"{name} ({', '.join(genes)})"
        for name, genes in absent.items()
        if genes
    )


class _OnGivenFeatures(Primus):
    given_: tuple[Features, list[str]]

    def _features_for(self, training: AnnData) -> tuple[Features, list[str]]:
        return self.given_


@dataclass(frozen=True)
class PublishedPrimus:
    """What `primus_as_published` returns."""

    model: Primus
    """Fitted on the training part."""
    predictions: pd.DataFrame
    """By sample: `part` (train or holdout), `score`, `call` and `responder`; and `out_of_fold`,
    the score by a model that was not fitted on that sample."""
    metrics: pd.DataFrame
    """`roc_auc`, `f1` and `n` for `train` and `holdout`, and `gap`, the check for overfitting."""
    nested: pd.DataFrame
    """The same for each outer fold of the nested cross-validation within the training part."""


def primus_holdout(
    cohort: AnnData,
    *,
    size: float = HOLDOUT_SHARE,
    among: pd.Series | None = None,
    seed: int = 0,
) -> pd.Series:
    """Draw a holdout that keeps the response rate and divides no patient.

    Parameters
    ----------
    cohort
        Patients with responses.
    size
        A share, rounded up, or a number of patients.
    among
        True, by sample ID, for those that may be drawn, such as the immune deserts.
    seed
        For the draw.

    Returns
    -------
    By sample, True for the holdout. No slot is written.
    """
    response = outcome(cohort, "response")
    eligible = response.known
    if among is not None:
        eligible = eligible & among.reindex(cohort.obs_names).eq(True).fillna(False).to_numpy(bool)
    label = pd.Series(response.event[eligible]).groupby(patients(cohort)[eligible]).max()
    count = int(np.ceil(size * len(label)) if size < 1 else size)
    if not 0 < count <= len(label):
        raise InputError(
            f"A holdout of size {size} cannot be drawn from {len(label)} eligible patients with a "
            "known response. Give a share between 0 and 1, or a smaller number."
        )
    responders = round(count * label.mean())
    shuffled = label.iloc[np.random.default_rng(seed).permutation(len(label))]
    drawn = [*shuffled.index[shuffled == 1][:responders]]
    drawn += [*shuffled.index[shuffled == 0][: count - responders]]
    return pd.Series(np.isin(patients(cohort), drawn), index=cohort.obs_names, name="holdout")


def primus_as_published(
    cohort: AnnData,
    method: Primus | None = None,
    *,
    holdout: pd.Series | None = None,
    leak_free: bool = False,
) -> PublishedPrimus:
    """Fit and judge PRIMUS as the paper did.

    The immune set and the first components see every sample, the holdout's too, though no outcome.

    Parameters
    ----------
    cohort
        Patients with TPM and responses.
    method
        By default the full model.
    holdout
        True, by sample ID, for those to hold out; by default `primus_holdout` at the method's seed.
    leak_free
        Learn the features from each fit's own training patients. Nothing else changes.

    Returns
    -------
    A `PublishedPrimus`. No slot is written.
    """
    method = method or Primus()
    given = None if leak_free else method.learn_features(cohort)
    holdout = primus_holdout(cohort, seed=method.seed) if holdout is None else holdout
    known = in_name_order(cohort[outcome(cohort, "response").known].copy())
    marked = holdout.reindex(known.obs_names).eq(True).fillna(False).to_numpy(bool)
    held = np.isin(patients(known), patients(known)[marked])
    if held.all() or not held.any():
        raise InputError("The holdout must be true, by sample ID, for some patients but not all.")

    def fitted(training: AnnData) -> Primus:
        if given is None:
            return clone(method).fit(training)
        model = _OnGivenFeatures(**method.get_params())
        model.given_ = given
        return model.fit(training)

    train = known[~held].copy()
    folds = cohort_folds(train, "response", _OUTER_FOLDS, method.seed)
    model = fitted(train)
    nested, out_of_fold = {}, pd.Series(model.score_samples(known), known.obs_names)
    for fold in np.unique(folds):
        own, test = fitted(train[folds != fold].copy()), train[folds == fold].copy()
        nested[fold + 1], out_of_fold[test.obs_names] = _judge(own, test), own.score_samples(test)
    parts = {"train": _judge(model, train), "holdout": _judge(model, known[held].copy())}
    metrics = pd.DataFrame.from_dict(parts, orient="index")
    metrics.loc["gap"] = (metrics.loc["train"] - metrics.loc["holdout"]).drop("n")
    predictions = pd.DataFrame(
        {
            "part": np.where(held, "holdout", "train"),
            "score": model.score_samples(known),
            "call": model.predict(known),
            "responder": outcome(known, "response").event == 1,
            "out_of_fold": out_of_fold,
        }
    )
    by_fold = pd.DataFrame.from_dict(nested, orient="index").rename_axis("fold")
    return PublishedPrimus(model, predictions, metrics, by_fold)


def _judge(model: Primus, cohort: AnnData) -> dict[str, float]:
    scores = model.score_samples(cohort)
    scored = ~np.isnan(scores)
    scores, response = scores[scored], outcome(cohort, "response")[scored]
    auc = concordance(scores[None], np.zeros((1, len(scores)), dtype=int), response)
    return {
        "roc_auc": auc.value if auc else np.nan,
        "f1": f1(scores > model.threshold_, response.event),
        "n": len(scores),
    }


def primus_transfer(
    cohort: AnnData, other: AnnData, method: Primus | None = None, *, leak_free: bool = False
) -> pd.Series:
    """Score another cohort, after quantile normalisation of both and a refit.

    As published, every sample of `other` shapes the common distribution.

    Parameters
    ----------
    cohort
        The training patients.
    other
        The patients to score.
    method
        By default the full model.
    leak_free
        Take that distribution from the training patients alone.

    Returns
    -------
    A score for each sample of `other`. No slot is written.
    """
    method = method or Primus()
    for each in (cohort, other):
        if reason := method.needs().lacking(each):
            raise InputError(f"PRIMUS cannot run on cohort '{info(each).name}': it {reason}.")
    ours, theirs = (pd.Index(list(known_genes(each, each.var_names))) for each in (cohort, other))
    shared = match_genes(sorted(ours), theirs)
    both = [amounts(cohort, list(shared))]
    both.append(amounts(other, list(shared.values()), amount_unit(cohort)))
    x = np.vstack(both)
    del both
    complete = ~np.isnan(x).any(axis=0)
    x = x.compress(complete, axis=1)
    _quantile_normalise(x, x[: cohort.n_obs] if leak_free else x)
    normalised = np.split(x, [cohort.n_obs])
    genes = pd.DataFrame(index=pd.Index(list(shared))[complete])
    train, test = (
        _holding(each, x, genes) for each, x in zip((cohort, other), normalised, strict=True)
    )
    scores = clone(method).fit(train).score_samples(test)
    return pd.Series(scores, index=other.obs_names, name="score")


def _quantile_normalise(x: Floats, reference: Floats) -> None:
    """Give each row the reference's mean distribution. Ties take their mean rank, as in limma."""
    target = sum(np.sort(row) for row in reference) / len(reference)
    for row in x:
        row[:] = np.interp(rankdata(row) - 1, np.arange(len(row)), target)


def _holding(source: AnnData, x: Floats, genes: pd.DataFrame) -> AnnData:
    cohort = AnnData(np.log2(x + 1), obs=source.obs.copy(), var=genes.copy())
    if "tpm" in source.layers:
        cohort.layers["tpm"] = x
    scale = "log2-tpm" if "tpm" in source.layers else "log2-cpm"
    set_info(cohort, replace(info(source), scale=scale))
    return cohort


_REFERENCE = "Dyugay et al. 2022, Cancer Immunol Res 10:343"

METHODS = [
    MethodSpec(
        "primus",
        Primus(),
        "Forest on immune-normalised CD8 and NK signatures, IL21, GNLY, IgG1/IgA and TGFB1",
        fallback="primus-reduced",
        reference=_REFERENCE,
    ),
    MethodSpec(
        "primus-reduced",
        Primus(reduced=True),
        "PRIMUS on those of its features whose genes the cohort has",
        default=False,
        reference=_REFERENCE,
    ),
]


class RefinedPrimus(Primus):
    """`Primus` that chooses the four genes of `cd8` from the eight, on its training patients.

    In cross-validation, the choice is therefore made without the patients that judge it.

    Parameters
    ----------
    learner, features, immune_set, reduced, noise, endpoint, seed
        As for `Primus`.
    """

    def _wanted(self) -> list[Feature]:
        eight = Feature.named("cd8-full").genes
        return [replace(f, genes=eight) if f.name == "cd8" else f for f in super()._wanted()]

    def cd8_importances(self, cohort: AnnData) -> pd.Series:
        """Rank the eight normalised CD8 genes in a forest of their own.

        Parameters
        ----------
        cohort
            Patients with responses.

        Returns
        -------
        Each gene's importance, the largest first.
        """
        eight = Feature.named("cd8-full")
        if absent := eight.absent(cohort):
            raise InputError(
                f"Cohort '{info(cohort).name}' lacks {', '.join(absent)}, and the CD8 genes are "
                "chosen among all eight. Use Primus, which has the paper's four."
            )
        forest = Primus(
            features=eight.genes, immune_set=self.immune_set, reduced=self.reduced, seed=self.seed
        )
        return forest.fit(cohort).importances().sort_values(ascending=False, kind="stable")

    def learn_features(self, cohort: AnnData) -> tuple[Features, list[str]]:
        """As for `Primus`, with the four genes chosen.

        Parameters
        ----------
        cohort
            The training patients, whose responses are read.

        Returns
        -------
        The frozen features, and notes.
        """
        draft, notes = super().learn_features(cohort)
        if "cd8" not in draft.names:
            return draft, notes
        chosen = Feature("cd8", sorted(self.cd8_importances(cohort).index[:_KEPT]))
        parts = [chosen if part.name == "cd8" else part for part in draft.parts]
        ordered = in_name_order(cohort)
        return Features.learn(ordered, parts, draft.immune, noise=self.noise, seed=self.seed), notes

"""What a model relies on: its features, their SHAP values, and its tuning."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import FormatStrFormatter, MaxNLocator, PercentFormatter

from uc_bridge._docs import shared_parameters
from uc_bridge.cohort import Floats
from uc_bridge.errors import InputError, some
from uc_bridge.evaluate.random_genes import RandomGeneControl
from uc_bridge.pl.style import COLOURS, GREY, METRIC_LABELS, axes, colour, label_points, plain
from uc_bridge.r.adapters.glmnet import GlmnetFit
from uc_bridge.r.adapters.pamr import PamFit
from uc_bridge.saved.shap import OTHER, Explanation

_LOW_TO_HIGH = LinearSegmentedColormap.from_list("level", [COLOURS[0], "#DDDDDD", COLOURS[1]])
_SWARM_BINS = 80


@shared_parameters
def importance(
    weights: pd.Series,
    *,
    top: int = 15,
    xlabel: str = "Importance",
    colour: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The largest weights, as bars. Negative ones are orange.

    Parameters
    ----------
    weights
        By feature, as from a fitted method's `importances()`.
    top
        How many features to draw.
    xlabel
        What the weights are.
    colour
        One colour for all bars. The negative ones are then hollow.
    {ax}

    Returns
    -------
    The axes.
    """
    leading = weights.sort_values(key=abs, ascending=False, kind="stable").head(top)
    ax = _bars(leading, leading, colour, ax)
    ax.xaxis.set_major_locator(MaxNLocator(3))
    ax.set_xlabel(plain(xlabel))
    return ax


@shared_parameters
def stability(
    features: pd.DataFrame,
    method: str,
    *,
    top: int = 15,
    colour: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """How often a method chose its steadiest features. Those with a negative weight are orange.

    Parameters
    ----------
    features
        `Comparison.features`.
    method
        Whose features to draw.
    top
        How many features to draw.
    colour
        One colour for all bars. The negative ones are then hollow.
    {ax}

    Returns
    -------
    The axes.
    """
    own = features[features["method"] == method].set_index("feature")
    if own.empty:
        raise InputError(f"'{method}' has no features here. Choose {some(features['method'])}.")
    own = own.sort_values(["share_of_fits", "mean_weight"], key=abs, ascending=False).head(top)
    ax = _bars(own["share_of_fits"], own["mean_weight"], colour, ax)
    ax.set(xlim=(0, 1), xticks=(0, 0.5, 1), xlabel="Fits that use it")
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return ax


@shared_parameters
def random_genes(control: RandomGeneControl, *, ax: Axes | None = None) -> Axes:
    """The method's estimate against those of its refits on random genes.

    Parameters
    ----------
    control
        From `ucb.random_gene_control`.
    {ax}

    Returns
    -------
    The axes.
    """
    ax = axes(ax, (5.5, 3.4))
    ax.hist(control.random, bins="auto", color=GREY, edgecolor="white", label="Random genes")
    label = f"Its own genes (p = {control.p_value:.2g})"
    ax.axvline(control.estimate, color=COLOURS[0], linewidth=2, label=label)
    ax.set(xlabel=METRIC_LABELS[control.metric], ylabel="Draws", title=plain(control.method))
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    ax.margins(y=0.3)
    ax.legend(loc="upper left", frameon=False)
    return ax


def _bars(lengths: pd.Series, signs: pd.Series, colour: str | None, ax: Axes | None) -> Axes:
    ax = axes(ax, (4.5, 1.0 + 0.24 * len(lengths)))
    positive, negative = (colour, "white") if colour else COLOURS[:2]
    fills = [negative if sign < 0 else positive for sign in signs]
    ax.barh(range(len(lengths)), lengths, color=fills, edgecolor=colour, linewidth=0.8)
    ax.set_yticks(range(len(lengths)), map(plain, lengths.index))
    ax.set_ylim(len(lengths) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    return ax


@shared_parameters
def shap_summary(explanation: Explanation, *, top: int = 15, ax: Axes | None = None) -> Axes:
    """A row for each leading feature, and a dot per patient, coloured by the feature's rank.

    Parameters
    ----------
    explanation
        The SHAP values of a model.
    top
        How many features get a row. The rest are summed in one more.
    {ax}

    Returns
    -------
    The axes.
    """
    values = explanation.values.iloc[:, :top].copy()
    if explanation.values.shape[1] > top:
        values[OTHER] = explanation.values.iloc[:, top:].sum(axis=1)
    if values.empty:
        raise InputError("The model uses no feature, so there is nothing to draw.")
    ax = axes(ax, (7, 1.2 + 0.36 * values.shape[1]))
    edges = np.linspace(values.min(axis=None), values.max(axis=None), _SWARM_BINS)
    levels = explanation.features.reindex(columns=values.columns)
    for y, name in enumerate(values):
        _dots(ax, values[name], y + _swarm(np.digitize(values[name], edges)), levels[name], 9)
    ax.axvline(0, color=GREY, linewidth=1, zorder=0)
    ax.set_yticks(range(values.shape[1]), map(plain, values.columns))
    ax.set(ylim=(values.shape[1] - 0.4, -0.6), xlabel=f"SHAP value ({explanation.scale})")
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    _colour_bar(ax, "Feature value")
    return ax


@shared_parameters
def shap_interaction(
    explanation: Explanation,
    first: str | None = None,
    second: str | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """How two features act together. Those not named are from the strongest interaction.

    Parameters
    ----------
    explanation
        The SHAP values of a model.
    first
        The feature along the x axis.
    second
        The feature that colours the dots.
    {ax}

    Returns
    -------
    The axes.
    """
    if first is None or second is None:
        pairs = explanation.strongest_interactions()[["first", "second"]].to_numpy()
        named = second if first is None else first
        pair = next((pair for pair in pairs if named is None or named in pair), None)
        if pair is None:
            wanted = "" if named is None else f" with '{named}'"
            raise InputError(f"There is no pair of features{wanted}. Raise max_features.")
        partners = (name for name in pair if name != named)
        first, second = first or next(partners), second or next(partners)
    effect, level = explanation.interaction(first, second), explanation.features[first]
    ax = axes(ax)
    _dots(ax, level, effect, explanation.features[second], 16)
    ax.axhline(0, color=GREY, linewidth=1, zorder=0)
    if level.min() > 0 and level.max() > 100 * level.min():
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    ax.set(xlabel=plain(first), ylabel=f"SHAP interaction value ({explanation.scale})")
    _colour_bar(ax, second)
    return ax


def _dots(ax: Axes, x: pd.Series, y: pd.Series | Floats, level: pd.Series, size: float) -> None:
    colours = _LOW_TO_HIGH(((level.rank() - 0.5) / level.count()).to_numpy())
    colours[level.isna().to_numpy()] = (0.3, 0.3, 0.3, 1)
    ax.scatter(x, y, s=size, c=colours, linewidths=0)


def _swarm(bins: np.ndarray) -> Floats:
    """Offsets that stack the dots of a bin on either side of the line."""
    place = pd.Series(bins).groupby(bins).cumcount().to_numpy()
    layer = (place + 1) // 2 * (-1.0) ** place
    return 0.4 * layer / max(np.abs(layer).max(), 6)


def _colour_bar(ax: Axes, label: str) -> None:
    bar = ax.figure.colorbar(ScalarMappable(cmap=_LOW_TO_HIGH), ax=ax, aspect=30, pad=0.02)
    bar.set_ticks([0, 1], labels=["Low", "High"])
    bar.set_label(plain(label), labelpad=-12)
    bar.outline.set_visible(False)


@shared_parameters
def lasso_path(fit: GlmnetFit, *, label: int = 15, ax: Axes | None = None) -> Axes:
    """Each coefficient against log lambda.

    Parameters
    ----------
    fit
        From `ucb.r.glmnet`.
    label
        How many to name, of the largest at the chosen lambda.
    {ax}

    Returns
    -------
    The axes.
    """
    ax, x = _lambda_axes(fit, ax), np.log(fit.lambdas)
    chosen = fit.path.iloc[:, -1] if fit.lambda_min is None else fit.coefficients
    named = chosen[chosen != 0].abs().nlargest(label).index
    ax.plot(x, fit.path.drop(named).T.to_numpy(), color="#CCCCCC", linewidth=0.7)
    for number, name in enumerate(named):
        ax.plot(x, fit.path.loc[name], color=colour(number), linewidth=1.3)
    ax.axhline(0, color=GREY, linewidth=0.6)
    ax.set(ylabel="Coefficient", xlim=(x.min() - 0.28 * (np.ptp(x) or 1), x.max() + 0.05))
    label_points(ax, pd.Series(x.min(), index=named), fit.path.iloc[:, -1][named])
    return ax


@shared_parameters
def lasso_error(fit: GlmnetFit, *, ax: Axes | None = None) -> Axes:
    """Cross-validated deviance, with one standard error each way, against log lambda.

    Parameters
    ----------
    fit
        From `ucb.r.glmnet` with `folds`.
    {ax}

    Returns
    -------
    The axes.
    """
    if fit is not None and fit.cv_error is None:
        raise InputError("This fit was not cross-validated. Fit it with `folds`.")
    ax = _lambda_axes(fit, ax)
    style: dict[str, Any] = {"color": COLOURS[1], "ecolor": "#BBBBBB", "markersize": 3}
    ax.errorbar(np.log(fit.lambdas), np.asarray(fit.cv_error), fit.cv_se, fmt="o", **style)
    ax.set_ylabel("Cross-validated deviance")
    return ax


def _lambda_axes(fit: GlmnetFit | None, ax: Axes | None) -> Axes:
    if fit is None or fit.lambdas.min() <= 0:
        raise InputError("There is no path to draw. It needs a glmnet fit with lambdas above 0.")
    ax, x = axes(ax), np.log(fit.lambdas)
    if fit.lambda_min is not None:
        ax.axvline(np.log(fit.lambda_min), color=GREY, linestyle="--", linewidth=1)
    shown = np.unique(np.linspace(0, len(x) - 1, 7).round().astype(int))
    top = ax.secondary_xaxis("top")
    top.set_xticks(x[shown], (fit.path != 0).sum().iloc[shown].astype(str))
    top.set_xlabel("Features in the model")
    ax.set_xlabel("log lambda")
    return ax


@shared_parameters
def pam_error(fit: PamFit, *, by_class: bool = True, ax: Axes | None = None) -> Axes:
    """PAM's cross-validated error along its thresholds, with gene counts on the top axis.

    Parameters
    ----------
    fit
        From `ucb.r.pamr` with `folds`, or `subtypes.pam`.
    by_class
        Also draw each class's error.
    {ax}

    Returns
    -------
    The axes.
    """
    curve = fit.curve
    if curve["error"].isna().all():
        raise InputError("This fit was not cross-validated. Train it with `folds`.")
    ax = axes(ax, (7.5, 4.2))
    lines = ax.plot(curve["threshold"], curve["error"], "o-", color="black", markersize=3, zorder=3)
    labels = ["All samples"]
    for number, name in enumerate(fit.classes if by_class else ()):
        lines += ax.plot(fit.thresholds, fit.cv_errors[:, number], color=colour(number), lw=1.2)
        labels.append(plain(name))
    lines.append(ax.axvline(fit.threshold, color=GREY, linestyle="--", linewidth=1))
    labels.append(f"Chosen: {fit.threshold:.3g}, {len(fit.genes):,} genes")
    ax.set(xlabel="Shrinkage threshold", ylabel="Cross-validated error", ylim=(-0.02, 1.02))
    shown = np.unique(np.linspace(0, len(curve) - 1, 7).round().astype(int))
    top = ax.secondary_xaxis("top")
    top.set_xticks(fit.thresholds[shown], [f"{size:,}" for size in fit.sizes[shown]])
    top.set_xlabel("Genes")
    ax.legend(lines, labels, frameon=False, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
    return ax

"""What all figures share."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.optimize import isotonic_regression

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
GREY = "#777777"
Colours = Mapping[str, str] | None
METRIC_LABELS = {
    "roc_auc": "ROC-AUC",
    "pr_auc": "PR-AUC",
    "mcc": "MCC",
    "f1": "F1",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "Positive predictive value",
    "npv": "Negative predictive value",
    "brier": "Brier score",
    "calibration_intercept": "Calibration intercept",
    "calibration_slope": "Calibration slope",
    "c_index": "C-index",
    "hazard_ratio": "Hazard ratio",
    **{f"time_auc_{months}m": f"AUC at {months} months" for months in (12, 24, 36)},
}

_LINE_POINTS = 10.5


def colour(number: int, name: object = None, colours: Colours = None) -> str:
    """The palette's colour or, where `colours` are given, the name's. Other names are grey."""
    return COLOURS[number % len(COLOURS)] if colours is None else colours.get(str(name), GREY)


def short(text: object, width: int = 26) -> str:
    """A name that leaves room for the plot. Names often differ at the end, so that stays."""
    whole = " ".join(str(text).split())
    # In a name such as `tmb+mine`, the part from the last plus sign is kept whole.
    ending = len(whole) - whole.rfind("+") if "+" in whole else 0
    kept = min(max(ending, 8), width - 3)
    return whole if len(whole) <= width else f"{whole[: width - kept - 1]}…{whole[-kept:]}"


def legend_name(method: object) -> str:
    """A method in a legend. A built-in one has its display name."""
    return plain(short(method_title(method), 36))


def method_title(method: object) -> str:
    from uc_bridge.models.registry import registry  # It loads every model, which few plots need.

    spec = registry().get(str(method))
    return spec.title if spec else str(method)


def level_names(levels: Iterable[object], variable: object) -> list[str]:
    """What a legend calls each level. Those of a variable that is true or false say what it is."""
    names = [str(level) for level in levels]
    if variable == "responder":
        words = dict.fromkeys(["True", "1", "1.0"], "Responders")
        words |= dict.fromkeys(["False", "0", "0.0"], "Non-responders")
    elif variable is None:
        words = {}
    else:
        words = {"True": f"{variable}: yes", "False": f"{variable}: no"}
    return [plain(words.get(name, name)) for name in names]


def plain(text: object) -> str:
    """A user's text, which matplotlib must not read as mathematics."""
    return str(text).replace("$", r"\$")


def axes(ax: Axes | None, size: tuple[float, float] = (5.5, 4.5)) -> Axes:
    """The given axes, or those of a new pyplot figure, without the top and right frame."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def label_points(ax: Axes, x: pd.Series, y: pd.Series) -> None:
    """Name each point by its index, in a column on each side of the middle, with a leader line."""
    (left, right), (bottom, top) = ax.get_xlim(), ax.get_ylim()
    line = _LINE_POINTS * (top - bottom) / (ax.bbox.height * 72 / ax.figure.dpi)
    on_right = x > (left + right) / 2
    for side, members in ((1, on_right), (-1, ~on_right)):
        if not members.any():
            continue
        heights = y[members].sort_values()
        # The nearest heights that are a line apart.
        steps = line * np.arange(len(heights))
        places = np.minimum(isotonic_regression(heights - steps).x, top - steps[-1]) + steps
        column = side * (side * x[members]).max() + side * 0.05 * (right - left)
        for (name, height), place in zip(heights.items(), places, strict=True):
            leader = {"arrowstyle": "-", "color": GREY, "lw": 0.5, "relpos": ((1 - side) / 2, 0.5)}
            ax.annotate(
                plain(name),
                (x[name], height),
                (column, place),
                size=8,
                ha="left" if side > 0 else "right",
                va="center",
                arrowprops=leader,
            )

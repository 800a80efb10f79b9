"""What the learned methods rely on, and how much that changes between folds."""

import pandas as pd

from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.evaluate.fitting import MAX_FEATURES_KEPT
from uc_bridge.pl.feature_bars import importance, stability
from uc_bridge.pl.style import GREY, plain, short
from uc_bridge.report.featured import Featured
from uc_bridge.report.page import COLUMN, PAGE, Block, Picture, Section, Table, Text, new_figure
from uc_bridge.report.wording import listed

_PANELS = 3
_BARS = 10
_STEADY = 0.8
_INTRODUCTION = (
    "Each fit chooses and weighs its features on its own training patients. Those overlap between "
    "fits, so a feature can be chosen often by chance: judge a method by its held-out performance, "
    "and read this as a description. features.tsv lists the features of every method."
)
_CAPTION = (
    "The leading methods that learn their features. Weights are averaged over fits, with 0 where a "
    "feature was not used; their scale is each method's own. Hollow features lower the score. Tree "
    "importances have no sign."
)


def features(result: Evaluation) -> Section:
    rows = result.headline[result.headline["protocol"] == "nested-cv"]
    rows = rows[rows["cohort"].isin(result.patients)]
    ranked = rows.sort_values(["derived_here", "estimate"], ascending=[True, False])["method"]
    tables = dict(list(result.features.groupby("method")))
    learned = {method: tables[method] for method in ranked if method in tables}
    if not learned:
        return Section("Features")
    summary = pd.DataFrame([_summary(*item) for item in learned.items()])
    blocks: list[Block] = [Text(_INTRODUCTION), Table(summary)]
    featured = Featured.of(result)
    order = dict.fromkeys([*featured.leading, *learned])
    if drawn := [m for m in order if m in learned and m != "random-genes"][:_PANELS]:
        chooses = any((learned[m]["share_of_fits"].nlargest(_BARS) < 1).any() for m in drawn)
        figure = new_figure(COLUMN if len(drawn) == 1 else PAGE, 2.1 * (1 + chooses))
        panels = figure.subplots(1 + chooses, len(drawn), squeeze=False)
        for method, column in zip(drawn, panels.T, strict=True):
            own, ink = learned[method], featured.colours.get(method, GREY)
            if chooses:
                stability(own, method, top=_BARS, colour=ink, ax=column[0])
            importance(_weights(own), top=_BARS, xlabel="Mean weight", colour=ink, ax=column[-1])
            column[-1].locator_params(axis="x", nbins=3)
            column[0].set_title(plain(short(method, 18)))
        numbers = pd.concat(_drawn(learned[method]) for method in drawn)
        blocks.append(Picture("Stability and importance of features", figure, _CAPTION, numbers))
    return Section("Features", blocks, "what the learned methods rely on")


def _drawn(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of either panel. The table comes with the steadiest first."""
    heaviest = table["mean_weight"].abs().nlargest(_BARS).index
    return table.loc[table.index[:_BARS].union(heaviest)]


def _weights(table: pd.DataFrame) -> pd.Series:
    return table.set_index("feature")["mean_weight"]


def _summary(method: str, table: pd.DataFrame) -> dict[str, object]:
    share = table["share_of_fits"]
    more = " or more" if round(share.sum()) >= MAX_FEATURES_KEPT else ""
    return {
        "Method": method,
        "Features per fit": f"{share.sum():,.0f}{more}",
        "Ever used": f"{len(table):,}{more}",
        f"In {_STEADY:.0%} of fits": f"{(share >= _STEADY).sum():,}{more}",
        "Largest weights": listed(_weights(table).abs().nlargest(5).index),
    }

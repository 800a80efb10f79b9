"""Whether a method would help to choose whom to treat."""

from collections.abc import Iterator

from uc_bridge.evaluate.decisions import called, decision_curves, on_shared_samples
from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.pl.net_benefit import decision_curves as draw_decision_curves
from uc_bridge.report.featured import BASELINES, Featured
from uc_bridge.report.page import COLUMN, Block, Picture, Section, Text, new_figure

_LISTED = (0.1, 0.2, 0.3, 0.4, 0.5)
_NET_BENEFIT = (
    "Net benefit counts responders treated per patient, less non-responders treated, weighted by "
    "the odds of the threshold. A method helps where its curve is above both treating all and "
    "treating none. A dashed method has no probabilities, and treats by its training cut-off. "
    "Response stands in for benefit: without a control arm, this does not show who would do better "
    "on another treatment."
)


def decisions(result: Evaluation) -> Section:
    featured = Featured.of(result)
    pictures = [each for cohort in result.patients for each in _curves(result, cohort, featured)]
    blocks: list[Block] = [Text(_NET_BENEFIT), *pictures] if pictures else []
    return Section("Decision curves", blocks, "whether a method helps to choose whom to treat")


def _curves(result: Evaluation, cohort: str, featured: Featured) -> Iterator[Picture]:
    rows = called(result, cohort)
    scored = set(rows["method"])
    methods: list[str] = []
    baseline = [name for name in BASELINES if name in scored][:1]
    for name in dict.fromkeys(
        [*(featured.gain or [*featured.closely, *baseline]), *featured.markers]
    ):
        if name in scored and on_shared_samples(rows, [*methods, name])["outcome"].nunique() == 2:
            methods.append(name)
    if not methods:
        return
    table = decision_curves(result, methods, cohort=cohort)
    figure = new_figure(COLUMN, 3)
    draw_decision_curves(table, colours=featured.colours, ax=figure.subplots())
    caption = (
        f"{cohort}, on the {table['n'].iloc[0]} held-out patients that all of these can score."
    )
    some = table[table["threshold"].isin(_LISTED)]
    numbers = some.pivot(index="method", columns="threshold", values="net_benefit").loc[methods]
    numbers = numbers.map("{:.3f}".format).rename(columns="At {}".format).rename_axis("Method")
    yield Picture(f"Decision curves, {cohort}", figure, caption, numbers.reset_index(), table)

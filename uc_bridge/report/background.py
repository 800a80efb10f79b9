"""The sections on what a run rests on: the models' features, notes, and software."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

from uc_bridge.cohort import info, merged_by
from uc_bridge.evaluate.evaluation import SET_SIZES, Evaluation
from uc_bridge.evaluate.fitting import MAX_FEATURES_KEPT
from uc_bridge.pl.genes import enrichment_dots
from uc_bridge.pl.models import importance, stability
from uc_bridge.pl.style import GREY, METRIC_LABELS, plain, short
from uc_bridge.report.page import (
    COLUMN,
    PAGE,
    Answer,
    Block,
    Bullets,
    Heading,
    Picture,
    Section,
    TableBlock,
    Text,
    new_figure,
)
from uc_bridge.report.wording import Featured, Titles, listed, listed_apart

_FEATURE_PANELS = 3
_FEATURE_BARS = 10
_STABLE_SHARE = 0.8
_FEATURES_INTRODUCTION = (
    "A feature is a gene, or another input of a model. Each model was fitted many times in the "
    "cross-validation, and chose and weighed its features afresh each time. The fits share most of "
    "their patients, so a feature can be chosen again and again by chance. This section therefore "
    "describes the models, and is no evidence that they predict. The file features.tsv lists every "
    "feature."
)
_FEATURES_CAPTION = (
    "The features that count most in the leading models. A weight is the mean over all fits, and "
    "is 0 in a fit that did not use the feature. A hollow mark means that the feature lowers the "
    "score; models made of trees give no direction. Each model has its own scale, so do not "
    "compare weights between models."
)

_FDR = 0.05
_GENE_SETS_SHOWN = 10
_NAMED_GENES = 12
_ENRICHMENT_INTRODUCTION = (
    "Do the genes that a model keeps choosing share a function? Those that it chose in at least "
    "half of its fits are compared with all the genes that it could have chosen. Each gene set "
    "with {} to {} of those genes gets a one-sided Fisher test, adjusted for the number of sets by "
    "Benjamini and Hochberg's method. Genes that are expressed together tend to be chosen "
    "together, even by chance, so an enriched set is no evidence that the model predicts."
).format(*SET_SIZES)

_STATUSES = {"not-run": "not run"}
_INPUT_ROLES = {"cohort": "Main cohort", "validation": "Validation cohort"}


def features(result: Evaluation) -> Section:
    rows = result.headline[result.headline["protocol"] == "nested-cv"]
    rows = rows[rows["cohort"].isin(result.patients)]
    ranked = rows.sort_values(["derived_here", "estimate"], ascending=[True, False])["method"]
    tables = dict(list(result.features.groupby("method")))
    learned = {method: tables[method] for method in ranked if method in tables}
    if not learned:
        return Section("Features")
    title = Titles.of(result).method
    summary = pd.DataFrame([_feature_summary(title(name), own) for name, own in learned.items()])
    blocks: list[Block] = [Text(_FEATURES_INTRODUCTION), TableBlock(summary)]
    featured = Featured.of(result)
    order = dict.fromkeys([*featured.leading, *learned])
    if drawn := [m for m in order if m in learned and m != "random-genes"][:_FEATURE_PANELS]:
        selection_varies = any(
            (learned[m]["share_of_fits"].nlargest(_FEATURE_BARS) < 1).any() for m in drawn
        )
        n_rows = 2 if selection_varies else 1
        figure = new_figure(COLUMN if len(drawn) == 1 else PAGE, 2.1 * n_rows)
        panels = figure.subplots(n_rows, len(drawn), squeeze=False)
        for method, column in zip(drawn, panels.T, strict=True):
            own, ink = learned[method], featured.colours.get(method, GREY)
            if selection_varies:
                stability(own, method, top=_FEATURE_BARS, colour=ink, ax=column[0])
            importance(
                _weights(own), top=_FEATURE_BARS, xlabel="Mean weight", colour=ink, ax=column[-1]
            )
            column[-1].locator_params(axis="x", nbins=3)
            column[0].set_title(plain(short(title(method), 28)))
        numbers = pd.concat(_drawn_features(learned[method]) for method in drawn)
        blocks.append(
            Picture("Stability and importance of features", figure, _FEATURES_CAPTION, numbers)
        )
    return Section("Features", blocks, "the genes and other inputs that the models rely on")


def _drawn_features(table: pd.DataFrame) -> pd.DataFrame:
    """The rows of either panel. The table is sorted by the share of fits."""
    heaviest = table["mean_weight"].abs().nlargest(_FEATURE_BARS).index
    return table.loc[table.index[:_FEATURE_BARS].union(heaviest)]


def _weights(table: pd.DataFrame) -> pd.Series:
    return table.set_index("feature")["mean_weight"]


def _feature_summary(method: str, table: pd.DataFrame) -> dict[str, object]:
    share = table["share_of_fits"]
    more = " or more" if round(share.sum()) >= MAX_FEATURES_KEPT else ""
    return {
        "Method": method,
        "Features per fit": f"{share.sum():,.0f}{more}",
        "Ever used": f"{len(table):,}{more}",
        f"In {_STABLE_SHARE:.0%} of fits": f"{(share >= _STABLE_SHARE).sum():,}{more}",
        "Largest weights": listed(_weights(table).abs().nlargest(5).index),
    }


def enrichment(table: pd.DataFrame, reason: str = "", title: Callable[[str], str] = str) -> Section:
    """From the table and the reason that `enrich_features` returns, and the methods' titles.

    Figures are slow to write, so only the most enriched method and LogitDA can get one.
    """
    blocks: list[Block] = [Text(_ENRICHMENT_INTRODUCTION)] if len(table) else []
    methods = table.sort_values(["p_adjusted", "p_value", "method"]).groupby("method", sort=False)
    for at, (method, rows) in enumerate(methods):
        leading = rows.nsmallest(_GENE_SETS_SHOWN, "p_value")
        name = title(str(method))
        blocks += [Heading(name), Text(_enrichment_finding(rows))]
        if (at == 0 or method == "logitda") and (leading["p_adjusted"] < _FDR).any():
            figure = new_figure(PAGE, 1 + 0.28 * len(leading))
            enrichment_dots(leading, fdr=_FDR, ax=figure.subplots())
            caption = f"{name}: the gene sets with the smallest p-values."
            blocks.append(
                Picture(f"Enrichment {method}", figure, caption, _gene_set_table(leading))
            )
        else:
            blocks.append(
                TableBlock(
                    _gene_set_table(leading),
                    "The gene sets with the smallest p-values",
                    folded=True,
                )
            )
    gist = "whether the chosen genes share a function"
    return Section("Enrichment", [*blocks, Text(reason)] if reason else blocks, gist)


def _enrichment_finding(rows: pd.DataFrame) -> str:
    first, passed = rows.iloc[0], int((rows["p_adjusted"] < _FDR).sum())
    sets = {0: "No gene set is", 1: "One gene set is"}.get(passed, f"{passed:,} gene sets are")
    return (
        f"It kept choosing {first['selected']:,} of the {first['background']:,} genes open to it. "
        f"{sets} enriched among them, at a false discovery rate of {_FDR:.0%}."
    )


def _gene_set_table(rows: pd.DataFrame) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Gene set": rows["gene_set"],
            "Chosen": [f"{row.overlap} of {row.size}" for row in rows.itertuples()],
            "Fold": rows["fold_enrichment"],
            "Adjusted p": rows["p_adjusted"],
            "Genes": rows["genes"].str.split().map(_gene_list),
        }
    )


def _gene_list(genes: list[str]) -> str:
    more = len(genes) - _NAMED_GENES
    return ", ".join(genes[:_NAMED_GENES]) + (f" and {more} more" if more > 0 else "")


def notes(result: Evaluation, answer: Answer) -> Section:
    blocks: list[Block] = [Heading("How the data were handled")]
    record, made = info(result.cohort), "merged" if merged_by(result.cohort) else "imported"
    if genes := result.cohort.n_vars:
        blocks.append(Text(f"{record.title} has {genes:,} genes, {made} as {record.unit}."))
    if rest := [note for note in result.notes if note not in answer.warnings]:
        blocks.append(Bullets(rest))
    if record.log:
        log = pd.DataFrame({"Step": record.log})
        blocks.append(TableBlock(log, f"How it was {made}", folded=True))
    rows = result.metrics[result.metrics["status"] != "ok"]
    is_whole = rows["metric"].isin(["roc_auc", "c_index"])
    titles, gist = Titles.of(result), "how the data were handled"
    if is_whole.any():
        blocks += [Heading("Methods with no result"), TableBlock(_reasons(rows[is_whole], titles))]
        gist += ", and why some methods have no result"
    if not is_whole.all():
        table = _reasons(rows[~is_whole], titles, by_metric=True)
        blocks.append(TableBlock(table, "Measures that could not be calculated", folded=True))
    return Section("Notes", blocks, gist)


def _reasons(rows: pd.DataFrame, titles: Titles, *, by_metric: bool = False) -> pd.DataFrame:
    """A row for each method and reason, with the cohorts that it applies to."""
    what = rows["method"].map(titles.method)
    if by_metric:
        what += ": " + rows["metric"].replace(METRIC_LABELS)
    named = rows.assign(method=what, status=rows["status"].replace(_STATUSES))
    cohorts = named.groupby(["method", "status", "note"], sort=False)["cohort"].agg(
        lambda labels: listed_apart([titles.cohort(label) for label in labels.unique()])
    )
    return cohorts.reset_index().set_axis(["Method", "Status", "Why", "Where"], axis=1)


def software_and_inputs(run: Mapping[str, Any]) -> Section:
    software = listed(f"{name} {version}" for name, version in run["versions"].items())
    text = (
        f"This analysis used {software}. The random seed was {run['parameters']['seed']}. The file "
        "run.json records every setting, so that the analysis can be repeated."
    )
    inputs = pd.DataFrame(run["inputs"])[["role", "name", "sha256"]].replace({"role": _INPUT_ROLES})
    table = inputs.set_axis(["Input", "Name", "SHA-256 of its content"], axis=1)
    return Section(
        "Versions", [Text(text), TableBlock(table)], "the software and inputs that were used"
    )

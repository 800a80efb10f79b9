"""The sections on what a run rests on: patients, features, notes and software."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
from anndata import AnnData

from uc_bridge import tl
from uc_bridge.cohort import count_patients, info, merged_by, outcome
from uc_bridge.evaluate.evaluation import SET_SIZES, Evaluation
from uc_bridge.evaluate.fitting import MAX_FEATURES_KEPT
from uc_bridge.pl.genes import enrichment_dots
from uc_bridge.pl.models import importance, stability
from uc_bridge.pl.style import GREY, plain, short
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
from uc_bridge.report.performance import follow_up
from uc_bridge.report.wording import (
    ENDPOINT_NAMES,
    FIELD_NAMES,
    Featured,
    cohort_endpoints,
    listed,
    rows_of,
)

_GROUPS = {"all": "All", "responder no": "Non-responders", "responder yes": "Responders"}

_FEATURE_PANELS = 3
_FEATURE_BARS = 10
_STABLE_SHARE = 0.8
_FEATURES_INTRODUCTION = (
    "Each fit chooses and weighs its features on its own training patients. Those overlap between "
    "fits, so a feature can be chosen often by chance: judge a method by its held-out performance, "
    "and read this as a description. features.tsv lists the features of every method."
)
_FEATURES_CAPTION = (
    "The leading methods that learn their features. Weights are averaged over fits, with 0 where a "
    "feature was not used; their scale is each method's own. Hollow features lower the score. Tree "
    "importances have no sign."
)

_FDR = 0.05
_GENE_SETS_SHOWN = 10
_NAMED_GENES = 12
_ENRICHMENT_INTRODUCTION = (
    "The genes that a method chose in half of its fits or more, tested against the genes that it "
    "could have chosen: a one-sided Fisher test for each gene set with {} to {} of those, adjusted "
    "by Benjamini and Hochberg. Genes that are expressed together tend to be chosen together, even "
    "by chance, so this describes a method's genes and is no evidence that it predicts."
).format(*SET_SIZES)


def patients(result: Evaluation) -> Section:
    featured = Featured.of(result)
    endpoints = dict(reversed(list(cohort_endpoints(result))))
    columns = {c: dict(_flow(result, c, endpoints[c], featured)) for c in result.patients}
    flow = pd.DataFrame({c: pd.Series(steps, dtype=object) for c, steps in columns.items()})
    flow = flow.reindex(next(iter(columns.values()))).dropna(how="all")
    record, made = info(result.cohort), "merged" if merged_by(result.cohort) else "imported"
    blocks: list[Block] = [
        Heading("Flow of patients"),
        TableBlock(flow.rename_axis(" ").reset_index(), sortable=False),
        Text(f"{record.name} has {result.cohort.n_vars:,} genes, {made} as {record.unit}."),
    ]
    if record.log:
        log = pd.DataFrame({"Step": record.log})
        blocks.append(TableBlock(log, "Its import log", folded=True, sortable=False))
    for cohort, obs in result.everyone.items():
        blocks += [Heading(f"Table 1: {cohort}"), TableBlock(_table_one(obs), sortable=False)]
    return Section("Patients", blocks, "Table 1, and their flow from import to each analysis")


def _flow(
    result: Evaluation, cohort: str, endpoint: str, featured: Featured
) -> Iterator[tuple[str, object]]:
    everyone = AnnData(obs=result.everyone[cohort])
    observed = outcome(everyone, endpoint)
    yield "Samples imported", result.flow.at[cohort, "imported"]
    yield "Samples selected", everyone.n_obs
    yield "Their patients", count_patients(everyone)
    yield "With the outcome", count_patients(everyone, observed.known)
    events = count_patients(everyone, observed.known & (observed.event == 1))
    kind = "Responders" if result.endpoint == "response" else "Events"
    yield f"{kind} among them", events if endpoint == result.endpoint else f"{events} events"
    scored = rows_of(result.headline, cohort, endpoint).set_index("method")["n"]
    for method in featured.drawn:
        yield f"Scored by {method}", scored.get(method, 0)
    for method in featured.in_detail:
        count = len(follow_up(result, cohort, endpoint, method))
        yield f"In the survival curves of {method}", count or None
    with_baseline = None
    if design := result.designs.get(cohort):
        complete = everyone.obs_names.isin(design.values.index)
        with_baseline = count_patients(everyone, observed.known & complete)
    yield "With the whole baseline of added value", with_baseline
    yield "Patients elsewhere who trained its models", result.flow.at[cohort, "trained_on"]


def _table_one(obs: pd.DataFrame) -> pd.DataFrame:
    cohort = AnnData(obs=obs)
    by_response = pd.Series(outcome(cohort, "response").event).nunique() == 2
    table = tl.describe(cohort, "responder" if by_response else None, test=False).reset_index()
    names = FIELD_NAMES | {key: name.capitalize() for key, name in ENDPOINT_NAMES.items()}
    table["variable"] = table["variable"].replace(names) + ": " + table.pop("level")
    return table.rename(columns={"variable": "Characteristic", **_GROUPS})


def features(result: Evaluation) -> Section:
    rows = result.headline[result.headline["protocol"] == "nested-cv"]
    rows = rows[rows["cohort"].isin(result.patients)]
    ranked = rows.sort_values(["derived_here", "estimate"], ascending=[True, False])["method"]
    tables = dict(list(result.features.groupby("method")))
    learned = {method: tables[method] for method in ranked if method in tables}
    if not learned:
        return Section("Features")
    summary = pd.DataFrame([_feature_summary(*item) for item in learned.items()])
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
            column[0].set_title(plain(short(method, 18)))
        numbers = pd.concat(_drawn_features(learned[method]) for method in drawn)
        blocks.append(
            Picture("Stability and importance of features", figure, _FEATURES_CAPTION, numbers)
        )
    return Section("Features", blocks, "what the learned methods rely on")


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


def enrichment(table: pd.DataFrame, reason: str = "") -> Section:
    """From the table and the reason that `enrich_features` returns.

    Figures are slow to write, so only the most enriched method and LogitDA can get one.
    """
    blocks: list[Block] = [Text(_ENRICHMENT_INTRODUCTION)] if len(table) else []
    methods = table.sort_values(["p_adjusted", "p_value", "method"]).groupby("method", sort=False)
    for at, (method, rows) in enumerate(methods):
        leading = rows.nsmallest(_GENE_SETS_SHOWN, "p_value")
        blocks += [Heading(str(method)), Text(_enrichment_finding(rows))]
        if (at == 0 or method == "logitda") and (leading["p_adjusted"] < _FDR).any():
            figure = new_figure(PAGE, 1 + 0.28 * len(leading))
            enrichment_dots(leading, fdr=_FDR, ax=figure.subplots())
            caption = f"The gene sets with the smallest p-values among the genes of {method}."
            blocks.append(
                Picture(f"Enrichment {method}", figure, caption, _gene_set_table(leading))
            )
        else:
            blocks.append(
                TableBlock(_gene_set_table(leading), f"Leading gene sets of {method}", folded=True)
            )
    gist = "gene sets among the chosen genes"
    return Section("Enrichment", [*blocks, Text(reason)] if reason else blocks, gist)


def _enrichment_finding(rows: pd.DataFrame) -> str:
    first, passed = rows.iloc[0], int((rows["p_adjusted"] < _FDR).sum())
    sets = {0: "No gene set is", 1: "One gene set is"}.get(passed, f"{passed:,} gene sets are")
    return (
        f"{first['selected']:,} genes of {first['background']:,}. "
        f"{sets} enriched at a false discovery rate of {_FDR:.0%}."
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
    blocks: list[Block] = []
    if rest := [note for note in result.notes if note not in answer.warnings]:
        blocks += [Heading("How the data were handled"), Bullets(rest)]
    rows = result.metrics[result.metrics["status"] != "ok"]
    whole = rows["metric"].isin(["roc_auc", "c_index"])
    if len(rows):
        what = rows["method"].where(whole, rows["method"] + ": " + rows["metric"])
        table = rows.assign(method=what).groupby(["method", "status", "note"], sort=False)["cohort"]
        shown = table.agg(lambda cohorts: ", ".join(cohorts.unique())).reset_index()
        shown = shown.set_axis(["Method", "Status", "Why", "Where"], axis=1)
        blocks += [Heading("What was not run"), TableBlock(shown)]
    left = rows.loc[whole & rows["cohort"].isin(list(result.patients)), "method"].nunique()
    gist = "how the data were handled"
    if left:
        gist += f"; {left} of the methods did not run everywhere"
    return Section("Notes", blocks, gist)


def software_and_inputs(run: Mapping[str, Any]) -> Section:
    software = ", ".join(f"{name} {version}" for name, version in run["versions"].items())
    inputs = pd.DataFrame(run["inputs"])[["role", "name", "sha256"]]
    return Section(
        "Versions",
        [
            Text(f"{software}. Seed {run['parameters']['seed']}. run.json has the rest."),
            TableBlock(inputs.set_axis(["Input", "Name", "SHA-256 of its content"], axis=1)),
        ],
        "software, and checksums of the inputs",
    )

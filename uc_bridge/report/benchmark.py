"""The report of a benchmark: its figures, tables and methods paragraph."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import blended_transform_factory

from uc_bridge import __version__
from uc_bridge.evaluate.added_value import ADDS, REVERSED
from uc_bridge.evaluate.benchmarking import TMB, BenchmarkTables
from uc_bridge.evaluate.fixed_scores import ENDPOINTS, signature_of
from uc_bridge.evaluate.metrics import primary_metric
from uc_bridge.evaluate.pooling import ADDED_VALUE, ratio_metric
from uc_bridge.evaluate.random_genes import DRAWS
from uc_bridge.evaluate.runs import Unranked
from uc_bridge.pl.style import COLOURS, GREY, axes, plain, short
from uc_bridge.pp.origins import origin_in_words
from uc_bridge.report.benchmark_answer import (
    Findings,
    Row,
    answer,
    cancer_title,
    counted,
    leaderboard,
    measure,
    opening,
    place,
    scope,
    verdict_word,
    where,
)
from uc_bridge.report.methods import (
    DELONG,
    ELTEREN,
    HARRELL,
    MAX_T,
    random_effects,
    wilson_intervals,
)
from uc_bridge.report.page import (
    Block,
    Bullets,
    Copyable,
    Heading,
    Picture,
    Reason,
    Section,
    TableBlock,
    Text,
    journal_style,
    write_page,
)
from uc_bridge.report.performance import column_forest
from uc_bridge.report.wording import (
    ENDPOINT_NAMES,
    interval,
    limit_text,
    limits,
    listed,
    p_value,
    ratio_name,
)

_ROW_INCHES, _LETTER_INCHES, _NAME_LETTERS = 0.135, 0.058, 54
_IN_DETAIL = 3
"""How many of the user's signatures get figures of their own."""
_NEAREST, _GENES_DRAWN, _LEADERS_DRAWN = 8, 40, 20
_LARGEST_RATIO = 1000
_HEAT_RANGE = (0.2, 0.8)


def write_report(result: BenchmarkTables, folder: Path) -> None:
    found = Findings(result)
    with journal_style():
        sections = [
            Section("Rank among published signatures", list(_ranks(found)), "on shared cohorts"),
            Section("Every signature in every cohort", list(_heat_map(found)), "a heat map"),
            Section("The most similar signatures", list(_nearest(found)), "is yours new?"),
            Section("Each gene by itself", list(_genes(found)), "which genes carry the result"),
            Section("Against random genes", list(_random(found)), "with the same weights"),
            Section("Against TMB", list(_tmb(found)), "does it beat TMB, or add to it?"),
            Section("Response and survival in full", list(_in_full(found)), "pooled and by cohort"),
            Section("Cohorts", list(_cohorts(found)), "citations, terms and what was left out"),
            Section("Published signatures", [_rivals(found)], "formulas and references"),
            Section("Methods", [Copyable(list(_methods(found)))], "to copy into a manuscript"),
        ]
        names = listed((found.quoted(spec.name) for spec in result.yours), 3)
        title = f"Benchmark of {names or 'published signatures'}"
        write_page(folder, title, sections, answer=answer(result), picture=overview(result))


def overview(result: BenchmarkTables) -> Picture | None:
    found = Findings(result)
    if found.yours:
        return _forest(found, found.yours[0], found.endpoint)
    return None if result.yours or not found.main_pools() else _leaders(found)


def _forest(found: Findings, method: str, endpoint: str) -> Picture | None:
    """Each cohort's part in the pool, under its cancer, and the pooled figures."""
    parts = found.result.pooled_from
    keys = [method, endpoint, primary_metric(endpoint)]
    parts = parts[(parts[["method", "endpoint", "metric"]] == keys).all(axis=1)]
    rows: list[Row] = []
    for cancer in found.cancers:
        own = parts[parts["cancer"] == cancer]
        new = own[~own["cohort"].isin([row["cohort"] for row in rows])].to_dict("records")
        group = {"group": opening(cancer_title(cancer))}
        for row in new:
            rows.append(
                row | group | {"label": found.cohort_titles[row["cohort"]], "pooled": False}
            )
        repeats_a_pool = not new and any(r["pooled"] and r["cohorts"] == len(own) for r in rows)
        if (
            len(own) > 1
            and not repeats_a_pool
            and (total := found.pooled(method, cancer, endpoint))
        ):
            rows.append(total | group | {"cohort": "", "label": "Pooled", "pooled": True})
    if not rows:
        return None
    table = pd.DataFrame(rows)[["group", "label", "n", "estimate", "low", "high", "pooled"]]
    outcome = ENDPOINT_NAMES[endpoint]
    figure = column_forest(table, f"{measure(endpoint)} for {outcome}", 0.5, None)
    caption = (
        f"How well {found.quoted(method)} predicts {outcome} in each cohort. Lines are 95% CIs, "
        "diamonds are pooled figures, and the dashed line is chance. n counts the patients "
        "whose outcome is known."
    )
    points = table.rename(columns={"group": "cancer", "label": "cohort"})
    return Picture(f"{method} {endpoint}", figure, caption, points=points, aggregate=True)


def _leaders(found: Findings) -> Picture:
    cancer = found.cancers[-1]
    rows = found.ranked(cancer).dropna(subset="rank").head(_LEADERS_DRAWN)
    drawn = rows.assign(label=rows["method"].map(found.titles), group=opening(cancer_title(cancer)))
    label = f"Pooled {measure(found.endpoint)}"
    caption = (
        f"The {len(rows)} leading signatures for {ENDPOINT_NAMES[found.endpoint]} "
        f"{where(cancer)}. The CIs allow for the number of signatures. The order compares "
        "each pair only in the cohorts that both are judged in, so it can differ from that of the "
        "figures."
    )
    figure = column_forest(drawn, label, 0.5, None)
    return Picture("leaderboard", figure, caption, points=rows, aggregate=True)


def _each_in_detail(found: Findings) -> Iterator[tuple[str, list[Block]]]:
    """The signatures that get figures, each with its heading if there are several."""
    for method in found.yours[:_IN_DETAIL]:
        yield method, [Heading(found.titles[method])] if len(found.result.yours) > 1 else []


def _ranks(found: Findings) -> Iterator[Block]:
    if not found.main_pools():
        return
    yield Text(
        "Two signatures are compared only in the cohorts where both are judged, which leaves out "
        "those that made either one and those that lack their genes. Your signature's rank is 1 "
        "plus the number of published signatures that do better than it in that comparison. The "
        "published ones are put in order by the same count, unless one is judged on under a "
        "quarter as many patients as the others."
    )
    if found.yours:
        yield _places(found)
    for method, heading in _each_in_detail(found):
        if picture := _against_rivals(found, method):
            yield from (*heading, picture)
    if found.yours:
        yield Text(
            "In each leaderboard, yours stands at the place that it would take. The intervals of "
            "the published signatures are wider, because they allow for so many being tested."
        )
    for cancer in found.cancers:
        if len(table := leaderboard(found, cancer)):
            caption = f"Leaderboard for {ENDPOINT_NAMES[found.endpoint]} {where(cancer)}"
            yield TableBlock(table, caption, folded=True)


def _places(found: Findings) -> TableBlock:
    ranking = found.result.ranking
    rows = ranking[ranking["method"].isin(found.yours)].to_dict("records")
    places = {(row["method"], row["cancer"], row["endpoint"]): place(row) for row in rows}
    table = pd.DataFrame(
        {"Signature": found.titles[method], "Cancer": opening(cancer_title(cancer))}
        | {f"Rank for {ENDPOINT_NAMES[e]}": places.get((method, cancer, e), "") for e in ENDPOINTS}
        for method in found.yours
        for cancer in found.cancers
    )
    return TableBlock(_tidy(found, table))


def _tidy(found: Findings, table: pd.DataFrame) -> pd.DataFrame:
    """Without empty columns, nor the signature's name where there is only one."""
    table = table.loc[:, (table.fillna("") != "").any()]
    return table.drop(columns="Signature") if len(found.result.yours) == 1 else table


def _row_chart(
    names: Sequence[str], width: float, *, above: float, below: float, panels: int = 1
) -> tuple[Figure, list[Axes]]:
    """Panels with a named row for each signature. Sizes are in inches.

    Ticks and automatic layout take about a second for sixty rows, so neither is used.
    """
    names = [short(name, _NAME_LETTERS) for name in names]
    left = 0.15 + _LETTER_INCHES * max(map(len, names))
    width, height = left + width, above + _ROW_INCHES * len(names) + below
    figure = Figure(figsize=(width, height))
    margins = {"left": left / width, "right": 1 - 0.1 / width, "wspace": 0.12}
    margins |= {"top": 1 - above / height, "bottom": below / height}
    found = list(figure.subplots(1, panels, sharex=True, squeeze=False, gridspec_kw=margins)[0])
    for ax in found:
        ax.set(yticks=[], ylim=(len(names) - 0.5, -0.5))
    beside = blended_transform_factory(figure.dpi_scale_trans, found[0].transData)
    for row, name in enumerate(names):
        figure.text(
            left - 0.05, row, plain(name), transform=beside, ha="right", va="center_baseline"
        )
    return figure, found


def _against_rivals(found: Findings, method: str) -> Picture | None:
    gaps, endpoint = found.result.differences, found.endpoint
    gaps = gaps[(gaps["method_a"] == method) & (gaps["endpoint"] == endpoint)]
    pools = [cancer for cancer in found.main_pools(method) if cancer in set(gaps["cancer"])]
    if not pools:
        return None
    order = gaps[gaps["cancer"] == pools[-1]].sort_values("difference")["method_b"].tolist()
    names = [found.titles[name] for name in order]
    figure, panels = _row_chart(names, 1.5 * len(pools), above=0.25, below=0.45, panels=len(pools))
    for ax, cancer in zip(panels, pools, strict=True):
        own = gaps[gaps["cancer"] == cancer].set_index("method_b").reindex(order)
        inks = own["verdict"].map({"better": COLOURS[0], "worse": COLOURS[1]}).fillna(GREY).tolist()
        heights = np.arange(len(order))
        axes(ax).hlines(heights, own["low"], own["high"], inks, linewidth=1)
        ax.scatter(own["difference"], heights, 9, inks, zorder=3)
        ax.axvline(0, color="black", linestyle="--", linewidth=0.8)
        ax.set_title(short(opening(cancer_title(cancer)), 24), y=1)
        ax.set_xlabel(f"Lead in {measure(endpoint)}")
        ax.locator_params(axis="x", nbins=4)
    caption = (
        f"The lead of {found.quoted(method)} over each published signature, on the patients that "
        "they share. To the right of the dashed line it does better. Blue is clearly better and "
        "orange clearly worse; the 95% CIs allow for the number of rivals."
    )
    points = gaps[gaps["cancer"].isin(pools)]
    return Picture(f"{method} against rivals", figure, caption, points=points, aggregate=True)


def _heat_map(found: Findings) -> Iterator[Block]:
    if not found.main_pools():
        return
    result, endpoint = found.result, found.endpoint
    rows = result.headline[result.headline["endpoint"] == endpoint]
    methods = [*found.yours[:_GENES_DRAWN], *found.ranked(found.cancers[-1])["method"], TMB]
    yours = {spec.name for spec in result.yours}
    methods = [
        m for m in dict.fromkeys(methods) if m not in yours or m in found.yours[:_GENES_DRAWN]
    ]
    cohorts = result.cohorts[
        result.cohorts["cohort"].isin(rows.dropna(subset="estimate")["cohort"])
    ]
    cohorts = cohorts.sort_values("pooled", ascending=False, kind="stable")

    def grid(column: str) -> pd.DataFrame:
        wide = rows.pivot(index="method", columns="cohort", values=column)
        return wide.reindex(index=methods, columns=cohorts["cohort"])

    titles = [short(row.title, 36) + ("" if row.pooled else " *") for row in cohorts.itertuples()]
    above, width = 0.15 + _LETTER_INCHES * max(map(len, titles)), max(0.17 * len(cohorts), 1.5)
    figure, (ax,) = _row_chart([found.titles[m] for m in methods], width, above=above, below=0.65)
    ax.set(facecolor="#BBBBBB", xticks=[])
    low, high = _HEAT_RANGE
    figures = grid("estimate")
    image = ax.imshow(
        figures.to_numpy(float), "RdBu", aspect="auto", interpolation="none", vmin=low, vmax=high
    )
    row_at, column_at = np.nonzero(grid("derived_here").eq(True).to_numpy())
    # These cells tend to be the darkest, so the cross needs an outline.
    ax.scatter(column_at, row_at, s=34, c="black", marker="X", edgecolors="white", linewidths=0.6)
    for column, title in enumerate(titles):
        ax.text(column, -0.8, plain(title), rotation=90, ha="center", va="bottom")
    groups = cohorts["cancer"].where(cohorts["pooled"], "")
    borders = np.flatnonzero(groups != groups.shift())[1:] - 0.5
    ax.vlines(borders, -0.5, len(methods) - 0.5, "black", linewidth=0.6)
    if found.yours:
        ax.axhline(len(found.yours[:_GENES_DRAWN]) - 0.5, color="black", linewidth=0.6)
    box, inch = ax.get_position(), 1 / figure.get_figheight()
    bar = figure.add_axes((box.x0, 0.42 * inch, box.width, 0.1 * inch))
    figure.colorbar(
        image, bar, orientation="horizontal", label=measure(endpoint), ticks=[low, 0.5, high]
    )
    caption = (
        f"{measure(endpoint)} for {ENDPOINT_NAMES[endpoint]}. Blue is better than chance and red "
        "worse. Grey: not scored, usually for lack of genes. A cross: the signature was derived "
        "from that cohort, so the figure is optimistic and is not pooled. Lines part the cancers, "
        "and * marks a cohort that is not pooled."
    )
    points = figures.reset_index()
    yield Picture("signatures by cohorts", figure, caption, points=points, aggregate=True)


def _nearest(found: Findings) -> Iterator[Block]:
    correlations = found.result.correlations
    for method, heading in _each_in_detail(found):
        own = correlations[correlations["method"] == method]
        own = own.loc[own["correlation"].abs().nlargest(_NEAREST).index]
        if own.empty:
            continue
        table = pd.DataFrame(
            {
                "Signature": found.titles[row["rival"]],
                "Correlation": f"{row['correlation']:z.2f}",
                "Range over cohorts": f"{row['lowest']:z.2f} to {row['highest']:z.2f}",
                "Cohorts": row["cohorts"],
            }
            for row in own.to_dict("records")
        )
        caption = (
            f"The published signatures that order patients most as {found.quoted(method)} does. "
            "Above about 0.8, the two measure much the same thing."
        )
        yield from (*heading, TableBlock(table, caption))


def _genes(found: Findings) -> Iterator[Block]:
    for method, heading in _each_in_detail(found):
        genes = found.result.genes[found.result.genes["method"] == method]
        pools = [cancer for cancer in found.main_pools(method) if cancer in set(genes["cancer"])]
        if not pools or genes["gene"].nunique() < 2:
            continue
        widest = genes[genes["cancer"] == pools[-1]]
        drawn = widest.loc[(widest["estimate"] - 0.5).abs().nlargest(_GENES_DRAWN).index]
        drawn = drawn.sort_values("estimate", ascending=False)
        sides = {True: "Counted towards response", False: "Counted against response"}
        drawn = drawn.assign(label=drawn["gene"], group=(drawn["weight"] > 0).map(sides))
        drawn = drawn.sort_values("group", ascending=False, kind="stable")
        strongest = f" These are the {len(drawn)} strongest." if len(drawn) < len(widest) else ""
        caption = (
            f"Each gene as a score of its own, {where(pools[-1])}. Above 0.5, "
            "responders have more of it, so a gene that counts against response should lie below "
            f"0.5. The 95% CIs allow for the number of genes.{strongest}"
        )
        cells = {(r["gene"], r["cancer"]): interval(r, null=0.5) for r in genes.to_dict("records")}
        numbers = pd.DataFrame(
            {"Gene": gene, "Weight": weight}
            | {scope(cancer): cells.get((gene, cancer), "") for cancer in pools}
            for gene, weight in zip(widest["gene"], widest["weight"], strict=True)
        )
        figure = column_forest(drawn, "ROC-AUC for response", 0.5, None)
        yield from (*heading, Picture(f"{method} genes", figure, caption, numbers))


def _row_start(found: Findings, row: Row) -> Row:
    return {
        "Signature": found.titles[row["method"]],
        "Outcome": opening(ENDPOINT_NAMES[row["endpoint"]]),
        "Cancer": opening(cancer_title(row["cancer"])),
        "Cohorts": row["cohorts"],
        "Patients": row["n"],
    }


def _random(found: Findings) -> Iterator[Block]:
    if not found.yours:
        return
    if found.result.random_genes.empty:
        yield Text("This test needs a signature of genes, and cohorts that measured all genes.")
        return
    table = pd.DataFrame(
        _row_start(found, row)
        | {
            "With its own genes": f"{row['estimate']:.2f}",
            "With random genes": f"{row['random_low']:.2f} to {row['random_high']:.2f}",
            "p": p_value(row["p_value"]),
        }
        for row in found.result.random_genes.to_dict("records")
    )
    yield Text(
        f"The signature's genes were replaced by random expressed genes, {DRAWS} times, with the "
        "same weights. Cohorts that measured only a panel of genes are left out here."
    )
    yield TableBlock(_tidy(found, table))


def _pooled_rows(found: Findings, methods: list[str]) -> Iterator[Row]:
    for method in methods:
        for endpoint in ENDPOINTS:
            yield from filter(None, (found.pooled(method, c, endpoint) for c in found.cancers))


def _ratio(row: Row) -> str:
    """A few patients can leave a ratio's limit in the millions, which would only be noise."""
    if row["high"] < _LARGEST_RATIO:
        return interval(row, null=1)
    return f"{row['estimate']:.2f} ({limit_text(row['low'], 1)} to over {_LARGEST_RATIO:,})"


def _tmb(found: Findings) -> Iterator[Block]:
    rows = []
    for own in _pooled_rows(found, found.yours):
        keys = own["method"], own["cancer"], own["endpoint"]
        if not (gap := found.against_tmb(*keys)):
            continue
        row = _row_start(found, gap) | {
            "Lead over TMB": f"{gap['estimate']:+z.2f} ({limits(gap, 0, sign='+')})",
            "Against TMB": gap["verdict"]
            if gap["verdict"] in ("better", "worse")
            else "inconclusive",
        }
        if added := found.pooled(*keys, ADDED_VALUE):
            adds = {ADDS: "yes", REVERSED: "the wrong way round"}.get(added["verdict"])
            row |= {"Ratio given TMB": _ratio(added), "Adds to TMB": adds or "not shown"}
        rows.append(row)
    if rows:
        yield Text(
            "Both tests use only the patients who have TMB and a score. A signature can add to TMB "
            "without beating it, if the two pick out different responders."
        )
        yield TableBlock(_tidy(found, pd.DataFrame(rows)))


def _in_full(found: Findings) -> Iterator[Block]:
    if found.yours:
        yield _pooled_table(found)
    for at, (method, heading) in enumerate(_each_in_detail(found)):
        # The first signature's leading outcome is on the first screen.
        endpoint = found.endpoint if at else "os"
        if (at or endpoint != found.endpoint) and (picture := _forest(found, method, endpoint)):
            yield from (*heading, picture)
    for spec in found.result.yours[:_LEADERS_DRAWN]:
        yield _by_cohort(found, spec.name)


def _pooled_table(found: Findings) -> TableBlock:
    rows = []
    for row in _pooled_rows(found, found.yours):
        ratio = found.pooled(
            row["method"], row["cancer"], row["endpoint"], ratio_metric(row["endpoint"])
        )
        spread = {name: row[f"random_{name}"] for name in ("estimate", "low", "high")}
        rows.append(
            _row_start(found, row)
            | {
                "AUC or C-index": interval(row, null=0.5),
                "Verdict": verdict_word(row),
                "Ratio per SD": _ratio(ratio) if ratio else "",
                "Random effects": interval(spread, null=0.5),
                "I²": "" if pd.isna(row["i2"]) else f"{row['i2']:.0%}",
            }
        )
    return TableBlock(_tidy(found, pd.DataFrame(rows)), "Pooled figures, with 95% CI.")


def _by_cohort(found: Findings, method: str) -> TableBlock:
    headline, cohorts = found.result.headline, found.result.cohorts
    own = headline[headline["method"] == method].groupby("cohort")
    rows = []
    for cohort in cohorts[cohorts["cohort"].isin(headline["cohort"])].itertuples():
        row = {"Cohort": cohort.title, "Patients": cohort.patients}
        figures = {r["endpoint"]: r for r in own.get_group(cohort.cohort).to_dict("records")}
        first = next(iter(figures.values()))
        cells = [interval(figures[e], null=0.5) if e in figures else "" for e in ENDPOINTS]
        note = cohort.left_out if first["reason"] == Unranked.LEFT_OUT else first["reason"]
        if first["status"] != "ok" and not any(cells):
            cells[0], note = Reason(f"Not scored: {first['note']}"), ""
        row |= zip(("Response AUC", "OS C-index", "PFS C-index"), cells, strict=True)
        absent = found.result.absent_genes[cohort.cohort].get(method, [])
        rows.append(
            row | {"Scored without": listed(absent, 4), "Why it is not pooled": opening(note)}
        )
    table = pd.DataFrame(rows)
    caption = f"{found.quoted(method)} in each cohort, with 95% CI"
    return TableBlock(table, caption, folded=len(found.result.yours) > 1)


def _cohorts(found: Findings) -> Iterator[Block]:
    cohorts = found.result.cohorts
    read = cohorts[cohorts["failure"] == ""]
    yield TableBlock(
        pd.DataFrame(
            {
                "Cohort": row.title,
                "Cancer": row.cancer,
                "Treatment": row.treatment,
                "Patients": row.patients,
                "Responders": f"{row.responders} of {row.with_response}"
                if row.with_response
                else "",
                "Response judged by": row.response if row.with_response else "",
                "In the pool": "yes" if row.pooled else f"no. {row.left_out}",
            }
            for row in read.itertuples()
        )
    )
    if shared := [
        f"{counted(row.patients, 'patient')} of {found.cohort_titles[row.cohort_b]} are, or may "
        f"be, in {found.cohort_titles[row.cohort_a]}. They count once in each pooled figure."
        for row in found.result.shared_patients.itertuples()
    ]:
        yield Bullets(shared)
    if found.result.notes:
        yield Bullets(found.result.notes)
    if len(failed := cohorts[cohorts["failure"] != ""]):
        yield Heading("Cohorts that could not be read")
        yield Bullets([f"{row.title}: {row.failure}" for row in failed.itertuples()])
    if len(public := read[~read["yours"]]):
        yield Heading("Please cite the cohorts that you use")
        yield Bullets(
            [f"{row.title}: {row.citation} Terms: {row.terms}" for row in public.itertuples()]
        )


def _rivals(found: Findings) -> TableBlock:
    rows = [
        {
            "Signature": spec.title,
            "Name": spec.name,
            "Genes": len(signature.genes),
            "High means": signature.high_means,
            "Formula": f"{signature.formula_in_words}. {signature.difference}".strip(),
            "Derived from": origin_in_words(signature.derived_from),
            "Reference": signature.reference,
        }
        for spec in found.result.rivals
        if (signature := signature_of(spec))
    ]
    return TableBlock(pd.DataFrame(rows))


def _cite(reference: str) -> str:
    return f" ({reference})"


def _methods(found: Findings) -> Iterator[str]:
    result = found.result
    pooled = result.cohorts[result.cohorts["pooled"]]
    coverage = result.run["parameters"]["min_coverage"]
    subject = listed((spec.title for spec in result.yours), 20)
    rivals = counted(len(result.rivals), "published signature")
    treatments = listed(filter(None, pooled["treatment"].unique()))
    treated = f" The public cohorts were treated with {treatments}." if treatments else ""
    yield (
        f"{f'{subject} and {rivals}' if subject else rivals} were scored with uc_bridge "
        f"{__version__} in {counted(len(pooled), 'cohort')}: "
        f"{listed(pooled['title'], 99)}.{treated} Each cohort was scored by itself: where a "
        "formula needs z-scores or ranks, they were taken within that cohort, without its "
        "outcomes. Each signature's direction was fixed in advance. A signature was scored where "
        f"at least {coverage:.0%} of its genes, or of their weight, were measured, and it was not "
        "pooled over a cohort from which it was derived. A patient who is in several cohorts was "
        "counted once."
    )
    yield (
        "Response was judged by the area under the ROC curve (ROC-AUC), with DeLong's variance"
        f"{_cite(DELONG)}. Survival was judged by Harrell's C-index{_cite(HARRELL)}, with the "
        f"infinitesimal jackknife's variance. {wilson_intervals(_cite)}"
    )
    yield (
        "Cohorts were pooled by a stratified estimate, which compares patients only within their "
        f"cohort and weights each cohort by its comparable pairs per patient{_cite(ELTEREN)}. "
        f"{random_effects(_cite)} Signatures were compared with each other and with tumour "
        "mutational burden (TMB) by a t test of the paired, stratified difference, in the patients "
        "who had both. Where several signatures or genes were tested together, intervals and "
        f"p-values were adjusted by the single-step max-T method{_cite(MAX_T)}. A signature's rank "
        "is 1 plus the number of published signatures that did better in the cohorts that they "
        "shared. All tests were two-sided at the 5% level, except that against random genes."
    )
    if result.yours:
        yield (
            f"The {ratio_name('response')} and the {ratio_name('os')} are per standard deviation "
            "of the score's normal quantiles, from logistic and Cox models with an intercept or "
            "baseline hazard for each cohort. Added value was tested by likelihood ratio after "
            "adjusting for log2(TMB + 1), with its own slope in each cohort, on the patients who "
            "have TMB; Bonferroni's correction allowed for several signatures. As a control, the "
            f"genes were replaced {DRAWS} times by random genes that are expressed in every "
            "genome-wide cohort, with the same genes in all cohorts, and scored as the weighted "
            "sum of their z-scores."
        )

"""The report of a discovery: whether anything was found, the signature, and then its comparison."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from uc_bridge.cohort import info
from uc_bridge.errors import option
from uc_bridge.evaluate.added_value import ADDS
from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.evaluate.metrics import primary_metric
from uc_bridge.evaluate.pooling import ADDED_VALUE
from uc_bridge.evaluate.verdicts import against
from uc_bridge.models.discovery import MIXING
from uc_bridge.pl.models import stability
from uc_bridge.pl.style import COLOURS, GREY, METRIC_LABELS, short
from uc_bridge.pp.scales import SEQUENCING_SCALES
from uc_bridge.report import comparison
from uc_bridge.report.findings import against_chance, given_baseline, prediction_clause
from uc_bridge.report.page import (
    COLUMN,
    Answer,
    Block,
    Copyable,
    Heading,
    Picture,
    Reason,
    Section,
    TableBlock,
    Text,
    journal_style,
    new_figure,
    write_page,
)
from uc_bridge.report.performance import column_forest
from uc_bridge.report.wording import (
    ENDPOINT_NAMES,
    Titles,
    baseline_name,
    cohort_endpoints,
    cohort_heading,
    interval,
    limits,
    listed,
    p_equals,
    rows_of,
    with_verdicts,
)
from uc_bridge.saved.model import Model
from uc_bridge.stats.folds import INNER_FOLDS
from uc_bridge.stats.ratios import TOO_FEW

DISCOVERED, RANDOM_GENES = "discovered", "random-genes"
_RIVALS = {"tmb": "TMB", RANDOM_GENES: "random genes"}
_STEADY = 0.8
"""A gene that this share of the searches chose hardly depends on who was in the cohort."""
_ALIKE = 0.5
"""From this correlation up, two signatures are said to resemble each other."""
# With fewer responders or events than this, planted signatures are nearly always missed.
_FEW_EVENTS = 30
_SUSPICIOUS = 0.85
_GENES_NAMED, _GENES_DRAWN, _SIGNATURES_SHOWN = 10, 25, 10

Row = dict[str, Any]


@dataclass(frozen=True, repr=False, eq=False)
class Findings:
    """What a discovery found. ucb.Discovery describes each part."""

    signature: pd.Series
    model: Model
    comparison: Evaluation
    flattering: float
    resemblance: pd.DataFrame
    run: dict[str, Any]

    @property
    def found(self) -> bool:
        """Whether the search beat chance in cross-validation or, with a baseline, added to it."""
        return _tests(self)[0].succeeded

    @property
    def genes(self) -> pd.DataFrame:
        """By gene: its weight in the signature, and the share_of_fits that chose it."""
        features = self.comparison.features.query("method == @DISCOVERED").set_index("feature")
        table = pd.concat([self.signature.rename("weight"), features["share_of_fits"]], axis=1)
        return table.fillna(0.0).rename_axis("gene")


@dataclass(frozen=True)
class _Test:
    """The signature in one cohort, or pooled over several."""

    place: str
    """As a sentence names it."""
    endpoint: str
    own: Row | None
    """Its ROC-AUC or C-index, with the verdict against chance."""
    added: Row | None
    """Its ratio given the baseline, if one was asked for."""
    has_baseline: bool
    key: tuple[str, str] | None = None
    """The cohort and endpoint in the comparison's tables. None for a pool."""

    @property
    def succeeded(self) -> bool:
        if self.has_baseline:
            return bool(self.added and self.added["verdict"] == ADDS)
        return bool(self.own and self.own["verdict"] == "better")

    @property
    def is_judged(self) -> bool:
        row = self.added if self.has_baseline else self.own
        return bool(row and pd.notna(row["verdict"]) and pd.notna(row["estimate"]))

    @property
    def metric(self) -> str:
        return METRIC_LABELS[primary_metric(self.endpoint)]


def _first(rows: pd.DataFrame, method: str = DISCOVERED) -> Row | None:
    return next(iter(rows[rows["method"] == method].to_dict("records")), None)


def _tests(findings: Findings) -> list[_Test]:
    """The cross-validation, and then each validation cohort on its first endpoint."""
    result, tests = findings.comparison, dict[str, _Test]()
    titles = Titles.of(result)
    as_ratio = {"ratio": "estimate", "ratio_low": "low", "ratio_high": "high"}
    for key in cohort_endpoints(result):
        added = None
        if result.baseline.asked:
            rows = rows_of(result.added_value, *key).drop(columns=list(as_ratio.values()))
            added = _first(rows.rename(columns=as_ratio))
        own = _first(with_verdicts(result, *key))
        place = titles.cohort_in_sentence(key[0])
        test = _Test(place, key[1], own, added, result.baseline.asked, key)
        tests.setdefault(key[0], test)
    return list(tests.values())


def _validation(findings: Findings) -> _Test | None:
    """The one test that speaks for the validation cohorts: their pool, if they have one."""
    result, judged = findings.comparison, [each for each in _tests(findings)[1:] if each.is_judged]
    pooled = result.pooled.sort_values("cohorts", ascending=False, kind="stable")
    own = _first(pooled[pooled["metric"] == primary_metric(result.endpoint)])
    added = _first(pooled[pooled["metric"] == ADDED_VALUE]) if result.baseline.asked else None
    if widest := added if result.baseline.asked else own:
        place = f"{widest['cohorts']} validation cohorts taken together"
        return _Test(place, result.endpoint, own, added, result.baseline.asked)
    # Picking the best of several would flatter, so it is the first that was named.
    return next(iter(judged), None)


def answer(findings: Findings) -> Answer:
    result, (search, *_), validation = findings.comparison, _tests(findings), _validation(findings)
    sentences = [
        _conclusion(findings, search, validation),
        *_validation_result(findings, validation),
        " ".join(_cross_validation(findings, search)),
        " ".join(_beside_rivals(findings, search, stands_alone=True)),
        f"On the very patients that it was fitted to, the signature's {search.metric} is "
        f"{findings.flattering:.2f}. Such a figure is too optimistic to report. It is shown only "
        "so that you can see how much the search overfits.",
        " ".join(_about_the_genes(findings, validation)),
    ]
    warnings = list(_warnings(findings, search))
    tables = [_by_cohort(findings)] if len(result.patients) > 1 else []
    return Answer(sentences, warnings, result.run["simulated"], tables)


def _conclusion(findings: Findings, search: _Test, validation: _Test | None) -> str:
    result = findings.comparison
    signature = f"signature of {_count(len(findings.signature), 'gene')}"
    subject = f"A {signature}"
    endpoint = ENDPOINT_NAMES[result.endpoint]
    does, do = (f"{verb} {endpoint} better than chance" for verb in ("predicts", "predict"))
    if result.baseline.asked:
        baseline = baseline_name(result)
        does, do = (f"{verb} to {baseline} in predicting {endpoint}" for verb in ("adds", "add"))
    if validation and validation.endpoint != result.endpoint:
        place = f"{validation.place}, judged on {ENDPOINT_NAMES[validation.endpoint]}"
        validation = replace(validation, place=place)
    if validation and validation.succeeded:
        if search.succeeded:
            return f"{subject} {does} in {search.place}, and this held in {validation.place}."
        return (
            f"The evidence is mixed. Cross-validation in {search.place} found nothing, but the "
            f"signature passed its test in {validation.place}."
        )
    if not search.succeeded:
        return (
            "Nothing was found. There is no clear evidence that the genes chosen in "
            f"{search.place} {do}."
        )
    if validation:
        return f"{subject} {does} in {search.place}, but was not confirmed in {validation.place}."
    if result.baseline.asked:
        return f"{subject} {does} in {search.place}."
    assert search.own is not None
    rivals = {_RIVALS[pair["method_b"]]: pair for pair in _differences(result, search)}
    clause = prediction_clause(search.own, f"a {signature}", result.endpoint, rivals)
    return f"In {search.place}, {clause}"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def _validation_result(findings: Findings, test: _Test | None) -> Iterator[str]:
    result = findings.comparison
    if test is None and len(result.patients) > 1:
        question = f"What it adds to {baseline_name(result)}" if result.baseline.asked else "It"
        yield f"{question} could not be tested in any validation cohort."
    if test is None or test.own is None:
        return
    metric = test.metric
    if test.endpoint != findings.comparison.endpoint:
        metric += f" for {ENDPOINT_NAMES[test.endpoint]}"
    opening = (
        f"In {test.place}, the finished signature was tested once, on {test.own['n']} patients. "
        f"Its {metric} there is {test.own['estimate']:.2f} (95% CI {limits(test.own, 0.5)})."
    )
    rivals = _beside_rivals(findings, test) if test.key else ()
    yield " ".join([opening, *_added_value(result, test), *rivals])


def _cross_validation(findings: Findings, search: _Test) -> Iterator[str]:
    assert search.own is not None
    yield (
        f"In {search.place}, the search for genes was repeated {_searches(findings)} times, each "
        "time with some patients set aside to test the result."
    )
    opening = "The signature's cross-validated"
    yield against_chance(search.own, primary_metric(search.endpoint), opening)
    yield from _added_value(findings.comparison, search)


def _added_value(result: Evaluation, test: _Test) -> Iterator[str]:
    if not test.has_baseline:
        return
    if (row := test.added) is None or pd.isna(row["estimate"]):
        why = f" ({row['verdict']})" if row else ""
        yield f"What it adds to {baseline_name(result)} could not be tested there{why}."
        return
    yield given_baseline(row, test.endpoint, baseline_name(result))


def _differences(result: Evaluation, test: _Test) -> list[Row]:
    """The signature's lead over each rival that ran."""
    assert test.key is not None
    pairs = rows_of(result.differences, *test.key)
    found = (against(pairs, rival).rename(columns={"method_a": "method"}) for rival in _RIVALS)
    return [row for rows in found if (row := _first(rows))]


def _beside_rivals(findings: Findings, test: _Test, *, stands_alone: bool = False) -> Iterator[str]:
    result = findings.comparison
    assert test.key is not None
    assert test.own is not None
    rows = with_verdicts(result, *test.key)
    pairs = {pair["method_b"]: pair for pair in _differences(result, test)}
    where = f"In {test.place}, " if stands_alone and len(result.patients) > 1 else ""
    subjects = {
        "tmb": f"{where}TMB",
        RANDOM_GENES: f"A model of {_count(len(findings.signature), 'gene')} picked at random",
    }
    for rival, subject in subjects.items():
        if (row := _first(rows, rival)) and rival in pairs:
            who = f" in the {row['n']} patients who have it" if row["n"] < test.own["n"] else ""
            yield f"{subject} reaches {row['estimate']:.2f}{who}, {_standing(pairs[rival])}."
    if stands_alone and RANDOM_GENES in pairs:
        yield (
            "Random genes can be a harder test than chance, because they share in a tumour's "
            "broad patterns of expression."
        )
    if "tmb" not in pairs:
        yield f"There are no TMB values in {test.place} to compare the signature with."


def _standing(pair: Row) -> str:
    """To follow a rival's figure."""
    if pair["verdict"] == TOO_FEW or pd.isna(pair["p_adjusted"]):
        return "but there are too few patients to compare it with the signature"
    p = p_equals(pair["p_adjusted"], adjusted=pair["family_size"] > 1)
    if pair["verdict"] in ("better", "worse"):
        return f"and the signature is significantly {pair['verdict']} ({p})"
    return f"which is not significantly different from the signature ({p})"


def _about_the_genes(findings: Findings, validation: _Test | None) -> Iterator[str]:
    genes = findings.genes.loc[findings.signature.index]
    if not (findings.found or (validation and validation.succeeded)):
        yield (
            "The search always returns some genes, so the files hold a signature of "
            f"{_count(len(genes), 'gene')}. It may be noise."
        )
        return
    steady = genes.index[genes["share_of_fits"] >= _STEADY]
    searches = _searches(findings)
    least = math.ceil(round(_STEADY * searches, 6))
    how_many = "each" if least == searches else f"at least {least}"
    often = f"chosen in {how_many} of the {searches} searches"
    if len(steady):
        were = "was" if len(steady) == 1 else "were"
        among = ", among them" if len(steady) > _GENES_NAMED else ":"
        names = listed(steady[:_GENES_NAMED])
        yield f"Of the signature's genes, {len(steady)} {were} {often}{among} {names}."
    else:
        yield f"No gene of the signature was {often}, so other patients would give another list."
    yield from _closest(findings)
    if len(findings.comparison.patients) == 1:
        yield "The new signature has not yet been tested in another cohort."


def _searches(findings: Findings) -> int:
    given = findings.comparison.run["parameters"]
    return int(given["repeats"] * given["folds"])


def _closest(findings: Findings) -> Iterator[str]:
    for row in findings.resemblance.head(1).to_dict("records"):
        opening = "No published signature is close to it. The nearest is"
        if abs(row["correlation"]) >= _ALIKE:
            opening = "Of the published signatures, the new one most resembles"
        turned = "the reverse of " if row["correlation"] < 0 else ""
        yield (
            f"{opening} {turned}{row['title']}, with a rank correlation of "
            f"{row['correlation']:.2f}."
        )


def _warnings(findings: Findings, search: _Test) -> Iterator[str]:
    result = findings.comparison
    assert search.key is not None
    assert search.own is not None
    scored = rows_of(result.predictions, *search.key)
    if (events := scored.loc[scored["outcome"] == 1, "patient"].nunique()) < _FEW_EVENTS:
        kind = "responders" if result.endpoint == "response" else "events"
        yield (
            f"With only {events} {kind}, a search through many genes misses most real signatures. "
            "It takes fewer patients to test a published signature, or to search a short list "
            f"(option {option('candidates', 'genes.txt')})."
        )
    if search.own["estimate"] >= _SUSPICIOUS:
        yield (
            "The cross-validated figure is far above published results, which are near 0.70. Check "
            "whether the outcome follows a batch, or the time of the biopsy."
        )
    yield from (note for note, method in result.cautions.items() if method in (None, DISCOVERED))


def _by_cohort(findings: Findings) -> TableBlock:
    result, tests, rows = findings.comparison, _tests(findings), []
    for test in tests:
        assert test.key is not None
        row: Row = {"Cohort": Titles.of(result).cohort(test.key[0])}
        if test.endpoint != result.endpoint:
            row["Cohort"] += f" ({test.endpoint.upper()} C-index)"
        if test.own and pd.notna(test.own["verdict"]):
            figures = with_verdicts(result, *test.key)
            row |= {"Patients": str(test.own["n"]), "Signature": interval(test.own, null=0.5)}
            for rival, title in (("tmb", "TMB"), (RANDOM_GENES, "Random genes")):
                found = _first(figures, rival)
                row[title] = f"{found['estimate']:.2f}" if found else "none"
        else:
            row["Patients"] = Reason(result.unranked[test.key][DISCOVERED].value)
        rows.append(row)
    caption = f"{tests[0].metric}: cross-validated in the first cohort, and frozen in the rest"
    key = {
        "Signature": "Its ROC-AUC or C-index, with the 95% CI.",
        "Random genes": "As many genes as the signature has, drawn anew for each fold. A "
        "validation cohort gets only one draw, so its figure is rough.",
    }
    return TableBlock(pd.DataFrame(rows), caption, key=key)


def overview(findings: Findings) -> Picture:
    """The signature on new patients, beside the markers and random genes."""
    result = findings.comparison
    names = {
        DISCOVERED: "Signature",
        "tmb": "TMB",
        "pdl1": "PD-L1 (immune cells)",
        RANDOM_GENES: _count(len(findings.signature), "random gene"),
    }
    parts: list[pd.DataFrame] = []
    for test in _tests(findings):
        assert test.key is not None
        rows = with_verdicts(result, *test.key).dropna(subset="verdict").set_index("method")
        rows = rows.loc[[name for name in names if name in rows.index]].reset_index()
        how = "validation" if parts else "cross-validated"
        if test.endpoint != result.endpoint:
            how = f"{test.endpoint.upper()} C-index"
        parts.append(
            rows.assign(group=f"{short(Titles.of(result).cohort(test.key[0]), 22)}, {how}")
        )
    table = pd.concat(parts, ignore_index=True)
    table["label"] = table["method"].map(names)
    metric = _tests(findings)[0].metric
    colours = {DISCOVERED: COLOURS[0], "tmb": "#000000", "pdl1": COLOURS[3], RANDOM_GENES: GREY}
    drawn = table[["method", "label", "estimate", "low", "high", "n", "group"]]
    figure = column_forest(drawn, metric, 0.5, colours)
    numbers = pd.DataFrame(
        {
            "Cohort": table["group"],
            "Method": table["label"],
            "Patients": table["n"],
            metric: [interval(row, null=0.5) for row in table.to_dict("records")],
        }
    )
    caption = (
        f"{metric} with its 95% CI, on patients who had no part in choosing the genes that "
        "score them. The dashed line is chance. A marker is judged only in the patients who have "
        "it, so the rows' numbers of patients (n) can differ."
    )
    return Picture("Overview", figure, caption, numbers)


def write_report(findings: Findings, folder: Path) -> None:
    result, summary = findings.comparison, answer(findings)
    first, obs = next(iter(result.patients.items()))
    where = cohort_heading(first, Titles.of(result).cohort(first), obs)
    title = f"Searching {where} for a signature of {ENDPOINT_NAMES[result.endpoint]}"
    with journal_style():
        own = [_signature(findings), _resemblance(findings), _use(findings), _procedure(findings)]
        sections = [*own, *comparison.sections(result, summary)]
        write_page(folder, title, sections, answer=summary, picture=overview(findings))


def _signature(findings: Findings) -> Section:
    genes, features = findings.genes, findings.comparison.features
    own = genes.loc[findings.signature.index]
    meaning = "response" if findings.model.endpoint == "response" else "a higher risk"
    table = pd.DataFrame(
        {
            "Gene": own.index,
            "Weight": own["weight"],
            "Chosen in": own["share_of_fits"].map("{:.0%}".format),
        }
    )
    key = {
        "Weight": f"What multiplies the gene's z-score. A positive weight points to {meaning}.",
        "Chosen in": "The share of the cross-validation's searches that kept the gene.",
    }
    figure = new_figure(COLUMN, 0.6 + 0.15 * min(len(genes), _GENES_DRAWN))
    ax = stability(features, DISCOVERED, top=_GENES_DRAWN, ax=figure.subplots())
    ax.set_xlabel("Searches that chose it")
    for label in ax.get_yticklabels():
        label.set_color("black" if label.get_text() in own.index else GREY)
    caption = (
        f"The genes that the {_searches(findings)} searches chose most often. Blue points to "
        f"{meaning} and orange away from it. A gene with a grey name is not in the signature."
    )
    blocks: list[Block] = [
        Text(
            "The signature comes from one search on all patients. The cross-validation's searches "
            "share most of their patients, so even a gene that is noise can be chosen often. Judge "
            "the signature by the cross-validated figure, and read this as a description."
        ),
        TableBlock(table, key=key),
        Picture(
            "How often each gene was chosen",
            figure,
            caption,
            points=genes.reset_index(),
            aggregate=True,
        ),
    ]
    gist = f"{_count(len(own), 'gene')}, their weights, and how often each was chosen"
    return Section("The signature", blocks, gist)


def _resemblance(findings: Findings) -> Section:
    closest = findings.resemblance.head(_SIGNATURES_SHOWN)
    if closest.empty:
        text = Text("The cohort has too few of the genes of any published signature to score it.")
        return Section("What it resembles", [text], "no published signature could be scored")
    table = pd.DataFrame(
        {
            "Published signature": closest["title"],
            "Rank correlation": closest["correlation"].round(2),
            "Its high score means": closest["high_means"],
            "Shared genes": closest["shared_genes"],
        }
    )
    key = {
        "Published signature": "One of the signatures that come with uc_bridge.",
        "Rank correlation": "Spearman's correlation of the two scores over these patients. At 1 "
        "they rank patients alike, and at -1 in reverse.",
        "Its high score means": "What the published signature's authors say of a high score.",
        "Shared genes": "The genes that are in both signatures.",
    }
    text = Text(
        f"{' '.join(_closest(findings))} Two signatures can measure the same biology with no gene "
        f"in common. resemblance.tsv has all {len(findings.resemblance)} that could be scored here."
    )
    nearest = closest.iloc[0]
    gist = nearest["title"] if abs(nearest["correlation"]) >= _ALIKE else "nothing closely"
    return Section("What it resembles", [text, TableBlock(table, key=key)], gist)


def _use(findings: Findings) -> Section:
    formula = findings.model.formula
    assert formula is not None
    coefficients = formula.coefficients.map("{:.6g}".format)
    table = pd.DataFrame({"Gene": coefficients.index, "Coefficient": coefficients})
    key = {"Coefficient": "What multiplies the gene's expression: its weight over its deviation."}
    blocks: list[Block] = [
        Heading("By hand"),
        Text(formula.instructions()),
        TableBlock(table, key=key),
        Heading("With the files"),
        Text(
            "model.ucb scores new patients, with uc-bridge predict. It scales each gene by its "
            "mean and deviation in the patients here. signature.csv has the same weights, for "
            "uc-bridge compare and uc-bridge benchmark, which scale each gene within the "
            "cohort that they test. Its ranking there is the one that predict gives with that "
            "cohort as the reference. Both files recognise the patients here without holding "
            "their IDs, and are never judged on them."
        ),
    ]
    return Section("Using the signature", blocks, "coefficients, intercept and cut-off")


def _procedure(findings: Findings) -> Section:
    result, given = findings.comparison, findings.run["parameters"]
    is_response = result.endpoint == "response"
    pool = f"the {len(given['candidates'])} candidate genes" if given["candidates"] else "all genes"
    pool += " that varied and were known in 80% of the samples"
    if info(result.cohort).scale in SEQUENCING_SCALES and not info(result.cohort).panel:
        pool += ", and that passed 1 per million in a tenth of them"
    sentences = [
        f"We searched for a signature among {pool}, after standardising each gene.",
        f"A {'logistic' if is_response else 'Cox'} elastic net (glmnet, alpha = {MIXING}; Zou and "
        "Hastie 2005, J R Stat Soc B 67:301) was fitted along a path of penalties. Among those "
        f"that kept at least one gene and at most {given['max_genes']}, we took the penalty with "
        f"the least deviance in {INNER_FOLDS} inner folds.",
    ]
    if result.baseline.asked:
        sentences.append(
            f"Every model also held {baseline_name(result)}, unpenalised, and was fitted on the "
            "patients with complete values. The signature is the genes' part of that model."
        )
    cut_off = "the response rate" if is_response else "the median score"
    sentences.append(
        f"The cut-off was {cut_off} of the training patients. To estimate performance, all of "
        f"this was repeated within each of the {_searches(findings)} training sets of a "
        f"cross-validation. The final signature of {_count(len(findings.signature), 'gene')} came "
        "from one search on all patients. As a control, ridge regression was fitted on that many "
        "genes, drawn at random in each fold."
    )
    if len(result.patients) > 1:
        sentences.append(
            "Before the search, genes were limited to those measured in every validation cohort, "
            "and patients who might also be in one were left out. The signature's genes and "
            "weights were fixed before it was tested there, once."
        )
    return Section(
        "How the genes were chosen", [Copyable([" ".join(sentences)])], "a paragraph to paste"
    )

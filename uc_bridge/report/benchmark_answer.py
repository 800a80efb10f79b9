"""What a benchmark found, in sentences: the first screen of its report, and what it prints."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from uc_bridge.errors import option
from uc_bridge.evaluate.benchmarking import TMB, BenchmarkTables
from uc_bridge.evaluate.fixed_scores import ENDPOINTS
from uc_bridge.evaluate.metrics import primary_metric
from uc_bridge.evaluate.pooling import ACROSS, ADDED_VALUE, MINUS, NOT_STATED
from uc_bridge.evaluate.runs import Unranked
from uc_bridge.models import registry
from uc_bridge.pl.style import METRIC_LABELS, short
from uc_bridge.pp.origins import origin_names
from uc_bridge.pp.specimens import UROTHELIAL
from uc_bridge.report.findings import (
    MEANINGS,
    addition_clause,
    in_other_cohorts,
    prediction_clause,
)
from uc_bridge.report.page import Answer, Reason, TableBlock
from uc_bridge.report.wording import ENDPOINT_NAMES, interval, limits, listed, p_equals, ratio_name
from uc_bridge.stats.multiplicity import SIGNIFICANCE

Row = dict[str, Any]
_LEADERS = 10
# A signature seldom reaches this ROC-AUC among so many patients, unless it was made on them.
_TOO_GOOD, _ENOUGH_TO_DOUBT = 0.95, 20
_NAMED_WITHOUT_CANCER = ("melanoma", "glioma", "lymphoma", "leukaemia", "sarcoma", "mesothelioma")
_AGAINST_TMB = {
    "better": "It beats TMB",
    "worse": "TMB does better",
    "": "It is not clearly better or worse than TMB",
}
_VERDICTS = {"better": "predicts", "worse": "opposite direction"}


def cancer_title(cancer: str) -> str:
    """A pool's name, as it reads after "in"."""
    if cancer in (ACROSS, NOT_STATED):
        return "all cancers" if cancer == ACROSS else "your cohorts of unstated cancer"
    return cancer if cancer in _NAMED_WITHOUT_CANCER or "cancer" in cancer else f"{cancer} cancer"


def where(cancer: str) -> str:
    return "in the pool of all cancers" if cancer == ACROSS else f"in {cancer_title(cancer)}"


def scope(cancer: str) -> str:
    """`where`, to open a sentence or head a column."""
    return "Pooled over all cancers" if cancer == ACROSS else opening(where(cancer))


def measure(endpoint: str) -> str:
    return METRIC_LABELS[primary_metric(endpoint)]


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}" if number == 1 else f"{number:,} {thing}s"


def opening(text: str) -> str:
    return text[:1].upper() + text[1:]


def verdict_word(row: Row) -> str:
    return _VERDICTS.get(row["verdict"], "inconclusive")


@dataclass(frozen=True)
class Findings:
    """A benchmark's tables, as the report looks things up in them."""

    result: BenchmarkTables

    @cached_property
    def titles(self) -> dict[str, str]:
        """By method."""
        specs = [*self.result.rivals, *self.result.yours]
        return {TMB: "TMB"} | {spec.name: short(spec.title, 60) for spec in specs}

    def quoted(self, method: str) -> str:
        """For a sentence, in which a name such as mine would read as a word."""
        return self.titles[method] if method in registry.registry() else f"'{self.titles[method]}'"

    @cached_property
    def cohort_titles(self) -> dict[str, str]:
        return dict(self.result.cohorts[["cohort", "title"]].to_numpy())

    @cached_property
    def _pooled(self) -> dict[tuple[str, ...], Row]:
        keys = ("method", "cancer", "endpoint", "metric")
        return {tuple(map(row.get, keys)): row for row in self.result.pooled.to_dict("records")}

    def pooled(
        self, method: str, cancer: str, endpoint: str, metric: str | None = None
    ) -> Row | None:
        return self._pooled.get((method, cancer, endpoint, metric or primary_metric(endpoint)))

    def against_tmb(self, method: str, cancer: str, endpoint: str) -> Row | None:
        return self.pooled(method, cancer, endpoint, primary_metric(endpoint) + MINUS + TMB)

    def row_of(self, table: pd.DataFrame, method: str, cancer: str, endpoint: str) -> Row | None:
        rows = table[
            (table[["method", "cancer", "endpoint"]] == [method, cancer, endpoint]).all(axis=1)
        ]
        return next(iter(rows.to_dict("records")), None)

    @cached_property
    def cancers(self) -> list[str]:
        """The pools, in the order of the cohorts, and that of all cancers last."""
        pooled = set(self.result.pooled["cancer"])
        names = [name for name in self.result.cohorts["cancer"].unique() if name in pooled]
        return sorted(dict.fromkeys([*names, *pooled]), key=lambda name: name == ACROSS)

    @cached_property
    def endpoint(self) -> str:
        """The outcome that the report leads with."""
        rows = self.result.ranking
        if self.result.yours:
            rows = rows[rows["method"].isin([spec.name for spec in self.result.yours])]
        return next((name for name in ENDPOINTS if name in set(rows["endpoint"])), "response")

    def ranked(self, cancer: str) -> pd.DataFrame:
        """The signatures, the best first."""
        rows = self.result.ranking
        rows = rows[(rows["cancer"] == cancer) & (rows["endpoint"] == self.endpoint)]
        is_yours = TMB in (spec.name for spec in self.result.yours)
        return rows if is_yours else rows[rows["method"] != TMB]

    @cached_property
    def yours(self) -> list[str]:
        """The user's signatures that have a pooled figure, the best over all cohorts first."""
        names = [spec.name for spec in self.result.yours]
        ranked = self.ranked(self.cancers[-1])["method"] if self.cancers else []
        return [name for name in ranked if name in names]

    def main_pools(self, method: str | None = None) -> list[str]:
        """Urothelial cancer, and then all cohorts together, unless those are the same."""
        if not self.cancers:
            return []
        names = [
            name for name in dict.fromkeys([UROTHELIAL, self.cancers[-1]]) if len(self.ranked(name))
        ]
        if method is None:
            return names
        rows = {name: self.pooled(method, name, self.endpoint) for name in names}
        by_size = {row["cohorts"]: name for name, row in reversed(rows.items()) if row}
        return [name for name in names if name in by_size.values()]


def answer(result: BenchmarkTables) -> Answer:
    found = Findings(result)
    if found.yours:
        sentences = list(filter(None, _about_yours(found, found.yours[0])))
        tables = [_by_signature(found) if len(result.yours) > 1 else _by_cancer(found)]
    elif result.yours or not found.main_pools():
        names = listed(found.quoted(spec.name) for spec in result.yours) or "The signatures"
        sentences, tables = [f"{names} could not be tested in any cohort that is pooled."], []
    else:
        sentences, tables = list(_about_leaders(found)), [_leaders(found)]
    if others := len(result.cohorts.query("left_out != '' and failure == ''")):
        sentences.append(
            f"The pooled figures leave out {counted(others, 'further cohort')} on purpose. The "
            "report's section on cohorts says why."
        )
    sentences += _assumed_independence(found)
    return Answer(sentences, list(_warnings(found)), result.run["simulated"], tables)


def _assumed_independence(found: Findings) -> Iterator[str]:
    """A signature need not remember its patients, and not every copy of a cohort is recognised."""
    headline = found.result.headline
    placed = {*headline.loc[headline["derived_here"], "method"], *registry.registry()}
    unplaced = [
        spec.name
        for spec in found.result.yours
        if spec.name in found.yours and spec.name not in placed
        if not origin_names(spec.derived_from)
    ]
    if unplaced:
        titles = listed(map(found.quoted, unplaced), 3)
        yield (
            f"The figures assume that none of these cohorts helped to make {titles}. If one did, "
            f"say so with {option('about', {unplaced[0]: {'derived_from': 'COHORT'}})}."
        )


def _about_yours(found: Findings, method: str) -> Iterator[str]:
    pools, endpoint, name = found.main_pools(method), found.endpoint, found.quoted(method)
    rows = {cancer: row for cancer in pools if (row := found.pooled(method, cancer, endpoint))}
    clauses = [prediction_clause(row, name, endpoint) for row in rows.values()]
    if len(set(clauses)) < len(clauses):
        yield f"Both {' and '.join(map(where, rows))}, {clauses[0]}"
    else:
        yield " ".join(
            f"{scope(cancer)}, {prediction_clause(row, 'it' if at else name, endpoint)}"
            for at, (cancer, row) in enumerate(rows.items())
        )
    yield from _figures(found, rows)
    yield from _survival(found, method, pools[-1])
    yield from _against_tmb(found, method)
    yield _among_rivals(found, method)
    yield _among_random(found, method)


def _survival(found: Findings, method: str, cancer: str) -> Iterator[str]:
    if found.endpoint == "response" and (row := found.pooled(method, cancer, "os")):
        clause = prediction_clause(row, "it", "os")
        is_only_pool = len(found.main_pools(method)) == 1
        yield opening(clause) if is_only_pool else f"{scope(cancer)}, {clause}"


def _figures(found: Findings, rows: dict[str, Row]) -> Iterator[str]:
    count, name = len(found.result.yours), measure(found.endpoint)
    sentences = [f"It did best of your {count} signatures."] if count > 1 else []
    for at, (cancer, row) in enumerate(rows.items()):
        start = f"{scope(cancer)} ({counted(row['cohorts'], 'cohort')}),"
        patients = f"{counted(row['n'], 'patient')}"
        if at:
            sentences.append(f"{start} it is {_with_limits(row, 0.5)} in {patients}.")
        else:
            sentences.append(
                f"{start} its {name} is {_with_limits(row, 0.5)} in the {patients} whose "
                f"{ENDPOINT_NAMES[found.endpoint]} is known."
            )
    widest = list(rows.values())[-1]
    yield " ".join(
        [
            *sentences,
            f"The {name} is {MEANINGS[widest['metric']]}: 0.5 is chance and 1 is perfect.",
        ]
    )
    may_not_carry_over = widest["verdict"] == "better" and widest["random_low"] <= 0.5
    if may_not_carry_over or widest["i2"] >= 0.5:
        yield in_other_cohorts(widest, name, 0.5)


def _with_limits(row: Row, null: float) -> str:
    return f"{row['estimate']:z.2f} (95% CI {limits(row, null)})"


def _evidence(row: Row) -> str:
    return f"{counted(row['cohorts'], 'cohort')}, {counted(row['n'], 'patient')}"


def _against_tmb(found: Findings, method: str) -> Iterator[str]:
    """Pools with the same verdict share a sentence."""
    endpoint, sizes = found.endpoint, set()
    leads: dict[str, list[str]] = {}
    additions: dict[str, list[str]] = {}
    for cancer in found.main_pools(method):
        gap = found.against_tmb(method, cancer, endpoint)
        if gap is None or gap["cohorts"] in sizes:
            continue
        sizes.add(gap["cohorts"])
        leads.setdefault(_AGAINST_TMB.get(gap["verdict"], _AGAINST_TMB[""]), []).append(
            f"{gap['estimate']:+z.2f} ({limits(gap, 0, sign='+')}) {where(cancer)} "
            f"({counted(gap['n'], 'patient')})"
        )
        if added := found.pooled(method, cancer, endpoint, ADDED_VALUE):
            clause = addition_clause(added["verdict"], "it", "TMB", endpoint).removesuffix(".")
            p = p_equals(added["p_adjusted"], adjusted=added["family_size"] > 1)
            ratio = f"{ratio_name(endpoint)} {added['estimate']:.2f} per standard deviation"
            evidence = f"{ratio}, {counted(added['n'], 'patient')}, {p}"
            additions.setdefault(clause, []).append(f"{where(cancer)} ({evidence})")
    for verdict, figures in leads.items():
        yield (
            f"{verdict}: in the patients who have both, its {measure(endpoint)} minus that of TMB "
            f"is {', and '.join(figures)}."
        )
    if additions:
        found_to_add = (f"{opening(c)} {' and '.join(places)}." for c, places in additions.items())
        yield (
            "Another question is whether it tells apart patients with the same TMB. A signature "
            f"can do that even if it is weak alone. {' '.join(found_to_add)}"
        )
    if not leads and method != TMB:
        yield "No cohort in which it was tested has TMB to compare it with."


def ordinal(number: int) -> str:
    ending = "th" if 10 < number % 100 < 14 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{ending}"


def place(row: Row | None) -> str:
    """As "3rd of 58", which counts the signature itself."""
    if row is None or pd.isna(row["rank"]) or not row["rivals"]:
        return ""
    return f"{ordinal(row['rank'])} of {row['rivals'] + 1}"


def _among_rivals(found: Findings, method: str) -> str:
    result, endpoint, pools = found.result, found.endpoint, found.main_pools(method)
    places = [
        f"{own} {where(cancer)}"
        for cancer in pools
        if (own := place(found.row_of(result.ranking, method, cancer, endpoint)))
    ]
    if not places:
        return ""
    gaps = result.differences.query("method_a == @method and endpoint == @endpoint")
    sentences = [f"Among the published signatures it ranks {' and '.join(places)}."]
    for cancer in pools:
        own_gaps = gaps[gaps["cancer"] == cancer]
        if own_gaps.empty:
            continue
        stronger = own_gaps[own_gaps["verdict"] == "worse"].sort_values("difference")["method_b"]
        beaten = (own_gaps["verdict"] == "better").sum()
        subject = f"{scope(cancer)}, it" if len(places) > 1 else "It"
        if beaten or len(stronger):
            ahead = listed(stronger.map(found.titles), 3) or "none"
            standing = f"is clearly better than {beaten or 'none'}, and clearly worse than {ahead}"
        else:
            standing = "is not clearly better or worse than any of them, so that rank means little"
        sentences.append(f"{subject} {standing}.")
    return " ".join(sentences)


def _among_random(found: Findings, method: str) -> str:
    cancer = found.main_pools(method)[-1]
    if not (row := found.row_of(found.result.random_genes, method, cancer, found.endpoint)):
        return ""
    as_good = round(row["p_value"] * (row["draws"] + 1)) - 1
    verdict = (
        "does better than" if row["p_value"] < SIGNIFICANCE else "does not clearly do better than"
    )
    return (
        f"It {verdict} random genes: {as_good or 'none'} of {row['draws']} random signatures did "
        f"as well {where(cancer)} ({p_equals(row['p_value'])})."
    )


def _outcome_columns(found: Findings, method: str, cancer: str) -> Row:
    columns = {}
    for endpoint in ENDPOINTS:
        header = "Response AUC" if endpoint == "response" else f"{endpoint.upper()} C-index"
        row = found.pooled(method, cancer, endpoint)
        columns[header] = interval(row, null=0.5) if row else ""
    return columns


def _without_empty_columns(rows: list[Row]) -> pd.DataFrame:
    table = pd.DataFrame(rows).fillna("")
    return table.loc[:, (table != "").any()]


def _by_cancer(found: Findings) -> TableBlock:
    method = found.yours[0]
    rows = [
        {"Cancer": opening(cancer_title(cancer)), **columns}
        for cancer in found.cancers
        if any((columns := _outcome_columns(found, method, cancer)).values())
    ]
    caption = (
        "Pooled for response, overall survival (OS) and progression-free survival (PFS), with 95% "
        "CI. 0.5 is chance."
    )
    return TableBlock(_without_empty_columns(rows).replace("", "no data"), caption)


def _by_signature(found: Findings) -> TableBlock:
    rows: list[Row] = []
    for method in found.yours[:_LEADERS]:
        row = {"Signature": short(found.titles[method], 40)}
        for cancer in found.main_pools():
            own = found.pooled(method, cancer, found.endpoint)
            row[scope(cancer)] = interval(own, null=0.5) if own else ""
        ranked = found.row_of(found.result.ranking, method, found.cancers[-1], found.endpoint)
        rows.append(row | {"Rank": place(ranked)})
    untested = [spec.name for spec in found.result.yours if spec.name not in found.yours]
    for method in untested[:_LEADERS]:
        first, second, *_ = rows[0]
        own = found.result.headline.query("method == @method").drop_duplicates("cohort")
        why = Reason(f"not pooled anywhere: in most cohorts, {own['reason'].mode().iloc[0]}")
        rows.append({first: short(found.titles[method], 30), second: why})
    shown = f" The first {_LEADERS} are shown." if len(found.yours) > _LEADERS else ""
    caption = (
        f"Pooled {measure(found.endpoint)} for {ENDPOINT_NAMES[found.endpoint]}, with a 95% CI "
        f"that allows for the number of your signatures.{shown}"
    )
    return TableBlock(_without_empty_columns(rows), caption)


def _about_leaders(found: Findings) -> Iterator[str]:
    outcome, name = ENDPOINT_NAMES[found.endpoint], measure(found.endpoint)
    for at, cancer in enumerate(reversed(found.main_pools())):
        rows = found.ranked(cancer)
        best, shown = rows.iloc[0].to_dict(), (rows["verdict"] == "better").sum()
        conclusion = (
            f"{scope(cancer)}, {shown or 'none'} of {len(rows)} published signatures "
            f"clearly {'predicts' if shown < 2 else 'predict'} {outcome}."
        )
        leader = (
            f"{found.titles[best['method']]} ranks first, with a pooled {name} of "
            f"{_with_limits(best, 0.5)} ({_evidence(best)})."
        )
        if tmb := found.pooled(TMB, cancer, found.endpoint):
            leader += f" TMB has {_with_limits(tmb, 0.5)} ({_evidence(tmb)})."
        yield from [f"{conclusion} {leader}"] if at else [conclusion, leader]
    yield (
        f"For the {name}, 0.5 is chance and 1 is perfect. The first of so many is partly lucky, "
        "so expect less of it in a new cohort. No signature is judged on a cohort that made it."
    )


def _leaders(found: Findings) -> TableBlock:
    cancer = found.cancers[-1]
    rows = leaderboard(found, cancer).head(_LEADERS).drop(columns="Verdict")
    return TableBlock(rows, f"The leading signatures {where(cancer)}.")


def leaderboard(found: Findings, cancer: str) -> pd.DataFrame:
    """Every signature that is pooled for this cancer, the best first.

    The user's own stand where they would rank, and take no number from a published one.
    """
    yours = {spec.name for spec in found.result.yours}
    return pd.DataFrame(
        {
            "Rank": "" if pd.isna(row["rank"]) or row["method"] in yours else row["rank"],
            "Signature": found.titles[row["method"]]
            + (" (yours)" if row["method"] in yours else ""),
            f"{measure(found.endpoint)} (95% CI)": interval(row, null=0.5),
            "Cohorts": row["cohorts"],
            "Patients": row["n"],
            "Verdict": verdict_word(row),
        }
        for row in found.ranked(cancer).to_dict("records")
    )


def _warnings(found: Findings) -> Iterator[str]:
    """What the pooled figures leave out, each reason once."""
    result, cohorts = found.result, found.result.cohorts
    if len(failed := cohorts[cohorts["failure"] != ""]):
        yield (
            f"The figures are without {counted(len(failed), 'cohort')} that could not be read: "
            f"{'; '.join(failed['title'])}. The report's section on cohorts says why. Each run "
            "tries again."
        )
    if len(spares := cohorts[(cohorts["stands_in_for"] != "") & cohorts["pooled"]]):
        yield (
            "The usual files of some cohorts could not be read, so other copies stand in for "
            f"them: {'; '.join(spares['title'])}."
        )
    rows = result.headline
    rows = rows[rows["cohort"].isin(cohorts.loc[cohorts["pooled"], "cohort"])]
    untested = [spec.name for spec in result.yours if spec.name not in found.yours]
    for method in found.yours[:1] or untested[:1]:
        own = rows[rows["method"] == method].drop_duplicates("cohort")
        reasons = [
            f"{listed(group['cohort'].map(found.cohort_titles), 6)} ({reason})"
            for reason, group in own[own["reason"] != ""].groupby("reason", sort=False)
        ]
        if reasons:
            yield f"{found.quoted(method)} is not pooled over {'; '.join(reasons)}."
        if method in untested and len(lacking := own[own["reason"] != Unranked.DERIVED]):
            first = lacking.iloc[0]
            if first["note"]:
                yield f"In {found.cohort_titles[first['cohort']]}, it {first['note'].rstrip('.')}."
    unstated = cohorts[(cohorts["cancer"] == NOT_STATED) & cohorts["pooled"]]
    if len(unstated) and ACROSS in found.cancers:
        yield (
            f"No cancer is stated for {listed(unstated['title'])}. Such a cohort joins the others "
            f"only under all cancers. To pool it with its own cancer, import it with "
            f"{option('cancer')}."
        )
    yield from _too_good(found, rows)
    yield from result.cautions


def _too_good(found: Findings, rows: pd.DataFrame) -> Iterator[str]:
    """The only sign of a copy that has neither the IDs nor the survival of its public cohort."""
    rows = rows[rows["method"].isin(found.yours) & (rows["reason"] == "")]
    rows = rows[(rows["metric"] == "roc_auc") & (rows["n"] >= _ENOUGH_TO_DOUBT)]
    for row in rows[rows["estimate"] >= _TOO_GOOD].head(3).itertuples():
        yield (
            f"{found.quoted(row.method)} has a ROC-AUC of {row.estimate:.2f} in "
            f"{found.cohort_titles[row.cohort]}. So high a figure usually means that it was made "
            "on those patients, and the pooled figures are then too high. If it was, give "
            f"{option('about', {row.method: {'derived_from': row.cohort}})}."
        )

"""The first screen of a comparison: the conclusion, its figures, one table and the warnings."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from uc_bridge.errors import option
from uc_bridge.evaluate.added_value import ADDS, DERIVED, NOT_RUN, NOT_SHOWN, REVERSED
from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.evaluate.metrics import primary_metric
from uc_bridge.evaluate.pooling import ACROSS, ADDED_VALUE, MINUS, NOT_STATED
from uc_bridge.evaluate.runs import Unranked
from uc_bridge.evaluate.verdicts import BENCHMARKS, against, family_of
from uc_bridge.pl.style import METRIC_LABELS
from uc_bridge.pp.origins import has_fingerprints, origin_names
from uc_bridge.report import findings
from uc_bridge.report.findings import Row
from uc_bridge.report.page import Answer, Reason, TableBlock
from uc_bridge.report.wording import (
    CONTROL,
    ENDPOINT_NAMES,
    Featured,
    Key,
    Titles,
    as_ratios,
    baseline_name,
    cohort_keys,
    interval,
    listed,
    ratio_name,
    rows_of,
    verdict_text,
    widest_pool,
)
from uc_bridge.stats.ratios import TOO_FEW

_MOST_METHODS_IN_TABLE = 8
# With fewer responders or events than this, the answer says that its figures are uncertain.
_FEW = 20
# Published predictors reach about 0.70 on held-out patients.
_SUSPICIOUS_ESTIMATE, _SUSPICIOUS_LOW = 0.85, 0.8


def answer(result: Evaluation) -> Answer:
    screen = _Performance(result, Featured.of(result), Titles.of(result))
    if result.baseline.asked:
        screen = _AddedValue(result, screen.featured, screen.titles)
    return Answer(
        [paragraph for paragraph in screen.paragraphs() if paragraph],
        list(dict.fromkeys(screen.warnings())),
        result.run["simulated"],
        [table for table in screen.tables() if len(table.rows)],
    )


def _records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return table.to_dict("records")


def _joined(sentences: Iterable[str]) -> str:
    return " ".join(filter(None, sentences))


@dataclass
class _Performance:
    """Does the method predict the outcome, and does it beat the markers?"""

    result: Evaluation
    featured: Featured
    titles: Titles

    @cached_property
    def keys(self) -> list[Key]:
        return cohort_keys(self.result)

    @cached_property
    def metric(self) -> str:
        return primary_metric(self.result.endpoint)

    @property
    def method(self) -> str:
        """What the answer is about."""
        return self.featured.subject or ""

    @property
    def pooled_metric(self) -> str:
        return self.metric

    @cached_property
    def pool(self) -> Row | None:
        """The method's figure over all the cohorts that it learned nothing from."""
        rows = widest_pool(self.result, self.pooled_metric)
        return next(iter(_records(rows[rows["method"] == self.method])), None)

    @cached_property
    def judged(self) -> dict[Key, Row]:
        """The method's row in each cohort that gives a verdict on it."""
        return {key: row for key in self.keys if (row := self._standing(key, self.method))}

    @cached_property
    def lead(self) -> Key:
        """Without a pool, the cohort whose figures are spelt out: a validation cohort if any."""
        same = [key for key in self.judged if key[1] == self.result.endpoint] or list(self.judged)
        return next((key for key in same if key != self.keys[0]), same[0])

    def paragraphs(self) -> Iterator[str]:
        if not self.judged:
            yield "No method could be tested on these patients. The table says why."
            return
        row = self.pool or self.judged[self.lead]
        metric = self.metric if self.pool else primary_metric(self.lead[1])
        pairs = self._pairs()
        yield self._conclusion(row, pairs)
        opening = "Its pooled" if self.pool else self._opening()
        yield _joined([findings.against_chance(row, metric, opening), *self._selection(row)])
        yield from self._against_markers(pairs, metric)
        if self.pool:
            other_cohorts = findings.in_other_cohorts(self.pool, METRIC_LABELS[metric], 0.5)
            yield _joined([*self._cancer_types(), other_cohorts])
        yield _joined([*self._other_methods(), *self._reach()])

    def _opening(self) -> str:
        where = self.titles.cohort_in_sentence(self.lead[0])
        return "Its" if len(self.judged) == 1 else f"In {where}, its"

    def _conclusion(self, row: Row, pairs: dict[str, Row]) -> str:
        who = self.titles.in_sentence(self.method)
        markers = {}
        for marker, pair in pairs.items():
            where = self._narrower(pair) if pair["verdict"] in ("better", "worse") else ""
            markers[BENCHMARKS[marker] + (f" (in {where})" if where else "")] = pair
        if self.pool:
            clause = findings.prediction_clause(row, who, self.result.endpoint, markers)
            return self._over_the_pool(row, clause)
        clause = findings.prediction_clause(row, who, self.lead[1], markers)
        return self._with_the_other_cohorts(clause, "better")

    def _over_the_pool(self, pool: Row, clause: str) -> str:
        text = f"{self._across_all(pool)}, {clause}"
        if findings.differ_widely(pool):
            text += " Its results differ widely from one cohort to another."
        return text

    def _across_all(self, pool: Row) -> str:
        first = self.keys[0]
        is_trained = first in self.judged and self.result.scored[first][self.method].refitted
        if is_trained and not self.result.run["parameters"]["leave_out"]:
            return f"When validated in {_cohorts_of(pool)}"
        if len(self.judged) < len(self.keys):
            return f"Across the {_cohorts_of(pool)} that can test it"
        return f"Across {_cohorts_of(pool)}"

    def _with_the_other_cohorts(self, clause: str, favourable: str) -> str:
        """The conclusion in the leading cohort, and whether the others agree."""
        where = self.titles.cohort_in_sentence(self.lead[0])
        if self.lead == self.keys[0] or len(self.judged) == 1:
            text = f"In {where}, {clause}"
        else:
            text = f"When validated in {where}, {clause}"
        by_verdict: dict[str, list[str]] = {}
        for key, row in self.judged.items():
            if key != self.lead:
                by_verdict.setdefault(row["verdict"], []).append(self._place_in_sentence(key))
        outcomes = {
            "better": "It beats chance in {}.",
            ADDS: "It adds in {}.",
            "worse": "It points the opposite way in {}.",
            REVERSED: "It points the opposite way in {}.",
        }
        for verdict, places in by_verdict.items():
            outcome = outcomes.get(verdict, "The result in {} is inconclusive.")
            also = " too" if verdict == favourable == self.judged[self.lead]["verdict"] else ""
            text += " " + outcome.format(listed(places) + also)
        return text

    def _place(self, key: Key) -> str:
        return self.titles.cohort(key[0]) + self._other_endpoint(key)

    def _place_in_sentence(self, key: Key) -> str:
        return self.titles.cohort_in_sentence(key[0]) + self._other_endpoint(key)

    def _other_endpoint(self, key: Key) -> str:
        return "" if key[1] == self.result.endpoint else f" ({ENDPOINT_NAMES[key[1]]})"

    def _standing(self, key: Key, method: str) -> Row | None:
        rows = rows_of(self.result.ranking, *key)
        return next(iter(_records(rows[rows["method"] == method])), None)

    def _pairs_in(self, key: Key, method: str) -> dict[str, Row]:
        """The method's difference from each marker in one cohort."""
        rows = rows_of(self.result.differences, *key)
        rows = rows[(rows["method_a"] == method) | (rows["method_b"] == method)]
        return {
            marker: pair | {"estimate": pair["difference"]}
            for marker in BENCHMARKS
            if marker != method
            for pair in _records(against(rows, marker))
        }

    def _pooled_pairs(self, pool: Row) -> dict[str, Row]:
        pairs: dict[str, Row] = {}
        for marker in BENCHMARKS:
            rows = self.result.pooled[self.result.pooled["metric"] == self.metric + MINUS + marker]
            rows = rows[rows["method"] == pool["method"]]
            # A marker that only one cancer type has is pooled under that type alone.
            if pool["cancer"] != ACROSS:
                rows = rows[rows["cancer"] == pool["cancer"]]
            if len(rows):
                pairs[marker] = _records(rows.sort_values("n", kind="stable"))[-1]
        return pairs

    def _pairs(self) -> dict[str, Row]:
        """For each marker, the widest comparison with it: pooled, or else in one cohort."""
        if self.pool:
            pairs = self._pooled_pairs(self.pool)
            singles = [key for key in self.judged if key[1] == self.result.endpoint]
            singles.sort(key=lambda key: -self.judged[key]["n"])
        else:
            pairs, same = {}, (key for key in self.judged if key[1] == self.lead[1])
            singles = sorted(same, key=lambda key: key != self.lead)
        for key in singles:
            pairs = self._pairs_in(key, self.method) | pairs
        return {marker: pairs[marker] for marker in BENCHMARKS if marker in pairs}

    def _narrower(self, pair: Row) -> str:
        """Where a marker was compared, if not in all that the conclusion rests on."""
        if "cohort" in pair:
            is_elsewhere = self.pool or pair["cohort"] != self.lead[0]
            return self.titles.cohort_in_sentence(pair["cohort"]) if is_elsewhere else ""
        is_fewer = self.pool and pair["cohorts"] < self.pool["cohorts"]
        return f"{pair['cohorts']} of the cohorts" if is_fewer else ""

    def _against_markers(self, pairs: dict[str, Row], metric: str) -> Iterator[str]:
        for at, (marker, pair) in enumerate(pairs.items()):
            name, where = BENCHMARKS[marker], self._narrower(pair)
            scope = f"It can be compared with {name} only in {where}." if where else ""
            yield _joined([scope, findings.against_marker(pair, name, metric, plan=at == 0)])
        asked = {spec.name for spec in self.result.specs}
        missing = [m for m in BENCHMARKS if m in asked and m not in (*pairs, self.method)]
        # With one cohort, the table gives the reason.
        if missing and len(self.keys) > 1:
            names = listed((BENCHMARKS[marker] for marker in missing), last="or")
            yield f"No cohort that can test it has enough values of {names} for a comparison."

    def _selection(self, row: Row) -> Iterator[str]:
        count, family = row["family_size"], family_of(self.method)
        if pd.isna(count) or count < 2 or family == "markers":
            return
        tried = (
            f"your {count:.0f} methods" if family == "yours" else f"{count:.0f} built-in methods"
        )
        yield f"It was picked from {tried}, and the intervals and p-values allow for that."
        if row.get("optimism", 0) >= 0.005:
            yield (
                f"The best of several is partly lucky: corrected for this winner's curse, the "
                f"figure is {row['corrected']:.2f}."
            )

    def _other_pools(self) -> list[dict[Any, Any]]:
        assert self.pool
        rows = self.result.pooled
        rows = rows[(rows["method"] == self.method) & (rows["metric"] == self.pooled_metric)]
        return _records(rows[rows["cancer"] != self.pool["cancer"]])

    def _cancer_types(self) -> Iterator[str]:
        for row in self._other_pools():
            null = 1 if row["metric"] == ADDED_VALUE else 0.5
            name = ratio_name(self.result.endpoint) if null == 1 else METRIC_LABELS[self.metric]
            kind = f"{row['cancer']} cohorts"
            if row["cancer"] == NOT_STATED:
                kind = "cohorts that state no cancer type"
            figure = interval(row, null=null)
            yield f"In the {row['cohorts']} {kind} alone, its {name} is {figure}."

    def _other_methods(self) -> Iterator[str]:
        result, names = self.result, self.titles.methods
        if self.pool:
            rows, where = widest_pool(result, self.metric), " when pooled"
        else:
            rows = rows_of(result.ranking, *self.lead)
            where = f" in {self.titles.cohorts([self.lead[0]])}" if len(self.keys) > 1 else ""
        rows = rows[~rows["method"].isin([self.method, *BENCHMARKS])]
        if len(control := rows[rows["method"] == CONTROL]):
            yield f"As a control, random genes reach {control['estimate'].item():.2f}{where}."
        if (rows := rows[rows["method"] != CONTROL]).empty:
            return
        best = _records(rows.sort_values("estimate"))[-1]
        which = "other method" if len(rows) == 1 else f"best of the {len(rows)} other methods"
        ahead = ""
        if not self.pool:
            pairs = against(rows_of(result.differences, *self.lead), self.method)
            if best["method"] in set(pairs.loc[pairs["verdict"] == "better", "method_a"]):
                ahead = f", which is significantly better than {names([self.method])}"
        figure = f"{best['estimate']:.2f}{where}{ahead}"
        yield f"The {which}, {names([best['method']])}, reaches {figure}."
        for marker, name in BENCHMARKS.items():
            if self.pool:
                pairs = widest_pool(result, self.metric + MINUS + marker)
            else:
                pairs = against(rows_of(result.differences, *self.lead), marker)
                pairs = pairs.rename(columns={"method_a": "method"})
            pairs = pairs[pairs["method"].isin(rows["method"])]
            if len(winners := pairs.loc[pairs["verdict"] == "better", "method"]):
                verb = "beats" if len(winners) == 1 else "beat"
                yield f"Of the other methods, {names(winners, 5)} {verb} {name}."
            if len(pairs):
                break

    def _reach(self) -> Iterator[str]:
        """How far the evidence goes."""
        events = self._events
        count = sum(events.get(key[0], 0) for key in (self.judged if self.pool else [self.lead]))
        if count < _FEW:
            kind = "responders" if self.lead[1] == "response" else "events"
            yield f"With only {count} {kind}, these figures are very uncertain."
        if len(self.keys) == 1:
            advice = option("validate", "OTHER.h5ad")
            yield f"This is one cohort, so the result needs checking in another (option {advice})."

    @cached_property
    def _events(self) -> dict[str, int]:
        return {
            key[0]: rows.loc[rows["outcome"] == 1, "patient"].nunique()
            for key in self.keys
            if len(rows := rows_of(self.result.predictions, *key))
        }

    def tables(self) -> Iterator[TableBlock]:
        if not self.judged:
            yield self._reasons()
        elif len(self.keys) == 1:
            rows = (
                {"Method": self.titles.method(m)} | self._cells(self.keys[0], m)
                for m in self._tabulated()
            )
            yield _table(rows, "")
        else:
            yield self._by_cohort()
        yield from self._by_subgroup()

    def _tabulated(self) -> list[str]:
        featured = self.featured
        asked = [marker for marker in BENCHMARKS if marker in {s.name for s in self.result.specs}]
        first = [self.method, *featured.own[:_MOST_METHODS_IN_TABLE], *featured.leading]
        every = rows_of(self.result.headline, *self.keys[0])["method"]
        every = every[~every.isin(list(featured.models))]
        rest = list(every) if len(every) <= _MOST_METHODS_IN_TABLE else []
        return list(dict.fromkeys([*first, *asked, *rest]))

    def _by_cohort(self) -> TableBlock:
        rows = [
            {"Cohort": self._row_name(key)} | self._cells(key, self.method) for key in self.keys
        ]
        if self.pool:
            rows.append({"Cohort": "Pooled"} | self._pooled_cells(self.pool))
        return _table(rows, f"Each cohort's result for {self.titles.in_sentence(self.method)}:")

    def _row_name(self, key: Key) -> str:
        """A cohort with a figure of its own may still be no part of the pool."""
        has_figure = pd.notna(self.judged.get(key, {}).get("estimate"))
        if self.pool and has_figure and key[0] not in self._pooled_cohorts():
            why = "training, " if self.result.scored[key][self.method].refitted else ""
            return f"{self._place(key)} ({why}not pooled)"
        return self._place(key)

    def _pooled_cohorts(self) -> list[str]:
        pool = pd.DataFrame([self.pool])[["method", "metric", "cancer"]]
        return list(self.result.pooled_from.merge(pool)["cohort"])

    def _by_subgroup(self) -> Iterator[TableBlock]:
        rows = []
        for label, cohort in self.result.subgroups.items():
            key = next(((label, endpoint) for name, endpoint in self.keys if name == cohort), None)
            if key in self.result.unranked and (cohort, key[1]) in self.judged:
                title = (
                    self.titles.cohort(label) if len(self.keys) > 1 else self.titles.levels[label]
                )
                rows.append({"Subgroup": title} | _Performance._cells(self, key, self.method))
        who = self.titles.in_sentence(self.method)
        if self.result.baseline.asked:
            who += " by itself"
        caption = f"Subgroups, for {who}. Different verdicts do not show that the subgroups differ."
        yield _table(rows, caption)

    @cached_property
    def _figure_header(self) -> str:
        names = dict.fromkeys(METRIC_LABELS[primary_metric(endpoint)] for _, endpoint in self.keys)
        return f"{' or '.join(names)} (95% CI)"

    def _cells(self, key: Key, method: str) -> dict[str, object]:
        if (row := self._standing(key, method)) is None:
            return {"Patients": Reason(self._why_not(key, method))}
        return self._figures(row, self._pairs_in(key, method))

    def _pooled_cells(self, pool: Row) -> dict[str, object]:
        return self._figures(pool, self._pooled_pairs(pool))

    def _figures(self, row: Row, pairs: dict[str, Row]) -> dict[str, object]:
        return {
            "Patients": int(row["n"]),
            self._figure_header: interval(row, null=0.5),
            "Against chance": verdict_text(row["verdict"]),
            **{f"Against {BENCHMARKS[m]}": verdict_text(p["verdict"]) for m, p in pairs.items()},
        }

    def _why_not(self, key: Key, method: str) -> str:
        reason = self.result.unranked.get(key, {}).get(method, Unranked.NOT_RUN)
        rows = rows_of(self.result.headline, *key).dropna(subset="estimate")
        text = self._reason_text(reason, key, method)
        if len(own := rows[rows["method"] == method]):
            return f"{text}, so the {own['estimate'].item():.2f} here is optimistic"
        return text

    def _reason_text(self, reason: Unranked, key: Key, method: str) -> str:
        """A cohort that is not the method's origin may still share patients with it."""
        origin = next((s.derived_from for s in self.result.specs if s.name == method), None)
        names, others = origin_names(origin), set(self.result.patients) - {key[0]}
        is_elsewhere = names and others.issuperset(names) and not has_fingerprints(origin)
        if reason == Unranked.DERIVED and is_elsewhere and key[0] in self.result.patients:
            where = listed(map(self.titles.cohort, names), last="or")
            return f"patients here are, or may be, also in {where}, where the method was derived"
        return str(reason)

    def _reasons(self) -> TableBlock:
        rows = [
            {
                "Cohort": self._place(key),
                "Method": self.titles.method(method),
                "Why": Reason(self._why_not(key, method)),
            }
            for key in self.keys
            for method in rows_of(self.result.headline, *key)["method"]
            if method not in self.featured.models
        ]
        table = pd.DataFrame(rows, columns=["Cohort", "Method", "Why"])
        return TableBlock(table if len(self.keys) > 1 else table.drop(columns="Cohort"))

    def warnings(self) -> Iterator[str]:
        yield from self._too_good()
        yield from (
            n for n, method in self.result.cautions.items() if method in (None, self.method)
        )
        yield from self._not_run()
        yield from self._derivation_advice()

    def _too_good(self) -> Iterator[str]:
        rows = self.result.ranking[self.result.ranking["cohort"].isin(list(self.result.patients))]
        is_high = (rows["estimate"] >= _SUSPICIOUS_ESTIMATE) | (rows["low"] > _SUSPICIOUS_LOW)
        if (high := rows[is_high]).empty:
            return
        where = f" in {self.titles.cohorts(high['cohort'])}" if len(self.keys) > 1 else ""
        is_small = (high["cohort"].map(self._events) < _FEW).all()
        luck = " With so few patients, it may also be luck." if is_small else ""
        yield (
            f"The figure for {self.titles.methods(high['method'], 5)}{where} is far above "
            "published results, which are near 0.70. Check that the score was not built on these "
            f"patients' outcomes, and that responders were not processed as a batch.{luck}"
        )

    def _not_run(self) -> Iterator[str]:
        """What failed, and how to run what the user brought and no cohort could test."""
        result, featured = self.result, self.featured
        rows = result.headline[result.headline["cohort"].isin(list(result.patients))]
        if len(failed := rows.loc[rows["status"] == "failed", "method"]):
            yield (
                f"An error stopped {self.titles.methods(failed)}. The report's notes have the "
                "message."
            )
        rows = rows[~rows["method"].isin([*result.ranking["method"], *failed, *featured.models])]
        rows = rows[rows["method"].isin(featured.own) | (not self.judged)]
        lacking = rows[rows["status"] == "not-run"].drop_duplicates("method")
        for note, own in lacking.groupby("note", sort=False):
            yield f"Could not run {self.titles.methods(own['method'])}: {str(note).rstrip('.')}."
        scored = set(result.headline.dropna(subset="estimate")["method"])
        if absent := [method for method in featured.shown if method not in scored]:
            yield f"The figures cannot show {self.titles.methods(absent)}, for lack of a result."
        derived = rows.loc[rows["derived_here"] & rows["estimate"].notna(), "method"]
        if len(derived) and (len(self.keys) > 1 or not self.judged):
            yield (
                f"To test {self.titles.methods(derived)}, add a cohort that played no part in its "
                f"derivation (option {option('validate', 'OTHER.h5ad')})."
            )

    def _derivation_advice(self) -> Iterator[str]:
        """A signature is often derived from the first cohort, which only the user can declare."""
        result = self.result
        spec = next((spec for spec in result.specs if spec.name == self.method), None)
        if spec is None or spec.name not in self.featured.own or spec.derived_from:
            return
        first = self.keys[0][0]
        if first in set(
            result.pooled_from.loc[result.pooled_from["method"] == spec.name, "cohort"]
        ):
            advice = option("about", {spec.name: {"derived_from": result.run["inputs"][0]["name"]}})
            yield (
                f"If you derived {self.titles.in_sentence(spec.name)} from "
                f"{self.titles.cohort_in_sentence(first)}, the pooled result is optimistic, and "
                f"that cohort should be left out of it (option {advice})."
            )


class _AddedValue(_Performance):
    """Does the score tell more than the baseline does?"""

    @cached_property
    def ratios(self) -> pd.DataFrame:
        return as_ratios(self.result.added_value)

    @cached_property
    def tested(self) -> pd.DataFrame:
        return self.ratios[~self.ratios["verdict"].isin([NOT_RUN, DERIVED])]

    @property
    def method(self) -> str:
        tested = list(self.tested["method"])
        return next((m for m in (self.featured.subject, *tested) if m and m in tested), "")

    @property
    def pooled_metric(self) -> str:
        return ADDED_VALUE

    @cached_property
    def judged(self) -> dict[Key, Row]:
        rows = _records(self.tested[self.tested["method"] == self.method])
        by_key = {(row["cohort"], row["endpoint"]): row for row in rows}
        return {key: by_key[key] for key in self.keys if key in by_key}

    def _factor_or(self, several: str) -> str:
        """The baseline's name if it is one column. A list is too long to repeat."""
        return baseline_name(self.result) if len(self.result.baseline.columns) == 1 else several

    def paragraphs(self) -> Iterator[str]:
        result = self.result
        if not self.judged:
            yield f"No method could be tested against {baseline_name(result)}. The table says why."
            return
        row, who = self.pool or self.judged[self.lead], self.titles.in_sentence(self.method)
        endpoint = result.endpoint if self.pool else self.lead[1]
        if self.pool:
            baseline = baseline_name(result, self._pooled_cohorts())
            clause = findings.addition_clause(row["verdict"], who, baseline, endpoint)
            yield self._over_the_pool(row, clause)
        else:
            baseline = baseline_name(result, [self.lead[0]])
            clause = findings.addition_clause(row["verdict"], who, baseline, endpoint)
            yield self._with_the_other_cohorts(clause, ADDS)
        if pd.notna(row["estimate"]):
            ratio = findings.given_baseline(row, endpoint, self._factor_or("those factors"))
            yield _joined([ratio, *self._selection(row)])
        if self.pool:
            other_cohorts = findings.in_other_cohorts(row, ratio_name(endpoint), 1)
            yield _joined([*self._cancer_types(), other_cohorts])
        else:
            yield _joined(self._gain(row))
        yield _joined([*self._others_that_add(), *self._reach()])

    def _gain(self, row: Row) -> Iterator[str]:
        name = METRIC_LABELS[row["metric"]]
        if pd.notna(row["gain"]):
            before, after = f"{row['baseline']:.2f}", f"{row['with_score']:.2f}"
            change = "leaves that unchanged" if after == before else f"takes that to {after}"
            yield (
                f"A model of {self._factor_or('those factors')} alone has a {name} of {before} in "
                f"patients that it was not fitted to (0.5 is chance). Adding the score {change}."
            )
        scored = self.result.scored[self.lead][self.method].n
        if (lacking := scored - row["n"]) > 0:
            yield (
                f"Of the {scored} patients, {lacking} could not be included, for lack of a value "
                f"for {self._factor_or('one of those factors')}."
            )

    def _others_that_add(self) -> Iterator[str]:
        """Every other method that added anywhere, however many they are."""
        pooled = self.result.pooled[self.result.pooled["metric"] == ADDED_VALUE]
        others = self.tested[self.tested["method"] != self.method]
        pooled = pooled[pooled["method"] != self.method]
        found = [(row, f"across {_cohorts_of(row)}") for row in _records(pooled)]
        for row in _records(others):
            key = (row["cohort"], row["endpoint"])
            found.append((row, f"in {self._place_in_sentence(key)}" if len(self.keys) > 1 else ""))
        places: dict[tuple[str, str], list[str]] = {}
        for row, place in found:
            if row["verdict"] in (ADDS, REVERSED):
                places.setdefault((row["method"], row["verdict"]), []).append(place)
        groups: dict[tuple[str, str], list[str]] = {}
        for (method, verdict), where in places.items():
            groups.setdefault((verdict, listed(where)), []).append(method)
        baseline = self._factor_or("those factors")
        for (verdict, where_listed), methods in groups.items():
            verb = "adds" if len(methods) == 1 else "add"
            how = ", in the opposite direction to the one expected" if verdict == REVERSED else ""
            text = f"{self.titles.methods(methods)} {verb} to {baseline} {where_listed}"
            yield f"Of the other methods, {text.rstrip()}{how}."
        unproven = others.loc[others["verdict"] == NOT_SHOWN, "method"].unique()
        if not groups and len(unproven):
            which = listed(map(self.titles.in_sentence, unproven), last="or")
            if len(unproven) > 3:
                which = f"any of the {len(unproven)} other methods"
            yield f"There is no clear evidence that {which} adds to {baseline}."

    def _tabulated(self) -> list[str]:
        adding = self.tested.loc[self.tested["verdict"].isin([ADDS, REVERSED]), "method"]
        wanted = dict.fromkeys([self.method, *adding, *super()._tabulated()])
        return [method for method in wanted if method in set(self.ratios["method"])]

    def _cells(self, key: Key, method: str) -> dict[str, object]:
        rows = rows_of(self.ratios, *key)
        row = next(iter(_records(rows[rows["method"] == method])), None)
        if row and pd.notna(row["estimate"]) and row["verdict"] != DERIVED:
            return self._pooled_cells(row)
        return {"Patients": Reason(self._why_not(key, method))}

    def _pooled_cells(self, pool: Row) -> dict[str, object]:
        names = dict.fromkeys(ratio_name(endpoint) for _, endpoint in self.keys)
        return {
            "Patients": int(pool["n"]),
            f"Adjusted {' or '.join(names)} (95% CI)": interval(pool, null=1),
            "Verdict": verdict_text(pool["verdict"]),
        }

    def _why_not(self, key: Key, method: str) -> str:
        if reason := self.result.unranked.get(key, {}).get(method):
            return self._reason_text(reason, key, method)
        if key[0] not in self.result.designs:
            return f"{self._factor_or('a factor to adjust for')} was not recorded"
        rows = rows_of(self.ratios, *key)
        verdict = next(iter(rows.loc[rows["method"] == method, "verdict"]), NOT_RUN)
        if verdict == TOO_FEW:
            return f"too few patients have a value for {self._factor_or('every factor')}"
        return verdict_text(verdict)


def _cohorts_of(pool: Row) -> str:
    kind = "" if pool["cancer"] in (NOT_STATED, ACROSS) else f" {pool['cancer']}"
    mixed = " of any cancer type" if pool["cancer"] == ACROSS else ""
    return f"{pool['cohorts']}{kind} cohorts{mixed}"


def _table(rows: Iterable[dict[str, object]], caption: str) -> TableBlock:
    table = pd.DataFrame(list(rows), dtype=object)
    if len(table.columns) == 2:
        table = table.rename(columns={"Patients": "Why there is no figure"})
    markers = [f"Against {name}" for name in BENCHMARKS.values() if f"Against {name}" in table]
    table = table[[*table.columns.drop(markers), *markers]]
    for column in markers:
        table[column] = table[column].mask(
            table[column].isna() & table["Against chance"].notna(), "-"
        )
    return TableBlock(table, caption)

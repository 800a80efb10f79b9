"""False verdicts, coverage and power of `compare` and `added_value`, by simulation.

Scores are made here, by fixed formulas and by learners with a closed form, and are judged by the
product's own code. A patient has a latent benefit: the highest respond, or have their event
soonest, so the number of responders is random, from 2 upward. Every input is skewed, and some
patients have no TMB. The truth is the expected performance at the training size, on new patients.

These designs and this seed are for reporting. The product's constants were chosen on others, with
normal inputs and other sizes. Whoever changes a constant after seeing this table must change both.
"""

import argparse
import sys
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from uc_bridge.cohort import Outcome
from uc_bridge.evaluate import pooling, verdicts
from uc_bridge.evaluate.added_value import ADDS, REVERSED, Tested, ratio_table, stratum, with_fields
from uc_bridge.evaluate.metrics import Scored
from uc_bridge.evaluate.verdicts import ranking
from uc_bridge.models import get
from uc_bridge.models.registry import registry
from uc_bridge.runtime.executor import run_tasks
from uc_bridge.stats.folds import assign_folds
from uc_bridge.stats.metrics import youden_threshold
from uc_bridge.stats.multiplicity import SIGNIFICANCE
from uc_bridge.stats.ratios import Ratio, Stratum

SEED = 8191
SIZES = ((3, 22), (6, 32), (9, 45), (21, 90), (57, 250))
"""Responders, and patients."""
COHORT_COUNTS = (1, 2, 3, 5)
WITHOUT_TMB, WITHOUT_TMB_IN_A_POOL, RESPONSE_RATE = 0.25, 0.15, 0.23
FOLDS = REPEATS = 5
GENES, NEW_PATIENTS, TRUTH_FITS = 30, 1000, 200
# Each method's columns of the inputs; a fixed score has one, and a learner a slice.
TMB, MARKER, FIELDS, SIGNATURES, EXPRESSION = 0, 1, slice(2, 7), 7, slice(17, 17 + GENES)
WIDTH = EXPRESSION.stop
UNCORRECTED, BIAS = "The top of 19, uncorrected", "Its bias in ROC-AUC"


def skewed(rng, shape):
    """Mean 0 and variance 1, with a long right tail."""
    return (rng.gamma(2, size=shape) - 2) / np.sqrt(2)


@dataclass(frozen=True)
class World:
    """How strongly each input goes with the latent benefit."""

    size: tuple[int, int]
    survival: bool = False
    tmb: float = 0.0
    marker: float = 0.0
    others: float = 0.0

    def draw(self, rng, n=None, *, exact=False):
        """Inputs and outcomes. With `exact`, the number of responders is that of `size`."""
        events, patients = self.size
        while True:
            benefit = rng.normal(size=n or patients)
            cut = np.sort(benefit)[-events] if exact else ndtri(1 - events / patients)
            if self.survival:
                # Follow-up ends at random, so that as many have an event as would have responded.
                end = -np.sqrt(1.25) * cut + rng.normal(size=len(benefit)) / 2
                months = 24 * np.exp((np.minimum(-benefit, end) + np.sqrt(1.25) * cut) / 2)
                observed = Outcome((-benefit < end).astype(float), months)
            else:
                observed = Outcome((benefit >= cut).astype(float))
            if 2 <= observed.event.sum() <= len(benefit) - 2:
                break
        noise = skewed(rng, (len(benefit), WIDTH))
        # Signatures and genes share an immune programme, apart from any link to the outcome.
        noise[:, SIGNATURES:] = 0.8 * noise[:, SIGNATURES:] + 0.6 * skewed(rng, (len(noise), 1))
        link = np.r_[self.tmb, self.marker, np.full(WIDTH - 2, self.others)]
        return link * benefit[:, None] + np.sqrt(1 - link**2) * noise, observed


def ridge(x, y):
    x = x - x.mean(axis=0)
    return np.linalg.solve(x.T @ x + 0.5 * len(x) * np.eye(x.shape[1]), x.T @ y)


def top_three(x, y):
    shift = (y - y.mean()) @ x / len(x)
    return shift * (np.abs(shift) >= np.sort(np.abs(shift))[-3])


FIXED = {
    "tmb": lambda x: x[:, TMB],
    "marker": lambda x: x[:, MARKER],
    "three-levels": lambda x: np.digitize(x[:, MARKER], [-0.6, 0.4]).astype(float),
    "mutation": lambda x: (x[:, MARKER] > 1).astype(float),
    "mostly-zero": lambda x: np.maximum(x[:, MARKER] - 0.2, 0),
    "weak-marker": lambda x: np.digitize(x[:, FIELDS.start], [-0.6, 0.4]).astype(float),
    **{f"signature-{k}": lambda x, k=k: x[:, SIGNATURES + k] for k in range(10)},
}
LEARNED = {
    "all-genes": (ridge, np.r_[EXPRESSION]),
    "top-three": (top_three, np.r_[EXPRESSION]),
    "fields": (ridge, np.r_[FIELDS]),
    "tmb-and-fields": (ridge, np.r_[TMB, FIELDS]),
    "ridge-half": (ridge, np.r_[EXPRESSION][::2]),
    "ridge-other-half": (ridge, np.r_[EXPRESSION][1::2]),
    "learned-marker": (ridge, np.r_[MARKER, FIELDS]),
    "tmb-and-marker": (ridge, np.r_[TMB, MARKER]),
}
EIGHT = (
    "tmb",
    "marker",
    "three-levels",
    "mutation",
    "mostly-zero",
    "all-genes",
    "top-three",
    "fields",
)
# As many as the default set ranks on IMvigor210.
DEFAULT_RIVALS = (*list(FIXED)[6:], *list(LEARNED)[:6])


def fit(name, x, observed):
    """A function from inputs to scores, which for a learner are probabilities."""
    if name in FIXED:
        return FIXED[name]
    learner, columns = LEARNED[name]
    weights, centre = learner(x[:, columns], observed.event), x[:, columns].mean(axis=0)
    rate = observed.event.mean()
    slope = weights / (rate * (1 - rate))
    return lambda new: expit(np.log(rate / (1 - rate)) + (new[:, columns] - centre) @ slope)


def cut_off(name, score, observed):
    if observed.time is not None:
        return np.median(score)
    return youden_threshold(score, observed.event) if name in FIXED else observed.event.mean()


@cache
def spec(name):
    return replace(get("tmb" if name in FIXED else "ridge"), name=name)


@cache
def ids(n):
    names = np.array([f"{number:04d}" for number in range(n)])
    return pd.Index(names), names


def as_scored(name, external, observed, score, call, fold):
    endpoint = "response" if observed.time is None else "os"
    return Scored(spec(name), external, endpoint, *ids(fold.shape[1]), observed, score, call, fold)


def cross_validated(names, x, observed, rng, *, calls=False):
    n_folds = int(min(FOLDS, observed.event.sum()))
    seeds, everyone = rng.integers(2**31, size=REPEATS), np.arange(len(x))
    fold = np.array([assign_folds(observed.event, everyone, n_folds, seed) for seed in seeds])
    splits = [(r, fold[r] == k) for r in range(REPEATS) for k in range(n_folds)]
    training = [(x[~held], observed[~held]) for _, held in splits]
    found = []
    for name in names:
        score, call = np.full((2, *fold.shape), np.nan)
        if name in FIXED and not calls:
            score[:] = FIXED[name](x)
        else:
            for (repeat, held), (known, outcomes) in zip(splits, training, strict=True):
                scores = fit(name, known, outcomes)(x)
                score[repeat, held] = scores[held]
                if calls:
                    call[repeat, held] = scores[held] > cut_off(name, scores[~held], outcomes)
        found.append(as_scored(name, False, observed, score, call, fold))
    return found


def validated(names, train, test):
    found = []
    for name in names:
        model = fit(name, *train)
        score = model(test[0])[None]
        call = (score > cut_off(name, model(train[0]), train[1])).astype(float)
        found.append(as_scored(name, True, test[1], score, call, np.zeros(score.shape, int)))
    return found


@cache
def truth(world, name, every_metric=False):
    """The mean performance, on new patients, of fits to training sets of the folds' size."""
    rng, found = np.random.default_rng(1), []
    for _ in range(TRUTH_FITS):
        x, observed = world.draw(rng)
        kept = assign_folds(observed.event, range(len(x)), int(min(FOLDS, observed.event.sum())), 0)
        train = x[kept > 0], observed[kept > 0]
        (scored,) = validated([name], train, world.draw(rng, NEW_PATIENTS))
        if every_metric:
            found.append({metric: each and each[0] for metric, each in scored.metrics().items()})
        else:
            found.append(scored.primary.value)
    if not every_metric:
        return np.mean(found)
    table = pd.DataFrame(found, dtype=float)
    if world.survival:
        return dict(table.mean()) | {"hazard_ratio": np.exp(np.log(table["hazard_ratio"]).mean())}
    return dict(table.mean())


def any_verdicts(methods, n_subgroups=1):
    """Whether there is a verdict on any pair, on any pair with TMB, and against chance."""
    pairs = verdicts.paired_differences(methods, n_subgroups)
    with_tmb = (pairs["method_a"] == "tmb").to_numpy()
    shown = pairs["distinguishable"].to_numpy(dtype=bool)
    chance = (
        ranking(methods, n_subgroups)
        .query("method != 'tmb'")["verdict"]
        .isin(["better", "worse"])
        .any()
    )
    return {
        "Any pair": shown[~with_tmb].any(),
        "Any pair with TMB": shown[with_tmb].any(),
        "Any against chance": chance,
    }


# Each part yields a row's name and one cohort's result. After a `|` comes the name of one of
# several cases, of which the table shows the worst.


def false_verdicts(size, rng):
    """Eight methods on pure noise."""
    response, survival = (
        cross_validated(EIGHT, *World(size, survival).draw(rng, exact=True), rng)
        for survival in (False, True)
    )
    yield from any_verdicts(response).items()
    elsewhere = validated(EIGHT, World(SIZES[3]).draw(rng), World(size).draw(rng, exact=True))
    for kind, methods in (("Survival", survival), ("A validation cohort", elsewhere)):
        yield from (
            (f"{kind}: the worst of those|{k}", v) for k, v in any_verdicts(methods).items()
        )
    group = rng.integers(2, size=size[1])
    one, other = (any_verdicts([each.only(group == g) for each in response], 2) for g in (0, 1))
    yield from ((f"Two subgroups: the worst of those|{k}", one[k] or other[k]) for k in one)


def false_wins(size, rng):
    """Rivals that are exactly as good as TMB, which is the hardest case for that test."""
    equal = World(size, tmb=0.46, marker=0.46, others=0.46)
    one = against_tmb(equal, ["marker"], rng).get("marker")
    yield "One score against an equal TMB, either way", one in ("better", "worse")
    wins = against_tmb(equal, DEFAULT_RIVALS[:10], rng) == "better"
    yield "Any win of several over an equal TMB|fixed", wins.any()
    # Without signal in the marker, this learner is TMB with a little noise.
    wins = against_tmb(World(size, tmb=0.46), ("tmb-and-marker", "tmb-and-fields"), rng) == "better"
    yield "Any win of several over an equal TMB|learned", wins.any()


def added(cohorts):
    """Each method's verdict. A cohort is its methods, and the baseline of those who have it."""
    tested = []
    for position in range(len(cohorts[0][0])):
        known = [(with_fields(methods[position], fields), fields) for methods, fields in cohorts]
        strata = [each for each in (stratum(*pair) for pair in known) if not each.obstacle]
        if strata:
            tested.append(Tested(known[0][0], Ratio.fit(strata, known[0][0].inflation)))
    return ratio_table(tested).set_index("method")["verdict"]


def with_gaps(fields, share, rng):
    return pd.DataFrame(fields, ids(len(fields))[0])[rng.random(len(fields)) >= share]


def false_added_value(size, rng):
    """Only TMB matters. The marker is a noisy copy of it, and would stand in for its gaps."""
    for survival, endpoint in ((False, "response"), (True, "survival")):
        x, observed = World(size, survival, tmb=0.46).draw(rng, exact=True)
        x[:, MARKER] = 0.8 * x[:, TMB] + 0.6 * x[:, MARKER]
        fields = with_gaps(x[:, np.r_[TMB, FIELDS][: max(size[0] // 4, 1)]], WITHOUT_TMB, rng)
        methods = cross_validated(
            ("marker", "signature-0", "all-genes", "tmb-and-marker"), x, observed, rng
        )
        shown = {
            "four scores": added([(methods, fields)]),
            "a copy of TMB": added([(methods[:1], fields)]),
        }
        for kind, found in shown.items():
            yield f"Added value for {endpoint}, {kind}", found.isin([ADDS, REVERSED]).any()


def coverage(size, rng):
    kinds = {
        "marker": "a near-perfect score",
        "three-levels": "ties",
        "mutation": "ties",
        "mostly-zero": "ties",
    }
    for survival in (False, True):
        world = World(size, survival, tmb=0.46, marker=0.9, others=0.25)
        methods = cross_validated(EIGHT, *world.draw(rng), rng)
        for each in filter(lambda each: each.primary, methods):
            name = each.spec.name
            _, low, high = each.primary.interval(each.patients, each.inflation)
            kind = kinds.get(name, "learned" if name in LEARNED else "fixed")
            row = "C-index" if survival else f"ROC-AUC, {kind}"
            yield f"{row}|{name}", low <= truth(world, name) <= high
        for pair in verdicts.paired_differences(methods).itertuples():
            gap = truth(world, pair.method_a) - truth(world, pair.method_b)
            held = pair.unadjusted_low <= gap <= pair.unadjusted_high
            yield f"A pair's difference|{survival} {pair.method_b}", held
    world = replace(world, survival=False)
    for each in validated(EIGHT[:5], world.draw(rng), world.draw(rng)):
        _, low, high = each.primary.interval(each.patients)
        name = each.spec.name
        yield f"ROC-AUC, a validation cohort|{name}", low <= truth(world, name) <= high


def other_metrics(size, rng):
    rows = {
        "pr_auc": "PR-AUC",
        **dict.fromkeys(("mcc", "f1", "sensitivity", "specificity"), "MCC, F1, and the two rates"),
        **dict.fromkeys(("brier", "calibration_slope"), "Brier score, calibration slope"),
        **dict.fromkeys(("hazard_ratio", "time_auc_24m"), "Hazard ratio, AUC at 24 months"),
    }
    for survival in (False, True):
        world = World(size, survival, tmb=0.46, others=0.25)
        for each in cross_validated(("tmb", "all-genes"), *world.draw(rng), rng, calls=True):
            expected = truth(world, each.spec.name, True)
            for metric, limits in each.metrics().items():
                if limits and metric in rows:
                    held = limits[1] <= expected[metric] <= limits[2]
                    yield f"{rows[metric]}|{metric} {each.spec.name}", held


def top_method(size, rng):
    """Nineteen methods that are about equally good, which is when picking misleads most."""
    world = World(size, tmb=0.25, marker=0.25, others=0.15)
    names = ("tmb", "marker", "three-levels", *DEFAULT_RIVALS)
    top = ranking(cross_validated(names, *world.draw(rng), rng)).iloc[0]
    real = truth(world, top["method"])
    yield "The top of 19, corrected", top["corrected_low"] <= real <= top["corrected_high"]
    yield UNCORRECTED, top["corrected_low"] + top["optimism"] <= real <= top["corrected_high"]
    yield f"{BIAS}, uncorrected", top["estimate"] - real
    yield f"{BIAS}, corrected", top["corrected"] - real


@cache
def with_auc(name, auc):
    """The link with the benefit that gives a fixed score this ROC-AUC."""
    links = np.linspace(0, 0.9, 10)
    worlds = (World((23, 100), tmb=link, marker=link) for link in links)
    return float(np.interp(auc, [truth(world, name) for world in worlds], links))


@cache
def with_gain(size, name, gain):
    """The world in which this method's ROC-AUC is `gain` above TMB's, which is about 0.73."""
    world, links = World(size, tmb=with_auc("tmb", 0.73), others=0.15), np.linspace(0, 0.9, 10)
    found = [truth(replace(world, marker=link), name) for link in links]
    return replace(world, marker=np.interp(truth(world, "tmb") + gain, found, links))


def against_tmb(world, names, rng, built_in=(), without_tmb=WITHOUT_TMB):
    """By method, its verdict against TMB. `built_in` rivals run under built-in names."""
    drawn = world.draw(rng, exact=True)
    tmb, *rivals = cross_validated(("tmb", *names, *built_in), *drawn, rng)
    free = (name for name in registry() if name not in (*verdicts.BENCHMARKS, *names))
    for at in range(len(names), len(rivals)):
        rivals[at] = replace(rivals[at], spec=replace(rivals[at].spec, name=next(free)))
    tmb = tmb.only(rng.random(world.size[1]) >= without_tmb)
    table = verdicts.difference_table(verdicts.gaps([(each, tmb) for each in rivals]))
    return table.set_index("method_a")["verdict"]


def power(size, rng):
    rows = {
        "marker": "your fixed score",
        "tmb-and-marker": "your learner that uses TMB",
        "learned-marker": "your learner that does not",
    }
    for name, row in rows.items():
        verdicts = against_tmb(with_gain(size, name, 0.12), [name], rng)
        yield f"0.12 over TMB, by {row}", verdicts.get(name) == "better"
    verdicts = against_tmb(with_gain(size, "marker", 0.12), ["marker", *DEFAULT_RIVALS[:10]], rng)
    yield "0.12 over TMB, by one of your 11 scores", verdicts.get("marker") == "better"


# The parts below take a number of cohorts. One alone has 88 patients, and several have 50 to 100.


def cohort_sizes(count, rng):
    patients = [88] if count == 1 else rng.integers(50, 101, count)
    return [(round(RESPONSE_RATE * n), int(n)) for n in patients]


def as_source(label, methods):
    samples = pd.Index(sorted({sample for each in methods for sample in each.samples}))
    return pooling.Source(label, (label + samples).to_series(samples)).scored_by(methods)


def pooled(worlds, rng):
    """The marker's row for ROC-AUC, and that for its difference from TMB."""
    cohorts = []
    for world in worlds:
        tmb, marker = cross_validated(EIGHT[:2], *world.draw(rng), rng)
        cohorts.append([marker, tmb.only(rng.random(len(tmb.samples)) >= WITHOUT_TMB_IN_A_POOL)])
    if len(cohorts) == 1:
        tables = ranking(cohorts[0][:1]), verdicts.paired_differences(cohorts[0])
        return [table.iloc[0] for table in tables]
    sources = [as_source(f"{number} ", methods) for number, methods in enumerate(cohorts)]
    tables = islice(pooling.Pool(sources).tables(), 2)
    return [total.set_index("method").loc["marker"] for total, _ in tables]


def pooled_added_value(count, odds_ratio, correlation, rng):
    """The verdict on a skewed score. Cohorts differ in response rate and in the worth of TMB."""
    cohorts = []
    for _, n in cohort_sizes(count, rng):
        tmb, own = rng.normal(size=(2, n))
        score = correlation * tmb + np.sqrt(1 - correlation**2) * own
        log_odds = rng.normal(-1.45, 0.3) + rng.normal(0.7, 0.2) * tmb + np.log(odds_ratio) * score
        observed = Outcome((rng.random(n) < expit(log_odds)).astype(float))
        scores, folds = np.exp(score)[None], np.zeros((1, n), int)
        scored = as_scored("marker", False, observed, scores, scores * np.nan, folds)
        scored = replace(scored, groups=np.char.add(f"{len(cohorts)} ", scored.patients))
        fields = np.log2(2 ** (3 + 1.2 * tmb) + 1)
        cohorts.append(([scored], with_gaps(fields, WITHOUT_TMB_IN_A_POOL, rng)))
    return added(cohorts).get("marker")


def false_pooled_verdicts(count, rng):
    sizes, link = cohort_sizes(count, rng), with_auc("tmb", 0.73)
    noise, _ = pooled([World(size, tmb=link) for size in sizes], rng)
    yield "Noise against chance, either way", noise["verdict"] in ("better", "worse")
    _, equal = pooled([World(size, tmb=link, marker=link) for size in sizes], rng)
    yield "Against an equal TMB, either way", equal["verdict"] in ("better", "worse")
    yield "Added value of a copy of TMB", pooled_added_value(count, 1, 0.8, rng) in (ADDS, REVERSED)


def false_with_a_long_baseline(count, rng):
    """Six fields in small cohorts. Only the first matters, and the score is a noisy copy of it."""
    for endpoint, patients in (("response", 80), ("survival", 35)):
        strata = []
        while len(strata) < count:
            fields = np.c_[rng.normal(size=(patients, 3)), rng.random((patients, 3)) < 0.4]
            if endpoint == "response":
                observed = Outcome(1.0 * (rng.random(patients) < expit(0.7 * fields[:, 0] - 1.2)))
            else:
                death, end = rng.exponential([np.exp(0.4 * fields[:, 0]), np.full(patients, 2)])
                observed = Outcome(1.0 * (death < end), np.minimum(death, end))
            names = np.char.add(f"{len(strata)} ", np.arange(patients).astype(str))
            drawn = Stratum.of(fields[:, 0] + skewed(rng, patients), fields, observed, names)
            if not drawn.obstacle:
                strata.append(drawn)
        shown = Ratio.fit(strata).p_value < SIGNIFICANCE
        yield f"Added value given six fields, {endpoint} in cohorts of {patients}", shown


def pooled_coverage(count, rng):
    """A gain of 0.05 on average. In each cohort it is the same, or has an SD of 0.05."""
    sizes, link = cohort_sizes(count, rng), with_auc("tmb", 0.68)
    steps = [with_auc("marker", auc) for auc in (0.53, 0.63, 0.73, 0.83, 0.93)]
    for spread, case in ((0, "alike"), (0.05, "that differ")):
        links = np.interp(rng.normal(0.73, spread, count), np.linspace(0.53, 0.93, 5), steps)
        worlds = [World(size, tmb=link, marker=own) for size, own in zip(sizes, links, strict=True)]
        for row, real in zip(pooled(worlds, rng), (0.73, 0.05), strict=True):
            yield f"Stratified, cohorts {case}|{real}", row["low"] <= real <= row["high"]
            if spread and count >= pooling.LEAST_FOR_RANDOM_EFFECTS:
                held = row["random_low"] <= real <= row["random_high"]
                yield f"Random effects, cohorts {case}|{real}", held


def pooled_power(count, rng):
    for auc in (0.62, 0.73):
        links = {"tmb": with_auc("tmb", auc), "marker": with_auc("marker", round(auc + 0.12, 2))}
        worlds = [World(size, **links, others=0.15) for size in cohort_sizes(count, rng)]
        if count == 1:
            beside = against_tmb(
                worlds[0], ["marker"], rng, DEFAULT_RIVALS[:10], WITHOUT_TMB_IN_A_POOL
            )
            verdict = beside["marker"]
        else:
            verdict = pooled(worlds, rng)[1]["verdict"]
        yield f"0.12 over a TMB of {auc}", verdict == "better"
    yield "Added value at an odds ratio of 2", pooled_added_value(count, 2, 0.2, rng) == ADDS


ONE_COHORT = {
    "False verdicts": (false_verdicts, false_wins, false_added_value),
    "Coverage": (coverage, other_metrics, top_method),
    "Power": (power,),
}
SEVERAL_COHORTS = {
    "False verdicts": (false_pooled_verdicts, false_with_a_long_baseline),
    "Coverage": (pooled_coverage,),
    "Power": (pooled_power,),
}
# These are shown for what they lack, and promise nothing.
_UNPROMISED = (BIAS, UNCORRECTED, "Stratified, cohorts that differ")


def measure(draws, task):
    """One part's rates at one size, each case by itself."""
    part, size = task
    rng = np.random.default_rng([SEED, *np.ravel(size), *part.__name__.encode()])
    found = defaultdict(list)
    for _ in range(draws):
        for row, value in part(size, rng):
            found[row].append(value)
    return pd.Series({row: np.mean(values) for row, values in found.items()})


def print_table(corner, columns, sections, draws, jobs):
    """Return whether a rate misses its promise by three standard errors of the simulation."""
    tasks = [(part, size) for parts in sections.values() for part in parts for size in columns]
    rates = run_tasks(measure, draws, tasks, jobs=jobs, progress="Simulating")
    found, failed = dict(zip(tasks, rates, strict=True)), False
    slack = 3 * np.sqrt(0.05 * 0.95 / draws)
    print(f"\n| {corner} |", " | ".join(columns.values()), "|")
    print("|---" * (len(columns) + 1) + "|")
    for section, parts in sections.items():
        print(f"| **{section}** |" + " |" * len(columns))
        cases = pd.concat(
            pd.DataFrame({size: found[part, size] for size in columns}) for part in parts
        )
        cases = cases.groupby(lambda name: name.partition("|")[0], sort=False)
        for row, values in (cases.min() if section == "Coverage" else cases.max()).iterrows():
            style = "{:+.3f}" if row.startswith(BIAS) else "{:.1%}"
            print(f"| {row} |", " | ".join(values.map(style.format, "ignore").fillna("")), "|")
            if section == "False verdicts":
                failed |= values.max() > SIGNIFICANCE + slack
            elif section == "Coverage" and not row.startswith(_UNPROMISED):
                failed |= values.min() < 0.93 - slack
    return failed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--draws", type=int, default=400, help="for each cell of one cohort")
    parser.add_argument("--pools", type=int, default=1000, help="for each cell of several cohorts")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    tables = (
        ("Cohorts", {n: str(n) for n in COHORT_COUNTS}, SEVERAL_COHORTS, options.pools),
        (
            "Responders of patients",
            {s: "{} of {}".format(*s) for s in SIZES},
            ONE_COHORT,
            options.draws,
        ),
    )
    failed = [print_table(*table, options.jobs) for table in tables if table[-1]]
    sys.exit(int(any(failed)))


if __name__ == "__main__":
    main()

"""False verdicts, coverage and power of `compare` and `added_value`, by simulation.

Scores are made here, by fixed formulas and by learners with a closed form, and are judged by the
product's own code. A patient has a latent benefit: the highest respond, or have their event
soonest, so the number of responders is random, from 2 upward. The truth is the expected
performance at the training size, on new patients.
"""

import argparse
import sys
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from uc_bridge.cohort import Outcome
from uc_bridge.evaluate import differences, pooling
from uc_bridge.evaluate.adjusted import adjusted_ratio
from uc_bridge.evaluate.scored import Scored
from uc_bridge.evaluate.standings import ranking
from uc_bridge.models import get
from uc_bridge.runtime.executor import run_tasks
from uc_bridge.stats.folds import assign_folds
from uc_bridge.stats.multiplicity import SIGNIFICANCE, holm
from uc_bridge.stats.thresholds import youden_threshold

SIZES = ((2, 20), (5, 25), (7, 21), (16, 88), (68, 298))
FOLDS = REPEATS = 5
GENES, NEW_PATIENTS, TRUTH_FITS = 30, 1000, 200
# Each method's columns of the inputs; a fixed score has one, and a learner a slice.
TMB, MARKER, FIELDS, SIGNATURES, EXPRESSION = 0, 1, slice(2, 7), 7, slice(17, 17 + GENES)
WIDTH = EXPRESSION.stop
UNCORRECTED, BIAS = "The top of 19, uncorrected", "Its bias in ROC-AUC"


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
        noise = rng.normal(size=(len(benefit), WIDTH))
        # Signatures and genes share an immune programme, apart from any link to the outcome.
        noise[:, SIGNATURES:] = 0.7 * noise[:, SIGNATURES:] + 0.714 * rng.normal(
            size=(len(noise), 1)
        )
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
    "weak-marker": lambda x: np.digitize(x[:, FIELDS.start], [-0.6, 0.4]).astype(float),
    **{f"signature-{k}": lambda x, k=k: x[:, SIGNATURES + k] for k in range(10)},
}
LEARNED = {
    "ridge": (ridge, np.r_[EXPRESSION]),
    "top-three": (top_three, np.r_[EXPRESSION]),
    "clinical": (ridge, np.r_[FIELDS]),
    "tmb-clinical": (ridge, np.r_[TMB, FIELDS]),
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
    "signature-0",
    "ridge",
    "top-three",
    "clinical",
)
# As many as the default set ranks on IMvigor210.
DEFAULT_RIVALS = (*list(FIXED)[5:], *list(LEARNED)[:6])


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


def verdicts(methods, looks=1):
    """Whether there is a verdict on any pair, on any pair with TMB, and against chance."""
    pairs = differences.paired_differences(methods, looks)
    with_tmb = (pairs["method_a"] == "tmb").to_numpy()
    shown = pairs["distinguishable"].to_numpy(dtype=bool)
    chance = ranking(methods, looks)["verdict"].isin(["better", "worse"]).any()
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
    yield from verdicts(response).items()
    elsewhere = validated(EIGHT, World(SIZES[3]).draw(rng), World(size).draw(rng, exact=True))
    for kind, methods in (("Survival", survival), ("A validation cohort", elsewhere)):
        yield from ((f"{kind}: the worst of those|{k}", v) for k, v in verdicts(methods).items())
    group = rng.integers(2, size=size[1])
    one, other = (verdicts([each.only(group == g) for each in response], 2) for g in (0, 1))
    yield from ((f"Two subgroups: the worst of those|{k}", one[k] or other[k]) for k in one)


def false_wins(size, rng):
    """Rivals that are exactly as good as TMB, which is the hardest case for that test."""
    equal = World(size, tmb=0.46, marker=0.46, others=0.46)
    yield "A win over an equal TMB|fixed", against_tmb(equal, DEFAULT_RIVALS[:10], rng).any()
    # Without signal in the marker, this learner is TMB with a little noise.
    wins = against_tmb(World(size, tmb=0.46), ("tmb-and-marker", "tmb-clinical"), rng)
    yield "A win over an equal TMB|learned", wins.any()


def added(size, rng, world):
    """For each method but TMB, whether it is said to add to a baseline that the size affords."""
    x, observed = world.draw(rng, exact=True)
    fields = x[:, np.r_[TMB, FIELDS][: max(size[0] // 3, 1)]]
    methods = cross_validated(
        ("marker", "signature-0", "ridge", "tmb-and-marker"), x, observed, rng
    )
    p_values = np.array([adjusted_ratio(each, fields).p_value for each in methods])
    return holm(np.nan_to_num(p_values, nan=1)) < SIGNIFICANCE


def false_added_value(size, rng):
    for survival, endpoint in ((False, "response"), (True, "survival")):
        yield f"Added value, {endpoint}", added(size, rng, World(size, survival, tmb=0.46)).any()


def coverage(size, rng):
    kinds = {"marker": "a near-perfect score", "three-levels": "ties", "mutation": "ties"}
    for survival in (False, True):
        world = World(size, survival, tmb=0.46, marker=0.9, others=0.25)
        methods = cross_validated(EIGHT, *world.draw(rng), rng)
        for each in filter(lambda each: each.primary, methods):
            name = each.spec.name
            _, low, high = each.primary.interval(each.patients, each.inflation)
            kind = kinds.get(name, "learned" if name in LEARNED else "fixed")
            row = "C-index" if survival else f"ROC-AUC, {kind}"
            yield f"{row}|{name}", low <= truth(world, name) <= high
        for pair in differences.paired_differences(methods).itertuples():
            gap = truth(world, pair.method_a) - truth(world, pair.method_b)
            yield f"A pair's difference|{survival} {pair.method_b}", pair.low <= gap <= pair.high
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
        for each in cross_validated(("tmb", "ridge"), *world.draw(rng), rng, calls=True):
            expected = truth(world, each.spec.name, True)
            for metric, limits in each.metrics().items():
                if limits and metric in rows:
                    held = limits[1] <= expected[metric] <= limits[2]
                    yield f"{rows[metric]}|{metric} {each.spec.name}", held


def pooled(size, rng):
    """Three cohorts, between which the marker's worth differs."""
    base = World(size, tmb=0.46, marker=0.5)
    worlds = [replace(base, marker=np.clip(rng.normal(0.5, 0.2), 0.05, 0.95)) for _ in range(3)]
    train = base.draw(rng)
    cohorts = {k: validated(EIGHT[:2], train, each.draw(rng)) for k, each in enumerate(worlds)}
    auc = truth(base, "marker")
    expected = {"roc_auc": auc, "roc_auc_minus_tmb": auc - truth(base, "tmb")}
    for row in pooling.pool(pooling.contributions(cohorts)).itertuples():
        if row.method == "marker":
            held = row.low <= expected[row.metric] <= row.high
            yield f"Pooled over three cohorts|{row.metric}", held


def top_method(size, rng):
    """Nineteen methods that are about equally good, which is when picking misleads most."""
    world = World(size, tmb=0.25, marker=0.25, others=0.15)
    names = ("tmb", "marker", "three-levels", *DEFAULT_RIVALS)
    top = ranking(cross_validated(names, *world.draw(rng), rng)).iloc[0]
    real = truth(world, top["method"])
    yield "The top of 19, corrected", top["corrected_low"] <= real <= top["corrected_high"]
    yield UNCORRECTED, top["low"] <= real <= top["high"]
    yield f"{BIAS}, uncorrected", top["estimate"] - real
    yield f"{BIAS}, corrected", top["corrected"] - real


@cache
def with_gain(size, name, gain):
    """The world in which this method's ROC-AUC is `gain` above TMB's, which is about 0.73."""
    world, links = World(size, tmb=0.46, others=0.15), np.linspace(0, 0.9, 10)
    found = [truth(replace(world, marker=link), name) for link in links]
    return replace(world, marker=np.interp(truth(world, "tmb") + gain, found, links))


def against_tmb(world, names, rng):
    """By method, whether it is said to beat TMB. As in IMvigor210, 234 of 298 have a TMB."""
    tmb, *rivals = cross_validated(("tmb", *names), *world.draw(rng, exact=True), rng)
    tmb = tmb.only(rng.permutation(world.size[1]) < world.size[1] * 234 / 298)
    table = differences.difference_table(differences.gaps([(each, tmb) for each in rivals]))
    return table.set_index("method_a")["verdict"] == "better"


def power(size, rng):
    rows = {
        "marker": "a fixed score",
        "tmb-and-marker": "a learner that uses TMB",
        "learned-marker": "a learner that does not",
    }
    for name, row in rows.items():
        wins = against_tmb(with_gain(size, name, 0.12), (name, "weak-marker", *DEFAULT_RIVALS), rng)
        yield f"0.12 over TMB, by {row}", wins.get(name, False)
    world = World(size, tmb=0.46, marker=0.33)
    yield "Added value, at an odds ratio near 2", added(size, rng, world)[0]


SECTIONS = {
    "False verdicts": (false_verdicts, false_wins, false_added_value),
    "Coverage": (coverage, other_metrics, pooled, top_method),
    "Power": (power,),
}


def measure(cohorts, task):
    """One part's rates at one size, each case by itself."""
    part, size = task
    rng, found = np.random.default_rng([*size, *part.__name__.encode()]), defaultdict(list)
    for _ in range(cohorts):
        for row, value in part(size, rng):
            found[row].append(value)
    return pd.Series({row: np.mean(values) for row, values in found.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=400, help="for each cell")
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    tasks = [(part, size) for parts in SECTIONS.values() for part in parts for size in SIZES]
    rates = run_tasks(measure, options.cohorts, tasks, jobs=options.jobs, progress="Simulating")
    found, failed = dict(zip(tasks, rates, strict=True)), False
    # A rate fails if it misses its promise by more than three standard errors of the simulation.
    slack = 3 * np.sqrt(0.05 * 0.95 / options.cohorts)
    print("| Responders of patients |", " | ".join(f"{m} of {n}" for m, n in SIZES), "|")
    print("|---" * (len(SIZES) + 1) + "|")
    for section, parts in SECTIONS.items():
        print(f"| **{section}** |" + " |" * len(SIZES))
        cases = pd.concat(
            pd.DataFrame({size: found[part, size] for size in SIZES}) for part in parts
        )
        cases = cases.groupby(lambda name: name.partition("|")[0], sort=False)
        for row, values in (cases.min() if section == "Coverage" else cases.max()).iterrows():
            style = "{:+.3f}" if row.startswith(BIAS) else "{:.1%}"
            print(f"| {row} |", " | ".join(map(style.format, values)), "|")
            if section == "False verdicts":
                failed |= values.max() > SIGNIFICANCE + slack
            elif section == "Coverage" and not row.startswith((BIAS, UNCORRECTED)):
                failed |= values.min() < 0.93 - slack
    sys.exit(int(failed))


if __name__ == "__main__":
    main()

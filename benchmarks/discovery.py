"""`discover` on planted data: its defaults, the genes that it recovers, false claims, and speed.

`defaults` is the study by which glmnet's alpha was chosen, before any real outcome was looked at.
Whoever changes a default after seeing real results must say so in docs/discover.md.
"""

import argparse
import time
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData
from measuring import usage
from scipy.special import expit
from scipy.stats import binomtest
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import uc_bridge as ucb
from uc_bridge.cohort import Info, Outcome, set_info
from uc_bridge.evaluate.added_value import ADDS, Tested, ratio_table, stratum
from uc_bridge.evaluate.metrics import Scored
from uc_bridge.evaluate.verdicts import ranking
from uc_bridge.models.discovery import MIXING, choose_weights
from uc_bridge.pp.scales import standardise
from uc_bridge.stats.folds import INNER_FOLDS, assign_folds
from uc_bridge.stats.ratios import Ratio

GENES, TRUE, FOLDS = 2000, 10, 5
SIGNS = np.resize([1.0, -1.0], TRUE)
DESIGNS = {
    "independent": "each gene changes the log odds by 1 per SD",
    "weak": "each by 0.6",
    "shifted": "each gene is 0.7 SD higher or lower in responders",
    "programme": "the ten follow one hidden programme, which changes the log odds by 1.2",
    "survival": "each changes the log hazard by 0.5",
}


def expression(rng, patients, genes):
    """Z-scores. A quarter of the genes, none of the first ten, move together in groups of 50."""
    z = rng.normal(size=(patients, genes))
    for first in range(100, genes - 50, 200):
        z[:, first : first + 50] += rng.normal(size=(patients, 1))
        z[:, first : first + 50] /= np.sqrt(2)
    return z


def survival(rng, log_hazard):
    death, last_seen = rng.exponential(np.exp(-log_hazard)), rng.uniform(0.5, 3, len(log_hazard))
    return Outcome((death <= last_seen).astype(float), np.minimum(death, last_seen))


def planted(rng, design, patients):
    z = expression(rng, patients, GENES)
    if design == "survival":
        return z, survival(rng, z[:, :TRUE] @ SIGNS / 2)
    if design == "shifted":
        responder = rng.random(patients) < 0.25
        z[:, :TRUE] += np.outer(responder, 0.7 * SIGNS)
        return z, Outcome(responder.astype(float))
    if design == "programme":
        hidden = rng.normal(size=patients)
        z[:, :TRUE] = (z[:, :TRUE] + hidden[:, None]) / np.sqrt(2)
        log_odds = 1.2 * hidden - 1.3
    else:
        log_odds = z[:, :TRUE] @ SIGNS * (1 if design == "independent" else 0.6) - 1.5
    return z, Outcome((rng.random(patients) < expit(log_odds)).astype(float))


def search(z, observed, seed, **options):
    folds = assign_folds(observed.event, np.arange(len(z)), INNER_FOLDS, seed)
    return choose_weights(standardise(z), observed, folds, **options)


def recovery(draws, mixings=(MIXING,), sizes=(200,)):
    """The true genes that the default keeps, and how well it then scores new patients."""
    rows = []
    for design in DESIGNS:
        new_z, new = planted(np.random.default_rng(0), design, 1500)
        for patients in sizes:
            for draw in range(draws):
                z, observed = planted(np.random.default_rng([1, draw]), design, patients)
                for mixing in mixings:
                    weights = search(z, observed, draw, mixing=mixing)
                    auc = roc_auc_score(new.event, new_z @ weights) if new.time is None else np.nan
                    true, kept = np.count_nonzero(weights[:TRUE]), np.count_nonzero(weights)
                    rows.append((design, patients, mixing, true, kept, true > TRUE / 2, auc))
    keys = ["design", "patients", "alpha"]
    table = pd.DataFrame(rows, columns=[*keys, "true genes", "genes", "most found", "new AUC"])
    print(table.groupby(keys, sort=False).mean().round(3).to_string())


def defaults(draws):
    recovery(draws, (1.0, 0.5, 0.2), (200, 70))


def claims_success(z, observed, baseline, seed):
    """One round of the cross-validation, judged by the code that judges `discover`."""
    names = np.arange(len(z)).astype(str)
    fold, score = assign_folds(observed.event, names, FOLDS, seed), np.empty(len(z))
    for test in (fold == number for number in range(FOLDS)):
        known = None if baseline is None else standardise(baseline[~test])
        weights = search(z[~test], observed[~test], seed, baseline=known)
        score[test] = standardise(z[test], z[~test]) @ weights
    endpoint = "response" if observed.time is None else "os"
    spec = replace(ucb.models.get("discover"), name="discovered")
    cells = score[None], np.full((1, len(z)), np.nan), fold[None]
    scored = Scored(spec, False, endpoint, pd.Index(names), names, observed, *cells)
    if baseline is None:
        return ranking([scored])["verdict"].item() == "better"
    ratio = Ratio.fit([stratum(scored, pd.DataFrame(baseline, names))], scored.inflation)
    return ratio_table([Tested(scored, ratio)])["verdict"].item() == ADDS


def shuffled(draws):
    """How often it says that something was found, where the genes tell nothing.

    One round of folds is the harder case: more rounds average the luck of the folds away, and get
    an interval of nearly the same width.
    """
    cases = {
        "response, 40 patients": (40, "response"),
        "response, 200 patients": (200, "response"),
        "survival, 100 patients": (100, "survival"),
        "adds to TMB, which 20 genes follow; 150 patients": (150, "baseline"),
    }
    total = 0
    for label, (patients, kind) in cases.items():
        claims = 0
        for draw in range(draws):
            rng = np.random.default_rng([2, patients, draw])
            z, baseline = expression(rng, patients, 500), None
            observed = Outcome(rng.permutation(np.arange(patients) < patients / 4).astype(float))
            if kind == "survival":
                observed = survival(rng, np.zeros(patients))
            elif kind == "baseline":
                baseline = rng.normal(observed.event)[:, None]
                z[:, :20] += baseline
            claims += claims_success(z, observed, baseline, draw)
        total += claims
        print(f"{label}: {claims} of {draws}", flush=True)
    interval = binomtest(total, draws * len(cases)).proportion_ci()
    print(f"In all: {total / draws / len(cases):.1%} ({interval.low:.1%} to {interval.high:.1%})")


def speed(draws):
    """The whole call, with R's start, the controls and the tables, against the searches alone.

    scikit-learn gets warm starts, 15 penalties that end at about 20 genes, and the same five inner
    folds. It is slow, so `draws` of its 25 outer fits are timed, and that is scaled up.
    """
    z, observed = planted(np.random.default_rng(3), "independent", 200)
    obs = pd.DataFrame({"responder": observed.event == 1}, [f"s{row}" for row in range(len(z))])
    cohort = AnnData(z + 8, obs=obs, var=pd.DataFrame(index=[f"G{g}" for g in range(GENES)]))
    set_info(cohort, Info("planted", "log2", "log2"))
    with ucb.running(cache=False):
        ours = usage(lambda: ucb.discover(cohort, jobs=1, progress=False)).cpu
    print(f"ucb.discover: {ours:.1f} s of CPU", flush=True)

    outer = list(
        RepeatedStratifiedKFold(n_splits=FOLDS, n_repeats=5, random_state=0).split(
            z, observed.event
        )
    )
    peers = {
        "the same elastic net": ("saga", MIXING),
        "the lasso, by liblinear": ("liblinear", 1.0),
    }
    for label, (solver, mixing) in peers.items():
        start, genes = time.process_time(), []
        for train, _ in outer[:draws]:
            x, y = z[train], observed.event[train]
            first_gene = mixing / np.abs(standardise(x).T @ (y - y.mean())).max()
            model = LogisticRegressionCV(
                Cs=first_gene * np.geomspace(1, 1.8, 15),
                l1_ratios=[mixing],
                solver=solver,
                cv=INNER_FOLDS,
                scoring="neg_log_loss",
                random_state=0,
            )
            genes.append(
                np.count_nonzero(make_pipeline(StandardScaler(), model).fit(x, y)[-1].coef_)
            )
        theirs = (time.process_time() - start) * len(outer) / draws
        print(
            f"scikit-learn, {label}: {theirs:.1f} s, {theirs / ours:.1f} times as long "
            f"({np.mean(genes):.0f} genes)",
            flush=True,
        )


PARTS = {"defaults": (defaults, 12), "recovery": (recovery, 40), "shuffled": (shuffled, 150)}
PARTS["speed"] = (speed, 3)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--draws", type=int)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in given.parts:
        print(f"== {name}")
        part, draws = PARTS[name]
        part(given.draws or draws)

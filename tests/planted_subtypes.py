"""Cohorts with the four classes of Song et al. 2019 planted in them."""

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import Info, set_info
from uc_bridge.tl.subtypes import MARKERS

LEVELS = {
    "class 1": {"cell cycle": -1, "HLA": 1, "EMT": -1},
    "class 2": {"HLA": -1, "FGFR3-CCND1": 1, "immune": -1},
    "class 3": {"cell cycle": 1, "TGF-beta": -1},
    "class 4": {"EMT": 1, "immune": 1, "TGF-beta": 1},
}


def cohort_of(x, *, scale="log2", panel=True, name="made", **obs):
    cohort = AnnData(x.astype(float), obs=pd.DataFrame(obs, index=x.index))
    unit = {"log2-tpm": "tpm"}.get(scale, scale)
    set_info(cohort, Info(name=name, unit=unit, scale=scale, panel=panel))
    return cohort


def planted(n=80, *, seed=0, levels=LEVELS, noise=0.7, **options):
    """`obs["truth"]` holds the class. Class 3 responds most."""
    rng = np.random.default_rng(seed)
    genes = [gene for members in MARKERS.values() for gene in members]
    genes += [f"ZNF{number}" for number in range(700, 720)] + ["LOC123", "NOTAGENE"]
    truth = rng.permutation(np.resize(list(levels), n))
    x = pd.DataFrame(
        rng.normal(0, noise, (n, len(genes))) + np.random.default_rng(1).uniform(6, 10, len(genes)),
        index=[f"S{seed}-{number:03d}" for number in range(n)],
        columns=genes,
    )
    for name, programmes in levels.items():
        for programme, sign in programmes.items():
            x.loc[truth == name, MARKERS[programme]] += 2.5 * sign
    x.loc[truth == "class 4", ["LOC123", "NOTAGENE"]] += 3
    responder = rng.random(n) < np.where(truth == "class 3", 0.8, 0.1)
    return cohort_of(x, truth=truth, responder=responder, **options)

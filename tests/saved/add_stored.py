"""Add the stored models that are missing: `python -m tests.saved.add_stored`.

It never replaces one. They stand for the files that users keep, so they must open as they are.
"""

from pathlib import Path

import pandas as pd

import uc_bridge as ucb
from tests.saved.cohorts import quick, simulated
from uc_bridge.saved.archive import FORMAT_VERSION
from uc_bridge.saved.inputs import read_genes

FOLDER = Path(__file__).with_name("stored") / f"v{FORMAT_VERSION}"
NAMES = """automl clinical cyt davoli-is gsp immune-risk integrated lasso-cox logitda logitda49
omc-cart omc-knn omc-svm-rbf primus random-genes ridge risk8 signature-ridge tcell-inflamed tge8
tmb""".split()  # noqa: SIM905


def add(name):
    if name == "signature-ridge":
        method = ucb.models.SignatureRidge("tge8", fields="ecog")
        training, new = simulated(), simulated(12, seed=1)
    else:
        method, training, new = quick(name)
    model = ucb.train(training, method, repeats=int(name == "ridge"), jobs=1)
    new, inputs = new[:4].copy(), model.inputs
    table = pd.DataFrame(read_genes(new, inputs.genes, inputs.scale), new.obs_names, inputs.genes)
    table = table.round(2).join(new.obs[list(inputs.fields)])
    rounded = inputs.cohort(table[inputs.genes].to_numpy(), table[list(inputs.fields)])
    table.insert(0, "expected", model.method.score_samples(rounded))
    table.insert(1, "expected_call", model.method.predict(rounded))
    table.insert(2, "scale", inputs.scale)
    model.save(FOLDER / f"{name}.ucb")
    table.to_csv(FOLDER / f"{name}.tsv", sep="\t", index_label="sample")


if __name__ == "__main__":
    for name in NAMES:
        if not (FOLDER / f"{name}.ucb").exists():
            add(name)

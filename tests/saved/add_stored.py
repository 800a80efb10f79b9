"""Add the stored models that are missing: `python -m tests.saved.add_stored`.

It never replaces one. They stand for the files that users keep, so they must open as they are.
"""

from pathlib import Path

import pandas as pd

import uc_bridge as ucb
from tests.saved.cohorts import quick, simulated
from uc_bridge.pp.scales import read_genes
from uc_bridge.saved.file_format import FORMAT_VERSION

FOLDER = Path(__file__).with_name("stored") / f"v{FORMAT_VERSION}"
# With the files of version 1, these hold every kind.
NAMES = [
    "clinical", "davoli-is", "discover", "integrated", "omc-cart", "ridge", "risk8", "tge8", "tmb",
]  # fmt: skip


def add(name):
    if name == "signature-ridge":
        method = ucb.models.SignatureRidge("tge8", fields="ecog")
        training, new = simulated(), simulated(12, seed=1)
    else:
        method, training, new = quick(name)
    model = ucb.train(
        training, method, repeats=int(name == "ridge"), keep_ids=name == "tmb", jobs=1
    )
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
    FOLDER.mkdir(exist_ok=True)
    for name in NAMES:
        if not (FOLDER / f"{name}.ucb").exists():
            add(name)

"""What the rule for a platform shift catches and passes. Usage: platform_shift.py DATA

DATA holds the public cohorts. No outcome is read.
"""

import sys
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

import uc_bridge as ucb
from uc_bridge.cohort import Info, set_info
from uc_bridge.pp.scales import TPM, Platform, landmarks, log_expression
from uc_bridge.saved.training import Inputs

DRAWS = 200
SOURCES = {
    "imvigor210": ("imvigor210/genome_log2tpm_86.tsv.gz", "log2-tpm"),
    "snyder": ("snyder2017/log2counts.tsv.gz", "log2-counts"),
    "gide": ("gide2019/log2tpm.tsv.gz", "log2-tpm"),
    "hugo": ("hugo2016/log2tpm.tsv.gz", "log2-tpm"),
    "riaz": ("riaz2017/counts.csv.gz", "counts"),
    "tcga": ("tcga_blca/counts.tsv.gz", "counts"),
}
SIZES = (3, 5, 10, 20, "all")
rng = np.random.default_rng(0)


def flagged(first: np.ndarray, second: np.ndarray, size: int | str, genes: int) -> bool:
    """On that many of the second's samples, and of the first's landmark genes."""
    rows = rng.permutation(len(second))[: None if size == "all" else int(size)]
    columns = rng.permutation(first.shape[1])[:genes]
    platform = Platform.of(first[:, columns], columns.tolist(), TPM)
    return platform.differs(second[np.ix_(rows, np.array(platform.genes, dtype=int))])


def print_single_samples(tables: dict[str, pd.DataFrame]) -> None:
    """The share of samples that get no score, each judged alone, by a model of 1,000 genes."""
    rows = []
    for name in ("imvigor210", "tcga"):
        for _ in range(DRAWS // 10):
            own = tables[name].sample(frac=1, random_state=rng)
            training, rest = own.iloc[:40], own.iloc[40:]
            cohort = AnnData(training)
            set_info(cohort, Info(name, "log2-tpm", TPM))
            inputs = Inputs.of_genes(own.columns.tolist(), TPM, "frozen").measured_on(cohort)
            assert inputs.platform is not None
            for other, table in (tables | {name: rest}).items():
                far = inputs.distances(table.to_numpy()) > inputs.far_limit
                far |= inputs.platform.strays(table[inputs.platform.genes].to_numpy())
                rows.append((name, "the same study" if other == name else "another", far.mean()))
    found = pd.DataFrame(rows, columns=["trained on 40 of", "sample from", "refused"])
    print(found.pivot_table("refused", "trained on 40 of", "sample from").round(3))


def main(data: Path) -> None:
    tables = {}
    for name, (file, unit) in SOURCES.items():
        lengths = data / "tcga_blca/genes.tsv.gz" if name == "tcga" else None
        cohort = ucb.io.read_cohort(data / file, unit=unit, genes=lengths)
        x = log_expression(cohort, cohort.var_names.tolist())
        tables[name] = pd.DataFrame(x, cohort.obs_names, cohort.var_names).dropna(axis=1)
    shared = sorted(set.intersection(*(set(table) for table in tables.values())))
    chosen = landmarks(shared)
    expressed = {n: Platform.of(t[chosen].to_numpy(), chosen, TPM).genes for n, t in tables.items()}
    rows = []
    for genes in (1000, 8):
        for size in SIZES:
            for a, b in permutations(tables, 2):
                first, second = (tables[name][expressed[a]].to_numpy() for name in (a, b))
                found = [flagged(first, second, size, genes) for _ in range(DRAWS // 10)]
                rows.append(("another study", genes, size, np.mean(found)))
            for name, table in tables.items():
                x = table[expressed[name]].to_numpy()
                halves = (np.array_split(rng.permutation(x), 2) for _ in range(DRAWS))
                found = [flagged(*each, size, genes) for each in halves]
                rows.append(("the other half", genes, size, np.mean(found)))
    results = pd.DataFrame(rows, columns=["against", "genes", "samples", "flagged"])
    print(results.pivot_table("flagged", ["against", "genes"], "samples", sort=False).round(3))
    print_single_samples({name: table[chosen] for name, table in tables.items()})
    tcga = tables["tcga"][expressed["tcga"]]
    clinical = pd.read_csv(data / "tcga_blca/clinical.tsv", sep="\t", index_col="sample")
    for column in ("sex", "stage", "grade", "mrna_subtype"):
        for level, part in tcga.groupby(clinical[column]):
            shifted = flagged(tcga.drop(part.index).to_numpy(), part.to_numpy(), "all", 1000)
            print(f"TCGA {column} {level} ({len(part)}) against the rest: {shifted}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""The figures of docs/subtypes.md. Usage: subtypes_real.py FOLDER

FOLDER holds tcga.h5ad and panel_z.h5ad, imported with their mutations, and gse13507.h5ad.
"""

import sys
from pathlib import Path

import pandas as pd

import uc_bridge as ucb


def show(table: pd.DataFrame) -> None:
    print(table.to_string(), table.attrs or "", sep="\n", flush=True)


def main(data: Path) -> None:
    tcga, imvigor, gse = (
        ucb.io.load_cohort(data / f"{name}.h5ad") for name in ("tcga", "panel_z", "gse13507")
    )
    subtypes = ucb.tl.train_subtypes(tcga)
    print(subtypes, f"{len(subtypes.variable_genes):,} variable genes", sep="\n")
    print(f"{subtypes.clusters['core'].sum()} core samples of {tcga.n_obs}")
    ucb.tl.consensus_subtypes(tcga)
    for key in ("subtype", "consensus"):
        show(pd.crosstab(tcga.obs[key], tcga.obs["mrna_subtype"], margins=True, dropna=False))
    for cohort, label in ((imvigor, "Lund2"), (gse, "invasiveness")):
        ucb.tl.transfer_subtypes(cohort, subtypes)
        print({name: cohort.uns["subtype"][name] for name in ("n_shared", "cv_error")})
        show(pd.crosstab(cohort.obs["subtype"], cohort.obs[label], margins=True))
    for cohort in (tcga, imvigor):
        show(ucb.tl.mutation_frequency(cohort, ["TP53", "FGFR3"], groupby="subtype").T)
    print(ucb.tl.train_subtypes(imvigor, key="own"))
    for key in ("subtype", "own"):
        show(ucb.tl.subtype_response(imvigor, groupby=key))
    show(ucb.tl.subtype_logistic(imvigor, groupby="own"))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

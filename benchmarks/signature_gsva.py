"""How closely our scores follow GSVA, for the signatures that were published with it.

Usage: signature_gsva.py COHORT.h5ad... It needs the R package GSVA, in a version before 1.50.
"""

import sys

import pandas as pd

import uc_bridge as ucb
from uc_bridge.genes.signatures import known_genes, signatures
from uc_bridge.pp.scales import log_expression
from uc_bridge.tl.signatures import score_collection

NAMES = ["ipres", "apm-wang", "adenosine-sidders", "predictio"]
GSVA = """
x <- as.matrix(x)
as.data.frame(t(GSVA::gsva(x[apply(x, 1, sd) > 0, ], split(sets$gene, sets$set), verbose = FALSE)))
"""


def correlations(cohort):
    chosen = [signatures()[name] for name in NAMES]
    genes = list(known_genes(cohort, cohort.var_names))
    x = pd.DataFrame(log_expression(cohort, genes).T, genes, cohort.obs_names)
    parts = [part for each in chosen for part in each.lists]
    rows = [(p.name, gene) for p in parts for gene in known_genes(cohort, p.genes).values()]
    theirs = ucb.r.run(GSVA, x=x, sets=pd.DataFrame(rows, columns=["set", "gene"]))
    # IPRES averages the z-scores of its sets' scores.
    sets = theirs.filter(like="ipres-")
    theirs[sets.columns] = (sets - sets.mean()) / sets.std()
    ours = score_collection(cohort, chosen).scores
    return {
        each.name: ours[each.name].corr(
            sum(part.coefficient * theirs[part.name] for part in each.lists), method="spearman"
        )
        for each in chosen
    }


if __name__ == "__main__":
    found = {path: correlations(ucb.io.load_cohort(path)) for path in sys.argv[1:]}
    print(pd.DataFrame(found).T.round(2).to_string())

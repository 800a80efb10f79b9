"""Tumours made from the shipped references, so that their classes and immune cells are known."""

import numpy as np
import pandas as pd
from anndata import AnnData

import uc_bridge as ucb
from uc_bridge.cohort import Info, set_info
from uc_bridge.io.references import consensus_centroids, mcp_counter_markers, til10

COMMON = ("LumP", "Ba/Sq", "Stroma-rich")


def bladder(n=60, classes=COMMON, seed=0):
    """A TPM panel. Responders have more CD8 T cells, and nothing else is related to an outcome."""
    rng, centroids, immune = np.random.default_rng(seed), consensus_centroids(), til10().profiles
    obs = pd.DataFrame(index=[f"S{number:03}" for number in range(n)])
    obs["planted"] = np.resize(classes, n)
    obs["responder"] = pd.array(rng.permutation(n) < 0.4 * n, dtype="boolean")
    obs["os_months"], obs["os_event"] = rng.exponential(12, n), rng.binomial(1, 0.7, n)
    logs = 5 + centroids[obs["planted"]].T.set_axis(obs.index)
    markers = {gene for genes in mcp_counter_markers().values() for gene in genes}
    logs = logs.reindex(columns=logs.columns.union(sorted(markers)), fill_value=4.0)
    tpm = 2 ** (logs + rng.normal(0, 0.5, logs.shape))
    shares = pd.DataFrame(rng.uniform(0.01, 0.03, (n, 10)), obs.index, immune.columns)
    shares["T.cells.CD8"] += 0.1 * obs["responder"].astype(float)
    tpm = (shares @ immune.T).combine_first(tpm)
    cohort = AnnData(np.log2(tpm + 1), obs=obs, layers={"tpm": tpm.to_numpy()})
    set_info(cohort, Info("planted", "tpm", "log2-tpm", panel=True))
    return cohort


def with_mutations(cohort):
    """The first 50 are sequenced. 10 have FGFR3 mutated; 2 have CDKN2A mutated and 7 deleted."""
    names = cohort.obs_names
    calls = [(name, "FGFR3", "Missense_Mutation") for name in names[:10]]
    calls += [(name, "CDKN2A", "Nonsense_Mutation") for name in names[10:12]]
    calls += [(name, "CDKN2A", "Deep_Deletion") for name in names[12:19]]
    calls += [(names[19], "FGFR3", "Amplification")]
    calls = pd.DataFrame(calls, columns=["sample", "Hugo_Symbol", "Variant_Classification"])
    read = ucb.io.read_maf(calls, sequenced=names[:50], panel=["FGFR3", "CDKN2A", "TP53"])
    ucb.io.add_mutations(cohort, read)
    return cohort

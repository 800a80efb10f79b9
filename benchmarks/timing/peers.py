"""Other ways to do a call's work. Each gives its result, with the call's own in the same layout.

Where a peer would take many minutes on work that is a loop, it runs a part and its time is scaled.
"""

import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from uc_bridge.r import installation
from uc_bridge.tl.enrichment import measured_names, measured_sets, sized, ssgsea


class Race(NamedTuple):
    """`run` is timed, and should give `ours`. It does one in `scale` of the work."""

    run: Callable
    ours: object
    scale: float = 1


def in_r(job, frame, male):
    frame.to_numpy(dtype=float).tofile("x")
    male.to_numpy(dtype=float).tofile("male")
    r = installation.find()
    line = [r.rscript, "--vanilla", Path(__file__).with_name("plain.R"), job]
    subprocess.run(
        line, env=installation.clean_environment(r.home), check=True, capture_output=True
    )
    return np.fromfile("found")


def rscript(job, layer, pick):
    def race(ours, cohort):
        frame, male = cohort.to_df(layer), cohort.obs["sex"] == "M"
        return Race(partial(in_r, job, frame, male), pick(ours))

    return race


def _scored_sets(cohort, sets, n_samples=40):
    """The first samples' TPM as ranks, since peers break ties by order, and `ssgsea` of those."""
    part = cohort[:n_samples].copy()
    levels = part.to_df("tpm" if "tpm" in part.layers else None)
    part.layers["tpm"] = levels.rank(axis="columns", method="first").to_numpy()
    tpm = part.to_df("tpm").dropna(axis="columns")
    kept = sized(measured_sets(sets, tpm.columns), tpm.shape[1], 10, 500)
    named = {str(at): sorted(genes) for at, genes in enumerate(kept.values())}
    return tpm, named, ssgsea(part, sets), cohort.n_obs / n_samples


def gseapy_ssgsea(ours, cohort, sets):
    import gseapy

    tpm, named, ours, scale = _scored_sets(cohort, sets)

    def run():
        found = gseapy.ssgsea(tpm.T, named, min_size=1, threads=1).res2d
        return (
            found.pivot(index="Name", columns="Term", values="ES").loc[tpm.index, list(named)]
            / tpm.shape[1]
        )

    return Race(run, ours, scale)


def gsva(ours, cohort, sets):
    tpm, named, ours, scale = _scored_sets(cohort, sets)
    rows = (tpm.columns.get_indexer(genes) + 1 for genes in named.values())
    Path("sets").write_text("".join(" ".join(map(str, each)) + "\n" for each in rows))
    return Race(partial(in_r, "gsva", tpm, cohort.obs["sex"][tpm.index] == "M"), ours, scale)


def gseapy_prerank(ours):
    import gseapy

    sets = {name: sorted(genes) for name, genes in ours.sets.items()}
    options = {"method": "multilevel", "min_size": 1, "threads": 1, "no_plot": True}

    def run():
        found = gseapy.prerank(ours.ranking, sets, **options).res2d
        return found.set_index("Term").loc[ours.table["gene_set"], "ES"]

    return Race(run, ours.table["es"])


def gseapy_enrich(ours, table, sets):
    """Both sides find the sets' genes under their present names."""
    import gseapy

    ours = ours[ours["overlap"] > 0].set_index("gene_set")["p_value"]

    def run():
        background = table.dropna(subset="p_value").index
        names = measured_names(set().union(*sets.values()), background)
        lists = {name: list({names[g] for g in own if g in names}) for name, own in sets.items()}
        lists = {name: own for name, own in lists.items() if 10 <= len(own) <= 500}
        found = gseapy.enrich(
            list(table.index[:300]), lists, background=list(background), no_plot=True
        )
        return found.res2d.set_index("Term").loc[ours.index, "P-value"]

    return Race(run, ours)


def scanpy(method, ours, cohort):
    import scanpy as sc

    ours = ours["p_value"].dropna()
    whole = sc.AnnData(cohort.X, cohort.obs[["sex"]].astype(str).astype("category"), cohort.var)

    def run(genes=ours.index):
        tested = whole[:, genes].copy()  # It is told which genes are expressed.
        options = {"method": method, "tie_correct": True}
        sc.tl.rank_genes_groups(tested, "sex", groups=["M"], reference="F", **options)
        return sc.get.rank_genes_groups_df(tested, "M").set_index("names")["pvals"][genes]

    run(ours.index[:50])  # Compiling its rank test takes many times as long as running it.
    return Race(run, ours)


def pydeseq2(ours, cohort):
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    def run():
        counts, samples = cohort.to_df("counts").astype(int), cohort.obs[["sex"]].astype(str)
        data = DeseqDataSet(counts=counts, metadata=samples, design="~sex", n_cpus=1, quiet=True)
        data.deseq2()
        test = DeseqStats(data, ["sex", "M", "F"], alpha=0.1, n_cpus=1, quiet=True)
        test.summary()
        return test.results_df["pvalue"]

    return Race(run, ours["p_value"])


def _lifelines_cox(columns, cohort):
    from lifelines import CoxPHFitter

    rows = columns.join(cohort.obs[["os_months", "os_event"]]).dropna().astype(float)
    return CoxPHFitter().fit(rows, "os_months", "os_event"), rows


def lifelines_screen(ours, cohort):
    fitted = ours["coefficient"].dropna()
    common = fitted[fitted.index.isin(cohort.var_names[(cohort.X > 0).all(axis=0)])]
    genes = cohort[:, common.sample(100, random_state=0).index].to_df()

    def run():
        return [_lifelines_cox(genes[[gene]], cohort)[0].params_[gene] for gene in genes]

    return Race(run, fitted[genes.columns], len(fitted) / 100)


def lifelines_cox(ours, cohort):
    from lifelines.statistics import proportional_hazard_test

    obs = cohort.obs
    terms = {"tmb": obs["tmb"], "ecog": obs["ecog"], "sex": obs["sex"] == "M"}
    columns = pd.DataFrame(terms).join(cohort[:, ["CXCL9"]].to_df())

    def run():
        fit, rows = _lifelines_cox(columns, cohort)
        proportional_hazard_test(fit, rows)  # `tl.cox` reports it too.
        return fit.summary["p"]

    return Race(run, ours.table["p_value"])


def lifelines_concordance(ours, survival):
    from lifelines.utils import concordance_index

    time, event, score = survival
    return Race(lambda: concordance_index(time, -score, event), ours)


def _p_values(table):
    return table["p_value"]


def _tested(table):
    return table["p_value"].dropna()


def _on_frame(job, pick):
    return lambda ours, frame, obs: Race(partial(in_r, job, frame, obs["sex"] == "M"), pick(ours))


PEERS = {
    "tl.ssgsea": {"gseapy": gseapy_ssgsea, "GSVA": gsva},
    "tl.gsea": {"gseapy": gseapy_prerank},
    "tl.over_representation": {"gseapy": gseapy_enrich},
    "tl.differential welch": {"scanpy": partial(scanpy, "t-test")},
    "tl.differential mann-whitney": {"scanpy": partial(scanpy, "wilcoxon")},
    "tl.cox_screen": {"lifelines": lifelines_screen},
    "tl.cox": {"lifelines": lifelines_cox},
    "tl.c_index": {"lifelines": lifelines_concordance},
    "r.deseq2": {"Rscript": rscript("deseq2", "counts", _p_values), "PyDESeq2": pydeseq2},
    "r.edger": {"Rscript": rscript("edger", "counts", _tested)},
    "r.voom": {"Rscript": rscript("voom", "counts", _tested)},
    "r.limma": {"Rscript": rscript("limma", None, _p_values)},
    "r.size_factors": {"Rscript": rscript("size_factors", "counts", np.asarray)},
    "r.vst": {"Rscript": rscript("vst", "counts", np.asarray)},
    "r.samr": {
        "Rscript": lambda ours, variable: rscript("samr", None, lambda t: t["score"])(
            ours, variable
        )
    },
    "r.glmnet": {"Rscript": _on_frame("glmnet", lambda fit: fit.lambda_min)},
    "r.pamr": {"Rscript": _on_frame("pamr", lambda fit: fit.thresholds)},
}

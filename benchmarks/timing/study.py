"""The cohorts that calls are timed on, and what the calls take as input, made on first use."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

import uc_bridge as ucb

SIZES = ("small", "riaz2017", "trial", "tcga", "tcga-x10")
_SIMULATED = {"small": (60, 2000), "trial": (348, 31_286)}  # `trial` has IMvigor210's size.
_FIELDS = ["recist", "os_months", "os_event", "tmb", "tnb", "pdl1_ic", "ecog", "liver_mets", "sex"]


@dataclass
class Study:
    data: Path
    folder: Path
    size: str
    n_genes: int | None
    jobs: int | None

    def _source(self):
        if self.size in _SIMULATED:
            return ucb.datasets.simulate(*_SIMULATED[self.size])
        if self.size == "riaz2017":
            at = self.data / self.size
            return ucb.io.read_cohort(at / "counts.csv.gz", clinical=at / "clinical.tsv")
        at = self.data / "tcga_blca"
        tables = {"clinical": at / "clinical.tsv", "genes": at / "genes.tsv.gz"}
        return ucb.io.read_cohort(at / "counts.tsv.gz", **tables)

    @cached_property
    def files(self):
        """The cohort as tables. Fields that it lacks, such as TCGA's response, are simulated."""
        files = {name: self.folder / f"{name}.tsv" for name in ("expression", "clinical", "genes")}
        if files["genes"].exists():
            return files
        source, rng = self._source(), np.random.default_rng(0)
        source = source[:, np.sort(np.argsort(-source.X.mean(axis=0))[: self.n_genes])]
        counts, obs = source.layers["counts"].astype(np.int32), source.obs.filter(_FIELDS)
        if self.size == "tcga-x10":
            # Noise of a tumour's own size keeps the copies from being taken for one patient.
            noise = (rng.gamma(4, 1 / 4, counts.shape) for _ in range(10))
            counts = np.vstack([rng.poisson(counts * each).astype(np.int32) for each in noise])
            obs = pd.concat([obs] * 10)
        names = [f"S{number:04d}" for number in range(len(obs))]
        made_up = ucb.datasets.simulate(len(obs), 100).obs[_FIELDS].set_axis(names)
        clinical = made_up.assign(**obs.set_axis(names)).rename_axis("sample")
        units = {"tmb": "tmb_per_mb", "tnb": "tnb_per_mb"}
        clinical.rename(columns=units).to_csv(files["clinical"], sep="\t")
        table = pa.table([pa.array(source.var_names), *counts], ["gene", *names])
        csv.write_csv(table, files["expression"], csv.WriteOptions(delimiter="\t"))
        source.var[["length"]].rename_axis("symbol").to_csv(files["genes"], sep="\t")
        return files

    @cached_property
    def h5ad(self):
        if not (path := self.folder / "cohort.h5ad").exists():
            cohort = ucb.io.read_cohort(**self.files)
            cohort.obs["patient"] = cohort.obs_names  # Every sample counts, as it does for a peer.
            ucb.io.write_cohort(cohort, path)
        return path

    @cached_property
    def cohort(self):
        return ucb.io.load_cohort(self.h5ad)

    @property
    def copy(self):
        return self.cohort.copy()

    @cached_property
    def variable(self):
        return self.cohort[:, np.argsort(-self.cohort.X.var(axis=0))[:2000]].copy()

    @cached_property
    def rds(self):
        if not (path := self.folder / "written.rds").exists():
            ucb.io.write_rds(self.cohort, path)
        return path

    @cached_property
    def halves(self):
        return {name: self.cohort[at::2].copy() for at, name in enumerate(("even", "odd"))}

    @cached_property
    def half_files(self):
        for name, half in self.halves.items():
            ucb.io.write_cohort(half, self.folder / f"{name}.h5ad")
        return [self.folder / f"{name}.h5ad" for name in self.halves]

    @cached_property
    def resources(self):
        return self.data / "resources"

    @cached_property
    def til10(self):
        return self.resources / "til10_signature.tsv"

    @cached_property
    def centroids(self):
        return self.resources / "consensus_mibc_centroids.tsv"

    @cached_property
    def hub(self):
        return self.edges.iloc[0, 0]

    @cached_property
    def folds(self):
        return np.arange(len(self.obs)) % 5

    @cached_property
    def sets(self):
        return ucb.io.read_gene_sets(self.resources / "reactome.gmt.gz")

    @cached_property
    def edges(self):
        return ucb.io.read_string(self.resources / "string_edges.tsv")

    @cached_property
    def frame(self):
        """The 500 most variable genes, of the patients with a response and a survival time."""
        genes = self.cohort.var_names[np.argsort(-self.cohort.X.var(axis=0))[:500]]
        return self.cohort[self.obs.index, genes].to_df()

    @cached_property
    def obs(self):
        return self.cohort.obs.dropna(subset=["responder", "os_months", "os_event", "sex"])

    @cached_property
    def survival(self):
        return self.obs["os_months"], self.obs["os_event"], self.frame.iloc[:, 0]

    @cached_property
    def table(self):
        return ucb.tl.differential(self.cohort, "sex", method="welch")

    @cached_property
    def ranked(self):
        return ucb.tl.gsea(self.table, self.resources / "hallmark.gmt", min_size=5, jobs=1)

    @cached_property
    def maf(self):
        """TCGA-BLCA's mutations, dealt out to this cohort's samples."""
        calls = pd.read_csv(self.data / "tcga_blca/mutations.maf.gz", sep="\t", usecols=range(10))
        tumours = [part for _, part in calls.groupby("Tumor_Sample_Barcode")]
        dealt = (
            tumours[at % len(tumours)].assign(Tumor_Sample_Barcode=sample)
            for at, sample in enumerate(self.cohort.obs_names)
        )
        pd.concat(dealt).to_csv(self.folder / "calls.maf", sep="\t", index=False)
        return self.folder / "calls.maf"

    @cached_property
    def mutated(self):
        ucb.io.add_mutations(self.cohort, self.maf)
        return self.cohort

    @cached_property
    def clonotypes(self):
        """500 made-up clonotypes a sample."""
        rng, samples = np.random.default_rng(0), self.cohort.obs_names.repeat(500)
        bases = rng.choice(list("ACGT"), (len(samples), 45)).view("U45").ravel()
        columns = {"sample_id": samples, "junction": bases, "v_call": "IGHV1-2", "j_call": "IGHJ4"}
        table = pd.DataFrame(columns).assign(duplicate_count=rng.geometric(0.2, len(samples)))
        table.to_csv(self.folder / "clonotypes.tsv", sep="\t", index=False)
        return self.folder / "clonotypes.tsv"

    @cached_property
    def fractions(self):
        shares = np.random.default_rng(0).dirichlet(np.ones(22), self.cohort.n_obs)
        shares[::2] = (shares[::2] + np.eye(22)[0]) / 2  # Two clusters, for `immune-risk`.
        return pd.DataFrame(
            shares, self.cohort.obs_names, ["CD8", *map("cells {}".format, range(21))]
        )

    @cached_property
    def subtypes(self):
        """Also writes `obs["subtype"]`. Few permutations will do for what follows."""
        return ucb.tl.train_subtypes(self.cohort, permutations=10, fdr=0.2)

    @cached_property
    def result(self):
        methods = ["tmb", "pdl1", "tge8", "clinical", "random-genes"]
        options = {"validate": self.halves["odd"], "repeats": 1, "jobs": 1, "progress": False}
        return ucb.compare(self.halves["even"], methods, **options)

    @cached_property
    def pooled(self):
        return ucb.compare(self.cohort, "tmb,pdl1", leave_out="sex", repeats=1, jobs=1)

    @cached_property
    def predictions(self):
        return self.result.predictions.query("protocol == 'nested-cv'")

    @cached_property
    def model(self):
        ucb.train(self.cohort, "ridge", repeats=0, output=self.folder / "ridge.ucb", overwrite=True)
        return self.folder / "ridge.ucb"

    @cached_property
    def neighbours(self):
        return ucb.train(self.cohort, ucb.models.OMC("knn", k=30), repeats=0)

    @cached_property
    def explanation(self):
        forest = ucb.models.OMC("rf", k=10).fit(self.cohort)
        return ucb.shap_values(self.cohort[:60].copy(), forest, interactions=True)

    @cached_property
    def control(self):
        return ucb.random_gene_control(self.cohort, "tge8", draws=19, jobs=1, progress=False)

    @cached_property
    def lasso(self):
        return ucb.r.glmnet(self.frame, self.obs["responder"], folds=self.folds)

    @cached_property
    def pam(self):
        return ucb.r.pamr(self.frame, self.obs["sex"], folds=self.folds)

    @cached_property
    def cox(self):
        return ucb.tl.cox(self.cohort, ["tmb", "ecog", "sex"])

    @cached_property
    def network(self):
        return ucb.tl.gene_network(self.edges.iloc[:, 0], self.edges, anchor=self.hub)

    @cached_property
    def script(self):
        (self.folder / "own.R").write_text("twice <- function(x) 2 * x\n")
        return self.folder / "own.R"

"""A folder with the files that the examples take a user to have."""

import shutil
from dataclasses import replace
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import uc_bridge as ucb
from tests.datasets.test_geo import ANNOTATION, PLATFORM, SERIES, matrix
from tests.planted_bladder import bladder, with_mutations
from uc_bridge.models.risk import WEIGHTS

PRIMUS_GENES = ["PTPRC", "IGHG1", "IGHA1", "IGHA2", "KLRC2", "KLRC3", "KLRC4", "IL21", "GNLY"]


def simulated(name, patients, seed):
    cohort = ucb.datasets.simulate(patients, 150, effect=2, seed=seed)
    lacking = [gene for gene in [*PRIMUS_GENES, *WEIGHTS] if gene not in cohort.var_names]
    cohort.var_names = [*cohort.var_names[: -len(lacking)], *lacking]
    cohort.obs["arm"] = np.resize(["control", "treated"], patients)
    ucb.cohort.set_info(cohort, replace(ucb.cohort.info(cohort), name=name))
    ucb.io.write_cohort(cohort, f"{name}.h5ad")
    return cohort


def write(table, name, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(name, sep="," if name.endswith(".csv") else "\t", **options)


def write_tables(cohort):
    counts = cohort.to_df("counts").T
    write(counts, "counts.tsv.gz", index_label="gene")
    clinical = cohort.obs[["recist", "tmb", "os_event"]].assign(futime=cohort.obs["os_months"] * 30)
    clinical = clinical.rename(columns={"tmb": "TMB (mut/Mb)"})
    write(clinical, "clinical.csv", index_label="sample")
    clinical.to_excel("clinical.xlsx", index_label="sample")
    transcripts = pd.Index([f"ENST{number:011d}" for number in range(len(counts))], name="Name")
    write(pd.DataFrame({"gene": counts.index}, transcripts), "tx2gene.csv", header=False)
    for sample, reads in list(counts.set_axis(transcripts).items())[:3]:
        quant = {"Length": 900, "EffectiveLength": 700, "TPM": 1e6 * reads / reads.sum()}
        write(pd.DataFrame(quant).assign(NumReads=reads), f"salmon/{sample}/quant.sf")


def write_side_files(cohort):
    rng, samples = np.random.default_rng(0), cohort.obs_names
    sets = cohort.var.groupby("programme", observed=True).groups
    Path("sets.gmt").write_text("".join("\t".join([k, "", *v]) + "\n" for k, v in sets.items()))
    Path("my_functions.R").write_text("score <- function(values, cutoff) colSums(values > cutoff)")
    links = {"node1": ["CD8A", "GZMB", "CD8A"], "node2": ["GZMB", "PRF1", "CD274"]}
    write(pd.DataFrame(links).assign(combined_score=0.8), "string_export.tsv", index=False)
    calls = {
        "Tumor_Sample_Barcode": samples,
        "Hugo_Symbol": rng.choice(["TP53", "FGFR3"], len(samples)),
        "Variant_Classification": "Missense_Mutation",
    }
    write(pd.DataFrame(calls), "mutations.maf.gz", index=False)
    cells = ["T cells CD8", "B cells naive", "Macrophages M1"]
    fractions = pd.DataFrame(rng.dirichlet([2, 2, 2], len(samples)), samples, cells)
    write(fractions, "cibersort.tsv", index_label="Mixture")
    write(cohort[:3].to_df("tpm").set_axis(cells).T, "signature_matrix.tsv", index_label="gene")
    write(cohort[:3].to_df().set_axis(list("ABC")).T, "centroids.tsv", index_label="symbol")
    for sample in samples:
        clones = {"#count": rng.integers(100, 400, 3), "CDR3nt": ["TGTGCA", "TGTGCC", "TGTGCG"]}
        report = pd.DataFrame(clones).assign(CDR3aa="CA", V="IGHV1-2", J="IGHJ4", C="IGHG1")
        write(report, f"trust4/{sample}_report.tsv", index=False)


@pytest.fixture(scope="session")
def users_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        trial = simulated("trial", 70, seed=0)
        simulated("other", 30, seed=1)
        simulated("imvigor210", 40, seed=2)
        simulated("tcga", 60, seed=3)
        ucb.io.write_cohort(with_mutations(bladder()), "bladder.h5ad")
        write_tables(trial)
        write_side_files(trial)
    return folder


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    """Work there, on one core and without a screen."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    matplotlib.use("agg")
    yield
    pyplot.close("all")


@pytest.fixture
def users_folder(users_files, empty_folder):
    """The same, with the files. Gives the names that an example may take for granted."""
    shutil.copytree(users_files, ".", dirs_exist_ok=True)
    cohort, other = map(ucb.io.load_cohort, ["trial.h5ad", "other.h5ad"])
    return {"ucb": ucb, "cohort": cohort, "other": other}


@pytest.fixture
def geo_mirror(publish):
    outcomes = {
        "biological source": ["primary bladder cancer"] * 3,
        "overall survival": ("death", "death", "survival"),
        "cancer specific survival": ("death", "survival", "survival"),
        "survival month": ("9", "18.5", "40"),
    }
    publish(ANNOTATION, PLATFORM)
    address = f"{SERIES}/GSE13nnn/GSE13507/matrix/GSE13507_series_matrix.txt.gz"
    publish(address, matrix("GSE13507", outcomes))

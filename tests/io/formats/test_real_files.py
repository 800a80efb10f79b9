"""Every file among the real samples imports, with the values that pandas sees, or says why not."""

import numpy as np
import pandas as pd
import pytest

from uc_bridge.cohort import info
from uc_bridge.errors import InputError
from uc_bridge.io import read_cohort

HTSEQ = "htseq/fc996542-68f3-4b12-9eb5-dd8680f461fa.htseq.counts"
# File: the unit to state, samples, a column that holds the first sample, and how pandas reads it.
IMPORTED = {
    "cbioportal/data_expression_median.txt": ("log2", None, "TCGA-A1-A0SD-01", {}),
    "featurecounts/featureCounts.txt": (None, 6, 5, {"comment": "#"}),
    "gct/Leukemia_hgu95av2.trim.gct": ("intensity", 48, "ALL_1", {"skiprows": 2}),
    "gdc_star/test_set_1.final.tsv.gz": (None, 1, "unstranded", {"comment": "#"}),
    "geo/GSE42872_series_matrix.txt.gz": (None, 6, "GSM1052615", {"comment": "!"}),
    HTSEQ: (None, 1, 0, {"header": None}),
    "rsem/ERR188021.genes.results": (None, 1, "expected_count", {}),
    "rsem/ERR188088.genes.results": (None, 1, "expected_count", {}),
}
R_OBJECTS = ("r_objects/summarized_experiment.rda", "r_objects/tibble.RData")
EXPLAINED = {
    "cbioportal/data_clinical_patients.txt": "clinical table.*clinical=",
    **{
        f"cbioportal_imvigor210/data_clinical_{kind}.txt": "clinical table.*clinical="
        for kind in ("patient", "sample")
    },
    "geo/gse201926_series_matrix.txt.gz": "12 samples but has no expression table.*_RAW.tar",
    "htseq/gdc_sample_sheet.csv": "sample_sheet=",
    "maf/tcga_laml.maf.gz": "MAF file.*--mutations",
    "tx2gene.csv": "transcript-to-gene map.*genes=",
    **{
        f"{program}/{run}/{name}": "holds transcripts.*genes="
        for program, name in (("kallisto", "abundance.tsv"), ("salmon", "quant.sf"))
        for run in ("ERR188021", "ERR188088")
    },
}


@pytest.fixture(scope="module")
def formats(shared):
    return shared / "data/formats"


def test_no_file_is_left_out(formats):
    files = {str(path.relative_to(formats)) for path in formats.rglob("*") if path.is_file()}
    assert files == {*IMPORTED, *R_OBJECTS, *EXPLAINED}


@pytest.mark.parametrize("file", IMPORTED)
def test_values_are_those_in_the_file(formats, file):
    unit, samples, column, options = IMPORTED[file]
    cohort = read_cohort(formats / file, unit=unit)
    table = pd.read_csv(formats / file, sep="\t", index_col=0, **options).rename(index=str)
    given = table.iloc[:, column] if isinstance(column, int) else table[column]
    given = given[~given.index.str.startswith(("__", "N_"))]
    given = np.log2(given.clip(lower=1)) if unit == "intensity" else given
    read = cohort.layers.get("counts", cohort.X)[0]
    ids = cohort.var["source_id"]
    single = ids.isin(given.index.drop_duplicates(keep=False)).to_numpy()
    assert single.mean() > 0.95
    np.testing.assert_allclose(read[single], given[ids[single]], rtol=1e-12)
    assert cohort.n_obs == (samples or table.shape[1] - 1)
    if "counts" in cohort.layers:
        assert read.sum() == pytest.approx(given.sum(), rel=1e-12)


@pytest.mark.parametrize("file", EXPLAINED)
def test_the_others_explain_themselves(formats, file):
    with pytest.raises(InputError, match=EXPLAINED[file]):
        read_cohort(formats / file, unit="tpm")


def test_a_tibble_equals_the_text_table_of_the_same_study(formats):
    cohort = read_cohort(formats / R_OBJECTS[1], unit="log2-counts")
    assert (cohort.n_obs, list(cohort.obs_names[:2])) == (25, ["0040", "0471"])
    table = pd.read_csv(formats / "../snyder2017/log2counts.tsv.gz", sep="\t", index_col=0)
    read = np.log2(cohort.to_df("counts")["CD8A"] + 1)
    np.testing.assert_allclose(read, table.loc["CD8A", read.index], atol=0.006)


def test_a_summarized_experiment_brings_its_outcomes(formats):
    cohort = read_cohort(formats / R_OBJECTS[0], unit="log2-tpm")
    assert (cohort.n_obs, info(cohort).pseudocount) == (10, 0.001)
    assert cohort.obs["responder"].notna().any()


def test_a_count_data_set_opens_without_its_retired_package(formats):
    cohort = read_cohort(formats / "../imvigor210/cds_subset.RData")
    assert cohort.obs["recist"].value_counts()[["CR", "PD"]].tolist() == [25, 167]
    assert cohort.to_df("counts").loc["SAM7f0d9cc7f001", "A1BG"] == 22


def test_real_cbioportal_survival(formats):
    obs = read_cohort(formats / "cbioportal", unit="log2").obs
    assert obs.loc["TCGA-A1-A0SK-01", ["os_event", "os_months"]].tolist() == [1, 31.77]

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_matrix

from tests.rscript import rscript
from uc_bridge.cli import main
from uc_bridge.cohort import info
from uc_bridge.errors import InputError
from uc_bridge.io import load_cohort, read_cohort, write_rds

# The `cohort` below, as release 0.1.0 wrote it, beside its .h5ad.
RELEASED = Path(__file__).parent / "stored" / "v1" / "cohort.rds"
SAMPLES = ["0040", "A-1", "Zürich 3"]
COUNTS = pd.DataFrame([[100, 7, 0], [3, 900, 41]], ["CD8A", "HLA-A"], SAMPLES)


@pytest.fixture(scope="module")
def cohort():
    clinical = pd.DataFrame(
        {
            "sample": SAMPLES,
            "Best Response": ["CR", "NE", "PD"],
            "OS (days)": [10.5, None, 300],
            "dead": [1, None, 0],
            "cycles": [1, 2, 3],
            "mg/kg": ["a, b", None, "字"],
        }
    )
    made = read_cohort(COUNTS, clinical=clinical, name="trial")
    made.obs["dose"] = pd.Categorical([20, 5, 20], [20, 5], ordered=True)
    made.obsm["scores"] = pd.DataFrame({"t cell": [0.1, np.nan, 1 / 3]}, index=SAMPLES)
    made.obsm["X_pca"] = np.arange(6.0).reshape(3, 2)
    made.obsm["calls"] = csr_matrix(np.array([[0, 4, 0], [0, 0, 0], [1, 0, 0]], dtype=np.uint16))
    made.obsm["no calls"] = csr_matrix((3, 2), dtype=np.uint16)
    made.uns["note"] = {"seed": 3}
    return made


@pytest.fixture(scope="module")
def in_r(cohort, tmp_path_factory):
    """What plain R sees in the file, and the folder in which it saved objects of its own."""
    folder = tmp_path_factory.mktemp("r")
    write_rds(cohort, folder / "cohort.rds")
    seen = rscript(
        f"""
        suppressMessages(library(SummarizedExperiment))
        at <- function(name) file.path("{folder}", name)
        x <- readRDS(at("cohort.rds"))
        stopifnot(validObject(x), is.logical(x$responder), is.factor(x$recist))
        saveRDS(x[2, c(3, 1)], at("subset.rds"))
        renamed <- x
        colnames(renamed) <- c("p", "q", "r")
        saveRDS(renamed, at("renamed.rds"))
        released <- readRDS("{RELEASED}")
        saveRDS(released, at("released.rds"))
        saveRDS(released[2, c(3, 1)], at("released subset.rds"))
        colnames(released) <- c("p", "q", "r")
        saveRDS(released, at("released renamed.rds"))

        m <- assay(x, "counts")
        storage.mode(m) <- "integer"
        samples <- data.frame(BOR = c("CR", "NE", "PD"), row.names = colnames(m))
        saveRDS(m, at("matrix.rds"))
        saveRDS(t(m), at("turned.rds"))
        saveRDS(Matrix::Matrix(m, sparse = TRUE), at("sparse.rds"))
        saveRDS(as.data.frame(m), at("frame.rds"))
        filtered <- data.frame(gene = rownames(m), m, row.names = c(2L, 9L), check.names = FALSE)
        saveRDS(filtered, at("filtered.rds"))
        saveRDS(ExpressionSet(m, AnnotatedDataFrame(samples)), at("eset.rds"))
        se <- SummarizedExperiment(list(other = m / 7, counts = m), colData = samples)
        saveRDS(se, at("se.rds"))
        dds <- DESeq2::DESeqDataSetFromMatrix(m, samples, ~1)
        save(dds, samples, file = at("two.RData"))
        saveRDS(list(1), at("list.rds"))
        saveRDS(unname(m), at("bare.rds"))
        list(
          x = assay(x), counts = assay(x, "counts"), obs = colData(x)[c("recist", "os_months")],
          scale = metadata(x)$uc_bridge$scale
        )
        """
    )
    return seen, folder


def test_plain_r_opens_the_cohort(cohort, in_r):
    seen, _ = in_r
    pd.testing.assert_frame_equal(seen["x"], cohort.to_df().T, check_exact=True)
    pd.testing.assert_frame_equal(seen["counts"], COUNTS)
    assert seen["obs"]["recist"].fillna("").tolist() == ["CR", "", "PD"]
    np.testing.assert_array_equal(seen["obs"]["os_months"], cohort.obs["os_months"])
    assert seen["scale"].squeeze() == "log2-panel-cpm"


@pytest.mark.parametrize(
    ("file", "rows", "genes"),
    [
        *((file, [0, 1, 2], [0, 1]) for file in ("cohort", "released")),
        *((file, [2, 0], [1]) for file in ("subset", "released subset")),
    ],
)
def test_reading_back_gives_the_same_cohort(cohort, in_r, file, rows, genes):
    back = read_cohort(in_r[1] / f"{file}.rds")
    if "released" in file:
        cohort = load_cohort(RELEASED.with_suffix(".h5ad"))
    np.testing.assert_array_equal(back.X, cohort.X[rows][:, genes])
    np.testing.assert_array_equal(back.layers["counts"], cohort.layers["counts"][rows][:, genes])
    pd.testing.assert_frame_equal(back.obs, cohort.obs.iloc[rows], check_exact=True)
    pd.testing.assert_frame_equal(back.var, cohort.var.iloc[genes], check_exact=True)
    pd.testing.assert_frame_equal(back.obsm["scores"], cohort.obsm["scores"].iloc[rows])
    np.testing.assert_array_equal(back.obsm["X_pca"], cohort.obsm["X_pca"][rows], strict=True)
    for name in ("calls", "no calls"):
        expected = cohort.obsm[name].toarray()[rows]
        np.testing.assert_array_equal(back.obsm[name].toarray(), expected, strict=True)
    assert (info(back), back.uns["note"]) == (info(cohort), {"seed": 3})


def test_the_file_is_compressed_and_has_raw(cohort, tmp_path):
    part = cohort.copy()
    part.raw = cohort
    write_rds(part, tmp_path / "x.rds")
    assert [path.read_bytes()[:2] for path in tmp_path.iterdir()] == [b"\x1f\x8b"]
    np.testing.assert_array_equal(read_cohort(tmp_path / "x.rds").raw.X, cohort.X)


def test_scores_follow_samples_that_r_renamed(cohort, in_r):
    expected = cohort.obsm["scores"].set_axis(["p", "q", "r"])
    pd.testing.assert_frame_equal(read_cohort(in_r[1] / "renamed.rds").obsm["scores"], expected)


@pytest.mark.parametrize(
    "file", ["matrix.rds", "turned.rds", "sparse.rds", "frame.rds", "filtered.rds", "se.rds#counts"]
)
def test_r_objects_give_the_same_counts(in_r, file):
    read = read_cohort(in_r[1] / file)
    pd.testing.assert_frame_equal(read.to_df("counts"), COUNTS.T.astype(float))
    assert read.var["source_id"].tolist() == ["CD8A", "HLA-A"]


@pytest.mark.parametrize("file", ["eset.rds", "se.rds", "two.RData#dds"])
def test_experiments_bring_their_samples(in_r, file):
    read = read_cohort(in_r[1] / file)
    pd.testing.assert_frame_equal(read.to_df("counts"), COUNTS.T.astype(float))
    assert read.obs["responder"].dropna().to_dict() == {"0040": True, "Zürich 3": False}


def test_a_data_frame_serves_as_the_clinical_table(in_r):
    read = read_cohort(COUNTS, clinical=in_r[1] / "two.RData#samples")
    assert read.obs["recist"].dropna().to_dict() == {"0040": "CR", "Zürich 3": "PD"}


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("two.RData", r"dds \(DESeqDataSet\).*two.RData#dds"),
        ("se.rds#tpm", "matrices 'other', 'counts'"),
        ("list.rds", "Save a matrix"),
        ("bare.rds", "no column names"),
        ("released renamed.rds", "renamed or added in R"),
    ],
)
def test_what_cannot_be_read_says_what_to_do(in_r, file, message):
    with pytest.raises(InputError, match=message):
        read_cohort(in_r[1] / file)


def test_a_cohort_serves_as_the_clinical_table(in_r):
    read = read_cohort(COUNTS, clinical=in_r[1] / "cohort.rds")
    assert read.obs["recist"].dropna().to_dict() == {"0040": "CR", "Zürich 3": "PD"}


def test_an_entry_that_would_be_lost_stops_the_writing(cohort, tmp_path):
    odd = cohort.copy()
    odd.uns["model"] = object()
    with pytest.raises(InputError, match="'model'"):
        write_rds(odd, tmp_path / "x.rds")


def test_a_file_that_is_not_rs_is_refused(tmp_path):
    (tmp_path / "x.rds").write_text("gene,a\n")
    with pytest.raises(InputError, match="R cannot open"):
        read_cohort(tmp_path / "x.rds")


def test_the_command_converts_both_ways(tmp_path):
    COUNTS.to_csv(tmp_path / "x.csv")
    for source, output in (("x.csv", "x.rds"), ("x.rds", "x.h5ad")):
        with pytest.raises(SystemExit, match="0"):
            main(["import", str(tmp_path / source), "-o", str(tmp_path / output)])
    counts = load_cohort(tmp_path / "x.h5ad").to_df("counts")
    pd.testing.assert_frame_equal(counts, COUNTS.T.astype(float))

"""Sparse matrices and lists, as plain Rscript saves them."""

import subprocess

import numpy as np
import pandas as pd
import pytest

from uc_bridge.errors import InputError
from uc_bridge.io import read_cohort

COUNTS = pd.DataFrame([[100, 0, 7], [0, 50, 900]], ["a", "b"], ["CD8A", "GZMB", "TP53"], float)
SCRIPT = """
m <- matrix(c(100, 0, 7, 0, 50, 900), 3, dimnames = list(c("CD8A", "GZMB", "TP53"), c("a", "b")))
sparse <- Matrix::Matrix(m, sparse = TRUE)
saveRDS(sparse, "csc.rds")
saveRDS(as(sparse, "RsparseMatrix"), "csr.rds")
saveRDS(Matrix::t(sparse), "turned.rds")
saveRDS(list(note = "raw", x = sparse), "one.rds")
clinical <- data.frame(recist = c("PD", "CR"), row.names = c("b", "a"))
saveRDS(list(rna = m, clinical = clinical), "two.rds")
saveRDS(structure(list(counts = m, samples = clinical[2:1, , drop = FALSE]), class = "DGEList"),
        "dge.rds")
txi <- list(abundance = m * 2, counts = m + 0.5, length = m * 0 + 1:6, countsFromAbundance = "no")
save(txi, file = "txi.RData")
"""


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("objects")
    subprocess.run(["Rscript", "-e", SCRIPT], cwd=folder, check=True)
    return folder


@pytest.mark.parametrize("name", ["csc", "csr", "turned", "one", "dge"])
def test_counts_come_out_of_any_wrapping(saved, name):
    pd.testing.assert_frame_equal(read_cohort(saved / f"{name}.rds").to_df("counts"), COUNTS)


def test_the_elements_of_a_list_are_named_after_the_file(saved):
    with pytest.raises(InputError, match=r"rna \(matrix\).*two.rds#rna"):
        read_cohort(saved / "two.rds")
    cohort = read_cohort(saved / "two.rds#rna", clinical=saved / "two.rds#clinical")
    assert cohort.obs["recist"].to_dict() == {"a": "CR", "b": "PD"}


def test_tximport_brings_its_tpm_and_lengths(saved):
    cohort = read_cohort(saved / "txi.RData")
    pd.testing.assert_frame_equal(cohort.to_df("counts"), COUNTS + 0.5)
    np.testing.assert_array_equal(cohort.layers["tpm"], COUNTS * 2)
    assert cohort.var["length"].tolist() == [2.5, 3.5, 4.5]

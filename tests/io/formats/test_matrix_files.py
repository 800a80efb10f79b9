import anndata
import h5py
import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csc_matrix, csr_matrix

from uc_bridge.cohort import info
from uc_bridge.errors import InputError
from uc_bridge.io import read_cohort, write_cohort
from uc_bridge.io.tables import table, text

GENES = ["CD8A", "GZMB", "TP53"]
COUNTS = pd.DataFrame([[100.0, 0], [0, 50], [600, 1234]], GENES, ["0040", "A-1"])


def write_gct(frame, path):
    body = frame.assign(Description="na")[["Description", *frame]].to_csv(sep="\t")
    path.write_text(f"#1.2\n{frame.shape[0]}\t{frame.shape[1]}\nName{body}")


def write_h5ad(frame, path, kind=np.asarray):
    obs, var = (pd.DataFrame(index=names) for names in (frame.columns, frame.index))
    anndata.AnnData(kind(frame.to_numpy().T), obs, var).write_h5ad(path)


WRITERS = {
    "x.csv": pd.DataFrame.to_csv,
    "x.tsv.gz": lambda frame, path: frame.to_csv(path, sep="\t"),
    "x.xlsx": pd.DataFrame.to_excel,
    "x.parquet": pd.DataFrame.to_parquet,
    "flat.parquet": lambda frame, path: frame.reset_index(names="id").to_parquet(path),
    "dense.h5ad": write_h5ad,
    "csr.h5ad": lambda frame, path: write_h5ad(frame, path, csr_matrix),
    "csc.h5ad": lambda frame, path: write_h5ad(frame, path, csc_matrix),
    "x.gct": write_gct,
}


@pytest.mark.parametrize("name", WRITERS)
@settings(derandomize=True, deadline=None, max_examples=6, database=None)
@given(
    samples=st.lists(
        st.from_regex(r"(00\d\d|S[-. _é]?\d)", fullmatch=True).filter(lambda s: s[-1].isascii()),
        min_size=1,
        max_size=4,
        unique=True,
    ),
    seed=st.integers(0, 1000),
    decimals=st.integers(0, 6),
    turned=st.booleans(),
)
def test_any_table_comes_back_from_any_format_either_way_round(
    tmp_path_factory, name, samples, seed, decimals, turned
):
    values = np.random.default_rng(seed).uniform(-2, 15, (3, len(samples))).round(decimals)
    frame = pd.DataFrame(values, GENES, samples)
    path = tmp_path_factory.getbasetemp() / name
    WRITERS[name](frame.T if turned else frame, path)
    clinical = pd.DataFrame({"sample": samples[::-1]})
    cohort = read_cohort(path, clinical=clinical, unit="log2")
    pd.testing.assert_frame_equal(cohort.to_df(), frame.T, check_exact=True)


@pytest.mark.parametrize("corner", ["", "X", "Unnamed: 0"])
def test_the_row_numbers_of_a_filtered_table_are_no_entrez_ids(tmp_path, corner):
    (tmp_path / "x.csv").write_text(f"{corner},gene,s\n2,CD8A,100\n9,GZMB,7\n")
    assert read_cohort(tmp_path / "x.csv").var["source_id"].tolist() == ["CD8A", "GZMB"]


def test_sheets_are_named_after_the_file(tmp_path):
    with pd.ExcelWriter(tmp_path / "x.xlsx") as book:
        COUNTS.to_excel(book, sheet_name="RNA", startrow=2, startcol=1)
        book.sheets["RNA"]["A1"] = "Supplementary Table 1"
        clinical = pd.DataFrame({"ID": [40, "A-1"], "OS months": [1.234, 7]})
        clinical.to_excel(book, sheet_name="Patients", index=False)
    cohort = read_cohort(tmp_path / "x.xlsx#rna", clinical=tmp_path / "x.xlsx#Patients")
    pd.testing.assert_frame_equal(cohort.to_df("counts"), COUNTS.T)
    assert cohort.obs["os_months"].tolist() == [1.234, 7]
    with pytest.raises(InputError, match=r"sheets 'RNA', 'Patients'.*x.xlsx#RNA"):
        read_cohort(tmp_path / "x.xlsx")


def test_an_h5ad_gives_its_counts_and_samples_and_any_layer_by_name(tmp_path):
    obs = pd.DataFrame({"response": ["PR", "SD"]}, COUNTS.columns)
    logged, layers = np.log2(COUNTS.T.to_numpy() + 1), {"counts": csr_matrix(COUNTS.T)}
    data = anndata.AnnData(logged, obs, pd.DataFrame(index=GENES), layers=layers)
    data.write_h5ad(tmp_path / "x.h5ad")
    cohort = read_cohort(tmp_path / "x.h5ad")
    pd.testing.assert_frame_equal(cohort.to_df("counts"), COUNTS.T)
    assert cohort.obs["responder"].tolist() == [True, False]
    np.testing.assert_array_equal(read_cohort(tmp_path / "x.h5ad#X", unit="log2").X, logged)


def test_a_saved_cohort_takes_a_new_clinical_table_and_says_what_it_loses(tmp_path):
    first = read_cohort(COUNTS)
    first.obsm["scores"] = np.ones((2, 1))
    write_cohort(first, tmp_path / "x.h5ad")
    assert "scores" in read_cohort(tmp_path / "x.h5ad").obsm
    clinical = pd.DataFrame({"sample": ["A-1"], "age": [61]})
    second = read_cohort(tmp_path / "x.h5ad", clinical=clinical)
    np.testing.assert_array_equal(second.X, first.X)
    assert second.obs.loc["A-1", "age"] == 61
    assert any("without its 'scores'" in line for line in info(second).log)


def test_gct_1_3_brings_its_sample_annotations(tmp_path):
    (tmp_path / "x.gct").write_text(
        "#1.3\n1\t2\t1\t1\nid\tsymbol\ta\tb\nrecist\tna\tCR\tPD\np1\tCD8A\t100\t7\n"
    )
    cohort = read_cohort(tmp_path / "x.gct")
    assert cohort.to_df("counts").to_dict() == {"CD8A": {"a": 100, "b": 7}}
    assert cohort.obs["recist"].tolist() == ["CR", "PD"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.gct", "#1.2\n2\t1\nName\tDescription\ta\nCD8A\tna\t100\n", "declares 2 rows"),
        ("x.gct", "#1.2\n2000000\t90\nName\tDescription\ta\n", "too large"),
        ("x.xlsx", "gene,a\n", "not an Excel workbook"),
        ("x.parquet", "gene,a\n", "as Parquet"),
        ("x.h5ad", "gene,a\n", "not an .h5ad file"),
        ("x.csv", "sample,age,OS days,site\na,61,300,4\n", "clinical table.*clinical="),
        ("x.tab", "N_unmapped\t5\t5\t5\nCD8A\t90\t2\t88\n", "three counts of one sample"),
    ],
)
def test_a_wrong_file_explains_itself(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        read_cohort(tmp_path / name)


def test_a_huge_h5ad_is_refused_from_its_shape_alone(tmp_path):
    with h5py.File(tmp_path / "x.h5ad", "w") as file:
        file.create_dataset("X", (200_000, 200_000), "f8", chunks=(8, 8))
    with pytest.raises(InputError, match="too large"):
        read_cohort(tmp_path / "x.h5ad")


def test_a_huge_parquet_file_is_refused_from_its_footer(tmp_path, monkeypatch):
    pd.DataFrame({"a": np.zeros(table.MAX_LONG + 1, "i1")}).to_parquet(tmp_path / "x.parquet")
    monkeypatch.delattr(pyarrow.parquet.ParquetFile, "read")
    with pytest.raises(InputError, match="too large"):
        read_cohort(tmp_path / "x.parquet")


def test_an_endless_line_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "MAX_LINE", 100)
    (tmp_path / "x.csv").write_text("gene" + ",s" * 100)
    with pytest.raises(InputError, match="too large"):
        read_cohort(tmp_path / "x.csv")


def test_the_limits_are_well_above_a_large_study():
    table.check_size("study", 120_000, 8_000)
    with pytest.raises(InputError, match="too large"):
        table.check_size("study", 120_000, 9_000)


def test_an_anndata_of_counts_keeps_its_obsm_and_uns_for_the_samples_that_stay():
    samples = ["TCGA.2F.A9KO.11A", "TCGA.2F.A9KO.01A"]
    data = anndata.AnnData(COUNTS.set_axis(samples, axis=1).T, uns={"notes": {"run": 7}})
    data.obsm["X_pca"], data.obsm["qc"] = np.eye(2), pd.DataFrame({"rin": [5, 9]}, samples)
    cohort = read_cohort(data)
    assert cohort.obsm["X_pca"].tolist() == [[0, 1]]
    assert cohort.obsm["qc"]["rin"].to_dict() == {"TCGA-2F-A9KO-01A": 9}
    cohort.uns["notes"]["run"] += 1
    assert (cohort.uns["notes"], data.uns) == ({"run": 8}, {"notes": {"run": 7}})

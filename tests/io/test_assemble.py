import hashlib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from uc_bridge.cohort import info
from uc_bridge.errors import InputError
from uc_bridge.io import read_cohort

COUNTS = pd.DataFrame({"0040": [100, 300, 600], "A-1": [0, 50, 150]}, index=["GA", "GB", "GC"])
CLINICAL = pd.DataFrame({"sample": ["A-1", "0040"], "recist": ["PD", "CR"]})
EXPECTED_X = np.log2(np.array([[1e5, 3e5, 6e5], [0, 2.5e5, 7.5e5]]) + 1)


def test_files_give_a_cohort_that_records_them(tmp_path):
    COUNTS.to_csv(tmp_path / "trial.tsv.gz", sep="\t")
    CLINICAL.to_csv(tmp_path / "clinical.csv")
    cohort = read_cohort(tmp_path / "trial.tsv.gz", clinical=str(tmp_path / "clinical.csv"))
    np.testing.assert_allclose(cohort.X, EXPECTED_X)
    assert cohort.obs["responder"].to_dict() == {"0040": True, "A-1": False}
    record = info(cohort)
    assert (record.name, record.unit, record.scale) == ("trial", "counts", "log2-panel-cpm")
    digest = hashlib.sha256((tmp_path / "clinical.csv").read_bytes()).hexdigest()
    assert record.sources["clinical"] == f"clinical.csv sha256:{digest}"
    assert str(tmp_path) not in repr(record)


@pytest.mark.parametrize(
    ("expression", "clinical"),
    [
        (COUNTS.T, CLINICAL),
        (COUNTS.T.assign(Response=[1, 0], os_days=[400, 20], label=[1, 0]), CLINICAL),
        (COUNTS.T.rename_axis("sample").reset_index(), CLINICAL),
        (COUNTS.rename_axis("sample"), CLINICAL),
        (COUNTS.rename_axis("gene").reset_index(), CLINICAL.set_index("sample")),
        (COUNTS.set_axis(["X0040", "A.1"], axis=1), CLINICAL),
        (COUNTS.set_axis([40, "A-1"], axis=1), CLINICAL),
        (COUNTS, CLINICAL.assign(sample=["A.1", "40"])),
        (COUNTS, pd.concat([CLINICAL, CLINICAL], ignore_index=True)),
        (pd.concat([COUNTS, COUNTS[:2].set_axis(["__no_feature", "Total"])]), CLINICAL),
        (COUNTS.assign(Description="text", Entrez_Gene_Id=[7, 8, 9]), CLINICAL),
    ],
)
def test_the_same_cohort_whatever_the_arrangement(expression, clinical):
    cohort = read_cohort(expression, clinical=clinical, unit="counts")
    np.testing.assert_allclose(cohort.X, EXPECTED_X)
    assert cohort.obs["recist"].to_dict() == {"0040": "CR", "A-1": "PD"}
    assert list(cohort.var_names) == ["GA", "GB", "GC"]


@pytest.mark.parametrize(
    "expression", [COUNTS.T.rename_axis("Sample ID"), COUNTS.rename({"GA": "CD8A", "GB": "B2M"}).T]
)
def test_samples_in_rows_are_recognised_without_a_clinical_table(expression):
    assert list(read_cohort(expression).obs_names) == ["0040", "A-1"]


def test_unmatched_samples_are_counted():
    clinical = pd.DataFrame({"sample": ["0040", "other"], "recist": ["CR", "PD"]})
    cohort = read_cohort(COUNTS, clinical=clinical)
    assert cohort.obs["responder"].isna().tolist() == [False, True]
    log = "\n".join(info(cohort).log)
    assert "clinical rows with no expression: 'other'" in log
    assert "samples with no clinical row: 'A-1'" in log


@pytest.mark.parametrize(
    ("expression", "options", "message"),
    [
        (COUNTS, {"clinical": CLINICAL.assign(sample=["p", "q"])}, "no sample IDs.*'0040'.*'p'"),
        (COUNTS, {"clinical": CLINICAL.assign(sample="0040")}, "disagree for '0040'"),
        (COUNTS.set_axis(["a", "a"], axis=1), {}, "repeats the sample IDs 'a'"),
        (COUNTS.replace(50, np.nan), {}, "lacks 1 values, in samples 'A-1', genes 'GB'"),
        (COUNTS.replace(50, -1), {"unit": "counts"}, "samples 'A-1', genes 'GB'.*negative"),
        (COUNTS.replace(50, -np.inf), {"unit": "log2"}, "infinite"),
        (COUNTS.set_axis(["TPM", "NumReads"], axis=1), {}, "several measures of one sample"),
        (COUNTS, {"unit": "rpm"}, "Unknown unit"),
        (COUNTS, {"mapping": {"age": "x"}}, "clinical="),
        (COUNTS, {"genes": pd.DataFrame({"gene": ["x"], "length": [5]})}, "names none"),
        (COUNTS, {"genes": pd.DataFrame({"gene": ["GA"], "size": [5]})}, "no symbols or lengths"),
        (COUNTS.reset_index(drop=True), {}, "needs IDs"),
        (COUNTS.rename(lambda _: "").rename_axis("gene"), {"genes": CLINICAL}, "no gene IDs"),
        (pd.DataFrame({"a": range(100), "b": 0}).rename("G{}".format), {}, "only zeros for 'b'"),
    ],
)
def test_wrong_input_is_refused(expression, options, message):
    with pytest.raises(InputError, match=message):
        read_cohort(expression, **options)


def test_a_row_of_counts_is_not_taken_for_a_header(tmp_path):
    (tmp_path / "one.txt").write_text("GA\t100\nGB\t300\nGC\t600\n")
    with pytest.raises(InputError, match="no header"):
        read_cohort(tmp_path / "one.txt")


def test_symbols_merge_and_genes_without_one_count_towards_depth():
    ids = [f"ENSG0999999999{i}" for i in range(1, 6)]
    counts = pd.DataFrame({"s": [100, 200, 300, 150, 250, 250]}, index=[*ids, ids[4]])
    genes = pd.DataFrame(
        {
            "gene_id": [f"{gene}.7" for gene in (*ids, ids[4])],
            "Gene Symbol": ["A", "B", "A", None, "C", "D"],
            "length": [10, 20, 30, 40, 50, 50],
        }
    )
    cohort = read_cohort(counts, genes=genes.iloc[::-1])
    assert list(cohort.var_names) == ["A", "B", ids[3], ids[4]]
    assert cohort.layers["counts"].tolist() == [[400, 200, 150, 250]]
    np.testing.assert_allclose(cohort.X, np.log2(cohort.layers["counts"] * 1000 + 1))
    assert cohort.var.loc["A", "source_id"] == f"{ids[0]};{ids[2]}"
    np.testing.assert_array_equal(cohort.var["length"], [np.nan, 20, 40, 50])


def test_words_that_resemble_a_missing_value_stay():
    genes = pd.DataFrame({"gene_id": ["GA", "GB", "GC"], "symbol": ["UNK", "---", "NA"]})
    cohort = read_cohort(COUNTS, clinical=CLINICAL.assign(tissue=["NAT", "None"]), genes=genes)
    assert list(cohort.var_names) == ["UNK", "GB", "GC"]
    assert cohort.obs["tissue"].tolist() == ["None", "NAT"]


def test_arrays_keep_missing_values_and_average_probes():
    frame = pd.DataFrame({"a": [6.5, 8.5, np.nan], "b": [np.nan, 7.5, 9.5]}, index=["G", "G", "H"])
    np.testing.assert_array_equal(read_cohort(frame, unit="log2").X, [[7.5, np.nan], [7.5, 9.5]])


def test_the_callers_frame_is_not_shared():
    frame = pd.DataFrame({"a": [6.5, 8.5]}, index=["G", "H"])
    read_cohort(frame, unit="log2").X[:] = 0
    assert frame["a"].tolist() == [6.5, 8.5]


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(st.integers(0, 10**6), st.sampled_from(["counts", "tpm", "fpkm", "log2-counts", "log2"]))
def test_order_and_other_samples_change_no_number(seed, unit):
    rng = np.random.default_rng(seed)
    values = rng.lognormal(5, 1.5, (60, 5))
    genes = [f"G{i}" for i in rng.integers(0, 20, 60)]
    frame = pd.DataFrame(np.log2(values + 1) if "log" in unit else values, genes, list("abcde"))
    whole = read_cohort(frame, unit=unit).to_df()
    part = read_cohort(frame.iloc[rng.permutation(60), [4, 0, 2]], unit=unit).to_df()
    pd.testing.assert_frame_equal(part, whole.loc[part.index, part.columns], check_exact=True)

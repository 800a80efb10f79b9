import numpy as np
import pandas as pd
import pytest

from uc_bridge.cohort import UNITS, info
from uc_bridge.errors import InputError
from uc_bridge.io import read_cohort, read_gene_sets, read_scores
from uc_bridge.pp import check_unit

PANEL_Z = "imvigor210/panel_z.tsv.gz"


@pytest.fixture(scope="module")
def data(shared):
    return shared / "data"


def test_imvigor210(data):
    cohort = read_cohort(data / PANEL_Z, clinical=data / "imvigor210/clinical.csv")
    obs = cohort.obs
    assert (cohort.shape, info(cohort).unit) == ((348, 2029), "zscore")
    assert (obs["responder"].count(), obs["responder"].sum()) == (298, 68)
    assert obs["patient"].nunique() == 347
    assert (obs["tmb"].notna() & obs["responder"].notna()).sum() == 234
    assert (obs["os_event"].sum(), obs["liver_mets"].sum()) == (232, 98)
    assert obs["pdl1_ic"].value_counts().to_dict() == {0: 97, 1: 132, 2: 118}
    assert "age" not in obs
    assert info(cohort).field_units == {"tmb": "per-mb", "tnb": "per-mb"}
    expected = pd.read_csv(data / PANEL_Z, sep="\t", index_col=0, float_precision="round_trip")
    np.testing.assert_array_equal(cohort.X, expected.T)


def test_snyder(data):
    folder = data / "snyder2017"
    cohort = read_cohort(
        folder / "log2counts.tsv.gz", clinical=folder / "clinical.csv", unit="log2-counts"
    )
    obs = cohort.obs
    assert (obs["responder"].count(), obs["responder"].sum()) == (21, 7)
    assert obs.loc["0471", ["recist", "os_event", "tmb"]].tolist() == ["PD", 1, 198]
    assert obs.loc["0471", "os_months"] == pytest.approx(329 / 30.4375)
    assert (info(cohort).scale, info(cohort).field_units["tmb"]) == ("log2-cpm", "count")


@pytest.mark.parametrize(
    ("folder", "expected"),
    [
        ("tcga_blca", {"os": (403, 178), "dss": (394, 122), "pfs": (407, 174)}),
        ("gse13507", {"os": (165, 69), "dss": (165, 32)}),
    ],
)
def test_survival_presets(data, folder, expected):
    clinical = data / folder / "clinical.tsv"
    samples = pd.read_csv(clinical, sep="\t")["sample"].tolist()
    obs = read_cohort(pd.DataFrame(100, ["CD8A"], samples), clinical=clinical).obs
    events = {endpoint: obs[f"{endpoint}_event"] for endpoint in expected}
    assert {name: (event.count(), event.sum()) for name, event in events.items()} == expected
    assert all(obs[f"{endpoint}_months"].max() < 170 for endpoint in expected)


@pytest.mark.parametrize(
    ("path", "accepted"),
    [
        (PANEL_Z, {"zscore"}),
        ("imvigor210/counts_192.tsv.gz", {"counts"}),
        ("imvigor210/panel_log2tpm.tsv.gz", {"log2-tpm", "log2"}),
        ("imvigor210/genome_log2tpm_86.tsv.gz", {"log2-tpm", "log2"}),
        ("snyder2017/log2counts.tsv.gz", {"log2-counts", "log2"}),
    ],
)
def test_real_values_fit_only_their_own_unit(data, path, accepted):
    x = pd.read_csv(data / path, sep="\t", index_col=0).to_numpy(dtype=float).T

    def fits(unit):
        try:
            check_unit(x, unit, path)
        except InputError:
            return False
        return True

    assert set(filter(fits, UNITS)) == accepted


def test_any_one_z_scored_sample_is_accepted(data):
    x = pd.read_csv(data / PANEL_Z, sep="\t", index_col=0).to_numpy().T
    assert all(check_unit(sample[None], "zscore", "one sample") is None for sample in x)


def test_cbioportal_clinical_table(data):
    expression = pd.DataFrame(7.5, ["CD8A"], ["TCGA.A1.A0SK"])
    clinical = data / "formats/cbioportal/data_clinical_patients.txt"
    obs = read_cohort(expression, clinical=clinical, unit="log2").obs
    assert obs.loc["TCGA-A1-A0SK", ["os_months", "os_event"]].tolist() == [31.77, 1]


def test_published_scores_and_gene_sets(data):
    assert read_scores(data / "imvigor210/cibersort.tsv").shape == (348, 22)
    hallmark = read_gene_sets(data / "resources/hallmark.gmt")
    assert (len(hallmark), len(hallmark["HALLMARK_HYPOXIA"])) == (50, 200)


def test_a_series_matrix_gives_the_fields_of_the_curated_table(data):
    folder = data / "gse176307"
    ours, curated = (
        read_cohort(folder / "log2tpm.tsv", clinical=folder / name, unit="log2-tpm").obs
        for name in ("GSE176307_series_matrix.txt.gz", "clinical.tsv")
    )
    fields = ["recist", "tmb", "ecog", "sex", "age", "os_months", "os_event", "pfs_months"]
    pd.testing.assert_frame_equal(ours[fields], curated[fields])

import pandas as pd
import pytest

from tests.planted_subtypes import cohort_of
from tests.rscript import rscript
from uc_bridge.errors import InputError
from uc_bridge.io.mutation_files import read_fmone
from uc_bridge.io.mutations import add_mutations
from uc_bridge.tl.mutations import mutation_load, mutation_status


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fmone")
    rscript(
        f"""
        m <- function(...) matrix(c(...), 2, 3, dimnames = list(c("TP53", "TERT"), 1:3))
        assays <- list2env(list(
          known_short = m("c.1G>A_p.R2Q(0.4,3); c.5G>A_p.splice site 5G>A(0.2,9)",
                          "c.-124C>T_p.promoter -124C>T(0.2,7)", "", "", "", ""),
          deletion = m("", "", "loss(0, exons 5 of 5)", "", "", ""), gain = m("")))
        samples <- structure(list(), data = data.frame(ANONPT_ID = 11:13))
        fmone <- structure(list(), assayData = assays, phenoData = samples)
        save(fmone, file = "{folder}/fmone.RData")
        save(samples, file = "{folder}/other.RData")
        list()
        """
    )
    (folder / "text.RData").write_text("not R data")
    return folder


def test_calls_join_by_patient_and_copy_number_is_asked_for(folder):
    calls = read_fmone(folder / "fmone.RData")
    assert calls.variants["kind"].tolist() == ["deletion", "missense", "splice site", "promoter"]
    x = pd.DataFrame(1.0, index=list("abcd"), columns=["RB1"])
    cohort = cohort_of(x, patient=["13", "12", "11", "14"])
    add_mutations(cohort, folder / "fmone.RData")
    assert mutation_status(cohort, "TP53")["TP53"].tolist() == [False, False, True, pd.NA]
    deleted = mutation_status(cohort, "TP53", kinds=["deletion"])["TP53"]
    assert deleted.tolist() == [False, True, False, pd.NA]
    with pytest.raises(InputError, match="only likely drivers"):
        mutation_load(cohort)


@pytest.mark.parametrize(
    ("name", "message"),
    [("other", "no FoundationOne calls"), ("text", "cannot be read"), ("absent", "no file")],
)
def test_other_files_are_refused(folder, name, message):
    with pytest.raises(InputError, match=message):
        read_fmone(folder / f"{name}.RData")


def test_the_real_file_against_plain_r(shared):
    path = shared / "data/imvigor210/fmone.RData"
    plain = rscript(
        f"""load("{path}"); a <- attr(fmone, "assayData")
        list(n = rowSums(a$known_short != "" | a$likely_short != ""))"""
    )["n"].iloc[:, 0]
    calls = read_fmone(path)
    short = calls.variants.query("kind not in ('amplification', 'deletion', 'gain')")
    assert short.groupby("gene")["sample"].nunique().to_dict() == plain[plain > 0].to_dict()
    assert (len(calls.samples), len(calls.panel)) == (293, 392)

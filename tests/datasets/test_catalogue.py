"""The catalogue of checkpoint-inhibitor cohorts, against the papers' counts and the real files."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import uc_bridge as ucb
from tests.rscript import rscript
from uc_bridge.cli import main
from uc_bridge.cohort import info, numeric
from uc_bridge.datasets import ready
from uc_bridge.datasets.catalogue import checkpoint_cohorts, find, names
from uc_bridge.datasets.fetching import load_for_pool
from uc_bridge.datasets.readers.clinsets import read_experiment
from uc_bridge.errors import InputError, UcBridgeError
from uc_bridge.pp.origins import from_origin, public_patients, unknown_origin
from uc_bridge.pp.specimens import cancer_named

HWANG = "ICB_Hwang__Lung__PD-(L)1.rda"
# A folder that is laid out for UC_BRIDGE_MIRROR, with the real files that ../shared lacks.
REAL_FILES = os.environ.get("UC_BRIDGE_TEST_MIRROR")

# Patients, responders, patients with a known response, deaths, and patients in a pool.
COUNTS = {
    "gide2019": (41, 19, 41, 24, 41),
    "hugo2016": (27, 14, 27, 12, 27),
    "hwang2020": (21, 9, 21, 14, 21),
    "imvigor210-other-sites": (86, 17, 74, 57, 86),
    "jerby-arnon2018": (112, 39, 103, 0, 112),
    "jung2019": (27, 8, 27, 0, 27),
    "limagne2022-2": (26, 10, 26, 0, 26),
    "liu2019": (121, 47, 121, 62, 121),
    "miao2018": (27, 13, 27, 15, 26),
    "miao2018-kidney": (33, 8, 33, 10, 29),
    "nathanson2017": (24, 8, 24, 16, 9),
    "padron2022": (45, 22, 42, 34, 45),
    "ravi2023-combinations": (18, 10, 18, 7, 18),
    "riaz2017": (46, 9, 44, 30, 46),
    "roh2017": (16, 4, 16, 5, 16),
    "samstein2019": (215, 0, 0, 95, 192),
    "shiuan2021": (15, 6, 13, 0, 15),
    "snyder2017-clinsets": (25, 7, 21, 17, 25),
    "thibaudin2023": (34, 23, 34, 15, 34),
    "valero2021": (111, 22, 111, 76, 91),
    "vanallen2015": (42, 7, 41, 29, 42),
    "vandenende2021": (35, 12, 32, 0, 35),
    "zhao2019": (17, 10, 17, 9, 17),
}
CXCL9_AUCS = {"gide2019": 0.84, "hugo2016": 0.51, "liu2019": 0.56}


@pytest.fixture
def serve(shared, publish):
    """Put a dataset's real files on the mirror, or skip the test if they are not here."""

    def put(name):
        dataset = find(name)
        for remote in map(dataset.remote, dataset.files):
            address = remote.url.partition("://")[2]
            places = [shared / "data/clinsets/data" / address.partition("/data/")[2]]
            places += [Path(REAL_FILES, address)] if REAL_FILES else []
            if not (found := [place for place in places if place.is_file()]):
                pytest.skip(f"{remote.name} is not here: set UC_BRIDGE_TEST_MIRROR")
            publish(address, found[0].read_bytes())
        return dataset

    return put


def test_it_has_twenty_studies_and_1500_patients_with_expression():
    copies = ("snyder2017", "jerby-arnon2018")
    distinct = [d for d in checkpoint_cohorts() if d.has_expression and d.name not in copies]
    assert len({dataset.study for dataset in distinct}) >= 20
    assert sum(dataset.patients for dataset in distinct) >= 1500
    for dataset in checkpoint_cohorts():
        assert all((dataset.citation, dataset.terms, dataset.outcomes, dataset.public_name))
        assert cancer_named(dataset.cancer) == dataset.cancer


def test_the_default_pool_has_one_treatment_and_no_patient_twice():
    pool = [dataset for dataset in checkpoint_cohorts() if dataset.in_default_pool]
    assert {dataset.treatment for dataset in pool} == {"anti-PD-(L)1"}
    pooled = {dataset.public_name for dataset in pool}
    assert len(pooled) == len(pool)
    assert not pooled & {other for dataset in pool for other in dataset.shares_patients_with}


def test_every_r_file_and_every_file_on_github_is_pinned():
    for dataset in map(find, names()):
        for remote in map(dataset.remote, set(dataset.files) - {"pointer"}):
            if re.search(r"(?i)\.rda(ta)?$|github|CoreBiologies", remote.url):
                assert re.fullmatch("[0-9a-f]{64}|[0-9a-f]{40}", remote.sha256 or remote.git_blob)
    assert {name for name in names() if find(name).opened} == set(COUNTS)


def test_the_list_shows_every_cohort(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["fetch", "--list"])
    shown, table = capsys.readouterr().out, ucb.datasets.available()
    assert all(f"\n{name}" in shown for name in table.index)
    assert max(map(len, shown.splitlines())) <= 100
    assert re.search(r"gide2019 +melanoma +41 +response, OS, PFS +RNA +yes +yes", shown)
    assert table.loc["vanallen2015", ["treatment", "pooled"]].tolist() == ["anti-CTLA-4", False]


def test_a_part_of_a_name_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'gide2019'"):
        find("Gide")


@pytest.mark.parametrize("name", COUNTS)
def test_a_cohort_has_its_published_counts(serve, name):
    dataset = serve(name)
    cohort = ucb.datasets.fetch(name)
    responder, died = numeric(cohort, "responder"), numeric(cohort, "os_event")
    known = ~np.isnan(responder)
    found = (cohort.n_obs, np.nansum(responder), known.sum(), np.nansum(died))
    assert (*found, load_for_pool(dataset).n_obs) == COUNTS[name]
    assert (cohort.n_obs, "tmb" in cohort.obs) == (dataset.patients, dataset.has_tmb)
    assert {"os", "pfs"} & set(dataset.outcomes) == {
        endpoint for endpoint in ("os", "pfs") if f"{endpoint}_event" in cohort.obs
    }
    # Progressive disease is a progression, so a censoring flag that is read as an event shows.
    assert not ((numeric(cohort, "recist") == 4) & (numeric(cohort, "pfs_event") == 0)).any()
    assert not (numeric(cohort, "tmb") == 0).all()
    if name in CXCL9_AUCS:
        auc = roc_auc_score(responder, cohort[:, "CXCL9"].X.ravel())
        assert auc == pytest.approx(CXCL9_AUCS[name], abs=0.005)
    if name == "miao2018-kidney":
        assert (cohort.obs["tmb"].count(), info(cohort).field_units) == (16, {"tmb": "count"})
    if name in ("shiuan2021", "hwang2020"):
        assert (info(cohort).scale, "tpm" in cohort.layers) == ("log2", False)


def test_riaz_has_calendar_months_although_the_source_counts_four_weeks(shared):
    file = shared / "data/clinsets/data/ICB_Riaz__Melanoma__PD-(L)1.rda"
    source = read_experiment(file)[1]["survival_time_os"]
    days = pd.read_csv(shared / "data/riaz2017/clinical.tsv", sep="\t").groupby("patient").first()
    expected = days.loc[source.index, "os_days"].tolist()
    assert (source * find("riaz2017").days_per_month).tolist() == pytest.approx(expected)


def test_a_file_reads_as_it_does_in_r(shared):
    file = shared / "data/clinsets/data" / HWANG
    in_r = rscript(
        f"load('{file}'); x <- dat_icb@assays@data@listData[[1]]; d <- dat_icb@colData@listData\n"
        "list(r = data.frame(unlist(x['CXCL9', ]), colSums(x), d$survival_time_os))"
    )["r"]
    values, samples = read_experiment(file)
    ours = [values.loc["CXCL9"], values.sum(), samples["survival_time_os"]]
    np.testing.assert_allclose(np.column_stack(ours), in_r, rtol=1e-12)


def test_files_on_disk_and_a_file_that_is_something_else(shared, tmp_path, server):
    shutil.copy(shared / "data/clinsets/data" / HWANG, tmp_path)
    assert ucb.datasets.fetch("hwang2020", path=tmp_path).n_obs == 21
    with pytest.raises(InputError, match="not the published file of Hwang 2020"):
        ucb.datasets.fetch("hwang2020", path=shared / "data/formats/r_objects/tibble.RData")
    assert server.requests == []


def test_a_ready_cohort_is_reused_until_what_made_it_changes(serve, server, monkeypatch):
    dataset = serve("hwang2020")
    first = load_for_pool(dataset)
    assert first.obs_names.is_monotonic_increasing
    assert first.var_names.is_monotonic_increasing
    shutil.rmtree(server.folder)
    again = ready.load(dataset)
    assert (again.X == first.X).all()
    assert (info(again), set(again.uns)) == (info(first), set(first.uns))
    assert ready.load(replace(dataset, responder_pattern="N")) is None
    monkeypatch.setattr(ready, "_reading_code", lambda: "another version")
    assert ready.load(dataset) is None
    assert load_for_pool(dataset).n_obs == 21
    assert len(server.requests) == 1


def test_a_failed_source_is_named_and_its_stand_in_says_what_it_is(serve):
    with pytest.raises(UcBridgeError, match=r"^Kim 2018 could not be read.*404"):
        load_for_pool(find("kim2018"))
    serve("hwang2020")
    with pytest.warns(UserWarning, match="Hwang 2020 stands in for Kim 2018"):
        cohort = load_for_pool(replace(find("kim2018"), stand_in="hwang2020"))
    assert info(cohort).title == "Hwang 2020"


@pytest.mark.parametrize("name", ["gide2019", "hugo2016", "riaz2017", "valero2021"])
def test_a_users_own_copy_is_recognised_under_any_ids(shared, name):
    table = pd.read_csv(shared / "data" / name / "clinical.tsv", sep="\t")
    table = table.filter(regex="^(sample|patient|recist|sex|os_.*)$")
    renamed = table.assign(sample=[f"S{number}" for number in range(len(table))])
    for clinical in (table, renamed):
        cohort = ucb.io.read_cohort(clinical=clinical)
        assert set(public_patients(cohort)) == {name}
        assert not any(from_origin(cohort, "liu2019"))


def test_a_bladder_cohort_is_not_suspected_of_holding_melanoma_patients(shared):
    table = shared / "data/gse176307/clinical.tsv"
    bladder, melanoma = (
        ucb.io.read_cohort(
            clinical=pd.read_csv(table, sep="\t").filter(regex="^os_|sample"), cancer=c
        )
        for c in ("urothelial", "melanoma")
    )
    assert unknown_origin(bladder, "hugo2016") is None
    assert "Hugo 2016" in unknown_origin(melanoma, "hugo2016")

import json

import pandas as pd
import pytest

import uc_bridge as ucb
from uc_bridge.evaluate import provenance
from uc_bridge.evaluate.sharing import shared_cohort
from uc_bridge.runtime.output import results_folder


@pytest.fixture(scope="module")
def cohort():
    return ucb.datasets.simulate(40, 30)


def compare(cohort, **options):
    return ucb.compare(cohort, "pdl1", endpoint="os", repeats=1, jobs=1, **options)


def test_a_results_folder(cohort, tmp_path):
    (tmp_path / "figures").mkdir()
    own_files = [tmp_path / "notes.txt", tmp_path / "figures/mine.svg"]
    for path in own_files:
        path.write_text("mine")
    result = compare(cohort, scores=cohort.obs["age"].rename("=1+1/2"), output=tmp_path)

    metrics = pd.read_csv(tmp_path / "metrics.tsv", sep="\t")
    pd.testing.assert_series_equal(metrics["estimate"], result.metrics["estimate"])
    assert set(metrics["method"]) == {"pdl1", "'=1+1/2"}
    run = json.loads((tmp_path / "run.json").read_text())
    assert {"R", "Python", "uc_bridge"} <= set(run["versions"])
    assert all((tmp_path / name).is_file() for name in run["files"])
    stored = ucb.io.load_cohort(tmp_path / "cohort.h5ad")
    assert stored.obsm["scores"]["pdl1"].equals(-cohort.obs["pdl1_ic"])

    result.write(tmp_path)
    with pytest.raises(ucb.InputError, match="holds other results"):
        compare(cohort, output=tmp_path)
    with pytest.raises(ucb.InputError, match="would replace their input"):
        compare(tmp_path / "cohort.h5ad", output=tmp_path, overwrite=True)
    ucb.compare(cohort, "lasso-cox", jobs=1, output=tmp_path, overwrite=True)
    left = {path.stem for path in (tmp_path / "figures").iterdir()}
    assert left == {"mine", "01-flow-of-patients-in-simulated", "02-components-and-library-sizes"}
    assert [path.read_text() for path in own_files] == ["mine", "mine"]


def test_other_parameters_or_gene_sets_make_other_results(cohort, tmp_path):
    def run(penalty=1.0, genes=20):
        spec = ucb.models.MethodSpec.of("mine", ucb.models.Ridge(penalty), "The same summary")
        sets = {"first": list(cohort.var_names[:genes])}
        ucb.compare(cohort, [spec], repeats=1, jobs=1, gene_sets=sets, output=tmp_path)

    run()
    run()
    for change in ({"penalty": 2.0}, {"genes": 21}):
        with pytest.raises(ucb.InputError, match="holds other results"):
            run(**change)


def test_a_failed_write_leaves_nothing(cohort, tmp_path):
    with pytest.raises(AttributeError):
        compare(cohort).write(tmp_path / "out", sections=["not a section"])
    assert not list(tmp_path.iterdir())


def test_any_method_name_survives_the_cohort_file(cohort, tmp_path):
    names = ["a/b", "a_b", "a", "_index", ".", "/X"]
    scores = pd.DataFrame({name: cohort.obs["age"] + at for at, name in enumerate(names)})
    annotated = shared_cohort(compare(cohort, scores=scores))
    ucb.io.write_cohort(annotated, tmp_path / "c.h5ad")
    stored = ucb.io.load_cohort(tmp_path / "c.h5ad").obsm["scores"]
    assert stored[names].equals(scores.astype(float))


def test_a_table_name_is_never_a_path(cohort, tmp_path):
    result = compare(cohort)
    for name in (str(tmp_path / "outside"), "../lost", "metrics"):
        with pytest.raises(ucb.InputError, match="cannot be files of their own"):
            result.write(tmp_path / "out", tables={name: result.metrics})
    assert not list(tmp_path.iterdir())


def test_repeating_a_run_keeps_the_tables_added_to_it(tmp_path):
    def write(*names, overwrite=False):
        with results_folder(tmp_path, {"parameters": 1}, overwrite=overwrite) as draft:
            for name in names:
                (draft / name).write_text("")
        return {path.name for path in tmp_path.glob("*.tsv")}

    write("metrics.tsv", "added.tsv")
    assert write("metrics.tsv") == {"metrics.tsv", "added.tsv"}
    assert write("metrics.tsv", overwrite=True) == {"metrics.tsv"}


def test_a_cohort_with_other_layers_is_another_input(cohort):
    other = cohort.copy()
    other.layers["counts"][0, 0] += 1
    assert provenance.describe_cohort("", other) != provenance.describe_cohort("", cohort)


def test_added_value_checks_its_folder_before_fitting(cohort, tmp_path, monkeypatch):
    options = {"endpoint": "os", "repeats": 1, "folds": 2, "jobs": 1, "output": tmp_path}
    ucb.added_value(cohort, "pdl1", **options)

    def fitting(*_, **__):
        raise InterruptedError

    monkeypatch.setattr("uc_bridge.api.compare.execute", fitting)
    with pytest.raises(InterruptedError):
        ucb.added_value(cohort, "pdl1", **options)
    with pytest.raises(ucb.InputError, match="holds other results"):
        ucb.added_value(cohort, "tmb", **options)

import pandas as pd
import pytest

from uc_bridge import r
from uc_bridge.cli.cohorts import import_cohort, overlap
from uc_bridge.cohort import info
from uc_bridge.errors import InputError
from uc_bridge.io import load_cohort, read_cohort


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "x.csv").write_text("gene,0040,0471\nCD8A,100,5\nGZMB,7,900\n")
    (tmp_path / "c.csv").write_text("id;Response;t=days;dead\n0471;PD;365,25;1\n0040;CR;20;0\n")
    return tmp_path


def test_import_writes_a_cohort_and_says_what_it_did(cli, folder):
    arguments = ["x.csv", "--clinical", "c.csv", "--map", "os_days=t=days", "-o", "out/trial.h5ad"]
    done = cli("import", *arguments, cwd=folder)
    assert (done.returncode, done.stderr) == (0, "")
    assert "os_months <- 't=days'" in done.stdout
    cohort = load_cohort(folder / "out/trial.h5ad")
    assert cohort.obs.loc["0471", ["os_months", "os_event"]].tolist() == [12, 1]
    assert info(cohort).name == "trial"


def test_wrong_input_gets_one_message_and_no_output(cli, folder):
    done = cli("import", "x.csv", "--unit", "log2", "-o", "trial.h5ad", cwd=folder)
    assert done.returncode == 1
    assert done.stderr.startswith("Error: x.csv cannot be in the unit log2")
    assert done.stderr.count("\n") == 1
    assert sorted(path.name for path in folder.iterdir()) == ["c.csv", "x.csv"]


@pytest.mark.parametrize("name", ["a.h5ad", "a.rds"])
def test_importing_again_replaces_a_cohort_but_no_other_data(folder, name):
    output = folder / name
    import_cohort([folder / "x.csv"], output)
    import_cohort([folder / "x.csv"], output, clinical=folder / "c.csv")
    assert "recist" in read_cohort(output).obs
    (folder / "y.csv").write_text("gene,0040,0471\nCD8A,101,5\nGZMB,7,900\n")
    for content in (output.read_bytes(), b"notes"):
        output.write_bytes(content)
        with pytest.raises(InputError, match="--overwrite"):
            import_cohort([folder / "y.csv"], output)
        assert output.read_bytes() == content
    import_cohort([folder / "y.csv"], output, overwrite=True)
    assert read_cohort(output).layers["counts"][0, 0] == 101


def test_a_plain_r_matrix_of_the_same_samples_is_not_replaced(folder):
    counts = pd.read_csv(folder / "x.csv", index_col=0)
    r.call("saveRDS", r.matrix(counts), str(folder / "mine.rds"))
    with pytest.raises(InputError, match="--overwrite"):
        import_cohort([folder / "x.csv"], folder / "mine.rds")


def test_overlap_replaces_no_other_table(folder):
    import_cohort([folder / "x.csv"], cohort := folder / "a.h5ad")
    (table := folder / "clinical.tsv").write_text("mine")
    with pytest.raises(InputError, match="overwrite=True"):
        overlap(cohort, cohort, table)
    assert table.read_text() == "mine"
    overlap(cohort, cohort, table, overwrite=True)
    overlap(cohort, cohort, table)
    assert table.read_text().startswith("sample_a")


def test_every_unreadable_clinical_column_is_named_at_once(folder):
    (folder / "c.csv").write_text("id,recist,tmb\n0471,PD (clinical),QNS\n0040,CR,3\n")
    with pytest.raises(InputError, match=r"(?s)'PD \(clinical\)'.*\n.*'QNS'") as raised:
        import_cohort([folder / "x.csv"], folder / "a.h5ad", clinical=folder / "c.csv")
    assert str(raised.value).count("\n") == 1


def test_a_table_given_for_a_cohort_is_not_called_damaged(folder):
    with pytest.raises(InputError, match=r"x\.csv is not an \.h5ad file\. Make a cohort"):
        load_cohort(folder / "x.csv")


def test_name_overrides_the_output_stem(folder):
    import_cohort([folder / "x.csv"], folder / "a.h5ad", name="Trial 1")
    assert info(load_cohort(folder / "a.h5ad")).name == "Trial 1"


@pytest.mark.parametrize(
    ("output", "maps", "message"),
    [
        ("x.csv", [], "ending in .h5ad"),
        ("a.h5ad", ["os_days"], "FIELD=COLUMN"),
        ("a.h5ad", ["age=a", "age=b"], "age twice"),
    ],
)
def test_bad_arguments(folder, output, maps, message):
    with pytest.raises(InputError, match=message):
        import_cohort([folder / "x.csv"], folder / output, maps=maps)

import numpy as np
import pytest

import uc_bridge as ucb
from uc_bridge.cli.cohorts import import_cohort

WORK = {
    "a column": lambda c: c.obs.insert(0, "reviewed", True),
    "a corrected value": lambda c: setattr(c, "obs", c.obs.assign(tmb=[3.0, 40.0])),
    "a gene's column": lambda c: c.var.insert(0, "marker", True),
    "an embedding": lambda c: c.obsm.update(X_pca=np.eye(2)),
    "a result": lambda c: c.uns.update(test={"p": 0.1}),
    "an edit inside uns": lambda c: c.uns["uc_bridge"]["field_units"].update(tmb="count"),
    "a layer": lambda c: c.layers.update(scaled=c.X / 2),
    "corrected expression": lambda c: c.X.__setitem__((0, 0), 1),
}


@pytest.fixture
def run(tmp_path):
    (tmp_path / "x.csv").write_text("gene,a,b\nCD8A,100,5\nGZMB,7,900\n")
    (tmp_path / "c.csv").write_text("id,tmb,mut/Mb,when\na,3,1.5,early\nb,4,,\n")
    (tmp_path / "m.maf").write_text("sample,gene,Variant_Classification\na,TP53,Missense\n")
    files = {"clinical": tmp_path / "c.csv", "mutations": tmp_path / "m.maf"}
    return lambda output, **options: import_cohort([tmp_path / "x.csv"], output, **files | options)


@pytest.mark.parametrize(
    ("work", "suffix"),
    [*((work, ".h5ad") for work in WORK), ("a column", ".rds"), ("an edit inside uns", ".rds")],
)
def test_a_cohort_that_was_worked_on_needs_overwrite(run, tmp_path, work, suffix):
    path = tmp_path / f"c{suffix}"
    run(path)
    run(path, maps=["tmb=mut/Mb"])
    cohort = (ucb.io.read_cohort if suffix == ".rds" else ucb.io.load_cohort)(path)
    WORK[work](cohort)
    (ucb.io.write_rds if suffix == ".rds" else ucb.io.write_cohort)(cohort, path)
    before = path.read_bytes()
    with pytest.raises(ucb.InputError, match=r"changed since.*overwrite"):
        run(path)
    assert path.read_bytes() == before
    run(path, overwrite=True)
    assert path.read_bytes() != before

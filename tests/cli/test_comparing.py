import subprocess
import sys

import pandas as pd
import pytest

import uc_bridge as ucb


def auc_rows(folder):
    metrics = pd.read_csv(folder / "metrics.tsv", sep="\t")
    return metrics.query("metric == 'roc_auc'").set_index(["cohort", "method"])


def test_imvigor210_validated_on_snyder(cli, shared, tmp_path):
    for name, table, unit in (
        ("imvigor210", "panel_z.tsv.gz", "zscore"),
        ("snyder2017", "log2counts.tsv.gz", "log2-counts"),
    ):
        folder = shared / "data" / name
        cohort = ucb.io.read_cohort(
            folder / table, clinical=folder / "clinical.csv", unit=unit, name=name
        )
        ucb.io.write_cohort(cohort, tmp_path / f"{name}.h5ad")
    command = "compare imvigor210.h5ad --validate snyder2017.h5ad --methods tmb,tnb,pdl1,ridge,tge8"
    done = cli(*command.split(), "--repeats", 2, "--jobs", 1, "-o", "out", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    rows = auc_rows(tmp_path / "out")
    own = rows.loc["imvigor210"]
    assert own["n"].tolist() == [234, 216, 297, 298, 298]
    assert own["estimate"][:3].tolist() == pytest.approx([0.728, 0.767, 0.618], abs=0.0005)
    assert own.loc["ridge", "estimate"] == pytest.approx(0.70, abs=0.03)
    assert own["derived_here"].tolist() == [False, False, False, False, True]
    assert rows.loc[("snyder2017", "ridge"), ["n", "transductive"]].tolist() == [21, True]


def test_one_class_is_one_message_and_no_output(cli, tmp_path):
    ucb.io.write_cohort(ucb.datasets.simulate(30, 20), tmp_path / "c.h5ad")
    done = cli("compare", "c.h5ad", "--subset", "recist=PD", "-o", "out", cwd=tmp_path)
    assert done.returncode == 1
    assert len(done.stderr.splitlines()) == 1
    for part in ("c.h5ad", "column 'responder'", "one class only"):
        assert part in done.stderr
    assert not (tmp_path / "out").exists()


def test_help_loads_nothing_heavy():
    code = (
        "import sys, uc_bridge.cli\n"
        "try: uc_bridge.cli.main(['--help'])\n"
        "finally: print('heavy:', {'numpy', 'pandas', 'anndata', 'rpy2'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "compare" in done.stdout
    assert "heavy: set()" in done.stdout

"""Files written by earlier releases. If one fails here, mend the reader, never the file."""

import json
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import uc_bridge as ucb
from uc_bridge.cohort import BURDEN_FIELDS, CLINICAL_FIELDS, Info, set_info

STORED = sorted(Path(__file__).with_name("stored").glob("v*/*.ucb"))


def check(path):
    table = pd.read_csv(path.with_suffix(".tsv"), sep="\t", index_col="sample")
    expected, calls, scale = (table.pop(name) for name in ("expected", "expected_call", "scale"))
    obs = table.filter([*BURDEN_FIELDS, *CLINICAL_FIELDS])
    genes = table.drop(columns=obs.columns)
    cohort = AnnData(genes.to_numpy(dtype=float), obs=obs, var=pd.DataFrame(index=genes.columns))
    set_info(cohort, Info("new", "log2", scale.iloc[0], field_units={"tmb": "per-mb"}))
    with tempfile.TemporaryDirectory() as pages:
        found = ucb.predict(cohort, path, pages=pages)
    np.testing.assert_allclose(found["score"], expected, rtol=1e-9, err_msg=path.name)
    assert found["call"].tolist() == calls.astype("boolean").tolist(), path.name


def test_stored_models_give_their_scores_where_there_is_no_r(tmp_path):
    without_r = os.environ | {"PATH": str(tmp_path), "UC_BRIDGE_R_HOME": str(tmp_path)}
    command = [sys.executable, "-W", "ignore", __file__]
    done = subprocess.run(command, env=without_r, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == [path.stem for path in STORED]


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_model_opens_whole(path, tmp_path):
    """What the file says of its training, validation and inputs survives opening and saving."""
    with zipfile.ZipFile(path) as archive:
        written = json.loads(archive.read("model.json"))["model"]
    opened = ucb.load_model(path)
    for model in (opened, ucb.load_model(opened.save(tmp_path / "again.ucb"))):
        assert model.name == written["name"]
        assert model.training.keys() == written["training"]["table"].keys()
        assert len(model.performance) == len(written["performance"])
        assert model.genes == written["inputs"]["parts"]["genes"]
        assert model.inputs.field_units == written["inputs"]["parts"]["field_units"]["table"]
        assert (model.calibration is None) == (written.get("calibration") is None)
        assert (model.training_ids is None) == (written["training_ids"] is None)


def test_every_kind_is_in_a_stored_model():
    from uc_bridge.saved.file_format import BY_NAME

    found = set()
    for path in STORED:
        with zipfile.ZipFile(path) as archive:
            found |= set(re.findall(r'"kind": "(.+)"', archive.read("model.json").decode()))
    ours = {name for name, kind in BY_NAME.items() if kind.cls.__module__.startswith("uc_bridge.")}
    assert found == ours


if __name__ == "__main__":
    assert ucb.r.unavailable("stats")
    for stored in STORED:
        check(stored)
        print(stored.stem)
    assert "rpy2" not in sys.modules

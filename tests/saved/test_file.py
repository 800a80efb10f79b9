import hashlib
import io
import json
import zipfile

import numpy as np
import pytest

import uc_bridge as ucb
from tests.saved.cohorts import simulated


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "tree.ucb"
    return ucb.train(simulated(), ucb.models.OMC(k=3), repeats=0).save(path)


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewritten(saved, folder, changes):
    with zipfile.ZipFile(folder / "changed", "w") as archive:
        for name, data in (members(saved) | changes).items():
            if data is not None:
                archive.writestr(name, data)
    return folder / "changed"


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 2', "version 2.*Upgrade"),
        ('"uc_bridge model"', '"other"', "something else"),
        ('"kind": "trees"', '"kind": "pathlib.Path"', "unknown kind 'pathlib.Path'"),
        ('"importances_"', '"score_samples"', "wrong parts"),
        ('"offset": 0.0', '"offset": 0.5', "no longer gives the scores"),
    ],
)
def test_a_changed_index_is_refused(saved, tmp_path, old, new, message):
    text = members(saved)["model.json"].decode()
    assert old in text
    with pytest.raises(ucb.InputError, match=message):
        ucb.load_model(rewritten(saved, tmp_path, {"model.json": text.replace(old, new)}))


def test_changed_arrays_are_refused(saved, tmp_path):
    stored = members(saved)
    trees = json.loads(stored["model.json"])["model"]["method"]["parts"]["predictor_"]["parts"]
    left = f"arrays/{trees['left']['array']}.npy"
    looped = np.load(io.BytesIO(stored[left]))
    looped[0] = 0
    cases = {"loop": npy(looped), "allow_pickle": npy(np.array([{}])), "no item named": None}
    for message, data in cases.items():
        with pytest.raises(ucb.InputError, match=message):
            ucb.load_model(rewritten(saved, tmp_path, {left: data}))


def test_a_cut_flipped_empty_or_foreign_file_is_refused(saved, tmp_path):
    whole = saved.read_bytes()
    flipped = whole[:300] + bytes([whole[300] ^ 1]) + whole[301:]
    for data in (whole[: len(whole) // 2], flipped, b"", b"sample\tscore\n"):
        (tmp_path / "model").write_bytes(data)
        with pytest.raises(ucb.InputError, match="damaged, or is not a uc_bridge model"):
            ucb.load_model(tmp_path / "model")


def test_ids_are_hashed_with_a_salt_of_the_models_own(saved):
    stored = b"".join(members(saved).values())
    for name in simulated().obs_names:
        assert name.encode() not in stored
        assert hashlib.sha256(name.encode()).hexdigest()[:16].encode() not in stored
    first, second = ucb.load_model(saved), ucb.train(simulated(), "tmb", repeats=0)
    assert len(first.training_ids.digests) == 60
    assert set(first.training_ids.digests).isdisjoint(second.training_ids.digests)


@pytest.mark.parametrize(
    ("method", "holds"),
    [
        ("ridge", False),
        ("tge8", False),
        ("davoli-is", True),
        *((ucb.models.OMC(learner, k=3), True) for learner in ("knn", "svm-rbf", "cart")),
    ],
)
def test_it_says_whether_it_holds_patients_values(method, holds):
    model = ucb.train(simulated(), method, repeats=0)
    assert (model.patient_values is not None) == holds
    assert ("Patient-level values: none" not in model.summary()) == holds


def test_a_file_is_replaced_only_when_asked(saved, tmp_path):
    (path := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ucb.InputError, match="exists"):
        ucb.load_model(saved).save(path)
    assert path.read_text() == "mine"
    assert ucb.load_model(ucb.load_model(saved).save(path, overwrite=True)).name == "omc"

import hashlib
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import uc_bridge as ucb
from tests.saved.cohorts import simulated

VERSION_1 = Path(__file__).with_name("stored") / "v1"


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
        ('"format_version": 2', '"format_version": 3', "version 3.*Upgrade"),
        ('"format_version": 2', '"format_version": 1', "changed after it was saved"),
        ('"sha256"', '"other"', "changed after it was saved"),
        ('"uc_bridge model"', '"other"', "something else"),
        ('"kind": "trees"', '"kind": "pathlib.Path"', "unknown kind 'pathlib.Path'"),
        ('"importances_"', '"score_samples"', "wrong parts"),
        ('"offset": 0.0', '"offset": 0.5', "changed after it was saved"),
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


def edited(path, folder, *keys, to):
    index = part = json.loads(members(path)["model.json"])
    for key in keys[:-1]:
        part = part[key]
    part[keys[-1]] = to
    return rewritten(path, folder, {"model.json": json.dumps(index)})


def leaves(part, keys=()):
    if isinstance(part, dict | list):
        for key, value in part.items() if isinstance(part, dict) else enumerate(part):
            yield from leaves(value, (*keys, key))
    else:
        yield keys, part


def test_every_value_in_a_file_is_checked(tmp_path):
    path = ucb.train(simulated()[:, :3], "ridge", repeats=0).save(tmp_path / "model")
    stored = members(path)
    found = list(leaves(json.loads(stored["model.json"])))
    assert ("model", "method", "parts", "threshold_") in dict(found)
    for keys, value in found:
        other = value + "x" if isinstance(value, str) else (value or 0) + 1
        with pytest.raises(ucb.InputError):
            ucb.load_model(edited(path, tmp_path, *keys, to=other))
    for name in set(stored) - {"model.json"}:
        nudged = npy(np.nextafter(np.load(io.BytesIO(stored[name])), np.inf))
        with pytest.raises(ucb.InputError, match="changed after it was saved"):
            ucb.load_model(rewritten(path, tmp_path, {name: nudged}))
    assert ucb.load_model(edited(path, tmp_path, "model", "name", to="ridge")).name == "ridge"


@pytest.mark.parametrize(
    "name", ["ridge", "integrated", "lasso-cox", "risk8", "gsp", "logitda", "omc-cart", "primus"]
)
def test_a_version_1_threshold_is_checked_against_the_rest(name, tmp_path):
    keys = ("model", "method", "parts", "threshold_")
    with pytest.raises(ucb.InputError, match=r"threshold, 0\.123, was changed"):
        ucb.load_model(edited(VERSION_1 / f"{name}.ucb", tmp_path, *keys, to=0.123))


@pytest.mark.parametrize(
    ("keys", "to", "message"),
    [
        (("method", "parts", "intercept_"), 3.0, "no longer gives the scores"),
        (("performance", 0, "table", "estimate"), 0.01, "roc_auc was changed"),
        (("patient_values",), "some", "patient-level values was changed"),
        (("from_version_1",), False, "parts of format version 1"),
    ],
)
def test_a_version_1_file_that_contradicts_itself_is_refused(keys, to, message, tmp_path):
    with pytest.raises(ucb.InputError, match=message):
        ucb.load_model(edited(VERSION_1 / "ridge.ucb", tmp_path, "model", *keys, to=to))


def content(path):
    """Each value in the file by its place, with arrays in place of their numbers."""
    stored = members(path)
    return {
        keys: stored[f"arrays/{value}.npy"] if keys[-1] == "array" else value
        for keys, value in leaves(json.loads(stored["model.json"])["model"])
    }


@pytest.mark.parametrize("path", sorted(VERSION_1.glob("*.ucb")), ids=lambda path: path.stem)
def test_a_version_1_file_loses_nothing_when_saved_again(path, tmp_path):
    again = ucb.load_model(path).save(tmp_path / "again")
    before, after = content(path), content(again)
    changed = {keys for keys, value in before.items() if after.get(keys, "lost") != value}
    assert {keys for keys in changed if "parameters" not in keys} <= {
        ("patient_values",),
        ("check_scores", "array"),
    }
    summary = ucb.load_model(again).summary()
    assert "hashes of sample and patient IDs" in summary
    assert "format version 1" in summary


def test_no_id_is_stored_unless_asked(saved, tmp_path):
    assert ucb.load_model(saved).training_ids is None
    renamed = simulated().copy()
    renamed.obs_names = renamed.obs["patient"] = [f"x{name}" for name in renamed.obs_names]
    other = ucb.train(renamed, ucb.models.OMC(k=3), repeats=0).save(tmp_path / "other")
    assert members(other) == members(saved)


def test_kept_ids_are_salted_and_declared(tmp_path):
    first, second = (ucb.train(simulated(), "tmb", repeats=0, keep_ids=True) for _ in range(2))
    stored = b"".join(members(first.save(tmp_path / "model")).values())
    for name in simulated().obs_names:
        assert name.encode() not in stored
        assert hashlib.sha256(name.encode()).hexdigest()[:16].encode() not in stored
    assert len(first.training_ids.digests) == 60
    assert set(first.training_ids.digests).isdisjoint(second.training_ids.digests)
    assert "Patient-level values: hashes of sample and patient IDs" in first.summary()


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

import numpy as np
import pandas as pd

from uc_bridge.tl.subtypes import MARKERS, name_clusters


def named(*rows):
    return name_clusters(pd.DataFrame(list(rows), columns=list(MARKERS), dtype=float).fillna(0))


def test_class_3_needs_both_of_its_marks():
    names, notes = named({"cell cycle": 1, "TGF-beta": 0.5}, {"TGF-beta": -1}, {})
    assert names == {
        0: "other A (high cell cycle, high TGF-beta)",
        1: "other B (low TGF-beta)",
        2: "other C",
    }
    assert "no class matches the paper's class 3 (high cell cycle, low TGF-beta)" in notes


def test_a_name_is_given_once_to_the_best_fit():
    names, _ = named({"cell cycle": -0.5}, {"cell cycle": -1})
    assert names == {0: "other A (low cell cycle)", 1: "class 1"}


def test_a_quiet_stromal_cluster_is_class_4():
    assert named({"cell cycle": -2, "EMT": 0.5, "immune": 0.5})[0] == {0: "class 4"}


def test_unmeasured_markers_match_nothing_and_the_note_says_why():
    profile = pd.DataFrame(0.0, index=[1], columns=list(MARKERS))
    names, notes = name_clusters(profile.assign(**{"HLA": np.nan, "FGFR3-CCND1": 1.0}))
    assert names[1].startswith("other")
    assert notes[1].endswith("too few markers of 'HLA' are measured")

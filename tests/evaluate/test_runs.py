import pandas as pd

import uc_bridge as ucb
from uc_bridge.evaluate import runs
from uc_bridge.models import MethodSpec, Ridge

SLOW = MethodSpec("slow", Ridge(penalty=1.0), "")
OPTIONS = {"repeats": 2, "folds": 3, "jobs": 1}


def test_a_long_run_first_answers_for_its_quick_methods(empty_cache, monkeypatch, capsys):
    cohort, other = ucb.datasets.simulate(60, 100), ucb.datasets.simulate(40, 100, seed=1)
    options, quick = {"validate": other, **OPTIONS}, ["tmb", "clinical"]
    monkeypatch.setattr(runs, "_SECONDS_BEFORE_A_PARTIAL_ANSWER", 0)
    staged = ucb.compare(cohort, [SLOW, *quick], cache=False, **options)
    alone = ucb.compare(cohort, quick, cache=False, **options)
    assert capsys.readouterr().err == f"Partial answer, without 'slow':\n\n{alone.summary()}\n\n"

    at_once = ucb.compare(cohort, [SLOW, *quick], progress=False, **options)
    for table in ("metrics", "differences", "predictions", "features"):
        expected = getattr(at_once, table)
        pd.testing.assert_frame_equal(getattr(staged, table), expected, check_exact=True)
    assert staged.notes == at_once.notes
    ucb.compare(cohort, [SLOW, *quick], **options)  # From the cache, so there is no wait.
    assert capsys.readouterr().err == ""


def test_a_short_run_gives_no_partial_answer(monkeypatch, capsys):
    monkeypatch.setattr(runs, "_SECONDS_BEFORE_A_PARTIAL_ANSWER", 3600)
    ucb.compare(ucb.datasets.simulate(60, 100), [SLOW, "tge8"], cache=False, **OPTIONS)
    assert capsys.readouterr().err == ""

import numpy as np
import pandas as pd
import pytest

from tests.rscript import rscript
from uc_bridge import r
from uc_bridge.r.adapters.timeroc import time_roc
from uc_bridge.tl.survival import time_auc

ABSENT = r.unavailable("timeROC")
needs_timeroc = pytest.mark.skipif(bool(ABSENT), reason=str(ABSENT))


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    score = rng.normal(size=120).round(1)
    death, lost = np.ceil(rng.exponential(12 * np.exp(-score))), np.ceil(rng.uniform(0, 30, 120))
    return (
        pd.DataFrame({"time": np.minimum(death, lost), "event": death <= lost, "score": score})
        * 1.0
    )


@needs_timeroc
def test_it_equals_plain_r_in_the_order_asked(data):
    expected = rscript(
        """
        library(survival)
        fit <- timeROC::timeROC(d$time, d$event, d$score, cause = 1, times = c(6, 12), iid = TRUE)
        list(auc = cbind(fit$AUC, fit$inference$vect_sd_1), tp = fit$TP, ci = confint(fit)$CI_AUC)
        """,
        d=data,
    )
    with pytest.warns(UserWarning, match="followed beyond 99"):
        found = time_roc(**data, horizons=[12, 99, 6])
    table = found.table.set_index("horizon")
    assert table["auc"].isna().to_dict() == {12: False, 99: True, 6: False}
    np.testing.assert_allclose(table.loc[[6, 12], ["auc", "se"]], expected["auc"])
    np.testing.assert_allclose(table.loc[[6, 12], ["low", "high"]], expected["ci"] / 100, atol=1e-4)
    curve = found.curves.query("horizon == 12")
    np.testing.assert_allclose(curve["true_positive"], expected["tp"]["t=12"])


@needs_timeroc
def test_a_single_horizon_agrees_with_time_auc_on_tied_data(data):
    theirs, ours = time_roc(**data, horizons=[12]).table, time_auc(**data, horizons=[12])
    assert theirs["auc"].item() == pytest.approx(ours["auc"].item(), abs=1e-12)
    assert theirs["se"].item() == pytest.approx(ours["se"].item(), rel=0.02)


@pytest.mark.skipif(not ABSENT, reason="timeROC is installed")
def test_its_absence_names_the_remedy_and_the_alternative(data):
    with pytest.raises(r.RError, match=r"setup-r timeROC.*time_auc"):
        time_roc(**data, horizons=[12])

"""`time_auc` against timeROC's stored output."""

from pathlib import Path

import numpy as np
import pandas as pd
from common import Figures

import uc_bridge as ucb


def figures(data: Path) -> Figures:
    folder = data.parent / "reference"
    if not folder.is_dir():
        yield "agreement with timeROC", "not measured: there is no folder `reference` beside DATA"
        return
    given = pd.read_csv(folder / "timeroc_input.tsv", sep="\t")
    expected = pd.read_csv(folder / "timeroc_expected.tsv", sep="\t")
    days = expected["time"].tolist()
    found = ucb.tl.time_auc(given["os_days"], given["os_event"], given["score"], horizons=days)
    auc = np.abs(found["auc"].to_numpy() - expected["auc"]).max()
    se = np.abs(found["se"].to_numpy() / expected["se"] - 1).max()
    yield (
        f"largest difference from timeROC, {len(given)} patients at days {days}",
        f"AUC {auc:.0e}, standard error {se:.4%}",
    )

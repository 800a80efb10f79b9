"""The markers in clinical use, which any new method has to beat."""

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import ENDPOINTS, numeric
from uc_bridge.models.base import Method
from uc_bridge.models.needs import Needs, Reads
from uc_bridge.models.spec import MethodSpec
from uc_bridge.models.state import Linear
from uc_bridge.models.storing import stored
from uc_bridge.models.view import View


@stored("marker", "sign_ mean_")
class Marker(Method):
    """One field of `obs`, high values of which are favourable."""

    endpoints = ENDPOINTS
    learns = "nothing"
    high_means = "response"
    mean_: float = np.nan

    def __init__(self, field: str, *, endpoint: str = "response", seed: int = 0) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.field = field

    def needs(self) -> Needs:
        return Needs(fields=(self.field,))

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        self.sign_ = 1.0 if self.endpoint == "response" else -1.0
        self.mean_ = float(pd.Series(numeric(cohort, self.field)).mean())

    def view(self, cohort: AnnData) -> View:
        centre = None if np.isnan(self.mean_) else np.array([self.mean_])
        x = numeric(cohort, self.field)[:, None]
        linear = Linear(np.array([self.sign_]), 0.0)
        return View([self.field], x, linear, centre, scores=self.sign_ * x[:, 0])

    def reads(self) -> Reads:
        return Reads([], [self.field], {})


METHODS = [
    MethodSpec(name, Marker(field), summary, cost="instant")
    for name, field, summary in (
        ("tmb", "tmb", "Tumour mutation burden"),
        ("tnb", "tnb", "Tumour neoantigen burden"),
        ("pdl1", "pdl1_ic", "PD-L1 level on immune cells"),
    )
]

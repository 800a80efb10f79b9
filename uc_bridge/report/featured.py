"""The few methods that a report is about, and the colour that each keeps in every figure."""

from dataclasses import dataclass
from typing import Self

from uc_bridge.evaluate.baseline import Stacked
from uc_bridge.evaluate.differences import BENCHMARKS
from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.models.registry import is_built_in
from uc_bridge.models.tmb_clinical import BASELINE, REDUCED_BASELINE
from uc_bridge.report.wording import judged, of

BASELINES = (BASELINE, REDUCED_BASELINE)
# Okabe and Ito's colours but yellow, which is too pale for a line, and Tol's wine.
_INKS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#56B4E9")
_MARKER_INKS = {"tmb": "#000000", "pdl1": "#CC79A7"}
_BASELINE_INK = "#882255"
_LEAST = 3


@dataclass(frozen=True)
class Featured:
    """Chosen once, by the first cohort that ranks them, so that the others are a fair test."""

    own: list[str]
    """All that the user brought, the best first."""
    leading: list[str]
    """The user's best, then the best built-in methods."""
    markers: list[str]
    """What they are held against: TMB and PD-L1."""
    subject: str | None
    """What the answer is about."""
    models: dict[str, str | None]
    """The models of a baseline, each with the method whose score it adds."""

    @classmethod
    def of(cls, result: Evaluation) -> Self:
        ranked = [m for key in judged(result) for m in of(result.ranking, *key)["method"]]
        scored = result.headline.dropna(subset="estimate")["method"].tolist()
        if result.baseline.asked:
            by_test = result.added_value["method"]
            ranked = [*by_test[by_test.isin(ranked)], *ranked]
        models = {
            spec.name: spec.estimator.added.name if spec.estimator.added else None
            for spec in result.specs
            if isinstance(spec.estimator, Stacked)
        }
        every = dict.fromkeys([*ranked, *scored, *(spec.name for spec in result.specs)])
        order = [method for method in every if method not in models]
        markers = [method for method in BENCHMARKS if method in scored]
        own = [method for method in order if not is_built_in(method)]
        leading = [m for m in own if m in scored][: len(_INKS) - 1]
        rest = [m for m in order if m in scored and m not in (*own, *markers)]
        leading += rest[: max(_LEAST - len(leading), 1)]
        subject = next((m for m in (*leading, *ranked) if m in ranked), None)
        return cls(own, leading, markers, subject, models)

    @property
    def drawn(self) -> list[str]:
        return [*self.leading, *self.markers]

    @property
    def closely(self) -> list[str]:
        """Those that get a figure or a model each: the user's, and the best other one."""
        mine = [method for method in self.leading if method in self.own]
        chosen = self.leading[: len(mine) + 1]
        return chosen or self.markers

    @property
    def gain(self) -> list[str]:
        """The baseline's model with the subject's score, and without."""
        return [
            name for name, added in reversed(self.models.items()) if added in (self.subject, None)
        ]

    @property
    def colours(self) -> dict[str, str]:
        alone = [name for name, added in self.models.items() if added is None]
        fixed = dict.fromkeys([*alone, *BASELINES], _BASELINE_INK) | _MARKER_INKS
        free = (method for method in (*self.leading, *self.gain) if method not in fixed)
        return fixed | dict(zip(free, _INKS, strict=False))

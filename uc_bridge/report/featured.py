"""The few methods that a report is about, and the colour that each keeps in every figure."""

from dataclasses import dataclass
from typing import Self

from uc_bridge.evaluate.differences import BENCHMARKS
from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.evaluate.stacking import Stacked
from uc_bridge.models.registry import registry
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
    """What they are held against: TMB and PD-L1, or the baseline that they were added to."""
    subject: str | None
    """What the answer is about."""
    adding: bool
    """Whether each method is a baseline with a score added."""

    @classmethod
    def of(cls, result: Evaluation) -> Self:
        ranked = [m for key in judged(result) for m in of(result.ranking, *key)["method"]]
        scored = result.headline.dropna(subset="estimate")["method"].tolist()
        order = list(dict.fromkeys([*ranked, *scored, *(spec.name for spec in result.specs)]))
        added = {
            s.name: s.estimator.added.name for s in result.specs if isinstance(s.estimator, Stacked)
        }
        markers = [m for m in ([result.specs[0].name] if added else BENCHMARKS) if m in scored]
        own = [m for m in order if added.get(m, m) not in registry() and m not in markers]
        leading = [m for m in own if m in scored][: len(_INKS) - 1]
        rest = [m for m in order if m in scored and m not in (*own, *markers)]
        leading += rest[: max(_LEAST - len(leading), 1)]
        subject = next((m for m in (*leading, *ranked) if m in ranked), None)
        return cls(own, leading, markers, subject, bool(added))

    @property
    def drawn(self) -> list[str]:
        return [*self.leading, *self.markers]

    @property
    def closely(self) -> list[str]:
        """Those that get a figure or a model each: the user's, and the best other one."""
        mine = [method for method in self.leading if method in self.own]
        chosen = self.leading[: len(mine) + 1]
        return [*chosen, *self.markers] if self.adding or not chosen else chosen

    @property
    def colours(self) -> dict[str, str]:
        fixed = dict.fromkeys([*self.markers, *BASELINES], _BASELINE_INK) | _MARKER_INKS
        free = (method for method in self.leading if method not in fixed)
        return fixed | dict(zip(free, _INKS, strict=False))

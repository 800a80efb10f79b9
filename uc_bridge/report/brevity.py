"""An answer of at most a hundred words, from more sentences than will fit."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum, auto

from uc_bridge.report.page import SIMULATED, Answer

WORDS = 100
_MORE = "The report's notes have more warnings."


class Rank(IntEnum):
    """What is kept first."""

    VERDICT = auto()
    DOUBT = auto()
    FIGURE = auto()
    ELSEWHERE = auto()
    TROUBLE = auto()
    COMPARISON = auto()
    DETAIL = auto()


@dataclass(frozen=True)
class Line:
    text: str
    rank: Rank
    warning: bool = False


def within_limit(lines: Iterable[Line], *, simulated: bool) -> Answer:
    """The lines that fit, in their order. A warning that does not fit is pointed to."""
    every = list(dict.fromkeys(lines))

    def fitting(room: int) -> list[Line]:
        kept = set()
        for line in sorted(every, key=lambda line: line.rank):
            if (size := len(line.text.split())) <= room or line.rank == Rank.VERDICT:
                kept.add(line)
                room -= size
        return [line for line in every if line in kept]

    def left(kept: list[Line]) -> list[str]:
        return [line.text for line in every if line.warning and line not in kept]

    room = WORDS - simulated * len(SIMULATED.split())
    if left(kept := fitting(room)):
        kept = fitting(room - len(_MORE.split()))
    return Answer(
        [line.text for line in kept if not line.warning],
        [line.text for line in kept if line.warning] + [_MORE] * bool(left(kept)),
        simulated,
        left(kept),
    )

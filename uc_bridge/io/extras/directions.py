"""What words say of a signature's direction.

A text gives a direction only if all its words are known. Other text that mentions an outcome is
ambiguous, and the user is asked.
"""

import re
from collections.abc import Iterable
from typing import NamedTuple

from uc_bridge.genes.signatures import Meaning

# Each phrase becomes one capital, in this order: N and R are the two groups of patients, U and D
# are up and down, H is a hazard, and V is `versus`.
_PHRASES = {
    "": r"(anti ?)?(pd ?l?1|ctla ?4)( l1)?",
    "N": r"(non?|not|poor|un) ?(respon[ds]\w*|benefit|sensitive|favou?rable)|nr|ndb|ncb"
    r"|(sd )?pd( sd)?|resistan(t|ce)|insensitive|refractory|progressors?|(high )?risky?"
    r"|(poor|bad|worse|adverse)( (outcome|prognosis|survival))?",
    "R": r"(good )?respon(ders?|se|sive)|r|cr pr|dcb|(clinical )?benefit|sensitiv(e|ity)|protective"
    r"|(good|favou?rable)( (outcome|prognosis|survival))?",
    "U": r"up( ?regulat(ed|ion))?|high(er)?|increased|over ?expressed|enriched|pos(itive(ly)?)?",
    "D": r"(down|dn)( ?regulat(ed|ion))?|low(er)?|decreased|under ?expressed|depleted"
    r"|neg(ative(ly)?)?",
    "H": r"cox|(log ?|ln )?(hr|hazard( ratio)?s?)",
    "V": r"vs|versus|over|compared (to|with)|relative to",
}
WEIGHT = r"(lasso|ridge|gene)?(weights?|coef(f|ficients?|s)?)|beta|β|estimate|loadings?"
FOLD_CHANGE = r"log ?2? ?(fc|fold ?change)"
_FILLER = re.compile(
    rf"\b({WEIGHT}|{FOLD_CHANGE}|avg|lasso|ridge|elastic|net|logistic|regression|model|mean"
    r"|(uni|multi)varia(te|ble)|standardi[sz]ed|direction|sign|regulation|change|effect|expression"
    r"|genes?|symbols?|markers?|list|set|signature|score|class|type|group|category|role|status"
    r"|(associat|correlat|relat)(ed|ion)|predict(s|ive)|patients|tumou?rs|(immuno)?therapy|ic[bi]"
    r"|in|of|for|with|to|the|column \d+|n \d+|x|s?[01])\b"
)
_SURVIVAL = r"os|pfs|dss|overall|survival|death|progression|free"
_ON_OUTCOME = re.compile(
    rf"\b([NHV]|{_SURVIVAL}|odds|fold|fc|exp|(prognos|relaps|recur|mortal|resist)\w*)\b"
)
_REVERSAL = re.compile(r"\b(invers|invert|revers|flip|negat)|\b(no|not|lack|without|D)\b.*\bR\b")
_UP_SIGN = re.compile(r"↑|\+|\+?1([.,]0*)?")
_DOWN_SIGN = re.compile(r"↓|[-\u2212\u2013](1([.,]0*)?)?")


class Side(NamedTuple):
    """The side of a signature that a gene is on."""

    sign: int
    is_by_outcome: bool = False
    """True for words such as `resistant`. The sign is then 1 for a gene that goes with response."""


def spaced(text: str) -> str:
    """Lower-case words with one space between them."""
    return re.sub(r"[\W_]+|(?<=[a-z]{2})(?=[A-Z])", " ", text).strip().casefold()


def _coded(text: str) -> str:
    text = spaced(re.sub(r"(?i)(?<=r)/(?=n)|(?<=nr)/(?=r)", " vs ", text))
    for code, phrases in _PHRASES.items():
        text = re.sub(rf"\b({phrases})\b", code, text)
    return text


def _essential_codes(text: str) -> str:
    """The codes of a text's phrases, and any words that are not known."""
    return "".join(_FILLER.sub("", _coded(text)).split()).replace("RVN", "R").replace("NVR", "N")


def side(word: object) -> Side | None:
    """What a cell or heading such as `down`, `-1` or `Up in responders` says, if it is certain."""
    text = str(word).strip()
    if _UP_SIGN.fullmatch(text) or _DOWN_SIGN.fullmatch(text):
        return Side(1 if _UP_SIGN.fullmatch(text) else -1)
    essence = _essential_codes(text)
    if not re.fullmatch(r"[UD]|[UD]?[RN]|[RN][UD]", essence) or re.fullmatch(r"[A-Z]+\d+", text):
        return None
    return Side((-1) ** (essence.count("D") + essence.count("N")), bool(set(essence) & set("RN")))


def is_neutral(heading: str) -> bool:
    """Whether a heading names weights or directions, and says nothing of what they point to.

    A fold change is not neutral: its sign depends on which group was the reference.
    """
    return _essential_codes(heading) in ("", "U", "UD") and not re.search(
        FOLD_CHANGE, spaced(heading)
    )


def meaning(heading: str) -> Meaning | None:
    """What a positive weight points to, if a heading such as `log2FC (R vs NR)` is certain."""
    essence = _essential_codes(heading)
    if re.fullmatch(r"U?R", essence):
        return "response"
    return "resistance" if re.fullmatch(rf"U?N|H+N?({_SURVIVAL})*", essence) else None


def conflicting_remarks(remarks: Iterable[str], high_means: Meaning) -> list[str]:
    """The titles, notes and headings that mention an outcome and may contradict `high_means`."""

    def may_conflict(coded: str) -> bool:
        codes = set(coded.split())
        if _REVERSAL.search(coded) or ("D" in codes and codes.isdisjoint("U")):
            return True
        if high_means == "resistance":
            return "R" in codes
        return bool(_ON_OUTCOME.search(coded))

    return [text for text in remarks if meaning(text) != high_means and may_conflict(_coded(text))]


def says_down(text: str) -> bool:
    return "D" in _coded(text).split()


def conflicting_names(names: Iterable[str], high_means: Meaning) -> list[str]:
    """As `conflicting_remarks`, for the names of files and sets. `CELL_DEATH` names no outcome."""
    against = "RD" if high_means == "resistance" else "NHD"
    return conflicting_remarks(
        (n for n in names if set(_coded(n).split()).intersection(against)), high_means
    )

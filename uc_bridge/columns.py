"""What a name stands for in a formula, a condition or a baseline.

It is a column of `obs`, a mutation (`FGFR3_mutated`), a clinical rule (`tmb-10`, `bellmunt`), a
comparison (`age>=65`) or a function of columns (`log2(tmb + 1)`). The text is taken apart here,
and is never run as code.
"""

import difflib
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.categories import column_of, level_text
from uc_bridge.cohort import Floats, info, is_cohort, relative_fields, with_obs
from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.mutations import KEY, mutation_groups, mutation_status
from uc_bridge.markers import (
    BELLMUNT,
    BELLMUNT_POINTS,
    COMPARISONS,
    CUT_OFFS,
    MARKERS,
    RISK_FACTORS,
    bellmunt_bounds,
    bellmunt_points,
    bounds,
    compared,
    flags,
)

Finder = Callable[[str], pd.Series | None]
"""Finds a name somewhere other than in `obs`, as among the genes."""

_FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "I": np.asarray,
}
_ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power}
_NUMBER = re.compile(r"-?(\d+\.?\d*|\.\d+)([eE]-?\d+)?")
_CALL = re.compile(r"(\w*)\s*\((.*)\)", re.DOTALL)
_PRINTED_SIGNS = {"\u2264": "<=", "\u2265": ">=", "\u2260": "!="}
_COMPARISON = "|".join(["<=", ">=", "!=", "==", "<", ">", *_PRINTED_SIGNS])
# A sign that follows a value, so not that of `-1` or `1e-3`.
_SUM = r"(?<=[\w)`])(?<!\b\d[eE])\s*[+-]"
_MUTATED = re.compile(r"(?i)([\w.-]+)_mutated")
_YES_OR_NO = {"true": 1, "yes": 1, "1": 1, "false": 0, "no": 0, "0": 0}
_LONGEST = 300


def column(cohort: AnnData, name: str, elsewhere: Finder | None = None) -> pd.Series:
    """The values that a name stands for. A column of `obs` with that very name comes first."""
    return _Reader(cohort, elsewhere).term(name).rename(name)


def is_computed(name: str) -> bool:
    """Whether a name can stand for something without being a column of `obs`."""
    is_expression = _CALL.fullmatch(name) or re.search(_COMPARISON, name)
    return bool(
        name in (*CUT_OFFS, BELLMUNT, BELLMUNT_POINTS) or mutated_gene(name) or is_expression
    )


def mutated_gene(name: str) -> str | None:
    """`FGFR3` for `FGFR3_mutated`, and None for any other kind of name."""
    return found[1] if (found := _MUTATED.fullmatch(name)) else None


def with_columns(cohort: AnnData, names: Iterable[str], *, strict: bool = False) -> AnnData:
    """The cohort with the computed names among these as columns.

    A method is handed only columns, so they are made beforehand, on each cohort's own scale. Unless
    `strict`, one whose inputs are lacking is left out, and whatever needs it then says why.
    """
    added = {}
    for name in filter(is_computed, names):
        if name not in cohort.obs or name == BELLMUNT:
            with nullcontext() if strict else suppress(InputError):
                added[name] = column(cohort, name)
    return with_obs(cohort, cohort.obs.assign(**added)) if added else cohort


def sources(cohort: AnnData, name: str) -> set[str]:
    """The columns of `obs` that a name is made from."""
    reader = _Reader(cohort, None)
    with suppress(InputError):
        reader.term(name)
    return reader.read


def split(text: str, sign: str) -> list[str]:
    """The parts of a formula between its signs, but for those within brackets or backticks."""
    edges = [0, *(at for found in _outside(text, re.escape(sign)) for at in found.span()), None]
    return [text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]


def unquoted(name: str) -> str:
    """A name without the spaces and backticks around it."""
    name = name.strip()
    return name[1:-1] if re.fullmatch("`[^`]*`", name) else name


def check_no_bounds(values: pd.Series) -> None:
    """Refuse a marker whose measurements would each become a category, beside a few bounds."""
    if (name := str(values.name)) not in MARKERS or name == BELLMUNT:
        return
    cells = values.dropna().astype(str)
    is_number = cells.str.fullmatch(_NUMBER.pattern)
    if cells[is_number].nunique() > 1 and not is_number.all():
        raise InputError(
            f"'{name}' holds numbers and also {some(cells[~is_number])}, so it is neither a "
            f"quantity nor a few groups. Split it, as in '{name}>={MARKERS[name].cut_off:g}'."
        )


def comparison(text: str) -> tuple[str, str, str] | None:
    """The two sides of `age>=65` and the sign between them, or None if it compares nothing."""
    if not (found := next(_outside(text, _COMPARISON), None)):
        return None
    sign = _PRINTED_SIGNS.get(found[0], found[0])
    return text[: found.start()].strip(), sign, text[found.end() :].strip()


def equals(values: pd.Series, wanted: str) -> pd.Series:
    """Which values are the one that was typed. `2` finds 2.0, and `yes` finds True."""
    is_typed = values.astype(object).map(level_text, na_action="ignore") == wanted
    if pd.api.types.is_numeric_dtype(values):
        number = _YES_OR_NO.get(wanted.lower(), pd.to_numeric(wanted, errors="coerce"))
        is_typed |= values.astype(float) == number
    return is_typed


def no_such_value(cohort: AnnData, values: pd.Series, wanted: str) -> InputError:
    levels = sorted(map(level_text, values.dropna()))
    return InputError(
        f"No sample of {_called(cohort)} has {values.name}={wanted}. "
        f"Choose from {some(levels, 12)}."
    )


def _holds_scores(cells: pd.Series) -> bool:
    """Whether a column `bellmunt` has whole scores, and not groups such as `2-3` or `low`."""
    return pd.api.types.is_numeric_dtype(cells) and cells.dropna().isin(range(5)).all()


def _called(cohort: AnnData) -> str:
    return f"'{info(cohort).name}'" if is_cohort(cohort) else "the AnnData"


def _outside(text: str, pattern: str) -> Iterator[re.Match[str]]:
    """The matches that are within neither brackets nor backticks."""
    for found in re.finditer(pattern, text):
        before = re.sub(r"`[^`]*`", "", text[: found.start()])
        if "`" not in before and before.count("(") == before.count(")"):
            yield found


class _Reader:
    """Reads a term from the outside in. At each step, text that names something is that thing."""

    def __init__(self, cohort: AnnData, elsewhere: Finder | None) -> None:
        self.cohort, self.elsewhere = cohort, elsewhere
        self.read: set[str] = set()

    def term(self, text: str) -> pd.Series:
        """A name, a comparison or a call. Bare arithmetic means something else in a formula."""
        if (found := self._named(text)) is not None:
            return found
        if len(text) > _LONGEST:
            raise InputError(f"'{text[:40]}...' is too long for a term. Make it a column first.")
        if sides := comparison(text):
            return self._compare(*sides)
        if not (call := _CALL.fullmatch(text.strip())):
            raise self._unknown(text)
        function, inside = call.groups()
        if function == "factor":
            return self.term(inside.strip()).astype("category")
        if function in ("I", "") and comparison(inside):
            return self.term(inside.strip())
        if function not in _FUNCTIONS:
            raise InputError(
                f"'{text}' is not a column, nor a function that a term can use. Those are "
                f"{', '.join(_FUNCTIONS)} and factor, as in log2(tmb + 1) and I(age / 10)."
            )
        return pd.Series(self._apply(text, _FUNCTIONS[function], inside), self.cohort.obs_names)

    def _named(self, text: str) -> pd.Series | None:
        cohort = self.cohort
        name = text if text in cohort.obs else unquoted(text)
        if name in cohort.obs and not (name == BELLMUNT and _holds_scores(cohort.obs[name])):
            self.read.add(name)
            return column_of(cohort.obs, name)
        if name in (BELLMUNT, BELLMUNT_POINTS):
            self.read |= {BELLMUNT, *RISK_FACTORS}
            return pd.Series(bellmunt_points(cohort), cohort.obs_names)
        if name in CUT_OFFS:
            self.read.add(CUT_OFFS[name].field)
            return flags(CUT_OFFS[name].met(cohort), cohort.obs_names)
        if self.elsewhere and (found := self.elsewhere(name)) is not None:
            return found
        return self._mutation(gene) if (gene := mutated_gene(name)) else None

    def _mutation(self, gene: str) -> pd.Series:
        if KEY not in self.cohort.uns:
            raise InputError(
                f"There are no mutations in {_called(self.cohort)}, so the status of {gene} is "
                f"unknown. Import the cohort with {option('mutations', 'FILE')}."
            )
        groups = {name.lower().replace(" ", "_"): own for name, own in mutation_groups().items()}
        return mutation_status(self.cohort, {gene: groups.get(gene.lower(), [gene])})[gene]

    def _compare(self, left: str, sign: str, right: str) -> pd.Series:
        if sign not in COMPARISONS:
            values, wanted = self.term(left).rename(left), right.strip("'\"")
            is_equal = equals(values, wanted)
            if not is_equal.any():
                raise no_such_value(self.cohort, values, wanted)
            is_unknown = values.isna()
            if left in MARKERS and left in self.cohort.obs and _NUMBER.fullmatch(wanted):
                # A bound such as `>=10` does not say whether the value is 10.
                low, high = bounds(self.cohort, left)
                is_unknown |= (low < high) & (low <= float(wanted)) & (float(wanted) <= high)
            return (is_equal == (sign == "==")).astype("boolean").mask(is_unknown)
        if left in ("pdl1_ic", "pdl1_tc"):
            right = right.upper().removeprefix(left[-2:].upper())  # IC2 is the level 2.
        if not _NUMBER.fullmatch(right):
            raise InputError(
                f"'{left}{sign}{right}' must compare a column with one number, as in age>=65. For "
                "a range, give two conditions. For words, use = or !=."
            )
        if is_cohort(self.cohort) and left in relative_fields(self.cohort):
            raise InputError(
                f"The merge rescaled '{left}', so {right} is in no unit. Compare "
                f"'{left}_as_given', or merge cohorts that declare the same unit."
            )
        if left == BELLMUNT:
            self.read |= {BELLMUNT, *RISK_FACTORS}
            low, high = bellmunt_bounds(self.cohort)
        elif left in MARKERS and left in self.cohort.obs:
            self.read.add(left)
            low, high = bounds(self.cohort, left)
        else:
            low = high = self._numbers(left)
        return flags(compared(low, high, sign, float(right)), self.cohort.obs_names)

    def _numbers(self, text: str) -> Floats:
        """A number, a term, or arithmetic on them."""
        text = text.strip()
        if _NUMBER.fullmatch(text):
            return np.full(self.cohort.n_obs, float(text))
        values = self._named(text)
        if values is None:
            if text.startswith("-"):  # As in R, -age^2 is the negative of the square.
                return self._numbers(f"0 - {text[1:]}")
            for pattern, place in ((_SUM, -1), (r"[*/]", -1), (r"\^", 0)):
                if signs := list(_outside(text, pattern)):
                    sign = signs[place]
                    sides = text[: sign.start()], text[sign.end() :]
                    return self._apply(text, _ARITHMETIC[sign[0].strip()], *sides)
            if text.startswith("(") and text.endswith(")"):
                return self._numbers(text[1:-1])
            values = self.term(text)
        numbers = pd.to_numeric(values.astype(object).where(values.notna(), np.nan), "coerce")
        if (words := values[values.notna() & numbers.isna()]).size:
            raise InputError(
                f"'{text}' holds {some(words)}, where numbers are needed. Correct these values, "
                "or choose among them with = or !=."
            )
        return numbers.to_numpy(dtype=float)

    def _apply(self, text: str, function: Callable[..., Floats], *arguments: str) -> Floats:
        inputs = [self._numbers(argument) for argument in arguments]
        with np.errstate(all="ignore"):
            result = function(*inputs)
        is_known = ~np.isnan(inputs).any(axis=0)
        if (undefined := is_known & ~np.isfinite(result)).any():
            raise InputError(
                f"'{text}' has no finite value for {some(self.cohort.obs_names[undefined], 3)}. "
                "For the logarithm of a column that holds zeros, add 1, as in log2(tmb + 1)."
            )
        return np.where(is_known, result, np.nan)

    def _unknown(self, name: str) -> InputError:
        name, cohort = name.strip(), self.cohort
        close = difflib.get_close_matches(name, cohort.obs.columns.map(str), n=8, cutoff=0)
        what = "gene or column" if self.elsewhere else "column"
        advice = f"The nearest columns are {some(close, 8)}." if close else "It has no columns."
        if name in list(cohort.uns.get(KEY, {}).get("genes", ())):
            advice = f"For its mutations, write {name}_mutated."
        return InputError(f"There is no {what} '{name}' in {_called(cohort)}. {advice}")

"""A design, and what is tested in it, as DESeq2, edgeR and limma take them.

R sees only generated names (`v1`, `l2`), so no column or level can collide, be rewritten or run.
Levels are ordered so that every contrast is one coefficient.
"""

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from uc_bridge.categories import is_category, is_declared_category
from uc_bridge.cohort import Floats, check_if_cohort
from uc_bridge.columns import check_no_bounds, split, unquoted, with_columns
from uc_bridge.errors import InputError, some
from uc_bridge.r import conversion
from uc_bridge.r.calls import call_package_script

Formula = str | Sequence[str] | conversion.Formula
Contrast = str | Sequence[Any]
"""`(column, level, reference)`, a numeric column, or a pair of these for their interaction."""
Term = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class DesignMatrix:
    kept: NDArray[np.bool_]
    """The samples that have every column of the design."""
    matrix: Floats
    coefficient: int | None
    """The contrast's column of `matrix`, from 1."""
    dropped: NDArray[np.intp] | None
    """The columns, from 1, that the reduced design lacks."""
    formula: dict[str, Any]
    """The design as a formula, since DESeq2's rules for outliers and empty groups need factors."""
    has_interaction: bool
    record: dict[str, Any]

    @property
    def test(self) -> tuple[Floats, int | None, NDArray[np.intp] | None]:
        return self.matrix, self.coefficient, self.dropped

    def gene_table(
        self, cohort: AnnData, table: pd.DataFrame, record: dict[str, Any], rows: Any = None
    ) -> pd.DataFrame:
        """R's table of the genes at `rows`, over all genes and with its `attrs`."""
        table = table if rows is None else table.set_axis(rows).reindex(range(cohort.n_vars))
        table = table.astype(np.float64).set_axis(cohort.var_names.rename("gene"))
        table.attrs = self.record | record
        return table


def read_design(
    cohort: AnnData,
    design: Formula,
    contrast: Contrast | None,
    within: Mapping[str, object] | None = None,
    reduced: Formula | None = None,
) -> DesignMatrix:
    check_if_cohort(cohort)
    known = [str(column) for column in cohort.obs.columns]
    written = _formula_terms(design, known)
    terms = sorted(written, key=len)  # R's order
    columns = list(dict.fromkeys(column for term in written for column in term))
    cohort = with_columns(cohort, columns, strict=True)
    if absent := [column for column in columns if column not in cohort.obs]:
        raise InputError(
            f"The design names {some(absent)}, which `obs` lacks; it has {some(cohort.obs, 12)}. "
            "A design joins its terms with `+`, `:` and `*`, and has an intercept. Put a name "
            "that holds such a sign between backticks."
        )
    if contrast is None and reduced is None:
        raise InputError("Say what to test: a `contrast`, or the terms that `reduced` leaves out.")
    within, sets = within or {}, [frozenset(term) for term in terms]
    compared = {} if contrast is None else _read_contrast(contrast)
    _check_contrast(frozenset(compared), sets, within)
    left_out = (
        None if reduced is None else _left_out_terms(_formula_terms(reduced, known), sets, compared)
    )
    kept = cohort.obs[columns].notna().all(axis="columns").to_numpy()
    if not kept.any():
        raise InputError(f"No sample has all of {some(columns)}. Take a column out of the design.")

    alias = {column: f"v{i}" for i, column in enumerate(columns, start=1)}
    table = cohort.obs.loc[kept, columns]
    coded = pd.DataFrame(
        {c: _variable(cohort, table[c], compared.get(c), within.get(c)) for c in columns}
    )
    samples = coded.rename(columns=alias)
    r_terms = [":".join(alias[column] for column in term) for term in terms]
    found = call_package_script("stats", "model_matrix", samples, r_terms)
    absorbed = [at for at, term in enumerate(terms) if _is_absorbed(term, terms, coded)]
    used = ~np.isin(found["term"] - 1, absorbed)
    matrix, owners = found["matrix"][:, used], [[None, *sets][at] for at in found["term"][used]]
    _check_estimable(matrix, columns)
    if not set(owners) & set([frozenset(compared)] if compared else left_out or ()):
        raise InputError(
            "The tested column is the same within each patient or block, so the two "
            "cannot be told apart. Test its interaction, or take the block out of the design."
        )

    if absorbed:
        r_terms = [f"x{at}" for at in range(1, matrix.shape[1])]
        samples, sets = pd.DataFrame(matrix[:, 1:], columns=r_terms), owners[1:]
    formula: dict[str, Any] = {"samples": samples, "terms": r_terms}
    coefficient = owners.index(frozenset(compared)) + 1 if compared else None
    if not absorbed and len(compared) == 1 and all(compared.values()):
        formula["contrast"] = [alias[next(iter(compared))], "l2", "l1"]
    else:
        formula["contrast"] = coefficient
    dropped = None
    if left_out is not None:
        dropped = np.flatnonzero([owner in left_out for owner in owners]) + 1
        staying = [name for name, term in zip(r_terms, sets, strict=True) if term not in left_out]
        formula["reduced"] = ["1", *staying]
    record = {
        "design": _formula_text(written),
        "contrast": [str(part) for name, levels in compared.items() for part in (name, *levels)],
        **({"within": {name: str(level) for name, level in within.items()}} if within else {}),
        **({} if reduced is None else {"reduced": _formula_text(_formula_terms(reduced, known))}),
        "n_samples": len(table),
        "dropped_samples": _incomplete(cohort, columns, kept),
    }
    return DesignMatrix(kept, matrix, coefficient, dropped, formula, len(terms[-1]) > 1, record)


def _formula_terms(design: Formula, known: list[str]) -> list[Term]:
    """`a * b` is `a + b + a:b`. A name among the `known` ones may hold those signs."""
    if isinstance(design, conversion.Formula):
        design = design.text
    if not isinstance(design, str):
        return [(column,) for column in dict.fromkeys(design)]

    def parts(text: str, sign: str) -> list[str]:
        return [text] if text.strip() in known else split(text, sign)

    terms: dict[frozenset[str], Term] = {}
    for summand in parts(design.strip().removeprefix("~"), "+"):
        if summand.strip() == "1":
            continue
        crossed = [[unquoted(name) for name in parts(side, ":")] for side in parts(summand, "*")]
        for size in range(1, len(crossed) + 1):
            for chosen in combinations(crossed, size):
                term = tuple(dict.fromkeys(name for part in chosen for name in part))
                terms.setdefault(frozenset(term), term)
    return list(terms.values())


def _formula_text(terms: list[Term]) -> str:
    return "~ " + (" + ".join(":".join(term) for term in terms) or "1")


def _read_contrast(contrast: Contrast) -> dict[str, list[Any]]:
    """Each column of a contrast, with its level and reference; none for a number."""
    is_pair = not isinstance(contrast, str) and len(contrast) == 2
    compared = {}
    for part in contrast if is_pair else [contrast]:
        named = list(part) if isinstance(part, list | tuple) else [part]
        if len(named) not in (1, 3) or not isinstance(named[0], str) or named[0] in compared:
            raise InputError(
                "The contrast is (column, level, reference), a numeric column, or a pair of these "
                f"for their interaction; not {contrast!r}."
            )
        compared[named[0]] = named[1:]
    return compared


def _check_contrast(
    tested: frozenset[str], terms: list[frozenset[str]], within: Collection[str]
) -> None:
    """Refuse a contrast unless the design gives it one coefficient, with that meaning."""
    name = ":".join(sorted(tested))
    if tested and tested not in terms:
        raise InputError(
            f"The contrast's term '{name}' is not in the design. Add it, or give the contrast as "
            "(column, level, reference)."
        )
    holding = [term for term in terms if tested and tested <= term]
    for term in holding:
        if any(len(term) > 1 and term - {part} not in terms for part in term):
            raise InputError(
                f"Write the interaction with its main effects: {' * '.join(sorted(term))}."
            )
    modifiers = frozenset().union(*holding) - tested
    if unsaid := sorted(modifiers - set(within)):
        raise InputError(
            f"'{name}' is part of an interaction, so its effect depends on {some(unsaid)}. Say "
            f"where, as in within={{'{unsaid[0]}': level}}, or give a pair of contrasts to test "
            "the interaction."
        )
    if idle := sorted(set(within) - modifiers):
        raise InputError(
            f"`within` names {some(idle)}, which does not interact with the contrast in this "
            "design. Join the two with `*`, or select those samples first."
        )


def _left_out_terms(
    reduced: list[Term], terms: list[frozenset[str]], tested: Collection[str]
) -> list[frozenset[str]]:
    """The terms of the design that the reduced one lacks."""
    staying = {frozenset(term) for term in reduced}
    gone = [term for term in terms if term not in staying]
    if not staying < set(terms) or any(lost < term for lost in gone for term in staying):
        raise InputError(
            f"`reduced` is '{_formula_text(reduced)}'. Give the design less the terms to test, "
            "with the main effects of any interaction that stays."
        )
    if tested and frozenset(tested) not in gone:
        raise InputError(
            f"`reduced` keeps {some(tested)}, so the p-values would not be about the contrast. "
            "Take it out of `reduced`, or leave out `contrast`."
        )
    return gone


def _incomplete(cohort: AnnData, columns: list[str], kept: NDArray[np.bool_]) -> list[str]:
    if names := cohort.obs_names[~kept].tolist():
        incomplete = [column for column in columns if cohort.obs[column].isna().any()]
        warnings.warn(
            f"Dropped {len(names)} of {cohort.n_obs} samples with no value for "
            f"{some(incomplete)}: {some(names)}.",
            stacklevel=4,
        )
    return names


def _is_absorbed(term: Term, terms: list[Term], coded: pd.DataFrame) -> bool:
    """Whether this main effect of an interaction is constant within blocks, such as patients."""
    partners = {name for other in terms if len(other) > 1 and term[0] in other for name in other}
    blocks = [name for name, *rest in terms if not rest and name not in partners]
    return (
        len(term) == 1
        and bool(partners)
        and any(
            coded[term[0]].groupby(coded[block], observed=True).nunique().max() == 1
            for block in blocks
            if coded[block].dtype == "category"
        )
    )


def _variable(cohort: AnnData, column: pd.Series, compared: list[Any] | None, at: object) -> Any:
    """A number less `at`, or a factor that starts with `at`, or with the reference and level."""
    check_no_bounds(column)
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    column = column if is_categorical else column.infer_objects()
    levels = list(pd.Categorical(column).remove_unused_categories().categories)
    # A tested column needs no declaration: its contrast names two levels for a category, and none
    # for a number.
    if compared is None:
        is_number = not is_category(cohort, column)
    else:
        is_number = not is_declared_category(cohort, column)
    if compared == [] and not is_number:
        raise InputError(
            f"Column '{column.name}' holds the groups {some(column)}. "
            f"Say which two to compare: contrast=('{column.name}', level, reference)."
        )
    wanted = compared[::-1] if compared else [] if is_number or at is None else [at]
    first = [_level(column, levels, level) for level in wanted]
    if len(levels) == 1:
        raise InputError(
            f"Column '{column.name}' is {some(levels)} in every sample used, so it has no effect "
            "to estimate. Take it out of the design."
        )
    if is_number and not compared:
        numbers = column.to_numpy(dtype=np.float64)
        if np.isinf(numbers).any():
            raise InputError(f"Column '{column.name}' has infinite values. Set them to missing.")
        if at is not None and not (isinstance(at, Real) and np.isfinite(float(at))):
            raise InputError(f"Column '{column.name}' holds numbers. Give one, not {at!r}.")
        return numbers if at is None else numbers - float(at)
    if len(set(first)) < len(first):
        raise InputError(f"The contrast compares {some(first)} with itself. Name two levels.")
    ordered = first + [level for level in levels if level not in first]
    code = {level: i for i, level in enumerate(ordered)}
    names = [f"l{i + 1}" for i in range(len(ordered))]
    return pd.Categorical.from_codes([code[value] for value in column], names)


def _level(column: pd.Series, levels: list[Any], wanted: Any) -> Any:
    for spell, level in product((lambda value: value, str), levels):
        if spell(level) == spell(wanted):
            return level
    raise InputError(
        f"No sample with a complete design has {wanted!r} in column '{column.name}'. "
        f"Choose among {some(levels, 12)}."
    )


def _check_estimable(matrix: Floats, columns: list[str]) -> None:
    if len(matrix) <= matrix.shape[1]:
        raise InputError(
            f"The design has {matrix.shape[1]} coefficients and only {len(matrix)} samples, "
            "which leaves no replicates. Use fewer columns, and check that numbers are not text."
        )
    # With the tolerance of R's `qr`.
    unexplained = np.abs(np.diag(np.linalg.qr(matrix, mode="r")))
    if (unexplained <= 1e-7 * np.linalg.norm(matrix, axis=0)).any():
        raise InputError(
            f"The effects of {some(columns)} cannot be told apart: one column determines another, "
            "or a combination of levels has no sample. Take one out of the design."
        )

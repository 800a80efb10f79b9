"""From the terms that a user writes to the columns of a regression model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Self, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.categories import is_category, level_text
from uc_bridge.cohort import Outcome, check_if_cohort
from uc_bridge.errors import InputError, some
from uc_bridge.stats.stepwise import Term
from uc_bridge.tl.grouping import suspected_clusters
from uc_bridge.tl.variables import Variable, observed_rows, variable

Terms: TypeAlias = str | pd.Series | Sequence[Variable | tuple[Variable, ...]]
TIMES = " \u00d7 "


@dataclass(frozen=True, eq=False)
class Design:
    samples: pd.Index
    outcome: Outcome
    variables: dict[str, pd.Series]
    codings: dict[str, pd.DataFrame]
    """Each variable's own columns, even where strata take the place of its main effect."""
    columns: dict[Term, pd.DataFrame]
    stratum: np.ndarray
    """A number for each sample; all 0 without strata."""
    left_out: int
    clusters: np.ndarray | None
    """A label for each sample, where some patients are suspected to be one."""

    @property
    def matrix(self) -> pd.DataFrame:
        blocks = [pd.DataFrame(index=self.samples), *self.columns.values()]
        return pd.concat(blocks, axis=1).astype(float)

    def places(self, term: Term) -> list[int]:
        """Where a term's columns are in `matrix`."""
        owners = [each for each, block in self.columns.items() for _ in block]
        return [at for at, owner in enumerate(owners) if owner == term]

    @classmethod
    def read(
        cls,
        cohort: AnnData,
        terms: Terms,
        endpoint: str,
        reference: Mapping[str, object] | None,
        strata: Variable | None = None,
    ) -> Self:
        check_if_cohort(cohort)
        named, variables = read_terms(cohort, terms)
        if not named:
            raise InputError("A model needs a term, such as 'tmb + sex'.")
        reference = reference or {}
        if unknown := set(reference) - set(variables):
            raise InputError(f"`reference` names {some(sorted(unknown))}, which is not a term.")
        stratum = [] if strata is None else [variable(cohort, strata)]
        rows, outcome = observed_rows(cohort, endpoint, [*variables.values(), *stratum])
        used = {name: column.iloc[rows] for name, column in variables.items()}
        for name, column in used.items():
            is_stratum = any(name == each.name for each in stratum)
            if name in reference or is_stratum or is_category(cohort, column):
                used[name] = column.astype("category")
        coded = {name: model_columns(used[name], reference.get(name)) for name in used}
        if stratum and any(len(term) > 1 and stratum[0].name in term for term in named):
            named.remove((str(stratum[0].name),))
        columns = {term: _multiplied([coded[name] for name in term]) for term in named}
        codes = pd.factorize(stratum[0].iloc[rows])[0] if stratum else np.zeros_like(rows)
        samples, left_out = cohort.obs_names[rows], cohort.n_obs - len(rows)
        clusters = suspected_clusters(cohort, samples)
        design = cls(samples, outcome, used, coded, columns, codes, left_out, clusters)
        _check_estimable(design.matrix, outcome, clusters)
        return design


def read_terms(cohort: AnnData, terms: Terms) -> tuple[list[Term], dict[str, pd.Series]]:
    """The distinct terms, and their variables. An interaction brings its lower terms with it."""
    listed: Sequence[Variable | tuple[Variable, ...]]
    if isinstance(terms, str) and terms not in cohort.obs:
        listed = [
            tuple(name.strip() for name in part.replace("*", ":").split(":"))
            for part in terms.strip().removeprefix("~").split("+")
        ]
    else:
        listed = [terms] if isinstance(terms, str | pd.Series) else terms
    variables: dict[str, pd.Series] = {}
    found: dict[frozenset[str], Term] = {}
    for term in listed:
        parts = [variable(cohort, part) for part in (term if isinstance(term, tuple) else [term])]
        for part in parts:
            if not variables.setdefault(str(part.name), part).equals(part):
                raise InputError(f"Two different variables are named '{part.name}'. Rename one.")
        names = list(dict.fromkeys(str(part.name) for part in parts))
        for size in range(1, len(names) + 1):
            for lower in combinations(names, size):
                found.setdefault(frozenset(lower), lower)
    return sorted(found.values(), key=len), variables


def model_columns(column: pd.Series, reference: object = None) -> pd.DataFrame:
    """A number as it is; a category as an indicator for each level but the reference."""
    if column.nunique() < 2:
        raise InputError(f"'{column.name}' is the same in all patients analysed. Leave it out.")
    if column.dtype != "category":
        return column.to_frame()
    levels = list(column.cat.remove_unused_categories().cat.categories)
    if reference is not None and reference not in levels:
        raise InputError(f"'{column.name}' has no level {reference!r}. Choose {some(levels, 12)}.")
    base = levels.pop(0 if reference is None else levels.index(reference))
    indicators = {
        f"{column.name} ({level_text(level)} vs {level_text(base)})": column == level
        for level in levels
    }
    return pd.DataFrame(indicators).astype(float)


def _multiplied(parts: list[pd.DataFrame]) -> pd.DataFrame:
    products = {
        TIMES.join(name for name, _ in factors): np.prod([c for _, c in factors], axis=0)
        for factors in product(*(part.items() for part in parts))
    }
    return pd.DataFrame(products, index=parts[0].index)


def _check_estimable(x: pd.DataFrame, outcome: Outcome, clusters: np.ndarray | None) -> None:
    events, is_survival = int(outcome.event.sum()), outcome.time is not None
    if not is_survival and events in (0, len(x)):
        raise InputError(
            f"{events} of the {len(x)} patients with every variable responded, and a model needs "
            "both responders and non-responders. Leave out a variable that many patients lack."
        )
    n = len(x) if clusters is None else len(set(clusters))
    if x.shape[1] > n - 2 or (is_survival and x.shape[1] > events):
        raise InputError(
            f"{n} patients with {events} events cannot determine {x.shape[1]} coefficients "
            f"({some(x.columns)}). Use fewer terms, and check that numbers were not read as text."
        )
    centred = (x - x.mean()).to_numpy()
    unexplained = np.abs(np.diag(np.linalg.qr(centred, mode="r")))
    if (redundant := unexplained <= 1e-7 * np.linalg.norm(centred, axis=0)).any():
        raise InputError(
            f"{some(x.columns[redundant][:1])} follows from the other terms in these patients. "
            "Leave it out, or merge categories."
        )

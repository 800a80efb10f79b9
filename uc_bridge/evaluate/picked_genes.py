"""Gene lists that do not say where they came from, and look as if they were picked here."""

from collections.abc import Collection, Iterable, Iterator, Mapping

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import info, outcome
from uc_bridge.errors import option
from uc_bridge.genes.matching import match_genes
from uc_bridge.models import registry
from uc_bridge.models.features import Scaled, usable_genes
from uc_bridge.models.registry import MethodSpec
from uc_bridge.models.signatures import SignatureMethod
from uc_bridge.stats.ridge import residuals

# A few well-known genes may honestly be a cohort's best.
_FEWEST_GENES = 5


def signs_of_picking(
    lists: Mapping[str, Collection[str]], cohorts: Iterable[AnnData], endpoint: str
) -> Iterator[tuple[str, AnnData, str]]:
    """Each list whose genes are mostly a cohort's best, with the cohort and the evidence."""
    for cohort in cohorts if lists else ():
        strength = _association(cohort, endpoint)
        for name, genes in lists.items():
            own = set(match_genes(genes, strength.index).values())
            leading = strength.nlargest(2 * len(own)).index
            among_leading = len(own.intersection(leading))
            # Only a short list among many genes can stand out in this way.
            if len(leading) < len(strength) / 4 and among_leading > len(own) / 2:
                signs = (
                    f"look as if they were picked in '{info(cohort).title}': {among_leading} of "
                    f"the {len(own)} are among the {len(leading)} genes that follow the outcome "
                    "most closely there"
                )
                yield name, cohort, signs


def _association(cohort: AnnData, endpoint: str) -> pd.Series:
    """For each usable gene, how closely it follows the outcome, in either direction."""
    known = outcome(cohort, endpoint).known
    if not (cohort.n_vars and known.any()):
        return pd.Series(dtype=float, index=pd.Index([], dtype=object))
    cohort = cohort if known.all() else cohort[known]
    usable = usable_genes(cohort)
    z = Scaled.learn(cohort, usable).matrix(cohort)
    strength = pd.Series(np.abs(residuals(outcome(cohort, endpoint)) @ z), usable)
    return strength[strength > 0]


def picked_lists(
    specs: Iterable[MethodSpec], cohorts: Iterable[AnnData], endpoint: str
) -> dict[str, str]:
    """A caution for each of the user's signatures that looks picked here, with its method."""
    lists = {
        spec.name: spec.estimator.signature.genes
        for spec in specs
        if isinstance(spec.estimator, SignatureMethod)
        and not (spec.derived_from or registry.is_built_in(spec.name))
        and len(spec.estimator.signature.genes) >= _FEWEST_GENES
    }
    cautions = {}
    for name, cohort, signs in signs_of_picking(lists, cohorts, endpoint):
        origin = info(cohort).part_of or info(cohort).name
        caution = (
            f"The genes of {name} {signs}. If they were, its figures there mean nothing. Say so "
            f"with {option('about', {name: {'derived_from': origin}})}, and use `discover` to "
            "pick genes and test them fairly."
        )
        cautions[caution] = name
    return cautions

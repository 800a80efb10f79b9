"""Gene lists that do not say where they came from, and look as if they were picked here."""

from collections.abc import Iterable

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


def association(cohort: AnnData, endpoint: str) -> pd.Series:
    """For each usable gene, how closely it follows the outcome, in either direction."""
    known = outcome(cohort, endpoint).known
    cohort = cohort if known.all() else cohort[known]
    usable = usable_genes(cohort)
    z = Scaled.learn(cohort, usable).matrix(cohort)
    return pd.Series(np.abs(residuals(outcome(cohort, endpoint)) @ z), usable)


def signs_of_picking(genes: Iterable[str], strength: pd.Series) -> str | None:
    """The evidence, in words, if most of the genes are at the top of `association`."""
    own = strength.index.intersection(list(match_genes(genes, strength.index).values()))
    leading = strength.nlargest(2 * len(own)).index
    among_leading = len(own.intersection(leading))
    # Only a short list among many genes can stand out in this way.
    if len(leading) >= len(strength) / 4 or among_leading <= len(own) / 2:
        return None
    return (
        f"{among_leading} of the {len(own)} are among the {len(leading)} genes that follow the "
        "outcome most closely here"
    )


def picked_lists(specs: Iterable[MethodSpec], cohort: AnnData, endpoint: str) -> dict[str, str]:
    """A caution for each of the user's signatures that looks picked here, with its method."""
    lists = {
        spec.name: spec.estimator.signature.genes
        for spec in specs
        if isinstance(spec.estimator, SignatureMethod)
        and not (spec.derived_from or registry.is_built_in(spec.name))
        and _FEWEST_GENES <= len(spec.estimator.signature.genes) < cohort.n_vars / 8
    }
    if not lists:
        return {}
    strength, cautions = association(cohort, endpoint), {}
    origin = info(cohort).part_of or info(cohort).name
    for name, genes in lists.items():
        if signs := signs_of_picking(genes, strength):
            caution = (
                f"The genes of {name} look as if they were picked in '{info(cohort).title}': "
                f"{signs}. If they were, its figures there mean nothing. Say so with "
                f"{option('about', {name: {'derived_from': origin}})}, and use `discover` to pick "
                "genes and test them fairly."
            )
            cautions[caution] = name
    return cautions

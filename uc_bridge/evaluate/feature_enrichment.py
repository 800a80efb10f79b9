"""The gene sets that are over-represented among the genes that a method keeps choosing."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd
from anndata import AnnData

from uc_bridge import r
from uc_bridge.errors import InputError
from uc_bridge.evaluate.fitting import MAX_FEATURES_KEPT
from uc_bridge.models.features import usable_genes
from uc_bridge.models.registry import registry
from uc_bridge.models.spec import MethodSpec
from uc_bridge.r.adapters.gene_ontology import GO_PACKAGES
from uc_bridge.tl.enrichment import overlap
from uc_bridge.tl.enrichment.sets import GeneSets, measured_sets, sized

ENRICHMENT_COLUMNS = ["method", *overlap.COLUMNS]
MIN_SHARE_OF_FITS = 0.5
MIN_GENES = 3
SET_SIZES = (10, 500)


class FeatureEnrichment(NamedTuple):
    table: pd.DataFrame
    """`method`, then the columns of `tl.over_representation`, for sets that hold a chosen gene."""
    reason: str
    """Why methods that select genes are absent from the table; empty if none is."""


def enrich_features(
    features: pd.DataFrame,
    cohort: AnnData,
    gene_sets: GeneSets = "go-bp",
    *,
    specs: Sequence[MethodSpec] = (),
) -> FeatureEnrichment:
    """Test the genes that each method chose in half of its fits or more. Writes no slot.

    `features` is a comparison's table, and `cohort` holds the patients that it cross-validated. The
    background is the genes that the method could choose from. Signatures, random genes and methods
    that weigh most genes are passed over. `specs` describes methods that are not built in.
    """
    known = registry() | {spec.name: spec for spec in specs}
    usable = usable_genes(cohort) if len(features) else []
    lists, reasons = {}, []
    for method, rows in features.groupby("method"):
        spec = known.get(str(method))
        if spec is not None and not _may_select(spec):
            continue
        share = rows[rows["mean_weight"] != 0].set_index("feature")["share_of_fits"]
        used = share[share.index.isin(cohort.var_names)]
        # A fit reports only its heaviest features, so a full list is no selection.
        if used.empty or used.sum() > min(len(usable) / 2, 0.9 * MAX_FEATURES_KEPT):
            continue
        chosen = frozenset(used.index[used >= MIN_SHARE_OF_FITS])
        open_to_it = spec.estimator.chooses_among(cohort, usable) if spec else usable
        if open_to_it is None:
            continue
        if len(chosen) < MIN_GENES:
            reasons.append(f"{method} chose fewer than {MIN_GENES} genes in half of its fits.")
        else:
            lists[method] = chosen, frozenset(open_to_it).union(used.index)
    if lists and gene_sets == "go-bp" and (absent := r.unavailable(*GO_PACKAGES)):
        lists, reasons = {}, [f"The Gene Ontology is not available. {absent}"]
    tables = []
    try:
        everyone = frozenset().union(*(pool for _, pool in lists.values()))
        sets = measured_sets(gene_sets, pd.Index(sorted(everyone))) if lists else {}
    except InputError as error:
        lists, reasons = {}, [str(error)]
    for method, (chosen, pool) in lists.items():
        try:
            own = sized({name: pool & genes for name, genes in sets.items()}, len(pool), *SET_SIZES)
        except InputError:
            reasons.append(f"No gene set has {SET_SIZES[0]} of the genes open to {method}.")
            continue
        found = overlap.overlap_tests(chosen, own, len(pool)).query("overlap > 0")
        if found.empty:
            reasons.append(f"No tested gene set holds a gene that {method} chose.")
        else:
            tables.append(found.assign(method=method)[ENRICHMENT_COLUMNS])
    table = (
        pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=ENRICHMENT_COLUMNS)
    )
    return FeatureEnrichment(table, " ".join(reasons))


def _may_select(spec: MethodSpec) -> bool:
    """Whether outcomes choose its genes. One that also has fixed lists would find those again."""
    return spec.learns == "outcomes" and spec.needs.all_genes and not spec.needs.gene_lists

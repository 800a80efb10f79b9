"""Describing a cohort: each part that its data allow, and the reason for each that they do not."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import ArrayLike

from uc_bridge.cohort import (
    ENDPOINTS,
    UNS_KEY,
    check_within_life,
    count_patients,
    info,
    layers,
    merged_by,
    numeric,
    one_per_patient,
    outcome,
    with_obs,
)
from uc_bridge.errors import InputError, option
from uc_bridge.genes.matching import MIN_COVERAGE
from uc_bridge.genes.mutations import ALTERED, SEQUENCED, mutation_status
from uc_bridge.genes.mutations import KEY as MUTATIONS_KEY
from uc_bridge.genes.signatures import known_genes, with_variants
from uc_bridge.io.references import consensus_centroids, mcp_counter_markers, til10
from uc_bridge.pp import specimens
from uc_bridge.pp.origins import from_origin
from uc_bridge.pp.visits import earliest_tumours, mixed_columns, on_treatment, visit_columns
from uc_bridge.r.errors import RError
from uc_bridge.r.installation import unavailable
from uc_bridge.tl.associations import MIN_GROUP, associations
from uc_bridge.tl.immune import MIN_SHARE_OF_MARKERS, OTHER_CELLS, deconvolve, pathway_activity
from uc_bridge.tl.mutations import (
    alteration_table,
    fgfr3_status,
    frequent_genes,
)
from uc_bridge.tl.sample_quality import Components, components, likely_copies, quality
from uc_bridge.tl.signatures import score_signatures
from uc_bridge.tl.subtype_assignment import consensus_subtypes, is_urothelial_tumour

RECORD = "profile"
"""The key of `uns` that lists the slots which a profile wrote."""
IMMUNE_FRACTION, FGFR3 = "immune_fraction", "fgfr3"
OBS_COLUMNS = (
    "consensus",
    "consensus_correlation",
    "consensus_separation",
    IMMUNE_FRACTION,
    FGFR3,
    "quality_flags",
)
ALL_IMMUNE = "All immune cells"
_GENES_SHOWN = 20
_COMPONENTS = 50  # As many as scanpy keeps, since its `neighbors` uses those that it finds.


class Part(StrEnum):
    """The parts of a profile. Each value names its table."""

    CONSENSUS = "consensus"
    FRACTIONS = "quantiseq"
    MCP_COUNTER = "mcp_counter"
    PATHWAYS = "pathways"
    SIGNATURES = "signatures"
    MUTATIONS = "mutations"
    OUTCOMES = "outcomes"
    QUALITY = "quality"


@dataclass(repr=False)
class Findings:
    cohort: AnnData
    """The cohort, with the profile's slots."""
    described: pd.Index
    """One sample of each patient's tumour, taken before treatment where there is a choice."""
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    """The table of each part that ran, under the name of its file."""
    not_run: dict[str, str] = field(default_factory=dict)
    """For each other part, the reason."""
    notes: list[str] = field(default_factory=list)
    components: Components | None = None
    sequenced: pd.Index = field(default_factory=lambda: pd.Index([]))
    """As `described`, among the samples whose DNA was sequenced."""
    tested: pd.Index = field(default_factory=lambda: pd.Index([]))
    """Those of `described` that were not taken on treatment."""


def describe_tumours(cohort: AnnData, genes: Sequence[str] | None) -> Findings:
    """Run every part. Each writes its slots in `cohort`, which must have none of them yet."""
    found = Findings(cohort, _one_each(cohort))
    if SEQUENCED in cohort.obs and MUTATIONS_KEY in cohort.uns:
        found.sequenced = _one_each(cohort, cohort.obs[SEQUENCED])
    steps: dict[Part, Callable[[], pd.DataFrame]] = {
        Part.CONSENSUS: lambda: _consensus(cohort),
        Part.FRACTIONS: lambda: _fractions(cohort),
        Part.MCP_COUNTER: lambda: _mcp_counter(cohort),
        Part.PATHWAYS: lambda: _pathways(cohort),
        Part.SIGNATURES: lambda: _signatures(cohort),
        Part.MUTATIONS: lambda: _mutations(found, genes),
        Part.OUTCOMES: lambda: _outcomes(found),
        Part.QUALITY: lambda: _quality(found),
    }
    for part, step in steps.items():
        try:
            found.tables[part.value] = step()
        except (InputError, RError) as error:
            found.not_run[part.value] = str(error)
    for part in (Part.MCP_COUNTER, Part.PATHWAYS, Part.SIGNATURES):
        if part in found.tables and (gaps := found.tables[part].isna()).any(axis=None):
            found.notes.append(
                f"{gaps.to_numpy().sum():,} of the {gaps.size:,} scores in {part}.tsv are missing, "
                "because a sample has no value for genes that the score needs."
            )
    return found


def tumour_facts(cohort: AnnData) -> pd.DataFrame:
    """For a patient's page: each sample's `class`, `separation` and `fgfr3`, where known."""
    own = without_results(cohort)
    facts = pd.DataFrame(None, cohort.obs_names, ["class", "separation"])
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        with suppress(InputError):
            facts = consensus_subtypes(own)[["class", "separation"]]
        return facts.assign(fgfr3=fgfr3_status(own))


def without_results(cohort: AnnData) -> AnnData:
    """The cohort's data without earlier results, so that the parts overwrite none of them."""
    ours = cohort.uns.get(RECORD, {}).get("obs", ())
    bare = with_obs(cohort, cohort.obs.drop(columns=[*OBS_COLUMNS, *ours], errors="ignore"))
    return AnnData(
        bare.X,
        bare.obs,
        bare.var,
        {key: bare.uns[key] for key in (UNS_KEY, MUTATIONS_KEY) if key in bare.uns},
        obsm={key: bare.obsm[key] for key in (MUTATIONS_KEY,) if key in bare.obsm},
        layers=layers(bare),
    )


def _one_each(cohort: AnnData, among: ArrayLike = True) -> pd.Index:
    return cohort.obs_names[one_per_patient(cohort, earliest_tumours(cohort, among))]


def _require_expression(cohort: AnnData, *, levels: bool = True) -> None:
    if not cohort.n_vars:
        raise InputError("The cohort has no gene expression.")
    if levels and info(cohort).scale == "zscore":
        made = "the merge made" if merged_by(cohort) else "these data are"
        raise InputError(f"It needs expression levels, such as counts or TPM, and {made} z-scores.")


def _require_genes(cohort: AnnData, genes: Iterable[str]) -> None:
    wanted = list(genes)
    if (count := len(known_genes(cohort, wanted))) < MIN_COVERAGE * len(wanted):
        raise InputError(
            f"It needs {MIN_COVERAGE:.0%} of its {len(wanted)} genes, and the data have {count}."
        )


def _consensus(cohort: AnnData) -> pd.DataFrame:
    if not is_urothelial_tumour(cohort).any():
        cancers = [
            name for name in specimens.cohort_cancers(cohort) if name != specimens.UROTHELIAL
        ]
        recorded = ", ".join(cancers) or "normal tissue"
        raise InputError(
            f"The classes are for bladder tumours, and this is recorded as {recorded}."
        )
    _require_expression(cohort)
    _require_genes(cohort, consensus_centroids().index)
    return consensus_subtypes(cohort)


def _fractions(cohort: AnnData) -> pd.DataFrame:
    _require_expression(cohort)
    if merged_by(cohort):
        raise InputError("It needs TPM, which a merge does not keep. Profile each cohort alone.")
    if "tpm" not in cohort.layers:
        raise InputError("It needs TPM, or genome-wide read counts from which TPM can be computed.")
    _require_genes(cohort, til10().profiles.index)
    table = deconvolve(cohort)
    cohort.obs[IMMUNE_FRACTION] = 1 - table[OTHER_CELLS]
    return table


def _mcp_counter(cohort: AnnData) -> pd.DataFrame:
    _require_expression(cohort)
    shares = (len(known_genes(cohort, own)) / len(own) for own in mcp_counter_markers().values())
    if max(shares) < MIN_SHARE_OF_MARKERS:
        raise InputError("The data have under half of the marker genes of every cell type.")
    return deconvolve(cohort, method="mcp-counter")


def _pathways(cohort: AnnData) -> pd.DataFrame:
    _require_expression(cohort)
    if unavailable("progeny"):
        raise InputError("It needs R and its package progeny. Run uc-bridge doctor for help.")
    try:
        return pathway_activity(cohort)
    except InputError as error:
        raise InputError("The data have too few of the genes of every pathway.") from error


def _signatures(cohort: AnnData) -> pd.DataFrame:
    _require_expression(cohort, levels=False)
    # Normal tissue must not set the scale on which the tumours are scored.
    is_tumour = (specimens.tissues(cohort) != specimens.NORMAL).to_numpy()
    is_mixed = 0 < is_tumour.sum() < cohort.n_obs
    table = score_signatures(cohort, reference=cohort[is_tumour] if is_mixed else None)
    if table.empty:
        raise InputError(
            "No signature has enough of its genes here, or enough samples to be scaled."
        )
    return table


def _mutations(found: Findings, genes: Sequence[str] | None) -> pd.DataFrame:
    if found.sequenced.empty:
        raise InputError(
            "The cohort has no mutation calls (to add them: import's --mutations FILE, or "
            "ucb.io.add_mutations)."
        )
    sequenced = found.cohort[found.sequenced]
    if genes is None:
        genes = frequent_genes(sequenced, min_frequency=0, kinds=ALTERED)[:_GENES_SHOWN]
    status = fgfr3_status(found.cohort)
    if status.notna().any():
        found.cohort.obs[FGFR3] = status
        genes = [*genes, "FGFR3"]
    if not genes:
        raise InputError("No gene is altered, and FGFR3 is not known to have been sequenced.")
    return alteration_table(sequenced, list(dict.fromkeys(genes)))


def _quality(found: Findings) -> pd.DataFrame:
    cohort = found.cohort
    _require_expression(cohort, levels=False)
    table = quality(cohort).assign(pc1=np.nan, pc2=np.nan)
    cohort.obs["quality_flags"] = pd.Categorical(table["flags"].replace("", "none"))
    found.tables["copies"] = likely_copies(cohort)
    found.components = components([cohort], _COMPONENTS)
    if found.components:
        table[["pc1", "pc2"]] = found.components.scores[:, :2]
        cohort.obsm["X_pca"] = found.components.scores
        cohort.uns["pca"] = {"variance_ratio": found.components.explained}
    return table


def _outcomes(found: Findings) -> pd.DataFrame:
    cohort = found.cohort
    is_tumour = (specimens.tissues(cohort) != specimens.NORMAL).to_numpy()
    is_on_treatment = on_treatment(cohort)
    usable = is_tumour & ~is_on_treatment
    endpoints = [name for name in ENDPOINTS if outcome(cohort, name).known.any()]
    if "os" in endpoints and "dss" in endpoints:  # Nearly the same tests would only cost power.
        endpoints.remove("dss")
    if not endpoints:
        raise InputError("The cohort has no response or survival data.")
    if not usable.any():
        raise InputError("No sample is of a tumour before treatment.")
    if count_patients(cohort, usable) < usable.sum():
        part = cohort[usable]
        if mixed := mixed_columns(part, visit_columns(part)):
            raise InputError(
                f"Patients have several visits in '{mixed[0]}', and it is not stated which came "
                f"before treatment. Choose it with {option('subset', {mixed[0]: 'VALUE'})}."
            )
    if left_out := (is_tumour & is_on_treatment).sum():
        found.notes.append(
            f"The tests against outcomes leave out {left_out:,} samples taken on treatment, since "
            "those already show the response."
        )
    for endpoint in list(endpoints):
        try:
            check_within_life(cohort, endpoint)
        except InputError as error:
            endpoints.remove(endpoint)
            found.notes.append(f"'{endpoint}' was not tested. {error}")
    found.tested = found.described.intersection(cohort.obs_names[usable])
    features = _features(found)
    table = associations(cohort, features, endpoints, usable)
    if table.empty:
        raise InputError(
            "No other part gave anything to test."
            if features.empty
            else f"A test needs {MIN_GROUP} responders and {MIN_GROUP} non-responders, or "
            f"{MIN_GROUP} deaths or progressions, and there are fewer."
        )
    return table


def _features(found: Findings) -> pd.DataFrame:
    """Samples by (part, feature): all that is tested against the outcomes."""
    cohort, tables = found.cohort, found.tables
    parts = {part: tables[part] for part in (Part.MCP_COUNTER, Part.PATHWAYS) if part in tables}
    if Part.CONSENSUS in tables:
        classes = tables[Part.CONSENSUS]["class"]
        parts[Part.CONSENSUS] = pd.get_dummies(classes).astype("boolean").mask(classes.isna())
    if Part.FRACTIONS in tables:
        # Differences far below one cell in a million are the solver's, and must not set ranks.
        fractions = tables[Part.FRACTIONS].assign(**{ALL_IMMUNE: cohort.obs[IMMUNE_FRACTION]})
        parts[Part.FRACTIONS] = fractions.drop(columns=OTHER_CELLS).round(9)
    if Part.SIGNATURES in tables:
        parts[Part.SIGNATURES] = _without_own_patients(found)
    if Part.MUTATIONS in tables:
        genes = tables[Part.MUTATIONS]["frequency"].dropna().index.tolist()
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Said already.
            parts[Part.MUTATIONS] = mutation_status(cohort, genes, kinds=ALTERED)
    if not np.isnan(tmb := numeric(cohort, "tmb")).all():
        burden = pd.DataFrame({"TMB": tmb}, cohort.obs_names)
        parts[Part.MUTATIONS] = pd.concat([parts.get(Part.MUTATIONS), burden], axis=1)
    named = {part.value: table for part, table in parts.items()}
    return pd.concat(named, axis=1) if named else pd.DataFrame(index=cohort.obs_names)


def _without_own_patients(found: Findings) -> pd.DataFrame:
    """A signature is not tested on the patients in whom it was found."""
    scores, known = found.tables[Part.SIGNATURES].copy(), with_variants()
    origins = {known[name].derived_from for name in scores}
    is_from = {origin: np.array(from_origin(found.cohort, origin)) for origin in origins}
    if own := [name for name in scores if is_from[known[name].derived_from].any()]:
        for name in own:
            scores.loc[is_from[known[name].derived_from], name] = np.nan
        found.notes.append(
            "A signature is not tested on the patients in whom it was found. That applies here to "
            f"{', '.join(known[name].title for name in own)}."
        )
    return scores

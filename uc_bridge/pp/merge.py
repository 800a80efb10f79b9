"""Several cohorts as one: corrected expression, distinct IDs and joined patients."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import csr_matrix, vstack

from uc_bridge.cohort import (
    BURDEN_FIELDS,
    FIELDS,
    IDENTITY_FIELDS,
    MARKER_FIELDS,
    MEMBER_COLUMN,
    MERGED_BY,
    POSSIBLE_PATIENT,
    Floats,
    Info,
    fold_groups,
    info,
    joined_labels,
    library_sizes,
    merged_by,
    numeric,
    patients,
    set_info,
)
from uc_bridge.errors import InputError, some
from uc_bridge.genes.mutations import (
    EXOME,
    HAS_COPY_NUMBER,
    KEY,
    LOAD,
    PANEL,
    SEQUENCED,
    STORED_KINDS,
    called_genes,
    has_copy_number,
    panel_coverage,
    unlisted_panels,
)
from uc_bridge.pp.overlap import overlap
from uc_bridge.pp.quantiles import Quantiles
from uc_bridge.pp.scales import (
    CORRECTIONS,
    SharedGenes,
    check_correction,
    correction_notes,
    merge_burden,
    moments,
    standardise,
    varies,
)
from uc_bridge.pp.units import GENOME_WIDE
from uc_bridge.runtime.storable import storable_column

_ADDED = (MEMBER_COLUMN, "source_sample", "library_size")


def merge_cohorts(named: Mapping[str, AnnData], method: str, name: str) -> AnnData:
    """The cohorts as one, with a log of each step."""
    if already := [label for label, cohort in named.items() if merged_by(cohort)]:
        raise InputError(f"{some(already)} is itself merged. Merge the original cohorts at once.")

    log: list[str] = []
    genes, x = _merged_expression(named, method, log)
    obs, field_units = _merged_samples(named, log)
    merged = AnnData(x, obs=obs, var=pd.DataFrame(index=genes))
    _merge_mutations(named, merged, log)
    slots = {slot for cohort in named.values() for slot in (*cohort.layers, *cohort.obsm) if slot}
    if left := sorted(slots - set(merged.obsm)):
        log.append(f"Left behind, as they are not corrected for the cohort: {some(left)}.")
    scale = "zscore" if method == "scale" else "log2"
    sources = {
        f"{role} of cohort {number}": source
        for number, cohort in enumerate(named.values(), start=1)
        for role, source in info(cohort).sources.items()
    }
    record = Info(
        name=name,
        unit=scale,
        scale=scale,
        panel=len(genes) < GENOME_WIDE,
        simulated=any(info(cohort).simulated for cohort in named.values()),
        field_units=field_units,
        field_columns={k: v for c in named.values() for k, v in info(c).field_columns.items()},
        sources={**sources, MERGED_BY: method},
        log=tuple(log),
    )
    set_info(merged, record)
    return merged


def _merged_expression(
    cohorts: Mapping[str, AnnData], method: str, log: list[str]
) -> tuple[list[str], Floats]:
    """The shared genes, and the cohorts' corrected values one under another."""
    if method not in CORRECTIONS:
        raise InputError(f"Unknown method '{method}'. Choose one of {', '.join(CORRECTIONS)}.")
    shared = SharedGenes.of(list(cohorts.values()))
    genes, matrices, scales = shared.genes, shared.matrices, shared.scales
    check_correction(cohorts, scales, method)
    for (name, cohort), scale in zip(cohorts.items(), scales, strict=True):
        log.append(
            f"'{name}': {cohort.n_obs:,} samples as {scale}; {len(genes):,} of its "
            f"{cohort.n_vars:,} genes are in every cohort."
        )
    if method == "combat":
        keep = np.all([varies(x) for x in matrices], axis=0)
        genes, matrices = np.array(genes)[keep].tolist(), [x[:, keep] for x in matrices]
        if not keep.all():
            log.append(f"Dropped {(~keep).sum():,} genes that are constant in a cohort.")
    if len(genes) < 2:
        examples = "; ".join(f"'{name}' has {some(c.var_names, 2)}" for name, c in cohorts.items())
        raise InputError(
            f"The cohorts share {len(genes)} usable genes ({examples}). "
            "Import each with gene symbols, or leave out the one that differs."
        )
    log.extend(correction_notes(shared, method))
    log.append(f"Merged by {CORRECTIONS[method]}, with no outcome or other covariate.")
    if method == "scale":
        return genes, np.vstack([standardise(x) for x in matrices])
    if method == "combat":
        return genes, combat(matrices)
    stacked = np.vstack(matrices)
    return genes, Quantiles.learn(AnnData(stacked)).apply(stacked)


def combat(batches: Sequence[Floats]) -> Floats:
    """Parametric ComBat with no covariates, stacked. Every gene must vary in every batch.

    A gap counts as the gene's mean in its batch, and is a gap again afterwards.
    """
    import scanpy

    filled = np.vstack([np.where(np.isnan(x), moments(x)[0], x) for x in batches])
    labels = np.repeat(np.arange(len(batches)), [len(x) for x in batches]).astype(str)
    obs = pd.DataFrame({"batch": pd.Categorical(labels)}).rename(index=str)
    corrected = scanpy.pp.combat(AnnData(filled, obs=obs), "batch", inplace=False)
    return np.where(np.isnan(np.vstack(batches)), np.nan, corrected)


def _merged_samples(
    cohorts: Mapping[str, AnnData], log: list[str]
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The merged `obs`, and its fields' units."""
    tables = _own_columns_apart(cohorts, log)
    for (name, cohort), table in zip(cohorts.items(), tables, strict=True):
        table[MEMBER_COLUMN], table["source_sample"] = name, cohort.obs_names
        table["library_size"] = library_sizes(cohort)
        for field in table.columns.intersection(FIELDS).difference(
            [*IDENTITY_FIELDS, *MARKER_FIELDS, "recist", "sex"]
        ):
            table[field] = numeric(cohort, field)
    obs = pd.concat(tables, ignore_index=True)
    keys = [(name, sample) for name, cohort in cohorts.items() for sample in cohort.obs_names]
    samples = list(_distinct(keys).values())
    obs["patient"], groups = _joined_patients(cohorts, log)
    obs = obs.drop(columns=POSSIBLE_PATIENT, errors="ignore")
    if groups != obs["patient"].tolist():
        obs[POSSIBLE_PATIENT] = joined_labels(samples, groups)
    if "responder" in obs:
        obs["responder"] = obs["responder"].astype("boolean")
    units = {
        field: _rescale_burden(obs, cohorts, field, log) for field in BURDEN_FIELDS if field in obs
    }
    obs = pd.DataFrame({name: storable_column(column).array for name, column in obs.items()})
    obs[MEMBER_COLUMN] = pd.Categorical(obs[MEMBER_COLUMN], categories=list(cohorts))
    obs.index = pd.Index(samples)
    if renamed := obs.index[obs.index != obs["source_sample"]].tolist():
        log.append(
            f"{len(renamed)} sample IDs were in several cohorts, and became {some(renamed)}."
        )
    return obs, {field: unit for field, unit in units.items() if unit}


def _merge_mutations(cohorts: Mapping[str, AnnData], merged: AnnData, log: list[str]) -> None:
    """Stack the calls. Each cohort keeps its panels, so a gene that it did not test is unknown."""
    called = {name: cohort for name, cohort in cohorts.items() if KEY in cohort.uns}
    others = (cohort for name, cohort in cohorts.items() if name not in called)
    # Columns of these names that are a user's own must not be overwritten.
    if not called or any(
        {SEQUENCED, PANEL, HAS_COPY_NUMBER} & set(cohort.obs) for cohort in others
    ):
        return
    genes = pd.Index(sorted({gene for cohort in called.values() for gene in called_genes(cohort)}))
    blocks, tested, listed = [], {}, {}
    panel_of = pd.Series(None, merged.obs_names, dtype=object)
    measured = np.zeros(merged.n_obs, dtype=bool)
    for name, cohort in cohorts.items():
        if name not in called:
            blocks.append(csr_matrix((cohort.n_obs, len(genes)), dtype=np.uint16))
            continue
        own, calls = called_genes(cohort), cohort.obsm[KEY].tocoo()
        cells = (calls.row, genes.get_indexer(own)[calls.col])
        blocks.append(csr_matrix((calls.data, cells), shape=(cohort.n_obs, len(genes))))
        coverage, rows = panel_coverage(cohort)
        panels = [f"{name}: {panel}" for panel in cohort.uns[KEY].get("panels", ())]
        panels.append(f"{name}: panel" if cohort.uns[KEY]["panel"] else EXOME)
        for panel, covers, is_unlisted in zip(
            panels, coverage, unlisted_panels(cohort), strict=True
        ):
            tested[panel], listed[panel] = genes.isin(own[covers]), not is_unlisted
        of_sample = np.where(cohort.obs[SEQUENCED], np.array(panels, dtype=object)[rows], None)
        panel_of[merged.obs[MEMBER_COLUMN] == name] = of_sample
        measured[merged.obs[MEMBER_COLUMN] == name] = has_copy_number(cohort)
    targeted = sorted(set(panel_of.dropna()) - {EXOME})
    merged.obsm[KEY] = vstack(blocks, format="csr")
    merged.obs[SEQUENCED], merged.obs[PANEL] = panel_of.notna(), panel_of.astype("category")
    if measured.any() or HAS_COPY_NUMBER in merged.obs:
        merged.obs[HAS_COPY_NUMBER] = measured
    if LOAD not in merged.obs:
        merged.obs[LOAD] = np.nan
    merged.uns[KEY] = {
        "genes": genes.tolist(),
        "kinds": list(STORED_KINDS),
        "panel": EXOME not in set(panel_of),
        "source": f"The merge of {some(called)}",
    }
    if targeted:
        merged.uns[KEY] |= {
            "panels": targeted,
            "tested": np.array([tested[panel] for panel in targeted]),
            "listed": np.array([listed[panel] for panel in targeted]),
        }
    log.append(f"Kept the mutations of {some(called)}, for {panel_of.count():,} samples.")


def _own_columns_apart(cohorts: Mapping[str, AnnData], log: list[str]) -> list[pd.DataFrame]:
    """Numbers under one name may be in any unit, so only the standard fields are stacked."""
    uses = Counter(column for cohort in cohorts.values() for column in cohort.obs)
    numbers = {c for cohort in cohorts.values() for c in cohort.obs.select_dtypes("number")}
    apart = [c for c in uses if c in _ADDED or (uses[c] > 1 and c in numbers and c not in FIELDS)]
    if apart:
        log.append(f"Kept these columns apart, as 'COLUMN (COHORT)': {some(apart)}.")
    return [
        cohort.obs.rename(columns={column: f"{column} ({name})" for column in apart})
        for name, cohort in cohorts.items()
    ]


def _distinct(keys: list[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """A unique name for each (cohort, ID): the ID, or `cohort:ID` where several cohorts use it."""
    uses = Counter(own for _, own in keys)
    names = {(name, own): own if uses[own] == 1 else f"{name}:{own}" for name, own in keys}
    if clashes := [new for new, count in Counter(names.values()).items() if count > 1]:
        raise InputError(f"The IDs {some(clashes)} would stand for two samples. Rename a cohort.")
    return names


def _joined_patients(cohorts: Mapping[str, AnnData], log: list[str]) -> tuple[list[str], list[str]]:
    """Each sample's patient, and the group of patients that it shares a fold with."""
    owner = {
        (name, sample): (name, str(patient))
        for name, cohort in cohorts.items()
        for sample, patient in zip(cohort.obs_names, patients(cohort), strict=True)
    }
    people, groups = DisjointSet(owner.values()), DisjointSet(owner.values())
    for name, cohort in cohorts.items():
        for patient, group in zip(patients(cohort), fold_groups(cohort), strict=True):
            groups.merge((name, str(patient)), (name, str(group)))
    for a, b in combinations(cohorts, 2):
        found = overlap(cohorts[a], cohorts[b])
        for sets, tables in ((people, [found.pairs]), (groups, [found.pairs, found.possible])):
            for ours, theirs in pd.concat(tables)[["sample_a", "sample_b"]].to_numpy():
                sets.merge(owner[a, ours], owner[b, theirs])
        if len(found.pairs):
            log.append(
                f"{found.patients} patients of '{a}' are also in '{b}'. Their samples now share a "
                f"patient ID, so that no fold divides them. {found.chance}"
            )
        if len(found.possible):
            log.append(
                f"{len(found.possible)} pairs of samples in '{a}' and '{b}' may be one patient's. "
                "They count as two patients, and share a fold."
            )
        log.extend(f"'{a}' and '{b}': {note}" for note in found.notes)
    names = _distinct(sorted(min(person) for person in people.subsets()))
    patient, group = (
        [names[min(s.subset(key))] for key in owner.values()] for s in (people, groups)
    )
    return patient, group


def _rescale_burden(
    obs: pd.DataFrame, cohorts: Mapping[str, AnnData], field: str, log: list[str]
) -> str | None:
    """Put a burden in `obs` on one scale, keeping any original values. Returns its unit."""
    unit, factors = merge_burden(cohorts, field, log)
    if factors:
        obs[f"{field}_as_given"] = obs[field].to_numpy(dtype=float, copy=True)
    for name, factor in factors.items():
        obs.loc[obs[MEMBER_COLUMN] == name, field] *= factor
    return unit

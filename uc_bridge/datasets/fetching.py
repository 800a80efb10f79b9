"""A public cohort, from its name."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import PUBLIC_COHORT, info, set_info
from uc_bridge.datasets.catalogue import Dataset, Supply, find
from uc_bridge.datasets.readers import Parts, geo, imvigor210, tables
from uc_bridge.errors import InputError, option, some
from uc_bridge.io import add_mutations, read_cohort
from uc_bridge.io.clinical.readings import READINGS
from uc_bridge.io.tables.samples import match_samples
from uc_bridge.pp.origins import public_cohort
from uc_bridge.runtime.output import scratch_folder

Location = str | os.PathLike[str] | None

# By the name that `sources.toml` gives as `reader`.
READERS = {
    "arrayexpress": tables.read_arrayexpress,
    "baci": geo.read_baci,
    "geo": geo.read_geo,
    "imvigor210": imvigor210.read_imvigor210,
    "prepared": tables.read_prepared,
    "snyder2017": tables.read_snyder2017,
    "xena": tables.read_xena,
}


def fetch(
    name: str,
    *,
    path: Location = None,
    unit: str | None = None,
    genes: Location = None,
    mapping: Mapping[str, str | None] | None = None,
    recode: Mapping[str, Mapping[str, object]] | None = None,
) -> AnnData:
    """A public cohort: `imvigor210`, `snyder2017`, `tcga-blca`, `uromol`, or a GEO series.

    Parameters
    ----------
    name
        The dataset, or a GEO accession. Its files are downloaded once and cached.
    path
        A folder, or the main file with the others beside it. Nothing is downloaded then.
    unit
        As for `ucb.io.read_cohort`. This and the next three overrule what is known of the source.
    genes
        A gene table or probe map.
    mapping
        The clinical column for a field.
    recode
        For a field, the values to read as others.

    Returns
    -------
    A cohort with what `read_cohort` writes; what `ucb.io.add_mutations` writes, where the source
    has calls; and `uns["gene_sets"]`, where it has signatures.

    Examples
    --------
    >>> cohort = ucb.datasets.fetch("GSE13507")
    """
    dataset = find(name)
    mapping = {field.strip().lower(): column for field, column in (mapping or {}).items()}
    with scratch_folder() as scratch:
        supply = Supply(_existing(path), scratch, _existing(genes))
        reader = "prepared" if tables.is_prepared(dataset, supply) else dataset.reader
        if reader not in READERS:
            raise InputError(f"There is no reader for the files of {dataset.name}.")
        parts = READERS[reader](dataset, supply)
        if supply.genes:
            supply.record("genes", supply.genes)
        cohort = read_cohort(
            parts.expression,
            clinical=parts.clinical,
            genes=supply.genes or parts.genes,
            unit=unit or parts.unit,
            mapping={**parts.mapping, **mapping},
            recode={**dataset.recode, **(recode or {})},
            name=dataset.name,
            cancer=dataset.cancer,
        )
        cohort = _members(cohort, parts)
        _check_fields(cohort, dataset, mapping)
        if public := public_cohort(dataset.series or dataset.name):
            cohort.obs[PUBLIC_COHORT] = pd.Categorical([public.name] * cohort.n_obs)
        if parts.mutations:
            add_mutations(cohort, parts.mutations)
    log = [*supply.log, *info(cohort).log]
    if parts.gene_sets:
        cohort.uns["gene_sets"] = parts.gene_sets
        log.append(f"Kept the source's {len(parts.gene_sets)} signatures in uns['gene_sets'].")
    summary = [
        f"{dataset.name}: {cohort.n_obs:,} samples. {dataset.description or dataset.title}.",
        dataset.note,
    ]
    if dataset.samples not in (None, cohort.n_obs):
        summary.append(
            f"These files hold {cohort.n_obs:,} samples, and {dataset.name} as published has "
            f"{dataset.samples:,}. Results on them are not those of the published cohort."
        )
        warnings.warn(summary[-1], stacklevel=2)
    lines = (*filter(None, summary), *log)
    set_info(
        cohort, replace(info(cohort), sources=supply.sources, log=lines, display_name=dataset.title)
    )
    return cohort


def load_for_pool(dataset: Dataset) -> AnnData:
    """The cohort as it is pooled with others. A source that fails raises `UcBridgeError`."""
    return fetch(dataset.name)


def _existing(location: Location) -> Path | None:
    if location is None:
        return None
    path = Path(location).expanduser()
    if not path.exists():
        raise InputError(f"Cannot read {path}: No such file or directory. Check the path.")
    return path


def _members(cohort: AnnData, parts: Parts) -> AnnData:
    """Drop the samples outside the cohort. No sample's values depend on another's."""
    if parts.members is None:
        return cohort
    keep = cohort.obs_names.isin(match_samples(parts.members, cohort.obs_names).values())
    record = info(cohort)
    if not keep.any():
        raise InputError(
            f"No sample of these files belongs to {record.name} as it is known. The source has "
            "changed its layout, so use `uc-bridge import`."
        )
    if keep.all():
        return cohort
    dropped = (
        f"Then dropped {(~keep).sum():,} of those {cohort.n_obs:,} samples, which are not of the "
        f"cohort: {some(cohort.obs_names[~keep])}."
    )
    cohort = cohort[keep].copy()
    set_info(cohort, replace(record, log=(*record.log, dropped)))
    return cohort


def _check_fields(cohort: AnnData, dataset: Dataset, mapping: Mapping[str, str | None]) -> None:
    """A source that has renamed a column must not give a cohort that quietly lacks its outcome."""
    mapped = {READINGS[name].target for name in mapping if name in READINGS}
    known = {name for name in cohort.obs if cohort.obs[name].notna().any()}
    if absent := [name for name in dataset.fields if name not in known | mapped]:
        raise InputError(
            f"{dataset.name} should give {some(absent)}, but these files' columns are not the "
            f"known ones: {some(cohort.obs, 40)}. Name the columns with "
            f"{option('mapping', {'FIELD': 'COLUMN'})}, or go without a field with "
            f"{option('mapping', {'FIELD': None})}"
        )

"""A public cohort, from its name."""

import os
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import PUBLIC_COHORT, info, one_per_patient, set_info
from uc_bridge.datasets import ready
from uc_bridge.datasets.catalogue import Dataset, Supply, find
from uc_bridge.datasets.readers import Parts, burdens, cbioportal, clinsets, geo, imvigor210, tables
from uc_bridge.errors import InputError, UcBridgeError, option, some
from uc_bridge.io import add_mutations, read_cohort
from uc_bridge.io.clinical.readings import READINGS
from uc_bridge.io.tables.samples import match_samples
from uc_bridge.runtime.output import scratch_folder

Location = str | os.PathLike[str] | None
Recodes = Mapping[str, Mapping[str, object]]

# By the name that `sources.toml` gives as `reader`.
READERS = {
    "arrayexpress": tables.read_arrayexpress,
    "baci": geo.read_baci,
    "cbioportal": cbioportal.read_cbioportal,
    "clinsets": clinsets.read_clinsets,
    "geo": geo.read_geo,
    "imvigor210": imvigor210.read_imvigor210,
    "miao2018": burdens.read_miao2018,
    "prepared": tables.read_prepared,
    "samstein2019": burdens.read_samstein2019,
    "snyder2017": tables.read_snyder2017,
    "valero2021": burdens.read_valero2021,
    "xena": tables.read_xena,
}


def fetch(
    name: str,
    *,
    path: Location = None,
    unit: str | None = None,
    genes: Location = None,
    mapping: Mapping[str, str | None] | None = None,
    recode: Recodes | None = None,
) -> AnnData:
    """A public cohort: one of `available()`, any GEO series, or any study of cBioPortal.

    Parameters
    ----------
    name
        Such as `gide2019`, `GSE13507` or `cbioportal:blca_bcan_hcrn_2022`. Its files are
        downloaded once and cached.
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
    try:
        return _read(dataset, _existing(path), unit, _existing(genes), mapping, recode or {})[0]
    except UcBridgeError as error:
        if dataset.stand_in and path is None and not isinstance(error, InputError):
            error.args = (f"{error}\nOr fetch '{dataset.stand_in}', another group's copy of it.",)
        raise


def load_for_pool(dataset: Dataset) -> AnnData:
    """The cohort as it is pooled with others, from the cache after the first time.

    It has one sample for each patient, samples and genes in the order of their names, and none of
    the samples that the catalogue marks as `not_pooled`. If its source fails and it has a
    stand-in, that is returned under its own name and title, with a warning. Otherwise a failure
    raises a `UcBridgeError` that names the cohort.
    """
    first_failure = None
    for source in _with_stand_ins(dataset):
        try:
            cohort = ready.load(source)
            if cohort is None:
                whole, downloads = _read(source, None, None, None, {}, {})
                ready.save(source, cohort := _for_pool(whole, source), downloads)
        except UcBridgeError as error:
            first_failure = first_failure or error
            continue
        if first_failure:
            warnings.warn(
                f"{source.title} stands in for {dataset.title}, which could not be read. "
                f"{first_failure}",
                stacklevel=2,
            )
        return cohort
    raise UcBridgeError(f"{dataset.title} could not be read. {first_failure}") from first_failure


def _with_stand_ins(dataset: Dataset) -> list[Dataset]:
    return [dataset, *(_with_stand_ins(find(dataset.stand_in)) if dataset.stand_in else ())]


def _for_pool(cohort: AnnData, dataset: Dataset) -> AnnData:
    is_pooled, log = np.ones(cohort.n_obs, dtype=bool), []
    for name, value in dataset.not_pooled.items():
        has_value = (cohort.obs[name] == value).to_numpy(dtype=bool, na_value=False)
        log.append(f"Left out {(has_value & is_pooled).sum()} samples whose {name} is '{value}'.")
        is_pooled &= ~has_value
    rows = one_per_patient(cohort, is_pooled)
    if further := is_pooled.sum() - len(rows):
        log.append(f"Left out {further} further samples of patients who have several.")
    pooled = cohort[rows, np.argsort(cohort.var_names.to_numpy(dtype=str))].copy()
    set_info(pooled, replace(info(cohort), log=(*info(cohort).log, *log)))
    return pooled


def _read(
    dataset: Dataset,
    path: Path | None,
    unit: str | None,
    genes: Path | None,
    mapping: Mapping[str, str | None],
    recode: Recodes,
) -> tuple[AnnData, list[Path]]:
    """The cohort, and the downloads that it was made from."""
    with scratch_folder() as scratch, ExitStack() as cleanup:
        supply = Supply(path, scratch, cleanup, genes)
        reader = "prepared" if tables.is_prepared(dataset, supply) else dataset.reader
        parts = READERS[reader](dataset, supply)
        if supply.genes:
            supply.record("genes", supply.genes)
        cohort = read_cohort(
            parts.expression,
            clinical=parts.clinical,
            genes=supply.genes or parts.genes,
            unit=unit or parts.unit,
            mapping={**parts.mapping, **mapping},
            recode={**dataset.recode, **recode},
            keep=parts.known_genes,
            name=dataset.name,
            cancer=dataset.cancer,
        )
        cohort = _members(cohort, parts)
        _check_fields(cohort, dataset, mapping)
        if dataset.public_name:
            cohort.obs[PUBLIC_COHORT] = pd.Categorical([dataset.public_name] * cohort.n_obs)
        _add_mutations(cohort, parts, supply)
    log = [*supply.log, *info(cohort).log]
    if parts.gene_sets:
        cohort.uns["gene_sets"] = parts.gene_sets
        log.append(f"Kept the source's {len(parts.gene_sets)} signatures in uns['gene_sets'].")
    summary = _summary(dataset, cohort.n_obs)
    if dataset.samples not in (None, cohort.n_obs):
        summary.append(
            f"These files hold {cohort.n_obs:,} samples, and {dataset.name} as published has "
            f"{dataset.samples:,}. Results on them are not those of the published cohort."
        )
        warnings.warn(summary[-1], stacklevel=3)
    record = replace(
        info(cohort), sources=supply.sources, log=(*summary, *log), display_name=dataset.title
    )
    set_info(cohort, record)
    return cohort, supply.downloads


def _summary(dataset: Dataset, samples: int) -> list[str]:
    lines = [f"{dataset.name}: {samples:,} samples. {dataset.description or dataset.title}."]
    if dataset.citation:
        lines.append(f"Cite {dataset.citation}. Terms: {dataset.terms}.")
    if "response" in dataset.outcomes and not dataset.is_recist:
        lines.append(f"Response is not RECIST here, but {dataset.response}.")
    return [*lines, dataset.note] if dataset.note else lines


def _add_mutations(cohort: AnnData, parts: Parts, supply: Supply) -> None:
    if parts.mutations is None:
        return
    try:
        add_mutations(cohort, parts.mutations)
    except InputError as error:
        if parts.needs_mutations:
            raise
        supply.log.append(f"No mutations: {error}")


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

"""Joining mutation calls to a cohort."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from uc_bridge.cohort import info, patients, set_info
from uc_bridge.errors import InputError, some
from uc_bridge.io import tcga
from uc_bridge.io.extras.mutations.calls import (
    NO_GENE,
    SHORT_KINDS,
    SILENT,
    STORED_KINDS,
    Mutations,
)
from uc_bridge.io.extras.mutations.fmone import read_fmone
from uc_bridge.io.extras.mutations.maf import read_maf
from uc_bridge.io.tables.samples import match_samples
from uc_bridge.io.tables.table import Source

KEY, SEQUENCED, LOAD = "mutations", "sequenced", "mutation_load"


def add_mutations(cohort: AnnData, source: Mutations | Source) -> None:
    """Keep mutation calls in the cohort, in place of any earlier ones.

    Parameters
    ----------
    cohort
        Calls join it by sample ID, or by patient where the file names patients.
    source
        A table of calls, `fmone.RData`, or the result of `read_maf`.

    Returns
    -------
    Nothing. Writes `obs["sequenced"]`, `obs["mutation_load"]` (protein-changing calls; missing
    unless sequenced), `obsm["mutations"]` (sparse, a bit for each kind of call) and
    `uns["mutations"]` (its genes and kinds). What did not join is counted in the cohort's log.
    """
    record = info(cohort)
    if KEY not in cohort.uns and (taken := [n for n in (SEQUENCED, LOAD) if n in cohort.obs]):
        raise InputError(f"The cohort's columns {some(taken)} would be lost. Rename them first.")
    calls = source if isinstance(source, Mutations) else _read(source)
    pairs = _pairs(cohort, calls)
    if pairs.empty:
        raise InputError(
            f"No sample of {calls.label} ({some(calls.samples, 3)}) is a sample or patient of the "
            f"cohort ({some(cohort.obs_names, 3)}). Give both the same IDs."
        )
    variants = calls.variants.merge(pairs, on="sample")
    variants = variants[variants["kind"] != SILENT]
    if calls.panel is None:
        genes = pd.Index(sorted(set(calls.variants["gene"]).difference(NO_GENE)))
    else:
        genes = pd.Index(calls.panel)
    hits = variants[variants["gene"].isin(genes)].drop_duplicates(["row", "gene", "kind"])
    bits = (1 << pd.Index(STORED_KINDS).get_indexer(hits["kind"])).astype(np.uint16)
    cells = (hits["row"], genes.get_indexer(hits["gene"]))
    sequenced = np.isin(np.arange(cohort.n_obs), pairs["row"])
    changing = variants[variants["kind"].isin(SHORT_KINDS)].drop_duplicates(["row", "site"])
    load = np.bincount(changing["row"], None, cohort.n_obs)

    cohort.obsm[KEY] = csr_matrix((bits, cells), shape=(cohort.n_obs, len(genes)))
    cohort.obs[SEQUENCED] = sequenced
    cohort.obs[LOAD] = np.where(sequenced & (not calls.drivers_only), load, np.nan)
    cohort.uns[KEY] = {
        "genes": genes.tolist(),
        "kinds": list(STORED_KINDS),
        "panel": calls.panel is not None,
        "source": calls.label,
    }
    log = [*calls.notes, f"{calls.label} covers {sequenced.sum():,} of {cohort.n_obs:,} samples."]
    if unused := sorted(set(calls.samples) - set(pairs["sample"])):
        log.append(f"{len(unused):,} sequenced samples are not in the cohort: {some(unused)}.")
    if len(merged := pairs.loc[pairs["row"].duplicated(), "row"]):
        log.append(f"Merged the calls of several samples for {some(cohort.obs_names[merged])}.")
    if calls.panel is not None and (outside := sorted(set(variants["gene"]) - set(genes))):
        log.append(f"Calls in {some(outside)} are outside the panel, and count only in the load.")
    set_info(cohort, replace(record, log=(*record.log, *log)))


def _read(source: Source) -> Mutations:
    if isinstance(source, pd.DataFrame) or Path(source).suffix.lower() not in (".rdata", ".rda"):
        return read_maf(source)
    return read_fmone(source)


def _pairs(cohort: AnnData, calls: Mutations) -> pd.DataFrame:
    """Each sequenced `sample` with each `row` of the cohort that its calls describe."""
    names, owners = cohort.obs_names, patients(cohort)
    by_id = match_samples(calls.samples, names)
    named = {sample: calls.patients.get(sample, sample) for sample in calls.samples}
    by_patient = match_samples(set(named.values()), set(owners))
    donors, types = np.array([tcga.parts(name) for name in names]).T
    is_tumour = types < tcga.FIRST_NORMAL  # Normal tissue never takes its patient's tumour calls.

    own, borrowed = [], []
    for sample in calls.samples:
        donor, sample_type = tcga.parts(sample)
        if sample in by_id:
            own.append((sample, names.get_loc(by_id[sample])))
        elif donor and sample_type:
            same = (types == sample_type) | ((types == "") & (sample_type == "01"))
            own += [(sample, row) for row in np.flatnonzero((donors == donor) & same)]
        elif donor or named[sample] in by_patient:
            theirs = donors == donor if donor else owners == by_patient[named[sample]]
            borrowed += [(sample, row) for row in np.flatnonzero(theirs & is_tumour)]
    settled = {row for _, row in own}
    pairs = own + [(sample, row) for sample, row in borrowed if row not in settled]
    return pd.DataFrame(pairs, columns=["sample", "row"])

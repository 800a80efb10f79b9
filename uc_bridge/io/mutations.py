"""Joining mutation calls to a cohort."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix

from uc_bridge.cohort import info, patients, set_info
from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.matching import by_symbol, match_genes
from uc_bridge.genes.mutations import (
    COPY_NUMBER,
    EXOME,
    HAS_COPY_NUMBER,
    KEY,
    LOAD,
    PANEL,
    SEQUENCED,
    SHORT_KINDS,
    STORED_KINDS,
)
from uc_bridge.genes.symbols import renamed
from uc_bridge.io import tcga
from uc_bridge.io.mutation_files import (
    NO_GENE,
    PANEL_LABELS,
    SILENT,
    UNNAMED_PANEL,
    Mutations,
    Panels,
    matched,
    panel_name,
    read_fmone,
    read_maf,
    read_panels,
    tested_genes,
)
from uc_bridge.io.tables.samples import Difference, joined_ids, match_samples
from uc_bridge.io.tables.table import Source, as_text
from uc_bridge.io.tables.text import labelled


def add_mutations(
    cohort: AnnData, source: Mutations | Source, *, panels: Panels | None = None
) -> None:
    """Keep mutation calls in the cohort, in place of any earlier ones.

    A gene that a sample's panel does not test is unknown there, and not wild type. The panel is
    named by a column `panel` of the calls or of `obs`, or by cBioPortal's gene panel matrix.
    Without any of these, the calls are taken to cover the exome.

    Parameters
    ----------
    cohort
        Calls join it by sample ID, or by patient where the file names patients.
    source
        A table of calls, a cBioPortal study, `fmone.RData`, or the result of `read_maf`.
    panels
        The genes of each panel: a dict of lists, cBioPortal's panel files, a GMT file, or lists
        whose files are named after their panels. A panel with no list is known to test only the
        genes in which it has a call.

    Returns
    -------
    Nothing. Writes `obs["sequenced"]`, `obs["mutation_load"]` (protein-changing calls; missing
    unless sequenced), `obs["mutation_panel"]` (where panels are named), `obs["has_copy_number"]`
    (where only some samples have it), `obsm["mutations"]` (sparse, a bit for each kind of call)
    and `uns["mutations"]` (its genes, kinds and panels).
    What was renamed or did not join is counted in the cohort's log.
    """
    record = info(cohort)
    written = (SEQUENCED, LOAD, PANEL, HAS_COPY_NUMBER)
    if KEY not in cohort.uns and (taken := [name for name in written if name in cohort.obs]):
        raise InputError(f"The cohort's columns {some(taken)} would be lost. Rename them first.")
    calls = source if isinstance(source, Mutations) else _read(source)
    log = list(calls.notes)
    pairs = _pairs(cohort, calls)
    if pairs.empty and not tcga.are_barcodes(calls.samples):
        pairs = _pairs_across_affix(cohort, calls, log)
    if pairs.empty:
        raise InputError(
            f"No sample of {calls.label} ({some(calls.samples, 3)}) is a sample or patient of the "
            f"cohort ({some(cohort.obs_names, 3)}). Give both the same IDs."
        )
    sequenced = np.isin(np.arange(cohort.n_obs), pairs["row"])
    log.append(f"{calls.label} covers {sequenced.sum():,} of {cohort.n_obs:,} samples.")
    symbols = _symbols(set(calls.variants["gene"]), log)
    calls = replace(calls, variants=calls.variants.assign(gene=calls.variants["gene"].map(symbols)))
    panel_of, tested, unlisted = _panels(cohort, calls, pairs, panels, log)

    is_targeted = EXOME not in set(panel_of)
    anywhere = set() if is_targeted else set(calls.variants["gene"]).difference(NO_GENE)
    genes = pd.Index(sorted(anywhere.union(*tested.values())), dtype=object)
    variants = calls.variants.merge(pairs, on="sample")
    variants = variants[variants["kind"] != SILENT]
    is_tested = pd.Series(True, variants.index)
    for name, own in tested.items():
        is_tested &= (variants["row"].map(panel_of) != name) | variants["gene"].isin(own)
    hits = variants[is_tested & variants["gene"].isin(genes)]
    hits = hits.drop_duplicates(["row", "gene", "kind"])
    bits = (1 << pd.Index(STORED_KINDS).get_indexer(hits["kind"])).astype(np.uint16)
    cells = (hits["row"], genes.get_indexer(hits["gene"]))
    changing = variants[variants["kind"].isin(SHORT_KINDS)].drop_duplicates(["row", "site"])
    load = np.bincount(changing["row"], None, cohort.n_obs)

    cohort.obsm[KEY] = csr_matrix((bits, cells), shape=(cohort.n_obs, len(genes)))
    cohort.obs[SEQUENCED] = sequenced
    cohort.obs[LOAD] = np.where(sequenced & (not calls.drivers_only), load, np.nan)
    cohort.obs = cohort.obs.drop(columns=[PANEL, HAS_COPY_NUMBER], errors="ignore")
    measured = np.isin(np.arange(cohort.n_obs), _rows_with_copy_number(calls, pairs))
    if 0 < measured.sum() < sequenced.sum():
        cohort.obs[HAS_COPY_NUMBER] = measured
    cohort.uns[KEY] = {
        "genes": genes.tolist(),
        "kinds": list(STORED_KINDS),
        "panel": is_targeted,
        "source": calls.label,
        "copy_number": bool(measured.any()),
    }
    if panel_of.nunique() > 1 or unlisted:
        cohort.obs[PANEL] = pd.Categorical(panel_of.reindex(range(cohort.n_obs)))
        cohort.uns[KEY] |= {
            "panels": list(tested),
            "tested": np.array([genes.isin(own) for own in tested.values()]),
            "listed": np.array([name not in unlisted for name in tested]),
        }
    if unused := sorted(set(calls.samples) - set(pairs["sample"])):
        log.append(f"{len(unused):,} sequenced samples are not in the cohort: {some(unused)}.")
    if len(merged := pairs.loc[pairs["row"].duplicated(), "row"]):
        log.append(f"Merged the calls of several samples for {some(cohort.obs_names[merged])}.")
    if outside := sorted(set(variants["gene"][~is_tested]).difference(NO_GENE)):
        log.append(f"Calls in {some(outside)} are outside the panel, and count only in the load.")
    set_info(cohort, replace(record, log=(*record.log, *log)))


def _rows_with_copy_number(calls: Mutations, pairs: pd.DataFrame) -> pd.Series:
    """A table of calls that has any amplification or deletion is taken to list everyone's."""
    samples = calls.with_copy_number
    if samples is None:
        samples = calls.samples if calls.variants["kind"].isin(COPY_NUMBER).any() else []
    return pairs.loc[pairs["sample"].isin(samples), "row"]


def _symbols(names: set[str], log: list[str]) -> dict[str, str]:
    """Each name's current symbol. An alias is not added to a gene that has calls of its own."""
    symbols = {name: name for name in names}
    for symbol, own in by_symbol(names).items():
        sure = [name for name in own if len(own) == 1 or name in renamed("previous")]
        symbols |= {name: symbol for name in sure if name not in renamed("later")}
    if changed := sorted(f"{old} to {new}" for old, new in symbols.items() if old != new):
        log.append(
            f"Gave {len(changed):,} mutated genes their current symbols: {some(changed, 3)}."
        )
    return symbols


def _panels(
    cohort: AnnData, calls: Mutations, pairs: pd.DataFrame, given: Panels | None, log: list[str]
) -> tuple[pd.Series, dict[str, list[str]], list[str]]:
    """The panel of each sequenced row, each panel's genes, and the panels that have no list."""
    named, listed = calls.panel_of, calls.panels
    if calls.panel is not None:
        named, listed = {}, {UNNAMED_PANEL: calls.panel}
    elif not named:
        for column in labelled(map(str, cohort.obs), PANEL_LABELS)[:1]:
            cells = cohort.obs[column].astype(object).map(as_text).iloc[pairs["row"]]
            named = (
                dict(zip(pairs["sample"], map(panel_name, cells), strict=True))
                if any(cells)
                else {}
            )
    otherwise = UNNAMED_PANEL if named or given or calls.panel is not None else EXOME
    of_sample = pd.Series({sample: named.get(sample, otherwise) for sample in calls.samples})
    of_pair = pairs["sample"].map(of_sample)
    if given:
        listed = listed | matched(read_panels(given), set(of_pair))
    is_known = of_sample.index.isin([*named, *pairs["sample"]])
    in_use = of_sample[of_sample.isin(of_pair) & is_known]
    tested, unlisted = tested_genes(in_use, listed, calls.variants)
    called = pd.Index(sorted(set(calls.variants["gene"])), dtype=object)
    for name, genes in tested.items():
        symbol_of_gene = _symbols(set(genes), []) | match_genes(genes, called)
        tested[name] = sorted(set(symbol_of_gene.values()).difference(NO_GENE))

    # A patient's samples may have had different panels. Their calls are merged, and so are these.
    def joined(names: pd.Series) -> str:
        own = sorted(set(names))
        if EXOME in own:
            return EXOME
        tested[name := " + ".join(own)] = sorted(set().union(*(tested[each] for each in own)))
        return name

    panel_of = of_pair.groupby(pairs["row"]).agg(joined)
    lacks_list = of_pair.isin(unlisted).groupby(pairs["row"]).any() & (panel_of != EXOME)
    if named:
        counts = (f"{name} ({n:,})" for name, n in panel_of.value_counts().sort_index().items())
        log.append(f"The samples' panels are {', '.join(counts)}. An untested gene is unknown.")
    if unlisted:
        log.append(
            f"The genes of {some(unlisted)} are not listed, so a gene with no call on a panel is "
            f"given no frequency. Give the lists with {option('panels')}."
        )
    return panel_of, tested, sorted({*unlisted, *panel_of[lacks_list]})


def _read(source: Source) -> Mutations:
    if isinstance(source, pd.DataFrame) or Path(source).suffix.lower() not in (".rdata", ".rda"):
        return read_maf(source)
    return read_fmone(source)


def _pairs_across_affix(cohort: AnnData, calls: Mutations, log: list[str]) -> pd.DataFrame:
    """As `_pairs`, where all the IDs of one side have a prefix or suffix, such as `_DNA`."""
    found, difference = joined_ids(calls.samples, cohort.obs_names.tolist())
    found = found if difference is Difference.AFFIX else {}
    examples = some((f"{theirs} is {ours}" for theirs, ours in found.items()), 2)
    log.append(f"The IDs of {calls.label} differ by one prefix or suffix: {examples}.")
    return pd.DataFrame(
        {"sample": list(found), "row": cohort.obs_names.get_indexer([*found.values()])}
    )


def _pairs(cohort: AnnData, calls: Mutations) -> pd.DataFrame:
    """Each sequenced `sample` with each `row` of the cohort that its calls describe."""
    names, owners = cohort.obs_names, patients(cohort)
    by_id = match_samples(calls.samples, names)
    named = {sample: calls.patients.get(sample, sample) for sample in calls.samples}
    by_patient = match_samples(set(named.values()), set(owners))
    donors, types = np.array([tcga.parts(name) for name in names]).T
    is_tumour = types < tcga.FIRST_NORMAL  # Normal tissue never takes its patient's tumour calls.

    own, through_patient = [], []
    for sample in calls.samples:
        donor, sample_type = tcga.parts(sample)
        if sample in by_id:
            own.append((sample, names.get_loc(by_id[sample])))
        elif donor and sample_type:
            same = (types == sample_type) | ((types == "") & (sample_type == "01"))
            own += [(sample, row) for row in np.flatnonzero((donors == donor) & same)]
        elif donor or named[sample] in by_patient:
            theirs = donors == donor if donor else owners == by_patient[named[sample]]
            through_patient += [(sample, row) for row in np.flatnonzero(theirs & is_tumour)]
    matched_rows = {row for _, row in own}
    pairs = own + [(sample, row) for sample, row in through_patient if row not in matched_rows]
    return pd.DataFrame(pairs, columns=["sample", "row"])

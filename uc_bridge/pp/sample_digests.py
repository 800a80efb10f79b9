"""One-way digests by which a cohort's samples are known again, without their IDs.

None can be turned back into an ID, an outcome or an expression value. Only someone who holds the
same data can compute them again.
"""

import hashlib
import math

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray

from uc_bridge.cohort import (
    FINGERPRINT,
    Floats,
    info,
    members,
    numeric,
    one_per_patient,
    values,
    with_obs,
)
from uc_bridge.genes.symbols import symbol_of

DIGITS = 10
_HIGHEST_GENES = 32
# Among fewer genes, two tumours could have the same order, so the values themselves are digested.
_FEWEST_GENES_TO_ORDER = 100
# The digest of fewer values than these could be undone by trying every one.
_FEWEST_GENES, _FEWEST_TIMES, _FEWEST_PATTERNS = 4, 10, 16**DIGITS


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:DIGITS]


def with_fingerprints(cohort: AnnData) -> AnnData:
    """The cohort with its fingerprints in `obs`, where they outlast a change of genes or scale."""
    if FINGERPRINT in cohort.obs:
        return cohort
    marks = ["-".join(pair) for pair in zip(*fingerprints(cohort), strict=True)]
    return with_obs(cohort, cohort.obs.assign(**{FINGERPRINT: pd.Categorical(marks)}))


def fingerprints(cohort: AnnData) -> tuple[NDArray[np.str_], NDArray[np.str_]]:
    """For each sample, the digest of the table that it came in, and that of its own expression.

    The second is empty for a sample with too few values.
    """
    if FINGERPRINT not in cohort.obs:
        return np.full(cohort.n_obs, _table_digest(cohort)), np.array(_sample_digests(cohort), str)
    marks = cohort.obs[FINGERPRINT].to_numpy(dtype=str)
    parts = np.char.partition(marks, "-").reshape(-1, 3)
    return parts[:, 0], parts[:, 2]


def _table_digest(cohort: AnnData) -> str:
    """The same for every subset of one cohort's samples."""
    record = info(cohort)
    files = sorted(text.partition(" sha256:")[2] for text in record.sources.values())
    # Tables that were never files can be told apart only by name.
    source = "".join(files) or record.part_of or record.name
    # The letters of the genes' names are counted, so that their order does not matter.
    letters = np.frombuffer(" ".join(cohort.var_names.tolist()).encode(), np.uint8)
    return digest(f"{record.scale} {source} {np.bincount(letters).tolist()}")


def _sample_digests(cohort: AnnData) -> list[str]:
    """The order of a sample's highest genes, which no logarithm or library size changes."""
    layer = next((name for name in ("counts", "tpm") if name in cohort.layers), None)
    genes, x = cohort.var_names.to_numpy(dtype=object), values(cohort, layer)
    if len(genes) < _FEWEST_GENES_TO_ORDER or not len(x):
        return [_sample_digest(row, genes) for row in x]
    # One sample's high genes set a floor for any other's, which saves ranking all the rest.
    probe = np.argsort(-x[0])[: 4 * _FEWEST_GENES_TO_ORDER]
    floors = -np.sort(-x[:, probe], axis=1)[:, _FEWEST_GENES_TO_ORDER - 1]
    high = (np.flatnonzero(~(row < floor)) for row, floor in zip(x, floors, strict=True))
    return [_sample_digest(row[own], genes[own]) for row, own in zip(x, high, strict=True)]


def _sample_digest(row: Floats, genes: NDArray[np.object_]) -> str:
    if not (known := ~np.isnan(row)).all():
        row, genes = row[known], genes[known]
    if len(row) < _FEWEST_GENES or not np.ptp(row):
        return ""
    if len(row) < _FEWEST_GENES_TO_ORDER:
        return digest(" ".join(sorted(map("{} {:.5g}".format, _symbols(genes), row))))
    highest = np.flatnonzero(row >= np.partition(row, -_HIGHEST_GENES)[-_HIGHEST_GENES])
    ranked = sorted(zip(-row[highest], _symbols(genes[highest]), strict=True))
    return digest(" ".join(gene for _, gene in ranked[:_HIGHEST_GENES]))


def _symbols(genes: NDArray[np.object_]) -> list[str]:
    """One table may hold a gene under an older name than another does."""
    current = symbol_of()
    return [current.get(gene, gene) for gene in genes.tolist()]


def cohort_digests(cohort: AnnData) -> dict[str, NDArray[np.bool_]]:
    """Digests of a whole cohort's outcomes, each with the samples that it stands for.

    They hold whatever the genes and their unit are. A merged cohort has some for each member.
    """
    member = members(cohort).to_numpy()
    found: dict[str, NDArray[np.bool_]] = {}
    responded = numeric(cohort, "responder")
    has_response = ~np.isnan(responded)
    for among in ((member == name) & has_response for name in np.unique(member)):
        # The IDs give only the order. One that groups the responders is not particular to a cohort.
        pattern = responded[one_per_patient(cohort, among)].astype(int)
        changes = np.count_nonzero(np.diff(pattern))
        if math.comb(len(pattern), int(changes)) >= _FEWEST_PATTERNS:
            found[digest("".join(map(str, pattern)))] = among
    for endpoint in ("os", "pfs"):
        months, event = (numeric(cohort, f"{endpoint}_{part}") for part in ("months", "event"))
        for own in (member == name for name in np.unique(member)):
            # An analysis of response drops the patients who have none.
            for among in (own, own & has_response):
                rows = one_per_patient(cohort, among & ~np.isnan(months + event))
                if len(set(months[rows])) >= _FEWEST_TIMES:
                    records = sorted(map("{:.2f} {:.0f}".format, months[rows], event[rows]))
                    found.setdefault(digest(" ".join(records)), among)
    return found

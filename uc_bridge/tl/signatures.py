"""Scoring a cohort with published signatures or a user's gene lists."""

from collections.abc import Mapping, Sequence

import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import info
from uc_bridge.errors import InputError
from uc_bridge.genes.inputs import known_genes, lacking_genes, lacking_scale
from uc_bridge.genes.matching import MIN_COVERAGE
from uc_bridge.genes.own_lists import from_genes
from uc_bridge.genes.signatures import Signature
from uc_bridge.genes.signatures import signatures as published
from uc_bridge.tl.signature_score import SCORED_ALONE, SignatureScore

_MIN_REFERENCE = 3


def score_signatures(
    cohort: AnnData,
    signatures: Sequence[str] | Mapping[str, Sequence[str]] | None = None,
    *,
    reference: AnnData | None = None,
    min_coverage: float = MIN_COVERAGE,
    key: str = "signatures",
) -> None:
    """Score every signature that fits the cohort, those named, or your own lists by name.

    Scores have their published direction, so a high `pan-f-tbrs` means resistance. Formulas that
    compare samples (z-scores, ranks, first components) take `reference`, or else the cohort itself.

    Writes `obsm[key]`, a column per signature, and `uns[key]`, a row per signature with `formula`,
    `high_means`, `genes`, `found` and `not_run` (the reason, or empty).
    """
    basis = cohort if reference is None else _comparable(reference, cohort)
    scores, rows = {}, {}
    for wanted in _resolve(signatures):
        reduce = wanted.reduced if lacking_scale(basis, wanted.scale) else None
        for signature in filter(None, (wanted, reduce)):
            reason = _lacking(signature, basis, min_coverage)
            if reason is None:
                scores[signature.name] = SignatureScore.learn(signature, basis).score(cohort)
            rows[signature.name] = {
                "formula": signature.formula,
                "high_means": signature.high_means,
                "genes": len(signature.genes),
                "found": len(known_genes(basis, signature.genes)),
                "not_run": reason or "",
            }
        if signatures is not None and reason:
            raise InputError(
                f"Signature '{wanted.name}' {reason}. Leave it out, or use a cohort that has this."
            )
    cohort.obsm[key] = pd.DataFrame(scores, index=cohort.obs_names)
    cohort.uns[key] = pd.DataFrame.from_dict(rows, orient="index")


def _resolve(asked: Sequence[str] | Mapping[str, Sequence[str]] | None) -> list[Signature]:
    if isinstance(asked, Mapping):
        return [from_genes(name, genes) for name, genes in asked.items()]
    if asked is None:
        return list(published().values())
    known = published() | {s.reduced.name: s.reduced for s in published().values() if s.reduced}
    names = [asked] if isinstance(asked, str) else asked
    for name in names:
        if name not in known:
            raise InputError(f"Unknown signature '{name}'. Choose from {', '.join(published())}.")
    return [known[name] for name in names]


def _comparable(reference: AnnData, cohort: AnnData) -> AnnData:
    """The reference on the genes that the cohort has too."""
    ours, theirs = ("log2-tpm" if "tpm" in c.layers else info(c).scale for c in (cohort, reference))
    if ours != theirs:
        raise InputError(
            f"The cohort's values are {ours} and the reference's are {theirs}. "
            "Import both in the same unit."
        )
    return reference[:, reference.var_names.isin(cohort.var_names)].copy()


def _lacking(signature: Signature, basis: AnnData, min_coverage: float) -> str | None:
    if signature.formula not in SCORED_ALONE and basis.n_obs < _MIN_REFERENCE:
        return f"compares samples, so it needs at least {_MIN_REFERENCE}, or a reference cohort"
    lists = {part.name: part.genes for part in signature.lists}
    return lacking_scale(basis, signature.scale) or lacking_genes(basis, lists, min_coverage)

"""Scoring a cohort with published signatures or a user's gene lists."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import check_if_cohort, count_patients, info
from uc_bridge.errors import InputError
from uc_bridge.genes.inputs import known_genes, lacking_genes, lacking_scale
from uc_bridge.genes.matching import MIN_COVERAGE
from uc_bridge.genes.signatures import Signature
from uc_bridge.genes.signatures import signatures as published
from uc_bridge.io.extras.own_signatures import is_one_signature, names_a_gene, scored_as_written
from uc_bridge.pp.scales import TPM, Shared, Unit, best_scale
from uc_bridge.tl.signature_score import SCORED_ALONE, SignatureScore

_MIN_REFERENCE = 3


def score_signatures(
    cohort: AnnData,
    signatures: Any = None,
    *,
    reference: AnnData | None = None,
    min_coverage: float = MIN_COVERAGE,
    key: str = "signatures",
) -> pd.DataFrame:
    """Score published signatures, or your own.

    Scores keep their published direction, so a high `pan-f-tbrs` means resistance.

    Parameters
    ----------
    cohort
        The samples to score.
    signatures
        Names of published signatures; by default all that fit the cohort. Or your own, alone or in
        a dict by name: a list of genes, weights by gene as a dict or a Series, a dict of `up` and
        `down` lists, or a table or file with a column of weights or directions. Such a dict may
        also have `high_means`, `derived_from`, and the `unit` that its weights were made for.
    reference
        The samples among which z-scores, ranks and components are taken; by default `cohort`.
    min_coverage
        The share of each list's genes, or of a signature's absolute weight, that must be measured.
    key
        Where the results go.

    Returns
    -------
    Samples by signatures. Writes that to `obsm[key]`, and to `uns[key]` a row per signature with
    `formula`, `high_means`, `genes`, `found` and `not_run` (the reason, or empty).

    Examples
    --------
    >>> cohort = ucb.datasets.simulate(60)
    >>> ucb.tl.score_signatures(cohort, {"mine": {"CXCL9": 1.2, "TGFB1": -0.8}}).head()
    """
    check_if_cohort(cohort)
    if reference is not None:
        check_if_cohort(reference)
    basis = cohort if reference is None else _comparable(reference, cohort)
    scores, rows = {}, {}
    for wanted, has_direction in _resolve(signatures, cohort.var_names):
        reduce = wanted.reduced if lacking_scale(basis, wanted.scale) else None
        for signature in filter(None, (wanted, reduce)):
            reason = _lacking(signature, basis, min_coverage)
            if reason is None:
                scores[signature.name] = SignatureScore.learn(signature, basis).score(cohort)
            rows[signature.name] = {
                "formula": signature.formula,
                "high_means": signature.high_means if has_direction else "unknown",
                "genes": len(signature.genes),
                "found": len(known_genes(basis, signature.genes)),
                "not_run": reason or "",
            }
        if signatures is not None and reason:
            raise InputError(
                f"Signature '{wanted.name}' {reason}. Leave it out, or use a cohort that has this."
            )
    cohort.obsm[key] = table = pd.DataFrame(scores, index=cohort.obs_names)
    cohort.uns[key] = pd.DataFrame.from_dict(rows, orient="index")
    return table


def _resolve(
    asked: Any, measured: pd.Index, name: str | None = None
) -> list[tuple[Signature, bool]]:
    """Each signature, and whether its direction is known."""
    if asked is None:
        return [(signature, True) for signature in published().values()]
    if isinstance(asked, Mapping) and name is None and not is_one_signature(asked):
        return [
            found for key, value in asked.items() for found in _resolve(value, measured, str(key))
        ]
    if isinstance(asked, str):
        known = published() | {s.reduced.name: s.reduced for s in published().values() if s.reduced}
        if asked in known:
            return [(replace(known[asked], name=name or asked), True)]
        if _is_only_a_gene(asked, measured):
            return scored_as_written([asked], name or asked)
        if not Path(asked).suffix and not Path(asked).is_file():
            raise InputError(
                f"Unknown signature '{asked}'. Choose from {', '.join(published())}, or give your "
                "own genes under a name: {'mine': [...]}."
            )
    elif name is None and not isinstance(asked, Mapping | Path | pd.Series | pd.DataFrame):
        asked = list(asked)
        if not _is_gene_list(asked, measured):
            return [found for item in asked for found in _resolve(item, measured)]
    return scored_as_written(asked, name)


def _is_only_a_gene(word: str, measured: pd.Index) -> bool:
    """TLS is a signature, and also an old name of the gene FUS."""
    return names_a_gene(word, measured) and not (
        word.lower() in published() or Path(word).is_file()
    )


def _is_gene_list(items: list[Any], measured: pd.Index) -> bool:
    """Whether several words are genes, and none could be a published signature or a file."""
    if len(items) < 2 or not all(isinstance(item, str) for item in items):
        return False
    others = [word for word in items if not _is_only_a_gene(word, measured)]
    return len(others) < len(items) and not any(
        word.lower() in published() or word.islower() or Path(word).suffix[1:].isalpha()
        for word in others
    )


def _comparable(reference: AnnData, cohort: AnnData) -> AnnData:
    """The reference on the genes that the cohort has too."""
    unit = Unit(TPM, info(reference).default_lengths) if best_scale(reference) == TPM else None
    if unit and not unit.fits(cohort):
        why: str | None = f"it has {unit}, and {unit.mismatch(cohort)}"
    elif not unit and best_scale(cohort) == TPM:
        why = "only the cohort has TPM"
    else:
        why = Shared.of([reference, cohort]).difference()
    if why:
        raise InputError(
            f"The reference cannot scale the cohort: {why}. Give patients measured as these "
            "were, and import both in the same unit."
        )
    return reference[:, reference.var_names.isin(cohort.var_names)].copy()


def _lacking(signature: Signature, basis: AnnData, min_coverage: float) -> str | None:
    if signature.formula not in SCORED_ALONE and count_patients(basis) < _MIN_REFERENCE:
        return f"compares samples, so it needs at least {_MIN_REFERENCE} patients, or a reference"
    lists = {part.name: part.genes for part in signature.lists}
    reason = lacking_scale(basis, signature.scale)
    return reason or lacking_genes(basis, lists, min_coverage, signature.gene_weights)

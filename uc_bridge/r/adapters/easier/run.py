"""Running easier on a cohort."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import check_if_cohort, info, numeric
from uc_bridge.errors import InputError, some
from uc_bridge.r.adapters.easier.expression import expression, lacking_expression
from uc_bridge.r.adapters.easier.predictions import CANCER_TYPES, predict
from uc_bridge.r.adapters.easier.resources import PARTS, VIEWS, chosen, files, lacking_setup
from uc_bridge.r.adapters.easier.scores import immune_scores
from uc_bridge.r.calls import call_package_script, require, using
from uc_bridge.r.errors import RError, RUnavailable
from uc_bridge.r.packages import installed_version

_TMB_WEIGHTS = [tenths / 10 for tenths in range(11)]


def easier(
    cohort: AnnData,
    parts: str | Iterable[str] = PARTS,
    *,
    cancer_type: str = "BLCA",
    views: str | Iterable[str] = tuple(VIEWS),
    tmb_weight: float = 0.5,
    remove_signature_genes: bool = True,
    min_coverage: float = 0.8,
    seed: int = 0,
) -> dict[str, pd.DataFrame]:
    """Run the R package easier. Nothing is downloaded: see `download_easier_data`.

    Parameters
    ----------
    cohort
        A cohort with TPM and, for `pathways`, counts.
    parts
        Any of `scores`; the views `cell_fractions`, `pathways`, `tfs`, `lr_pairs` and `cc_pairs`;
        `predictions`; and `final`.
    cancer_type
        Whose models give the last two.
    views
        The views that those models use.
    tmb_weight
        TMB's weight in `final`, in tenths from 0 to 1.
    remove_signature_genes
        Keep the scores' genes out of the pathways, as easier does by default.
    min_coverage
        The least share of the genes of a score or view that the cohort must have.
    seed
        For the scores that draw random genes.

    Returns
    -------
    A table for each part. Writes it to `obsm["easier_<part>"]`, and to `uns["easier_<part>"]` the
    options, easier's version, and `coverage` or `absent` genes.
    """
    check_if_cohort(cohort)
    parts, views = chosen(parts, PARTS, "parts"), chosen(views, VIEWS, "views")
    if cancer_type not in CANCER_TYPES:
        raise InputError(f"easier has no models for {cancer_type!r}: {some(CANCER_TYPES, 19)}.")
    if tmb_weight not in _TMB_WEIGHTS:
        raise InputError(f"`tmb_weight` is one of 0, 0.1, 0.2 and so on to 1, not {tmb_weight!r}.")
    predicts = bool({"predictions", "final"} & set(parts))
    needed = {*parts, *(views if predicts else ())}
    needed |= {"lr_pairs"} if "cc_pairs" in needed else set()
    _check(cohort, needed)
    tmb = pd.Series(numeric(cohort, "tmb"), cohort.obs_names).sort_index()
    layers = {"counts" if part == "pathways" else "tpm" for part in needed & {"scores", *VIEWS}}
    inputs = {layer: expression(cohort, layer) for layer in layers}

    tables: dict[str, pd.DataFrame] = {}
    records: dict[str, dict[str, Any]] = {part: {} for part in PARTS}
    records["pathways"] = {"remove_signature_genes": remove_signature_genes}
    with using(seed=seed):
        if "scores" in needed:
            tables["scores"], coverage = immune_scores(inputs["tpm"], min_coverage)
            records["scores"] = {"seed": seed, "coverage": coverage}
        for name in filter(needed.__contains__, VIEWS):
            layer = "counts" if name == "pathways" else "tpm"
            source = tables["lr_pairs"] if name == "cc_pairs" else inputs[layer]
            if name in ("cell_fractions", "pathways"):
                records[name]["absent"] = _absent_genes(name, source.columns, min_coverage)
            tables[name] = _view(name, source, remove_signature_genes)
        if predicts:
            tables["predictions"], tables["final"], coverage = predict(
                {name: tables[name] for name in views}, cancer_type, tmb, tmb_weight, min_coverage
            )
            options = {"cancer_type": cancer_type, "views": views, "coverage": coverage}
            records["predictions"] = options | {"remove_signature_genes": remove_signature_genes}
            records["final"] = records["predictions"] | {"tmb_weight": tmb_weight}

    result = {part: tables[part].loc[cohort.obs_names] for part in parts}
    for part, table in result.items():
        cohort.obsm[f"easier_{part}"] = table
        cohort.uns[f"easier_{part}"] = {"version": installed_version("easier"), **records[part]}
    return result


def _check(cohort: AnnData, needed: set[str]) -> None:
    name = info(cohort).name
    if reason := lacking_setup(sorted(needed)):
        raise RUnavailable(reason)
    if reason := lacking_expression(cohort, needed & {"scores", *VIEWS}):
        raise InputError(f"Cohort '{name}': easier {reason}.")
    if cohort.n_obs < 2:
        raise InputError(
            f"Cohort '{name}' has one sample, and easier needs two or more. "
            "`tl.score_signatures`, `tl.deconvolve` and `tl.pathway_activity` take one."
        )
    if "tfs" in needed:
        calls = set(call_package_script("easier", "tf_calls"))
        if calls & {"get_collectri", "get_dorothea"}:
            raise RError(
                "This version of easier downloads its transcription factor network on every run. "
                "Install one that Bioconductor released, or leave 'tfs' out."
            )
        if "run_viper" in calls:
            require("viper")


def _absent_genes(name: str, measured: pd.Index, min_coverage: float) -> list[str]:
    """easier fits a view to whichever of its genes it finds, however few."""
    genes = call_package_script("easier", "view_genes", name)
    absent = [str(gene) for gene in genes if gene not in measured]
    if (len(genes) - len(absent)) / len(genes) < min_coverage:
        raise InputError(
            f"easier's {name} need {min_coverage:.0%} of their {len(genes)} genes, and the cohort "
            f"lacks {some(absent)}. Use genome-wide expression, or lower `min_coverage`."
        )
    return absent


def _view(name: str, source: pd.DataFrame, remove_signature_genes: bool) -> pd.DataFrame:
    resources = files([name])
    if name == "cc_pairs":
        table = call_package_script("easier", name, source.reset_index(drop=True), resources)
    else:
        matrix, genes = source.to_numpy().T, source.columns
        table = call_package_script(
            "easier", "view", name, matrix, genes, resources, remove_signature_genes
        )
    table = table.set_axis(source.index).astype(float)
    if (wrong := ~np.isfinite(table)).any(axis=None):
        raise InputError(
            f"easier's {name} have no value for {some(table.columns[wrong.any()])} in the samples "
            f"{some(table.index[wrong.any(axis=1)])}. Check that these samples express the genes "
            "behind them, or leave this view out."
        )
    return table

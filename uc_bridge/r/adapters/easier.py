"""easier: its downloaded models, its immune scores and its predictions."""

import warnings
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import check_if_cohort, info, numeric, values
from uc_bridge.errors import InputError, option, some
from uc_bridge.r.adapters.counts import read_counts
from uc_bridge.r.calls import call_package_script, require, using
from uc_bridge.r.errors import RError, RUnavailable
from uc_bridge.r.installation import installed_version, unavailable
from uc_bridge.runtime.cache import cache_folder, cache_root
from uc_bridge.runtime.output import sha256, staged

PACKAGES = ("easier", "easierData")
VIEWS = {
    "cell_fractions": "immunecells",
    "pathways": "pathways",
    "tfs": "tfs",
    "lr_pairs": "lrpairs",
    "cc_pairs": "ccpairs",
}
"""Each view, and what easier's models call it."""

_MODELS = ("opt_models", "opt_xtrain_stats")
_RESOURCES = {
    "scores": ("scores_signature_genes", "HGNC_annotation"),
    "cell_fractions": (),
    "pathways": ("cor_scores_genes",),
    "tfs": ("TCGA_mean_pancancer", "TCGA_sd_pancancer"),
    "lr_pairs": ("intercell_networks", "group_lrpairs"),
    "cc_pairs": ("intercell_networks", "group_lrpairs", "lr_frequency_TCGA"),
    "predictions": _MODELS,
    "final": _MODELS,
}
PARTS = tuple(_RESOURCES)
_DOWNLOAD = 'python -c "import uc_bridge as ucb; ucb.r.download_easier_data()"'

_ENOUGH_ZERO_FREE_GENES = 100

_SCORES = (
    "CYT", "TLS", "IFNy", "Ayers_expIS", "Tcell_inflamed", "Roh_IS", "Davoli_IS", "chemokines",
    "RIR",
)  # fmt: skip

_CANCER_TYPES = (
    "BLCA", "BRCA", "CESC", "CRC", "GBM", "HNSC", "KIRC", "KIRP", "LIHC", "LUAD", "LUSC", "NSCLC",
    "OV", "PAAD", "PRAD", "SKCM", "STAD", "THCA", "UCEC",
)  # fmt: skip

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
    if cancer_type not in _CANCER_TYPES:
        raise InputError(f"easier has no models for {cancer_type!r}: {some(_CANCER_TYPES, 19)}.")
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
            tables["scores"], coverage = _immune_scores(inputs["tpm"], min_coverage)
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


def download_easier_data(parts: str | Iterable[str] = PARTS, *, refresh: bool = False) -> Path:
    """Download what `easier` needs from Bioconductor's ExperimentHub.

    Parameters
    ----------
    parts
        The parts of `easier` to provide for.
    refresh
        Also download what is in the cache already.

    Returns
    -------
    The folder in the cache.
    """
    wanted = files(chosen(parts, PARTS, "parts"))
    require("easierData")
    folder = cache_folder("easier")
    for name, path in wanted.items():
        if refresh or not path.is_file():
            with staged(path) as draft:
                call_package_script("easierData", "save_resource", name, draft)
    return folder


def chosen(given: str | Iterable[str], allowed: Iterable[str], argument: str) -> list[str]:
    """The given names, in the order of `allowed`."""
    names, allowed = [given] if isinstance(given, str) else list(given), list(allowed)
    if not names or set(names) - set(allowed):
        raise InputError(f"`{argument}` takes any of {some(allowed, 8)}, and was given {names}.")
    return [name for name in allowed if name in names]


def files(parts: Iterable[str]) -> dict[str, Path]:
    """Where the resources of these parts are kept, whether or not they are there yet."""
    folder = cache_root() / "easier"
    return {name: folder / f"{name}.rds" for part in parts for name in _RESOURCES[part]}


def digests() -> tuple[str, ...]:
    """Checksums of the downloaded resources, which can change within one package version."""
    return tuple(sha256(path) for path in files(PARTS).values() if path.is_file())


def lacking_setup(parts: Iterable[str]) -> str | None:
    """Why these parts cannot run, with the command that mends it. It loads no R package."""
    absent = [name for name, path in files(parts).items() if not path.is_file()]
    if reason := unavailable(*PACKAGES):
        return f"{reason} Then download its data: `{_DOWNLOAD}`." if absent else reason
    if absent:
        return f"easier's data ({some(absent, 3)}) has not been downloaded. Run `{_DOWNLOAD}`."
    return None


def lacking_expression(cohort: AnnData, parts: Collection[str]) -> str | None:
    """Why these scores and views cannot be computed from this cohort, or None if they can."""
    record = info(cohort)
    if "tpm" not in cohort.layers and set(parts) - {"pathways"}:
        advice = f"import counts with {option('genes', 'FILE')}"
        return f"needs TPM, and the values are {record.scale} ({advice})"
    if "counts" not in cohort.layers and "pathways" in parts:
        return "needs read counts for its pathways (import counts, or leave that view out)"
    if record.panel and set(parts) - {"scores"}:
        return f"needs the whole transcriptome for its views, and has a panel of {cohort.n_vars}"
    return None


def source_symbols(cohort: AnnData) -> pd.Index:
    """The symbols as the imported file spelt them, where it had symbols.

    An import renames old symbols, which easier's lists still use and match letter by letter.
    """
    names = cohort.var_names
    source = pd.Index(cohort.var.get("source_id", names).astype(str))
    if (source == names).mean() < 0.5:
        return names
    # Names that the import corrected are kept: IDs, letter case, and dates such as Sep-02.
    is_symbol = source.str.fullmatch(r"(?!ENSG\d|[A-Za-z][a-z]{2}-\d)[A-Za-z][\w.-]*")
    is_free = ~source.duplicated(keep=False) & ~source.isin(names)
    return source.where(is_symbol & is_free & (source.str.upper() != names.str.upper()), names)


def expression(cohort: AnnData, layer: str) -> pd.DataFrame:
    """Samples by genes, both in name order, since RIR's random draws follow the order."""
    matrix = read_counts(cohort).values if layer == "counts" else values(cohort, layer)
    table = pd.DataFrame(matrix, cohort.obs_names, source_symbols(cohort), copy=False)
    # A single Ensembl ID stops easier, and a gene without a length has no TPM.
    usable = ~table.columns.str.contains("ENSG00000") & table.notna().any().to_numpy()
    table = table.loc[:, usable].sort_index().sort_index(axis="columns")
    where = f"Cohort '{info(cohort).name}'"
    if table.empty:
        raise InputError(f"{where} has no gene symbols. Import it with {option('genes', 'FILE')}.")
    if (gaps := table.isna().any()).any():
        raise InputError(
            f"{where} lacks values for {some(table.columns[gaps])} in some samples, which easier "
            "cannot handle. Remove those genes or samples."
        )
    if layer == "counts" and (n := np.all(table.to_numpy(), 0).sum()) < _ENOUGH_ZERO_FREE_GENES:
        raise InputError(
            f"{where} has only {n} genes with a read in every sample, too few for the size factors "
            "of easier's pathways. Remove the shallowest samples."
        )
    return table


def _immune_scores(tpm: pd.DataFrame, min_coverage: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The scores that could be computed, and a row about each of the nine."""
    resources = files(["scores"])
    members = call_package_script("easier", "score_genes", resources)
    members["found"] = members["gene"].isin(tpm.columns)
    genes = {name: members[members["score"] == name] for name in _SCORES}
    absent = {name: list(rows["gene"][~rows["found"]].unique()) for name, rows in genes.items()}
    # easier averages whichever genes it finds, however few.
    not_run = {
        name: f"needs {min_coverage:.0%} of each gene list, and lacks {some(absent[name], 10)}"
        for name, rows in genes.items()
        if not rows.groupby("list")["found"].mean().min() >= max(min_coverage, 1e-9)
    }
    scores = pd.DataFrame(index=tpm.index)
    if selected := [name for name in _SCORES if name not in not_run]:
        scores = call_package_script(
            "easier", "scores", tpm.to_numpy().T, tpm.columns, selected, resources
        )
        scores = scores.set_axis(tpm.index).astype(float)
    for name in selected:
        columns = [c for c in scores if c == name or (name == "RIR" and c.startswith("resF"))]
        found = tpm[genes[name]["gene"][genes[name]["found"]].unique()]
        if not columns or scores[columns].isna().any(axis=None):
            not_run[name] = _cause(absent[name], found)
            scores = scores.drop(columns=columns)
        elif name == "chemokines" and scores[name].corr(_mean_z_score(found)) < 0:
            scores[name] *= -1
    message = "; ".join(f"{name} {reason}" for name, reason in not_run.items())
    if len(not_run) == len(_SCORES):
        raise InputError(f"easier can give no score: {message}. Use genome-wide expression.")
    if not_run:
        warnings.warn(f"Left out easier's scores: {message}.", stacklevel=3)
    about = {
        name: (rows["gene"].nunique(), ", ".join(absent[name]), not_run.get(name, ""))
        for name, rows in genes.items()
    }
    return scores, pd.DataFrame.from_dict(about, "index", columns=["genes", "absent", "not_run"])


def _mean_z_score(tpm: pd.DataFrame) -> pd.Series:
    log = np.log2(tpm + 1)
    return ((log - log.mean()) / log.std()).mean(axis=1)


def _cause(absent: list[str], found: pd.DataFrame) -> str:
    causes = [f"the cohort lacks {some(absent, 10)}"] if absent else []
    if len(constant := found.columns[found.nunique() < 2]):
        causes.append(f"there is no variation in {some(constant, 10)}")
    return f"came out as NA, and {' and '.join(causes or ['no gene is absent or constant'])}"


def predict(
    views: dict[str, pd.DataFrame],
    cancer_type: str,
    tmb: pd.Series,
    tmb_weight: float,
    min_coverage: float,
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """The predictions by view and task, the final scores, and a row about each view."""
    given = {VIEWS[name]: table.reset_index(drop=True) for name, table in views.items()}
    burden = tmb.to_numpy() if _has_tertiles(tmb) else None
    found = call_package_script(
        "easier", "predictions", given, cancer_type, burden, tmb_weight, files(["predictions"])
    )
    about = {}
    for name, table in views.items():
        # easier takes an absent feature for the training mean, however many are absent.
        features = found["features"][VIEWS[name]]
        absent = [feature for feature in features if feature not in table]
        if (len(features) - len(absent)) / len(features) < min_coverage:
            raise InputError(
                f"easier's {name} models need {min_coverage:.0%} of their {len(features)} "
                f"features, and the cohort lacks {some(absent)}. Use genome-wide expression, "
                "leave that out of `views`, or lower `min_coverage`."
            )
        about[name] = len(features), ", ".join(absent)
    tasks = dict(found["tasks"])
    tasks["ensemble"] = sum(tasks.values()) / len(tasks)
    table = pd.concat([each.add_prefix(f"{view}_") for view, each in tasks.items()], axis=1)
    return (
        table.set_axis(tmb.index),
        found["final"].set_axis(tmb.index),
        pd.DataFrame.from_dict(about, "index", columns=["features", "absent"]),
    )


def _has_tertiles(tmb: pd.Series) -> bool:
    """easier fails on tied tertiles, and skips its penalty if TMB has three values or fewer."""
    if tmb.isna().all():
        return False
    if tmb.nunique() > 3 and (np.diff(tmb.quantile([0, 1 / 3, 2 / 3, 1])) > 0).all():
        return True
    warnings.warn(
        "Left out easier's scores with TMB: TMB has too few distinct values for tertiles.",
        stacklevel=4,
    )
    return False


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

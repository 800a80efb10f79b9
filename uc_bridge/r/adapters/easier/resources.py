"""easier's gene lists, networks and models: downloaded on request, then read from the cache."""

from collections.abc import Iterable
from pathlib import Path

from uc_bridge.errors import InputError, some
from uc_bridge.r.calls import call_package_script, require
from uc_bridge.r.packages import unavailable
from uc_bridge.runtime.cache_folder import cache_folder, cache_root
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
    """Of the downloaded resources, which a refresh can change under the same package version."""
    return tuple(sha256(path) for path in files(PARTS).values() if path.is_file())


def lacking_setup(parts: Iterable[str]) -> str | None:
    """Why these parts cannot run, with the command that mends it. It loads no R package."""
    absent = [name for name, path in files(parts).items() if not path.is_file()]
    if reason := unavailable(*PACKAGES):
        return f"{reason} Then download its data: `{_DOWNLOAD}`." if absent else reason
    if absent:
        return f"easier's data ({some(absent, 3)}) has not been downloaded. Run `{_DOWNLOAD}`."
    return None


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

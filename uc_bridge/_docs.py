"""The text of parameters that several public functions share."""

import re
import textwrap
from typing import TypeVar

_Documented = TypeVar("_Documented")
_PLACEHOLDER = re.compile(r"^( *)\{(\w+)\}$", re.MULTILINE)


def shared_parameters(documented: _Documented) -> _Documented:
    """Replace each line such as `{ax}` in a docstring with its entry in `PARAMETERS`."""
    # `python -OO` drops docstrings.
    if documented.__doc__:
        documented.__doc__ = _PLACEHOLDER.sub(_entry, documented.__doc__)
    return documented


def _entry(line: re.Match[str]) -> str:
    indent, key = line.groups()
    return textwrap.indent(textwrap.dedent(PARAMETERS[key]).strip(), indent)


PARAMETERS = {
    # Cohorts
    "cohort_or_path": """
    cohort
        A cohort, or the path of its `.h5ad`. It is not changed.
    """,
    "cohort_by_patient": """
    cohort
        A cohort. A patient counts once, by the first usable sample by name.
    """,
    "groupby": """
    groupby
        A column of `obs`, a Series indexed by sample, or an array in the samples' order.
    """,
    "groupby_in_values": """
    groupby
        Each sample's group, as an array or a Series, or the name of a column of `values`. Tables
        and Series are matched by index.
    """,
    "endpoint": """
    endpoint
        `response`, `os`, `pfs` or `dss`.
    """,
    "survival_endpoint": """
    endpoint
        `os`, `pfs` or `dss`.
    """,
    # Comparing and training
    "validate": """
    validate
        Cohorts to score with models fitted on all of `cohort`. Each method is also pooled over the
        cohorts that it learned nothing from.
    """,
    "subset": """
    subset
        Keep only these samples of `cohort`: `"sex=F"` or `{"sex": "F"}`. A validation cohort takes
        only a condition on a visit that varies within its patients.
    """,
    "all_visits": """
    all_visits
        Go on although patients have samples from several visits.
    """,
    "scores": """
    scores
        Scores made elsewhere, a column each, by sample ID. Higher means more likely to respond or,
        for survival, higher risk. `predict`'s output will do.
    """,
    "about": """
    about
        By the name of a signature or a column of scores, a dict: `high_means` (`response` or
        `resistance`), `derived_from` (a cohort on which it is not ranked), and the `unit` that a
        signature's weights were made for (`zscore`, `log2-tpm`, `tpm`, `log2-cpm`, `log2-fpkm`, or
        `log2` for any log values).
    """,
    "folds": """
    folds
        How many, or your own fold for each sample ID, with a column per repeat.
    """,
    "min_coverage": """
    min_coverage
        The share of each gene list, or of a signature's absolute weight, that must be measured.
    """,
    "seed": """
    seed
        The same seed gives the same numbers, at any `jobs`.
    """,
    "jobs": """
    jobs
        Processes to use; all cores by default.
    """,
    "cores": """
    jobs
        Cores, by default all. It changes no result.
    """,
    "scheduler": """
    scheduler
        A dask scheduler's address, or a `distributed.Client`, to run the fits on.
    """,
    "overwrite": """
    overwrite
        Replace other results in `output`.
    """,
    "results_folder": """
    folder
        Where to write. Other files in it are left alone.
    overwrite
        Replace the results of another run.
    """,
    # Analyses
    "time": """
    time
        The time of the event, or of last follow-up.
    """,
    "event": """
    event
        1 for an event and 0 for censoring.
    """,
    "horizons": """
    horizons
        The times at which to measure, in the unit of `time`.
    """,
    "reference_level": """
    reference
        For a variable, the level that the others are compared with. It makes a number a category.
    """,
    "gene_sets": """
    gene_sets
        A Gene Ontology branch such as `go-bp`, a GMT file, or lists of genes by name.
    """,
    "min_size": """
    min_size
        Leave out sets with fewer measured genes.
    """,
    "max_size": """
    max_size
        Leave out sets with more.
    """,
    "gene_groups": """
    genes
        Symbols, or named groups of them. A group is mutated when any of its genes is.
    """,
    "kinds": """
    kinds
        The calls that count. Add `amplification` and `deletion` for copy number.
    """,
    # R's estimators
    "patient_groups": """
    groups
        Each sample's patient, to keep in one fold. An AnnData has its own.
    """,
    "inner_folds": """
    folds
        The number of folds, stratified and of whole patients, in which it is chosen.
    """,
    # Figures
    "ax": """
    ax
        The axes to draw on; by default, those of a new figure.
    """,
    "show": """
    show
        The methods that the report's figures show, in this order. By default they show the leading
        ones, TMB and PD-L1. The answer and the tables do not change.
    """,
    "method_colours": """
    colours
        A colour by method, so that it is the same in every figure.
    """,
    "predictions": """
    predictions
        Rows of `Comparison.predictions` for one cohort and the response endpoint.
    """,
}

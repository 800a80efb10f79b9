"""`profile`: what a cohort's tumours are like, as slots, tables and one report."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge import io, r
from uc_bridge._docs import shared_parameters
from uc_bridge.api.arguments import CohortSource, load
from uc_bridge.categories import column_of
from uc_bridge.cohort import MEMBER_COLUMN, UNS_KEY, merged_by
from uc_bridge.evaluate import subgroups
from uc_bridge.evaluate.provenance import describe_cohort
from uc_bridge.genes.mutations import KEY as MUTATIONS_KEY
from uc_bridge.report import profile as report
from uc_bridge.report.clinical import PatientFlow
from uc_bridge.report.page import Answer, Picture, Result
from uc_bridge.runtime.fingerprints import python_software
from uc_bridge.runtime.output import check_folder, results_folder, write_table
from uc_bridge.tl.profile import (
    OBS_COLUMNS,
    RECORD,
    Findings,
    Part,
    describe_tumours,
    without_results,
)


@dataclass(repr=False)
class Profile(Result):
    """The result of `profile`. Printing it gives the findings in plain words."""

    cohort: AnnData
    """The cohort with the profile's slots, ready for scanpy."""
    tables: dict[str, pd.DataFrame]
    """The table of each part that ran, such as `consensus` or `outcomes`."""
    not_run: dict[str, str]
    """For each other part, the reason."""
    notes: list[str]
    """What was left out along the way."""
    _page: report.ProfilePage
    _run: dict[str, Any] = field(default_factory=dict)

    def _answer(self) -> Answer:
        return self._page.answer()

    def _overview(self) -> Picture | None:
        return self._page.overview()

    @shared_parameters
    def write(self, folder: str | Path, *, overwrite: bool = False) -> Path:
        """Write the report, its tables and figures, and the annotated cohort.

        Parameters
        ----------
        {results_folder}

        Returns
        -------
        The path of `report.html`.
        """
        with_r = r.versions("progeny") if Part.PATHWAYS in self.tables else {}
        run = self._run | {"versions": python_software() | with_r}
        run |= {"not_run": self.not_run, "notes": self.notes}
        with results_folder(Path(folder), run, overwrite=overwrite) as draft:
            for name, table in self.tables.items():
                by_sample = table.index.equals(self.cohort.obs_names)
                table = table.rename_axis("sample") if by_sample else table
                write_table(table.reset_index(drop=not table.index.name), draft / f"{name}.tsv")
            io.write_cohort(self.cohort, draft / "cohort.h5ad")
            self._page.write(draft, run)
        return Path(folder) / "report.html"


def profile(
    cohort: CohortSource,
    *,
    genes: Sequence[str] | None = None,
    batch: str | None = None,
    subset: subgroups.Condition | None = None,
    output: str | Path | None = None,
    overwrite: bool = False,
) -> Profile:
    """Describe a cohort: its quality, consensus classes, cell types, signatures and mutations.

    It needs no outcomes and no R. Where the cohort has outcomes, each part is tested against
    them, and the p-values are adjusted for the number of tests. A part that the data do not allow
    gives its reason, and the others go on.

    Parameters
    ----------
    cohort
        A cohort, which gets the slots below, or the path of its `.h5ad`. One sample is enough.
    genes
        The genes of the oncoprint; by default the 20 most often altered. FGFR3 is always added.
    batch
        The column that colours the principal components. By default one with `batch` in its name
        or, after a merge, the original cohort.
    subset
        Keep these samples, as in `"arm=treated"`. The slots then go only to the result's `cohort`.
    output
        A folder for the report, its tables, and the annotated cohort.
    overwrite
        Replace other results in that folder.

    Returns
    -------
    A `Profile`. It writes these slots, as far as their parts ran. Where you already have something
    else under one of the names, yours stays, and the profile's gets the prefix `profile_`.

    `obs["consensus"]`, `obs["consensus_correlation"]`, `obs["consensus_separation"]`
        As from `tl.consensus_subtypes`.
    `obsm["deconvolution"]`, `obs["immune_fraction"]`, `obsm["mcp_counter"]`
        quanTIseq's fractions, their sum, and MCP-counter's scores.
    `obsm["pathways"]`, `obsm["signatures"]`
        PROGENy's activities, and the published signatures.
    `obs["fgfr3"]`
        `mutated`, `amplified`, `deleted` or `not altered`, which without copy-number data is
        `not mutated`. It is missing where the gene was not sequenced.
    `obs["quality_flags"]`, `obsm["X_pca"]`
        The reasons to look at a sample, and up to 50 principal components.

    Examples
    --------
    >>> found = ucb.profile(cohort)
    >>> found.tables["outcomes"].head()
    """
    whole, wanted = load(cohort, output), subgroups.conditions(subset)
    selected = subgroups.subset(whole, wanted) if wanted else whole
    genes = [genes] if isinstance(genes, str) else None if genes is None else list(genes)
    batches = _batches(selected, batch)
    bare = without_results(selected)
    run = {
        "inputs": [describe_cohort("cohort", bare)],
        "methods": {RECORD: {}},
        "parameters": {"genes": genes, "batch": batch, "subset": wanted},
    }
    if output is not None:
        check_folder(Path(output), run, overwrite=overwrite)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        found = describe_tumours(bare, genes)
    said = [str(each.message) for each in caught if each.category is UserWarning]
    found.notes[:] = dict.fromkeys([*found.notes, *said])
    annotated = cohort if isinstance(cohort, AnnData) and not wanted else selected
    _annotate(annotated, found)
    page = report.ProfilePage(found, batches, PatientFlow.of(whole, bare))
    result = Profile(annotated, found.tables, found.not_run, found.notes, page, run)
    if output is not None:
        result.write(output, overwrite=overwrite)
    return result


def _batches(cohort: AnnData, batch: str | None) -> pd.Series | None:
    if batch is None and merged_by(cohort) and MEMBER_COLUMN in cohort.obs:
        batch = MEMBER_COLUMN
    if batch is None:
        batch = next((name for name in cohort.obs if re.search("(?i)batch", str(name))), None)
    return None if batch is None else column_of(cohort.obs, batch)


def _annotate(cohort: AnnData, found: Findings) -> None:
    """Copy the results to the cohort. They replace an earlier profile's, and nothing else."""
    earlier, written = cohort.uns.pop(RECORD, {}), dict[str, list[str]]()
    new = {
        "obs": [name for name in OBS_COLUMNS if name in found.cohort.obs],
        "obsm": [name for name in found.cohort.obsm if name != MUTATIONS_KEY],
        "uns": [name for name in found.cohort.uns if name not in (UNS_KEY, MUTATIONS_KEY)],
    }
    for slot in new:
        for name in earlier.get(slot, ()):
            if name in getattr(cohort, slot):
                del getattr(cohort, slot)[name]
    # What one part writes belongs together, as `X_pca` and `pca` do, and is renamed together.
    clashes = [
        name
        for slot in ("obs", "obsm")
        for name in new[slot]
        if name in getattr(cohort, slot)
        and not _is_same(getattr(cohort, slot)[name], getattr(found.cohort, slot)[name])
    ]
    taken = tuple(name.removeprefix("X_") for name in clashes)
    for slot, names in new.items():
        written[slot] = []
        for name in names:
            is_taken = name.removeprefix("X_").startswith(taken)
            own = f"profile_{name}" if is_taken else name
            if own not in getattr(cohort, slot):
                getattr(cohort, slot)[own] = getattr(found.cohort, slot)[name]
                written[slot].append(own)
    cohort.uns[RECORD] = written
    found.notes += [
        f"The cohort has its own '{name}', so the profile's is called 'profile_{name}'."
        for name in clashes
    ]


def _is_same(theirs: Any, ours: Any) -> bool:
    if isinstance(ours, pd.Series | pd.DataFrame):
        return ours.equals(theirs)
    return isinstance(theirs, np.ndarray) and np.array_equal(theirs, ours, equal_nan=True)

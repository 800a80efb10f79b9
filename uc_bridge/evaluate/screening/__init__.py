"""Checks on a cohort before it is compared: what would make a result look better than it is."""

from collections.abc import Sequence

import pandas as pd
from anndata import AnnData

from uc_bridge.evaluate.screening.batches import batch_notes
from uc_bridge.evaluate.screening.outcome_copies import refuse_outcome_copies
from uc_bridge.evaluate.screening.visits import Wanted, one_visit
from uc_bridge.models.needs import Needs
from uc_bridge.pp.patients import suspicion_notes


def screen(
    cohorts: Sequence[AnnData],
    subset: Wanted,
    needs: Sequence[Needs],
    scores: pd.DataFrame | None = None,
    *,
    all_visits: bool,
) -> tuple[list[AnnData], list[str]]:
    """Take the subset, and refuse mixed visits and inputs that are an outcome.

    Parameters
    ----------
    cohorts
        The main cohort, then the validation cohorts.
    subset
        Each column with the values to keep.
    needs
        What the methods read.
    scores
        Supplied scores, by sample ID.
    all_visits
        Keep samples from several visits, with a note.

    Returns
    -------
    The cohorts to use, and notes for the answer.
    """
    parts, notes = one_visit(cohorts, subset, all_visits=all_visits)
    for part in parts:
        refuse_outcome_copies(part, needs, scores)
    found = [note for part in parts for note in (*batch_notes(part), *suspicion_notes(part))]
    return parts, [*found, *notes]

"""Mutation calls, whatever file they came from."""

from dataclasses import dataclass, field

import pandas as pd

SHORT_KINDS = ("nonsense", "frameshift", "splice site", "in-frame", "missense", "other")
"""Changes to a protein, the most disruptive first. `other` is a lost start or stop codon."""
MUTATED = (*SHORT_KINDS, "promoter")
"""What counts as a mutation, unless other kinds are asked for."""
KINDS = (*MUTATED, "amplification", "deletion", "gain")
UNCLASSIFIED = "unclassified"
"""A call whose effect its annotator could not tell. It leaves the gene's status unknown."""
STORED_KINDS = (*KINDS, UNCLASSIFIED)
"""Each has the bit of its position in a cohort, so a new one goes last."""
NO_GENE = ("", "Unknown", ".", "-", "NONE", "__UNKNOWN__")
SILENT = "silent"
"""Synonymous or non-coding. Such a call shows only that the sample was sequenced."""


@dataclass(frozen=True, eq=False)
class Mutations:
    """The calls of one file."""

    label: str
    variants: pd.DataFrame
    """A row per call: `sample`, `gene`, `kind`, `change`, and `site`, which identifies it."""
    samples: list[str]
    """All that were sequenced, whether or not they have a call."""
    panel: list[str] | None = None
    """The genes that were sequenced in every sample, if the user or the format says so."""
    panel_of: dict[str, str] = field(default_factory=dict)
    """The name of each sample's panel, where the file or its study gives it."""
    panels: dict[str, list[str]] = field(default_factory=dict)
    """The genes of the panels that the study describes."""
    patients: dict[str, str] = field(default_factory=dict)
    """The patient of each sample, where the file names it."""
    drivers_only: bool = False
    """True when only likely drivers are listed, so that their number is no mutation load."""
    notes: list[str] = field(default_factory=list)

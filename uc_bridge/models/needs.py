"""What a method asks of a cohort before it is fitted, and what it reads afterwards."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge import r
from uc_bridge.cohort import numeric
from uc_bridge.errors import option
from uc_bridge.genes.inputs import lacking_genes, lacking_scale
from uc_bridge.genes.matching import MIN_COVERAGE, match_genes
from uc_bridge.genes.signatures import Scale

Scaling = Literal["levels", "ranks", "frozen", "within-cohort"]


@dataclass(frozen=True)
class Needs:
    """A method's inputs. In `compare` it is handed these and nothing else.

    Parameters
    ----------
    all_genes
        It reads, or chooses among, every gene.
    gene_lists
        Named lists, each of which must be covered well enough.
    scale
        `log` rules out z-scores, `tpm` needs that layer, and any other but `any` names one scale.
    layers
        Layers that it uses where the cohort has them.
    fields, optional_fields
        Columns of `obs` that it cannot do without, and those that it uses where present.
    obsm
        Blocks that it cannot do without.
    r_packages
        R packages that its fit calls.
    by_sample_id
        It looks samples up by ID, so no ID may stand for two patients.
    check
        Any further condition: a function of the cohort that says what is lacking, or returns None.
    gene_weights
        Weights for the genes of the lists. Coverage is then the share of their absolute sum.
    optional_genes
        It scores each patient from whichever genes they have, even none, so no coverage is too low.
    """

    all_genes: bool = False
    gene_lists: Mapping[str, Sequence[str]] = field(default_factory=dict)
    scale: Scale = "any"
    layers: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()
    optional_fields: tuple[str, ...] = ()
    obsm: tuple[str, ...] = ()
    r_packages: tuple[str, ...] = ()
    by_sample_id: bool = False
    check: Callable[[AnnData], str | None] | None = None
    gene_weights: Mapping[str, float] = field(default_factory=dict)
    optional_genes: bool = False

    @property
    def uses_expression(self) -> bool:
        """Whether it reads any gene."""
        return self.all_genes or bool(self.gene_lists)

    @property
    def all_fields(self) -> tuple[str, ...]:
        """Every column of `obs` that it may read."""
        return (*self.fields, *self.optional_fields)

    def lacking(self, cohort: AnnData, min_coverage: float = MIN_COVERAGE) -> str | None:
        """Check a cohort.

        Parameters
        ----------
        cohort
            Patients to fit on or to score.
        min_coverage
            The share of each list, or of the weights, that must be measured.

        Returns
        -------
        Why the method cannot run there, or None if it can.
        """
        for name in self.fields:
            if np.isnan(numeric(cohort, name)).all():
                mapping = option("mapping", {name: "COLUMN"})
                return f"needs '{name}', which the cohort lacks (import with {mapping})"
        for name in self.obsm:
            if name not in cohort.obsm:
                return f"needs obsm['{name}'], which the cohort lacks"
        lists = {} if self.optional_genes else self.gene_lists
        if self.all_genes and not self.optional_genes and cohort.n_vars < 2:
            return f"needs at least 2 genes, and has {cohort.n_vars}"
        return (
            lacking_scale(cohort, self.scale)
            or lacking_genes(cohort, lists, min_coverage, self.gene_weights)
            or (self.check(cohort) if self.check else None)
            or (r.unavailable(*self.r_packages) if self.r_packages else None)
        )

    def genes(self, measured: pd.Index) -> list[str]:
        """Find the members of its gene lists.

        Parameters
        ----------
        measured
            A cohort's genes.

        Returns
        -------
        Those that are members, under the cohort's names, sorted.
        """
        wanted = {gene for genes in self.gene_lists.values() for gene in genes}
        return sorted(set(match_genes(wanted, measured).values()))


@dataclass(frozen=True)
class Reads:
    """What a fitted method reads of new patients, which a model file records."""

    genes: list[str]
    fields: list[str]
    blocks: dict[str, list[str]]
    """For each key of `obsm`, its columns."""
    scaling: Scaling = "frozen"
    """`levels` needs the very unit of training, `frozen` can be moved to another by a reference
    cohort, `ranks` reads only the order of a sample's genes, and `within-cohort` is on z-scores."""
    scale: str | None = None
    """The genes' unit. By default log2(TPM + 1) where training had TPM, or else that of its `X`."""
    keeps_zeros: bool = False
    """True when a zero means undetected, which scaling must not hide."""

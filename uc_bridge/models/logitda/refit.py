"""Any gene list refitted as a ridge model: alone, or joined to LogitDA's genes or to markers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from anndata import AnnData
from sklearn.base import clone

from uc_bridge.cohort import OUTCOME_FIELDS, outcome
from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.matching import MIN_COVERAGE, match_genes
from uc_bridge.genes.signatures import signatures
from uc_bridge.models.base import EMPTY_SELECTION
from uc_bridge.models.features import field_matrix, varying_fields
from uc_bridge.models.logitda import grid
from uc_bridge.models.logitda.balanced import BALANCED_STATE, Balanced
from uc_bridge.models.logitda.estimator import LogitDA
from uc_bridge.models.logitda.fixed import published_model
from uc_bridge.models.logitda.standardise import Domains, coverage_notes
from uc_bridge.models.needs import Needs
from uc_bridge.models.storing import stored


@stored("signature-ridge", BALANCED_STATE)
class SignatureRidge(Balanced):
    """Class-balanced ridge logistic regression on given features, as LogitDA's comparators are.

    Parameters
    ----------
    genes
        Symbols, names of built-in signatures and `logitda49`, in any mix.
    fields
        Columns of `obs`, such as `tmb`. A patient who lacks one is not used or scored.
    selected
        An unfitted `LogitDA`, whose choice among the training patients' genes is added.
    penalties
        The values of ridge's lambda to search.
    min_coverage
        The share of each list that must be measured and vary.
    repeats
        Rounds of five inner folds for the search.
    jobs
        Processes for the search.
    endpoint, seed
        As for `Method`.
    """

    def __init__(
        self,
        genes: str | Sequence[str] = (),
        *,
        fields: str | Sequence[str] = (),
        selected: LogitDA | None = None,
        penalties: Sequence[float] = grid.PENALTIES,
        min_coverage: float = MIN_COVERAGE,
        repeats: int = 1,
        jobs: int | None = 1,
        endpoint: str = "response",
        seed: int = 0,
    ) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.genes = genes
        self.fields = fields
        self.selected = selected
        self.penalties = penalties
        self.min_coverage = min_coverage
        self.repeats = repeats
        self.jobs = jobs

    @property
    def transductive(self) -> bool:  # type: ignore[override]
        """True when it has genes, which are z-scored within the target."""
        return len(self.genes) > 0 or self.selected is not None

    def needs(self) -> Needs:
        lists, fields = self._inputs()
        needs = Needs(layers=("tpm",)) if self.selected is None else self.selected.needs()
        return replace(needs, gene_lists=lists, fields=tuple(fields))

    def _inputs(self) -> tuple[dict[str, list[str]], list[str]]:
        """The gene lists by name, and the fields."""
        names, fields = _distinct(self.genes), _distinct(self.fields)
        if not isinstance(self.selected, LogitDA | None):
            raise InputError(f"`selected` is {self.selected!r}. Give `LogitDA()`, or leave it out.")
        if not (names or fields or self.selected is not None):
            raise InputError("SignatureRidge has no features. Give genes, fields or selected.")
        if outcomes := set(fields) & set(OUTCOME_FIELDS):
            raise InputError(f"{some(sorted(outcomes))} is an outcome. Take it out of `fields`.")
        known = {"logitda49": list(published_model()[0])} | {
            name: [gene for part in signature.lists if part.coefficient for gene in part.genes]
            for name, signature in signatures().items()
        }
        lists = {name: _distinct(known[name]) for name in names if name in known}
        symbols = [name for name in names if name not in known]
        return lists | ({"the gene list": symbols} if symbols else {}), fields

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        lists, fields = self._inputs()
        complete = cohort[~np.isnan(field_matrix(cohort, fields)).any(axis=1)].copy()
        if unusable := set(fields) - set(varying_fields(complete, fields)):
            raise InputError(
                f"{some(sorted(unusable))} is missing or constant in the training patients. "
                f"Import it with {option('mapping', {'FIELD': 'COLUMN'})}, or take it out of "
                "`fields`."
            )
        if complete.n_obs < cohort.n_obs:
            self.notes_.append(f"patients without {' or '.join(fields)} are left out")
        folds = grid.repeated_folds(complete, self.repeats, self.seed)
        domains = Domains.of(complete, target if self.transductive else None)
        self.notes_ += domains.notes if self.transductive else []
        genes = []
        for wanted in lists.values():
            found = domains.usable(wanted)
            genes += found
            self.notes_ += coverage_notes(wanted, found, self.min_coverage)
        if self.selected is not None:
            selection = clone(self.selected).set_params(seed=self.seed).fit(cohort, target)
            genes += domains.usable(selection.genes_)
            said = (*self.notes_, EMPTY_SELECTION)
            self.notes_ += [note for note in selection.notes_ if note not in said]
        # By the cohort's own names, or a gene that two lists spell differently would count twice.
        genes = sorted({match_genes([gene], cohort.var_names)[gene] for gene in genes})
        x = domains.references(genes, fields)[0].matrix(complete)
        self.search_ = grid.search_grid(
            x,
            outcome(complete, "response").event,
            np.ones(x.shape[1]),
            folds,
            top_p=[x.shape[1]],
            alphas=[0.0],
            penalties=self.penalties,
            jobs=self.jobs,
        )
        best = self.search_.best
        self._train(domains, genes, fields, {"penalty": best[2] if best else np.nan})


def _distinct(names: str | Sequence[str]) -> list[str]:
    return sorted({names} if isinstance(names, str) else set(names))

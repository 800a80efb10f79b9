"""LogitDA: gene selection, domain adaptation and a class-balanced classifier."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import outcome
from uc_bridge.errors import InputError
from uc_bridge.models.logitda import grid
from uc_bridge.models.logitda.balanced import BALANCED_STATE, Balanced
from uc_bridge.models.logitda.classifiers import CLASSIFIERS, tune
from uc_bridge.models.logitda.selection import PACKAGES, rank_candidates
from uc_bridge.models.logitda.standardise import Domains
from uc_bridge.models.needs import Needs
from uc_bridge.models.storing import stored


@stored("logitda", BALANCED_STATE)
class LogitDA(Balanced):
    """Ridge logistic regression on differential genes that are distributed alike in the target.

    After `fit` it has `genes_`, `p_`, `alpha_`, `setting_`, `search_` and `candidates()`.

    Parameters
    ----------
    classifier
        `ridge`, or `lasso`, `rf` or `svm` on the genes that ridge chose.
    domain_adaptation
        Keep only genes that a Kolmogorov-Smirnov test finds alike in the target.
    test
        `deseq2`, `limma`, or `auto` for DESeq2 where there are counts.
    fdr
        The false discovery rate for differential genes.
    min_genes
        If fewer pass, this many of the smallest p-values are taken. The paper has no such rule.
    top_p, alphas, penalties
        The grid: how many genes, the filter's level, and ridge's lambda.
    repeats
        Rounds of five inner folds in which the grid is searched.
    jobs
        Processes for that search.
    endpoint, seed
        As for `Method`.
    """

    def __init__(
        self,
        classifier: str = "ridge",
        *,
        domain_adaptation: bool = True,
        test: str = "auto",
        fdr: float = 0.1,
        min_genes: int = 15,
        top_p: Sequence[int] = grid.TOP_P,
        alphas: Sequence[float] = grid.ALPHAS,
        penalties: Sequence[float] = grid.PENALTIES,
        repeats: int = 1,
        jobs: int | None = 1,
        endpoint: str = "response",
        seed: int = 0,
    ) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.classifier = classifier
        self.domain_adaptation = domain_adaptation
        self.test = test
        self.fdr = fdr
        self.min_genes = min_genes
        self.top_p = top_p
        self.alphas = alphas
        self.penalties = penalties
        self.repeats = repeats
        self.jobs = jobs

    def needs(self) -> Needs:
        self._check_parameters()
        tests = PACKAGES.values() if self.test == "auto" else [PACKAGES[self.test]]
        packages = (*tests, "glmnet") if self.classifier == "lasso" else tuple(tests)
        check = _lacking_counts if self.test == "deseq2" else None
        return Needs(all_genes=True, layers=("counts", "tpm"), r_packages=packages, check=check)

    def _check_parameters(self) -> None:
        rules = {
            "classifier": (self.classifier in CLASSIFIERS, f"one of {', '.join(CLASSIFIERS)}"),
            "test": (self.test in ("auto", *PACKAGES), "auto, deseq2 or limma"),
            "fdr": (0 < self.fdr < 1, "a number between 0 and 1"),
            "min_genes": (self.min_genes >= 0, "a number of genes, from 0"),
            "top_p": (_all_within(self.top_p, 1, np.inf), "a list of gene counts, from 1"),
            "alphas": (_all_within(self.alphas, 0, 1), "a list of numbers from 0 to under 1"),
        }
        for name, (holds, wanted) in rules.items():
            if not holds:
                raise InputError(f"LogitDA's `{name}` is {getattr(self, name)!r}. Give {wanted}.")

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        self._check_parameters()
        y = outcome(cohort, "response").event
        folds = grid.repeated_folds(cohort, self.repeats, self.seed)
        domains = Domains.of(cohort, target)
        table, notes = rank_candidates(
            domains,
            test=self.test,
            fdr=self.fdr,
            count=int(max(self.top_p)),
            min_genes=self.min_genes,
        )
        self.notes_ += notes + domains.notes
        self.candidates_ = table.reset_index(names="gene").to_dict("list")
        x = domains.references(table.index.tolist())[0].matrix(cohort)
        ks_p = table["ks_p"].to_numpy(dtype=float)
        adapts = self.domain_adaptation and domains.target is not None
        self.search_ = grid.search_grid(
            x,
            y,
            ks_p,
            folds,
            top_p=self.top_p,
            alphas=self.alphas if adapts else [0.0],
            penalties=self.penalties,
            jobs=self.jobs,
        )
        self.p_, self.alpha_, penalty = self.search_.best or (0, np.nan, np.nan)
        columns = np.flatnonzero(grid.passes(ks_p[: self.p_], self.alpha_))
        if len(table) and not columns.size:
            self.notes_.append("no candidate gene is distributed alike in the target")
        self.genes_ = table.index[columns].tolist()
        if self.classifier == "ridge":
            setting = {"penalty": penalty}
        else:
            setting = tune(self.classifier, x[:, columns], y, folds)
        self._train(domains, self.genes_, (), setting)

    def candidates(self) -> pd.DataFrame:
        """The ranked genes of the fit.

        Returns
        -------
        By gene: fold change, p-values, `bw_ratio`, `ks_p`, and whether it was `selected`.
        """
        table = pd.DataFrame(self.candidates_).set_index("gene")
        return table.assign(selected=table.index.isin(self.genes_))


def _lacking_counts(cohort: AnnData) -> str | None:
    return None if "counts" in cohort.layers else "needs read counts for DESeq2, or test='auto'"


def _all_within(numbers: Sequence[float], low: float, high: float) -> bool:
    return np.ndim(numbers) == 1 and len(numbers) > 0 and all(low <= n < high for n in numbers)

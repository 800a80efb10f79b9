"""easier's final score, from models that were trained on TCGA without any treatment outcome."""

import hashlib
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import ENDPOINTS, Floats, info, numeric, set_info
from uc_bridge.errors import InputError, some
from uc_bridge.genes.signatures import gene_matrix
from uc_bridge.models.base import Method, Needs
from uc_bridge.models.registry import MethodSpec
from uc_bridge.r.adapters.easier import (
    PACKAGES,
    VIEWS,
    chosen,
    digests,
    easier,
    lacking_expression,
    lacking_setup,
)

_LAYERS = ("counts", "tpm")
# Every fold of a comparison pools the same samples, and a run of easier is slow.
_last_run: dict[tuple[object, ...], pd.DataFrame] = {}


class Easier(Method):
    """easier's score, or with `with_tmb` its weighted average with TMB.

    It is transductive: easier normalises counts and cuts TMB within a batch, so the training and
    target samples are run as one batch, without their outcomes. Only those can then be scored.

    Parameters
    ----------
    cancer_type
        The TCGA code of the models to use.
    views
        The views of the tumour to average, as in `ucb.r.easier`.
    with_tmb
        Average the score with TMB tertiles.
    endpoint, seed
        As for `Method`.
    """

    transductive = True
    endpoints = ENDPOINTS
    learns = "nothing"
    high_means = "response"
    unsavable = "it runs in R on a whole batch, so it has no fit to keep"

    def __init__(
        self,
        cancer_type: str = "BLCA",
        *,
        views: str | tuple[str, ...] = tuple(VIEWS),
        with_tmb: bool = False,
        endpoint: str = "response",
        seed: int = 0,
    ) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.cancer_type = cancer_type
        self.views = views
        self.with_tmb = with_tmb

    def needs(self) -> Needs:
        return Needs(
            all_genes=True,
            layers=_LAYERS,
            fields=("tmb",) if self.with_tmb else (),
            r_packages=PACKAGES,
            check=partial(_lacking, chosen(self.views, VIEWS, "views")),
        )

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        cohorts = [cohort] if target is None else [cohort, target]
        self.genes_ = sorted(set.intersection(*(set(c.var_names) for c in cohorts)))
        self.layers_ = [name for name in _LAYERS if all(name in c.layers for c in cohorts)]
        names = pd.Index([name for c in cohorts for name in self._fingerprints(c)])
        rows = list(np.unique(names.to_numpy(dtype=str), return_index=True)[1])
        views = chosen(self.views, VIEWS, "views")
        key = (self.cancer_type, *views, *digests(), *self.genes_, *names[rows])
        if (final := _last_run.get(key)) is None:
            batch = self._pooled(cohorts, names, rows)
            final = easier(batch, "final", cancer_type=self.cancer_type, views=views)["final"]
            _last_run.clear()
            _last_run[key] = final
        if (column := "w_avg_score" if self.with_tmb else "easier_score") not in final:
            raise InputError("easier needs enough distinct values of TMB to cut it in tertiles.")
        sign = 1 if self.endpoint == "response" else -1
        self.samples_, self.scores_ = list(final.index), sign * final[column].to_numpy()

    def _pooled(self, cohorts: list[AnnData], names: pd.Index, rows: list[int]) -> AnnData:
        batch = AnnData(
            obs=pd.DataFrame({"tmb": np.concatenate(list(map(self._tmb, cohorts)))}, names).iloc[
                rows
            ],
            var=cohorts[0].var.loc[self.genes_],
            layers={
                name: np.vstack([self._layer(c, name) for c in cohorts])[rows]
                for name in self.layers_
            },
        )
        set_info(batch, replace(info(cohorts[0]), panel=any(info(c).panel for c in cohorts)))
        return batch

    def _tmb(self, cohort: AnnData) -> Floats:
        return numeric(cohort, "tmb") if self.with_tmb else np.full(cohort.n_obs, np.nan)

    def _layer(self, cohort: AnnData, name: str) -> Floats:
        return gene_matrix(cohort, self.genes_, name)

    def _fingerprints(self, cohort: AnnData) -> list[str]:
        """A name for each sample from its values, since two cohorts can use the same IDs."""
        if absent := [name for name in self.layers_ if name not in cohort.layers]:
            raise InputError(f"easier was run on {some(absent)}, which this cohort lacks.")
        layers = [self._layer(cohort, name) for name in self.layers_]
        matrix = np.nan_to_num(np.column_stack([*layers, self._tmb(cohort)]), nan=-1)
        return [hashlib.sha256(row.tobytes()).hexdigest() for row in matrix]

    def score_samples(self, cohort: AnnData) -> Floats:
        positions = pd.Index(self.samples_).get_indexer(self._fingerprints(cohort))
        if (positions < 0).any():
            raise InputError(
                f"easier scores a batch as a whole, and {some(cohort.obs_names[positions < 0])} "
                "were not in it. Fit it again with them as the target, or use `ucb.r.easier`."
            )
        return self.scores_[positions]


def _lacking(views: list[str], cohort: AnnData) -> str | None:
    return lacking_expression(cohort, views) or lacking_setup([*views, "final"])


METHODS = [
    MethodSpec(
        name,
        method,
        summary,
        cost="minutes",
        default=False,
        reference="Lapuente-Santana et al. 2021, Patterns",
    )
    for name, method, summary in (
        ("easier", Easier(), "easier's bladder cancer models on five views of the tumour"),
        ("easier-tmb", Easier(with_tmb=True), "easier's score averaged with TMB tertiles"),
    )
]

"""The rules that clinicians use: a marker at a fixed cut-off, the Bellmunt score, a mutation."""

from typing import Self

import numpy as np
from anndata import AnnData

from uc_bridge.cohort import ENDPOINTS, Floats
from uc_bridge.columns import column, mutated_gene
from uc_bridge.errors import InputError, option
from uc_bridge.genes.signatures import Meaning
from uc_bridge.markers import BELLMUNT, BELLMUNT_POINTS, CUT_OFFS, RISK_FACTORS
from uc_bridge.models.base import Method, Needs
from uc_bridge.models.registry import MethodSpec


class ClinicalRule(Method):
    """A count of findings, such as a mutation or risk factors, split into none and any.

    `name` is one that `columns.column` reads, and `fields` are the columns that it is made from.
    """

    endpoints = ENDPOINTS
    learns = "nothing"
    searches_cut_off = False
    has_fixed_cut_off = True
    unsavable = "it is a fixed rule, with nothing to train"

    def __init__(
        self,
        name: str,
        high_means: Meaning,
        fields: tuple[str, ...] = (),
        *,
        endpoint: str = "response",
        seed: int = 0,
    ) -> None:
        super().__init__(endpoint=endpoint, seed=seed)
        self.name = name
        self.high_means = high_means
        self.fields = fields

    def needs(self) -> Needs:
        return Needs(optional_fields=(self.name, *self.fields), check=self._lacking)

    def _lacking(self, cohort: AnnData) -> str | None:
        if (gene := mutated_gene(self.name)) and self.name not in cohort.obs:
            # Within a comparison a cohort holds only the statuses that could be read.
            return (
                f"needs the mutation status of {gene}, which the cohort lacks (check the spelling, "
                f"or import with {option('mutations', 'FILE')})"
            )
        try:
            findings = self._findings(cohort)
        except InputError as error:
            return f"cannot be applied. {error}".removesuffix(".")
        return "is unknown for all of these patients" if np.isnan(findings).all() else None

    def _findings(self, cohort: AnnData) -> Floats:
        return column(cohort, self.name).to_numpy(dtype=float, na_value=np.nan)

    @property
    def _sign(self) -> float:
        return 1.0 if (self.high_means == "response") == (self.endpoint == "response") else -1.0

    def _fit(self, cohort: AnnData, target: AnnData | None) -> None:
        self.threshold_ = self.median_ = self._sign * 0.5

    def _learn_cut_offs(self, training: AnnData) -> Self:
        return self

    def fit_on_reference(self, reference: AnnData, cohort: AnnData | None) -> Self:
        self.notes_ = []
        self._fit(reference, None)
        return self

    def score_samples(self, cohort: AnnData) -> Floats:
        return self._sign * self._findings(cohort)


def mutation_spec(name: str, high_means: Meaning | None, label: str) -> MethodSpec:
    """The entry for a name such as `FGFR3_mutated`, which the user calls `label`."""
    gene = str(mutated_gene(name))
    if high_means is None:
        response, resistance = (
            option("about", {label: {"high_means": meaning}})
            for meaning in ("response", "resistance")
        )
        raise InputError(
            f"Say what a mutation in {gene} is expected to mean, before it is tested: {response} "
            f"for a better outcome, or {resistance} for a worse one."
        )
    return MethodSpec(
        label,
        ClinicalRule(name, high_means),
        f"A mutation in {gene}, taken to mean {high_means}",
        cost="instant",
        display_name=f"{gene.replace('_', ' ')} mutation" if label == name else label,
    )


METHODS = [
    MethodSpec(
        name,
        ClinicalRule(name, "response", (CUT_OFFS[name].field,)),
        summary,
        cost="instant",
        reference=reference,
        display_name=title,
    )
    for name, title, summary, reference in (
        (
            "tmb-10",
            "TMB of 10/Mb or more",
            "Tumour mutation burden of 10 or more per megabase",
            "Marabelle et al. 2020, Lancet Oncol 21:1353",
        ),
        (
            "pdl1-ic23",
            "PD-L1 IC2/3",
            "PD-L1 on immune cells that cover 5% of the tumour or more (IC2 or IC3)",
            "Rosenberg et al. 2016, Lancet 387:1909",
        ),
        (
            "cps-10",
            "PD-L1 CPS of 10 or more",
            "A PD-L1 combined positive score of 10 or more",
            "Balar et al. 2017, Lancet Oncol 18:1483",
        ),
    )
]
METHODS.append(
    MethodSpec(
        BELLMUNT,
        ClinicalRule(BELLMUNT_POINTS, "resistance", (BELLMUNT, *RISK_FACTORS)),
        "A point each for ECOG above 0, haemoglobin below 10 g/dL and liver metastases; high "
        "means a worse outcome",
        cost="instant",
        reference="Bellmunt et al. 2010, J Clin Oncol 28:1850",
        display_name="Bellmunt score",
    )
)

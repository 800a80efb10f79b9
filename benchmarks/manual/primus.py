"""Why PRIMUS does not carry over to TCGA-BLCA. `reproduce primus` gives the other figures."""

from pathlib import Path

from common import Figures, cohort

GENES = ["TGFB1", "PTPRC"]


def figures(data: Path) -> Figures:
    tcga, trial = (cohort(name)[:, GENES].to_df("tpm") for name in ("tcga", "panel_log2tpm"))
    for gene, ratio in (tcga.median() / trial.median()).items():
        yield f"median TPM of {gene}, TCGA-BLCA over IMvigor210", f"{ratio:.2f}"

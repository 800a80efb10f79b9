"""Bladder cohorts with TMB and outcomes but no expression, each a part of a pan-cancer table."""

import re

import pandas as pd

from uc_bridge.datasets.catalogue import Dataset, Supply
from uc_bridge.datasets.readers import Parts
from uc_bridge.io.clinical.readings import READINGS

# MSK was a site of IMvigor210, whose last patients began treatment in this year.
_LAST_YEAR_OF_IMVIGOR210 = 2015
_MSK_SHEETS = ["Chowell_train", "Chowell_test", "MSK1"]
_ALONE, _COMBINED = "anti-PD-(L)1", "combination"


def read_valero2021(dataset: Dataset, supply: Supply) -> Parts:
    """MSK's patients, from the workbook of LORIS, whose sheets each number theirs from 1."""
    sheets = pd.read_excel(supply.exact(dataset, "clinical"), _MSK_SHEETS)
    rows = pd.concat(sheets, names=["sheet", None]).reset_index("sheet")
    rows = rows[rows["CancerType"] == "Bladder"].reset_index(drop=True)
    year = rows["Year of ICI treatment start"]
    is_early = year <= _LAST_YEAR_OF_IMVIGOR210
    return _without_expression(
        sample=rows["sheet"] + "_" + rows["SAMPLE_ID"].astype(str),
        responder=rows["Response"],
        os_months=rows["OS_Months"],
        os_event=rows["OS_Event"],
        pfs_months=rows["PFS_Months"],
        pfs_event=rows["PFS_Event"],
        tmb_per_mb=rows["TMB"],
        sex=rows["Sex"].map({0: "F", 1: "M"}),
        age=rows["Age"],
        drug=rows["Drug"].map({0: _ALONE, 1: _COMBINED}),
        start_year=year,
        may_be_in_imvigor210=is_early.map({True: "yes", False: "no"}),
    )


def read_samstein2019(dataset: Dataset, supply: Supply) -> Parts:
    """The clinical files of cBioPortal's study tmb_mskcc_2018, as first published."""
    patients, samples = (_table(dataset, supply, role) for role in ("clinical", "samples"))
    rows = samples[samples["CANCER_TYPE"] == "Bladder Cancer"].merge(patients, on="PATIENT_ID")
    return _without_expression(
        sample=rows["SAMPLE_ID"],
        patient=rows["PATIENT_ID"],
        os_months=rows["OS_MONTHS"],
        os_event=rows["OS_STATUS"],
        tmb_per_mb=rows["TMB_SCORE"],
        sex=rows["SEX"],
        drug=rows["DRUG_TYPE"].map({"PD-1/PDL-1": _ALONE, "Combo": _COMBINED}),
        panel=rows["GENE_PANEL"],
    )


def read_miao2018(dataset: Dataset, supply: Supply) -> Parts:
    """Outcomes from PredictIO, whose event columns mark censoring, and TMB from cBioPortal."""
    outcomes, samples = _table(dataset, supply, "clinical", ","), _table(dataset, supply, "samples")
    outcomes = outcomes[(outcomes["study"] == "Miao.2") & (outcomes["primary"] == "Bladder")]
    samples = samples[samples["TUMOR_TYPE"] == "Bladder"]
    rows = outcomes.assign(tumour=outcomes["patient"].map(_tumour_barcode)).merge(
        samples.assign(tumour=samples["SAMPLE_ID"].map(_tumour_barcode)),
        on="tumour",
        validate="1:1",
    )
    return _without_expression(
        sample=rows["PATIENT_ID"],
        recist=rows["recist"],
        os_months=rows["t.os"],
        os_censored=rows["os"],
        pfs_months=rows["t.pfs"],
        pfs_censored=rows["pfs"],
        tmb_per_mb=rows["TMB_NONSYNONYMOUS"],
        sex=rows["sex"],
        age=rows["age"],
        drug=rows["drug_type"].map({"PD-1/PD-L1": _ALONE, "Combo": _COMBINED}),
    )


def _tumour_barcode(name: str) -> str:
    """The Broad Institute's code for the tumour, which both tables' IDs hold after `SM`."""
    return re.split(r"[.-]SM[.-]", name)[1]


def _table(dataset: Dataset, supply: Supply, role: str, separator: str = "\t") -> pd.DataFrame:
    path = supply.exact(dataset, role)
    return pd.read_csv(path, sep=separator, comment="#", dtype=str)


def _without_expression(**columns: pd.Series) -> Parts:
    mapping = {name: name for name in columns if name in ("sample", *READINGS)}
    return Parts(None, pd.DataFrame(columns).reset_index(drop=True), mapping=mapping)

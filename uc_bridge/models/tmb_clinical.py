"""What a clinic knows without RNA: the baseline to which a method has to add something."""

from uc_bridge.cohort import CLINICAL_FIELDS
from uc_bridge.models.ridge import Clinical
from uc_bridge.models.spec import MethodSpec

BASELINE = "tmb-clinical"
REDUCED_BASELINE = f"{BASELINE}-reduced"

_FIELDS = ("tmb", *CLINICAL_FIELDS)

METHODS = [
    MethodSpec(
        BASELINE,
        Clinical(_FIELDS),
        "Ridge regression on TMB, PD-L1, ECOG and liver metastases, with any of stage, sex and age",
        fallback=REDUCED_BASELINE,
    ),
    MethodSpec(
        REDUCED_BASELINE,
        Clinical(_FIELDS, reduced=True),
        "Ridge regression on TMB and those of the clinical fields that the cohort has",
        default=False,
    ),
]

"""Rebuild the weights of `ucb-response` from IMvigor210, and write them into the package.

Usage: ready_model.py DATA
"""

import json
import sys
from pathlib import Path

import numpy as np
from anndata import AnnData

import uc_bridge as ucb
from uc_bridge.models.integrated import PROGRAMMES
from uc_bridge.stats.submodels import subsets

SHIPPED = Path(ucb.__file__).parent / "models/ucb_response.toml"
TEMPLATE = """\
# ucb-response: `integrated` on IMvigor210 (Mariathasan et al. 2018). Written by `make bench`.
#
# A programme is the mean over its genes of (z-score in the cohort - the number under [genes]).
# tmb is log2(mutations per megabase + 1), and pdl1_ic stops at top_ic. Each input is standardised
# by `mean` and `deviation`. The log odds of response are then the intercept plus the weighted sum,
# from the row of [weights] that names the inputs which the patient has.

{facts}

# The curvature of the penalised likelihood, intercept first, from which intervals come.
information = [
{information}
]

# The intercept, then a weight for each input named.
[weights]
{weights}

{genes}
"""


def training_cohort(data: Path) -> AnnData:
    folder = data / "imvigor210"
    return ucb.io.read_cohort(
        folder / "panel_z.tsv.gz", clinical=folder / "clinical.csv", name="imvigor210"
    )


def rebuilt(data: Path) -> str:
    cohort = training_cohort(data)
    model = ucb.train(cohort, "integrated", repeats=0)
    method, inputs = model.method, model.inputs
    facts = {
        "patients": model.training["samples"],
        "responders": int(cohort.obs["responder"].sum()),
        "inputs": method.names,
        "mean": method.centre_,
        "deviation": method.spread_,
        "top_ic": method.top_ic_,
        "median": method.median_,
        "typical": [inputs.fields[name] for name in method.fields_],
        "limits": [limits[1:] for limits in inputs.field_limits],
        "tmb_median": inputs.burden_medians["tmb"],
        "far_limit": inputs.far_limit,
    }
    rows = zip(subsets(len(method.names))[1:], method.submodels_.weights[1:], strict=True)
    weights = {
        json.dumps(" + ".join(np.array(method.names)[used[1:]])): row[used]
        for used, row in sorted(rows, key=lambda pair: pair[0].sum())
    }
    centre = dict(zip(method.programmes_.genes, method.programmes_.centre, strict=True))
    genes = (
        f"[genes.{name}]\n{entries({gene: centre[gene] for gene in members})}"
        for name, members in method.programmes_.members.items()
    )
    assert list(method.programmes_.members) == list(PROGRAMMES)
    return TEMPLATE.format(
        facts=entries(facts),
        information="\n".join(f"  {text(row)}," for row in method.submodels_.information),
        weights=entries(weights),
        genes="\n\n".join(genes),
    )


def text(value: object) -> str:
    array = np.asarray(value)
    return json.dumps((array.round(5) if array.dtype.kind == "f" else array).tolist())


def entries(table: dict[str, object]) -> str:
    return "\n".join(f"{key} = {text(value)}" for key, value in table.items())


if __name__ == "__main__":
    SHIPPED.write_text(rebuilt(Path(sys.argv[1])), encoding="utf-8")
    print(f"Wrote {SHIPPED.name}.")

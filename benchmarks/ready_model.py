"""Rebuild the weights of `ucb-response` and its scale for TPM, and show how they differ.

The shipped files are frozen, so they are only compared. It also prints what that scale and the
limit on reads cost. No outcome shapes the scale.

Usage: ready_model.py DATA
"""

import difflib
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

import uc_bridge as ucb
from uc_bridge.models import integrated
from uc_bridge.models.integrated import PROGRAMMES
from uc_bridge.pp.scales import TPM, read_genes
from uc_bridge.pp.units import per_million
from uc_bridge.stats.ridge import subsets

SHIPPED = Path(ucb.__file__).parent / "models/ucb_response.toml"
TEMPLATE = """\
# ucb-response: `integrated` on IMvigor210 (Mariathasan et al. 2018). `make bench` checks it.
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
SCALE_TEMPLATE = """\
# The scale on which ucb-response reads genes with no reference. `make bench` checks it.
#
# `mean` and `deviation` are of log2(TPM + 1) in the {samples} IMvigor210 tumours with public TPM.
# A programme is the mean over its genes of (log2(TPM + 1) - mean) / divisor. Its genes share one
# divisor, which gives it the spread that it had in training. Their own deviations would give IFNG,
# which is barely detected there, the largest say.
#
# `from_default_lengths` and `from_cpm` turn TPM from default gene lengths, and counts per million,
# into TPM from a pipeline's own lengths. Each is the median ratio in TCGA-BLCA.

{genes}
"""
GENES = [gene for name in integrated.ON_TPM for gene in PROGRAMMES[name]]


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


def tcga(data: Path) -> dict[str, AnnData]:
    """One set of counts with its own gene lengths, with the default ones, and with none."""
    counts, genes = (data / f"tcga_blca/{name}.tsv.gz" for name in ("counts", "genes"))
    return {
        "own": ucb.io.read_cohort(counts, genes=genes),
        "from_default_lengths": ucb.io.read_cohort(counts),
        "from_cpm": ucb.io.read_cohort(counts, default_lengths=False),
    }


def levels(cohort: AnnData, scale: str | None = None) -> pd.DataFrame:
    return pd.DataFrame(read_genes(cohort, GENES, scale), cohort.obs_names, GENES)


def trial_levels(data: Path) -> pd.DataFrame:
    file = data / "imvigor210/panel_log2tpm.tsv.gz"
    return levels(ucb.io.read_cohort(file, unit="log2-tpm"), TPM)


def trial_scale(x: pd.DataFrame) -> pd.DataFrame:
    table = pd.DataFrame({"mean": x.mean(), "deviation": x.std()})
    trained = dict(
        zip(integrated.frozen()["inputs"], integrated.frozen()["deviation"], strict=True)
    )
    for name in integrated.ON_TPM:
        genes = PROGRAMMES[name]
        table.loc[genes, "divisor"] = x[genes].mean(axis=1).std() / trained[name]
    return table


def rebuilt_scale(trial: pd.DataFrame, cohorts: dict[str, AnnData]) -> str:
    table, own = trial_scale(trial), np.exp2(levels(cohorts["own"])) - 1
    for route in ("from_default_lengths", "from_cpm"):
        table[route] = (own / (np.exp2(levels(cohorts[route])) - 1)).median()
    genes = (f"[{gene}]\n{entries(row.to_dict())}" for gene, row in table.iterrows())
    return SCALE_TEMPLATE.format(samples=len(trial), genes="\n\n".join(genes))


def probabilities(cohort: AnnData) -> np.ndarray:
    """From the two programmes alone, and with no sample refused."""
    x = pd.DataFrame(integrated.log2_tpm(cohort), cohort.obs_names, integrated.tpm_scale().index)
    return integrated.on_tpm().score_samples(AnnData(x, uns=cohort.uns))


def print_changes(shipped: Path, text: str) -> None:
    old, new = (
        [line for line in each.splitlines() if not line.startswith("#")]
        for each in (shipped.read_text(encoding="utf-8"), text)
    )
    changes = difflib.unified_diff(old, new, shipped.name, "rebuilt", n=0, lineterm="")
    print("\n".join(changes) or f"{shipped.name} is rebuilt exactly.")


def print_costs(cohorts: dict[str, AnnData]) -> None:
    def show(what: str, found: np.ndarray, expected: np.ndarray) -> None:
        error = 100 * np.abs(found - expected)
        print(f"{what}: {error.mean():.1f} points on average, {error.max():.1f} at most")

    found = {route: probabilities(cohort) for route, cohort in cohorts.items()}
    for route in ("from_default_lengths", "from_cpm"):
        show(f"{route}, against own lengths", found[route], found["own"])
    cohort, rng = cohorts["from_cpm"], np.random.default_rng(0)
    shares = per_million(cohort.layers["counts"]) / 1e6
    for reads in (20_000, 200_000, 1_000_000, 5_000_000):
        cohort.X = np.log2(per_million(rng.poisson(reads * shares).astype(float)) + 1)
        show(f"{reads:,} reads, against all", probabilities(cohort), found["from_cpm"])


if __name__ == "__main__":
    data = Path(sys.argv[1])
    print_changes(SHIPPED, rebuilt(data))
    cohorts = tcga(data)
    scale = rebuilt_scale(trial_levels(data), cohorts)
    print_changes(SHIPPED.with_name("ucb_response_scale.toml"), scale)
    print_costs(cohorts)

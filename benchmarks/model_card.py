"""How `ucb-response` does in independent patients, beside TMB alone in the same patients.

It prints the model card's tables, and writes the figures that patients' pages show.

In Rose 2021 (GSE176307), the column of liver metastases is left out, because it may count those
found after treatment began. So are Valero's patients who may be in IMvigor210.

Usage: model_card.py DATA
"""

import json
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

import uc_bridge as ucb
from uc_bridge.cohort import outcome
from uc_bridge.models.integrated import PROGRAMMES
from uc_bridge.stats.metrics import calibration
from uc_bridge.stats.ratios import random_effects

MODEL, SCORES = "ucb-response", "probability"
SHIPPED = Path(ucb.__file__).parent / "models/ucb_response_card.toml"
GSE, VALERO, MIAO, SAMSTEIN, POOLED = (
    "Rose 2021",
    "Valero 2021",
    "Miao 2018",
    "Samstein 2019",
    "Pooled",
)
SETS = [
    ["CXCL9", "tmb", "ecog"], ["CXCL9", "tmb"], ["CXCL9", "ecog"], ["CXCL9"], ["tmb", "ecog"],
    ["tmb"], ["ecog"],
]  # fmt: skip
# The published gene sets that are closest to the programmes, of which only the means are public.
STAND_INS = {
    "interferon-gamma": "Ayers_IFNg6",
    "fibroblast-tgf-beta": "TGFb_pan",
    "proliferation": "Proliferating_G2M_sc",
}
QUICK: dict[str, Any] = {"repeats": 1, "folds": 2, "jobs": 1, "progress": False}
TEMPLATE = """\
# ucb-response in independent patients. Written by `make bench`. No weight depends on these.
#
# An AUC, or a gain over TMB alone in the same patients, is followed by its 95% limits.

# The standard deviation between cohorts of the calibration intercept, in log odds, for TMB alone.
between_hospitals = {between}

[tmb_alone]
{tmb_alone}

{tests}
"""

Row = dict[str, Any]


@dataclass
class Results:
    as_available: list[Row]
    """Each patient scored from whichever inputs they have."""
    by_inputs: list[Row]
    between_hospitals: float


def cohorts(data: Path) -> dict[str, AnnData]:
    def read(folder: str, name: str, **options: Any) -> AnnData:
        clinical, declared = data / folder / "clinical.tsv", {"tmb_per_mb": "tmb"}
        return ucb.io.read_cohort(
            clinical=clinical, mapping=declared, cancer="urothelial", name=name, **options
        )

    valero = read("valero2021", VALERO)
    return {
        GSE: read("gse176307", GSE, expression=data / "gse176307/log2tpm.tsv", unit="log2-tpm"),
        VALERO: valero[valero.obs["may_be_in_imvigor210"] == "No"].copy(),
        MIAO: read("miao2018", MIAO),
        SAMSTEIN: read("samstein2019", SAMSTEIN),
    }


def scored(cohort: AnnData, inputs: list[str], *, exactly: bool, scaled: bool = False) -> AnnData:
    """The patients who have TMB and get a probability from these inputs, which `obs` then holds."""
    genes = [gene for name in inputs for gene in PROGRAMMES.get(name, [])]
    part = cohort[:, cohort.var_names.isin(genes)].copy()
    part.obs = part.obs.filter(inputs)
    table = ucb.predict(part, MODEL, reference=part if scaled else None, top=0)
    kept = table["probability"].notna().to_numpy() & cohort.obs["tmb"].notna().to_numpy()
    if exactly:
        kept &= part.obs.notna().all(axis=1).to_numpy()
    judged = cohort[:, :0].copy()
    judged.obs = judged.obs.filter(["responder", "os_months", "os_event", "tmb", "cancer"])
    judged.obs["probability"] = table["probability"].to_numpy()
    return judged[kept].copy()


def compared(parts: list[AnnData], endpoint: str = "response") -> ucb.Comparison:
    probability = pd.concat([part.obs["probability"] for part in parts])
    about = {probability.name: {"high_means": "response"}}
    options = {"validate": parts[1:], "endpoint": endpoint, "about": about}
    return ucb.compare(parts[0], "tmb", scores=probability, **options, **QUICK)


def limits(
    rows: pd.DataFrame, columns: tuple[str, ...] = ("estimate", "low", "high")
) -> list[float]:
    (row,) = rows.to_dict("records")
    return [row[column] for column in columns]


def row(name: str, inputs: list[str], parts: list[AnnData]) -> Row:
    parts = [part[outcome(part, "response").known].copy() for part in parts]
    result, pooled = compared(parts), len(parts) > 1
    table = result.pooled if pooled else result.metrics
    auc, ours = table[table["metric"] == "roc_auc"], SCORES
    if inputs == ["tmb"]:
        gain = [0.0, 0.0, 0.0]
    elif pooled:
        gain = limits(table.query("metric == 'roc_auc_minus_tmb' and method == @ours"))
    else:
        pair = result.differences.query("metric == 'roc_auc'")
        gain = limits(pair, ("difference", "low", "high"))
        gain = gain if pair["method_a"].item() == ours else [-gain[0], -gain[2], -gain[1]]
    chance = np.concatenate([part.obs["probability"] for part in parts])
    responder = np.concatenate([outcome(part, "response").event for part in parts])
    fit, people = calibration(chance, responder), np.arange(len(chance))
    slope, intercept = fit["calibration_slope"], fit["calibration_intercept"]
    assert slope is not None
    assert intercept is not None
    return {
        "cohort": name,
        "inputs": inputs,
        "patients": len(chance),
        "responders": int(responder.sum()),
        "auc": limits(auc[auc["method"] == ours]),
        "tmb_auc": limits(auc[auc["method"] == "tmb"]),
        "gain": gain,
        "predicted": chance.mean(),
        "observed": responder.mean(),
        "slope": slope.interval(people),
        "intercept": intercept.interval(people),
        "intercept_error": intercept.standard_error(people),
    }


def rows_of(inputs: list[str], parts: dict[str, AnnData]) -> list[Row]:
    rows = [row(name, inputs, [part]) for name, part in parts.items()]
    return [*rows, row(POOLED, inputs, list(parts.values()))] if len(rows) > 1 else rows


def results(data: Path) -> Results:
    with_response = {name: each for name, each in cohorts(data).items() if name != SAMSTEIN}
    by_inputs = []
    for inputs in SETS:
        having = {
            name: scored(cohort, inputs, exactly=True)
            for name, cohort in with_response.items()
            if set(inputs) <= {*cohort.obs, *cohort.var_names}
        }
        by_inputs += rows_of(inputs, having)
    everything = {name: scored(c, SETS[0], exactly=False) for name, c in with_response.items()}
    alone = pd.DataFrame(r for r in by_inputs if r["inputs"] == ["tmb"] and r["cohort"] != POOLED)
    intercepts = np.array([each[0] for each in alone["intercept"]])
    tau2 = random_effects(intercepts, alone["intercept_error"].to_numpy() ** 2).tau2
    return Results(rows_of(SETS[0], everything), by_inputs, float(np.sqrt(tau2)))


def card_text(found: Results) -> str:
    def entries(row: Row, keys: str) -> str:
        shown = {key: row[key] for key in keys.split()}
        shown |= {
            k: np.round(v, 3).tolist() for k, v in shown.items() if k not in ("cohort", "inputs")
        }
        return "\n".join(f"{key} = {json.dumps(value)}" for key, value in shown.items())

    keys = "inputs cohort patients auc tmb_auc gain predicted observed"
    (alone,) = (r for r in found.by_inputs if r["inputs"] == ["tmb"] and r["cohort"] == POOLED)
    return TEMPLATE.format(
        between=round(found.between_hospitals, 2),
        tmb_alone=entries(alone, "patients auc"),
        tests="\n\n".join(f"[[tests]]\n{entries(row, keys)}" for row in found.by_inputs),
    )


def stand_in_rows(data: Path) -> list[Row]:
    """Every gene of a programme takes its stand-in's value, and the cohort is its own reference."""
    given = cohorts(data)[GSE]
    means = pd.read_csv(data / "gse176307/gene_set_means.tsv.gz", sep="\t", index_col=0).T
    given = given[given.obs_names.isin(means.index)]
    columns = {gene: means[own] for name, own in STAND_INS.items() for gene in PROGRAMMES[name]}
    x = pd.DataFrame(columns).loc[given.obs_names].assign(CXCL9=given.to_df()["CXCL9"])
    cohort = AnnData(x, obs=given.obs.copy(), uns=dict(given.uns))
    sets = [["interferon-gamma", "CXCL9", "tmb"], [*PROGRAMMES], [*PROGRAMMES, "tmb"]]
    sets.append([*PROGRAMMES, "tmb", "ecog"])
    return [row(GSE, s, [scored(cohort, s, exactly=False, scaled=True)]) for s in sets]


def interval(values: list[float], form: str = ".2f") -> str:
    return "{} ({} to {})".format(*(format(value, form) for value in values))


def print_table(rows: list[Row]) -> None:
    print(
        "| Inputs | Cohort | Responders | AUC | TMB alone | Gain over TMB | Predicted, observed |"
    )
    print("|---|---|---|---|---|---|---|")
    for each in rows:
        cells = (
            ", ".join(each["inputs"]),
            each["cohort"],
            f"{each['responders']} of {each['patients']}",
            interval(each["auc"]),
            f"{each['tmb_auc'][0]:.2f}",
            interval(each["gain"], "+.2f"),
            f"{each['predicted']:.0%}, {each['observed']:.0%}",
        )
        print(f"| {' | '.join(cells)} |")
    for each in rows:
        slope, intercept = interval(each["slope"]), interval(each["intercept"], "+.2f")
        print(f"{each['cohort']} {each['inputs']}: slope {slope}, intercept {intercept}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    data = Path(sys.argv[1])
    found = results(data)
    SHIPPED.write_text(card_text(found), encoding="utf-8")
    for rows in (found.as_available, found.by_inputs, stand_in_rows(data)):
        print_table(rows)
    print(f"Between hospitals: {found.between_hospitals:.2f}")
    survival = compared([scored(cohorts(data)[SAMSTEIN], ["tmb"], exactly=True)], "os").metrics
    print(survival[["method", "metric", "estimate", "low", "high", "n"]].round(2).to_string())

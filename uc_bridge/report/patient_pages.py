"""A printable page for each scored patient."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import info
from uc_bridge.errors import InputError, some
from uc_bridge.explain.explanation import MISSING, Explanation
from uc_bridge.report.page import SIMULATED, templates
from uc_bridge.runtime.output import staged
from uc_bridge.saved.model import Model

_FEATURES_SHOWN = 10
_FIELD_NAMES = {
    "tmb": "Tumour mutation burden",
    "tnb": "Neoantigen burden",
    "pdl1_ic": "PD-L1 level on immune cells",
    "pdl1_tc": "PD-L1 level on tumour cells",
    "ecog": "ECOG performance status",
    "liver_mets": "Liver metastases",
}
_ENDPOINT_NAMES = {"os": "overall", "pfs": "progression-free", "dss": "disease-specific"}


def render_pages(
    table: pd.DataFrame, model: Model, cohort: AnnData, why: Explanation | None
) -> dict[str, str]:
    """By file name, the page of each row of `predict`'s table. `cohort` is as it was given."""
    template = templates().get_template("patient.html")
    shared = {
        "model": model,
        "survival": _ENDPOINT_NAMES.get(model.endpoint),
        "rate": model.training.get("response_rate"),
        "notes": table.attrs["notes"],
        "banner": SIMULATED * info(cohort).simulated,
        "scale": why and why.scale,
    }
    fields = cohort.obs.reindex(columns=list(model.inputs.fields))
    pages = {}
    for name, row in zip(_file_names(table["sample"]), table.to_dict("records"), strict=True):
        known = {key: None if pd.isna(value) else value for key, value in row.items()}
        sample, own = row["sample"], fields.loc[row["sample"]]
        explained = why is not None and sample in why.values.index
        pages[name] = template.render(
            **shared,
            patient=known,
            pushes=_pushes(why, sample, own) if why and explained else [],
            missing=_missing(model, known),
            far=[f"{_label(f)}: {_value(f, own[f])}" for f in _listed(row["far_fields"])],
        )
    return pages


def check_pages(pages: Mapping[str, str], folder: Path, *, overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and the pages need a folder. Choose another name.")
    there = (name for name in pages if (folder / name).exists())
    other = [name for name in there if (folder / name).read_bytes() != pages[name].encode()]
    if other and not overwrite:
        raise InputError(
            f"{folder} holds other pages ({some(other, 3)}). Choose another folder, or pass "
            "--overwrite to replace them."
        )


def write_pages(pages: Mapping[str, str], folder: Path) -> None:
    for number, (name, page) in enumerate(pages.items()):
        with staged(folder / name, tidy=number == 0) as draft:
            draft.write_bytes(page.encode())


def _file_names(samples: pd.Series) -> list[str]:
    """Harmless, and distinct even where a file system ignores case."""
    names: dict[str, str] = {}
    for sample in samples:
        name = stem = re.sub(r"[^\w-]+", "_", sample)[:60].lstrip("-") or "sample"
        number = 1
        while name.lower() in names:
            number += 1
            name = f"{stem}~{number}"
        names[name.lower()] = f"{name}.html"
    return list(names.values())


def _pushes(why: Explanation, sample: str, fields: pd.Series) -> list[dict[str, Any]]:
    effects = why.values.loc[sample].drop(MISSING, errors="ignore")
    effects = effects[effects.abs() > 1e-12].sort_values(key=abs, ascending=False, kind="stable")
    shown, rest = effects.iloc[:_FEATURES_SHOWN], effects.iloc[_FEATURES_SHOWN:]
    values = why.features.loc[sample].to_dict() | fields.to_dict()
    rows = [
        {"name": _label(name), "value": _value(name, values.get(name)), "effect": effect}
        for name, effect in shown.sort_values(ascending=False, kind="stable").items()
    ]
    if len(rest):
        rows.append({"name": f"{len(rest):,} others together", "value": "", "effect": rest.sum()})
    longest = max((abs(row["effect"]) for row in rows), default=1)
    return [row | {"length": abs(row["effect"]) / longest} for row in rows]


def _missing(model: Model, patient: Mapping[str, Any]) -> list[str]:
    """A method that uses what there is names its inputs. The others fill the gaps."""
    if used := _listed(patient["inputs_used"]):
        unused = (name for name in model.method.importances().index if name not in used)
        return [f"{_label(name)}: missing, and not used" for name in unused]
    done = "" if patient["score"] is None else ", so a typical value stood in"
    found = [f"{_label(name)}: missing{done}" for name in _listed(patient["missing_fields"])]
    if (coverage := patient["coverage"]) is not None and coverage < 1:
        found.append(f"Genes: {int(100 * coverage)}% of what the model reads was measured")
    return found


def _listed(text: str) -> list[str]:
    return text.split("; ") if text else []


def _label(name: str) -> str:
    return _FIELD_NAMES.get(name, name)


def _value(name: str, value: Any) -> str:
    if pd.isna(value):
        return ""
    if name == "liver_mets":
        return "yes" if value else "no"
    return (
        value if isinstance(value, str) else f"{value:.3g}" if abs(value) < 1000 else f"{value:.0f}"
    )

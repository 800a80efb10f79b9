"""A printable page for each patient.

A page may be handed on with the patient's records. It therefore holds only that sample's ID and
values, and never a note, an option, or the name of a file, a cohort or another sample.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from uc_bridge import __version__
from uc_bridge.cohort import info
from uc_bridge.errors import InputError
from uc_bridge.models import integrated
from uc_bridge.models.integrated import Integrated
from uc_bridge.models.registry import registry
from uc_bridge.report.page import SIMULATED, templates
from uc_bridge.runtime.output import refuse_edits, staged
from uc_bridge.saved.model import Model
from uc_bridge.saved.scoring import Prediction
from uc_bridge.saved.shap import MISSING, OTHER, Explanation
from uc_bridge.saved.training import input_label
from uc_bridge.tl.mutations import NOT_ALTERED, NOT_MUTATED
from uc_bridge.tl.subtype_assignment import CLOSE_CALL, CONSENSUS_CLASSES

_FEATURES_SHOWN = 10
_SURVIVAL = {"os": "overall", "pfs": "progression-free", "dss": "disease-specific"}
_PUBLISHED_TRAINING = {
    integrated.NAME: "The model was trained on 298 patients with advanced urothelial cancer who "
    "had atezolizumab alone, in the IMvigor210 trial.",
    "logitda49": "The model was published for advanced urothelial cancer, and was trained on "
    "patients who had atezolizumab, which blocks PD-L1, in the IMvigor210 trial.",
    "risk8": "The model was published for urothelial cancer of the bladder. It was trained on "
    "patients of TCGA-BLCA, who were sampled at surgery and not chosen for PD-1 or PD-L1 blockade.",
}
_GENE_UNITS = {
    "log2-tpm": "log2(TPM + 1)",
    "log2-cpm": "log2(CPM + 1)",
    "log2-panel-cpm": "log2(panel CPM + 1)",
    "log2-fpkm": "log2(FPKM + 1)",
    "log2": "on a log2 scale",
    "zscore": "SD",
}
_DATE = re.compile(rb"<time>[\d-]+</time>")
_LONGEST_NAME = 100
_WINDOWS_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?")


@dataclass(frozen=True)
class _Input:
    """A row of the page's table."""

    name: str
    value: str = ""
    effect: float | None = None
    remark: str = ""
    """Shown in place of an effect, and of a value that is absent."""


def render_pages(
    prediction: Prediction,
    why: Explanation | None,
    response_rate: float | None,
    tumours: pd.DataFrame,
) -> dict[str, str]:
    """By file name, the page of each row of `predict`'s table."""
    model, aligned, _, table = prediction
    is_simulated = info(aligned.source).simulated
    is_ready = model.is_published and model.name == integrated.NAME
    shared = {
        "model": model,
        # Any other name may come from the user's file name, which a page must not show.
        "model_name": model.name if model.is_published or model.name in registry() else None,
        "is_ready": is_ready,
        "survival": _SURVIVAL.get(model.endpoint),
        "is_recist": model.is_published or model.training.get("response_is_recist"),
        "trained_on": _trained_on(model),
        "training_rate": model.training.get("response_rate"),
        "own_rate": response_rate,
        "cross_validated": _cross_validated(model),
        "banner": SIMULATED if is_simulated else "",
        "scale": why and why.scale,
        "date": date.today().isoformat(),
        "version": __version__,
    }
    template, inputs = templates().get_template("patient.html"), _Inputs(prediction, why)
    pages = {}
    rows = zip(file_names(table["sample"]), table.to_dict("records"), strict=True)
    for at, (name, row) in enumerate(rows):
        shown = inputs.of(at)
        pages[name] = template.render(
            **shared,
            patient={key: None if pd.isna(value) else value for key, value in row.items()},
            inputs=shown,
            inputs_used=len(inputs.used(at)),
            inputs_possible=0 if inputs.z is None else len(inputs.z.columns),
            tumour=list(_about_the_tumour(tumours.loc[row["sample"]])),
            longest=max((abs(each.effect) for each in shown if each.effect), default=1),
            tests=integrated.validation_results(inputs.used(at), on_tpm=not aligned.scaled_by)
            if is_ready
            else [],
            tmb_alone=integrated.card()["tmb_alone"],
            only_tmb=inputs.used(at) == ["tmb"],
        )
    return pages


def _about_the_tumour(facts: pd.Series) -> Iterator[tuple[str, str]]:
    if pd.notna(name := facts["class"]):
        sure = "close to a second class" if facts["separation"] < CLOSE_CALL else "a clear call"
        yield (
            "Consensus class of muscle-invasive bladder cancer",
            f"{CONSENSUS_CLASSES[name].title}, {sure} (separation {facts['separation']:.2f} on a "
            "scale from 0 to 1)",
        )
    if pd.notna(status := facts["fgfr3"]):
        words = {NOT_ALTERED: "no alteration was found", NOT_MUTATED: "no mutation was found"}
        unassessed = "copy number and fusions" if status == NOT_MUTATED else "fusions"
        yield "FGFR3", f"{words.get(status, status)}; {unassessed} were not assessed"


def _trained_on(model: Model) -> str:
    if model.is_published:
        return _PUBLISHED_TRAINING[model.name]
    training, cancers = model.training, model.specimens.get("cancer", [])
    who = f"{training['patients']} patients" if "patients" in training else None
    who = who or f"{training['samples']} samples"
    if training["simulated"]:
        return f"The model was trained on simulated data ({who}), and says nothing of real people."
    if not cancers:
        return (
            f"The model was trained on {who}, and does not record their cancer or treatment. The "
            "software is made for PD-1 or PD-L1 blockade in urothelial cancer."
        )
    return (
        f"The model was trained on {who} (cancer: {', '.join(cancers[:5])}). It does not record "
        "their treatment. The software is made for PD-1 or PD-L1 blockade."
    )


def _cross_validated(model: Model) -> Mapping[Any, Any] | None:
    rows = model.performance[model.performance["metric"].isin(["roc_auc", "c_index"])]
    return next(iter(rows.dropna(subset=["estimate", "low", "high"]).to_dict("records")), None)


class _Inputs:
    """Each patient's inputs: the value with its unit, and its effect or why it had none."""

    def __init__(self, prediction: Prediction, why: Explanation | None) -> None:
        self.model, self.aligned, self.scored, self.table = prediction
        self.why, source = why, self.aligned.source
        self.fields = source.obs.reindex(columns=list(self.model.inputs.fields))
        self.units = info(source).field_units
        self.genes = pd.DataFrame(self.aligned.x, columns=self.model.genes)
        # A reader would take any PD-L1 result for one that the model used.
        other_pdl1 = source.obs.filter(["pdl1_cps", "pdl1_tps", "pdl1_tc"])
        self.unread = other_pdl1.drop(columns=self.fields.columns, errors="ignore")
        self.z = None
        if isinstance(self.model.method, Integrated) and (view := self.scored.view):
            self.z = pd.DataFrame(view.shown, columns=view.names)

    def used(self, at: int) -> list[str]:
        """For a model that scores from whichever inputs a patient has."""
        return [] if self.z is None else self.z.iloc[at].dropna().index.tolist()

    def of(self, at: int) -> list[_Input]:
        sample, effects = self.table["sample"].iloc[at], None
        if self.why is not None and sample in self.why.values.index:
            effects = self.why.values.loc[sample].drop(MISSING, errors="ignore")
        if self.z is not None:
            rows = [self._optional(name, at, effects) for name in self.z]
        else:
            rows = self._fixed(at, effects)
        rows.sort(key=lambda row: (row.effect is None, -(row.effect or 0)))
        unread = self.unread.iloc[at].dropna()
        remark = "Present, but not usable by this model"
        return rows + [
            _Input(input_label(name), self._field(name, value), remark=remark)
            for name, value in unread.items()
        ]

    def _optional(self, name: str, at: int, effects: pd.Series | None) -> _Input:
        is_field = name in self.fields
        value = self._field(name, self.fields[name].iloc[at]) if is_field else ""
        if name in self.aligned.set_aside and self.aligned.set_aside[name][at]:
            if is_field:
                return _Input(
                    input_label(name), value, remark="Not used: not known to be per megabase"
                )
            return _Input(
                input_label(name), "measured", remark="Not used: needs reference patients"
            )
        if name not in self.used(at):
            absent = "Not recorded, so not used" if is_field else "Not measured, so not used"
            return _Input(input_label(name), value, remark="Not used" if value else absent)
        if effects is None:
            return _Input(input_label(name), value or "measured")
        return _Input(input_label(name), value or self._programme(name, at), effects[name])

    def _fixed(self, at: int, effects: pd.Series | None) -> list[_Input]:
        """Every field, and the other features that moved the score most."""
        rows, is_scored = [], pd.notna(self.table["score"].iloc[at])
        for name, value in self.fields.iloc[at].items():
            if pd.isna(value):
                stood_in = ", so a typical value stood in" if is_scored else ""
                rows.append(_Input(input_label(name), remark=f"Not recorded{stood_in}"))
            else:
                effect = None if effects is None else effects.get(name)
                rows.append(_Input(input_label(name), self._field(name, value), effect))
        if effects is None:
            return rows
        others = effects.drop([*self.fields, OTHER], errors="ignore")
        others = others[others.abs() > 1e-12].sort_values(key=abs, ascending=False, kind="stable")
        room = max(_FEATURES_SHOWN - len(rows), 3)
        for name, effect in others.iloc[:room].items():
            rows.append(_Input(input_label(name), self._feature(name, at), effect))
        if rest := others.iloc[room:].sum() + effects.get(OTHER, 0):
            rows.append(_Input("All others together", effect=rest))
        return rows

    def _field(self, name: str, value: Any) -> str:
        if pd.isna(value):
            return ""
        if isinstance(value, str):
            return value[:30]
        if name == "liver_mets" and value in (0, 1):
            return "yes" if value else "no"
        number = _number(value)
        if name in ("tmb", "tnb"):
            things = "mutations" if name == "tmb" else "neoantigens"
            units = {"per-mb": f"{things} per Mb", "count": things}
            return f"{number} {units.get(self.units.get(name, ''), '(no unit stated)')}"
        forms = {"pdl1_ic": "IC{}", "pdl1_tc": "TC{}", "age": "{} years"}
        return forms.get(name, "{}").format(number)

    def _programme(self, name: str, at: int) -> str:
        assert self.z is not None
        deviations = f"{self.z[name].iloc[at]:+.1f} SD"
        if self.model.is_published and name in self.genes and not self.aligned.scaled_by:
            return f"{_number(np.exp2(self.genes[name].iloc[at]) - 1)} TPM ({deviations})"
        return deviations

    def _feature(self, name: str, at: int) -> str:
        inputs = self.model.inputs
        if name not in self.genes:
            assert self.why is not None
            value = self.why.features.loc[self.table["sample"].iloc[at], name]
            return f"{_number(value)} on the model's scale"
        value, column = self.genes[name].iloc[at], self.genes.columns.get_loc(name)
        if self.aligned.scaled_by and inputs.spread[column] > 0:
            return f"{(value - inputs.centre[column]) / inputs.spread[column]:+.1f} SD"
        scale = inputs.scale if self.aligned.in_unit else info(self.aligned.source).scale
        return f"{_number(value)} {_GENE_UNITS[scale]}"


def _number(value: float) -> str:
    return f"{value:.3g}" if 0.01 <= abs(value) < 1000 else f"{value:.0f}"


def file_names(samples: Iterable[str]) -> list[str]:
    """A distinct file name for each sample: its ID, with %XX for unsafe characters.

    A digest tells apart IDs that are cut short, or that differ only in case.
    """
    stems = {sample: re.sub(r"^[.\- ]|[^\w.\- +]", _escaped, sample) for sample in samples}
    alike = Counter(stem.casefold() for stem in stems.values())
    names = []
    for sample, stem in stems.items():
        short = stem.encode()[:_LONGEST_NAME].decode(errors="ignore")
        digest = hashlib.sha256(sample.encode()).hexdigest()[:8]
        is_plain = stem and short == stem and not _WINDOWS_DEVICE.fullmatch(stem)
        is_alone = alike[stem.casefold()] == 1
        names.append(f"{stem}.html" if is_plain and is_alone else f"{digest}~{short}.html")
    return names


def _escaped(match: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in match[0].encode())


def check_pages(pages: Mapping[str, str], folder: Path, *, overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and the pages need a folder. Choose another name.")
    there = [] if overwrite else [folder / name for name in pages if (folder / name).exists()]
    refuse_edits([path for path in there if not _is_same(path, pages[path.name])])


def _is_same(path: Path, page: str) -> bool:
    """Whether the file is this page apart from its date, so that replacing it loses no edit."""
    if path.is_dir():
        return False
    return _DATE.sub(b"", path.read_bytes()) == _DATE.sub(b"", page.encode())


def write_pages(pages: Mapping[str, str], folder: Path) -> None:
    for number, (name, page) in enumerate(pages.items()):
        with staged(folder / name, tidy=number == 0) as draft:
            draft.write_bytes(page.encode())

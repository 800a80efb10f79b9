"""Any other paper, from a file that a reader writes. That file is data, and never code."""

import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from sklearn.base import clone

import uc_bridge as ucb
from uc_bridge.errors import InputError, option, some
from uc_bridge.genes.signatures import Signature
from uc_bridge.io.signatures import own_signatures
from uc_bridge.models.registry import MethodSpec, get
from uc_bridge.models.signatures import SignatureMethod
from uc_bridge.models.supplied import SavedModel
from uc_bridge.papers.catalogue import Analysis, Claim, Paper, Role
from uc_bridge.papers.recipe import (
    BaseRecipe,
    HeldOut,
    Interval,
    Sheet,
    majority_accuracy,
    proportion,
    remarks,
    responses,
    shared_samples,
)
from uc_bridge.pp.origins import from_origin
from uc_bridge.saved.scoring import predicted

Genes = Annotated[list[str], Field(min_length=1)]
RoleName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_-]*$")]
_FORMS = [{"weights"}, {"genes"}, {"up"}, {"down"}, {"up", "down"}]
_PLAIN_MESSAGES = {
    "extra_forbidden": "no such key; check its spelling, and which [table] it stands under",
    "missing": "this key is required",
    "string_pattern_mismatch": "a role's name is lower-case letters, digits, - and _",
    "model_type": "this must be a table of keys",
    "list_type": 'give a list, as ["A", "B"]; each claim starts with [[claims]]',
}
_SYNTAX = (
    "Put text in straight quotes, write numbers as 0.68 or -0.8, and keep { } on one line, or list "
    "the weights under [signature.weights]."
)


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class RoleEntry(_StrictModel):
    what: str
    patients: int = Field(0, gt=0)
    source: str = ""
    controlled: bool = False


class SignatureEntry(_StrictModel):
    weights: dict[str, float] | None = None
    genes: Genes | None = None
    up: Genes | None = None
    down: Genes | None = None
    # No default: a risk score read as a response score would give 1 - AUC.
    high_means: Literal["response", "resistance", "risk"]
    unit: str | None = None
    cut_off: float | None = None

    def forms(self) -> dict[str, Any]:
        return self.model_dump(include=set().union(*_FORMS), exclude_none=True)

    def build(self) -> Signature:
        meaning = "response" if self.high_means == "response" else "resistance"
        about = {"signature": {"high_means": meaning, "unit": self.unit}}
        return own_signatures(self.forms(), "signature", about)[0]


class ClaimEntry(_StrictModel):
    role: str
    metric: Literal["auc", "accuracy", "hazard_ratio", "c_index"]
    value: float = Field(gt=0)
    endpoint: Literal["response", "os", "pfs", "dss"] | None = None
    cross_validated: bool = False
    headline: bool = False
    what: str = ""
    place: str = ""

    @property
    def is_of_survival(self) -> bool:
        return self.metric in ("hazard_ratio", "c_index")

    @property
    def outcome(self) -> str:
        return self.endpoint or ("os" if self.is_of_survival else "response")


class PaperFile(_StrictModel):
    title: str
    reference: str = ""
    trained_on: str | None = None
    method: str | None = None
    signature: SignatureEntry | None = None
    roles: dict[RoleName, RoleEntry] = Field(min_length=1)
    claims: list[ClaimEntry] = Field(min_length=1)


def read_file(path: Path) -> PaperFile:
    try:
        found = PaperFile.model_validate(tomllib.loads(text := path.read_text("utf-8-sig")))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check its name.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not in UTF-8. Save it again with that encoding.") from error
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1 if place else -1].strip()
        raise InputError(f"{path} is not TOML: {error}, in `{line}`. {_SYNTAX}") from error
    except ValidationError as error:
        mistakes = [
            (_key(e["loc"]), _PLAIN_MESSAGES.get(e["type"], e["msg"])) for e in error.errors()
        ]
    else:
        if not (mistakes := [*_predictor_mistakes(found), *_claim_mistakes(found)]):
            return found
    lines = (f"  {key}: {why.rstrip('.')}." for key, why in mistakes)
    raise InputError("\n".join([f"Correct these keys of {path}:", *lines]))


def _key(place: tuple[int | str, ...]) -> str:
    """As in `claims[2].value`, counting from 1."""
    parts = (f"[{p + 1}]" if isinstance(p, int) else f".{p}" for p in place if p != "[key]")
    return "".join(parts).removeprefix(".")


def _predictor_mistakes(paper: PaperFile) -> Iterator[tuple[str, str]]:
    if paper.trained_on not in (None, *paper.roles):
        yield "trained_on", f"'{paper.trained_on}' is not among the roles, {some(paper.roles)}"
    if (paper.method is None) == (paper.signature is None):
        yield "method", "give either this key or a [signature] table"
    if paper.method is not None:
        try:
            learns = get(paper.method).estimator.learns
        except InputError as error:
            yield "method", str(error)
        else:
            if learns == "outcomes" and paper.trained_on is None:
                yield "trained_on", f"name the role on which '{paper.method}' is fitted"
    if (signature := paper.signature) is None:
        return
    if set(signature.forms()) not in _FORMS:
        yield "signature", "give one of weights, genes, or up and down"
        return
    for key, built in (
        ("signature", signature.model_copy(update={"unit": None})),
        ("signature.unit", signature),
    ):
        try:
            built.build()
        except InputError as error:
            yield key, str(error)
            break
    has_intercept = any("intercept" in gene.lower() for gene in signature.weights or ())
    if has_intercept and signature.cut_off is not None:
        yield "signature.weights", "take the intercept out, and subtract it from cut_off"


def _claim_mistakes(paper: PaperFile) -> Iterator[tuple[str, str]]:
    for number, claim in enumerate(paper.claims, start=1):
        key = f"claims[{number}]"
        if claim.role not in paper.roles:
            yield f"{key}.role", f"'{claim.role}' is not among the roles, {some(paper.roles)}"
        if claim.metric != "hazard_ratio" and claim.value > 1:
            yield f"{key}.value", "give a share from 0 to 1, such as 0.75 for 75%"
        if claim.is_of_survival == (claim.outcome == "response"):
            wanted = "os, pfs or dss" if claim.is_of_survival else "response"
            yield f"{key}.endpoint", f"{claim.metric} is for {wanted}"
        if claim.cross_validated and (paper.method is None or claim.role != paper.trained_on):
            yield f"{key}.cross_validated", "only a method is, in the role that trained_on names"


# Each metric's name, and its kind of tolerance.
_METRICS = {
    "auc": ("ROC-AUC", "auc"),
    "accuracy": ("Accuracy", "accuracy"),
    "hazard_ratio": ("Hazard ratio, high against low score", "hazard"),
    "c_index": ("C-index", "auc"),
}
_IN_WORDS = {
    "auc": "predicts response with a ROC-AUC of {value:g}",
    "accuracy": "calls response correctly for {value:.0%} of the patients",
    "hazard_ratio": "has a hazard ratio of {value:g} for {outcome}, high against low",
    "c_index": "predicts {outcome} with a C-index of {value:g}",
}
_Value: TypeAlias = Interval | pd.Series
_MOST_HEADLINES = 6
_NAME = "model"
_TRAINED_HERE = "no leak-free value, as these patients shaped the score"


def read_paper(path: Path) -> tuple[Paper, list[Analysis], Callable[..., BaseRecipe]]:
    file = read_file(path)
    roles = {
        name: Role(role.what, source=role.source, controlled=role.controlled)
        for name, role in file.roles.items()
    }
    marked = any(entry.headline for entry in file.claims)
    claims: dict[str, list[Claim]] = {}
    for number, entry in enumerate(file.claims):
        name, kind = _METRICS[entry.metric]
        if entry.is_of_survival:
            name += f", {entry.outcome.upper()}"
        if entry.cross_validated:
            name += ", cross-validated"
        needed = [file.trained_on] if file.method and file.trained_on else []
        claim = Claim(
            id=str(number),
            what=entry.what or name,
            value=entry.value,
            kind=kind,
            cohort=roles[entry.role].what,
            place=entry.place,
            roles=list(dict.fromkeys([*needed, entry.role])),
            inputs=_inputs(file.method),
        )
        if entry.headline if marked else number < _MOST_HEADLINES:
            claim = replace(claim, statement=_statement(entry, claim))
        claims.setdefault(entry.role, []).append(claim)
    steps = [Analysis(role, roles[role].what, "", own) for role, own in claims.items()]
    return Paper(path.name, file.title, file.reference, roles), steps, partial(Recipe, file=file)


def _statement(entry: ClaimEntry, claim: Claim) -> str:
    """The claim as a sentence, unless the file has its own words for it."""
    if entry.what:
        return claim.label
    measure = _IN_WORDS[entry.metric].format(value=entry.value, outcome=entry.outcome.upper())
    how = " in cross-validation" if entry.cross_validated else ""
    place = f" ({entry.place})" if entry.place else ""
    return f"In {claim.cohort}, the score {measure}{how}{place}."


def _inputs(method: str | None) -> Literal["genome", "genes", "clinical"]:
    if method is None or isinstance((spec := get(method)).estimator, SavedModel):
        return "genes"
    if spec.needs.all_genes:
        return "genome"
    return "genes" if spec.needs.uses_expression else "clinical"


@dataclass(frozen=True)
class _Scores:
    """A signature's or a method's scores, for the samples that have one and the outcome."""

    cohort: AnnData
    score: pd.Series
    """Higher means response or, for survival, risk."""
    high: pd.Series
    """Whether the score, as the paper prints it, is above the cut-off."""
    responds: pd.Series
    notes: Sequence[str] = ()

    def without(self, samples: pd.Index) -> "_Scores":
        return replace(self, score=self.score.drop(samples, errors="ignore"))


@dataclass(kw_only=True)
class Recipe(BaseRecipe):
    file: PaperFile
    judged: dict[str, set[int]] = field(default_factory=dict)
    """For each role, the numbers of patients on whom its claims were judged."""

    def run(self, step: Analysis, sheet: Sheet) -> None:
        for claim in step.claims:
            with sheet.attempt(claim.id):
                self._judge(sheet, claim.id, self.file.claims[int(claim.id)])

    def departures(self, claim: Claim) -> Iterator[str]:
        yield from super().departures(claim)
        for role in claim.roles:
            cohort, stated = self.cohort(role), self.file.roles[role].patients
            everyone = ucb.cohort.patients(cohort)
            # A paper may count all its patients, those with an outcome, or those that it scored.
            endpoints = {entry.outcome for entry in self.file.claims}
            counts = {len(set(everyone)), *self.judged.get(role, ())}
            counts |= {len(set(everyone[ucb.cohort.outcome(cohort, e).known])) for e in endpoints}
            if ucb.cohort.info(cohort).simulated:
                yield f"{role} is simulated"
            elif stated and stated not in counts:
                yield f"{role} has {len(set(everyone))} patients, and the paper {stated}"

    def _judge(self, sheet: Sheet, id: str, entry: ClaimEntry) -> None:
        spec = get(self.file.method) if self.file.method else None
        if spec and entry.outcome not in spec.endpoints:
            raise ucb.InputError(f"'{spec.name}' does not predict {entry.outcome}")
        leak_free: _Value | None
        if spec and _needs_training(spec, entry):
            value, leak_free, notes = self._refitted(spec, entry, sheet, id)
        else:
            scores = self._scores(spec, entry)
            value = self._measure(scores, entry, sheet, id)
            leak_free, leak_note = value, ""
            if spec is None:
                leak_free, leak_note = self._without_training(scores, entry, value)
            notes = remarks(self._count_judged(entry, scores.score), scores.notes, leak_note)
        if spec and any(from_origin(self.cohort(entry.role), spec.derived_from)):
            leak_free, notes = None, [*notes, _TRAINED_HERE]
        absent = self._absent_genes(entry)
        sheet.claim(id, value, leak_free=leak_free, approximate=absent, note=notes)

    def _absent_genes(self, entry: ClaimEntry) -> str:
        if self.file.signature is None:
            return ""
        listed = [gene for part in self.file.signature.build().lists for gene in part.genes]
        measured = ucb.genes.match_genes(listed, self.cohort(entry.role).var_names)
        absent = sorted(set(listed) - set(measured))
        return f"the signature's {some(absent)} is not measured" if absent else ""

    def _refitted(
        self, spec: MethodSpec, entry: ClaimEntry, sheet: Sheet, id: str
    ) -> tuple[_Value, _Value, list[str]]:
        """The value as published, the held-out value, and a note."""
        cohort, external = self.cohort(entry.role), self.file.trained_on not in (None, entry.role)
        training = self.cohort(self.file.trained_on) if self.file.trained_on else cohort
        if reason := spec.needs.lacking(training) or spec.needs.lacking(cohort):
            raise ucb.InputError(f"'{spec.name}' {reason}")
        repeats = self.amount("Repeats of cross-validation", full=5, quick=1)
        # With another cohort only the external rows are read, so cross-validation is minimal.
        plan = {"validate": cohort, "repeats": 1, "folds": 2} if external else {"repeats": repeats}
        result = self._compare(training, spec.name, entry, **plan)
        held_out = HeldOut(result, external, entry.outcome)
        leak_free = held_out.measure(spec.name, entry.metric)
        rows = held_out.rows(held_out.result.metrics)
        notes = rows.loc[rows["status"] == "ok", "note"].dropna()
        score = held_out.predictions().set_index("sample")["score"]
        note = remarks(self._count_judged(entry, score), *notes)
        if not (external or entry.cross_validated):
            return self._measure(self._scores(spec, entry), entry, sheet, id), leak_free, note
        if entry.metric == "accuracy":
            auc = held_out.measure(spec.name, "auc")["estimate"]
            sheet.baseline_and_auc[id] = majority_accuracy(held_out.predictions()["outcome"]), auc
        return leak_free, leak_free, note

    def _scores(self, spec: MethodSpec | None, entry: ClaimEntry) -> _Scores:
        """Scores from the method, or else the signature, fitted on the claim's own cohort."""
        cohort, known = self.cohort(entry.role), self._has_outcome(entry)
        signature = self.file.signature
        if spec and isinstance(spec.estimator, SavedModel):
            table = predicted(cohort, spec.estimator.model).table
            sign = -1 if entry.is_of_survival else 1
            values, threshold = sign * table["score"].to_numpy(), table["threshold"][0]
        else:
            method = self._estimator(spec, entry)
            training = cohort[known].copy() if spec and _needs_training(spec, entry) else cohort
            if reason := method.needs().lacking(training):
                raise ucb.InputError(reason)
            method.fit(training)
            # For survival, a marker such as TMB is turned into a risk. The claim is of the marker.
            sign = getattr(method, "sign_", 1)
            values, threshold = method.score_samples(cohort), method.threshold_
        score = pd.Series(values, cohort.obs_names)[known].dropna()
        printed = score * sign
        cut_off = signature.cut_off if signature else None
        high = printed > (printed.median() if cut_off is None else cut_off)
        if signature is None:
            return _Scores(cohort, score, high, responds=score > threshold)
        notes = [*method.notes_]
        if cut_off is None and entry.metric in ("accuracy", "hazard_ratio"):
            notes.append("cut at the median, as the file gives no cut_off")
        return _Scores(cohort, score, high, high == (signature.high_means == "response"), notes)

    def _estimator(self, spec: MethodSpec | None, entry: ClaimEntry) -> Any:
        if spec is None:
            assert self.file.signature is not None
            return SignatureMethod(self.file.signature.build(), endpoint=entry.outcome)
        method = clone(spec.estimator)
        method.endpoint, method.seed = entry.outcome, self.seed
        return method

    def _without_training(
        self, scores: _Scores, entry: ClaimEntry, value: _Value
    ) -> tuple[_Value | None, str]:
        """A signature's value without the patients that it was made on, and a note."""
        training = self.file.trained_on
        if training == entry.role:
            return None, _TRAINED_HERE
        if training is None:
            note = "leak-free only if the signature was made on other patients: see trained_on"
            return value, note
        if training not in self.cohorts:
            sought = f"were not sought ({option('cohorts', {training: 'FILE'})})"
            return value, f"patients shared with the training cohort {sought}"
        seen = shared_samples(scores.cohort, self.cohort(training))
        if seen.empty:
            return value, ""
        try:
            note = f"the leak-free value leaves out {len(seen)} samples of training patients"
            return self._measure(scores.without(seen), entry), note
        except ucb.InputError:
            return None, f"no leak-free value: {len(seen)} samples were trained on"

    def _count_judged(self, entry: ClaimEntry, score: pd.Series) -> str:
        """Record how many patients a claim was judged on, and word it as a remark."""
        cohort = self.cohort(entry.role)
        count = ucb.cohort.count_patients(cohort, cohort.obs_names.isin(score.index))
        self.judged.setdefault(entry.role, set()).add(count)
        return f"on {count} patients"

    def _has_outcome(self, entry: ClaimEntry) -> NDArray[np.bool_]:
        known = ucb.cohort.outcome(self.cohort(entry.role), entry.outcome).known
        if not known.any():
            raise ucb.InputError(f"needs the outcome '{entry.outcome}' in {entry.role}")
        return known

    def _compare(
        self, cohort: AnnData, methods: Any, entry: ClaimEntry, **options: Any
    ) -> ucb.Comparison:
        shared: dict[str, Any] = {
            "endpoint": entry.outcome,
            "seed": self.seed,
            "jobs": self.jobs,
            "progress": False,
        }
        return ucb.compare(cohort, methods, **shared | options)

    def _measure(
        self, scores: _Scores, entry: ClaimEntry, sheet: Sheet | None = None, id: str = ""
    ) -> _Value:
        """The claimed metric of fixed scores. A `sheet` also gets its figure or baseline."""
        samples = scores.score.index
        if samples.empty:
            raise ucb.InputError("no patient has a score")
        cohort = scores.cohort[samples].copy()
        calls = {"hazard_ratio": scores.high, "accuracy": scores.responds}.get(entry.metric)
        needs_both = entry.metric == "hazard_ratio" or self.file.signature
        if needs_both and calls is not None and calls[samples].nunique() < 2:
            raise ucb.InputError("needs patients on both sides of the cut-off; check its unit")
        if entry.metric == "hazard_ratio":
            groups = pd.Categorical.from_codes(scores.high[samples].astype(int), ["low", "high"])
            by = pd.Series(groups, samples, name="score")
            found = ucb.tl.kaplan_meier(cohort, by, endpoint=entry.outcome)
            if sheet:
                ax = sheet.figure(
                    f"{entry.outcome.upper()} in {entry.role}", "By score."
                ).subplots()
                ucb.pl.kaplan_meier(**found.samples, ax=ax)
            ratio, low, high = found.table.iloc[1][["hazard_ratio", "low", "high"]]
            return ratio, low, high
        result = self._compare(cohort, [], entry, scores=scores.score.to_frame(_NAME), repeats=1)
        held_out = HeldOut(result, endpoint=entry.outcome)
        ranked = held_out.measure(_NAME, "c_index" if entry.is_of_survival else "auc")
        if entry.metric != "accuracy":
            if sheet and entry.metric == "auc" and pd.notna(ranked["estimate"]):
                ax = sheet.figure(f"ROC in {entry.role}", "As published.").subplots()
                ucb.pl.roc(held_out.predictions(), ax=ax)
            return ranked
        if sheet:
            sheet.baseline_and_auc[id] = majority_accuracy(responses(cohort)), ranked["estimate"]
        return proportion(scores.responds[samples] == responses(cohort))


def _needs_training(spec: MethodSpec, entry: ClaimEntry) -> bool:
    """A fixed score needs training patients only for an accuracy's cut-off, unless it has one."""
    needs_cut_off = entry.metric == "accuracy" and not isinstance(spec.estimator, SavedModel)
    return spec.learns == "outcomes" or needs_cut_off

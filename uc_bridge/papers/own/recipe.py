"""The claims of a reader's file: an analysis for each role, all run by one recipe."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData
from sklearn.base import clone

import uc_bridge as ucb
from uc_bridge.models.origins import is_origin
from uc_bridge.models.registry import get
from uc_bridge.models.signature import SignatureMethod
from uc_bridge.papers.catalogue import Paper, Role
from uc_bridge.papers.claims import Analysis, Claim
from uc_bridge.papers.measures import HeldOut, baseline, responses, share
from uc_bridge.papers.own.file import ClaimEntry, PaperFile, read_file
from uc_bridge.papers.recipe import BaseRecipe, Interval, Sheet, joined

# Each metric's name, and its kind of tolerance.
_METRICS = {
    "auc": ("ROC-AUC", "auc"),
    "accuracy": ("Accuracy", "accuracy"),
    "hazard_ratio": ("Hazard ratio, high against low score", "hazard"),
    "c_index": ("C-index", "auc"),
}
_MOST_HEADLINES = 6
_NAME = "model"
_SEEN = "no leak-free value, as these patients shaped the score"


def read_paper(path: Path) -> tuple[Paper, list[Analysis], Callable[..., BaseRecipe]]:
    file = read_file(path)
    roles = {name: Role(role.what, source=role.source) for name, role in file.roles.items()}
    marked = any(entry.headline for entry in file.claims)
    claims: dict[str, list[Claim]] = {}
    for number, entry in enumerate(file.claims):
        name, kind = _METRICS[entry.metric]
        name += f", {entry.outcome.upper()}" * entry.is_of_survival
        needed = [file.trained_on] if file.method and file.trained_on else []
        claim = Claim(
            id=str(number),
            what=entry.what or name + ", cross-validated" * entry.cross_validated,
            value=entry.value,
            kind=kind,
            cohort=roles[entry.role].what,
            place=entry.place,
            roles=list(dict.fromkeys([*needed, entry.role])),
            inputs="genome" if file.method and get(file.method).needs.all_genes else "genes",
            headline=entry.headline if marked else number < _MOST_HEADLINES,
        )
        claims.setdefault(entry.role, []).append(claim)
    steps = [Analysis(role, roles[role].what, "", own) for role, own in claims.items()]
    return Paper(path.name, file.title, file.reference, roles), steps, partial(Recipe, file=file)


@dataclass(frozen=True)
class _Scored:
    cohort: AnnData
    score: pd.Series
    """Higher means response or, for survival, risk."""
    high: pd.Series
    """Whether the score, as the paper prints it, is above the cut-off."""
    responds: pd.Series

    def without(self, samples: pd.Series) -> "_Scored":
        return replace(self, score=self.score.drop(samples, errors="ignore"))


@dataclass(kw_only=True)
class Recipe(BaseRecipe):
    file: PaperFile

    def run(self, step: Analysis, sheet: Sheet) -> None:
        judge = self._method if self.file.method else self._signature
        for claim in step.claims:
            with sheet.attempt(claim.id):
                judge(sheet, claim.id, self.file.claims[int(claim.id)])

    def departures(self, claim: Claim) -> Iterator[str]:
        yield from super().departures(claim)
        endpoint = self.file.claims[int(claim.id)].outcome
        for role in claim.roles:
            cohort, stated = self.cohort(role), self.file.roles[role].patients
            known = ucb.cohort.outcome(cohort, endpoint).known
            found = len(set(ucb.cohort.patients(cohort)[known]))
            if ucb.cohort.info(cohort).simulated:
                yield f"{role} is simulated"
            elif stated and found != stated:
                yield f"{role} has {found} patients with this outcome, and the paper {stated}"

    def _signature(self, sheet: Sheet, id: str, entry: ClaimEntry) -> None:
        assert self.file.signature is not None
        signature, cut = self.file.signature.build(), self.file.signature.cut_off
        cohort, training = self._known(entry), self.file.trained_on
        method = _fitted(SignatureMethod(signature, endpoint=entry.outcome), cohort)
        score = pd.Series(method.score_samples(cohort), cohort.obs_names).dropna()
        printed = score * method.sign_
        high = printed > (printed.median() if cut is None else cut)
        scored = _Scored(cohort, score, high, high == (signature.high_means == "response"))
        value = self._measure(scored, entry, sheet, id)
        clean, note = value, ""
        if entry.role == training:
            clean, note = None, _SEEN
        elif training is None:
            note = "leak-free only if the signature was made on other patients: see trained_on"
        elif training not in self.cohorts:
            note = (
                f"patients shared with the training cohort were not sought (--cohort {training}=)"
            )
        else:
            found = ucb.overlap(self.cohort(training), cohort)
            if len(seen := pd.concat([found.pairs, found.possible])["sample_b"].drop_duplicates()):
                note = f"the leak-free value leaves out {len(seen)} samples of training patients"
                try:
                    clean = self._measure(scored.without(seen), entry)
                except ucb.InputError:
                    clean, note = None, f"no leak-free value: {len(seen)} samples were trained on"
        if cut is None and entry.metric in ("accuracy", "hazard_ratio"):
            note = joined("cut at the median, as the file gives no cut_off", note)
        listed = [gene for part in signature.lists for gene in part.genes]
        measured = len(ucb.genes.match_genes(listed, cohort.var_names))
        unlike = f"{measured} of the {len(listed)} genes are measured" * (measured < len(listed))
        sheet.claim(
            id, value, leak_free=clean, approximate=unlike, note=joined(*method.notes_, note)
        )

    def _method(self, sheet: Sheet, id: str, entry: ClaimEntry) -> None:
        assert self.file.method is not None
        spec, cohort = get(self.file.method), self._known(entry)
        if entry.outcome not in spec.endpoints:
            raise ucb.InputError(f"'{spec.name}' does not predict {entry.outcome}")
        external = self.file.trained_on not in (None, entry.role)
        training = self.cohort(self.file.trained_on) if self.file.trained_on else cohort
        if reason := spec.needs.lacking(training) or spec.needs.lacking(cohort):
            raise ucb.InputError(f"'{spec.name}' {reason}")
        repeats = self.amount("Repeats of cross-validation", full=5, quick=1)
        # For another cohort only its rows are read, so the cross-validation is the least there is.
        plan = {"validate": cohort, "repeats": 1, "folds": 2} if external else {"repeats": repeats}
        held_out = HeldOut(
            self._compare(training, spec.name, entry, **plan), external, entry.outcome
        )
        value = clean = held_out.measure(spec.name, entry.metric)
        note = joined(*held_out.rows(held_out.result.metrics)["note"].dropna())
        if external or entry.cross_validated:
            if entry.metric == "accuracy":
                auc = held_out.measure(spec.name, "auc")["estimate"]
                sheet.beside[id] = baseline(held_out.predictions()["outcome"]), auc
        else:
            method = clone(spec.estimator)
            method.endpoint, method.seed = entry.outcome, self.seed
            score = pd.Series(_fitted(method, cohort).score_samples(cohort), cohort.obs_names)
            high = score > (method.median_ if entry.is_of_survival else method.threshold_)
            value = self._measure(_Scored(cohort, score.dropna(), high, high), entry, sheet, id)
        if is_origin(cohort, spec.derived_from):
            sheet.claim(id, value, note=joined(note, _SEEN))
        else:
            sheet.claim(id, value, leak_free=clean, note=note)

    def _known(self, entry: ClaimEntry) -> AnnData:
        cohort = self.cohort(entry.role)
        known = ucb.cohort.outcome(cohort, entry.outcome).known
        if not known.any():
            raise ucb.InputError(f"needs the outcome '{entry.outcome}' in {entry.role}")
        return cohort[known].copy()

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
        self, scored: _Scored, entry: ClaimEntry, sheet: Sheet | None = None, id: str = ""
    ) -> Interval | pd.Series:
        """The claimed metric of fixed scores. A `sheet` also gets what belongs beside it."""
        samples = scored.score.index
        if samples.empty:
            raise ucb.InputError("no patient has a score")
        cohort = scored.cohort[samples].copy()
        if entry.metric == "hazard_ratio":
            groups = pd.Categorical.from_codes(scored.high[samples].astype(int), ["low", "high"])
            if groups.value_counts().min() == 0:
                raise ucb.InputError("needs patients on both sides of the cut-off; check its unit")
            by = pd.Series(groups, samples, name="score")
            found = ucb.tl.kaplan_meier(cohort, by, endpoint=entry.outcome)
            if sheet:
                ax = sheet.figure(
                    f"{entry.outcome.upper()} in {entry.role}", "By score."
                ).subplots()
                ucb.pl.kaplan_meier(**found.samples, ax=ax)
            ratio, low, high = found.table.iloc[1][["hazard_ratio", "low", "high"]]
            return ratio, low, high
        result = self._compare(cohort, [], entry, scores=scored.score.to_frame(_NAME), repeats=1)
        held_out = HeldOut(result, endpoint=entry.outcome)
        ranked = held_out.measure(_NAME, "c_index" if entry.is_of_survival else "auc")
        if entry.metric != "accuracy":
            if sheet and entry.metric == "auc" and pd.notna(ranked["estimate"]):
                ax = sheet.figure(f"ROC in {entry.role}", "As published.").subplots()
                ucb.pl.roc(held_out.predictions(), ax=ax)
            return ranked
        if sheet:
            sheet.beside[id] = baseline(responses(cohort)), ranked["estimate"]
        return share(scored.responds[samples] == responses(cohort))


def _fitted(method: Any, cohort: AnnData) -> Any:
    if reason := method.needs().lacking(cohort):
        raise ucb.InputError(reason)
    return method.fit(cohort)

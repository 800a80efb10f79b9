"""Figures 4 and 5: EaSIeR's predictions, and its features added to the best models."""

from functools import cached_property

import pandas as pd
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.tree import DecisionTreeRegressor

import uc_bridge as ucb
from uc_bridge.papers.omc.drawing import chance_levels, draw_runs
from uc_bridge.papers.omc.merging import BEST, Merging
from uc_bridge.papers.omc.study import LEARNERS, ROLES, measures, responded
from uc_bridge.papers.recipe import Sheet, joined
from uc_bridge.pp.scales import TPM, has_scale

_VIEWS = ("cell_fractions", "pathways", "tfs", "lr_pairs", "cc_pairs")
_NINE = (
    "cyt", "roh-is", "chemokines", "davoli-is", "ifny", "ayers-expis", "tcell-inflamed", "rir",
    "tls",
)  # fmt: skip
_ALL = ("descriptors", "scores", "final")
_VARIANTS = {
    "kept": ("kept features", ()),
    "scores": ("+ immune scores", ("scores",)),
    "final": ("+ EaSIeR score", ("final",)),
    "descriptors": ("+ descriptors", ("descriptors",)),
    "all": ("+ all three", _ALL),
    "blocks": ("all three alone", _ALL),
}
_UNCLAIMED = ("lgbm_final", "lgbm_descriptors", "lgbm_all")


class Microenvironment(Merging):
    def easier(self, sheet: Sheet) -> None:
        found, truth = self._easier, responded(self.stacked)
        for part in (*_VIEWS, "predictions"):
            sheet.claim(part, found[part].shape[1])
        sheet.claim("descriptors", self._block("descriptors").shape[1])
        sheet.claim("added", sum(self._block(name).shape[1] for name in _ALL))
        theirs = pd.DataFrame(
            {"Model": name} | measures(truth, score) for name, score in found["predictions"].items()
        )
        ours = pd.DataFrame(self.best_runs().values())
        unlike = joined(*(self.unlike(*model) for model in BEST.items()))
        sheet.claim("beaten", (theirs["MCC"] < ours["MCC"].min()).sum(), approximate=unlike)
        caption = "The best run of each OMC model, then EaSIeR's predictions."
        runs = pd.concat([ours, theirs])
        draw_runs(sheet, "Figure 4, against EaSIeR", caption, runs, chance_levels(truth))

    def added_scores(self, sheet: Sheet) -> None:
        self.cohort("imvigor210"), self.cohort("snyder")
        shown = []
        for variant in _VARIANTS:
            ids = [id for learner in BEST if (id := f"{learner}_{variant}") not in _UNCLAIMED]
            with sheet.attempt(*ids):
                shown += [self._variant(sheet, learner, variant) for learner in BEST]
        # Variants that lack the same input give the same message.
        sheet.blocks = list(dict.fromkeys(sheet.blocks))
        if shown:
            runs = pd.concat(shown).sort_values("Model", key=lambda m: m.str[0], kind="stable")
            caption = "As published: the kept features were chosen on all these patients."

            draw_runs(sheet, "Figure 5, added features", caption, runs, {"MCC": 0})

    def _variant(self, sheet: Sheet, learner: str, variant: str) -> pd.DataFrame:
        label, names = _VARIANTS[variant]
        blocks = {name: self._block(name) for name in names}
        parts = list(blocks.values())
        if variant != "blocks":
            kept = self.kept[learner].model.features_.matrix(self.stacked)
            parts.insert(0, pd.DataFrame(kept, self.stacked.obs_names))
        runs = self._standard_folds(learner, pd.concat(parts, axis=1))
        runs.insert(0, "Model", f"{LEARNERS[learner]}, {label}")
        if (id := f"{learner}_{variant}") in _UNCLAIMED:
            return runs
        unlike = [self.unlike(learner, BEST[learner])] if variant != "blocks" else []
        if "scores" in blocks and tuple(blocks["scores"]) != _NINE:
            unlike.append(f"the immune scores are {', '.join(blocks['scores'])}")
        if variant == "blocks":
            clean, note = None, "no leak-free value: OMC chooses no feature in this model"
        else:
            self.merged.obsm.update(blocks)
            clean = self.leak_free(learner, names)
            note = "added features come from the whole cohort, without outcomes" * bool(names)
        approximate = joined(*unlike)
        sheet.claim(id, runs["MCC"].median(), leak_free=clean, approximate=approximate, note=note)
        return runs

    def _standard_folds(self, learner: str, features: pd.DataFrame) -> pd.DataFrame:
        """Ten-fold cross-validation on features that are given, a row per run."""
        from lightgbm import LGBMRegressor

        truth = responded(self.stacked)
        y, x = ucb.cohort.numeric(self.stacked[truth.index], "recist"), features.loc[truth.index]
        rows = []
        for seed in range(self.seed, self.seed + self.runs):
            model = (
                DecisionTreeRegressor(random_state=seed)
                if learner == "cart"
                else LGBMRegressor(n_jobs=1, verbose=-1, force_col_wise=True)
            )
            folds = KFold(10, shuffle=True, random_state=seed)
            predicted = cross_val_predict(model, x.to_numpy(), y, cv=folds)
            rows.append(measures(truth, pd.Series(-predicted, truth.index)))
        return pd.DataFrame(rows)

    def _block(self, name: str) -> pd.DataFrame:
        if name == "scores":
            return self._immune_scores
        if name == "final":
            return self._easier["final"][["easier_score"]]
        return pd.concat([self._easier[view].add_prefix(f"{view} ") for view in _VIEWS], axis=1)

    @cached_property
    def _immune_scores(self) -> pd.DataFrame:
        """The nine scores on TPM or, without it, their reduced forms on the merged z-scores."""
        cohorts = [self.cohort(role) for role in ROLES]
        cohorts = cohorts if all(has_scale(each, TPM) for each in cohorts) else [self.merged]
        for cohort in cohorts:
            ucb.tl.score_signatures(cohort)
        scores = self._stack([cohort.obsm["signatures"] for cohort in cohorts])
        scores = scores.filter([form for name in _NINE for form in (name, f"{name}-z")])
        if scores.empty:
            raise ucb.InputError("needs the genes of the immune scores")
        return scores

    @cached_property
    def _easier(self) -> dict[str, pd.DataFrame]:
        cohorts = [self.cohort(role) for role in ROLES]
        for cohort in cohorts:
            if reason := ucb.models.Easier().needs().lacking(cohort):
                raise ucb.InputError(f"easier, on '{ucb.cohort.info(cohort).name}': {reason}")
        parts = (*_VIEWS, "predictions", "final")
        found = [ucb.r.easier(cohort, parts, seed=self.seed) for cohort in cohorts]
        return {part: self._stack([each[part] for each in found]) for part in parts}

    def _stack(self, tables: list[pd.DataFrame]) -> pd.DataFrame:
        return pd.concat(tables, join="inner").set_axis(self.merged.obs_names)

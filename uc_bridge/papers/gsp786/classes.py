"""The classes that every analysis shares: trained once, then carried to each cohort."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from anndata import AnnData

import uc_bridge as ucb
from uc_bridge.papers.direction import directed
from uc_bridge.papers.measures import share, with_response
from uc_bridge.papers.recipe import BaseRecipe, Interval, Sheet, joined

if TYPE_CHECKING:
    from uc_bridge.tl.subtypes.classifier import Subtypes

KEY = "gsp_class"
"""The column of `obs` for the class. A user's cohort may well have a `subtype` of its own."""
CLASSES = ("class 1", "class 2", "class 3", "class 4")
ILLUMINA = ("yush", "ssh")


class Classes(BaseRecipe):
    @cached_property
    def subtypes(self) -> "Subtypes":
        return ucb.tl.train_subtypes(
            self.cohort("discovery"),
            also_variable_in=[self.cohorts[role] for role in ILLUMINA if role in self.cohorts],
            permutations=self.amount("SAM's permutations", full=100, quick=20),
            seed=self.seed,
            key=KEY,
        )

    @cached_property
    def cnuh(self) -> str:
        """The role that holds the patients of GSE13507, or else their stand-in."""
        given = (role for role in ("discovery", "validation") if role in self.cohorts)
        return next((role for role in given if self.is_cnuh(role)), "discovery")

    @cached_property
    def treated(self) -> AnnData:
        """The paper's part of IMvigor210: the patients with a known response."""
        return with_response(self.cohort("imvigor210"))

    @cached_property
    def sets(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for given in self.collections:
            is_file = Path(given).is_file()
            found |= ucb.io.read_gene_sets(given) if is_file else ucb.datasets.gene_sets(given)
        return found

    @cached_property
    def _assigned(self) -> set[str]:
        return {"discovery"}

    def is_cnuh(self, role: str) -> bool:
        return ucb.models.is_origin(self.cohort(role), "gse13507")

    def name(self, role: str) -> str:
        return ucb.cohort.info(self.cohort(role)).name

    def classified(self, role: str) -> AnnData:
        """The cohort, with each sample's class in `obs[KEY]`."""
        cohort = self.treated if role == "imvigor210" else self.cohort(role)
        subtypes, discovery = self.subtypes, self.cohort("discovery")
        if role not in self._assigned:
            if set(cohort.obs_names) == set(discovery.obs_names):
                cohort.obs[KEY] = discovery.obs[KEY]
            else:
                one_scale = subtypes.unit.is_of(cohort)
                centre = role in ILLUMINA and self.is_cnuh("discovery") and one_scale
                ucb.tl.transfer_subtypes(
                    cohort, subtypes, scaling="median" if centre else "zscore", key=KEY
                )
            self._assigned.add(role)
        return cohort

    def members(self, role: str, *names: str) -> pd.Series:
        """Whether each sample is in these classes. No other cluster takes their place."""
        classes = self.classified(role).obs[KEY].dropna()
        for name in names:
            if name not in self.subtypes.pam.classes:
                raise ucb.InputError(
                    f"in '{self.name('discovery')}', no class matches the paper's {name}"
                )
        return classes.isin(names)

    def record(
        self, sheet: Sheet, id: str, value: float | Interval, *, on: str = "", note: str = ""
    ) -> None:
        """A claim that rests on the classifier. `on` is the role whose patients were counted."""
        unlike = []
        if absent := [role.upper() for role in ILLUMINA if role not in self.cohorts]:
            unlike.append(f"the genes were not filtered in {' and '.join(absent)}")
        if absent := [name for name in CLASSES if name not in self.subtypes.pam.classes]:
            unlike.append(f"no cluster matches {' or '.join(absent)}")
        if on == "validation":
            unlike.append(f"the classes were carried over to '{self.name(on)}'")
        sheet.claim(id, value, approximate="; ".join(unlike), note=note)

    def record_p(self, sheet: Sheet, id: str, p: float, *, as_claimed: bool, note: str) -> None:
        p, against = directed(p, as_claimed)
        self.record(sheet, id, p, note=joined(note, against))

    def record_share(self, sheet: Sheet, id: str, holds: pd.Series, *, on: str = "") -> None:
        count, total = int(holds.sum()), int(holds.count())
        if not total:
            raise ucb.InputError("no patient is in the group that this share is taken of")
        self.record(sheet, id, share(holds.dropna()), on=on, note=f"{count} of {total}")

    def heat_map(self, sheet: Sheet, name: str, role: str, *annotations: str) -> None:
        cohort = self.classified(role)
        genes = self.subtypes.top_genes(len(self.subtypes.genes))
        caption = f"The genes that the classifier raises in each class, in '{self.name(role)}'."
        if "n_shared" in (transfer := cohort.uns.get(KEY, {})):
            caption += (
                f" Retrained on {transfer['n_shared']} shared genes, its cross-validated error "
                f"among the discovery samples is {transfer['cv_error']:.1%}."
            )
        ax = sheet.figure(f"{name}, {role}", caption, (11, 7)).subplots()
        shown = [column for column in annotations if column in cohort.obs]
        ucb.pl.heatmap(cohort, genes, groupby=KEY, annotations=shown, ax=ax)

    def cross_table(self, sheet: Sheet, role: str, *columns: str) -> None:
        obs = self.classified(role).obs
        parts = [obs[KEY].value_counts(sort=False).rename("samples")]
        parts += [
            pd.crosstab(obs[KEY], obs[column], dropna=False).add_prefix(f"{column}: ")
            for column in columns
            if column in obs
        ]
        table = pd.concat(parts, axis=1).rename_axis("class").reset_index()
        sheet.table(f"Classes of {role}", table, f"Samples of '{self.name(role)}'.")

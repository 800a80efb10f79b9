"""The report of a profile: the findings in words, and then a section for each part."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.cohort import (
    PUBLIC_COHORT,
    count_patients,
    fold_groups,
    info,
    members,
    merged_by,
    numeric,
    outcome,
)
from uc_bridge.genes.mutations import ALTERED, lacks_copy_number
from uc_bridge.genes.signatures import with_variants
from uc_bridge.pp import specimens
from uc_bridge.report import clinical
from uc_bridge.report import profile_figures as figures
from uc_bridge.report.page import (
    Answer,
    Block,
    Bullets,
    Copyable,
    Heading,
    Picture,
    Section,
    TableBlock,
    Text,
    journal_style,
    write_page,
)
from uc_bridge.report.quality import quality
from uc_bridge.report.wording import (
    ENDPOINT_NAMES,
    cohort_heading,
    listed,
    p_equals,
    p_value,
    ratio_name,
)
from uc_bridge.stats.intervals import wilson
from uc_bridge.stats.multiplicity import SIGNIFICANCE
from uc_bridge.tl.immune import OTHER_CELLS
from uc_bridge.tl.profile import ALL_IMMUNE, FGFR3, Findings, Part
from uc_bridge.tl.signatures import SCORED_ALONE
from uc_bridge.tl.subtype_assignment import (
    CLOSE_CALL,
    CONSENSUS_CLASSES,
    MIN_CORRELATION,
    is_urothelial_tumour,
)

_TITLES = {
    Part.CONSENSUS: "Consensus classes",
    Part.FRACTIONS: "Immune cells (quanTIseq)",
    Part.MCP_COUNTER: "Cell types (MCP-counter)",
    Part.PATHWAYS: "Pathways (PROGENy)",
    Part.SIGNATURES: "Published signatures",
    Part.MUTATIONS: "Mutations",
    Part.OUTCOMES: "Links with outcomes",
    Part.QUALITY: "Sample quality",
}
_KINDS = {
    Part.CONSENSUS: "consensus classes",
    Part.FRACTIONS: "cell types",
    Part.MCP_COUNTER: "cell types",
    Part.PATHWAYS: "pathways",
    Part.SIGNATURES: "published signatures",
    Part.MUTATIONS: "measures of mutation",
}
_CELLS = {
    "B.cells": "B cells",
    "Macrophages.M1": "M1 macrophages",
    "Macrophages.M2": "M2 macrophages",
    "NK.cells": "NK cells",
    "T.cells.CD4": "Other CD4 T cells",
    "T.cells.CD8": "CD8 T cells",
    "Tregs": "Regulatory T cells",
    "Dendritic.cells": "Dendritic cells",
}
_METHODS = {
    Part.CONSENSUS: "Tumours were assigned to the consensus classes of muscle-invasive bladder "
    "cancer by Pearson correlation with the centroids of consensusMIBC (Kamoun et al. 2020), and "
    f"left unassigned below a correlation of {MIN_CORRELATION}.",
    Part.FRACTIONS: "Immune cell fractions were estimated from TPM by quanTIseq's method for "
    "tumours, with its TIL10 signature (Finotello et al. 2019).",
    Part.MCP_COUNTER: "Cell types were scored by the mean log2 expression of MCP-counter's markers "
    "(Becht et al. 2016).",
    Part.PATHWAYS: "Pathway activities were scored by PROGENy, from each pathway's 100 most "
    "responsive genes (Schubert et al. 2018).",
    Part.SIGNATURES: "Published signatures were scored wherever 80% of their genes were measured.",
    Part.MUTATIONS: "A gene counted as altered if it had a protein-changing mutation, a hotspot "
    "mutation of the TERT promoter, an amplification or a deep deletion. Frequencies are among the "
    "patients who were tested for the gene, and for copy number wherever that counts.",
    Part.OUTCOMES: "Each feature was tested by itself against response by logistic regression "
    "(Firth's under separation) and against survival by Cox regression, with one sample for each "
    "patient and none known to be taken on treatment. Scores were ranked, and their ratios are per "
    "standard deviation of the ranks. The cohorts of a merge were ranked apart and were strata. "
    "The square root of the likelihood-ratio statistic was compared with a t distribution, and "
    "intervals are from the profile likelihood. Both allow for patients suspected to be one. "
    "P-values were adjusted over all features and outcomes by Benjamini and Hochberg's method.",
}
_CREDIT = (
    "The centroids are from consensusMIBC (GPL-2.0-or-later), TIL10 is from quantiseqr (GPL-3.0), "
    "and the markers are from MCP-counter (CC0). Some signatures are from IMvigor210CoreBiologies "
    "(CC BY 3.0). Please cite their papers."
)
_LONG_GENES = ("TTN", "MUC16")  # Often mutated for their length alone, so no finding.
_SMALLEST_GROUP = 5
_FEWEST_FOR_PERCENT = 10
_LINKS_DRAWN = 20


def _share(count: float, total: float) -> str:
    low, high = wilson(count / total, total)
    return f"{count / total:.0%} ({low:.0%} to {high:.0%})"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def _label(part: str, name: str) -> str:
    """A column of a part's table, as a reader knows it."""
    if part == Part.CONSENSUS:
        return CONSENSUS_CLASSES[name].title.capitalize()
    if part == Part.SIGNATURES:
        return with_variants()[name].title
    return _CELLS.get(name, name) if part == Part.FRACTIONS else name


def _feature(row: Any) -> str:
    """A tested feature, in words that stand without the name of its part."""
    forms = {
        Part.CONSENSUS: "{} class",
        Part.FRACTIONS: "{} (quanTIseq)",
        Part.MCP_COUNTER: "{} (MCP-counter)",
        Part.PATHWAYS: "{} pathway",
        Part.MUTATIONS: "{} alteration" if row["is_group"] else "{}",
    }
    return forms.get(row["part"], "{}").format(_label(row["part"], row["feature"]))


def _direction(row: Any) -> str:
    if row["endpoint"] == "response":
        return "more responses" if row["ratio"] > 1 else "fewer responses"
    return f"{'shorter' if row['ratio'] > 1 else 'longer'} {ENDPOINT_NAMES[row['endpoint']]}"


def _ratio(row: Any, label: str = "") -> str:
    """Where one group has no event, a ratio or a limit has no useful size."""
    ratio, low, high = (
        "over 100" if value > 100 else "under 0.01" if value < 0.01 else f"{value:.2f}"
        for value in (row["ratio"], row["low"], row["high"])
    )
    return f"{ratio} ({label}{low} to {high})"


def _link_table(rows: pd.DataFrame) -> pd.DataFrame:
    records = rows.to_dict("records")
    return pd.DataFrame(
        {
            "Tested feature": [_feature(row) for row in records],
            "Outcome tested": [ENDPOINT_NAMES[name].capitalize() for name in rows["endpoint"]],
            "Patients": rows["n"].to_numpy(),
            "Odds or hazard ratio (95% CI)": [_ratio(row) for row in records],
            "Goes with": [
                _direction(row) if row["p_adjusted"] < SIGNIFICANCE else "inconclusive"
                for row in records
            ],
            "p": rows["p_value"].map(p_value).to_numpy(),
            "Adjusted p": rows["p_adjusted"].map(p_value).to_numpy(),
        }
    )


@dataclass(frozen=True)
class ProfilePage:
    found: Findings
    batches: pd.Series | None
    flow: clinical.PatientFlow

    def write(self, folder: Path, run: Mapping[str, Any]) -> None:
        record = info(self.found.cohort)
        with journal_style():
            # Table 1 of a few patients would show each one's values.
            is_group = len(self.found.described) >= _SMALLEST_GROUP
            patients = [clinical.patients([self.flow])] if is_group else []
            write_page(
                folder,
                f"Profile of {cohort_heading(record.name, record.title, self.found.cohort.obs)}",
                [*map(self._section, Part), *patients, self._methods(run)],
                answer=self.answer(),
                picture=self.overview(),
            )

    def _described(self, part: Part) -> pd.DataFrame:
        """A part's table, with one row for each patient."""
        return self.found.tables[part].loc[self.found.described]

    @property
    def _is_one(self) -> bool:
        return len(self.found.described) == 1

    @property
    def _classes(self) -> pd.DataFrame:
        table = self._described(Part.CONSENSUS)
        return table[is_urothelial_tumour(self.found.cohort)[table.index]]

    @property
    def _without_copy_number(self) -> int:
        """How many sequenced patients lack the copy-number data that others have."""
        return int(lacks_copy_number(self.found.cohort[self.found.sequenced], ALTERED).sum())

    # The first screen

    def answer(self) -> Answer:
        found = self.found
        said = {
            Part.CONSENSUS: self._class_words,
            Part.FRACTIONS: self._immune_words,
            Part.MUTATIONS: self._mutation_words,
            Part.OUTCOMES: self._outcome_words,
            Part.QUALITY: self._quality_words,
        }
        sentences = [self._headline()]
        sentences += [words() for part, words in said.items() if part in found.tables]
        reasons = [(_TITLES[Part(part)], reason) for part, reason in found.not_run.items()]
        left = pd.DataFrame(reasons, columns=["Not run", "Why"])
        return Answer(
            [sentence for sentence in sentences if sentence],
            list(self._cautions()),
            info(found.cohort).simulated,
            [TableBlock(left, "Parts of the profile that could not be run:")] if len(left) else [],
        )

    def _headline(self) -> str:
        cohort, n = self.found.cohort, len(self.found.described)
        if Part.CONSENSUS in self.found.tables and self._classes["class"].notna().any():
            counts = self._classes["class"].value_counts()
            total, first = len(self._classes), counts.index[0]
            title = CONSENSUS_CLASSES[first].title
            if total == 1:
                whose = "This tumour" if self._is_one else "The one bladder tumour"
                return f"{whose} is in the {title} class ({first}) of bladder cancer."
            shares = [
                f"{count / total:.0%} are {CONSENSUS_CLASSES[name].title}"
                if total >= _FEWEST_FOR_PERCENT
                else f"{count} {'is' if count == 1 else 'are'} {CONSENSUS_CLASSES[name].title}"
                for name, count in counts[counts > 0].head(2).items()
            ]
            return f"Of {total:,} patients' tumours, {listed(shares)}."
        who = (
            _counted(n, "patient") if n else f"{_counted(cohort.n_obs, 'sample')} of normal tissue"
        )
        if Part.CONSENSUS in self.found.tables:
            return f"No tumour of {who} is close to any consensus class of bladder cancer."
        if (tests := self.found.tables.get(Part.OUTCOMES)) is None:
            ran = len(Part) - len(self.found.not_run)
            return f"The data of {who} allow {ran} of the profile's {len(Part)} parts."
        if (first := tests.iloc[0])["p_adjusted"] >= SIGNIFICANCE:
            return f"Among {who}, no feature of the tumours is clearly linked with the outcomes."
        endpoint = ENDPOINT_NAMES[first["endpoint"]]
        return f"Among {who}, the clearest link is between {_feature(first)} and {endpoint}."

    def _class_words(self) -> str:
        table = self._classes
        called = table.dropna(subset="class")
        if called.empty:
            return f"A class needs a correlation of {MIN_CORRELATION} with its centroid."
        if len(table) == 1:
            row = called.iloc[0]
            second = row[list(CONSENSUS_CLASSES)].astype(float).nlargest(2).index[1]
            # The separation is relative, so it can be high where most classes fit alike.
            sure = "That is a close call. " if row["separation"] < CLOSE_CALL else ""
            return (
                f"{sure}The tumour's expression has a correlation of "
                f"{row['correlation']:.2f} with this class, and of {row[second]:.2f} with the "
                f"next, {CONSENSUS_CLASSES[second].title}. Its separation is "
                f"{row['separation']:.2f}, where 0 is halfway between two classes and 1 is typical "
                "of one."
            )
        close = int((called["separation"] < CLOSE_CALL).sum())
        clear = "all" if len(called) - close == len(table) else f"{len(called) - close:,} of the"
        words = (
            "These are among the six consensus classes of muscle-invasive bladder cancer. The "
            f"class is clear for {clear} {len(table):,} tumours"
        )
        if close:
            words += f", and a close call between two classes for {close:,}"
        if unassigned := len(table) - len(called):
            words += f". No class fits the other {unassigned:,}"
        return f"{words}."

    def _immune_words(self) -> str:
        table = self._described(Part.FRACTIONS).dropna()
        if table.empty:
            return ""
        low, middle, high = (1 - table[OTHER_CELLS]).quantile([0.25, 0.5, 0.75])
        where = "this tumour"
        if not self._is_one:
            where = f"the typical tumour ({low:.0%} to {high:.0%} in the middle half of patients)"
        return (
            f"Immune cells make up about {middle:.0%} of {where}. CD8 T cells are "
            f"{table['T.cells.CD8'].median():.1%} of all its cells. These are estimates from RNA, "
            "not counted cells."
        )

    def _mutation_words(self) -> str:
        table = self.found.tables[Part.MUTATIONS]
        others = table.drop(index=["FGFR3", *_LONG_GENES], errors="ignore").query("altered > 0")
        has_fgfr3 = "FGFR3" in table.index and table["frequency"].notna()["FGFR3"]
        if (n := len(self.found.sequenced)) == 1:
            words = (
                [f"The sequenced tumour has alterations in {listed(others.index, 6)}."]
                if len(others)
                else []
            )
            if has_fgfr3:
                status = self.found.cohort.obs[FGFR3][self.found.sequenced[0]]
                words.append(f"FGFR3 is {status}. Fusions were not assessed.")
            return " ".join(words)
        top = others["frequency"].dropna().nlargest(3)
        shares = listed(
            f"{gene} is altered in {share:.0%}" if at == 0 else f"{gene} in {share:.0%}"
            for at, (gene, share) in enumerate(top.items())
        )
        who = f"{n:,} patients whose tumours were sequenced"
        if lacking := self._without_copy_number:
            who = f"{_counted(n - lacking, 'patient')} with both mutation and copy-number data"
        words = [f"Of the {who}, {shares}."] if shares else []
        if has_fgfr3:
            row = table.loc["FGFR3"]
            words.append(
                f"FGFR3 is altered in {row['altered']:.0f} of {row['n']:.0f} "
                f"({row['frequency']:.0%}; 95% interval {row['low']:.0%} to {row['high']:.0%})."
            )
        if "deleted" not in table:
            words.append("No deletion or amplification is on record, so only mutations count.")
        if lacking:
            words.append(
                f"Copy number is unknown for another {lacking:,}. The section on mutations counts "
                "their mutations too."
            )
        return " ".join(words)

    def _outcome_words(self) -> str:
        table = self.found.tables[Part.OUTCOMES]
        passed = table[table["p_adjusted"] < SIGNIFICANCE]
        outcomes = listed(
            name for key, name in ENDPOINT_NAMES.items() if key in set(table["endpoint"])
        )
        kinds = table["part"].map(_KINDS)
        tested = listed(kind for kind in dict.fromkeys(_KINDS.values()) if kind in set(kinds))
        opening = (
            f"{tested.capitalize()} were tested for a link with {outcomes}. Of "
            f"{_counted(len(table), 'test')},"
        )
        if passed.empty:
            return (
                f"{opening} none is significant once corrected for multiple testing. That does "
                f"not rule out a link: with {table['n'].max():,} patients, a weak one would be "
                "missed."
            )
        row = passed.iloc[0]
        if not row["is_group"]:
            kind = "the signature " if row["part"] == Part.SIGNATURES else ""
            subject = f"for {kind}{_feature(row)}, where a high value"
        elif row["part"] == Part.CONSENSUS:
            subject = f"that the {_feature(row).lower()}"
        else:
            subject = f"that an alteration of {row['feature']}"
        verb = "is" if len(passed) == 1 else "are"
        ratio = ratio_name(row["endpoint"]) + ("" if row["is_group"] else " per standard deviation")
        rest = passed["part"].iloc[1:].map(_KINDS).value_counts()
        others = listed(f"{kind} ({count})" for kind, count in rest.items())
        if others:
            which = "link is" if len(passed) == 2 else "links are"
            others = f"The other {which} among the {others}. "
        return (
            f"{opening} {len(passed):,} {verb} significant once corrected for multiple testing. "
            f"The clearest link is {subject} goes with {_direction(row)}. Its {ratio} is "
            f"{_ratio(row, '95% interval ')}, with an adjusted {p_equals(row['p_adjusted'])}. "
            f"{others}The tests do not allow for stage or other clinical factors, so a link needs "
            "confirming in another cohort."
        )

    def _quality_words(self) -> str:
        flags, copies = self.found.tables[Part.QUALITY]["flags"], self.found.tables["copies"]
        if len(flags) == 1:
            return f"A quality check flags this sample: {flags.iloc[0]}." if flags.iloc[0] else ""
        flagged = int((flags != "").sum())
        words = f"Quality checks flag {flagged or 'none'} of the {len(flags):,} samples"
        if len(copies):
            words += f", and {_counted(len(copies), 'pair')} may come from one tumour"
        if self.found.tables[Part.QUALITY]["distance_z"].isna().all():
            words += ". There are too few samples or genes to look for outliers"
        return f"{words}. No sample was removed." if flagged or len(copies) else f"{words}."

    def _cautions(self) -> Iterator[str]:
        cohort = self.found.cohort
        if Part.CONSENSUS in self.found.tables:
            is_public = cohort.obs.filter([PUBLIC_COHORT]).notna().any(axis=1)
            if (specimens.cancers(cohort).isna() & ~is_public).all():
                yield (
                    "The cohort does not record its cancer. The classes mean nothing unless it is "
                    "bladder cancer."
                )
            if early := count_patients(cohort, numeric(cohort, "stage") < 2):
                yield (
                    "The classes were made for muscle-invasive tumours, and may not suit the "
                    f"{_counted(early, 'patient')} with stage 0 or I."
                )
            if merged_by(cohort):
                yield (
                    "The classes were called after the merge corrected expression, which can make "
                    "cohorts seem alike. To compare them, profile each one alone."
                )
            if others := len(self.found.described) - len(self._classes):
                yield f"The classes leave out {_counted(others, 'patient')} with another cancer."
        if len(self.found.described) not in (0, cohort.n_obs):
            yield (
                f"There are {cohort.n_obs:,} samples. These figures count each of "
                f"{_counted(len(self.found.described), 'patient')} once, by a tumour sample taken "
                "before treatment where there is a choice."
            )

    def overview(self) -> Picture | None:
        if Part.CONSENSUS in self.found.tables and self._classes["class"].notna().any():
            if len(self._classes) == 1:
                return figures.class_correlations(self._classes.iloc[0])
            return figures.class_shares(self._classes)
        if Part.MUTATIONS in self.found.tables and len(self.found.sequenced) > 1:
            return figures.altered_shares(self.found.tables[Part.MUTATIONS])
        return None

    # The sections

    def _section(self, part: Part) -> Section:
        if part in self.found.not_run:
            return Section(_TITLES[part], [Text(self.found.not_run[part])], "not run")
        gist, make = {
            Part.CONSENSUS: ("the six subtypes of muscle-invasive bladder cancer", self._consensus),
            Part.FRACTIONS: ("the share of ten immune cell types", self._fractions),
            Part.MCP_COUNTER: ("scores of immune and stromal cells", self._mcp_counter),
            Part.PATHWAYS: ("the activity of signalling pathways", self._pathways),
            Part.SIGNATURES: ("predictors of response to immunotherapy", self._signatures),
            Part.MUTATIONS: ("the most altered genes, and FGFR3", self._mutations),
            Part.OUTCOMES: ("each part against response and survival", self._outcomes),
            Part.QUALITY: ("depth, outliers, sex, copies and batches", self._quality),
        }[part]
        return Section(_TITLES[part], [*make(), *self._links(part)], gist)

    def _links(self, part: Part) -> Iterator[Block]:
        if (table := self.found.tables.get(Part.OUTCOMES)) is None:
            return
        if len(rows := table[table["part"] == part]):
            passed = int((rows["p_adjusted"] < SIGNIFICANCE).sum())
            caption = (
                f"Tests against outcomes: {len(rows)}, with {passed} significant once adjusted"
            )
            yield TableBlock(_link_table(rows), caption, folded=True)

    def _tracks(self) -> AnnData:
        """The samples, with a column of `obs` for each strip above a figure."""
        cohort, tracks = self.found.cohort, {}
        if Part.CONSENSUS in self.found.tables:
            tracks["Class"] = self.found.tables[Part.CONSENSUS]["class"].array
        if merged_by(cohort):
            tracks["Cohort"] = pd.Categorical(members(cohort))
        for name, endpoint, levels in (
            ("Response", "response", ["Non-responder", "Responder"]),
            ("Survival", "os", ["Alive at last visit", "Died"]),
        ):
            codes = np.nan_to_num(outcome(cohort, endpoint).event, nan=-1).astype(int)
            tracks[name] = pd.Categorical.from_codes(codes, levels)
        visits = {specimens.BEFORE: "Before treatment", specimens.DURING: "On treatment"}
        if (visit := specimens.visits(cohort).map(visits)).nunique() > 1:
            tracks["Visit"] = pd.Categorical(visit)
        obs = pd.DataFrame(tracks, cohort.obs_names).dropna(axis="columns", how="all")
        return AnnData(obs=obs, uns=figures.TRACK_COLOURS)

    def _consensus(self) -> Iterator[Block]:
        table, cohort = self._classes, self.found.cohort
        yield Text(
            "Each tumour gets the class whose average expression (its centroid) it correlates with "
            f"best, over {len(cohort.uns['consensus']['genes'])} of the classifier's 857 genes. A "
            f"separation under {CLOSE_CALL} is called close here. The file consensus.tsv has each "
            "sample's class, correlations and separation."
        )
        if table.empty:
            return
        responded = pd.Series(outcome(cohort, "response").event, cohort.obs_names)
        rows = []
        for name, about in CONSENSUS_CLASSES.items():
            own = table[table["class"] == name]
            title = name if name.lower() == about.title else f"{about.title.capitalize()} ({name})"
            row: dict[str, object] = {"Class": title, "Patients": len(own)}
            if len(table) > 1:
                row["Share (95% CI)"] = _share(len(own), len(table))
                row["Close calls"] = int((own["separation"] < CLOSE_CALL).sum())
            if len(table) > 1 and responded.notna().any():
                known = responded[own.index].dropna()
                row["Responded"] = f"{known.sum():.0f} of {len(known)}"
                row["Response rate (95% CI)"] = (
                    _share(known.sum(), len(known)) if len(known) else ""
                )
            rows.append(row | {"Typical features": about.typically})
        yield TableBlock(pd.DataFrame(rows))
        if table["class"].count() >= _SMALLEST_GROUP:
            yield figures.class_certainty(table)
        if Part.OUTCOMES in self.found.tables:
            classes = table["class"].reindex(self.found.tested.intersection(table.index))
            tested = set(self.found.tables[Part.OUTCOMES]["endpoint"])
            for endpoint in [name for name in ("os", "pfs", "dss") if name in tested][:1]:
                at = cohort.obs_names.get_indexer(classes.index)
                observed, clusters = outcome(cohort, endpoint)[at], fold_groups(cohort)[at]
                yield from figures.class_survival(classes, observed, clusters, endpoint)

    def _fractions(self) -> Iterator[Block]:
        table = self._described(Part.FRACTIONS).dropna().drop(columns=OTHER_CELLS)
        table = table.rename(columns=_CELLS)
        yield Text(
            "quanTIseq estimates what share of a tumour's cells belongs to each of ten immune cell "
            "types. The rest are mostly tumour and stromal cells. The file quantiseq.tsv has every "
            "sample."
        )
        if info(self.found.cohort).default_lengths:
            yield Text(
                "The counts came without gene lengths, so their TPM rests on default lengths. That "
                "can move a tumour's immune share by several percentage points. To avoid it, "
                "import the TPM, or give the lengths with --genes."
            )
        if table.empty:
            return
        percent = table.assign(**{ALL_IMMUNE: table.sum(axis=1)}).quantile([0.5, 0.25, 0.75]).T
        shown = percent.map("{:.1%}".format)
        columns = {"Cell type": shown.index, "Share of cells": shown[0.5]}
        if len(table) > 1:
            columns["Middle half of patients"] = shown[0.25] + " to " + shown[0.75]
            yield figures.stacked_fractions(table, self._tracks().obs.get("Class"))
        yield TableBlock(pd.DataFrame(columns))

    def _mcp_counter(self) -> Iterator[Block]:
        yield Text(
            "MCP-counter scores each cell type by the mean expression of its marker genes. A score "
            "compares tumours that were measured alike. It does not compare one cell type with "
            "another. The file mcp_counter.tsv has every sample."
        )
        yield self._scores(Part.MCP_COUNTER)

    def _pathways(self) -> Iterator[Block]:
        yield Text(
            "PROGENy scores each pathway by the genes that respond to it. A score compares tumours "
            "that were measured alike. It does not compare one pathway with another. The file "
            "pathways.tsv has every sample."
        )
        yield self._scores(Part.PATHWAYS)

    def _signatures(self) -> Iterator[Block]:
        scores, known = self.found.tables[Part.SIGNATURES], with_variants()
        yield Text(
            f"{_counted(scores.shape[1], 'published signature')} could be scored. Each keeps its "
            "published direction, so a high score means response for some and resistance for "
            "others. The heat map shows the two kinds apart. The file signatures.tsv has every "
            "sample."
        )
        if relative := sum(known[name].formula not in SCORED_ALONE for name in scores):
            yield Text(
                f"For {relative} of them, each gene is compared with the cohort's other tumours. "
                "Those scores change when samples are added or left out, so do not compare them "
                "between two profiles."
            )
        blocks: dict[str, list[str]] = {}
        for name in sorted(scores, key=lambda name: known[name].high_means == "resistance"):
            blocks.setdefault(known[name].high_means.capitalize(), []).append(known[name].title)
        yield self._scores(Part.SIGNATURES, blocks)
        reasons = self.found.cohort.uns["signatures"]["not_run"]
        left = [
            (known[name].title, f"It {reason}.")
            for name, reason in reasons[reasons != ""].items()
            if not ((reduced := known[name].reduced) and reduced.name in reasons)
        ]
        if left:
            table = pd.DataFrame(left, columns=["Signature", "Why"])
            yield TableBlock(
                table, f"Signatures that could not be scored: {len(left)}", folded=True
            )

    def _scores(self, part: Part, blocks: Mapping[str, list[str]] | None = None) -> Block:
        scores = self.found.tables[part].rename(columns=lambda name: _label(part, name))
        if len(scores) >= _SMALLEST_GROUP:
            return figures.score_map(_TITLES[part], scores, self._tracks(), blocks)
        table = pd.DataFrame({"Scored": scores.columns, "Median score": scores.median().to_numpy()})
        return TableBlock(table, "There are too few samples for a heat map.")

    def _mutations(self) -> Iterator[Block]:
        found, table = self.found, self.found.tables[Part.MUTATIONS]
        left = len(found.described) - len(found.sequenced)
        yield Text(
            f"All {_counted(len(found.sequenced), 'sequenced patient')} count, including any with "
            "no alteration."
            + (
                f" Another {left:,} had no sequencing, and are not taken for wild type."
                if left
                else ""
            )
            + " Very long genes, such as TTN and MUC16, are often mutated by chance. Gene fusions "
            "are not assessed, so an FGFR3 fusion would be missed."
        )
        if lacking := self._without_copy_number:
            yield Text(
                f"Copy number is unknown for {lacking:,} of them. They count under Mutated, and "
                "not under Tested, Altered, Amplified, Deleted or Share."
            )
        if "TERT" in table.index:
            yield Text("Exomes mostly miss TERT's promoter, so they understate its mutations.")
        is_sequenced = table.get("n_sequenced", table["n"]) > 0
        drawn = table.index[is_sequenced].tolist()
        if len(found.sequenced) > 1 and drawn:
            yield figures.oncoprint(found.cohort[found.sequenced], drawn, self._tracks())
        known = table["frequency"].notna()
        why_not = is_sequenced.map({True: "no copy number", False: "not known to be sequenced"})
        shown = pd.DataFrame({"Gene": table.index, "Tested": table["n"].astype("Int64")})
        for column in table.columns.intersection(["altered", "mutated", "amplified", "deleted"]):
            shown[column.capitalize()] = table[column].astype("Int64").where(table["n"] != 0)
        if "n_sequenced" in table:
            shown["Mutated"] = [
                f"{row.mutated:.0f} of {row.n_sequenced:.0f}" if row.n_sequenced > 0 else ""
                for row in table.itertuples()
            ]
        if len(found.sequenced) > 1:
            shown["Share (95% CI)"] = [
                _share(row["altered"], row["n"]) if known[gene] else why_not[gene]
                for gene, row in table.iterrows()
            ]
        yield TableBlock(shown)

    def _outcomes(self) -> Iterator[Block]:
        table = self.found.tables[Part.OUTCOMES]
        yield Text(
            f"Each feature was tested by itself, which makes {_counted(len(table), 'test')}. The "
            "adjusted p-value allows for that number: of the links that it calls significant, "
            "about 5% are expected to be chance. The intervals are not adjusted, and the strongest "
            "links are likely to be weaker in new patients. A ratio compares the patients in a "
            "class, or with an alteration, with the others. For a score it is per standard "
            "deviation of the patients' ranks. Each part's section has its tests, and the file "
            "outcomes.tsv has them all."
        )
        for endpoint, name in ENDPOINT_NAMES.items():
            if len(rows := table[table["endpoint"] == endpoint].head(_LINKS_DRAWN)):
                labels = [_feature(row) for row in rows.to_dict("records")]
                yield Heading(name.capitalize())
                yield figures.links(rows.assign(label=labels), _link_table(rows))

    def _quality(self) -> Iterator[Block]:
        found = self.found
        table = found.tables[Part.QUALITY].rename_axis("sample").reset_index()
        if found.components:
            groups = self._tracks().obs.filter(["Response", "Class"])
            if self.batches is not None:
                groups.insert(0, f"Batch ({self.batches.name})", self.batches)
            yield figures.principal_components(found.components, groups)
            if self.batches is None:
                yield Text("No column of the clinical table names a batch, so none is shown.")
        if len(table) > 1:
            yield from quality(table, None).blocks
        else:
            yield Text("Most checks compare samples with each other. quality.tsv has the others.")
        if len(copies := found.tables["copies"]):
            counts = copies["likeness"].value_counts()
            kinds = listed(f"{count:,} {likeness}" for likeness, count in counts.items())
            yield Text(f"Pairs of samples that may be one tumour: {kinds}. copies.tsv names them.")
        elif len(table) > 1:
            yield Text("No sample seems to be a copy of another.")

    def _methods(self, run: Mapping[str, Any]) -> Section:
        found, record = self.found, info(self.found.cohort)
        opening = f"The cohort was profiled with uc_bridge {run['versions']['uc_bridge']}"
        opening += f", with expression as {record.scale}." if found.cohort.n_vars else "."
        steps = [text for part, text in _METHODS.items() if part in found.tables]
        blocks: list[Block] = [
            Copyable([" ".join([opening, *steps, "Shares have Wilson's 95% intervals."])]),
            Text(_CREDIT),
            Text(
                "Beside this report, cohort.h5ad is the whole cohort with these results, for "
                "scanpy. It holds every column of the clinical table, so check it before you share "
                "the folder. run.json has the versions of the software."
            ),
        ]
        if found.notes:
            blocks += [Heading("Notes"), Bullets(found.notes)]
        return Section("Methods and notes", blocks, "a paragraph to copy, and what was left out")

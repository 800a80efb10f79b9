"""The result of `compare`, the record of its run, and the folder that is made to be shared."""

import hashlib
import re
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.base import BaseEstimator

from uc_bridge import io, r
from uc_bridge.cohort import (
    BURDEN_FIELDS,
    CLINICAL_FIELDS,
    MEMBER_COLUMN,
    OUTCOME_FIELDS,
    POSSIBLE_PATIENT,
    info,
    joined_labels,
    layers,
    merged_by,
    patients,
    set_info,
    values,
)
from uc_bridge.errors import InputError, some
from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.evaluate.fitting import declared
from uc_bridge.evaluate.runs import with_fallbacks
from uc_bridge.models.registry import MethodSpec, registry
from uc_bridge.report.answer import answer
from uc_bridge.report.comparison import write_report
from uc_bridge.report.page import Section, journal_style, notebook_html
from uc_bridge.report.performance import overview
from uc_bridge.runtime.fingerprints import python_software
from uc_bridge.runtime.output import results_folder, write_table


def describe_cohort(role: str, cohort: AnnData) -> dict[str, Any]:
    record = info(cohort)
    digest = hashlib.sha256(np.ascontiguousarray(values(cohort)).data)
    digest.update("\t".join(cohort.var_names).encode() + cohort.obs.to_csv().encode())
    for name in sorted(layers(cohort)):
        digest.update(name.encode())
        digest.update(np.ascontiguousarray(values(cohort, name)).data)
    return {
        "role": role,
        "name": record.name,
        "sha256": digest.hexdigest(),
        "samples": cohort.n_obs,
        "genes": cohort.n_vars,
        "unit": record.unit,
        "sources": dict(record.sources),
    }


def describe_table(role: str, table: pd.DataFrame) -> dict[str, Any]:
    digest = hashlib.sha256(table.to_csv().encode()).hexdigest()
    return {"role": role, "name": ", ".join(map(str, table.columns)), "sha256": digest}


def describe_gene_sets(sets: Mapping[str, Iterable[str]]) -> dict[str, Any]:
    members = ["\t".join([name, *sorted(genes)]) for name, genes in sets.items()]
    return {"role": "gene sets", "name": f"{len(sets)} sets", "sha256": _digest(members)}


def describe_methods(specs: Sequence[MethodSpec]) -> dict[str, Any]:
    return {spec.name: {"summary": spec.summary, **_definition(spec)} for spec in specs}


def _definition(spec: MethodSpec) -> dict[str, str]:
    """What tells a method from another with the same name and summary."""
    found = {}
    if lists := spec.needs.gene_lists:
        found["genes"] = _digest(gene for genes in lists.values() for gene in genes)
    if spec is not registry().get(spec.name):
        parameters = BaseEstimator.__repr__(spec.estimator, N_CHAR_MAX=sys.maxsize)
        found["estimator"] = _digest([re.sub(r" at 0x[0-9a-f]+", "", parameters)])
    return found


def _digest(texts: Iterable[str]) -> str:
    return hashlib.sha256("\t".join(sorted(texts)).encode()).hexdigest()


def versions(r_packages: Sequence[str]) -> dict[str, str]:
    return python_software() | r.versions(*r_packages)


def pseudonyms(result: Evaluation) -> dict[str, str]:
    """Numbers for the patients, whose IDs may be names or record numbers.

    Parameters
    ----------
    result
        A comparison.

    Returns
    -------
    A name for each ID, in the IDs' order so that folds stay the same. Nothing if every ID is part
    of its samples' IDs.
    """
    pairs = set(zip(patients(result.cohort), result.cohort.obs_names, strict=True))
    for table in (result.predictions, result.unjudged):
        pairs |= set(zip(table["patient"], table["sample"], strict=True))
    if all(patient in sample for patient, sample in pairs):
        return {}
    ids, name = sorted({patient for patient, _ in pairs}), info(result.cohort).name
    return {patient: f"{name}-patient-{at:05}" for at, patient in enumerate(ids, 1)}


def shared_cohort(result: Evaluation) -> AnnData:
    """The cohort's expression and fields, what else the run used, and the held-out scores.

    Parameters
    ----------
    result
        A comparison. Its cohort is not changed.

    Returns
    -------
    A cohort with `obsm["scores"]`: each method's held-out score, averaged over repeats. Its log
    says only which column gave each field.
    """
    cohort, given = result.cohort, result.run["parameters"]
    used = declared(cohort, [spec.needs for spec in with_fallbacks(result.specs)], outcomes=True)
    wanted = {*OUTCOME_FIELDS, *BURDEN_FIELDS, *CLINICAL_FIELDS, *used.fields}
    wanted |= {*given["subset"], *given["holdout"], given["by"], given["leave_out"]}
    wanted |= {MEMBER_COLUMN} if merged_by(cohort) else set()
    own = result.predictions[result.predictions["protocol"] != "external"]
    scores = own.groupby(["sample", "method"])["score"].mean().unstack().astype(float)
    shared = AnnData(
        cohort.X,
        obs=cohort.obs.loc[:, cohort.obs.columns.isin(wanted)].copy(),
        var=cohort.var.copy(),
        obsm={name: cohort.obsm[name] for name in used.blocks},
        layers=layers(cohort),
    )
    if "patient" in shared.obs and (names := pseudonyms(result)):
        shared.obs["patient"] = pd.Categorical([names[patient] for patient in patients(cohort)])
    if POSSIBLE_PATIENT in shared.obs:
        groups = joined_labels(cohort.obs_names, cohort.obs[POSSIBLE_PATIENT])
        shared.obs[POSSIBLE_PATIENT] = pd.Categorical(groups)
    shared.obsm["scores"] = scores.rename_axis(columns=None).reindex(cohort.obs_names)
    # The import's log quotes cells of other columns, and patients who are not in the cohort.
    record = info(cohort)
    read = {column: name for column, name in record.field_columns.items() if name in shared.obs}
    log = tuple(f"{name} was read from the column '{column}'." for column, name in read.items())
    set_info(shared, replace(record, field_columns=read, log=log))
    return shared


_TABLES = (
    "metrics",
    "differences",
    "ranking",
    "added_value",
    "pooled",
    "pooled_from",
    "predictions",
    "unjudged",
    "features",
    "enrichment",
    "permutations",
    "quality",
    "overlap",
)
FILES = ("cohort.h5ad", *(f"{name}.tsv" for name in _TABLES))


@dataclass(frozen=True, repr=False)
class Comparison(Evaluation):
    """The result of `compare`: tidy tables, whose columns docs/compare.md describes.

    Printing it gives the answer in plain words; a notebook adds the report's first figure.
    """

    def summary(self) -> str:
        """The answer in plain words, as the report opens with it.

        Returns
        -------
        The verdicts and their figures, with the warnings that change them. `notes` has the rest.
        """
        return str(answer(self))

    __repr__ = summary

    def _repr_html_(self) -> str:
        with journal_style():
            return notebook_html(answer(self), overview(self))

    def write(
        self,
        folder: str | Path,
        *,
        overwrite: bool = False,
        sections: Sequence[Section] = (),
        tables: Mapping[str, pd.DataFrame] | None = None,
    ) -> Path:
        """Write the report, tables, figures and cohort.

        Parameters
        ----------
        folder
            Where to write. Other files in it are left alone.
        overwrite
            Replace the results of another run.
        sections
            Added to the report.
        tables
            Added to the folder, each as a TSV file under its name.

        Returns
        -------
        The path of `report.html`.
        """
        names = [str(name) for name in tables or {}]
        if unusable := [
            n for n in names if n.lower() in _TABLES or not re.fullmatch(r"\w[\w .-]*", n)
        ]:
            raise InputError(
                f"The tables {some(unusable)} cannot be files of their own in the folder. Use "
                f"letters, digits, `-` and `_`, and none of {', '.join(_TABLES)}."
            )
        record = {**self.run, "notes": self.notes}
        every = {name: getattr(self, name) for name in _TABLES} | dict(tables or {})
        if numbered := pseudonyms(self):
            for name in ("predictions", "unjudged"):
                every[name] = every[name].assign(patient=every[name]["patient"].map(numbered))
        with results_folder(Path(folder), record, overwrite=overwrite) as draft:
            for name, table in every.items():
                write_table(table, draft / f"{name}.tsv")
            # The report shows the cohort's log. A copy keeps the tables that were worked out.
            public = copy(self)
            vars(public)["cohort"] = shared_cohort(self)
            try:
                io.write_cohort(public.cohort, draft / "cohort.h5ad")
            except InputError as error:
                warnings.warn(f"The results have no cohort.h5ad. {error}", stacklevel=2)
            write_report(public, draft, sections)
        return Path(folder) / "report.html"

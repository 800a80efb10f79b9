"""Gene panels: which one each sample was sequenced on, and which genes it tests."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from uc_bridge.errors import InputError, option, some
from uc_bridge.io.extras.gene_sets import read_gene_sets
from uc_bridge.io.tables.table import read_table
from uc_bridge.io.tables.text import key, labelled, lines

Panels: TypeAlias = (
    Mapping[str, Iterable[str]] | str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
)
PANEL_LABELS = ("genepanel", "genepanelid", "seqassayid", "sequencingpanel", "panelid", "panel")
EXOME = "exome"
UNNAMED_PANEL = "unnamed"

_EVERY_GENE = re.compile(r"(wes|wxs|wgs)+|(whole)?(exome|genome)(seq(uencing)?)?")


def panel_name(cell: str) -> str:
    return EXOME if _EVERY_GENE.fullmatch(key(cell)) else cell or UNNAMED_PANEL


def read_panels(given: Panels) -> dict[str, list[str]]:
    """Each panel's genes, from a dict, from cBioPortal's panel files, or from gene lists."""
    if isinstance(given, Mapping):
        if any(isinstance(genes, str) for genes in given.values()):
            raise InputError(f"In {option('panels')}, give each panel a list of genes.")
        return {str(name): list(genes) for name, genes in given.items()}
    found: dict[str, list[str]] = {}
    for path in map(Path, [given] if isinstance(given, str | os.PathLike) else given):
        if path.is_dir():
            found |= _panel_files(path)
        else:
            found |= _panel_file(path) or read_gene_sets(path)
    return found


def _fields(path: Path) -> dict[str, str]:
    """cBioPortal's lines of `name: value`."""
    parts = (line.partition(":") for line in lines(path))
    return {name.strip(): value.strip() for name, _, value in parts}


def _panel_file(path: Path) -> dict[str, list[str]]:
    fields = _fields(path)
    if not {"stable_id", "gene_list"} <= fields.keys():
        return {}
    return {fields["stable_id"]: fields["gene_list"].split()}


def _panel_files(folder: Path) -> dict[str, list[str]]:
    files = sorted([*folder.glob("*gene_panel*.txt"), *folder.glob("gene_panels/*.txt")])
    return {name: genes for file in files for name, genes in _panel_file(file).items()}


def study_panels(folder: Path) -> tuple[list[str], dict[str, str], dict[str, list[str]]]:
    """Of a cBioPortal study: the sequenced samples, their panels, and the panels' genes."""
    panel_of: dict[str, str] = {}
    for file in sorted(folder.glob("data_gene*_matrix.txt"))[:1]:
        cells = read_table(file).cells
        for column in labelled(cells, ("mutations",)):
            panel_of = dict(zip(cells.iloc[:, 0], cells[column], strict=True))
    sequenced = [sample for sample, panel in panel_of.items() if panel]
    if (case_list := folder / "case_lists" / "cases_sequenced.txt").is_file():
        sequenced = _fields(case_list).get("case_list_ids", "").split()
    # The format has NA for a sample that was sequenced with no panel.
    named = {sample: panel_name(panel or EXOME) for sample, panel in panel_of.items()}
    return sequenced, named, _panel_files(folder)


def tested_genes(
    panel_of: pd.Series, listed: Mapping[str, list[str]], variants: pd.DataFrame
) -> tuple[dict[str, list[str]], list[str]]:
    """The genes of each panel in use, and the panels that have no list.

    `panel_of` has a panel for each sample of `variants`. Without a list, only a call shows that a
    panel tests a gene.
    """
    lists = {key(name): genes for name, genes in listed.items()}
    used = sorted(set(panel_of) - {EXOME})
    called = variants.groupby(variants["sample"].map(panel_of))["gene"].agg(list)
    tested = {name: lists.get(key(name), called.get(name, [])) for name in used}
    return tested, [name for name in used if key(name) not in lists]


def matched(given: Mapping[str, list[str]], used: set[str]) -> dict[str, list[str]]:
    """The user's gene lists under the names of the panels in use."""
    if len(given) == len(used) == 1:
        return dict.fromkeys(used, *given.values())
    if not set(map(key, given)) & set(map(key, used)):
        raise InputError(
            f"{option('panels')} lists the genes of {some(given)}, but the samples' panels are "
            f"{some(sorted(used))}. Name each list, or its file, after its panel. A column 'panel' "
            "in the clinical or mutation table says which panel a sample had."
        )
    return dict(given)

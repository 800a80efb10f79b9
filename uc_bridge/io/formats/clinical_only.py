"""A portal's clinical data that is given in the place of expression: GDC's `clinical.tsv`."""

from pathlib import Path

import numpy as np
import pandas as pd

from uc_bridge.errors import InputError, option
from uc_bridge.io.expression.source import Expression, Options
from uc_bridge.io.formats.tool_output import has_header
from uc_bridge.io.tables.table import Table, read_table

# The columns by which GDC has named a case, newest first.
_GDC_HEADERS = (
    ("cases.case_id", "cases.submitter_id"),
    ("case_submitter_id", "vital_status"),
    ("case_id", "submitter_id", "project_id"),
)
_GDC_TABLES = {"clinical", "exposure", "family_history", "follow_up", "pathology_detail"}


def gdc_table(path: Path) -> Path | None:
    """GDC's clinical table, if this is it or a folder that has it."""
    file = path / "clinical.tsv" if path.is_dir() else path
    return file if any(has_header(file, names) for names in _GDC_HEADERS) else None


def recognises(path: Path) -> bool:
    # Any other folder may hold the samples' counts as well.
    files = path.glob("[!.]*") if path.is_dir() else ()
    return all(file.stem in _GDC_TABLES for file in files) and gdc_table(path) is not None


def read(path: Path, options: Options) -> Expression:
    table = read_table(gdc_table(path) or path, "clinical table", number_repeats=True)
    return clinical_only(path, table, options)


def clinical_only(path: Path, table: Table, options: Options) -> Expression:
    """What a reader returns for clinical data with no expression."""
    if options.clinical or options.unit or options.genes:
        raise InputError(
            f"{path} is a clinical table. Give the expression first, and this as "
            f"{option('clinical', str(path))}; or give this alone, with no options for expression."
        )
    genes = pd.DataFrame({"source_id": []})
    return Expression(str(path), np.empty((0, 0)), [], genes, clinical=table)

"""Clinical and gene tables, as plain tables or in the formats of GEO, R and the portals."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from uc_bridge.errors import InputError
from uc_bridge.io.formats import geo, portals, r_objects
from uc_bridge.io.tables.archives import is_archive, unpacked
from uc_bridge.io.tables.table import Source, Table, read_table


def read_clinical(source: Source) -> Table:
    """Any table, a GEO series matrix, an R object, or a download from cBioPortal or GDC."""
    if isinstance(source, pd.DataFrame):
        return read_table(source, "clinical table", number_repeats=True)
    path = Path(source)
    if is_archive(path):
        with unpacked(path) as content:
            return replace(read_clinical(content), label=str(path))
    if portals.has_cbioportal_clinical(path):
        return portals.read_cbioportal_clinical(path)
    if r_objects.recognises(path):
        return r_objects.read_side_table(path)
    if geo.recognises(path):
        return geo.read_samples(path)
    if path.is_dir() and not portals.gdc_table(path):
        raise InputError(
            f"{path} is a folder with no clinical files of cBioPortal or GDC. Name the table."
        )
    file = portals.gdc_table(path) or source
    return read_table(file, "clinical table", number_repeats=True)


def clinical_files(path: Path) -> tuple[Path, ...]:
    """The files that `read_clinical` reads."""
    if portals.has_cbioportal_clinical(path):
        return tuple(portals.cbioportal_clinical_files(path))
    return (portals.gdc_table(path) or path,)


def read_genes(source: Source) -> Table:
    """Any table, an R data frame, or a GEO platform file."""
    if not isinstance(source, pd.DataFrame):
        if r_objects.recognises(Path(source)):
            return r_objects.read_side_table(Path(source))
        if geo.is_platform(Path(source)):
            return geo.read_platform(Path(source))
    return read_table(source, "gene table")

"""Clinical and gene tables, in the formats that are theirs alone."""

from pathlib import Path

import pandas as pd

from uc_bridge.io.formats import cbioportal, geo, r_objects
from uc_bridge.io.tables.table import Source, Table, read_table


def read_clinical(source: Source) -> Table:
    """Any table, a GEO series matrix, an R object, or one of cBioPortal's two clinical files."""
    if not isinstance(source, pd.DataFrame):
        path = Path(source)
        if r_objects.recognises(path):
            return r_objects.read_side_table(path)
        if geo.recognises(path):
            return geo.read_samples(path)
        twin = path.parent / path.name.replace("data_clinical_patient", "data_clinical_sample")
        if twin != path and twin.is_file():
            return cbioportal.with_samples(read_table(path), read_table(twin))
    return read_table(source, "clinical table", number_repeats=True)


def read_genes(source: Source) -> Table:
    """Any table, an R data frame, or a GEO platform file."""
    if not isinstance(source, pd.DataFrame):
        if r_objects.recognises(Path(source)):
            return r_objects.read_side_table(Path(source))
        if geo.is_platform(Path(source)):
            return geo.read_platform(Path(source))
    return read_table(source, "gene table")

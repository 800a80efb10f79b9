"""GO terms among the genes that LogitDA keeps choosing."""

from pathlib import Path

from common import Figures, cohort, enriched

import uc_bridge as ucb


def figures(data: Path) -> Figures:
    table = ucb.compare(cohort("panel_z"), ["logitda"], repeats=1, progress=False).enrichment
    first = table.iloc[0]
    yield "LogitDA's genes", f"{first['selected']} chosen among {first['background']:,}"
    yield "GO terms", enriched(table)

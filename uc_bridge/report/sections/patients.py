"""Who was studied: the flow of patients, and a paper's Table 1."""

from collections.abc import Iterator

import pandas as pd
from anndata import AnnData

from uc_bridge import tl
from uc_bridge.cohort import count_patients, info, outcome
from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.pp.merge_record import merged_by
from uc_bridge.report.featured import Featured
from uc_bridge.report.page import Block, Heading, Section, Table, Text
from uc_bridge.report.sections.survival import follow_up
from uc_bridge.report.wording import ENDPOINT_NAMES, FIELD_NAMES, judged, of

_GROUPS = {"all": "All", "responder no": "Non-responders", "responder yes": "Responders"}


def patients(result: Evaluation) -> Section:
    featured = Featured.of(result)
    endpoints = dict(reversed(list(judged(result))))
    columns = {c: dict(_flow(result, c, endpoints[c], featured)) for c in result.patients}
    flow = pd.DataFrame({c: pd.Series(steps, dtype=object) for c, steps in columns.items()})
    flow = flow.reindex(next(iter(columns.values()))).dropna(how="all")
    record, made = info(result.cohort), "merged" if merged_by(result.cohort) else "imported"
    blocks: list[Block] = [
        Heading("Flow of patients"),
        Table(flow.rename_axis(" ").reset_index(), sortable=False),
        Text(f"{record.name} has {result.cohort.n_vars:,} genes, {made} as {record.unit}."),
    ]
    if record.log:
        log = pd.DataFrame({"Step": record.log})
        blocks.append(Table(log, "Its import log", folded=True, sortable=False))
    for cohort, obs in result.everyone.items():
        blocks += [Heading(f"Table 1: {cohort}"), Table(_table_one(obs), sortable=False)]
    return Section("Patients", blocks, "Table 1, and their flow from import to each analysis")


def _flow(
    result: Evaluation, cohort: str, endpoint: str, featured: Featured
) -> Iterator[tuple[str, object]]:
    everyone = AnnData(obs=result.everyone[cohort])
    observed = outcome(everyone, endpoint)
    yield "Samples imported", result.flow.at[cohort, "imported"]
    yield "Samples selected", everyone.n_obs
    yield "Their patients", count_patients(everyone)
    yield "With the outcome", count_patients(everyone, observed.known)
    events = count_patients(everyone, observed.known & (observed.event == 1))
    kind = "Responders" if result.endpoint == "response" else "Events"
    yield f"{kind} among them", events if endpoint == result.endpoint else f"{events} events"
    scored = of(result.headline, cohort, endpoint).set_index("method")["n"]
    for method in featured.drawn:
        yield f"Scored by {method}", scored.get(method, 0)
    for method in featured.closely:
        count = len(follow_up(result, cohort, endpoint, method))
        yield f"In the survival curves of {method}", count or None
    with_baseline = None
    if design := result.designs.get(cohort):
        complete = everyone.obs_names.isin(design.values.index)
        with_baseline = count_patients(everyone, observed.known & complete)
    yield "With the whole baseline of added value", with_baseline
    yield "Patients elsewhere who trained its models", result.flow.at[cohort, "trained_on"]


def _table_one(obs: pd.DataFrame) -> pd.DataFrame:
    cohort = AnnData(obs=obs)
    by_response = pd.Series(outcome(cohort, "response").event).nunique() == 2
    table = tl.describe(cohort, "responder" if by_response else None, test=False).reset_index()
    names = FIELD_NAMES | {key: name.capitalize() for key, name in ENDPOINT_NAMES.items()}
    table["variable"] = table["variable"].replace(names) + ": " + table.pop("level")
    return table.rename(columns={"variable": "Characteristic", **_GROUPS})

"""Odds or hazard ratios of the held-out scores, adjusted for the clinical fields."""

import warnings

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import ndtr, ndtri

from uc_bridge import tl
from uc_bridge.cohort import OUTCOME_FIELDS, outcome, patients
from uc_bridge.errors import InputError
from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.evaluate.runs import with_fallbacks
from uc_bridge.models.features import field_matrix
from uc_bridge.models.supplied import ModelSpec
from uc_bridge.report.featured import Featured
from uc_bridge.report.page import Block, Heading, Section, Table, Text
from uc_bridge.report.wording import FIELD_NAMES, heading, interval, judged, listed, of, p_equals
from uc_bridge.stats.estimate import TRAINING_INFLATION, Z95

# In the order in which they join the model.
_UNITS = {
    "tmb": "per doubling",
    "pdl1_ic": "per level",
    "ecog": "per level",
    "liver_mets": "yes against no",
    "stage": "per level",
    "age": "per year",
    "sex": "male against female",
}
_EVENTS_PER_TERM, _COMPLETE = 5, 0.6
_SCORE = "Score, per standard deviation"
RULE = (
    "Clinical fields were tried in a fixed order, and one was kept if each term then had "
    f"{_EVENTS_PER_TERM} events and {_COMPLETE:.0%} of the patients had every value"
)


def adjusted(result: Evaluation) -> Section:
    featured = Featured.of(result)
    reads = {
        s.name: {*s.needs.fields, *s.needs.optional_fields} for s in with_fallbacks(result.specs)
    }
    reads |= {s.name: set(s.clinical) for s in result.specs if isinstance(s, ModelSpec)}
    blocks: list[Block] = []
    for cohort, endpoint in judged(result):
        known, fields = covariates(result, cohort, endpoint)
        if fields.empty:
            continue
        terms = [fields[f].rename(f"{FIELD_NAMES[f]}, {_UNITS[f]}") for f in fields]
        models = {"Fields alone": _model(known, terms, endpoint)}
        inside = [m for m in featured.closely if not reads[m].isdisjoint(fields)]
        apart = [m for m in featured.leading if reads[m].isdisjoint(fields)]
        for method in apart[: len(featured.closely)]:
            if len(rows := of(result.predictions, cohort, endpoint).query("method == @method")):
                how = of(result.headline, cohort, endpoint).set_index("method").loc[method]
                score = ndtri(rows["quantile"]).groupby(rows["sample"]).mean().reindex(fields.index)
                inflation = TRAINING_INFLATION if how["protocol"] == "nested-cv" else 1.0
                with_score = [(score / score.std()).rename(_SCORE), *terms]
                title = f"With {method}" + " (optimistic)" * bool(how["derived_here"])
                models[title] = _model(known, with_score, endpoint, inflation)
        order = [_SCORE, *(term.name for term in terms), "Patients (events)", "Note"]
        table = pd.DataFrame(models).reindex(order).dropna(how="all").rename_axis("Term")
        kind = "Odds ratios of response" if endpoint == "response" else "Hazard ratios"
        caption = f"{kind}, with 95% intervals; a column for each model."
        caption += f" No column for {listed(inside)}: these fields are among its inputs." * bool(
            inside
        )
        blocks.append(Heading(heading(result, cohort, endpoint)))
        blocks.append(Table(table.reset_index(), caption, sortable=False))
    ratios = "odds" if result.endpoint == "response" else "hazard"
    text = Text(f"{RULE}. P-values are Wald's, and not adjusted for the number of models.")
    gist = "each score, given the clinical fields"
    return Section(f"Adjusted {ratios} ratios", [text, *blocks] if blocks else [], gist)


def covariates(result: Evaluation, cohort: str, endpoint: str) -> tuple[AnnData, pd.DataFrame]:
    """A sample of each patient with the outcome, and the fields of those who have them all."""
    everyone = AnnData(obs=result.patients[cohort].filter(["patient", *OUTCOME_FIELDS, *_UNITS]))
    known = everyone[outcome(everyone, endpoint).known]
    known = known[~pd.Index(patients(known)).duplicated()].copy()
    event = pd.Series(outcome(known, endpoint).event, known.obs_names)
    values = pd.DataFrame(field_matrix(known, list(_UNITS)), known.obs_names, list(_UNITS))
    chosen = values[[]]
    for name in _UNITS:
        wider = values[[*chosen, name]].dropna()
        events = event[wider.index].sum()
        fewer = min(events, len(wider) - events) if endpoint == "response" else events
        enough = fewer >= _EVENTS_PER_TERM * (wider.shape[1] + 1)
        if enough and len(wider) >= _COMPLETE * len(values) and (wider.nunique() > 1).all():
            chosen = wider
    return known, chosen


def _model(
    known: AnnData, terms: list[pd.Series], endpoint: str, inflation: float = 1.0
) -> dict[str, str]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            is_response = endpoint == "response"
            model = (
                tl.logistic(known, terms)
                if is_response
                else tl.cox(known, terms, endpoint=endpoint)
            )
        except InputError as error:
            return {"Note": str(error)}
    cells = {"Patients (events)": f"{model.n} ({model.events})"}
    for term, row in model.table.iterrows():
        error_of = row["se"] * (inflation if term == _SCORE else 1)
        limits = np.exp(row["coefficient"] + Z95 * error_of * np.array([0, -1, 1]))
        ratio = interval(dict(zip(("estimate", "low", "high"), limits, strict=True)))
        cells[str(term)] = f"{ratio}, {p_equals(2 * ndtr(-abs(row['coefficient']) / error_of))}"
    said = " ".join(str(w.message) for w in caught if w.category is UserWarning)
    return cells | ({"Note": said} if said else {})

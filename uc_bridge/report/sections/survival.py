"""Kaplan-Meier curves of the patients that each method calls either way."""

from dataclasses import replace

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import ndtr, ndtri

from uc_bridge.cohort import SURVIVAL_ENDPOINTS, fold_groups, one_per_patient, tie_times
from uc_bridge.evaluate.evaluation import Evaluation
from uc_bridge.pl.style import plain, short
from uc_bridge.pl.survival_curves import kaplan_meier
from uc_bridge.report.featured import Featured
from uc_bridge.report.page import COLUMN, Block, Heading, Picture, Section, Text, new_figure
from uc_bridge.report.wording import ENDPOINT_NAMES, interval, judged, of, p_equals, points
from uc_bridge.stats.hazard import log_hazard_ratio
from uc_bridge.stats.survival_curves import log_rank, median_survival


def survival_curves(result: Evaluation) -> Section:
    featured = Featured.of(result)
    blocks: list[Block] = []
    for cohort, endpoint in judged(result):
        followed = {m: follow_up(result, cohort, endpoint, m) for m in featured.closely}
        pictures = [
            _picture(result, cohort, endpoint, method, rows, featured.colours[method])
            for method, rows in followed.items()
            if len(rows)
        ]
        if pictures:
            shown = ENDPOINT_NAMES[survival_endpoint(result, cohort, endpoint)]
            blocks += [Heading(f"{cohort}: {shown}"), *pictures]
    text = (
        "Each patient is called by a model that was not trained on them, in cross-validation that "
        "of the first repeat. Bands are 95%. Where the split was learned from this cohort's "
        "outcomes, the hazard ratio's interval and the log-rank p-value allow for that."
    )
    gist = "Kaplan-Meier, with hazard ratios"
    return Section("Survival curves", [Text(text), *blocks] if blocks else [], gist)


def survival_endpoint(result: Evaluation, cohort: str, endpoint: str) -> str:
    """For response, the first that the cohort has."""
    if endpoint != "response":
        return endpoint
    return next((e for e in SURVIVAL_ENDPOINTS if len(_times(result.everyone[cohort], e))), "os")


def follow_up(result: Evaluation, cohort: str, endpoint: str, method: str) -> pd.DataFrame:
    """A row per patient with a call and survival: `call`, `time`, `event`, and whether `judged`."""
    columns = ["sample", "call"]
    held_out = of(result.predictions, cohort, endpoint).query("method == @method and repeat == 1")
    parts = [held_out[columns].assign(judged=True)]
    if len(more := result.unjudged.query("cohort == @cohort and method == @method")):
        parts.append(more[columns].assign(judged=False))
    times = _times(result.everyone[cohort], survival_endpoint(result, cohort, endpoint))
    rows = pd.concat(parts).dropna(subset="call").join(times, on="sample", how="inner")
    everyone = AnnData(obs=result.everyone[cohort])
    chosen = one_per_patient(everyone, everyone.obs_names.isin(rows["sample"]))
    rows = rows.set_index("sample").loc[everyone.obs_names[chosen]].astype({"call": float})
    return rows.assign(time=tie_times(rows["time"]), cluster=fold_groups(everyone)[chosen])


def _times(obs: pd.DataFrame, endpoint: str) -> pd.DataFrame:
    columns = obs.reindex(columns=[f"{endpoint}_months", f"{endpoint}_event"])
    return columns.set_axis(["time", "event"], axis=1).dropna().astype(float)


def _picture(
    result: Evaluation, cohort: str, endpoint: str, method: str, rows: pd.DataFrame, ink: str
) -> Picture:
    how = of(result.headline, cohort, endpoint).set_index("method").loc[method]
    is_response = endpoint == "response"
    scored = result.scored[cohort, endpoint][method]
    if scored.turned and not is_response:
        rows = rows.assign(call=1 - rows["call"])
    ratio, p = _contrast(rows, scored.call_inflation)
    names = ["Unlikely", "Likely"] if is_response else ["Low score", "High score"]
    groups = pd.Categorical.from_codes(rows["call"].astype(int), names)
    shown = survival_endpoint(result, cohort, endpoint)
    figure = new_figure(COLUMN, 3.4)
    ax = kaplan_meier(
        rows["time"],
        rows["event"],
        groups,
        clusters=_clusters(rows),
        ylabel=ENDPOINT_NAMES[shown].capitalize(),
        log_rank=False,
        colours={names[1]: ink},
        ax=figure.subplots(),
    )
    test = (ratio or "not estimable") + (f", log-rank {p_equals(p)}" if pd.notna(p) else "")
    # The figure and its table are exported alone, so they say this themselves.
    corrected = (
        ["Interval and p corrected for cross-validation"] if scored.call_inflation > 1 else []
    )
    subject = plain(short(method)) + (" (optimistic)" if how["derived_here"] else "")
    ax.set_title(
        "\n".join([subject, f"{names[1]} against {names[0].lower()}", f"HR {test}", *corrected])
    )
    split = "Likely against unlikely to respond" if is_response else "High against low score"
    caption = f"{split}, by {method}: {len(rows)} patients"
    unjudged = (~rows["judged"]).sum()
    caption += f", {unjudged} of them with no recorded response." if unjudged else "."
    numbers = pd.DataFrame(
        {
            "Group": name,
            "Patients": len(own),
            "Events": int(own["event"].sum()),
            "Median months": _median(own),
            "Hazard ratio": ". ".join([test, *corrected]) if name == names[1] else "reference",
        }
        for name, own in rows.groupby(groups, observed=True)
    )
    name = f"Kaplan-Meier, {short(cohort)}, {shown}, {method}"
    return Picture(name, figure, caption, numbers, points(ax, "group"))


def _contrast(rows: pd.DataFrame, inflation: float) -> tuple[str, float]:
    """The hazard ratio with its interval, and the log-rank p-value."""
    call, time, event = rows[["call", "time", "event"]].to_numpy().T
    p = 2 * ndtr(ndtri(log_rank(time, event, call, _clusters(rows)) / 2) / inflation)
    if not (event.any() and np.ptp(call) and (estimate := log_hazard_ratio(call, time, event))):
        return "", p
    limits = replace(estimate, count=event.sum()).interval(rows["cluster"], inflation)
    return interval(dict(zip(("estimate", "low", "high"), limits, strict=True))), p


def _clusters(rows: pd.DataFrame) -> pd.Series | None:
    return None if rows["cluster"].is_unique else rows["cluster"]


def _median(rows: pd.DataFrame) -> str:
    median = median_survival(rows["time"], rows["event"])[0]
    return f"{median:.1f}" if np.isfinite(median) else "not reached"

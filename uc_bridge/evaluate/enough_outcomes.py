"""Whether a cohort has the outcomes to fit or judge a method."""

from anndata import AnnData

from uc_bridge.cohort import SURVIVAL_ENDPOINTS, check_within_life, count_patients, info, outcome
from uc_bridge.errors import InputError, option


def require_outcomes(
    cohort: AnnData,
    endpoint: str,
    least: int,
    *,
    remedy: str = "",
) -> None:
    """Refuse a cohort with fewer than `least` patients in either class, or with an event."""
    check_within_life(cohort, endpoint)
    record, observed = info(cohort), outcome(cohort, endpoint)
    files = (record.sources.get(role, "").split(" sha256")[0] for role in ("cohort", "clinical"))
    source = ", from ".join(filter(None, files))
    where = f"Cohort '{record.name}'" + (f" ({source})" if source else "")
    column = "responder" if endpoint == "response" else f"{endpoint}_event"
    if not observed.known.any():
        others = [e for e in ("response", *SURVIVAL_ENDPOINTS) if outcome(cohort, e).known.any()]
        fields = ["recist"] if endpoint == "response" else [f"{endpoint}_months", column]
        choice = f"Use {' or '.join(option('endpoint', e) for e in others)}, or import"
        raise InputError(
            f"{where} has no {endpoint} outcome in column '{column}'. "
            f"{choice if others else 'Import'} it with its clinical table and "
            f"{option('mapping', dict.fromkeys(fields, 'COLUMN'))}."
        )
    ones, zeros = (count_patients(cohort, observed.known & (observed.event == v)) for v in (1, 0))
    smallest = min(ones, zeros) if endpoint == "response" else ones
    kinds = ("responders", "non-responders") if endpoint == "response" else ("events", "censored")
    counts = f"{where}, column '{column}' has {ones} {kinds[0]} and {zeros} {kinds[1]}"
    if smallest == 0:
        raise InputError(
            f"{counts}: one class only, so nothing can be told apart. "
            "Check how the outcome was mapped at import, or widen the subset."
        )
    if smallest < least:
        fewer = f"Use fewer folds ({option('folds', smallest)}), or more patients."
        alone = f"With one, it can only validate a larger cohort, through {option('validate')}."
        remedy = remedy or (fewer if smallest > 1 else alone)
        raise InputError(
            f"{counts}, and {least} folds need at least {least} in the smaller group. {remedy}"
        )

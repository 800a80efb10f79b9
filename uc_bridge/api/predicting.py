"""`predict`: score new patients with a trained or a published model."""

import warnings
from pathlib import Path

import pandas as pd
from anndata import AnnData

from uc_bridge.api.arguments import CohortSource, check_coverage, check_not_an_input, load, whole
from uc_bridge.errors import InputError
from uc_bridge.explain.attribution import attribute
from uc_bridge.genes.matching import MIN_COVERAGE
from uc_bridge.runtime.output import save_table
from uc_bridge.saved.alignment import align, scale
from uc_bridge.saved.model import Model, load_model
from uc_bridge.saved.published import PUBLISHED
from uc_bridge.saved.scoring import Prediction, score


def predict(
    cohort: CohortSource,
    model: Model | str | Path,
    *,
    reference: CohortSource | None = None,
    top: int = 5,
    min_coverage: float = MIN_COVERAGE,
    output: str | Path | None = None,
    pages: str | Path | None = None,
    overwrite: bool = False,
) -> pd.DataFrame:
    """Score patients with a trained or a published model.

    Parameters
    ----------
    cohort
        The patients to score, or the path of their `.h5ad`. Outcomes shape no score.
    model
        A model, the path of its file, or `ucb-response`, `logitda49` or `risk8`.
    reference
        Ten or more patients measured and imported as `cohort` was; it may be `cohort` itself. Each
        gene's mean and deviation in it are mapped to those in training. That assumes a like mix of
        patients, so never give responders alone.
    top
        How many contributing features to name for each patient.
    min_coverage
        The share that a patient must have of the model's genes, and of each of its published gene
        lists or else of its absolute weight.
    output
        A TSV file to write.
    pages
        A folder in which to write a printable page for each sample, named after it.
    overwrite
        Replace an `output` or pages that hold something else.

    Returns
    -------
    A row per sample. No slot is written. What a reader should know is warned of, and kept in
    `attrs["notes"]`.

    `sample`, `score`
        Higher means more likely to respond or, for survival, higher risk. Missing where too many
        inputs are.
    `call`
        Whether the score is above `threshold`. Missing where the threshold does not apply.
    `probability`, `probability_low`, `probability_high`
        The chance of response, with its 95% interval: the score where that is a probability, and
        otherwise from a curve through the held-out scores of `train`. Missing for survival, without
        such scores, and where the patient is too far from training for a call.
    `inputs_used`
        For `integrated` and `ucb-response`, the inputs that this patient was scored from.
    `coverage`, `missing_fields`
        The lowest of the shares that `min_coverage` limits, and the fields that the patient lacks.
    `distance`
        The root mean square of the genes' z-scores against training, each capped at 6. About 1 is
        typical.
    `far_fields`
        The fields that lie over 4 standard deviations from the training mean, and over 1.25 times
        as far as any training patient's. Burdens are on a log scale.
    `far_from_training`
        There is such a field, or the distance exceeds every training patient's, 1.25 times their
        95th percentile, and what independent normal genes reach once in 10,000.
    `seen_in_training`
        True for a patient of the cohort that a published method came from, and in the unchanged
        training cohort. Otherwise missing, unless `train` had `keep_ids`: then IDs tell.
    `top_features`
        The largest values of `shap_values`; a positive one raises the score.
    `scaled_by`, `model`, `endpoint`, `threshold`
        The cohort that scaled the genes, if any, and what was used.

    Examples
    --------
    >>> model = ucb.train(ucb.datasets.simulate(80, 100), "ridge", repeats=0)
    >>> scores = ucb.predict(ucb.datasets.simulate(20, 100, seed=1), model)
    """
    if not isinstance(model, Model | str | Path):
        raise InputError("`predict` takes the cohort first, then a model from `ucb.train`.")
    check_coverage(min_coverage)
    top = whole("top", top, 0)
    if output is not None:
        check_not_an_input(Path(output), (cohort, model, reference))
    model, new = _opened(model), load(cohort)
    opened, scored, table = predicted(new, model, reference, min_coverage)
    inputs, why = opened.inputs, None
    if (top or pages is not None) and (inputs.genes or inputs.fields or inputs.blocks):
        why = attribute(opened.method, scored, inputs)
        table["top_features"] = table["sample"].map(why.largest(top)).fillna("")
    if pages is not None:
        # Figures' libraries take long to load, and a plain prediction needs none.
        from uc_bridge.report import patient_pages

        rendered = patient_pages.render_pages(table, opened, new, why)
        patient_pages.check_pages(rendered, Path(pages), overwrite=overwrite)
    if output is not None:
        save_table(table, Path(output), overwrite=overwrite)
    if pages is not None:
        patient_pages.write_pages(rendered, Path(pages))
    for note in table.attrs["notes"]:
        warnings.warn(note, stacklevel=2)
    return table


def predicted(
    cohort: AnnData,
    model: Model | str | Path,
    reference: CohortSource | None = None,
    min_coverage: float = MIN_COVERAGE,
) -> Prediction:
    """What `predict`, `shap_values` and a model in `compare` share, on a loaded cohort."""
    scaler, notes = None if reference is None else load(reference), []
    if isinstance(model := _opened(model), str):
        model, scaler = PUBLISHED[model](cohort, scaler, min_coverage)
        notes = model.method.notes_
    aligned = align(model.inputs, cohort)
    scale(aligned, scaler, keep_zeros=model.method.reads().keeps_zeros)
    aligned.notes += notes
    return score(model, aligned, min_coverage)


def _opened(model: Model | str | Path) -> Model | str:
    """A published model stays a name, since it takes its form from the cohort."""
    if not (isinstance(model, str) and model in PUBLISHED):
        return model if isinstance(model, Model) else load_model(model)
    if Path(model).is_file():
        raise InputError(
            f"'{model}' is both a published model and a file here. Write ./{model} for the "
            "file, or rename the file."
        )
    return model

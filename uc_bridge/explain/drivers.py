"""The features that move each patient's score most. No patient's result depends on another's."""

import numpy as np
from anndata import AnnData

from uc_bridge.cohort import Floats, values
from uc_bridge.explain.tree_shap import TreeShap
from uc_bridge.explain.views import view_of
from uc_bridge.models.base import Method
from uc_bridge.models.gsp import Gsp
from uc_bridge.models.state import Linear, TreeEnsemble
from uc_bridge.tl.subtypes.classifier import SubtypeClassifier
from uc_bridge.tl.subtypes.naming import RESPONSIVE_CLASS


def top_features(method: Method, cohort: AnnData, typical: AnnData, count: int) -> list[str]:
    """For each sample, text such as `CXCL9 +0.41; TGFB1 -0.2`. All must have a score."""
    names, effects = contributions(method, cohort, typical)
    largest = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :count]
    inputs = np.r_[cohort.var_names, cohort.obs.columns]
    gaps = np.c_[np.isnan(values(cohort)), cohort.obs.isna().to_numpy(dtype=bool)]
    texts = []
    for row, order, missing in zip(effects, largest, gaps, strict=True):
        imputed = set(inputs[missing])
        texts.append(
            "; ".join(
                f"{names[at]}{' (imputed)' * (names[at] in imputed)} {row[at]:+.3g}"
                for at in order
                if abs(row[at]) > 1e-12
            )
        )
    return texts


def contributions(method: Method, cohort: AnnData, typical: AnnData) -> tuple[list[str], Floats]:
    """Names, and samples by features: SHAP values for linear models and trees.

    For other models, what the score loses when one feature takes the `typical` patient's value.
    """
    if isinstance(method, Gsp) and method.classifier_ is not None:
        return _against_nearest_class(method.classifier_, cohort)
    both = [cohort, typical]
    view = view_of(method, both, np.concatenate([method.score_samples(each) for each in both]))
    x, usual = view.x[:-1], view.x[-1]
    if isinstance(view.state, Linear):
        effects = (x - usual) * view.state.weights
    elif isinstance(view.state, TreeEnsemble):
        effects = TreeShap(view.state).values(x)
    else:
        effects, own = np.empty(x.shape), view.function(x)
        for column in range(x.shape[1]):
            changed = x.copy()
            changed[:, column] = usual[column]
            effects[:, column] = own - view.function(changed)
    return view.names, view.sign * effects


def _against_nearest_class(model: SubtypeClassifier, cohort: AnnData) -> tuple[list[str], Floats]:
    """Each gene's term in the log odds of the responsive class against its strongest rival."""
    pam = model.pam
    x = model.preparation.apply(cohort)[pam.genes].fillna(0.0)
    rivals = pam.posteriors(x).drop(columns=RESPONSIVE_CLASS).idxmax(axis=1)
    own = pam.shrunken[:, pam.classes.index(RESPONSIVE_CLASS)]
    other = pam.shrunken.T[[pam.classes.index(name) for name in rivals]]
    return pam.genes, (x.to_numpy() - pam.overall) / pam.spread * (own - other)

"""Principal components of several cohorts together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from anndata import AnnData
from sklearn.utils.extmath import randomized_svd

from uc_bridge.cohort import Floats
from uc_bridge.pp.scales import Shared, moments, standardise

_MOST_VARIABLE = 2000


@dataclass(frozen=True)
class Components:
    scores: Floats
    """The first two, for the cohorts' samples one after another."""
    explained: Floats
    genes: int
    standardised: bool
    """True when the cohorts share no unit, so that each was z-scored by itself."""


def components(cohorts: Sequence[AnnData]) -> Components | None:
    """On the most variable shared genes, in time linear in the data. None with too little."""
    shared = Shared.of(cohorts)
    # A shift between platforms stays in, because it is what the components should show.
    matrices, apart = shared.matrices, shared.unit is None
    spread = moments(matrices[0] if apart or len(cohorts) == 1 else np.vstack(matrices))[1]
    varying = np.flatnonzero(spread > 0)
    # Rounded, so that z-scores, which all vary alike, are not ranked by their last digits.
    chosen = varying[np.argsort(-spread[varying].round(6), kind="stable")[:_MOST_VARIABLE]]
    x = np.vstack([standardise(m[:, chosen]) if apart else m[:, chosen] for m in matrices])
    if min(x.shape) < 3:
        return None
    centred = np.nan_to_num(x - moments(x)[0])
    vectors, lengths, _ = randomized_svd(centred, 2, n_iter=7, random_state=0)
    return Components(vectors * lengths, lengths**2 / np.square(centred).sum(), len(chosen), apart)

"""Everything that a model file may hold, under names that never change.

Files that users keep depend on these names and on each list of parts. A class may move or be
renamed; a part that changes needs a new format version, and a reader for the old one.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from uc_bridge.genes.signatures import GeneList, Signature
from uc_bridge.models.automl.estimator import AutoML
from uc_bridge.models.features import Scaled
from uc_bridge.models.gsp import Gsp
from uc_bridge.models.integrated import Integrated
from uc_bridge.models.lasso import Lasso
from uc_bridge.models.logitda import LogitDA, LogitDA49, SignatureRidge
from uc_bridge.models.logitda.classifiers import Classifier
from uc_bridge.models.logitda.standardise import Reference
from uc_bridge.models.markers import Marker
from uc_bridge.models.omc.estimator import OMC
from uc_bridge.models.omc.inputs import Chosen, Columns
from uc_bridge.models.primus.estimator import Primus
from uc_bridge.models.primus.features import Feature, Features
from uc_bridge.models.programmes import Programmes
from uc_bridge.models.ridge import Clinical, RandomGenes, Ridge
from uc_bridge.models.risk.estimator import ImmuneRisk
from uc_bridge.models.risk.published import Risk8
from uc_bridge.models.signature import SignatureMethod
from uc_bridge.models.state import KernelMachine, Linear, Neighbours, TreeEnsemble
from uc_bridge.pp.immune import ImmuneSet
from uc_bridge.pp.quantiles import Quantiles
from uc_bridge.r.adapters.pamr import PamFit
from uc_bridge.saved.inputs import Inputs
from uc_bridge.saved.training_ids import TrainingIds
from uc_bridge.tl.signature_score import SignatureScore
from uc_bridge.tl.subtypes.classifier import SubtypeClassifier
from uc_bridge.tl.subtypes.preparation import Preparation


@dataclass(frozen=True)
class Kind:
    name: str
    cls: type
    listed: str

    @property
    def parts(self) -> list[str]:
        return self.listed.split()


def _method(name: str, cls: type, state: str) -> Kind:
    """Of a method's fitted state, only what scores and explains is kept."""
    return Kind(name, cls, f"{state} threshold_ median_ notes_")


_LINEAR = "features_ weights_ intercept_"
_BALANCED = "features_ classifier_ importances_"
_PREDICTOR = "features_ predictor_ importances_"

KINDS = (
    _method("automl", AutoML, _PREDICTOR),
    _method("clinical", Clinical, _LINEAR),
    _method("gsp", Gsp, "classifier_"),
    _method("immune-risk", ImmuneRisk, _LINEAR),
    _method("integrated", Integrated, "programmes_ fields_ centre_ spread_ weights_ intercept_"),
    _method("lasso", Lasso, _LINEAR),
    _method("logitda", LogitDA, _BALANCED),
    _method("logitda49", LogitDA49, "features_ predictor_"),
    _method("marker", Marker, "sign_"),
    _method("omc", OMC, _PREDICTOR),
    _method("primus", Primus, _PREDICTOR),
    _method("random-genes", RandomGenes, _LINEAR),
    _method("ridge", Ridge, _LINEAR),
    _method("risk8", Risk8, "genes_ scale_"),
    _method("signature", SignatureMethod, "score_ sign_"),
    _method("signature-ridge", SignatureRidge, _BALANCED),
    Kind("balanced-classifier", Classifier, "predictor threshold held_out_median"),
    Kind(
        "centroids",
        PamFit,
        "classes genes overall spread shrunken prior threshold thresholds sizes cv_errors",
    ),
    Kind("chosen-columns", Chosen, "columns order means"),
    Kind("cohort-scaling", Reference, "genes fields scale centre spread"),
    Kind("columns", Columns, "genes fields blocks"),
    Kind("gene-list", GeneList, "name genes weights coefficient"),
    Kind("immune-set", ImmuneSet, "genes levels unit"),
    Kind(
        "inputs",
        Inputs,
        "genes scale scaling centre spread shares panel fields field_units burden_medians blocks "
        "required far_limit usual_limit",
    ),
    Kind("kernel-machine", KernelMachine, "vectors weights intercept kernel gamma"),
    Kind("linear", Linear, "weights intercept"),
    Kind("neighbours", Neighbours, "points targets count"),
    Kind("primus-feature", Feature, "name genes normalised ratio centre weights"),
    Kind("primus-features", Features, "parts immune unit noise seed medians"),
    Kind("programmes", Programmes, "members background places on_tpm centre"),
    Kind("quantiles", Quantiles, "genes target"),
    Kind("scaling", Scaled, "genes fields centre spread"),
    Kind(
        "signature-definition",
        Signature,
        "name summary formula lists high_means derived_from reference",
    ),
    Kind("signature-score", SignatureScore, "formula genes weights means reference"),
    Kind("subtype-classifier", SubtypeClassifier, "preparation pam"),
    Kind("subtype-preparation", Preparation, "genes medians mask_zeros quantiles"),
    Kind("training-ids", TrainingIds, "salt digests"),
    Kind(
        "trees",
        TreeEnsemble,
        "roots left right feature threshold missing_left value weight divisor offset "
        "single_precision logistic",
    ),
)
BY_NAME = {kind.name: kind for kind in KINDS}
BY_CLASS = {kind.cls: kind for kind in KINDS}


def pieces(value: Any) -> Iterator[Any]:
    """Each object of a kind above within a fitted state, the outermost first."""
    if kind := BY_CLASS.get(type(value)):
        yield value
        value = [getattr(value, part) for part in kind.parts]
    if isinstance(value, list | tuple):
        for item in value:
            yield from pieces(item)

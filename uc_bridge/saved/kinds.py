"""Everything that a model file may hold. A class of `models` joins by its `stored` decorator."""

from uc_bridge.genes.signatures import GeneList, Signature
from uc_bridge.models.registry import registry
from uc_bridge.models.storing import BY_CLASS, BY_NAME, pieces, stored
from uc_bridge.pp.immune import ImmuneSet
from uc_bridge.pp.quantiles import Quantiles
from uc_bridge.pp.scales import Platform
from uc_bridge.r.adapters.pamr import PamFit
from uc_bridge.saved.calibration import Calibration
from uc_bridge.saved.inputs import Inputs
from uc_bridge.saved.training_ids import TrainingIds
from uc_bridge.tl.signature_score import SignatureScore
from uc_bridge.tl.subtypes.classifier import SubtypeClassifier
from uc_bridge.tl.subtypes.preparation import Preparation

__all__ = ["BY_CLASS", "BY_NAME", "pieces"]

_OUTSIDE_MODELS = {
    "calibration": Calibration,
    "centroids": PamFit,
    "gene-list": GeneList,
    "immune-set": ImmuneSet,
    "inputs": Inputs,
    "platform": Platform,
    "quantiles": Quantiles,
    "signature-definition": Signature,
    "signature-score": SignatureScore,
    "subtype-classifier": SubtypeClassifier,
    "subtype-preparation": Preparation,
    "training-ids": TrainingIds,
}
for _name, _class in _OUTSIDE_MODELS.items():
    stored(_name)(_class)
registry()  # It imports every module of `models`.

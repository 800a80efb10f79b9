from .matching import match_genes as match_genes
from .signatures import Signature as Signature
from .symbols import resolve as resolve

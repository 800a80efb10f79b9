"""From what a user passes as `methods` and `scores` to registry entries."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from uc_bridge import io
from uc_bridge.errors import InputError, some
from uc_bridge.genes.own_lists import from_genes
from uc_bridge.io.tables.samples import match_samples
from uc_bridge.models import registry
from uc_bridge.models.custom import ScoreTable
from uc_bridge.models.signature import signature_spec
from uc_bridge.models.spec import MethodSpec

Methods = str | Sequence[Any] | Mapping[str, Any] | None
Scores: TypeAlias = str | Path | pd.DataFrame | pd.Series


def choose(methods: Methods, endpoint: str, scores: pd.DataFrame | None) -> list[MethodSpec]:
    """The entries, each under a name of its own."""
    if isinstance(methods, Mapping):
        methods = list(methods.items())
    elif methods is None or isinstance(methods, str):
        methods = ("default" if methods is None else methods).split(",")
    elif not isinstance(methods, Sequence):
        methods = [methods]
    specs = [spec for item in methods for spec in _specs(item, endpoint)]
    specs += [
        _score_spec(str(n), column) for n, column in (() if scores is None else scores.items())
    ]
    if not specs:
        raise InputError("No method was given. `uc-bridge methods` lists them.")
    chosen: dict[str, MethodSpec] = {}
    built_in = registry.registry()
    for spec in specs:
        if spec is built_in.get(spec.name):
            chosen[spec.name] = spec
        else:
            name = unused(f"user-{spec.name}" if spec.name in built_in else spec.name, chosen)
            chosen[name] = replace(spec, name=name)
    return list(chosen.values())


def unused(name: str, taken: Any) -> str:
    """The name, numbered if it is taken."""
    numbered = (f"{name}-{number}" for number in range(2, len(taken) + 3))
    return name if name not in taken else next(each for each in numbered if each not in taken)


def _specs(item: Any, endpoint: str, name: str | None = None) -> Iterator[MethodSpec]:
    if isinstance(item, str | Path):
        found = _from_text(item, endpoint)
        yield from [replace(found[0], name=name)] if name and len(found) == 1 else found
    elif isinstance(item, MethodSpec):
        yield replace(item, name=name) if name else item
    elif isinstance(item, Mapping):
        for key, value in item.items():
            yield from _specs(value, endpoint, str(key))
    elif hasattr(item, "fit"):
        yield _estimator_spec(item, name or _name_of(item))
    elif isinstance(item, list | tuple | set | pd.Index | np.ndarray) and len(item):
        if all(isinstance(gene, str) for gene in item):
            yield signature_spec(from_genes(name or "gene-list", sorted(item)))
        elif isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str):
            yield from _specs(item[1], endpoint, item[0])
        else:
            raise InputError(f"A gene list holds symbols as text, and this has {some(item)}.")
    else:
        raise InputError(
            f"{item!r} is not a method. Give a name from `uc-bridge methods`, a scikit-learn "
            "estimator, a list of genes, or the path of a gene list or GMT file."
        )


def _from_text(item: str | Path, endpoint: str) -> list[MethodSpec]:
    text, built_in = str(item).strip(), registry.registry()
    if isinstance(item, str):
        if text == "default":
            return [s for s in built_in.values() if s.default and endpoint in s.endpoints]
        if text.lower() in built_in or not (Path(text).is_file() or re.search(r"[./]", text)):
            return [registry.get(text.lower())] if text else []
    sets = io.read_gene_sets(Path(text))
    return [signature_spec(from_genes(name, genes)) for name, genes in sets.items()]


def _estimator_spec(estimator: Any, name: str) -> MethodSpec:
    return MethodSpec.of(name, estimator, "Your estimator: " + " ".join(repr(estimator).split()))


def _name_of(estimator: Any) -> str:
    final = estimator.steps[-1][1] if hasattr(estimator, "steps") else estimator
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "-", type(final).__name__).lower()


def _score_spec(name: str, column: pd.Series) -> MethodSpec:
    method = ScoreTable(column)
    summary = "Your scores. Their figures are honest only if they were made without these outcomes"
    return MethodSpec(name, method, summary, cost="instant")


def join_scores(scores: Scores, samples: pd.Index) -> pd.DataFrame:
    """A table of scores, under the cohorts' spelling of the sample IDs."""
    if isinstance(scores, str | Path):
        table, where = io.read_scores(scores), str(scores)
    else:
        table, where = _checked(scores), "The table of scores"
    found = match_samples(table.index, samples.unique())
    if not found:
        raise InputError(
            f"{where} shares no sample ID with the cohort: it has {some(table.index, 3)}, and the "
            f"cohort has {some(samples, 3)}. Put the cohort's IDs in its first column or index."
        )
    return table.loc[list(found)].rename(index=found)


def _checked(scores: pd.DataFrame | pd.Series) -> pd.DataFrame:
    table = scores.to_frame(scores.name or "score") if isinstance(scores, pd.Series) else scores
    table = table.set_index("sample") if "sample" in table else table
    table = table.set_axis(table.index.astype(str))
    if not table.index.is_unique:
        repeated = some(table.index[table.index.duplicated()])
        raise InputError(f"The table of scores repeats samples {repeated}. Keep one row for each.")
    numbers = table.apply(pd.to_numeric, errors="coerce").astype(float)
    if (wrong := table.notna() & ~np.isfinite(numbers)).any(axis=None):
        name = wrong.any().idxmax()
        raise InputError(
            f"The table of scores, column '{name}' holds {some(table.loc[wrong[name], name])}. "
            "Keep finite numbers only."
        )
    return numbers

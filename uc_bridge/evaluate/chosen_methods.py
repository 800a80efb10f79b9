"""From whatever a user passes as a method to registry entries."""

import difflib
import re
import zipfile
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from uc_bridge.columns import mutated_gene
from uc_bridge.errors import InputError, some
from uc_bridge.evaluate.supplied import model_spec, table_spec
from uc_bridge.genes.signatures import COLLECTION
from uc_bridge.io.signatures import (
    GENE_CONTAINERS,
    Facts,
    is_one_signature,
    names_a_gene,
    own_signatures,
)
from uc_bridge.io.tables.text import SUFFIXES
from uc_bridge.models import registry
from uc_bridge.models.clinical_rules import mutation_spec
from uc_bridge.models.registry import MethodSpec
from uc_bridge.models.signatures import collection_specs, signature_spec
from uc_bridge.models.supplied import SavedModel
from uc_bridge.pp.origins import NamedOrigin, joined_origins
from uc_bridge.saved.model import Model, load_model

Methods: TypeAlias = str | Path | Sequence[Any] | Mapping[str, Any] | pd.Series | Model | None
About = Mapping[str, Mapping[str, str]] | None


def choose(
    methods: Methods,
    endpoint: str,
    scores: pd.DataFrame | None = None,
    about: About = None,
    measured: Container[str] = (),
) -> list[MethodSpec]:
    """The entries, each under a name of its own.

    `about` gives `Facts` by name. The `measured` genes count as genes, whatever they are called.
    """
    if methods is None or isinstance(methods, str):
        items: Sequence[Any] = ("default" if methods is None else methods).split(",")
    else:
        items = methods if isinstance(methods, Sequence) else [methods]
    items = [part for item in items for part in _parts(item, measured)]
    if _is_gene_list(items, measured):
        items = [[word for word in items if word.strip()]]
    about = dict(about or {})
    # The tables show a user's `ifny` as `user-ifny`.
    for name in about.keys() & {f"user-{name}" for name in registry.registry()}:
        about[name.removeprefix("user-")] = about.pop(name)
    chooser = _Chooser(endpoint, about, measured)
    specs = [spec for item in items for spec in chooser.specs(item)]
    if scores is not None:
        specs += [chooser.column(scores, name) for name in scores]
    if not specs:
        raise InputError("No method was given. `uc-bridge methods` lists them.")
    built_in = registry.registry()
    own = [spec.name for spec in specs if spec is not built_in.get(spec.name)]
    if unknown := set(about) - set(own):
        raise InputError(
            f"Something is said about {some(sorted(unknown))}, but no signature, method or column "
            f"of scores of yours has that name. Yours are: {some(own, 10) or 'none'}."
        )
    chosen: dict[str, MethodSpec] = {}
    for spec in specs:
        if spec is built_in.get(spec.name) or _is_resized_control(spec, specs):
            chosen[spec.name] = spec
        else:
            name = unused(f"user-{spec.name}" if spec.name in built_in else spec.name, chosen)
            chosen[name] = replace(spec, name=name)
    return list(chosen.values())


def _parts(item: Any, measured: Container[str]) -> list[Any]:
    """Among several items, `CXCL9,IFNG` is a signature of its own, and `cyt,tmb` is two methods."""
    if not isinstance(item, str) or "," not in item or Path(item).is_file():
        return [item]
    words = [word.strip() for word in item.split(",") if word.strip()]
    return [("+".join(words), words)] if _is_gene_list(words, measured) else words


def _is_resized_control(spec: MethodSpec, specs: Sequence[MethodSpec]) -> bool:
    """The built-in random genes stay built in at any size, and so cost the user's own no power."""
    control = registry.get("random-genes")
    namesakes = [each for each in specs if each.name == control.name]
    return len(namesakes) == 1 and spec is namesakes[0] and spec.title == control.title


def choose_one(
    method: Any, endpoint: str, about: About = None, measured: Container[str] = ()
) -> MethodSpec:
    """For a function that takes one method."""
    is_listing = isinstance(method, Sequence) and len(method) > 0 and not _is_named_pair(method)
    spec, *others = choose(method if is_listing else [method], endpoint, None, about, measured)
    if others:
        raise InputError(f"Give one method, not {some(each.name for each in (spec, *others))}.")
    return spec


def unused(name: str, taken: Any) -> str:
    """The name, numbered if it is taken."""
    numbered = (f"{name}-{number}" for number in range(2, len(taken) + 3))
    return name if name not in taken else next(each for each in numbered if each not in taken)


def _names_a_method(word: str) -> bool:
    if mutated_gene(word):
        return True
    return (
        word in ("default", COLLECTION)
        or word.lower() in registry.registry()
        or Path(word).is_file()
    )


def _is_gene_list(items: Sequence[Any], measured: Container[str]) -> bool:
    """Whether several words are one signature's genes. Some may be symbols that nobody knows."""
    if not all(isinstance(item, str) for item in items):
        return False
    words = [item.strip() for item in items if item.strip()]
    genes = {word for word in words if names_a_gene(word, measured)}
    if len(words) < 2 or not genes or any(map(_names_a_method, words)):
        return False
    return not any(_could_be_a_method(word) for word in words if word not in genes)


def _could_be_a_method(word: str) -> bool:
    """A mistyped method or file must not be dropped as an unmeasured gene."""
    is_close = difflib.get_close_matches(word.lower(), registry.registry(), n=1, cutoff=0.8)
    has_file_name = "/" in word or Path(word).suffix[1:].isalpha()
    return word.islower() or has_file_name or bool(is_close)


def _method_or_gene_question(word: str) -> InputError:
    is_built_in = word.lower() in registry.registry()
    kind, spelling = ("method", word.lower()) if is_built_in else ("file", f"./{word}")
    for_method = f"ucb.models.get('{word}')" if spelling == word else f"'{spelling}'"
    return InputError(
        f"'{word}' is both a {kind} and a gene. For the {kind}, write {for_method}. For the gene, "
        f"give a file that lists it or, in Python, a named list: {{'mine': ['{word}', ...]}}."
    )


class _Chooser:
    def __init__(
        self, endpoint: str, about: Mapping[str, Mapping[str, str]], measured: Container[str]
    ) -> None:
        self.endpoint, self.about, self.measured = endpoint, about, measured
        self.facts = {name: Facts.of(name, stated) for name, stated in about.items()}

    def specs(self, item: Any, name: str | None = None) -> Iterator[MethodSpec]:
        item = item.strip() if isinstance(item, str) else item
        if _is_named_pair(item):
            yield from self.specs(item[1], item[0])
        elif isinstance(item, Mapping) and name is None and not is_one_signature(item):
            for key, value in item.items():
                yield from self.specs(value, str(key))
        elif isinstance(item, str) and mutated_gene(item):
            label = name or item
            yield mutation_spec(item, self.facts.get(label, Facts()).high_means, label)
        elif isinstance(item, str) and names_a_gene(item, self.measured):
            if _names_a_method(item):
                raise _method_or_gene_question(item)
            yield from self.specs([item], name or item)
        elif (found := _methods(item, self.endpoint)) is None:
            for signature in own_signatures(item, name, self.about):
                yield _with_origin(signature_spec(signature), signature.derived_from)
        else:
            for spec in found:
                if name and name != spec.name and len(found) == 1:
                    yield self._with_facts(replace(spec, name=name, display_name=None))
                else:
                    yield self._with_facts(spec)

    def column(self, scores: pd.DataFrame, name: Any) -> MethodSpec:
        high_means = self.facts.get(str(name), Facts()).high_means
        return self._with_facts(table_spec(scores, name, high_means), has_direction=False)

    def _with_facts(self, spec: MethodSpec, *, has_direction: bool = True) -> MethodSpec:
        is_built_in = spec is registry.registry().get(spec.name)
        facts = Facts() if is_built_in else self.facts.get(spec.name, Facts())
        if facts.unit or (facts.high_means and has_direction):
            raise InputError(
                f"'{spec.name}' has its own {'unit' if facts.unit else 'direction'}. A unit is for "
                "your own weights, and a direction for those, gene lists and columns of scores."
            )
        return _with_origin(spec, facts.derived_from)


def _with_origin(spec: MethodSpec, cohort: str | None) -> MethodSpec:
    """What the user says is added to what the method remembers."""
    origin = joined_origins(spec.derived_from, cohort)
    return replace(spec, derived_from=NamedOrigin(origin)) if cohort else spec


def _is_named_pair(item: Any) -> bool:
    """`("mine", method)`, as opposed to two genes."""
    if not (isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str)):
        return False
    method = item[1]
    if not isinstance(method, str) or mutated_gene(method):
        return True
    return method in registry.registry() or Path(method).is_file()


def _methods(item: Any, endpoint: str) -> list[MethodSpec] | None:
    """None for what can only be a signature."""
    if isinstance(item, MethodSpec):
        return [item]
    if isinstance(item, Model):
        return [model_spec(item, item.name)]
    if isinstance(item, SavedModel):
        return _methods(item.model, endpoint)
    if isinstance(item, str | Path):
        return _from_text(item, endpoint)
    if isinstance(item, (Mapping, *GENE_CONTAINERS)):
        return None
    if not hasattr(item, "fit"):
        raise InputError(
            f"{item!r} is not a method. Give a name from `uc-bridge methods`, a scikit-learn "
            "estimator, a saved model, or a signature: genes, weights by gene, or a file of them."
        )
    summary = "Your estimator: " + " ".join(repr(item).split())
    return [MethodSpec.of(_name_of(item), item, summary)]


def _from_text(item: str | Path, endpoint: str) -> list[MethodSpec] | None:
    text, built_in = str(item), registry.registry()
    path = Path(text)
    if isinstance(item, str):
        if text == "default":
            return [s for s in built_in.values() if s.default and endpoint in s.endpoints]
        if text == COLLECTION:
            return collection_specs()
        if text.lower() in built_in or not (path.is_file() or re.search(r"[./]", text)):
            return [_built_in(text)] if text else []
    is_archive = zipfile.is_zipfile(path) and path.suffix.lower() not in SUFFIXES
    if is_archive or path.suffix == ".ucb":
        return [model_spec(load_model(path), path.stem)]
    return None


def _built_in(word: str) -> MethodSpec:
    try:
        return registry.get(word.lower())
    except InputError as error:
        raise InputError(f"{error} Nor is '{word}' a known gene.") from None


def _name_of(estimator: Any) -> str:
    final = estimator.steps[-1][1] if hasattr(estimator, "steps") else estimator
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "-", type(final).__name__).lower()

"""Tables that hold several measures of each sample, such as counts beside TPM."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from uc_bridge.errors import InputError, some
from uc_bridge.io.expression.source import Expression, Options
from uc_bridge.io.tables.text import key

# Only its name says which unit a column of numbers is in.
_MEASURES = {
    "counts": r"(raw|read|est|expected)?[._ ]?(counts?|reads)|numreads|raw|unstranded",
    "tpm": r"tpm|abundance",
    "fpkm": r"[fr]pkm",
    None: r"cpm|vst|rlog|log2?[._ ]?(tpm|cpm|fpkm)|norm(ali[sz]ed)?([._ ]?counts?)?|strandedfirst",
}
_ANY = "|".join(_MEASURES.values())
_TAGGED = [
    re.compile(form, re.IGNORECASE)
    for form in (
        rf"(?P<sample>.*?)(^|[._: (-]+)(?P<tag>{_ANY})\)?",
        rf"(?P<tag>{_ANY})[._: -]+(?P<sample>.+)",
    )
]


def choose_measure(label: str, names: Sequence[str], options: Options) -> str:
    """The only measure, the one that --keep names, or that of the unit, by default counts."""
    form = _MEASURES.get(options.unit or "counts")
    of_unit = [name for name in names if form and re.fullmatch(form, key(name))]
    fits = [name for name in names if name in options.keep] or of_unit or names
    if len(fits) != 1:
        raise InputError(
            f"{label} holds several measures of each sample: {some(names, 10)}. Name the one to "
            "read with --keep."
        )
    return fits[0]


def one_measure(source: Expression, options: Options) -> Expression:
    """Of columns such as `S1_count` and `S1_TPM`, those of one measure, named by their samples."""
    columns: dict[str, dict[str, int]] = defaultdict(dict)
    for at, name in enumerate(source.samples):
        found = next(filter(None, (form.fullmatch(name) for form in _TAGGED)), None)
        tag, sample = (found["tag"], found["sample"]) if found else ("untagged", name)
        columns[tag][sample] = at
    tagged = {tag: set(found) for tag, found in columns.items() if tag != "untagged"}
    samples = max(tagged.values(), key=len, default=set())
    measures = [tag for tag, found in columns.items() if samples and samples <= found.keys()]
    if len(measures) < 2:
        return source
    if samples == {""}:
        raise InputError(
            f"{source.label} holds several measures of one sample: {some(measures)}. Gather one "
            "measure into a table with a column for each sample."
        )
    chosen = choose_measure(source.label, measures, options)
    names = {at: sample for sample, at in columns[chosen].items() if sample in samples}
    kept = source.subset(samples=np.isin(np.arange(len(source.samples)), list(names)))
    note = f"Read the '{chosen}' columns, and no others of {some(measures)}."
    return replace(kept, samples=list(names.values()), notes=[*source.notes, note])

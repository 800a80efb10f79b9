"""Numeric columns that are not samples: gene lengths, test statistics, a second measure.

They are recognised by name. A column that the clinical table lists is always a sample.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from uc_bridge.errors import InputError, option, some
from uc_bridge.io.expression.orientation import in_clinical
from uc_bridge.io.expression.source import Expression, Options, keep_or_ignore
from uc_bridge.io.tables.text import SUMMARY, key

# Matched with a space between a name's words.
_DESCRIPTION = re.compile(
    r"mean|median|average|p ?val|p ?adj|q ?val|fold ?change|log2? ?fc|length|entrez"
    r"|std? ?dev|(min|max) count"
    r"|\b(avg|cv|fdr|lfc|len|variance|(tx|cds|chrom|gene|hg\d\d) (start|end|pos))\b"
    r"|^(stat|log ?cpm|ave ?expr|start|end|stop|width|pos(ition)?|chr(om(osome)?)?|strand"
    r"|gc( ?content)?)$"
)
_MEASURES = {
    "counts": r"(raw|read|est|expected)?[._ ]?(counts?|reads)|numreads|raw|unstranded",
    "tpm": r"tpm|abundance",
    "fpkm": r"[fr]pkm",
    None: r"cpm|vst|rlog|log2?[._ ]?(tpm|cpm|fpkm)|norm(ali[sz]ed)?([._ ]?counts?)?|strandedfirst",
}
_ANY_MEASURE = "|".join(_MEASURES.values())
_TAGGED = [
    re.compile(form, re.IGNORECASE)
    for form in (
        rf"(?P<sample>.*?)(^|[._: (-]+)(?P<tag>{_ANY_MEASURE})\)?",
        rf"(?P<tag>{_ANY_MEASURE})[._: -]+(?P<sample>.+)",
    )
]
_FEWEST_VALUES, _MOST_GENES = 20, 3000


def only_samples(source: Expression, options: Options) -> Expression:
    """The table without its columns that are no samples."""
    source = _without_descriptions(_one_measure(source, options), options)
    _check_one_unit(source, options)
    return source


def _without_descriptions(source: Expression, options: Options) -> Expression:
    names = source.samples
    numbered = [name for name in names if re.search(r"\d", re.sub(r"(?i)log(2|10)", "", name))]
    described = [name for name in names if _DESCRIPTION.search(_spaced(name))]
    if len(set(described).intersection(numbered)) >= 0.75 * len(names):  # S1_mean, S2_mean
        described = [name for name in described if name not in numbered]
    ids = set(numbered).difference(described)
    # Sample IDs usually have a digit and share a prefix. So TCGA-XF-AAME is a sample by its prefix,
    # and `score2` is suspect because no other name starts like it.
    starts = Counter(name[:3] for name in ids)
    words = [n for n in names if n not in ids and n not in described and n[:3] not in starts]
    lone = [n for n in sorted(ids) if starts[n[:3]] == 1 and re.match(r"[A-Za-z][a-z]{2}", n)]
    words += lone if len(lone) <= len(ids) / 5 else []
    if not (words or described):
        return source
    decided = options.keep | options.ignore | in_clinical(names, options.clinical)
    described = [name for name in described if name not in decided]
    words = [name for name in words if name and name not in decided and not SUMMARY.fullmatch(name)]
    if len(described) >= max(2, len(words)) and len(described) + len(words) == len(names):
        raise InputError(
            f"{source.label} holds statistics about genes ({some(names)}), and no samples. Import "
            f"the table that they were computed from, or name the samples with {option('keep')}."
        )
    words = [name for name in words if not np.isnan(source.values[names.index(name)]).all()]
    if words and len(ids) > 1:
        raise InputError(
            f"{source.label}: {some(words, 10)} could be samples, or numbers that describe the "
            f"genes. {keep_or_ignore(words, 'samples')}"
        )
    if not described:
        return source
    note = f"Left out, as describing the genes ({option('keep')} overrules this): "
    return replace(
        source.subset(samples=~np.isin(names, described)),
        notes=[*source.notes, f"{note}{some(described, 30)}."],
        skipped_labels=(*source.skipped_labels, *described),
    )


def _spaced(name: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).strip().casefold()


def _check_one_unit(source: Expression, options: Options) -> None:
    """Refuse a mix of whole-number and decimal columns, which cannot be in one unit."""
    values = source.values[:, :: source.values.shape[1] // _MOST_GENES + 1]
    filled, decimals = (np.abs(values) > 0).sum(axis=1), (values % 1 > 0).sum(axis=1)
    names = np.array(source.samples)
    is_judged = (filled >= _FEWEST_VALUES) & ~np.isin(names, list(options.ignore))
    whole = names[is_judged & (decimals == 0)].tolist()
    decimal = names[is_judged & (decimals > 0.8 * filled)].tolist()
    fewer = min(decimal, whole, key=len)
    if not options.keep.issuperset(fewer) and set(fewer) - in_clinical(fewer, options.clinical):
        raise InputError(
            f"{source.label} has whole numbers in {some(whole, 3)} and decimals in "
            f"{some(decimal, 3)}, which are hardly one unit. {keep_or_ignore(fewer, 'samples')}"
        )


def choose_measure(label: str, names: Sequence[str], options: Options) -> str:
    """The only measure, the one that the user keeps, or that of the unit, by default counts."""
    form = _MEASURES.get(options.unit or "counts")
    of_unit = [name for name in names if form and re.fullmatch(form, key(name))]
    fits = [name for name in names if name in options.keep] or of_unit or names
    if len(fits) != 1:
        raise InputError(
            f"{label} holds several measures of each sample: {some(names, 10)}. Name the one to "
            f"read, as in {option('keep', list(names[:1]))}."
        )
    return fits[0]


def _one_measure(source: Expression, options: Options) -> Expression:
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

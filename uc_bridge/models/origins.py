"""Recognising the cohort that a published model was derived from."""

import hashlib
import re
import tomllib
from functools import cache
from importlib.resources import files
from pathlib import PurePath

from anndata import AnnData

from uc_bridge.cohort import info
from uc_bridge.pp.merge_record import members

_FEWEST_NUMBERS = 3


@cache
def _origins() -> dict[str, dict[str, str]]:
    text = files(__package__).joinpath("origins.toml").read_text(encoding="utf-8")
    return {_letters(name): entry for name, entry in tomllib.loads(text).items()}


def is_origin(cohort: AnnData, origin: str | None) -> bool:
    """Whether a cohort is one that methods were derived from.

    Parameters
    ----------
    cohort
        Any cohort.
    origin
        `imvigor210`, `snyder2017`, `tcga-blca` or `gse13507`, which are also known by their sample
        IDs, or any other cohort's name or file.

    Returns
    -------
    True if the cohort has that name, or holds any of that cohort's samples.
    """
    return origin is not None and any(_samples_of(cohort, origin))


def from_origin(cohort: AnnData, origin: str | None) -> list[bool]:
    """For each sample, whether it is from `origin` or from a cohort that shares its patients."""
    if origin is None:
        return [False] * cohort.n_obs
    relative = _entry(origin).get("shares_patients_with", origin)
    both = zip(_samples_of(cohort, origin), _samples_of(cohort, relative), strict=True)
    return [own or shared for own, shared in both]


def is_known(origin: str) -> bool:
    """Whether it is a public cohort, which is recognised under any name."""
    return bool(_entry(origin))


def _entry(origin: str) -> dict[str, str]:
    named = (entry for entry in _origins().values() if entry.get("short_name") == _letters(origin))
    return _origins().get(_letters(origin)) or next(named, {})


def _samples_of(cohort: AnnData, origin: str) -> list[bool]:
    known, record = _entry(origin), info(cohort)
    if not known:
        # A subset's name ends in brackets.
        whole = {_stem(record.name.partition("[")[0]), _stem(record.sources.get("cohort", ""))}
        return [_stem(origin) in {*whole, _stem(member)} for member in members(cohort)]
    if known.get("short_name", _letters(origin)) in _letters(record.name):
        return [True] * cohort.n_obs
    if numbers := known.get("number_digests", "").split():
        found = [_digest(sample.lstrip("X0")) in numbers for sample in cohort.obs_names]
        # Most of the cohort's own numbers must be among them.
        numbered = sum(sample.removeprefix("X").isdecimal() for sample in cohort.obs_names)
        enough = sum(found) >= max(_FEWEST_NUMBERS, numbered / 2)
        return [each and enough for each in found]
    pattern, digests = known.get("sample_pattern"), set(known.get("sample_digests", "").split())
    return [
        bool(pattern and re.match(pattern, sample.upper())) or _digest(sample) in digests
        for sample in cohort.obs_names
    ]


def _stem(name: str) -> str:
    return _letters(PurePath(name).name.removesuffix(".h5ad"))


def _digest(sample: str) -> str:
    return hashlib.sha256(sample.encode()).hexdigest()[:10]


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())

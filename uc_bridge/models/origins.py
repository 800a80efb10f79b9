"""Whether a method was derived from the patients that it is given."""

from pathlib import PurePath

from anndata import AnnData

from uc_bridge.cohort import PUBLIC_COHORT, info
from uc_bridge.pp.merge_record import members
from uc_bridge.pp.public_cohorts import letters, outcome_evidence, public_cohort, public_patients


class NamedOrigin(str):
    """An origin that the user gave. It means the cohort of that name, whoever its patients are."""

    __slots__ = ()


def is_origin(cohort: AnnData, origin: str | None) -> bool:
    """Whether a cohort is one that methods were derived from.

    Parameters
    ----------
    cohort
        Any cohort.
    origin
        `imvigor210`, `snyder2017`, `tcga-blca` or `gse13507`, which are known by their patients
        and never by a name. Or the name or file of any other cohort.

    Returns
    -------
    True if the cohort holds any of that cohort's samples.
    """
    return origin is not None and any(_samples_of(cohort, origin, relatives=False))


def from_origin(cohort: AnnData, origin: str | None) -> list[bool]:
    """For each sample, whether it is from `origin` or from a cohort that shares its patients."""
    return [False] * cohort.n_obs if origin is None else _samples_of(cohort, origin, relatives=True)


def is_known(origin: str) -> bool:
    """Whether it is a public cohort, which is recognised under any name."""
    return public_cohort(origin) is not None


def unknown_origin(cohort: AnnData, origin: str) -> str | None:
    """Why it cannot be told whether a cohort that was not recognised has patients of `origin`."""
    entry, record = public_cohort(origin), info(cohort)
    if (
        not entry
        or not entry.outcome_digests
        or record.simulated
        or any(from_origin(cohort, origin))
    ):
        return None
    found = outcome_evidence(cohort, entry)
    why = "it has no overall survival to recognise them by"
    if found.tested:
        why = (
            f"{found.count} of its {found.tested} patients have the outcomes of one, and chance "
            f"would give about {found.by_chance:.0f}"
        )
    return (
        f"It is unknown whether '{record.name}' holds patients of {entry.title}: {why}. If it "
        f"does, write '{entry.name}' for them in a clinical column named '{PUBLIC_COHORT}'."
    )


def _samples_of(cohort: AnnData, origin: str, *, relatives: bool) -> list[bool]:
    entry, record = public_cohort(origin), info(cohort)
    whole = {_stem(record.part_of or record.name), _stem(record.sources.get("cohort", ""))}
    named = members(cohort).map(lambda member: _stem(origin) in {*whole, _stem(member)})
    if entry is None:
        return named.tolist()
    wanted = [entry.name, entry.shares_patients_with] if relatives else [entry.name]
    recognised = public_patients(cohort).isin(wanted)
    return (recognised | named if isinstance(origin, NamedOrigin) else recognised).tolist()


def _stem(name: str) -> str:
    return letters(PurePath(name).name.removesuffix(".h5ad"))

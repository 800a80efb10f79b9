"""Any study of cBioPortal: its archive, checked against the digests in the datahub repository."""

import hashlib
import re
import tarfile
import zlib
from functools import partial
from pathlib import Path, PurePosixPath

from uc_bridge.datasets.catalogue import Dataset, Supply
from uc_bridge.datasets.readers import Parts
from uc_bridge.errors import InputError, option, some
from uc_bridge.io.formats import portals
from uc_bridge.io.tables.archives import is_archive, unpacked
from uc_bridge.runtime.download import NotFoundError, download

_CHECKED = re.compile(r"(?i)data_(clinical|mrna|expression|rna_seq|mutations|gene_panel).*\.txt")
_NOT_TUMOUR_LEVELS = re.compile(r"(?i)normals?(_|\.)|outliers")
# What a profile's own description says of its unit. The first that fits counts: many a file that
# is named after TPM or FPKM holds logarithms, and RSEM's values are scaled to their upper quartile.
_UNITS = {
    r"z ?scores?": "zscore",
    r"log2?": "log2",
    r"tpm": "tpm",
    r"[fr]pkm": "fpkm",
    r"rsem": "intensity",
}


def read_cbioportal(dataset: Dataset, supply: Supply) -> Parts:
    archive = dataset.remote("archive")
    if supply.path is None:
        given = supply.download(archive, check=partial(_problem, dataset, supply))
    else:
        given = supply.file or supply.local(archive.name) or supply.path
    study = supply.cleanup.enter_context(unpacked(given)) if is_archive(given) else given
    folder = study if study.is_dir() else study.parent
    if not portals.has_cbioportal_clinical(folder):
        raise InputError(
            f"{given} has no clinical files of cBioPortal. Give {option('path')} the study's "
            f"archive or folder, from {archive.url}"
        )
    for table in portals.cbioportal_clinical_files(folder):
        supply.record(table.stem.removeprefix("data_"), table)
    mutations = folder if any(folder.glob("data_mutations*.txt")) else None
    if (file := _expression(dataset, folder) if study.is_dir() else study) is None:
        return Parts(None, folder, mutations=mutations, needs_mutations=False)
    supply.record("expression", file)
    unit = _stated_unit(file, supply)
    return Parts(file, folder, unit=unit, mutations=mutations, needs_mutations=False)


def _expression(dataset: Dataset, folder: Path) -> Path | None:
    """The profile that the name picks, or else the study's only one. Z-scores are a last resort."""
    files = {file.stem.removeprefix("data_"): file for file in portals.expression_files(folder)}
    if dataset.profile:
        candidates = [dataset.profile] if dataset.profile in files else []
    else:
        candidates = [name for name in files if not _NOT_TUMOUR_LEVELS.search(files[name].name)]
        candidates = [name for name in candidates if "zscore" not in name.lower()] or candidates
    if len(candidates) == 1:
        return files[candidates[0]]
    if not candidates and not dataset.profile:
        return None
    study = f"cbioportal:{dataset.series}"
    if not files:
        raise InputError(f"{study} has no expression. Fetch it under that name alone.")
    choices = some((f"{study}:{name}" for name in candidates or files), 10)
    raise InputError(f"Name one of the expression profiles of {study}: {choices}.")


def _stated_unit(file: Path, supply: Supply) -> str | None:
    stated = portals.description_of(file)
    texts = (file.stem, stated.get("profile_name", ""), stated.get("profile_description", ""))
    words = re.sub(r"[\W_]+", " ", " ".join(texts).lower())
    for pattern, unit in _UNITS.items():
        if found := re.search(rf"\b{pattern}\b", words):
            supply.log.append(f"The study describes {file.name} as '{found[0]}'.")
            return unit
    return None


def _problem(dataset: Dataset, supply: Supply, archive: Path) -> str | None:
    """What is wrong with a new archive. It is checked only now, so that it later opens offline."""
    checked, unlisted = [], []
    try:
        digests = _digests(archive)
    except (tarfile.TarError, EOFError, zlib.error):
        return "it is not a whole archive"
    for name, digest in digests.items():
        listed = _listed_digest(dataset, name)
        if listed is None:
            unlisted.append(name)
        elif listed == digest:
            checked.append(name)
        else:
            return f"its {name} does not have the SHA-256 that cBioPortal's datahub lists"
    if checked:
        supply.log.append(f"{some(checked, 10)} have the SHA-256 that the datahub lists.")
    if unlisted:
        supply.log.append(f"Not checked, as the datahub lists no SHA-256: {some(unlisted, 10)}.")
    return None


def _digests(archive: Path) -> dict[str, str]:
    """The SHA-256 of each file that may be read. Subfolders hold none of those."""
    found = {}
    with tarfile.open(archive) as tar:
        for member in tar:
            path = PurePosixPath(member.name)
            if member.isfile() and len(path.parts) <= 2 and _CHECKED.fullmatch(path.name):
                content = tar.extractfile(member)
                found[path.name] = hashlib.file_digest(content, "sha256").hexdigest()  # type: ignore[call-overload]
    return found


def _listed_digest(dataset: Dataset, file: str) -> str | None:
    """The digest in the file's Git LFS pointer."""
    remedy = f"It holds the checksum of {file}. Try again, or give the study with {option('path')}."
    try:
        pointer = download(dataset.remote("pointer", file=file).url, remedy=remedy)
    except NotFoundError:
        return None
    found = re.search(rb"^oid sha256:([0-9a-f]{64})$", pointer.read_bytes(), re.MULTILINE)
    pointer.unlink()  # Studies are revised.
    return found[1].decode() if found else None

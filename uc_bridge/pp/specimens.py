"""What a sample is: its cancer, tumour or normal tissue, and its visit.

These facts are no model's input. Each is read from the columns of `obs` whose headers state it,
so it is found alike after an import, in a stored cohort and in columns that were set in Python.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from anndata import AnnData

UROTHELIAL = "urothelial"
TUMOUR, NORMAL = "tumour", "normal"
BEFORE, DURING = "before", "during"
SEVERAL = " | "
"""Between the values that a sample's several clinical rows give for one column."""

Reader = Callable[[str], str | None]


def cancers(cohort: AnnData) -> pd.Series:
    """Each sample's cancer, as `cancer_named` gives it, or missing."""
    return stated(cohort.obs, "cancer")[0]


def cohort_cancers(cohort: AnnData) -> tuple[str, ...]:
    """The cancers that a cohort states, in alphabetical order: none, one or several."""
    return tuple(sorted(cancers(cohort).dropna().unique()))


def tissues(cohort: AnnData) -> pd.Series:
    """For each sample `tumour`, `normal` or missing."""
    return stated(cohort.obs, "tissue")[0]


def visits(cohort: AnnData) -> pd.Series:
    """For each sample `before` treatment, `during` (or after) it, or missing."""
    return stated(cohort.obs, "visit")[0]


def stated(obs: pd.DataFrame, fact: str) -> tuple[pd.Series, list[str]]:
    """A fact's value for each sample, and the columns that gave it.

    A column with the fact's name and in its vocabulary settles it. Otherwise the plainest header
    that gives a value counts, except that any column's `normal` overrules `tumour`.
    """
    if fact in obs and _is_in_vocabulary(obs[fact], fact):
        return read_cells(obs[fact], READERS[fact]), [fact]
    readings = [(name, read_cells(cells, read)) for name, cells, read in _columns(obs, fact)]
    if fact == "tissue":
        readings.append(("", read_cells(obs.index.to_series(), _tissue_of_barcode)))
    values, columns = np.full(len(obs), np.nan, dtype=object), []
    for name, found in readings:
        is_new = found.notna().to_numpy() & pd.isna(values)
        if fact == "tissue":
            is_new |= (found == NORMAL).to_numpy() & (values != NORMAL)
        values[is_new] = found.to_numpy()[is_new]
        if name and is_new.any():
            columns.append(name)
    return pd.Series(values, obs.index, dtype=object, name=fact), columns


def _is_in_vocabulary(cells: pd.Series, fact: str) -> bool:
    """Whether every known cell is already one of the fact's values."""
    return all(READERS[fact](str(cell)) == cell for cell in cells.dropna().unique())


def read_cells(cells: pd.Series, read: Reader) -> pd.Series:
    """What `read` makes of each cell, and NaN where that is nothing or several things."""
    meanings = {}
    for cell in cells.dropna().unique():
        found = {read(part) for part in str(cell).split(SEVERAL)} - {None}
        meanings[cell] = found.pop() if len(found) == 1 else None
    values = [np.nan if (value := meanings.get(cell)) is None else value for cell in cells]
    return pd.Series(values, cells.index, dtype=object, name=cells.name)


def _columns(obs: pd.DataFrame, fact: str) -> Iterator[tuple[str, pd.Series, Reader]]:
    """The columns whose headers state the fact, the plainest first, each with its reader."""
    columns = sorted(
        ((str(name), cells) for name, cells in obs.items()),
        key=lambda column: (column[0] != fact, column[0]),
    )
    for pattern, read in _HEADERS[fact]:
        for name, cells in columns:
            if re.fullmatch(pattern, _words(_EXPORT.sub("", name)).replace(" ", "")):
                yield name, cells, read


def _words(text: str) -> str:
    return re.sub(r"[\W_]+", " ", unicodedata.normalize("NFKC", text).casefold()).strip()


# What the exports of GDC, Xena, GEO and ArrayExpress put around a header.
_EXPORT = re.compile(
    r"(?i)^(project|cases|diagnoses|samples)\.(?=\w+_)|^characteristics\W"
    r"|[:.]ch1$|\.(project|diagnoses|samples)$"
)
_MISSING = re.compile(r"|n ?a|n ?d|nan|none|null|unk(nown)?|missing|not \w+")

# Each cancer's names, and then its codes in TCGA and OncoTree. The first that fits counts, so that
# a melanoma of the urethra is a melanoma, and a tumour of the renal pelvis is urothelial.
_CANCERS = {
    "melanoma": (r"melanomas?", "skcm uvm mel acrm um mup"),
    "lymphoma": (r"lymphomas?", "dlbc dlbcl"),
    "leukaemia": (r"leuka?emias?", "laml aml"),
    "sarcoma": (r"(?!carcino)\w*sarcomas?", "sarc"),
    "biliary": (r"gall ?bladder|biliary|bile duct|cholangio\w*", "chol gbc ihch ehch"),
    UROTHELIAL: (
        r"uroth?el\w+|bladder|transitional|(renal|kidney) pelvi[sc]|ureter\w*|urethra\w*"
        r"|upper (urinary )?tract|urinary tract",
        "blca blc utuc ucu uc muc ubc mubc ucb ucc tcc mibc nmibc blsc blad",
    ),
    "small-cell lung": (r"(?<!non )small cell (\w+ )*lung|lung small cell", "sclc"),
    "lung": (r"lung|non ?small cell", "nsclc luad lusc"),
    "kidney": (r"kidney|renal", "rcc mrcc ccrcc prcc chrcc kirc kirp kich"),
    "head and neck": (r"head (and )?neck", "hnsc hnscc scchn"),
    "breast": (r"breast", "brca tnbc"),
    "colorectal": (r"colorectal|colon|rectal|rectum", "crc coad read coadread"),
    "oesophagogastric": (r"gastric|stomach|\w*esophag\w+", "stad esca escc egc gej"),
    "liver": (r"liver|hepatocellular", "lihc hcc"),
    "pancreatic": (r"pancrea\w+", "paad pdac"),
    "prostate": (r"prostat\w+", "prad crpc mcrpc"),
    "ovarian": (r"ovar(y|ian)", "ov hgsoc"),
    "endometrial": (r"endometri(al|um)|uterine corpus", "ucec"),
    "cervical": (r"cervi(x|cal)", "cesc"),
    "glioma": (r"gliomas?|glioblastomas?", "gbm lgg"),
    "mesothelioma": (r"mesotheliomas?", "meso"),
    "thyroid": (r"thyroid", "thca"),
}
_MALIGNANCY = re.compile(r"\b(cancers?|\w+omas?|leuka?emias?)\b")
_SPECIMEN = re.compile(r"\b(metastas[ie]s|mets?|biopsy|nodes?|normal|healthy|benign|control)\b")
_SITE = re.compile(
    r"\b(liver|lung|kidney|renal|bladder|cervical|ovarian|colon) "
    r"(metastas[ie]s|mets?|biopsy|lymph)\b"
    r"|\bmetasta\w+ (to|in) (the )?\w+|\b(normal|healthy|benign) \w+"
)
# Words for a tumour's histology, subtype or extent, which do not say what cancer it is.
_NO_CANCER = re.compile(
    r"\b(\d+|[ivx]+[abc]?|p?t[\dai]\w*|yes|no|true|false|[a-z]|pos(itive)?|neg(ative)?"
    r"|present|absent|nos|and|or|with|of|in|situ|cis"
    r"|non|cancers?|(adeno)?carcinomas?|adeno|tumou?rs?|malignant|neoplasms?|solid|disease|primary"
    r"|metastatic|recurrent|advanced|locally|localized|muscle|(non)?invasive|superficial|visceral"
    r"|high|low|grade|stage|mixed|pure|variant|histology|differentiation|(sub)?type|like|cells?|scc"
    r"|(non|adeno)?squamous|(micro|non)?papillary|small|large|clear|neuroendocrine|sarcomatoid"
    r"|plasmacytoid|nested|glandular|signet|ring|lymphoepithelioma|luminal|basal|neuronal)\b"
)


def cancer_named(text: str) -> str | None:
    """A plain name such as `urothelial` or `melanoma`, or else the text in lower case.

    None for a histological subtype, a stage or a kind of specimen, which name no cancer.
    """
    if known := _known_cancer(text):
        return known
    words = _words(text)
    if _MISSING.fullmatch(words) or _SPECIMEN.search(words):
        return None
    return " ".join(text.casefold().split()) if _NO_CANCER.sub("", words).strip() else None


def _known_cancer(text: str) -> str | None:
    words = _words(text)
    if re.search(r"\bnon ?(melanoma|urothelial|bladder|transitional)\b", words):
        return None
    words = _SITE.sub("", words)
    for cancer, (names, codes) in _CANCERS.items():
        if re.search(rf"\b({names})\b", words) or set(codes.split()) & set(words.split()):
            return cancer
    return None


def _diagnosed(text: str) -> str | None:
    """Under `disease` or `tumor type`, unknown text counts only if it is called a cancer."""
    return cancer_named(text) if _MALIGNANCY.search(_words(text)) else _known_cancer(text)


def _project(text: str) -> str | None:
    code = re.fullmatch(r"tcga ([a-z]{2,4})", _words(text))
    return cancer_named(code[1]) if code else None


def _tissue_named(text: str) -> str | None:
    """`tumour` or `normal`, where the text says so. A site, such as `Liver`, says neither."""
    words = _words(text)
    if re.search(r"\b(matched|paired|with|and) normal\b", words) and words.startswith("tum"):
        return TUMOUR
    if re.search(
        r"\b(normal(?! like)|healthy|benign|adjacent|surrounding|nat|blood|pbmcs?"
        r"|(para|peri|non) ?(tumo|cancer|malignan|neoplas)\w*)\b",
        words,
    ):
        return NORMAL
    is_tumour = re.search(r"\b(tumou?r\w*|primary|metasta\w+|recurren\w+|malignant)\b", words)
    return TUMOUR if is_tumour or _MALIGNANCY.search(words) else None


def _tumour_or_normal(text: str) -> str | None:
    """Under a header that offers these two, a letter is enough."""
    return {"t": TUMOUR, "n": NORMAL}.get(_words(text)) or _tissue_named(text)


def _group(text: str) -> str | None:
    """A `group` may be of anything, such as `normal weight`, so only the bare words count."""
    is_bare = re.fullmatch(r"(adjacent |primary )?(tumou?r|normal)( tissue)?", _words(text))
    return _tissue_named(text) if is_bare else None


def _tissue_of_barcode(sample: str) -> str | None:
    """TCGA numbers tumours from 01 to 09, and normal tissue and controls from 10."""
    code = re.match(r"tcga \w{2} \w{4} (\d)\d(?!\d)", _words(sample))
    return None if code is None else TUMOUR if code[1] == "0" else NORMAL


_THERAPY = r"( ?(treat\w*|(immuno)?therapy|tx|rx|dose|ici|icb|io|biopsy))*"
_BEFORE = re.compile(
    rf"(pre|before|prior to|baseline){_THERAPY}|screening|c(ycle)? ?1 ?d(ay)? ?1|(week|day) ?0"
)
_DURING = re.compile(
    rf"(on|post|during|after|early during){_THERAPY}|edt|eot|end of treatment|(week|day) ?[1-9]\d*"
    r"|c(ycle)? ?([2-9]|[1-9]\d)( ?d(ay)? ?\d+)?|(at |on |post )?progression"
)


def phase_of(label: str) -> str | None:
    """`before` or `during` treatment, where the label says so. After treatment is `during`."""
    words = _words(label)
    return BEFORE if _BEFORE.fullmatch(words) else DURING if _DURING.fullmatch(words) else None


READERS: dict[str, Reader] = {
    "cancer": cancer_named,
    "tissue": _tumour_or_normal,
    "visit": phase_of,
}
"""For each fact, the meaning of a cell in a column that is declared to hold it."""

# Headers without case or punctuation, the plainest first.
_HEADERS: dict[str, list[tuple[str, Reader]]] = {
    "cancer": [
        ("cancer|(primary)?cancer(type|name)|typeofcancer|primarycancer", cancer_named),
        (
            "cancertype(detailed|abbreviation|acronym)|tcgapancanatlascancertypeacronym",
            cancer_named,
        ),
        ("oncotree(code)?", cancer_named),
        ("(tcga)?(project|study)(id|name)?", _project),
        (
            "(primary)?(disease|diagnosis|tumou?rtype)|disease(type|state|name)|indication"
            "|(tumou?r)?entity|malignancy|cancerdiagnosis|tcga(project|study)",
            _diagnosed,
        ),
        ("(tumou?r)?histology|histologic(al)?(type|diagnosis)", _known_cancer),
    ],
    "tissue": [
        ("tumou?r(or|vs)?normal(status)?|normal(or|vs)?tumou?r", _tumour_or_normal),
        ("tissue|(sample|tissue|specimen)type", _tumour_or_normal),
        (
            "(sample|tissue|specimen)(class|status)|biologicalsource|sourcename(ch1)?"
            "|disease(state)?",
            _tissue_named,
        ),
        ("(sample)?(condition|group)", _group),
    ],
    "visit": [
        (
            r"visit(name|pre\w+)?|(biopsy|sample|sampling|collection|treatment)?tim(epoint|ing)"
            r"|(biopsy|sample|sampling|collection)(time|visit)|timeofbiopsy|(sample)?treatment"
            r"|pre(or|vs)?(on|post)(treatment)?|sampletype|time|biopsy(pre\w+)?",
            phase_of,
        ),
        ("(biopsy|sample)?treatment(status|phase)", phase_of),
    ],
}

"""The other names of genes that come with uc_bridge, and so are the same on every machine."""

import gzip
import re
import tomllib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Literal

FILE = "synonyms.tsv.gz"

_UPPER_CASE_ORF = re.compile(r"^(C[\dXY]+)ORF(?=\d)")
# Before a digit, a dot may be a version or the number of a duplicate.
_DOT_FOR_HYPHEN = re.compile(r"\.(?=[A-Za-z])")
_ENSEMBL = re.compile(r"ENSG(?:R|0)(\d{10})(?:\.\d+(?:_\d+)?)?(?:_PAR_Y)?")


def bare_id(name: str) -> str:
    """An Ensembl gene ID without its version or its mark for chromosome Y; else the name.

    GENCODE marks the copy on Y by `_PAR_Y`, and in older releases by an R for the first zero.
    """
    found = _ENSEMBL.fullmatch(name)
    return f"ENSG0{found[1]}" if found else name


def standard_spelling(name: str) -> str:
    """C17ORF53 as C17orf53, and R's HLA.A as HLA-A. Other case is kept: it may show the species."""
    name = _DOT_FOR_HYPHEN.sub("-", name) if "." in name else name
    return _UPPER_CASE_ORF.sub(r"\1orf", name) if "ORF" in name else name


@cache
def renamed(section: Literal["previous", "later", "mitochondrial", "ensembl"]) -> dict[str, str]:
    """A section of `renamed.toml`: from the other name to the symbol."""
    text = files(__package__).joinpath("renamed.toml").read_text(encoding="utf-8")
    return dict(pair.split(">") for pair in tomllib.loads(text)[section].split())


@cache
def symbol_of() -> Mapping[str, str]:
    """The symbol for each name that belongs to just one gene."""
    text = gzip.decompress(files(__package__).joinpath(FILE).read_bytes()).decode()
    table = dict(line.split("\t") for line in text.splitlines()[1:])
    return table | renamed("previous") | renamed("later")

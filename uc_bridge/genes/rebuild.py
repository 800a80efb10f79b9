"""`python -m uc_bridge.genes.rebuild` writes the built-in synonyms afresh from org.Hs.eg.db."""

import gzip
import re
from pathlib import Path

from uc_bridge.genes.symbols import FILE, load, renamed

_FIRST_PLACEHOLDER = 50_000  # Genes with lower IDs had symbols before today's annotations.


def synonyms_text() -> str:
    """A line of credit, then an alias and its symbol on each line."""
    catalogue = load()
    symbols = {
        alias: genes[0]
        for alias, genes in catalogue.aliases.items()
        if len(genes) == 1 and alias not in catalogue.current
    }
    # A list or model made before a gene had its symbol calls it LOC and its Entrez ID.
    for entrez, (symbol, *_) in ((i, genes) for i, genes in catalogue.ids.items() if i.isdecimal()):
        if int(entrez) >= _FIRST_PLACEHOLDER and not symbol.startswith("LOC"):
            symbols[f"LOC{entrez}"] = symbol
    # A word can be told from a gene only if every symbol without a digit is known.
    plain = {name for name in catalogue.current if not re.search(r"\d", name)}
    symbols |= {name: name for name in plain - {*symbols.values(), *renamed("later")}}
    lines = [f"{name}\t{symbol}\n" for name, symbol in symbols.items()]
    return "".join([f"# NCBI Gene, through {catalogue.label}\n", *sorted(lines)])


if __name__ == "__main__":
    Path(__file__).with_name(FILE).write_bytes(gzip.compress(synonyms_text().encode(), mtime=0))

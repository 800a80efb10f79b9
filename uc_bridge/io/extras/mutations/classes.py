"""What a call does to its gene, in the terms of MAF, Funcotator, ANNOVAR, VEP or SnpEff."""

import re

import pandas as pd

from uc_bridge.io.extras.mutations.calls import KINDS, SILENT, UNCLASSIFIED

# Terms are matched whole, in lower case and without punctuation or a closing `variant`.
_INDEL = r"(del|ins|indel|deletion|insertion|(block)?substitution)"
_TERMS = {
    "nonsense": r"nonsense|stopgain(ed)?",
    "frameshift": rf"frameshift{_INDEL}?|frameshift(truncation|elongation)",
    "splice site": r"splic(e|ing)(site)?(acceptor|donor)?|essentialsplice(site)?",
    "in-frame": rf"(conservative|disruptive)?(inframe|nonframeshift){_INDEL}?|itd",
    "missense": r"(conservative)?missense|nonsynonymous(coding)?|rareaminoacid",
    "other": rf"nonstop|(start|stop)(los[st]|codon{_INDEL}?)|startgain|translationstartsite"
    r"|initiatorcodon|proteinaltering|transcriptablation|exonloss",
    "promoter": r"promoter",
    "amplification": r"transcriptamplification",
    # Edges of splice sites and new upstream starts leave the protein alone, as MAF has it.
    SILENT: r"silent|synonymous(coding)?|(start|stop)retained|incompleteterminalcodon"
    r"|([35]|three|five)(prime)?(utr|flank)(prematurestartcodongain)?|utr[35]"
    r"|(up|down)stream(gene)?|igr|(conserved)?(intron|intronic|intergenic)(region)?|intragenic"
    r"|(linc|lnc|mi|maturemi)?rna|ncrna\w*|(nmd|nc|noncoding)(transcript)?(exon)?"
    r"|splice(region|branch|donorregion|donor5thbase|polypyrimidinetract)|targetedregion"
    r"|denovostart\w+|(tfbs|tfbindingsite|regulatoryregion)(ablation|amplification)?",
    # The annotator could not tell, or the change is not one of a few bases.
    UNCLASSIFIED: r"|unknown|couldnotdetermine|exonic|coding(sequence|transcript)"
    r"|sequence(feature)?|feature(truncation|elongation)|(gene)?fusion",
}
_ORDER = (*KINDS, UNCLASSIFIED, None, SILENT)

# c.-57, c.-124 (C228T), c.-125, c.-138, c.-139 and c.-146 (C250T), counted from TERT's start codon.
_TERT_HOTSPOTS = (57, 124, 125, 138, 139, 146)
_TERT_START = {"37": 1_295_104, "38": 1_294_989}
_TERT_CHANGE = rf"promoter|C2(?:28|50)T|(?<!\d)-(?:{'|'.join(map(str, _TERT_HOTSPOTS))})(?!\d)"


def kind_of(text: str) -> str | None:
    """The kind of call that a class stands for.

    Parameters
    ----------
    text
        A term, or several joined as in `missense_variant&splice_region_variant`.

    Returns
    -------
    The most disruptive term's kind. None if a term is not known and no other changes the protein.
    """
    terms = (re.sub(r"[\W_]", "", term) for term in re.split(r"[&,;+|/]|\\x3b", text.lower()))
    bare = [re.sub("(?<=.)(variant|mutation|sn[vp])$", "", term) for term in terms]
    kinds = (next((k for k, form in _TERMS.items() if re.fullmatch(form, t)), None) for t in bare)
    return min(kinds, key=_ORDER.index)


def in_tert_promoter(calls: pd.DataFrame) -> tuple[pd.Series, list[str]]:
    """Find the hotspots of TERT's promoter, which annotators class as non-coding.

    Parameters
    ----------
    calls
        `gene`, `kind`, `class`, `change`, `build`, `chromosome` and `start`, as text.

    Returns
    -------
    Whether each call is one, and notes for the log.
    """
    is_tert = calls["gene"].isin([g for g in set(calls["gene"]) if "TERT" in re.split("[;,]", g)])
    start = pd.to_numeric(calls["start"], errors="coerce")
    near = calls[(is_tert | start.between(1_295_000, 1_295_300)) & calls["kind"].eq(SILENT)]
    # A position in one build's promoter can lie in the other's first exon.
    near = near[~near["class"].str.contains("silent|synonymous", case=False)]
    build = near["build"].str.replace("19", "37").str.extract("(3[678])")[0]
    is_hot = pd.Series(False, near.index)
    for name, origin in _TERT_START.items():
        is_hot |= (start[near.index] - origin).isin(_TERT_HOTSPOTS) & build.fillna(name).eq(name)
    is_hot &= near["chromosome"].str.fullmatch("(chr)?5", case=False) | is_tert[near.index]
    is_hot |= is_tert[near.index] & near["change"].str.contains(_TERT_CHANGE, case=False)
    is_upstream = near["class"].str.contains(r"(?:5|five)\D*flank|upstream", case=False)
    others = is_tert[near.index] & is_upstream & ~is_hot
    unplaced = others & start[near.index].isna() & near["change"].eq("")
    counts = {
        "calls at hotspots of TERT's promoter count as mutations": is_hot,
        "calls upstream of TERT have no position, and count as promoter mutations": unplaced,
        "calls upstream of TERT are at no hotspot, and do not count": others & ~unplaced,
    }
    notes = [f"{found.sum():,} {what}." for what, found in counts.items() if found.any()]
    return (is_hot | unplaced).reindex(calls.index, fill_value=False), notes

"""The tables in docs/signatures.md are the data's. To rewrite them, run this file with Python."""

from pathlib import Path

from uc_bridge.genes.signatures import signatures
from uc_bridge.pp.origins import origin_names

PAGE = Path(__file__).parents[2] / "docs/signatures.md"
MARK = "<!-- From here on, tests/docs/test_signature_table.py writes this page. -->\n"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def tables():
    collection = sorted(signatures().values(), key=lambda each: each.name)
    what = [
        [
            f"`{each.name}`" + (" (default)" if each.default else ""),
            each.summary,
            each.high_means,
            ", ".join(origin_names(each.derived_from)),
            each.reference,
        ]
        for each in collection
    ]
    how = [
        [f"`{each.name}`", each.formula_in_words, each.difference, each.checked_against]
        for each in collection
    ]
    return (
        f"\n## The {len(collection)} signatures\n\n"
        + table(["Name", "Measures", "High means", "Derived from", "Reference"], what)
        + "\n## Their formulas, and how each was checked\n\n"
        + table(["Name", "Our formula", "How it differs from the authors'", "Checked against"], how)
    )


def test_the_manual_lists_the_collection_as_it_is():
    assert PAGE.read_text(encoding="utf-8").split(MARK)[1] == tables()


if __name__ == "__main__":
    prose = PAGE.read_text(encoding="utf-8").split(MARK)[0]
    PAGE.write_text(prose + MARK + tables(), encoding="utf-8")

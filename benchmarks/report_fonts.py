"""Make the fonts in uc_bridge/report/fonts: the Latin and Greek letters of matplotlib's DejaVu.

Each PDF embeds the part of its font that it uses. Cutting that from the whole of DejaVu Sans takes
longer than drawing the figure.
"""

import shutil
from pathlib import Path

import matplotlib
from fontTools import subset
from fontTools.ttLib import TTFont

from uc_bridge.report.page import FONT, FONTS

_CHARACTERS = "20-7E,A0-FF,391-3C9,2013,2014,2018,2019,201C,201D,2026,2212,221A,2264,2265"
_FAMILY, _STYLE, _FULL_NAME, _POSTSCRIPT_NAME = 1, 2, 4, 6


def main() -> None:
    source = Path(matplotlib.get_data_path(), "fonts", "ttf")
    for original, style in (("DejaVuSans", "Regular"), ("DejaVuSans-Bold", "Bold")):
        font = TTFont(source / f"{original}.ttf", recalcTimestamp=False)
        options = subset.Options(hinting=False, notdef_outline=True, glyph_names=True)
        options.drop_tables += ["GSUB", "GPOS", "GDEF", "MATH", "FFTM", "kern"]
        subsetter = subset.Subsetter(options)
        subsetter.populate(unicodes=subset.parse_unicodes(_CHARACTERS))
        subsetter.subset(font)
        # The licence asks that a changed font has another name.
        stem = f"{FONT.replace(' ', '')}-{style}"
        names = {
            _FAMILY: FONT,
            _STYLE: style,
            _FULL_NAME: f"{FONT} {style}",
            _POSTSCRIPT_NAME: stem,
        }
        for record in font["name"].names:
            record.string = names.get(record.nameID, record.toUnicode())
        font.save(FONTS / f"{stem}.ttf")
    shutil.copy(source / "LICENSE_DEJAVU", FONTS / "LICENSE")


if __name__ == "__main__":
    main()

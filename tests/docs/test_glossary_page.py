"""The manual's glossary is that of the reports. Run this file to write the page again."""

from pathlib import Path

from uc_bridge.report.glossary import as_markdown

PAGE = Path(__file__).resolve().parents[2] / "docs" / "glossary.md"


def page():
    opening = "Each report also ends with the terms that it uses."
    return f"# Glossary\n\n{opening}\n\n{as_markdown().strip()}\n"


def test_the_page_has_todays_terms():
    assert PAGE.read_text("utf-8") == page()


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")

"""What the reports' terms and columns mean. The entries are data, in `glossary.toml`."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files


@dataclass(frozen=True)
class Entry:
    spellings: tuple[str, ...]
    """The first is its name. In any of them, `*` stands for any text."""
    meaning: str
    subject: str

    @property
    def name(self) -> str:
        return self.spellings[0]

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """An abbreviation matches in its own case only, so that "OS" is not found in "os"."""
        forms = []
        for spelling in self.spellings:
            form = re.escape(spelling).replace(r"\*", ".+?")
            forms.append(form if spelling.isupper() else f"(?i:{form})")
        return re.compile(rf"(?<!\w)(?:{'|'.join(forms)})(?:s|(?!\w))(?!\w)")


@cache
def entries(kind: str) -> list[Entry]:
    """The `terms`, or the `columns`."""
    subjects = tomllib.loads((files(__package__) / "glossary.toml").read_text("utf-8"))[kind]
    return [
        Entry(tuple(names.split(" | ")), meaning, subject)
        for subject, meanings in subjects.items()
        for names, meaning in meanings.items()
    ]


@cache
def column_meaning(header: str) -> str:
    """A column's key, or nothing. An entry that spells the header out comes before a pattern."""
    every, words = [*entries("columns"), *entries("terms")], header.replace("_", " ").strip()
    exact = (e for e in every if words.casefold() in map(str.casefold, e.spellings))
    patterns = (e for e in every if "*" in "".join(e.spellings) and e.pattern.fullmatch(words))
    entry = next(exact, None) or next(patterns, None)
    return entry.meaning if entry else ""


def terms_in(text: str) -> list[Entry]:
    """The terms that a text uses, in alphabetical order."""
    lowered = text.lower()
    # A plain search is much quicker than a pattern, and rules most terms out.
    likely = (
        entry
        for entry in entries("terms")
        if any(spelling.split("*")[0].lower() in lowered for spelling in entry.spellings)
    )
    used = (entry for entry in likely if entry.pattern.search(text))
    return sorted(used, key=lambda entry: entry.name.casefold())


def as_markdown() -> str:
    """Every term under its subject, for the manual."""
    by_subject: dict[str, list[str]] = {}
    for entry in sorted(entries("terms"), key=lambda entry: entry.name.casefold()):
        by_subject.setdefault(entry.subject, []).append(f"**{entry.name}**: {entry.meaning}")
    subjects = dict.fromkeys(entry.subject for entry in entries("terms"))
    parts = ("\n\n".join([f"## {subject}", *by_subject[subject]]) for subject in subjects)
    return "\n\n".join(parts) + "\n"

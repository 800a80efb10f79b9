"""Advice in messages, worded as the command line's own flags."""

from collections.abc import Iterator, Mapping
from shlex import quote
from typing import Any

_FLAGS = {"mapping": "map", "cohorts": "cohort", "path": "from"}


def as_flags(name: str, value: Any) -> str:
    """A Python keyword and its value as flags that can be pasted into a shell."""
    flag = _FLAGS.get(name, name).replace("_", "-")
    if value is ... or value is True:
        return f"--{flag}"
    if value is False:
        return f"--no-{flag}"
    if name == "about":
        return " ".join(_about(value))
    return " ".join(f"--{flag} {quote(text)}" for text in _arguments(value))


def _arguments(value: Any) -> list[str]:
    """The text after the flag, for each time that the flag is repeated."""
    if isinstance(value, Mapping):
        return [
            f"{key}{':' if isinstance(entry, Mapping) else '='}{text}"
            for key, entry in value.items()
            for text in _arguments(entry)
        ]
    if isinstance(value, list | tuple):
        return [str(entry) for entry in value]
    return ["" if value is None else str(value)]


def _about(facts_by_name: Mapping[str, Mapping[str, str]]) -> Iterator[str]:
    for name, facts in facts_by_name.items():
        for fact, value in facts.items():
            if fact == "high_means":
                yield as_flags(value, name)
            else:
                yield as_flags("weights_unit" if fact == "unit" else fact, {name: value})

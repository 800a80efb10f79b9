"""How a class says that it may go in a model file."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)


@dataclasses.dataclass(frozen=True)
class Kind:
    name: str
    cls: type
    parts: list[str]
    renamed: Mapping[str, str]


BY_NAME: dict[str, Kind] = {}
BY_CLASS: dict[type, Kind] = {}


def stored(
    name: str, state: str = "", *, renamed: Mapping[str, str] | None = None
) -> Callable[[Class], Class]:
    """A decorator that lets a `Method`, or a dataclass of its fitted state, go in a model file.

    Files that users keep depend on the name and the parts. The class may move or be renamed, and
    may gain a part that has a default.

    Parameters
    ----------
    name
        Its name in files, which never changes.
    state
        For a method, the fitted attributes that score and explain, as in `"features_ weights_"`.
        A dataclass is stored whole.
    renamed
        For each parameter that older files spell differently, its name now.

    Returns
    -------
    The decorator, which returns the class unchanged.
    """

    def register(cls: Class) -> Class:
        # A notebook may define its class again.
        if name in BY_NAME and repr(BY_NAME[name].cls) != repr(cls):
            raise ValueError(f"Model files use the name {name!r} for {BY_NAME[name].cls}.")
        if dataclasses.is_dataclass(cls):
            parts = [field.name for field in dataclasses.fields(cls)]
        else:
            parts = [*state.split(), "threshold_", "median_", "notes_"]
        BY_NAME[name] = BY_CLASS[cls] = Kind(name, cls, parts, renamed or {})
        return cls

    return register


def pieces(value: Any) -> Iterator[Any]:
    """Each object of a stored kind within a fitted state, the outermost first."""
    if kind := BY_CLASS.get(type(value)):
        yield value
        value = [getattr(value, part) for part in kind.parts]
    if isinstance(value, list | tuple):
        for item in value:
            yield from pieces(item)

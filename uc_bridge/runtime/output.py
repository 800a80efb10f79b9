"""Writing output so that a failure leaves nothing partial behind."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import pandas as pd

from uc_bridge.errors import InputError, UcBridgeError, option, some
from uc_bridge.runtime.scratch import remove_abandoned, scratch_folder


@contextmanager
def staged(
    destination: Path,
    *,
    remedy: str = "Choose another place, or free some space.",
    tidy: bool = True,
) -> Iterator[Path]:
    """A scratch path beside `destination`, which replaces it once the block has succeeded.

    Parameters
    ----------
    destination
        The file or folder to write.
    remedy
        What the error advises if that fails.
    tidy
        First remove what killed runs left there, which means listing the folder.
    """
    made = [folder for folder in destination.parents if not folder.exists()]
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        if tidy:
            remove_abandoned(destination.parent)
        with scratch_folder(destination.parent) as scratch:
            draft = scratch / destination.name
            yield draft
            draft.replace(destination)
    except OSError as error:
        raise UcBridgeError(
            f"Cannot write {destination}: {error.strerror or error}. {remedy}"
        ) from error
    finally:
        for folder in made:
            with suppress(OSError):  # It is not empty, because the write succeeded.
                folder.rmdir()


def check_free(path: Path, *, overwrite: bool) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder, and the output is one file. Give a file name.")
    if path.exists() and not overwrite:
        raise InputError(
            f"{path} exists. Choose another name, or pass {option('overwrite', True)} to replace "
            "it."
        )


def refuse_edits(changed: Sequence[Path]) -> None:
    """The rule for every output: what was changed since it was written needs `overwrite`."""
    if changed:
        raise InputError(
            f"{some(map(str, changed), 3)} may hold your own work: it was changed since uc_bridge "
            "wrote it, or has no record to show otherwise. Write somewhere else, or pass "
            f"{option('overwrite', True)} to replace it."
        )


def check_room(draft: Path, size: int) -> None:
    """Raise `OSError` unless `size` bytes fit. They are written, as free space ignores quotas."""
    block = bytes(1 << 20)
    with draft.open("wb") as file:
        for _ in range(0, size, len(block)):
            file.write(block)
    draft.unlink()


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write a TSV in which text that a spreadsheet would run as a formula stays text."""

    def as_text(cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        # The writer quotes a line feed, but may leave a lone carriage return to start a new row.
        text = cell.replace("\r\n", "\n").replace("\r", "\n")
        return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\n")) else text

    safe = table.copy()
    for at, (_, column) in enumerate(table.items()):
        if not pd.api.types.is_numeric_dtype(column):
            safe.isetitem(at, column.map(as_text))
    safe.rename(columns=as_text).to_csv(path, sep="\t", index=False, lineterminator="\n")


def save_table(table: pd.DataFrame, path: Path, *, overwrite: bool) -> None:
    """Write a TSV whole or not at all. A file that holds something else needs `overwrite`."""
    with staged(path) as draft:
        write_table(table, draft)
        unchanged = path.is_file() and path.read_bytes() == draft.read_bytes()
        check_free(path, overwrite=overwrite or unchanged)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

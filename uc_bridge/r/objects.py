"""Values that stay in R, figures among them."""

import base64
import os
import uuid
import weakref
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from anndata import AnnData

from uc_bridge.errors import InputError, some
from uc_bridge.r import experiments, session
from uc_bridge.r.errors import RError
from uc_bridge.r.from_r import decode
from uc_bridge.r.running import run
from uc_bridge.r.text import texts
from uc_bridge.r.to_r import Function
from uc_bridge.r.wire import Held, Node
from uc_bridge.runtime.output import staged

_FORMATS = ("png", "svg", "pdf")


class RObject(Held):
    """An R value with no Python counterpart, such as a fitted model or an S4 object.

    Pass it to another call and R gets it back. `fit["name"]` is an element or a slot, `keys()`
    lists those, `+` is R's, and it prints as R prints it.

    The value stays in R until Python drops it, so passing it costs nothing. Python keeps a copy as
    it was when returned, so it pickles and outlives `stop`, a crash and a time-out. What could be
    changed in place, such as an environment or an R6 object, is made anew from it for each call.

    Attributes
    ----------
    classes
        R's `class()`.
    """

    def __init__(
        self, snapshot: Any, classes: tuple[str, ...], packages: list[str], key: str | None = None
    ) -> None:
        self.classes = classes
        self._snapshot = memoryview(snapshot)
        self._packages = packages
        self._key = key or uuid.uuid4().hex
        weakref.finalize(self, session.release, self._key, len(self._snapshot)).atexit = False

    def __reduce__(self) -> tuple[Any, ...]:
        state = {name: value for name, value in vars(self).items() if name == "value"}
        return type(self), (bytes(self._snapshot), self.classes, self._packages), state

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RObject) and bytes(self._snapshot) == bytes(other._snapshot)

    def __hash__(self) -> int:
        return hash((self.classes, len(self._snapshot)))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of its elements, then of its slots."""
        return tuple(ask("part_names", self))

    def keys(self) -> list[str]:
        """List what can be read by name.

        Returns
        -------
        The names of its elements (for an experiment, the columns of `colData`), then of its slots.
        """
        return list(self.names)

    _ipython_key_completions_ = keys

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __getitem__(self, name: str) -> Any:
        if not isinstance(name, str):
            raise KeyError("Select rows and columns with R's `[`: ucb.r.call('[', y, mask, True).")
        if name not in self.names:
            raise KeyError(f"This {self.classes[0]} has no {name!r}, only {some(self.names, 20)}.")
        return ask("part", self, name)

    def __add__(self, other: Any) -> Any:
        return run(Function("+"), (self, other), {}, wrap)

    def __repr__(self) -> str:
        try:
            return ask("printed", self)
        except RError as error:
            return f"<R {self.classes[0]}, which R cannot print. {error}>"

    def to_anndata(self, assay: str | None = None) -> AnnData:
        """Bring back an experiment, samples by genes.

        That is a SummarizedExperiment or any subclass (SingleCellExperiment, DESeqDataSet), an
        ExpressionSet, a DGEList, an EList, or a sparse matrix with names.

        Parameters
        ----------
        assay
            The assay that becomes `X`. By default the one named `X`, or else the first.

        Returns
        -------
        An AnnData with the other assays in `layers`, `colData` in `obs`, `rowData` and any genomic
        ranges in `var`, `reducedDims` in `obsm`, `colPairs` in `obsp`, `rowPairs` in `varp`, the
        `altExp` named `raw` (and no other) in `raw`, and the plain values of `metadata` in `uns`.
        Sparse stays sparse. What came from an AnnData gets its types and `varm` back.

        Examples
        --------
        >>> ucb.r.call("head", adata, 100).to_anndata()  # the first 100 genes
        """
        parts = ask("to_anndata", self)
        if parts is None:
            raise InputError(
                f"A {self.classes[0]} is not a SummarizedExperiment, ExpressionSet, DGEList or "
                "EList. Read its parts by name; `.keys()` lists them."
            )
        return experiments.to_anndata(parts, assay)


class RFigure(RObject):
    """A figure of R's. It shows in a notebook, and a ggplot can still be added to with `+`.

    Attributes
    ----------
    value
        What the function that drew it returned, such as the coordinates of `plotMDS`.
    """

    value: Any = None

    @cached_property
    def pages(self) -> int:
        """The number of pages."""
        return ask("page_count", self)

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        width: float = 7,
        height: float = 5,
        dpi: float = 200,
        page: int | None = None,
    ) -> None:
        """Write the figure. A failure leaves any earlier file as it was.

        Parameters
        ----------
        path
            A file that ends in `.svg`, `.png` or `.pdf`.
        width
            In inches.
        height
            In inches.
        dpi
            Pixels to the inch of a PNG.
        page
            The page to write, from 1. Only a PDF holds several, and by default gets all.
        """
        path = Path(path).expanduser()
        form = path.suffix.lower().removeprefix(".")
        if form not in _FORMATS:
            raise InputError(f"Cannot tell the format of {path}. End it in .svg, .png or .pdf.")
        if not min(width, height, dpi) > 0:
            raise InputError("A figure's width, height and dpi are positive numbers.")
        pages = list(range(1, self.pages + 1))
        if page not in pages and (page is not None or (form != "pdf" and self.pages > 1)):
            raise InputError(f"Choose a `page` from 1 to {self.pages}, or save all as a PDF.")
        content = ask("rendered", self, page or pages, form, width, height, dpi)
        with staged(path) as draft:
            draft.write_bytes(content)

    def _png(self, page: int) -> bytes:
        return ask("rendered", self, page, "png", 7, 5, 100)

    def _repr_png_(self) -> bytes:
        return self._png(1)

    def _repr_html_(self) -> str | None:
        if self.pages == 1:
            return None
        images = (base64.b64encode(self._png(at + 1)).decode() for at in range(self.pages))
        return "".join(f'<img src="data:image/png;base64,{image}">' for image in images)

    def __repr__(self) -> str:
        return "<R figure: show it in a notebook, or .save() it>"


def wrap(tag: str, fields: list[Node]) -> RObject:
    """The object for a list that R has tagged `object` or `drawing`."""
    if tag == "drawing":
        figure, value = (decode(field, wrap) for field in fields)
        figure.value = value
        return figure
    key, snapshot, classes, packages, is_figure = fields
    kind = RFigure if decode(is_figure, wrap) else RObject
    return kind(snapshot[1], tuple(texts(classes)), texts(packages), *texts(key))


def ask(function: str, /, *args: Any) -> Any:
    """Call a function of `r_scripts/bridge/`."""
    return run(Function(function, True), args, {}, wrap)

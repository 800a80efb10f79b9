"""Values that stay in R, figures and functions among them."""

import base64
import operator
import os
import uuid
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from uc_bridge.errors import InputError, some
from uc_bridge.r import experiments, session
from uc_bridge.r.conversion import Function
from uc_bridge.r.errors import RError
from uc_bridge.r.running import Canvas, Conversation, notebook, run
from uc_bridge.r.vectors import RList, texts
from uc_bridge.r.wire import Held, Node
from uc_bridge.runtime.output import staged

_FORMATS = ("png", "svg", "pdf")
_NO_END = "R does not say how long this side is, so count from its start and give the end."


def _binary(name: str, by: str = "operator", *, reflected: bool = False) -> Callable[..., Any]:
    def method(self: "RObject", other: Any) -> Any:
        operands = (other, self) if reflected else (self, other)
        return self._ask(by, name, *operands)

    return method


class RObject(Held):
    """An R value with no Python counterpart, such as a fitted model or an S4 object.

    Pass it to another call and R gets it back. It prints as R prints it.

    - `x["name"]`, or `x.name`, is what R's `$` gives, or else a slot. `keys()` lists the names.
    - `x[0]`, `x[2:5]` and `x[mask, :]` select as numpy does, counting from 0.
    - Any of these can be assigned to, with square brackets.
    - `len`, loops, `np.asarray`, arithmetic and comparisons work on its values.
    - A function can be called, and so can a method: `counter.add(1)`.

    The value stays in R until Python drops it, so passing it costs nothing. Python keeps a copy,
    so it pickles and outlives `stop`, a crash and a time-out. What R changes in place, such as an
    environment or an R6 object, stays changed.

    Attributes
    ----------
    classes
        R's `class()`.
    """

    _snapshot: memoryview
    _can_change = False
    __array_priority__ = 1000  # So that `array + x` is computed by R as well.

    def __init__(
        self, snapshot: Any, classes: tuple[str, ...], packages: list[str], key: str | None = None
    ) -> None:
        self.classes = classes
        self._snapshot = memoryview(snapshot)
        self._packages = packages
        self._key = key or uuid.uuid4().hex
        self._release = weakref.finalize(self, session.release, self._key, len(self._snapshot))
        self._release.atexit = False

    def __reduce__(self) -> tuple[Any, ...]:
        self._catch_up()
        state = {name: v for name, v in vars(self).items() if name in ("value", "_can_change")}
        return type(self), (bytes(self._snapshot), self.classes, self._packages), state

    def __deepcopy__(self, memo: dict[int, Any]) -> "RObject":
        kind, given, state = self.__reduce__()
        twin = kind(*given)
        vars(twin).update(state, _callbacks=self._callbacks)
        return twin

    def _catch_up(self, unless_in: session.Supervisor | None = None) -> None:
        """Renew the snapshot of an object that a session's code may have changed in place."""
        if self._can_change and session.session_holding(self._key) not in (None, unless_in):
            self._ask("extent", self)

    def _ask(self, function: str, /, *args: Any, **options: Any) -> Any:
        return ask(function, *args, home=session.session_holding(self._key), **options)

    @property
    def names(self) -> tuple[str, ...]:
        """The names of its elements, then of its slots."""
        return tuple(self._ask("part_names", self))

    def keys(self) -> list[str]:
        """List what can be read by name.

        Returns
        -------
        The names of its elements (for an experiment, the columns of `colData`), then of its slots.
        """
        return list(self.names)

    _ipython_key_completions_ = keys

    @property
    def shape(self) -> tuple[int, ...]:
        """R's `dim()`, or else its length."""
        extent = self._ask("extent", self)
        return tuple(map(int, extent["shape"] or [extent["length"]]))

    def __len__(self) -> int:
        return int(self._ask("extent", self)["length"])

    def __bool__(self) -> bool:
        values = self._ask("truth_values", self)
        return True if values is None else bool(np.asarray(values))

    def __iter__(self) -> Iterator[Any]:
        found = self._ask("items", self)
        return iter(found["items"] if "items" in found else _as_array(found["values"]).tolist())

    def __contains__(self, wanted: object) -> bool:
        if isinstance(wanted, str) and wanted in self.names:
            return True
        return bool(self._ask("has_value", self, wanted))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        values = self._ask("as_array", self, wanted="bare")
        if values is None:
            raise TypeError(f"A {self.classes[0]} is no array. `.keys()` lists its parts.")
        return np.asarray(_as_array(values), dtype)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, str):
            found = self._ask("part", self, index)
            if found is None:
                raise KeyError(
                    f"This {self.classes[0]} has no {index!r}, only {some(self.names, 20)}."
                )
            value = found["value"]
            if isinstance(value, RClosure):
                value._method_of = (self, index)
            return value
        subscripts = self._subscripts(index)
        if isinstance(index, int | np.integer):
            return self._ask("item", self, subscripts[0])
        return self._ask("selection", self, subscripts)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        spelt = {known.replace(".", "_"): known for known in self.names} | {
            n: n for n in self.names
        }
        if name not in spelt:
            raise AttributeError(f"This {self.classes[0]} has no {name!r}, only {some(spelt, 20)}.")
        return self[spelt[name]]

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_") or name == "classes" or hasattr(type(self), name):
            super().__setattr__(name, value)
        else:
            self[next((n for n in self.names if n.replace(".", "_") == name), name)] = value

    def __setitem__(self, index: Any, value: Any) -> None:
        place: Any
        if isinstance(index, str):
            function, place = "with_part", index
        elif isinstance(index, int | np.integer):
            function, place = "with_item", self._subscripts(index)[0]
        else:
            function, place = "with_selection", self._subscripts(index)
        changed = self._ask(function, self, place, value, wanted="object")
        if changed is not self:  # R made a new value, whose place this object takes.
            self._release()
            changed._release.detach()
            vars(self).pop("pages", None)
            RObject.__init__(
                self, changed._snapshot, changed.classes, changed._packages, changed._key
            )
            self._can_change, self._callbacks = changed._can_change, changed._callbacks

    def _subscripts(self, index: Any) -> RList:
        given = index if isinstance(index, tuple) else (index,)
        extents = self._ask("extent", self)["sides"] if len(given) > 1 else [len(self)]
        # A class may take several subscripts and have no dimensions, as a graph does.
        extents = extents or [None] * len(given)
        if len(given) != len(extents):
            raise IndexError(f"This {self.classes[0]} has the shape {self.shape}.")
        return RList(map(_subscript, given, extents))

    def __eq__(self, other: object) -> Any:
        try:
            each = None if other is None else self._ask("compared", "==", self, other)
        except InputError:
            return NotImplemented
        if each is not None:
            return each
        return isinstance(other, RObject) and bytes(self._snapshot) == bytes(other._snapshot)

    def __ne__(self, other: object) -> Any:
        same = self.__eq__(other)
        if isinstance(same, bool) or same is NotImplemented:
            return same if same is NotImplemented else not same
        return self._ask("compared", "!=", self, other)

    def __hash__(self) -> int:
        return hash(self.classes if self._can_change else (self.classes, len(self._snapshot)))

    __lt__, __le__ = _binary("<", "mask"), _binary("<=", "mask")
    __gt__, __ge__ = _binary(">", "mask"), _binary(">=", "mask")
    __and__, __rand__ = _binary("&", "mask"), _binary("&", "mask", reflected=True)
    __or__, __ror__ = _binary("|", "mask"), _binary("|", "mask", reflected=True)
    __add__, __radd__ = _binary("+"), _binary("+", reflected=True)
    __sub__, __rsub__ = _binary("-"), _binary("-", reflected=True)
    __mul__, __rmul__ = _binary("*"), _binary("*", reflected=True)
    __truediv__, __rtruediv__ = _binary("/"), _binary("/", reflected=True)
    __pow__, __rpow__ = _binary("^"), _binary("^", reflected=True)
    __matmul__, __rmatmul__ = _binary("%*%"), _binary("%*%", reflected=True)

    def __neg__(self) -> Any:
        return self._ask("operator", "-", self)

    def __invert__(self) -> Any:
        return self._ask("mask", "!", self)

    def __float__(self) -> float:
        return float(np.asarray(self).item())

    def __repr__(self) -> str:
        try:
            return self._ask("printed", self, wanted="bare")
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
        ranges in `var`, `reducedDims` in `obsm` (`PCA` as `X_pca`, `UMAP` as `X_umap`), `colPairs`
        in `obsp`, `rowPairs` in `varp`, the `altExp` named `raw` in `raw`, the others in
        `uns["altExps"]`, and the plain values of `metadata` in `uns`. Sparse stays sparse. What
        came from an AnnData gets its types and `varm` back. What R made gets types that
        `write_h5ad` can store, so its dates become text.

        Examples
        --------
        >>> ucb.r.call("head", adata, 100).to_anndata()  # the first 100 genes
        """
        parts = self._ask("to_anndata", self, wanted="bare")
        if parts is None:
            raise InputError(
                f"A {self.classes[0]} is not a SummarizedExperiment, ExpressionSet, DGEList or "
                "EList. Read its parts by name; `.keys()` lists them."
            )
        return experiments.to_anndata(parts, assay, writable=True)


class RFigure(RObject):
    """A figure of R's. It shows in a notebook, and a ggplot can still be added to with `+`.

    Attributes
    ----------
    value
        What the function that drew it returned, such as the coordinates of `plotMDS`.
    """

    value: Any = None
    _shown_in_cell: int | None = None

    @cached_property
    def pages(self) -> int:
        """The number of pages."""
        return self._ask("page_count", self)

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
        content = self._rendered(page or pages, Canvas(form, width, height, dpi))
        with staged(path) as draft:
            draft.write_bytes(content)

    def _rendered(self, pages: int | list[int], canvas: Canvas) -> bytes:
        return self._ask("rendered", self, pages, canvas.fields(), wanted="bare")

    def _png(self, page: int) -> bytes:
        return self._rendered(page, Canvas())

    def _ipython_display_(self) -> None:
        from IPython.display import Image, display

        if not notebook():
            print(repr(self))
        elif self._shown_in_cell != notebook().execution_count:  # Not shown in this cell yet.
            display(*(Image(self._png(at + 1), format="png") for at in range(self.pages)))

    def _repr_png_(self) -> bytes:
        return self._png(1)

    def _repr_html_(self) -> str | None:
        if self.pages == 1:
            return None
        images = (base64.b64encode(self._png(at + 1)).decode() for at in range(self.pages))
        return "".join(f'<img src="data:image/png;base64,{image}">' for image in images)

    def __repr__(self) -> str:
        return "<R figure: show it in a notebook, or .save() it>"


class RClosure(RObject):
    """A function that R returned, or an object's method."""

    _method_of: tuple[RObject, str] | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # A method is called through its object, whose snapshot then follows the change.
        owner, method = self._method_of or (self, None)
        home = session.session_holding(owner._key)
        function = Function("call_value", True)
        return invoke(
            function, (owner, method, *args), kwargs, label=method or "a function", home=home
        )


def _as_array(values: Any) -> np.ndarray:
    """With NaN for a missing number or flag, since numpy has no other."""
    if isinstance(values, pd.arrays.BooleanArray | pd.arrays.IntegerArray) or values is pd.NA:
        return pd.array(np.atleast_1d(values), dtype="Float64").to_numpy(float, na_value=np.nan)
    return np.atleast_1d(values)


def _subscript(index: Any, extent: int | None) -> Any:
    """Python's index into `extent` items as R's, which counts from 1. None takes all."""
    if isinstance(index, RObject):
        return index  # R reads its own values in its own way.
    if isinstance(index, slice):
        return None if index == slice(None) else _sliced(index, extent)
    values = np.atleast_1d(index)
    kind = pd.api.types.infer_dtype(values)
    if kind == "string":
        return values.astype(object)
    if pd.isna(values).any():
        raise IndexError("The selection has missing values. Say what they mean, as with `fillna`.")
    if kind == "boolean":
        if values.ndim == 1 and extent not in (None, len(values)):
            raise IndexError(f"The mask has {len(values)} values, and there are {extent} items.")
        return values.astype(bool)
    positions = np.array([operator.index(at) for at in values.tolist()], dtype=int)
    if extent is None and (positions < 0).any():
        raise IndexError(_NO_END)
    if extent is not None and ((positions >= extent) | (positions < -extent)).any():
        raise IndexError(f"There are {extent} items, and positions count from 0.")
    return np.where(positions < 0, positions + (extent or 0), positions) + 1


def _sliced(index: slice, extent: int | None) -> np.ndarray:
    from_end = index.stop is None or min(index.start or 0, index.stop, index.step or 0) < 0
    if extent is None and from_end:
        raise IndexError(_NO_END)
    return np.arange(1, (index.stop if extent is None else extent) + 1)[index]


_KINDS = {"object": RObject, "figure": RFigure, "function": RClosure}


def wrap(talk: Conversation, tag: str, fields: list[Node]) -> Held:
    """The object for a list that R has tagged `object`, `again` or `drawing`."""
    if tag == "again":
        return talk.sent[texts(fields[0])[0]]
    if tag == "drawing":
        figure, value = map(talk.decode, fields)
        figure.value = value
        return figure
    key, snapshot, classes, packages, kind, can_change = fields
    made = _KINDS[texts(kind)[0]](snapshot[1], tuple(texts(classes)), texts(packages), *texts(key))
    made._can_change, made._callbacks = talk.decode(can_change), talk.callbacks()
    if isinstance(made, RFigure) and talk.has_shown and notebook():
        made._shown_in_cell = notebook().execution_count
    return made


def invoke(
    function: Function,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    *,
    home: session.Supervisor | None = None,
    **options: Any,
) -> Any:
    """`running.run`, with an `RObject` for each value that stays in R."""
    for value in (*args, *kwargs.values()):
        if isinstance(value, RObject):
            value._catch_up(unless_in=home)
    return run(function, args, kwargs, wrap, home=home, **options)


def ask(function: str, /, *args: Any, **options: Any) -> Any:
    """Call a function of `r_scripts/bridge/`."""
    return invoke(Function(function, True), args, {}, reseeds=False, **options)

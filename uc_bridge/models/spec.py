"""An entry of the registry: a method under a name."""

from dataclasses import dataclass, fields
from typing import Any, Literal, Self

from anndata import AnnData
from sklearn.base import clone

from uc_bridge.errors import InputError
from uc_bridge.models.base import Learns, Method
from uc_bridge.models.custom import UserEstimator
from uc_bridge.models.needs import Needs
from uc_bridge.models.origins import from_origin
from uc_bridge.models.origins import is_origin as is_origin

_THE_METHODS_OWN: Any = ...


@dataclass(frozen=True)
class MethodSpec:
    """A method under a name, as `compare`, `train` and `added_value` run it.

    Parameters
    ----------
    name
        Its name in the tables.
    estimator
        Unfitted. Each fold gets a clone, with `endpoint` and `seed` set.
    summary
        One line for `uc-bridge methods` and the report.
    needs, endpoints, learns, transductive, derived_from, unsavable
        By default, what the estimator states: see `Method`.
    cost
        The time of a 5 x 5 run on 300 patients and 2,000 genes.
    default
        Whether a built-in method is in the default comparison.
    fallback
        The reduced variant that runs, under its own name, where this method cannot.
    reference
        Where it was published.
    """

    name: str
    estimator: Method
    summary: str
    needs: Needs = _THE_METHODS_OWN
    endpoints: tuple[str, ...] = _THE_METHODS_OWN
    learns: Learns = _THE_METHODS_OWN
    transductive: bool = _THE_METHODS_OWN
    cost: Literal["instant", "seconds", "minutes", "hours"] = "seconds"
    default: bool = True
    fallback: str | None = None
    derived_from: str | None = _THE_METHODS_OWN
    reference: str = ""
    unsavable: str | None = _THE_METHODS_OWN

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self)):
            if getattr(self, name) is _THE_METHODS_OWN:
                stated = getattr(self.estimator, name)
                object.__setattr__(self, name, stated() if name == "needs" else stated)

    @property
    def fields_read(self) -> tuple[str, ...]:
        """The clinical fields and other columns that go into its score."""
        return self.needs.all_fields

    def was_made_with(self, cohort: AnnData) -> bool:
        """Whether some of these patients helped to make the method, which is then not ranked.

        Parameters
        ----------
        cohort
            The patients that it is judged on.

        Returns
        -------
        What the tables give as `derived_here`.
        """
        return any(from_origin(cohort, self.derived_from))

    @classmethod
    def of(cls, name: str, method: Any, summary: str) -> Self:
        """An entry for any estimator.

        Parameters
        ----------
        name, summary
            As for the class.
        method
            A `Method` or a scikit-learn estimator, fitted or not. It is not changed.

        Returns
        -------
        The entry, with an unfitted copy.
        """
        try:
            fresh = clone(method)
        except (TypeError, RuntimeError) as error:
            raise InputError(
                f"Method '{name}' cannot be copied for each fold: {error} Pass an instance of a "
                "class that inherits from sklearn.base.BaseEstimator."
            ) from error
        return cls(name, fresh if isinstance(fresh, Method) else UserEstimator(fresh), summary)

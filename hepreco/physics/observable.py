"""What to histogram, and in which bins."""

from itertools import pairwise
from typing import Annotated, Any, Self

import hist
import numpy as np
from pydantic import Field, model_validator

from hepreco.physics.arrays import Array
from hepreco.physics.formulas import FormulaOrFunction
from hepreco.settings import Settings

MAX_BINS = 10_000
PT = r"$p_\mathrm{T}$"
Bins = Annotated[int, Field(gt=0, le=MAX_BINS)] | Annotated[tuple[float, ...], Field(max_length=MAX_BINS + 1)]


class Binned(Settings):
    """One quantity with its bins. A bin holds its lower edge and not its upper one."""

    value: FormulaOrFunction
    bins: Bins
    """A number of equal bins across `range`, or their edges."""
    range: tuple[float, float] | None = None
    label: str | None = None

    @model_validator(mode="after")
    def _bins_ascend(self) -> Self:
        if isinstance(self.bins, int) == (self.range is None):
            raise ValueError("give a number of bins with a range, or a list of edges without one")
        if len(self.edges) < 2 or any(low >= high for low, high in pairwise(self.edges)):
            raise ValueError("bin edges must ascend")
        return self

    @property
    def edges(self) -> Array:
        if not (isinstance(self.bins, int) and self.range):
            return np.array(self.bins, float)
        # Rounded to the numbers that a person would write, so that a value of 29 or 0.3 lies on its edge.
        decimals = 13 - int(np.ceil(np.log10(max(*map(abs, self.range), 1e-200))))
        return np.array([self.range[0], *np.linspace(*self.range, self.bins + 1)[1:-1].round(decimals), self.range[1]])

    def axis(self, name: str, default_label: str) -> hist.axis.Regular | hist.axis.Variable:
        options: dict[str, Any] = {"name": name, "label": self.label or default_label}
        if isinstance(self.bins, int) and self.range:
            return hist.axis.Regular(self.bins, *self.range, **options)
        return hist.axis.Variable(self.edges, **options)


class TrueCounterpart(Binned):
    """The true value of an observable, against which a run fills a response matrix."""

    cut: FormulaOrFunction = "True"
    """The fiducial region. A selected event outside it is a fake."""


class Observable(Binned):
    log: bool = False
    y: Binned | None = None
    """A second axis."""
    truth: TrueCounterpart | None = None

    @model_validator(mode="before")
    @classmethod
    def _truth_has_the_same_bins_by_default(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("truth") is None or isinstance(given["truth"], TrueCounterpart):
            return given
        truth = given["truth"] if isinstance(given["truth"], dict) else {"value": given["truth"]}
        inherited = {} if "bins" in truth else {key: given[key] for key in ("bins", "range") if key in given}
        return given | {"truth": inherited | truth}

    @model_validator(mode="after")
    def _has_two_axes_at_most(self) -> Self:
        if self.y and self.truth:
            raise ValueError("give y or truth, not both")
        return self

    @classmethod
    def of(cls, value: str, bins: int, low: float, high: float, label: str, *, log: bool = False) -> "Observable":
        return cls(value=value, bins=bins, range=(low, high), label=label, log=log)

"""Python functions in place of formulas: the settings' type for either, and calling one."""

import inspect
import traceback
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any

import awkward as ak
import cloudpickle
import numpy as np
from pydantic import PlainSerializer, PlainValidator

from hepreco.errors import HeprecoError, UnreadableFileError, did_you_mean, one_line
from hepreco.physics.formulas.syntax import checked


class Context:
    """The `e` that an analysis's functions are given. Its arrays have one entry for each event of a chunk.

    Attributes:
        events: The stored branches, as `hepreco.read` gives them, with the current variation applied.
        jets, bjets, electrons, muons, photons, leptons: The selected objects, by falling pT.
        met: The missing transverse momentum.

    Each model, definition and correction is an attribute too, as are `truth` and any further selected collection.
    """

    def __init__(self, names: Collection[str], look_up: Callable[[str], Any]) -> None:
        self._names, self._look_up = names, look_up

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._names:
            hint = did_you_mean(name, self._names) or f"; a stored branch is e.events.{name.replace('_', '.', 1)}"
            raise AttributeError(f"e has no '{name}'{hint}")
        setattr(self, name, self._look_up(name))
        return getattr(self, name)

    def __dir__(self) -> list[str]:
        return list(self._names)


class Function:
    """A user's function of `e`. It pickles by way of cloudpickle, so that a lambda reaches the workers too."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Function) and self.function is other.function

    def __hash__(self) -> int:
        return id(self.function)

    def __deepcopy__(self, memo: Any) -> "Function":
        return self

    def __repr__(self) -> str:
        """Its name, or a lambda's place."""
        function = getattr(self.function, "func", self.function)  # of a partial
        name = getattr(function, "__name__", type(function).__name__)
        if name != "<lambda>":
            return f"the function {name}"
        return f"the lambda at {Path(function.__code__.co_filename).name}:{function.__code__.co_firstlineno}"

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            return _unpickled, (cloudpickle.dumps(self.function),)
        except Exception as error:  # an object that it refers to may raise anything
            raise HeprecoError(f"{self} cannot be sent to a worker ({one_line(error)}); use workers=1") from None

    def __call__(self, e: Context, n_events: int) -> ak.Array:
        """Its result, which has an entry for each event."""
        try:
            with np.errstate(all="ignore"):
                found = self.function(e)
        except (UnreadableFileError, MemoryError):
            raise
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames[1:] if frame.filename == frames[1].filename]
            place = f" at {Path(own[-1].filename).name}:{own[-1].lineno}" if own else ""
            raise HeprecoError(f"{self} raised {type(error).__name__}{place}: {one_line(error)}") from error
        if not isinstance(found, ak.Array | np.ndarray) or found.ndim == 0:
            hint = "; a sum over an event's objects needs axis=1" if np.isscalar(found) else ""
            raise HeprecoError(
                f"{self} returned {type(found).__name__}, not an array with an entry for each event{hint}"
            )
        if len(found) != n_events:
            raise HeprecoError(
                f"{self} returned {len(found)} entries for {n_events} events; "
                "keep every event, with ak.mask or ak.firsts where some have no value"
            )
        try:
            return ak.Array(found)
        except TypeError:
            raise HeprecoError(f"{self} returned an array of {found.dtype}, not of numbers") from None


def _unpickled(pickled: bytes) -> Function:
    return Function(cloudpickle.loads(pickled))


def formula_or_function(given: Any) -> str | Function:
    """Text is only ever a formula, so a settings file cannot name code to run."""
    if isinstance(given, Function):
        return given
    if isinstance(given, str | int | float):
        return checked(str(given))
    if not callable(given):
        raise ValueError("must be a formula or, from Python, a function")
    try:
        inspect.signature(given).bind(None)
    except TypeError:
        raise ValueError(f"{Function(given)} must take one argument, e") from None
    return Function(given)


FormulaOrFunction = Annotated[
    str | Function,
    PlainValidator(formula_or_function),
    PlainSerializer(lambda given, info: str(given) if info.mode == "json" else given, return_type=Any),
]

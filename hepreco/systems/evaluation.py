"""What a system does in a run. The base class applies a model; a system adds its observables and its comparisons."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, TypeVar

import awkward as ak

from hepreco.batching import Network
from hepreco.physics.arrays import Array
from hepreco.physics.objects import Objects
from hepreco.physics.observable import Observable
from hepreco.physics.selection import Selection
from hepreco.physics.table import Table
from hepreco.report.distribution import Histogram
from hepreco.systems.card import Card

CardT = TypeVar("CardT", bound=Card)
Prediction = TypeVar("Prediction")
Histograms = dict[str, Histogram]


class Chunk:
    """Some events, as they are or under one variation, with the analysis's selection."""

    def __init__(self, events: ak.Array, selection: Selection, *, with_truth: bool = False) -> None:
        self.events, self.selection = events, selection
        self.with_truth = with_truth
        """Whether the predictions will be compared with the truth."""
        self._selected: list[tuple[Selection, Objects]] = []

    @cached_property
    def objects(self) -> Objects:
        return self.objects_of(self.selection)

    def objects_of(self, selection: Selection) -> Objects:
        """Models share their objects where they can: a study may run dozens that differ only in their weights."""
        if selection is not self.selection and selection.selects_the_objects_of(self.selection):
            return self.objects
        for earlier, objects in self._selected:
            if earlier.selects_the_objects_of(selection) and selection is not self.selection:
                return objects
        self._selected.append((selection, selection(self.events)))
        return self._selected[-1][1]


@dataclass(frozen=True)
class Comparison:
    """A simulated chunk, ready to be compared with its truth."""

    chunk: Chunk
    evaluated: Array
    """Whether each event passes the selection and could enter a region, whatever the models say of it."""
    weight: Array
    true_tops: Table | None
    """Those of every event, as `physics.truth.label_tops` gives them; None for a sample without tops."""
    options: Mapping[str, Any]
    """The analysis's settings, by their keys."""


@dataclass(frozen=True)
class Evaluation(Generic[CardT, Prediction]):
    """One model in a run. Its histograms add up over chunks, and its `Summary` reads them."""

    before_selection: ClassVar[bool] = False
    """Whether the model runs first, so that the selection can use its `jet_fields`."""
    needs_objects: ClassVar[bool] = True
    """Whether it reads selected objects. If no model does, a run also takes files without jets."""

    name: str
    card: CardT
    network: Network

    def check(self, selection: Selection) -> None:
        """Raise a `HeprecoError` if the model cannot work with the analysis's selection."""

    def observables(self, *, alone: bool) -> dict[str, Observable]:
        """What a run histograms unless told otherwise. Unless the model is `alone`, labels should name it."""
        return {}

    def predict(self, chunk: Chunk, wanted: Array | None) -> Prediction:
        """The model's answer for each event. It may skip those that are not `wanted`."""
        selection = chunk.selection.for_model(self.card.selection)
        prediction: Prediction = self.card.apply(self.network, chunk.events, selection)
        return prediction

    def as_awkward(self, prediction: Prediction) -> ak.Array:
        """The prediction as calling the model returns it, which is what formulas see."""
        return prediction

    def jet_fields(self, prediction: Prediction) -> dict[str, Array]:
        """Further fields of `events.Jet`, with one value for each stored jet."""
        return {}

    def btag(self) -> tuple[str, float] | None:
        """The one of the `jet_fields` that can serve as the analysis's b-tag, with its medium working point."""
        return None

    def compare(self, prediction: Prediction, comparison: Comparison) -> Histograms:
        """The prediction against the truth. The run puts the model's name before each key."""
        return {}

    def compare_in_scan(self, prediction: Prediction, comparison: Comparison) -> Histograms:
        """The same, but only what a robustness scan needs at each of its points."""
        return {}

    def example(self, prediction: Prediction, comparison: Comparison) -> dict[str, Any] | None:
        """One event or jet to draw, as plain numbers. The run keeps the first."""
        return None

    @property
    def always_scanned(self) -> bool:
        """Whether the scan's nominal point is filled even if the analysis has no scan."""
        return False

    @classmethod
    def baselines(cls, comparison: Comparison) -> Histograms:
        """The methods without a network that the system's models are compared with, as method/histogram."""
        return {}

    @classmethod
    def baseline_branches(cls, options: Mapping[str, Any]) -> set[str]:
        return set()

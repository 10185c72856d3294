"""One chunk of events, as it is or under one variation: its objects, predictions, cuts and regions."""

import weakref
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import awkward as ak
import numpy as np

from hepreco.errors import HeprecoError, naming
from hepreco.physics import truth
from hepreco.physics.arrays import Array
from hepreco.physics.collections import no_objects, with_collections, with_jet_fields
from hepreco.physics.formulas import Correction, Function, Scope, conjuncts
from hepreco.physics.selection import FINITE, Selection
from hepreco.running.analysis import Analysis
from hepreco.systems.evaluation import Chunk, Evaluation

Models = Mapping[str, Evaluation[Any, Any]]
TRUTH = "truth"


class _NotYet(BaseException):
    """A formula asked for a model before it was known which events need it. Users' functions must not catch this."""


class View:
    """The networks are the costly part, so they see only the events that every other cut leaves a chance."""

    def __init__(
        self,
        events: ak.Array,
        analysis: Analysis,
        selection: Selection,
        models: Models,
        corrections: Mapping[str, Correction],
        *,
        is_data: bool,
        with_truth: bool = False,
    ) -> None:
        self._analysis, self._models, self._is_data = analysis, models, is_data
        self._predictions: dict[str, Any] = {}
        self._wanted: Array | None = None
        self._may_predict = False
        self.chunk = Chunk(events, selection, with_truth=with_truth)
        for name, model in models.items():
            if model.before_selection:
                self._predictions[name] = model.predict(self.chunk, None)
                events = with_jet_fields(events, **model.jet_fields(self._predictions[name]))
                self.chunk = Chunk(events, selection, with_truth=with_truth)
        self.scope = Scope(events, self.chunk.objects, _Outputs(self), corrections, definitions=analysis.definitions)
        self.region_cuts: dict[str, dict[str, Array]] = {}
        """Each region's conditions, with those on a model last."""

    @property
    def selection_cuts(self) -> dict[str, Array]:
        return {name: cut for name, cut in self.chunk.objects.cuts.items() if name != FINITE}

    def needs_a_model(self, formula: str | Function) -> bool:
        """Whether a weight does. Ask before `apply_regions`."""
        try:
            self.scope.factor(formula, np.zeros(len(self.chunk.events), bool))
        except _NotYet:
            return True
        return False

    def apply_regions(self, passed: Array, *, predict_all: bool) -> Array:
        """Fill `region_cuts`, and return which events could enter a region, whatever the models say of them."""
        candidates, postponed = np.zeros(len(passed), bool), []
        for name, region in self._analysis.regions.items():
            cuts = self.region_cuts[name] = {}
            for part in conjuncts(region.cut) if isinstance(region.cut, str) else [region.cut]:
                try:
                    cuts[str(part)] = self._cut(name, part)
                except _NotYet:
                    postponed.append((name, part))
            candidates |= np.all([passed, *cuts.values()], axis=0)
        self._may_predict, self._wanted = True, None if predict_all else candidates
        for name, part in postponed:
            self.region_cuts[name][str(part)] = self._cut(name, part)
        return candidates

    def _cut(self, region: str, part: str | Function) -> Array:
        with naming(f"region '{region}'"):
            return self.scope.per_event(part)

    def prediction(self, name: str) -> Any:
        if name not in self._predictions:
            if not self._may_predict:
                raise _NotYet
            self._predictions[name] = self._models[name].predict(self.chunk, self._wanted)
        return self._predictions[name]

    def output(self, name: str) -> ak.Array:
        """What a formula means by the name of a model, or by `truth`."""
        return self._truth if name == TRUTH else self._models[name].as_awkward(self.prediction(name))

    @cached_property
    def _truth(self) -> ak.Array:
        if self._is_data:
            raise HeprecoError("data has no truth; use it only in weights, and as an observable's truth")
        events = self.chunk.events
        if "GenPart" not in events.fields:  # a background without a generator record has no tops
            none = no_objects(len(events))
            links = ak.values_astype(none["pt"], np.int32)
            events = with_collections(
                events, GenPart=ak.with_field(ak.with_field(none, links, "pdgId"), links, "genPartIdxMother")
            )
        return truth.match_tops(events, self.chunk.objects)


class _Outputs(Mapping[str, ak.Array]):
    def __init__(self, view: View) -> None:
        # A cycle would keep each variation's arrays in memory until the garbage collector runs.
        self._view: View = weakref.proxy(view)
        self._names = [*view._models, TRUTH]

    def __getitem__(self, name: str) -> ak.Array:
        return self._view.output(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

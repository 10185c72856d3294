"""The coffea processor: one dataset's events in, sums and histograms out."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import awkward as ak
import numpy as np
from coffea.processor import ProcessorABC

from hepreco.model import Model
from hepreco.physics import choices, expression, truth
from hepreco.physics.arrays import Array
from hepreco.physics.collections import EVENT_ID, event_weights, finite_events
from hepreco.physics.scope import Scope, branches_in
from hepreco.physics.variations import Variation
from hepreco.report.stored import NOMINAL
from hepreco.running import friends, scan
from hepreco.running.analysis import Analysis
from hepreco.running.data_quality import DataQuality
from hepreco.running.inference import Reconstruction, load_models, overridden, reconstruct
from hepreco.running.observables import Booking
from hepreco.running.variations import Vary, scan_points, systematics
from hepreco.running.weights import Weights, load_correction
from hepreco.systems.flavour import evaluation as tagger_performance
from hepreco.systems.mc_filter import evaluation as filter_performance
from hepreco.systems.mc_filter.card import FilterCard
from hepreco.systems.tops import evaluation as top_performance

_FINITE = "finite kinematics and weights"


def branches_of(analysis: Analysis, models: dict[str, Model]) -> set[str]:
    """Every branch that the processor may read, if the file has it."""
    branches = (
        analysis.selection.branches() | truth.BRANCHES | analysis.all_triggers | {"genWeight", *analysis.met_filters}
    )
    if analysis.golden_json or analysis.jet_variations or analysis.scan or analysis.friend_trees:
        branches |= set(EVENT_ID)
    if analysis.stored_taggers:
        branches |= {f"Jet_{field}" for field in (*analysis.stored_taggers, "hadronFlavour")}
    branches = branches.union(*(model.card.branches() for model in models.values()))
    return branches | branches_in(analysis.formulas(), choices.met_names(analysis.selection.met))


class _View(NamedTuple):
    """A chunk as it is, or under one variation."""

    found: Reconstruction
    scope: Scope
    weights: Array
    """(events, variations)."""
    weight: Array
    """The first of those, with 0 for an event that is not finite."""
    cuts: dict[str, Array]
    passed: Array


class AnalysisProcessor(ProcessorABC):
    """Outputs add up over chunks. Weights are the generator's times the analysis's, not yet normalised."""

    def __init__(
        self,
        analysis: Analysis,
        dataset: str,
        models: dict[str, Model] | None = None,
        variations: Mapping[str, Variation] | None = None,
    ) -> None:
        settings = analysis.datasets[dataset]
        self._is_data = bool(settings.data)
        self._selection, self._regions = analysis.selection, analysis.regions
        self._friends, self._stored_taggers = analysis.friend_trees, analysis.stored_taggers
        self._quality, self._weights = DataQuality(analysis, dataset), Weights(analysis, dataset)
        self._models = load_models(analysis) if models is None else models
        self._fields = expression.fields_in(analysis.formulas())
        self._corrections = {name: load_correction(correction) for name, correction in analysis.corrections.items()}
        is_varied = not self._is_data and not settings.alternative
        self._systematics = systematics(analysis, variations or {}) if is_varied else {}
        self._scan = scan_points(analysis, variations or {}) if is_varied else {}
        # Weights count in the cutflow before the selection does.
        weighted_by = set().union(*(expression.words(weight.nominal)[0] for weight in analysis.weights.values()))
        self._every_event = self._friends or not weighted_by.isdisjoint(self._models)
        self._chi_square = analysis.chi_square
        self.booking = Booking(analysis, self._models, [NOMINAL, *self._weights.variations, *self._systematics])

    def process(self, events: ak.Array) -> dict[str, Any]:
        generator = np.ones(len(events)) if self._is_data else event_weights(events)
        quality = self._quality.cuts(events)
        found = self._reconstruct(events, judge_tracks=not self._is_data)
        jets = found.objects.table("jets")
        tops = truth.label_tops(events, jets) if not self._is_data and "GenPart" in events.fields else None
        nominal = self._view(found, generator, True if tops is None else finite_events(tops), quality, varied=True)

        def under(vary: Vary) -> _View:
            return self._view(self._reconstruct(vary(events)), generator, nominal.cuts[_FINITE], quality)

        filled = self.booking.empty()
        dropped = self._fill(filled, nominal, [NOMINAL, *self._weights.variations])
        for name, vary in self._systematics.items():
            self._fill(filled, under(vary), [name])

        counts = {
            "events": len(events),
            "selected": nominal.passed.sum(),
            "not_finite": (~nominal.cuts[_FINITE]).sum(),
            "jets": jets.n_rows,
        }
        kinds = ("top_performance", "tagger_performance", "example_jets", "filter_performance", "scan")
        output: dict[str, Any] = filled | {kind: {} for kind in kinds}
        if tops is not None:
            counts |= {"tops": tops.n_rows, **{name: tops[name].sum() for name in ("hadronic", "reconstructable")}}
            output["top_performance"] = top_performance.measure(
                found.tops,
                found.objects,
                tops.where(nominal.passed[tops.event]),
                nominal.weight,
                chi_square=self._chi_square,
            )
        if not self._is_data:
            output |= self._judge_on_all_events(found, nominal.weight)
            output["scan"] = scan.classifiers_at(NOMINAL, found, nominal.passed, nominal.weight)
        for point in [NOMINAL, *self._scan] if self._scan else ():
            view = nominal if point == NOMINAL else under(self._scan[point])
            output["scan"] |= scan.models_at(point, view.found, tops, view.passed, view.weight)
        if self._friends:
            output["friends"] = [friends.entries(events, found.outputs(), nominal.passed)]
        return output | {
            "counts": {name: int(count) for name, count in counts.items()},
            "values_not_finite": dropped,
            "sum_of_weights": float(generator[np.isfinite(generator)].sum()),
            "cutflow": _cutflow(nominal.cuts, nominal.weights[:, 0]),
        }

    def postprocess(self, accumulator: Any) -> Any:
        return accumulator

    def _judge_on_all_events(self, found: Reconstruction, weights: Array) -> dict[str, Any]:
        """The event selection's own b-tags would bias a tagger's jets, and a filter has its own skim."""
        filters: dict[str, Any] = {}
        for name, model in self._models.items():
            if isinstance(model.card, FilterCard):
                own = overridden(model.selection, self._selection)
                filters |= filter_performance.measure(
                    name, model.card, found.events, own, found.filtered[name], weights
                )
        return tagger_performance.measure(found, self._stored_taggers, weights) | {"filter_performance": filters}

    def _reconstruct(self, events: ak.Array, *, judge_tracks: bool = False) -> Reconstruction:
        return reconstruct(
            events, self._selection, self._models, judge_tracks=judge_tracks, every_event=self._every_event
        )

    def _view(
        self,
        found: Reconstruction,
        generator: Array,
        finite: Array | bool,
        quality: dict[str, Array],
        *,
        varied: bool = False,
    ) -> _View:
        """With `varied`, the weights' variations follow the nominal weight."""
        scope = Scope(found.events, found.objects, found.outputs(), self._corrections, self._fields)
        weights = self._weights(scope, generator, varied=varied)
        (_, finite_kinematics), *selection = found.objects.cuts.items()
        finite = finite & finite_kinematics & np.isfinite(weights.T).all(axis=0)
        cuts = {_FINITE: finite, **quality, **dict(selection)}
        return _View(
            found, scope, weights, np.where(finite, weights[:, 0], 0), cuts, np.all(list(cuts.values()), axis=0)
        )

    def _fill(self, booked: dict[str, Any], view: _View, variations: list[str]) -> dict[str, int]:
        """Data never enters a blinded region, so no file can hold it."""
        inside = [
            view.passed & view.scope.per_event(region.cut) & (not (region.blind and self._is_data))
            for region in self._regions.values()
        ]
        return self.booking.fill(booked, view.scope, np.stack(inside, axis=1), variations, view.weights)


def _cutflow(cuts: dict[str, Array], weights: Array) -> dict[str, dict[str, float]]:
    weights = np.where(np.isfinite(weights), weights, 0)
    steps = np.logical_and.accumulate([np.ones(len(weights), bool), *cuts.values()])
    return {
        name: {
            "events": int(left.sum()),
            "sumw": float(weights[left].sum()),
            "sumw2": float((weights[left] ** 2).sum()),
        }
        for name, left in zip(["all events", *cuts], steps, strict=True)
    }

"""The coffea processor: one dataset's events in, sums and histograms out."""

from collections.abc import Iterator
from typing import Any

import awkward as ak
import correctionlib
import hist
import numpy as np
from coffea.processor import ProcessorABC

from hepreco.errors import HeprecoError, did_you_mean, one_line
from hepreco.model import Model
from hepreco.physics import choices, expression, truth
from hepreco.physics.collections import event_weights, finite_events, four_vectors
from hepreco.physics.selection import Objects, Selection
from hepreco.physics.table import Array, Table
from hepreco.physics.variations import JetVariation
from hepreco.processors import observables, top_performance
from hepreco.processors.analysis import Analysis, Correction, alias
from hepreco.processors.data_quality import DataQuality
from hepreco.processors.scope import COLLECTIONS, Scope, branches_in
from hepreco.results.resolution import QUANTITIES, TRIPLETS
from hepreco.results.stored import NOMINAL

MAX_BINS_IN_A_DATASET = 20_000_000


def branches_of(analysis: Analysis) -> set[str]:
    """Every branch that the processor may read, if the file has it."""
    triggers = set(analysis.triggers).union(*(dataset.triggers for dataset in analysis.datasets.values()))
    branches = analysis.selection.branches() | truth.BRANCHES | triggers | {"genWeight", *analysis.met_filters}
    if analysis.golden_json or analysis.jet_variations or analysis.friend_trees:
        branches |= {"run", "luminosityBlock", "event"}
    return branches | branches_in(analysis.formulas(), choices.met_names(analysis.selection.met))


class AnalysisProcessor(ProcessorABC):
    """Outputs add up over chunks. Weights are the generator's times the analysis's, not yet normalised."""

    def __init__(self, analysis: Analysis, dataset: str, models: dict[str, Model] | None = None) -> None:
        settings = analysis.datasets[dataset]
        self._is_data = bool(settings.data)
        self._selection, self._regions = analysis.selection, analysis.regions
        self._friends = analysis.friend_trees
        self._quality = DataQuality(analysis, dataset)
        self._models = load_models(analysis) if models is None else models
        self._observables = observables.observables_of(analysis)
        self._fields = set().union(*(expression.words(formula)[1] for formula in analysis.formulas()))
        self._corrections = {name: _load_correction(correction) for name, correction in analysis.corrections.items()}
        names = {dataset, analysis.nominal_of(dataset), analysis.group_of(dataset)}
        weights = {name: w for name, w in analysis.weights.items() if not w.datasets or names & set(w.datasets)}
        self._weights = {} if self._is_data else weights
        is_varied = not self._is_data and not settings.alternative
        self._weight_variations = dict(self._weight_formulas()) if is_varied else {}
        self._jet_variations = dict(_both_ways(analysis.jet_variations)) if is_varied else {}
        self._variations = [NOMINAL, *self._weight_variations, *self._jet_variations]
        bins = len(self._regions) * len(self._variations) * sum(o.axis().size for o in self._observables.values())
        if bins > MAX_BINS_IN_A_DATASET:
            raise HeprecoError(f"the histograms would have {bins} bins a dataset; the limit is {MAX_BINS_IN_A_DATASET}")

    def process(self, events: ak.Array) -> dict[str, Any]:
        histograms = {name: observables.book(o, self._regions, self._variations) for name, o in self._observables.items()}
        yields = observables.book(observables.COUNT, self._regions, self._variations)
        generator = np.ones(len(events)) if self._is_data else event_weights(events)
        quality = self._quality.cuts(events)

        objects, outputs, scope = self._reconstruct(events)
        weights = self._all_weights(scope, generator)
        jets = four_vectors(objects.jets)
        tops = truth.label_tops(events, jets) if not self._is_data and truth.is_stored(events) else None
        finite = np.isfinite(weights).all(axis=1) & (True if tops is None else finite_events(tops))
        cuts = _cuts(objects, finite, quality)
        passed = np.all(list(cuts.values()), axis=0)
        regions = self._regions_of(scope, passed)
        dropped = self._fill(histograms, yields, scope, regions, [NOMINAL, *self._weight_variations], weights)

        for name, variation in self._jet_variations.items():
            varied, _, scope = self._reconstruct(variation(events, self._selection))
            weight = self._all_weights(scope, generator, varied=False)
            usable = np.all(list(_cuts(varied, finite & np.isfinite(weight[:, 0]), quality).values()), axis=0)
            self._fill(histograms, yields, scope, self._regions_of(scope, usable), [name], weight)

        counts = {"events": len(events), "selected": passed.sum(), "not_finite": (~cuts[_FINITE]).sum(), "jets": jets.n_rows}
        performance = {}
        if tops is not None:
            counts |= {"tops": tops.n_rows, **{name: tops[name].sum() for name in ("hadronic", "reconstructable")}}
            performance = _performance(outputs, jets, tops.where(passed[tops.event]), weights[:, 0])
        output = {
            "counts": {name: int(count) for name, count in counts.items()},
            "values_not_finite": dropped,
            "sum_of_weights": float(generator[np.isfinite(generator)].sum()),
            "cutflow": _cutflow(cuts, weights[:, 0]),
            "yields": yields,
            "histograms": histograms,
            "performance": performance,
        }
        return output | ({"friends": [_friend(events, outputs, passed)]} if self._friends else {})

    def postprocess(self, accumulator: Any) -> Any:
        return accumulator

    def _reconstruct(self, events: ak.Array) -> tuple[Objects, dict[str, ak.Array], Scope]:
        objects = self._selection(events)
        outputs = {}
        for name, model in self._models.items():
            selection = _overridden(model.selection, self._selection)
            outputs[name] = model.predict(objects if selection.model_dump() == self._selection.model_dump() else selection(events))
        return objects, outputs, Scope(events, objects, outputs, self._corrections, self._fields)

    def _weight_formulas(self) -> Iterator[tuple[str, tuple[str, str]]]:
        for name, weight in self._weights.items():
            for direction, formula in (("up", weight.up), ("down", weight.down)):
                if formula:
                    yield f"{name}_{direction}", (name, formula)

    def _all_weights(self, scope: Scope, generator: Array, *, varied: bool = True) -> Array:
        """(events, variations), the nominal first."""
        factors = {name: scope.factor(weight.nominal) for name, weight in self._weights.items()}
        replaced = [{name: scope.factor(formula)} for name, formula in self._weight_variations.values() if varied]
        with np.errstate(invalid="ignore", over="ignore"):
            return np.stack([np.prod([generator, *(factors | r).values()], axis=0) for r in ({}, *replaced)], axis=1)

    def _regions_of(self, scope: Scope, passed: Array) -> Array:
        shown = [passed & scope.per_event(r.cut) & (not (r.blind and self._is_data)) for r in self._regions.values()]
        return np.stack(shown, axis=1)

    def _fill(
        self, histograms: dict[str, hist.Hist], yields: hist.Hist, scope: Scope, regions: Array, variations: list[str], weights: Array
    ) -> dict[str, int]:
        observables.fill(yields, np.zeros(len(regions)), np.arange(len(regions)), regions, variations, weights)
        return {
            name: observables.fill(histograms[name], *scope.entries(observable.value), regions, variations, weights)
            for name, observable in self._observables.items()
        }


_FINITE = "finite kinematics and weights"


def load_models(analysis: Analysis) -> dict[str, Model]:
    for model in analysis.models:
        if alias(model) in (*COLLECTIONS, "met", "jet", "lepton", TRIPLETS):
            raise HeprecoError(f"{model}: formulas already use the name '{alias(model)}'; rename the file")
    return {alias(model): Model.load(model) for model in analysis.models}


def _load_correction(correction: Correction) -> Any:
    try:
        corrections = correctionlib.CorrectionSet.from_file(correction.file)
    except (OSError, RuntimeError, ValueError) as error:
        raise HeprecoError(f"{correction.file}: cannot be read by correctionlib ({one_line(error)})") from None
    if correction.name not in list(corrections):
        raise HeprecoError(f"{correction.file}: has no '{correction.name}'{did_you_mean(correction.name, corrections)}")
    return corrections[correction.name]


def _both_ways(variations: dict[str, JetVariation]) -> Iterator[tuple[str, JetVariation]]:
    """A scale goes up and down. Smearing cannot be taken away, so it only goes up."""
    for name, variation in variations.items():
        yield f"{name}_up", variation
        if variation.scale:
            yield f"{name}_down", variation.model_copy(update={"scale": -variation.scale})


def _overridden(trained: Selection, analysis: Selection) -> Selection:
    """A model keeps the selection that it was trained with, except where the analysis sets a key."""
    merged = trained.model_dump()
    for key, value in analysis.model_dump(exclude_unset=True).items():
        merged[key] = merged[key] | value if isinstance(value, dict) else value
    return Selection.model_validate(merged)


def _cuts(objects: Objects, finite: Array, quality: dict[str, Array]) -> dict[str, Array]:
    (_, finite_kinematics), *selection = objects.cuts.items()
    return {_FINITE: finite & finite_kinematics, **quality, **dict(selection)}


def _cutflow(cuts: dict[str, Array], weights: Array) -> dict[str, dict[str, float]]:
    weights = np.where(np.isfinite(weights), weights, 0)
    steps = np.logical_and.accumulate([np.ones(len(weights), bool), *cuts.values()])
    return {
        name: {"events": int(left.sum()), "sumw": float(weights[left].sum()), "sumw2": float((weights[left] ** 2).sum())}
        for name, left in zip(["all events", *cuts], steps, strict=True)
    }


def _performance(outputs: dict[str, ak.Array], jets: Table, tops: Table, weights: Array) -> dict[str, hist.Hist]:
    histograms = top_performance.triplet_histograms(TRIPLETS, jets, tops, weights)
    for name, output in outputs.items():
        histograms |= top_performance.model_histograms(name, Table.from_awkward(output, QUANTITIES), tops, weights)
    return histograms


def _friend(events: ak.Array, outputs: dict[str, ak.Array], passed: Array) -> ak.Array:
    ids = {name: events[name] for name in ("run", "luminosityBlock", "event") if name in events.fields}
    plain = {name: ak.values_astype(ak.without_parameters(output), np.float32) for name, output in outputs.items()}
    return ak.Array(ak.to_packed(ak.zip({**ids, "selected": passed, **plain}, depth_limit=1)).layout)

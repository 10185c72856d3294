"""One dataset's events in, sums and histograms out."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import awkward as ak
import numpy as np

from hepreco.errors import HeprecoError
from hepreco.physics import choices, truth, variations
from hepreco.physics.arrays import Array
from hepreco.physics.collections import EVENT_ID, event_weights, finite_events
from hepreco.physics.formulas import Correction, branches_in, reads
from hepreco.physics.jet_corrections import JetCalibration
from hepreco.physics.selection import FINITE, Selection
from hepreco.physics.table import Table
from hepreco.physics.variations import Variation
from hepreco.report.stored import NOMINAL
from hepreco.running import friends
from hepreco.running.analysis import Analysis
from hepreco.running.data_quality import DataQuality, era_triggers
from hepreco.running.observables import Booking, Weighted, observables_of
from hepreco.running.plan import Plan
from hepreco.running.skim import SkimmedChunk
from hepreco.running.variations import DIRECTIONS, changes_the_jets, scan_points, systematics
from hepreco.running.view import TRUTH, Models, View
from hepreco.systems import SYSTEMS
from hepreco.systems.evaluation import Comparison

_FINITE = "finite kinematics and weights"
Sums = dict[str, Any]


def branches_of(
    analysis: Analysis, dataset: str, selection: Selection, models: Models, *, has_tops: bool = True
) -> set[str]:
    """Every branch that the dataset's processor may read, if the file has it. Functions read further ones lazily."""
    own = analysis.of_dataset(dataset)
    branches = selection.branches() | era_triggers(analysis, dataset) | {"genWeight", *own.met_filters}
    names = {name for f in own.formulas() if isinstance(f, str) for name in reads(f, own.definitions).names}
    if (has_tops and own.evaluate) or any(name == TRUTH or "GenPart" in name for name in names):
        branches |= truth.BRANCHES
    if own.golden_json or own.friend_trees or own.skim or any(other.triggers for other in analysis.datasets.values()):
        branches |= set(EVENT_ID)
    if changes_the_jets(own):
        branches |= variations.BRANCHES
    if own.jet_corrections:
        branches |= own.jet_corrections.branches()
    branches = branches.union(*(model.card.branches() for model in models.values()))
    branches = branches.union(*(system.evaluation.baseline_branches(dict(own)) for system in SYSTEMS))
    return branches | branches_in(own.formulas(), choices.met_names(selection.met), own.definitions, selection.sources)


class _Selected(NamedTuple):
    """A view, with the cuts applied."""

    view: View
    cuts: dict[str, Array]
    """Those that come before the regions, in order."""
    passed: Array
    candidates: Array
    """The events that could enter a region, whatever the models say of them."""
    regions: Array
    """Events x regions."""
    weights: Array
    """Events x variations, with 0 for an event that is not finite."""


class DatasetProcessor:
    """For the files of a dataset that share one selection. Its sums add up over chunks, and are not yet normalised."""

    def __init__(
        self, plan: Plan, dataset: str, selection: Selection, models: Models, own_variations: Mapping[str, Variation]
    ) -> None:
        analysis = self._analysis = plan.analysis.of_dataset(dataset)
        settings = analysis.datasets[dataset]
        self._dataset, self._selection, self._models = dataset, selection, models
        self._is_data, self._uses_signs = bool(settings.data), settings.generator_weights == "sign"
        self._evaluates = analysis.evaluate and not self._is_data
        has_tops = any(file.has_tops for file in plan.files[dataset])
        self._has_tops = self._evaluates and has_tops
        self._quality, self._weights = DataQuality(plan, dataset), plan.weights_of(dataset)
        self._corrections = {name: Correction.load(c.file, c.name) for name, c in analysis.corrections.items()}
        self._calibration = analysis.jet_corrections and JetCalibration(
            analysis.jet_corrections, dataset, is_data=self._is_data
        )
        is_varied = not self._is_data and not settings.alternative
        self._systematics = systematics(analysis, selection, own_variations) if is_varied else {}
        self._scan = scan_points(analysis, selection, own_variations) if is_varied else {}
        sources = self._calibration.systematics if self._calibration and is_varied else []
        self._calibration_systematics = list(itertools.product(sources, DIRECTIONS))
        varied = (self._name(*key) for key in (*self._calibration_systematics, *self._systematics))
        self.observables = observables_of(analysis, selection, models)
        self._booking = Booking(
            self.observables,
            list(analysis.regions),
            [NOMINAL, *self._weights.variations, *varied],
            is_data=self._is_data,
        )
        self.branches = branches_of(plan.analysis, dataset, selection, models, has_tops=self._has_tops)
        self.has_functions = analysis.has_functions
        self.reads_lazily = analysis.has_functions or analysis.skim is not None
        # A later run must be able to make the same choices from the skim.
        self._skimmed_branches = self.branches | analysis.selection.branches() | set(EVENT_ID)
        self._skimmed_branches |= {branch for file in plan.files[dataset] for branch in file.branches} - truth.BRANCHES
        if not self._is_data and (has_tops or self.has_functions):
            self._skimmed_branches |= truth.BRANCHES

    def _name(self, source: str, direction: str) -> str:
        return f"{self._analysis.systematic_of(self._dataset, source)}_{direction}"

    def _may_show(self, output: str) -> bool:
        return not (self._is_data and self._analysis.blinded) or output in self._analysis.unblind

    def process(self, stored: ak.Array, *, only_nominal: bool = False) -> Sums:
        generator = np.ones(len(stored)) if self._is_data else event_weights(stored)
        generator = np.sign(generator) if self._uses_signs else generator
        events, quality, varied = self._calibrated(stored)
        varied, scan = ({}, {}) if only_nominal else (varied, self._scan)
        view = self._view(events, with_truth=self._evaluates)
        jets = view.chunk.objects.table("jets")
        tops = truth.label_tops(events, jets, with_w=False) if self._has_tops else None
        finite = np.isfinite(generator) & (True if tops is None else finite_events(tops))
        writes_friends = self._analysis.friend_trees and self._may_show("friend_trees")
        nominal = self._selected(view, generator, finite, quality, varied=True, predict_all=writes_friends)

        def under(vary: Callable[[], ak.Array]) -> _Selected:
            return self._selected(self._view(vary()), generator, nominal.cuts[_FINITE], quality)

        sums = self._booking.empty()
        skim = None
        if self._analysis.skim and self._may_show("skim"):
            skim = SkimmedChunk(
                self._analysis.skim, list(self._analysis.regions), stored, None if self._is_data else generator
            )
        views = itertools.chain(
            [([NOMINAL, *self._weights.variations], nominal)], (([name], under(vary)) for name, vary in varied.items())
        )
        for names, selected in views:
            sums.setdefault("values_not_finite", self._fill(sums, selected, generator, names))
            if skim:
                skim.add(selected.view.scope, selected.regions, names, selected.weights)
        sums["parts"] = {"skim": skim.part(self._skimmed_branches)} if skim else {}
        sums |= {"overlaps": self._overlaps(nominal.regions), "not_finite": int((~nominal.cuts[_FINITE]).sum())}
        sums |= self._counts(nominal, jets, tops, generator) if self._may_show("cutflow") else {}
        if self._evaluates:
            sums |= self._compared(nominal, tops)
            for point, scanned in scan.items():
                sums["scan"] |= self._scanned(point, under(partial(scanned, events)), tops)
        if writes_friends:
            outputs = {name: view.output(name) for name in self._models}
            sums["parts"]["friends"] = friends.entries(events, outputs, nominal.passed)
        return sums

    def _calibrated(self, stored: ak.Array) -> tuple[ak.Array, dict[str, Array], dict[str, Callable[[], ak.Array]]]:
        """The nominal events, the cuts on their quality, and each variation's name with a way to make its events."""
        events, quality = stored, self._quality.cuts(stored)
        varied: dict[tuple[str, str], Callable[[], ak.Array]] = {}
        if self._calibration:
            calibrated = self._calibration(stored, self._selection)
            events = calibrated.nominal()
            if (is_outside := calibrated.outside_veto_map(events)) is not None:
                quality["jet veto map"] = is_outside
            varied = {key: partial(calibrated.varied, *key) for key in self._calibration_systematics}
        varied |= {key: partial(vary, events) for key, vary in self._systematics.items()}
        return events, quality, {self._name(*key): make for key, make in varied.items()}

    def _view(self, events: ak.Array, *, with_truth: bool = False) -> View:
        shared = self._analysis, self._selection, self._models, self._corrections
        return View(events, *shared, is_data=self._is_data, with_truth=with_truth)

    def _selected(
        self,
        view: View,
        generator: Array,
        finite: Array,
        quality: dict[str, Array],
        *,
        varied: bool = False,
        predict_all: bool = False,
    ) -> _Selected:
        """With `varied`, the weights' variations follow the nominal weight."""
        cuts = {_FINITE: finite & view.chunk.objects.cuts[FINITE], **quality, **view.selection_cuts}
        passed = np.all(list(cuts.values()), axis=0)
        # A weight counts in the cutflow before any cut does.
        predict_all = predict_all or (
            bool(self._models) and any(map(view.needs_a_model, self._weights.for_all_events(varied)))
        )
        candidates = view.apply_regions(passed, predict_all=predict_all)
        regions = np.stack([np.all([passed, *own.values()], axis=0) for own in view.region_cuts.values()], axis=1)
        is_filled = np.asarray(regions.any(axis=1))
        weights = self._weights(view.scope, generator, varied=varied, wanted=is_filled)
        is_number = np.isfinite(weights)
        finite = cuts[_FINITE] = cuts[_FINITE] & np.where(is_filled, is_number.all(axis=1), is_number[:, 0])
        if not (finite.all() and is_number.all()):
            passed, candidates, regions = passed & finite, candidates & finite, regions & finite[:, None]
            weights = np.where(finite[:, None] & is_number, weights, 0)
        return _Selected(view, cuts, passed, candidates, regions, weights)

    def _fill(self, booked: Sums, selected: _Selected, generator: Array, names: list[str]) -> dict[str, int]:
        """The first of the names is that of the view."""
        scope, generated, varied = selected.view.scope, None, names[0] == NOMINAL
        booked.setdefault("weight_sums", {})[names[0]] = self._weights.sums(scope, generator, varied=varied)
        if self._booking.has_responses:
            generated = self._weights.generated(scope, generator, varied=varied)
            generated = np.nan_to_num(generated, nan=0, posinf=0, neginf=0)
        return self._booking.fill(
            booked, Weighted(scope, self._unblinded(selected.regions), names, selected.weights, generated)
        )

    def _unblinded(self, regions: Array) -> Array:
        """Data of a blinded region enters no region, unless that one says `blind: false`; so no file can hold it."""
        if not (self._is_data and self._analysis.blinded):
            return regions
        settings = [region.blind for region in self._analysis.regions.values()]
        withheld = np.asarray(regions[:, [blind is True for blind in settings]].any(axis=1))
        return np.asarray(regions & ~(withheld[:, None] & np.array([blind is not False for blind in settings])))

    def _overlaps(self, regions: Array) -> dict[str, int]:
        """1 for each region that shares an event with a blinded one. Those of a datacard may share none."""
        inside = dict(zip(self._analysis.regions, regions.T, strict=True))
        for a, b in itertools.combinations(self._analysis.datacard, 2):
            if np.any(inside[a] & inside[b]):
                raise HeprecoError(f"datacard: the regions '{a}' and '{b}' share events, which a fit would count twice")
        blinded = np.any([np.zeros(len(regions), bool), *(inside[name] for name in self._analysis.blinded)], axis=0)
        return {name: int(np.any(blinded & own)) for name, own in inside.items()}

    def _counts(self, nominal: _Selected, jets: Table, tops: Table | None, generator: Array) -> Sums:
        counts = {"events": len(generator), "selected": nominal.passed.sum(), "jets": jets.n_rows}
        if self._evaluates:
            counts |= dict.fromkeys(("tops", "hadronic", "reconstructable"), 0)
        if tops is not None:
            counts |= {"tops": tops.n_rows, **{name: tops[name].sum() for name in ("hadronic", "reconstructable")}}
        weight, everything = nominal.weights[:, 0], np.ones(len(generator), bool)
        return {
            "counts": {name: int(count) for name, count in counts.items()},
            "sum_of_weights": float(generator[np.isfinite(generator)].sum()),
            "cutflow": _cutflow({"all events": everything} | nominal.cuts, weight, everything),
            "region_cutflows": {
                name: _cutflow(cuts, weight, nominal.passed)
                for name, cuts in nominal.view.region_cuts.items()
                if self._analysis.has_regions
            },
        }

    def _comparison(self, selected: _Selected, tops: Table | None) -> Comparison:
        return Comparison(selected.view.chunk, selected.candidates, selected.weights[:, 0], tops, dict(self._analysis))

    def _compared(self, nominal: _Selected, tops: Table | None) -> Sums:
        comparison = self._comparison(nominal, tops)
        evaluations = {system.task: system.evaluation.baselines(comparison) for system in SYSTEMS}
        examples = {}
        for name, model in self._models.items():
            if any(key.partition("/")[0] == name for key in evaluations[model.card.task]):
                raise HeprecoError(
                    f"the model {name} has the name of a method that it is compared with; rename its file"
                )
            prediction = nominal.view.prediction(name)
            evaluations[model.card.task] |= {f"{name}/{k}": h for k, h in model.compare(prediction, comparison).items()}
            example = model.example(prediction, comparison)
            examples[name] = [example] if example else []
        scanned = [name for name, model in self._models.items() if self._scan or model.always_scanned]
        return {
            "evaluations": evaluations,
            "examples": examples,
            "scan": self._scanned(NOMINAL, nominal, tops, scanned),
        }

    def _scanned(self, point: str, selected: _Selected, tops: Table | None, names: Iterable[str] | None = None) -> Sums:
        comparison = self._comparison(selected, tops)
        return {
            f"{name}/{point}/{key}": histogram
            for name in (self._models if names is None else names)
            for key, histogram in self._models[name].compare_in_scan(selected.view.prediction(name), comparison).items()
        }


def _cutflow(cuts: dict[str, Array], weights: Array, left: Array) -> dict[str, dict[str, float]]:
    steps = {}
    for name, passes in cuts.items():
        left = left & passes
        kept = weights[left]
        steps[name] = {"events": len(kept), "sumw": float(kept.sum()), "sumw2": float((kept * kept).sum())}
    return steps

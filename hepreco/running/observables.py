"""The observables of a run, and filling them for every region and variation."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import hist
import numpy as np

from hepreco.errors import HeprecoError, did_you_mean, naming
from hepreco.physics.arrays import Array, kernel
from hepreco.physics.choices import NONE
from hepreco.physics.formulas import Scope
from hepreco.physics.observable import PT, Binned, Observable, TrueCounterpart
from hepreco.physics.selection import Selection
from hepreco.report.distribution import Histogram, sums_of
from hepreco.running.analysis import Analysis
from hepreco.running.view import Models

MAX_BINS_IN_A_DATASET = 20_000_000
_COUNT = Binned(value="0", bins=1, range=(0, 1), label="Events")
_PARTS = ("response", "misses", "fakes")


def observables_of(analysis: Analysis, selection: Selection, models: Models) -> dict[str, Observable]:
    """The standard ones and the analysis's own."""
    standard = {}
    if selection.needs_jets:
        standard = {
            "n_jets": Observable.of("count(jets)", 13, -0.5, 12.5, "Number of jets"),
            "n_btags": Observable.of("count(bjets)", 6, -0.5, 5.5, "Number of b-tagged jets"),
            "jet_pt": Observable.of("jets.pt", 25, 25, 400, f"Jet {PT} [GeV]", log=True),
            "jet_eta": Observable.of("jets.eta", 20, -2.5, 2.5, r"Jet $\eta$"),
            "lepton_pt": Observable.of("leptons.pt", 20, 10, 210, f"Lepton {PT} [GeV]"),
            "lepton_eta": Observable.of("leptons.eta", 20, -2.5, 2.5, r"Lepton $\eta$"),
            "met": Observable.of("met.pt", 25, 0, 250, r"$p_\mathrm{T}^\mathrm{miss}$ [GeV]"),
        }
    for name, setting in (("n_btags", selection.btag), ("met", selection.met)):
        if setting == NONE:
            standard.pop(name, None)
    for model in models.values():
        for name, observable in model.observables(alone=len(models) == 1).items():
            if name in standard:
                raise HeprecoError(f"the model {model.name} and another thing both have '{name}'; rename its file")
            standard[name] = observable
    observables = {name: observable for name, observable in (standard | analysis.observables).items() if observable}
    for name in {
        f"{name}_{part}" for name, o in observables.items() if o.truth for part in _PARTS
    } & observables.keys():
        raise HeprecoError(f"the observable '{name}' has the name of another's template; rename it")
    plain = [name for name, observable in observables.items() if not observable.y]
    for name in set(analysis.datacard.values()).difference(plain):
        raise HeprecoError(f"datacard: there is no observable '{name}' with one axis{did_you_mean(name, plain)}")
    return observables


class Weighted(NamedTuple):
    """What one view of a chunk adds to the histograms."""

    scope: Scope
    regions: Array
    """Events x regions."""
    variations: Sequence[str]
    weights: Array
    """Events x variations."""
    generated: Array | None
    """The same without the corrections to the detector; needed only for response matrices."""


class Booking:
    """Histograms whose first axes are the region and the variation."""

    def __init__(
        self, observables: dict[str, Observable], regions: list[str], variations: list[str], *, is_data: bool
    ) -> None:
        self._observables, self._regions, self._variations = observables, regions, variations
        self._responses = {name: o.truth for name, o in observables.items() if o.truth and not is_data}
        self._axes: dict[str, dict[str, list[Any]]] = {"histograms": {}, "matrices": {}}
        for name, observable in observables.items():
            x = _axis(observable, "x", name)
            if observable.y:
                self._axes["matrices"][name] = [x, _axis(observable.y, "y", "y")]
            else:
                self._axes["histograms"][name] = [x]
            if name in self._responses:
                true = _axis(self._responses[name], "true", f"True {name}")
                self._axes["matrices"] |= {
                    f"{name}/response": [x, true],
                    f"{name}/misses": [true],
                    f"{name}/fakes": [x],
                }
        sizes = (np.prod([axis.size for axis in axes]) for each in self._axes.values() for axes in each.values())
        if (bins := len(regions) * len(variations) * int(sum(sizes))) > MAX_BINS_IN_A_DATASET:
            raise HeprecoError(f"the histograms would have {bins} bins a dataset; the limit is {MAX_BINS_IN_A_DATASET}")

    @property
    def has_responses(self) -> bool:
        return bool(self._responses)

    def empty(self) -> dict[str, Any]:
        booked = {kind: {name: self._book(axes) for name, axes in each.items()} for kind, each in self._axes.items()}
        return {"yields": self._book([_axis(_COUNT, "x", "")]), **booked}

    def fill(self, booked: dict[str, Any], view: Weighted) -> dict[str, int]:
        """Returns, for each observable, how many of its values in the regions are not finite and reach no bin.

        Bins are found once for all regions and variations, where `Hist.fill` would find them again for each.
        """
        columns = np.array([self._variations.index(name) for name in view.variations])
        inside = np.asarray(view.regions.any(axis=1))

        def add(
            histogram: Histogram,
            bins: Array,
            event: Array,
            regions: Array = view.regions,
            weights: Array = view.weights,
        ) -> None:
            sums = np.zeros((2, len(self._regions), len(columns), int(np.prod(histogram.axes.extent[2:]))))
            _add(sums[0], sums[1], bins, event, regions, weights)
            for total, part in zip(sums_of(histogram), sums, strict=True):
                total[:, columns] += part.reshape(*part.shape[:2], *total.shape[2:])

        every = np.flatnonzero(inside)
        add(booked["yields"], np.ones(len(every), np.int64), every)
        left_out = {}
        for name, observable in self._observables.items():
            with naming(f"observable '{name}'"):
                values, event = view.scope.entries(observable.value)
                values, event = values[inside[event]], event[inside[event]]
                bins, finite = _bins(values, observable.edges), np.isfinite(values)
                if observable.y:
                    bins, finite, event = _with_second_axis(observable, observable.y, view.scope, inside)
                left_out[name] = int((~finite).sum())
                add(booked["matrices" if observable.y else "histograms"][name], bins[finite], event[finite])
                if name in self._responses:
                    for part, arguments in _response(observable, self._responses[name], view).items():
                        for each in arguments:
                            add(booked["matrices"][f"{name}/{part}"], *each)
        return left_out

    def _book(self, axes: list[Any]) -> Histogram:
        return hist.Hist(
            hist.axis.StrCategory(self._regions, name="region", overflow=False),
            hist.axis.StrCategory(self._variations, name="variation", overflow=False),
            *axes,
            storage=hist.storage.Weight(),
        )


def _axis(binned: Binned, name: str, label: str) -> Any:
    return binned.axis(name, binned.value if isinstance(binned.value, str) else label)


def _with_second_axis(x: Binned, y: Binned, scope: Scope, inside: Array) -> tuple[Array, Array, Array]:
    """The entries' bins in the flattened matrix, whether they are finite, and their events."""
    xs, ys, event = scope.pairs(x.value, y.value)
    xs, ys, event = (column[inside[event]] for column in (xs, ys, event))
    return _bins(xs, x.edges) * (len(y.edges) + 1) + _bins(ys, y.edges), np.isfinite(xs) & np.isfinite(ys), event


def _response(observable: Observable, truth: TrueCounterpart, view: Weighted) -> dict[str, list[tuple[Array, ...]]]:
    """For each part, the bins, events, regions and weights to fill it with.

    Response and fakes add up to the observable. Response and misses add up to the generated spectrum, which the
    scale factors must not change: so the misses of a selected event are the weight that those took from it.
    """
    assert view.generated is not None
    measured, true = view.scope.number(observable.value), view.scope.number(truth.value)
    is_measured, is_true = np.isfinite(measured), np.isfinite(true) & view.scope.per_event(truth.cut)
    x, t = _bins(measured, observable.edges), _bins(true, truth.edges)
    found = view.regions & is_measured[:, None]
    generated, fakes = np.flatnonzero(is_true), np.flatnonzero(is_measured & ~is_true)
    return {
        "response": [((x * (len(truth.edges) + 1) + t)[generated], generated, found, view.weights)],
        "fakes": [(x[fakes], fakes, found, view.weights)],
        "misses": [
            (t[generated], generated, ~found, view.generated),
            (t[generated], generated, found, view.generated - view.weights),
        ],
    }


@kernel
def _bins(values: Array, edges: Array) -> Array:
    """With 0 for the underflow. A guess for equal bins is put right against the edges themselves, which is exact."""
    n, bins = len(edges) - 1, np.zeros(len(values), np.int64)
    density = n / (edges[n] - edges[0])
    for entry, value in enumerate(values):
        if value >= edges[n]:
            bins[entry] = n + 1
        elif value >= edges[0]:
            guess = min(int((value - edges[0]) * density), n - 1)
            is_right = edges[guess] <= value < edges[guess + 1]
            bins[entry] = guess + 1 if is_right else np.searchsorted(edges, value, side="right")
    return bins


@kernel
def _add(sumw: Array, sumw2: Array, bins: Array, events: Array, regions: Array, weights: Array) -> None:
    for entry, event in enumerate(events):
        for region in range(regions.shape[1]):
            if regions[event, region]:
                for variation in range(weights.shape[1]):
                    sumw[region, variation, bins[entry]] += weights[event, variation]
                    sumw2[region, variation, bins[entry]] += weights[event, variation] ** 2

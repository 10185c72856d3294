"""The observables of a run, and filling them for every region and variation."""

from collections.abc import Sequence
from typing import Any

import hist
import numpy as np

from hepreco.errors import HeprecoError
from hepreco.model import Model
from hepreco.physics.arrays import Array, kernel
from hepreco.physics.choices import NONE
from hepreco.physics.scope import Scope
from hepreco.report.distribution import Histogram, sums_of
from hepreco.running.analysis import Analysis, Observable

MAX_BINS_IN_A_DATASET = 20_000_000
_COUNT = Observable(value="0", bins=1, range=(0, 1), label="Events")
_FILTER_OUTPUTS = {"score": "Score", "keep": "Keep probability"}
_PT = r"$p_\mathrm{T}$"


def _standard(analysis: Analysis, models: dict[str, Model]) -> dict[str, Observable]:
    rows = {
        "n_jets": ("count(jets)", 13, -0.5, 12.5, "Number of jets"),
        "n_btags": ("count(bjets)", 6, -0.5, 5.5, "Number of b-tagged jets"),
        "jet_pt": ("jets.pt", 25, 25, 400, f"Jet {_PT} [GeV]"),
        "jet_eta": ("jets.eta", 20, -2.5, 2.5, r"Jet $\eta$"),
        "lepton_pt": ("leptons.pt", 20, 10, 210, f"Lepton {_PT} [GeV]"),
        "lepton_eta": ("leptons.eta", 20, -2.5, 2.5, r"Lepton $\eta$"),
        "met": ("met.pt", 25, 0, 250, r"$p_\mathrm{T}^\mathrm{miss}$ [GeV]"),
    }
    for name, setting in (("n_btags", analysis.selection.btag), ("met", analysis.selection.met)):
        if setting == NONE:
            del rows[name]
    if not analysis.selection.needs_jets:
        rows = {}
    for name, model in models.items():
        if model.card.task == "filter":
            rows |= {
                f"{name}_{field}": (f"{name}.{field}", 25, 0, 1, f"{label} ({name})")
                for field, label in _FILTER_OUTPUTS.items()
            }
            continue
        if model.card.task == "classifier":
            rows[f"{name}_score"] = (f"{name}.score", 25, 0, 1, f"Score ({name})")
            continue
        if model.card.task == "flavour":
            rows |= {f"{name}_d{q}": (f"{name}.d{q}", 40, -8, 12, f"$D_{q}$ ({name})") for q in "bc"}
            continue
        top = f"Predicted top ({name})" if len(models) > 1 else "Predicted top"
        rows |= {
            f"{name}_pt": (f"{name}.pt", 24, 0, 600, f"{top} {_PT} [GeV]"),
            f"{name}_rapidity": (f"{name}.rapidity", 24, -3, 3, f"{top} rapidity"),
            f"{name}_phi": (f"{name}.phi", 16, -np.pi, np.pi, rf"{top} $\phi$ [rad]"),
            f"{name}_mass": (f"{name}.mass", 20, 172, 173, f"{top} mass [GeV]"),
            f"{name}_system_pt": (f"sum({name}).pt", 25, 0, 500, f"{top} system {_PT} [GeV]"),
            f"{name}_system_mass": (f"sum({name}).mass", 24, 300, 1500, f"{top} system mass [GeV]"),
        }
    return {
        name: Observable(
            value=value,
            bins=bins,
            range=(low, high),
            label=label,
            log=name.endswith(("jet_pt", "_db", "_dc", "_score", "_keep")),
        )
        for name, (value, bins, low, high, label) in rows.items()
    }


class Booking:
    """Histograms with the axes region, variation and x."""

    def __init__(self, analysis: Analysis, models: dict[str, Model], variations: list[str]) -> None:
        self.observables = {name: o for name, o in (_standard(analysis, models) | analysis.observables).items() if o}
        self._regions, self._variations = list(analysis.regions), variations
        bins = len(self._regions) * len(variations) * sum(o.axis().size for o in self.observables.values())
        if bins > MAX_BINS_IN_A_DATASET:
            raise HeprecoError(f"the histograms would have {bins} bins a dataset; the limit is {MAX_BINS_IN_A_DATASET}")

    def empty(self) -> dict[str, Any]:
        return {
            "yields": self._book(_COUNT),
            "histograms": {name: self._book(o) for name, o in self.observables.items()},
        }

    def fill(
        self, booked: dict[str, Any], scope: Scope, regions: Array, variations: Sequence[str], weights: Array
    ) -> dict[str, int]:
        """`regions` is (events, regions) and `weights` (events, variations). Counts the values that are not finite.

        Bins are found once for all regions and variations, where `Hist.fill` would find them again for each.
        """
        columns = np.array([self._variations.index(name) for name in variations])

        def add(histogram: Histogram, values: Array, event: Array) -> int:
            finite = np.isfinite(values)
            bins = np.asarray(histogram.axes["x"].index(values[finite])) + 1
            _add(*sums_of(histogram), bins, event[finite], regions, columns, weights)
            return int(regions[event[~finite]].any(axis=1).sum())

        add(booked["yields"], np.zeros(len(regions)), np.arange(len(regions)))
        return {name: add(booked["histograms"][name], *scope.entries(o.value)) for name, o in self.observables.items()}

    def _book(self, observable: Observable) -> Histogram:
        return hist.Hist(
            hist.axis.StrCategory(self._regions, name="region", overflow=False),
            hist.axis.StrCategory(self._variations, name="variation", overflow=False),
            observable.axis(),
            storage=hist.storage.Weight(),
        )


@kernel
def _add(sumw: Array, sumw2: Array, bins: Array, events: Array, regions: Array, columns: Array, weights: Array) -> None:
    for entry, event in enumerate(events):
        for region in range(regions.shape[1]):
            if regions[event, region]:
                for variation, column in enumerate(columns):
                    sumw[region, column, bins[entry]] += weights[event, variation]
                    sumw2[region, column, bins[entry]] += weights[event, variation] ** 2

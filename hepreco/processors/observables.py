"""The standard observables, and filling them for every region and variation."""

from collections.abc import Iterable, Sequence

import hist
import numpy as np

from hepreco.physics.table import Array, kernel
from hepreco.processors.analysis import Analysis, Observable, alias

COUNT = Observable(value="0", bins=1, range=(0, 1), label="Events")
_PT = r"$p_\mathrm{T}$"


def observables_of(analysis: Analysis) -> dict[str, Observable]:
    rows = {
        "n_jets": ("count(jets)", 13, -0.5, 12.5, "Number of jets"),
        "n_btags": ("count(bjets)", 6, -0.5, 5.5, "Number of b-tagged jets"),
        "jet_pt": ("jets.pt", 25, 25, 400, f"Jet {_PT} [GeV]"),
        "jet_eta": ("jets.eta", 20, -2.5, 2.5, r"Jet $\eta$"),
        "lepton_pt": ("leptons.pt", 20, 10, 210, f"Lepton {_PT} [GeV]"),
        "lepton_eta": ("leptons.eta", 20, -2.5, 2.5, r"Lepton $\eta$"),
        "met": ("met.pt", 25, 0, 250, r"$p_\mathrm{T}^\mathrm{miss}$ [GeV]"),
    }
    for name in map(alias, analysis.models):
        top = f"Predicted top ({name})" if len(analysis.models) > 1 else "Predicted top"
        rows |= {
            f"{name}_pt": (f"{name}.pt", 24, 0, 600, f"{top} {_PT} [GeV]"),
            f"{name}_rapidity": (f"{name}.rapidity", 24, -3, 3, f"{top} rapidity"),
            f"{name}_phi": (f"{name}.phi", 16, -np.pi, np.pi, rf"{top} $\phi$ [rad]"),
            f"{name}_mass": (f"{name}.mass", 20, 170, 175, f"{top} mass [GeV]"),
            f"{name}_system_mass": (f"sum({name}).mass", 24, 300, 1500, f"{top} system mass [GeV]"),
        }
    standard = {
        name: Observable(value=value, bins=bins, range=(low, high), label=label, log=name == "jet_pt")
        for name, (value, bins, low, high, label) in rows.items()
    }
    return {name: observable for name, observable in (standard | analysis.observables).items() if observable}


def book(observable: Observable, regions: Iterable[str], variations: Iterable[str]) -> hist.Hist:
    return hist.Hist(
        hist.axis.StrCategory(list(regions), name="region", overflow=False),
        hist.axis.StrCategory(list(variations), name="variation", overflow=False),
        observable.axis(),
        storage=hist.storage.Weight(),
    )


def fill(histogram: hist.Hist, values: Array, event: Array, regions: Array, variations: Sequence[str], weights: Array) -> int:
    """`regions` is (events, regions) and `weights` (events, variations). Returns how many values were not finite.

    Bins are found once for all regions and variations, where `Hist.fill` would find them again for each.
    """
    finite = np.isfinite(values)
    bins = np.asarray(histogram.axes["x"].index(values[finite])) + 1
    columns = np.array([histogram.axes["variation"].index(name) for name in variations])
    view = histogram.view(flow=True)
    _add(view["value"], view["variance"], bins, event[finite], regions, columns, weights)
    return int(regions[event[~finite]].any(axis=1).sum())


@kernel
def _add(sumw: Array, sumw2: Array, bins: Array, events: Array, regions: Array, columns: Array, weights: Array) -> None:
    for entry, event in enumerate(events):
        for region in range(regions.shape[1]):
            if regions[event, region]:
                for variation, column in enumerate(columns):
                    sumw[region, column, bins[entry]] += weights[event, variation]
                    sumw2[region, column, bins[entry]] += weights[event, variation] ** 2

"""The varied copies of a chunk that an analysis asks for: its systematics, and the points of its scan."""

from collections.abc import Callable, Mapping
from functools import partial

import awkward as ak
import numpy as np

from hepreco.errors import HeprecoError, did_you_mean
from hepreco.physics.variations import JetVariation, Variation, applied
from hepreco.report.robustness import point_name
from hepreco.running.analysis import SCANNED, Analysis

Vary = Callable[[ak.Array], ak.Array]


def systematics(analysis: Analysis, own: Mapping[str, Variation]) -> dict[str, Vary]:
    """A scale goes up and down. Smearing cannot be taken away, so it only goes up."""
    found: dict[str, Vary] = {}
    for name, variation in analysis.jet_variations.items():
        found[f"{name}_up"] = partial(variation, selection=analysis.selection)
        if variation.scale:
            down = variation.model_copy(update={"scale": -variation.scale})
            found[f"{name}_down"] = partial(down, selection=analysis.selection)
    for name, function in own.items():
        if name in (*analysis.jet_variations, *analysis.weights, *SCANNED) or not name.isidentifier():
            raise HeprecoError(f"the variation '{name}' needs a name of its own, of letters, digits and underscores")
        found |= {f"{name}_{way}": partial(_shifted, name, function, size) for way, size in (("up", 1), ("down", -1))}
    return found


def scan_points(analysis: Analysis, own: Mapping[str, Variation]) -> dict[str, Vary]:
    found: dict[str, Vary] = {}
    for name, sizes in analysis.scan.items():
        if name not in (known := (*SCANNED, *own)):
            raise HeprecoError(f"scan: there is no variation '{name}' ({', '.join(known)}){did_you_mean(name, known)}")
        for size in sizes:
            found[point_name(name, size)] = (
                partial(JetVariation(**{SCANNED[name]: size}), selection=analysis.selection)
                if name in SCANNED
                else partial(_shifted, name, own[name], size)
            )
    return found


def _shifted(name: str, function: Variation, size: float, events: ak.Array) -> ak.Array:
    return applied(name, function, events, np.full(len(events), float(size)))

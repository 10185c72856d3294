"""The varied copies of a chunk that an analysis asks for: its systematics, and the points of its scan."""

import re
from collections.abc import Callable, Iterable, Mapping, Set
from functools import partial

import awkward as ak
import numpy as np

from hepreco.errors import HeprecoError, did_you_mean
from hepreco.physics import choices
from hepreco.physics.formulas import reads
from hepreco.physics.selection import Selection
from hepreco.physics.variations import JetVariation, Variation, applied
from hepreco.report.robustness import point_name
from hepreco.running.analysis import SCANNED, Analysis

Vary = Callable[[ak.Array], ak.Array]
DIRECTIONS = {"up": 1, "down": -1}
# The collections that would change with the jets' energies.
_MADE_OF_JETS = re.compile(r"FatJet|SubJet|JetPuppi|JetCHS|(?!Gen|Raw|Fiducial|Corr)\w*MET\w*")


def systematics(analysis: Analysis, selection: Selection, own: Mapping[str, Variation]) -> dict[tuple[str, str], Vary]:
    """By source and direction. A scale goes up and down. Smearing cannot be taken away, so it only goes up."""
    found: dict[tuple[str, str], Vary] = {}
    for name, variation in analysis.jet_variations.items():
        found[name, "up"] = partial(variation, selection=selection)
        if variation.scale:
            found[name, "down"] = partial(variation.model_copy(update={"scale": -variation.scale}), selection=selection)
    taken = {
        *analysis.systematics,
        *SCANNED,
        *(d.alternative.systematic for d in analysis.datasets.values() if d.alternative),
    }
    for name, function in own.items():
        if name in taken or not name.isidentifier():
            raise HeprecoError(f"the variation '{name}' needs a name of its own, of letters, digits and underscores")
        found |= {(name, way): partial(_shifted, name, function, size) for way, size in DIRECTIONS.items()}
    return found


def scan_points(analysis: Analysis, selection: Selection, own: Mapping[str, Variation]) -> dict[str, Vary]:
    found: dict[str, Vary] = {}
    for name, sizes in analysis.scan.items():
        if name not in (known := (*SCANNED, *own)):
            raise HeprecoError(f"scan: there is no variation '{name}' ({', '.join(known)}){did_you_mean(name, known)}")
        for size in sizes:
            found[point_name(name, size)] = (
                partial(JetVariation(**{SCANNED[name]: size}), selection=selection)
                if name in SCANNED
                else partial(_shifted, name, own[name], size)
            )
    return found


def _shifted(name: str, function: Variation, size: float, events: ak.Array) -> ak.Array:
    return applied(name, function, events, np.full(len(events), float(size)))


def changes_the_jets(analysis: Analysis) -> bool:
    return bool(analysis.jet_variations or analysis.jet_corrections or SCANNED.keys() & analysis.scan.keys())


def left_alone(analysis: Analysis, selection: Selection, branches: Iterable[str]) -> set[str]:
    """Those of the branches that should follow the jets and do not, unless the analysis has accepted that."""
    if not changes_the_jets(analysis):
        return set()
    moved = {f"{name}_{field}" for name in choices.met_names(selection.met) for field in ("pt", "phi")}
    return {
        name
        for name in set(branches) - moved - set(analysis.unvaried)
        if _MADE_OF_JETS.fullmatch(collection := name.partition("_")[0]) and collection not in analysis.unvaried
    }


def check_all_is_varied(analysis: Analysis, selection: Selection, stored: Set[str]) -> None:
    """Refuse a formula that would seem to follow the jet variations, and would not."""
    met = choices.met_names(selection.met)
    for formula in (*analysis.formulas(), *selection.object_cuts):
        if isinstance(formula, str):
            read = reads(formula, analysis.definitions)
            counted = {
                f"{source}_pt"
                for name in read.names
                for source in selection.sources.get(name, (name.removeprefix("n"),))
            }
            for name in sorted(
                left_alone(analysis, selection, (read.branches(met, selection.sources) | counted) & stored)
            ):
                raise HeprecoError(f"'{formula}' reads {unvaried_message(name)}")


def unvaried_message(name: str) -> str:
    return (
        f"{name}, which the jets' corrections and variations leave alone; use jets and met, "
        f"or accept that with 'unvaried: {name.partition('_')[0]}'"
    )

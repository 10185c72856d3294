"""Which b-tag discriminant and which MET to use, as files store different ones."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import awkward as ak
import numpy as np

from hepreco.errors import HeprecoError
from hepreco.physics import cms
from hepreco.physics.arrays import Array, flat
from hepreco.physics.cms import IsStored, WorkingPoints, Year
from hepreco.physics.collections import has_branch, require

NONE = "none"
FLAG = "btag"  # the field of the jets in a file that stores yes-or-no tags, and no score
DISCRIMINANTS = (FLAG, *cms.WORKING_POINTS)
NO_LEVEL = -1
PARTICLE_FLOW_MET = ("MET", "PFMET")  # one quantity, renamed in NanoAOD v15
_YES_OR_NO_SCORES = np.array([0.01, 0.99], np.float32)  # how generated files store a tag that has no score


class BTag(NamedTuple):
    """A jet is tagged if its `field` is at least the `threshold`."""

    field: str
    threshold: float
    points: WorkingPoints | None
    """Only if the threshold is their medium one."""

    def columns(self, jets: ak.Array) -> dict[str, Array]:
        """For each jet, whether it is tagged, and how many of the three working points it passes."""
        if self.field not in jets.fields:
            raise HeprecoError(f"the branch Jet_{self.field} is missing; see selection.btag")
        scores = flat(jets[self.field])
        levels = np.full(len(scores), NO_LEVEL, np.int8)
        if self.points:
            is_score = (scores != _YES_OR_NO_SCORES[0]) & (scores != _YES_OR_NO_SCORES[1])
            levels += is_score * sum(((scores >= cut).view(np.int8) for cut in self.points), np.int8(1))
        return {"btag": scores >= self.threshold, "btagLevel": levels}


def is_usable(field: str, scores: ak.Array) -> bool:
    """False for a column of placeholders, which are zero or negative, and for a `btag` that is not yes or no."""
    values = flat(scores)
    return values.dtype == bool if field == FLAG else len(values) == 0 or bool(np.any(values > 0))


def choose_btag(
    usable: Callable[[str], bool], year: Year | None, field: str | None = None, threshold: float | None = None
) -> BTag:
    """By default the best usable discriminant that has working points for that year, at its medium one."""
    if field is None:
        stored = (name for name in DISCRIMINANTS if name == FLAG or year in cms.WORKING_POINTS[name])
        field = next(filter(usable, stored), None) or next(filter(usable, DISCRIMINANTS), None)
    if field is None:
        raise HeprecoError(
            f"no b-tag discriminant is stored and filled (Jet_{', Jet_'.join(cms.WORKING_POINTS)}); "
            "name another with selection.btag and btag_threshold, or set 'btag: none'"
        )
    if field == FLAG and threshold is None and usable(field):
        return BTag(field, 1, None)
    known = cms.WORKING_POINTS.get(field, {}).get(year)
    points = WorkingPoints(*known) if known else None
    if threshold is not None:
        return BTag(field, threshold, points if points and points.medium == threshold else None)
    if points is None:
        raise HeprecoError(
            f"Jet_{field} has no known working point{f' for {year}' if year else ''}; set selection.btag_threshold"
        )
    return BTag(field, points.medium, points)


def btag_of(jets: ak.Array, year: Year | None, field: str | None = None, threshold: float | None = None) -> BTag:
    return choose_btag(lambda name: name in jets.fields and is_usable(name, jets[name]), year, field, threshold)


def year_of(events: ak.Array) -> Year | None:
    """The likeliest year of CMS events, and None for all others."""
    is_stored = partial(has_branch, events)
    if not cms.possible_years(is_stored, ()):
        return None
    return cms.possible_years(is_stored, flat(events["run"][:1]).tolist() if is_stored("run") else ())[0]


def met_names(wanted: str | None) -> tuple[str, ...]:
    """Every collection that can stand for the wanted MET."""
    if wanted is None:
        return (*PARTICLE_FLOW_MET, "PuppiMET")
    return PARTICLE_FLOW_MET if wanted in PARTICLE_FLOW_MET else (wanted,)


def choose_met(is_stored: IsStored, year: Year | None, wanted: str | None) -> str:
    """The collection to read: by default the one that goes with the file's jets."""
    names = met_names(wanted)
    if wanted is None and cms.has_puppi_jets(is_stored, year):
        names = ("PuppiMET", *PARTICLE_FLOW_MET)
    for name in names:
        if is_stored(f"{name}_pt"):
            return name
    raise HeprecoError(
        f"no MET: the branch {' or '.join(f'{name}_pt' for name in names)} is missing; see selection.met"
    )


def met_name(events: ak.Array, wanted: str | None, year: Year | None) -> str:
    name = choose_met(partial(has_branch, events), year, wanted)
    require(events, name, ("pt", "phi"))
    return name

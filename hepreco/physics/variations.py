"""Systematic variations of the jets, carried through to the missing momentum."""

from collections.abc import Callable
from typing import Annotated

import awkward as ak
import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from hepreco.errors import HeprecoError
from hepreco.physics import choices, keyed_random
from hepreco.physics.arrays import Array, flat
from hepreco.physics.collections import EVENT_ID, event_ids, require, with_collections, with_jet_fields
from hepreco.physics.kinematics import transverse_sum
from hepreco.physics.selection import Selection
from hepreco.physics.table import FOUR_VECTOR, Table
from hepreco.settings import Settings

TYPE_1_FIELDS = ("muonSubtrFactor", "chEmEF", "neEmEF")
TYPE_1_MIN_PT, TYPE_1_MAX_EM_FRACTION = 15.0, 0.9
BRANCHES = frozenset([*EVENT_ID, *(f"Jet_{field}" for field in TYPE_1_FIELDS)])
"""What a jet variation reads beside the selection's branches."""

Variation = Callable[[ak.Array, Array], ak.Array]
"""A user's own: from events, and each event's shift in standard deviations, to the varied events."""


def applied(name: str, variation: Variation, events: ak.Array, sigmas: Array) -> ak.Array:
    varied = variation(ak.Array(events), sigmas)  # a new handle, in case the function assigns to it
    if not isinstance(varied, ak.Array) or len(varied) != len(events) or not set(events.fields) <= set(varied.fields):
        raise HeprecoError(f"the variation '{name}' must return all the events, with all their collections")
    return varied


class JetVariation(Settings):
    """A shift and a smearing of the jets' energies, which the missing momentum follows.

    Each jet's four-vector is multiplied by (1 + scale) (1 + resolution z), with z a standard normal number.

    Args:
        scale: The relative shift of every jet.
        resolution: The relative width of a further smearing of each jet.
        seed: Selects the random numbers, which belong to the jet, whatever chunk it is read in.

    Examples:
        >>> varied = hepreco.JetVariation(scale=0.02)(events)
        >>> round(float(ak.max(varied.Jet.pt / events.Jet.pt)), 3)
        1.02
    """

    scale: Annotated[float, Field(gt=-1)] = 0
    resolution: NonNegativeFloat = 0
    seed: NonNegativeInt = 0

    def __call__(self, events: ak.Array, selection: Selection | None = None, shift: Array | None = None) -> ak.Array:
        """Vary the jets and the MET. Select the result again, as jets cross the thresholds both ways.

        Args:
            events: NanoEvents, or what `hepreco.read` returns.
            selection: Names the MET, and the leptons and photons that are not to be varied as jets.
            shift: A further relative shift for each event.

        Returns:
            The same events with `Jet` and that MET replaced.
        """
        jets = Table.from_awkward(require(events, "Jet", FOUR_VECTOR))
        factor = np.full(jets.n_rows, 1.0 + self.scale) if shift is None else (1 + self.scale + shift)[jets.event]
        if self.resolution:
            factor *= np.maximum(1 + self.resolution * normal_for_jets(events, jets, self.seed), 0)
        return with_scaled_jets(events, factor, selection or Selection())


def normal_for_jets(events: ak.Array, jets: Table, seed: int) -> Array:
    """A standard normal number for each jet. Its direction tells it from the others, also without event numbers."""
    return keyed_random.normal(seed, *(number[jets.event] for number in event_ids(events)), jets["eta"], jets["phi"])


def with_scaled_jets(events: ak.Array, factor: Array, selection: Selection) -> ak.Array:
    """The events with each jet's four-vector times its factor, and the MET moved to match.

    Where the file stores what CMS's type-1 correction needs, MET follows that recipe. Elsewhere it follows all jets,
    and a jet that is really a selected lepton or photon stays as it is, or it would move MET by that particle's pT.
    """
    stored = events["Jet"]
    has_type_1 = set(TYPE_1_FIELDS) <= set(stored.fields)
    jets = Table.from_awkward(stored, (*FOUR_VECTOR, *(TYPE_1_FIELDS if has_type_1 else ())))
    if not has_type_1:
        factor = np.where(selection.accept(events).is_particle, 1, factor)
    with np.errstate(invalid="ignore", divide="ignore"):
        changed = {name: jets[name] * factor for name in ("pt", "mass")}
        if "rawFactor" in stored.fields:  # so that pt (1 - rawFactor) is still the raw pT
            raw = flat(stored["rawFactor"])
            changed["rawFactor"] = np.where(factor == 1, raw, 1 - (1 - raw) / np.maximum(factor, 1e-6))
        changed = {name: column.astype(np.result_type(jets["pt"], np.float32)) for name, column in changed.items()}
        change = changed["pt"].astype(float) - jets["pt"]
        moved = transverse_sum(jets, change * type_1_fraction(jets, jets["pt"]) if has_type_1 else change)
    return with_jet_fields(with_met_less(events, moved, selection), **changed)


def type_1_fraction(jets: Table, pt: Array) -> Array:
    """The fraction of each jet that corrects MET: all but its muons, unless it is soft or mostly electromagnetic."""
    without_muons = 1 - jets["muonSubtrFactor"].astype(float)
    enters = (pt * without_muons > TYPE_1_MIN_PT) & (jets["chEmEF"] + jets["neEmEF"] < TYPE_1_MAX_EM_FRACTION)
    return np.asarray(enters * without_muons)


def with_met_less(events: ak.Array, shift: Array, selection: Selection) -> ak.Array:
    """The events with `shift`, as px + i py, taken off the selection's MET."""
    if selection.met == choices.NONE:
        return events
    name = choices.met_name(events, selection.met, selection.year or choices.year_of(events))
    pt, phi = (flat(events[name][field]) for field in ("pt", "phi"))
    with np.errstate(invalid="ignore"):
        moved = pt * (np.cos(phi) + 1j * np.sin(phi)) - shift
    # Where nothing moves, the way through Cartesian coordinates must not even round.
    pt, phi = (
        np.where(shift == 0, old, new.astype(old.dtype)) for old, new in ((pt, np.abs(moved)), (phi, np.angle(moved)))
    )
    return with_collections(events, **{name: with_collections(events[name], pt=ak.Array(pt), phi=ak.Array(phi))})

"""Systematic variations of the jets, carried through to the missing momentum."""

from collections.abc import Callable
from typing import Annotated

import awkward as ak
import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from hepreco.errors import HeprecoError
from hepreco.physics import choices, keyed_random
from hepreco.physics.arrays import Array, flat
from hepreco.physics.collections import event_ids, with_collections, with_jet_fields
from hepreco.physics.kinematics import transverse_sum
from hepreco.physics.selection import Selection
from hepreco.physics.table import Table
from hepreco.settings import Settings

Variation = Callable[[ak.Array, Array], ak.Array]
"""A user's own: from events, and each event's shift in standard deviations, to the varied events."""


def applied(name: str, variation: Variation, events: ak.Array, sigmas: Array) -> ak.Array:
    varied = variation(ak.Array(events), sigmas)  # a new handle, in case the function assigns to it
    if not isinstance(varied, ak.Array) or len(varied) != len(events) or not set(events.fields) <= set(varied.fields):
        raise HeprecoError(f"the variation '{name}' must return all the events, with all their collections")
    return varied


class JetVariation(Settings):
    """Multiplies each jet's four-vector by (1 + scale) (1 + resolution z), with z a standard normal number."""

    scale: Annotated[float, Field(gt=-1)] = 0
    resolution: NonNegativeFloat = 0
    seed: NonNegativeInt = 0

    def __call__(self, events: ak.Array, selection: Selection | None = None, shift: Array | None = None) -> ak.Array:
        """The events with their jets and MET varied. Select them again: jets cross the thresholds both ways.

        A jet that is really a selected lepton or photon stays as it is, or it would move MET by that particle's pT.
        `shift` is a further scale, for each event.
        """
        selection = selection or Selection()
        accepted = selection.accept(events)
        jets = Table.from_awkward(events["Jet"])
        factor = np.full(jets.n_rows, 1.0 + self.scale) if shift is None else (1 + self.scale + shift)[jets.event]
        if self.resolution:
            # A jet's own direction tells it from the others, also in files without event numbers.
            keys = (number[jets.event] for number in event_ids(events))
            z = keyed_random.normal(self.seed, *keys, jets["eta"], jets["phi"])
            factor *= np.maximum(1 + self.resolution * z, 0)
        factor[accepted.is_particle] = 1

        with np.errstate(invalid="ignore"):
            scaled = {
                name: (jets[name] * factor).astype(np.result_type(jets[name], np.float32)) for name in ("pt", "mass")
            }
            moved = transverse_sum(jets, scaled["pt"].astype(float) - jets["pt"])
        if selection.met != choices.NONE:
            met = _shifted(choices.met_of(events, selection.met), moved)
            events = with_collections(events, **{choices.met_name(events, selection.met): met})
        return with_jet_fields(events, **scaled)


def _shifted(met: ak.Array, shift: Array) -> ak.Array:
    pt, phi = flat(met["pt"]), flat(met["phi"])
    with np.errstate(invalid="ignore"):
        moved = pt * (np.cos(phi) + 1j * np.sin(phi)) - shift
    # Where nothing moves, the way through Cartesian coordinates must not even round.
    pt, phi = (
        np.where(shift == 0, old, new.astype(old.dtype)) for old, new in ((pt, np.abs(moved)), (phi, np.angle(moved)))
    )
    return with_collections(met, pt=ak.Array(pt), phi=ak.Array(phi))

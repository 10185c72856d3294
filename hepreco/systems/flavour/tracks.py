"""The tracks of each jet, from PFNano's `PFCands` and `JetPFCands`."""

from collections.abc import Callable, Iterable
from operator import itemgetter
from typing import Annotated, Literal

import awkward as ak
import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from hepreco.errors import HeprecoError
from hepreco.physics.arrays import Array, flat
from hepreco.physics.collections import require
from hepreco.physics.kinematics import wrap
from hepreco.physics.table import Table
from hepreco.settings import Settings

MAX_TRACKS = 256
MAX_STORED_TRACKS = 5000  # of one jet, before the most significant are taken
_MM = 10  # in a cm


ORIGINS = ("pile-up", "fake", "primary", "from B", "from B via C", "from C", "from tau", "other secondary")
PILE_UP, FAKE, PRIMARY, FROM_B, FROM_B_VIA_C, FROM_C, FROM_TAU, OTHER_SECONDARY = range(len(ORIGINS))
HEAVY_FLAVOUR = (FROM_B, FROM_B_VIA_C, FROM_C)
HIT_COUNTS = (
    "nPixelHits", "nStripHits", "nInnermostHits", "nNextToInnermostHits", "nInnermostSharedHits", "nInnermostSplitHits",
    "nPixelSharedHits", "nPixelSplitHits", "nStripSharedHits", "nPixelHoles", "nStripHoles",
)  # fmt: skip
TrackLabel = Literal["origin", "vertex"]
TRUTH: tuple[TrackLabel, ...] = ("origin", "vertex")
_ALWAYS_NEEDED = ("pt", "eta", "phi", "d0", "dz")


def _signed(value: Array, direction: Array) -> Array:
    """Positive if the track crosses the jet's axis in front of the primary vertex, as a decay product does."""
    return np.where(direction > 0, -value, value)


# Each variable, from the stored fields that it names and from `dphi` and `deta`. Lengths are in mm.
VARIABLES: dict[str, tuple[tuple[str, ...], Callable[[Table], Array]]] = {
    "d0": ((), lambda t: _MM * t["d0"]),
    "z0SinTheta": ((), lambda t: _MM * t["dz"] / np.cosh(t["eta"])),
    "dphi": ((), lambda t: t["dphi"]),
    "deta": ((), lambda t: t["deta"]),
    "qOverP": (("charge",), lambda t: t["charge"] / (t["pt"] * np.cosh(t["eta"]))),
    "d0Significance": (("d0Err",), lambda t: _signed(t["d0"], t["dphi"]) / t["d0Err"]),
    "z0Significance": (("dzErr",), lambda t: _signed(t["dz"], t["deta"]) / t["dzErr"]),
    "signedD0": ((), lambda t: _MM * _signed(t["d0"], t["dphi"])),
    "signedZ0SinTheta": ((), lambda t: _MM * _signed(t["dz"], t["deta"]) / np.cosh(t["eta"])),
    "leptonFlag": (("pdgId",), lambda t: np.select([np.abs(t["pdgId"]) == 11, np.abs(t["pdgId"]) == 13], [-1, 1])),
    **{name: ((name,), itemgetter(name)) for name in ("phiErr", "thetaErr", "qOverPErr", *HIT_COUNTS)},
}


class TrackCuts(Settings):
    """Which of a jet's tracks the tagger sees."""

    min_pt: NonNegativeFloat = 0.5
    max_d0: PositiveFloat = 3.5
    """In mm, as is `max_z0_sin_theta`."""
    max_z0_sin_theta: PositiveFloat = 5
    max_tracks: Annotated[PositiveInt, Field(le=MAX_TRACKS)] = 40
    """A jet keeps those with the highest signed d0 significance."""


def track_branches(variables: Iterable[str]) -> set[str]:
    fields = {*_fields_for(variables), "d0Err", "dzErr", *TRUTH}
    return link_branches("PFCands") | {f"PFCands_{field}" for field in fields}


def tracks_of(
    events: ak.Array, jets: Table, chosen: Array, cuts: TrackCuts, variables: Iterable[str], *, truth: bool
) -> Table:
    """The tracks of each `chosen` jet, as a table with a jet in place of each event. `jets` is all of `events.Jet`.

    Its columns are the variables, `index` in `events.PFCands`, and with `truth` those of `TRUTH` that are stored.
    """
    if "PFCands" not in events.fields:
        raise HeprecoError(
            "a flavour tagger needs tracks, in PFCands and JetPFCands, and plain NanoAOD has none: "
            "use PFNano or BTVNano files, or 'hepreco generate --tracks'"
        )
    needed = _fields_for(variables)
    stored = require(events, "PFCands", needed)
    labels = [name for name in TRUTH if truth and name in stored.fields]
    uncertainties = [name for name in ("d0Err", "dzErr") if name in stored.fields]
    candidates = Table.from_awkward(stored, {*needed, *labels, *uncertainties})
    jet, row, _ = links_of(events, "PFCands", jets, candidates)

    with np.errstate(all="ignore"):
        usable = (candidates["pt"] > cuts.min_pt) & (np.abs(_MM * candidates["d0"]) < cuts.max_d0)
        usable &= np.abs(VARIABLES["z0SinTheta"][1](candidates)) < cuts.max_z0_sin_theta
    for name in uncertainties:
        usable &= candidates[name] > 0  # PFNano stores -1 for a candidate without track details
    for name in {*needed, *uncertainties}:
        usable &= np.isfinite(candidates[name])
    keep = chosen[jet] & usable[row]
    jet, row = jet[keep], row[keep]
    columns = {name: column[row] for name, column in candidates.columns.items()} | {"index": candidates.position[row]}
    columns |= {"dphi": wrap(columns["phi"] - jets["phi"][jet]), "deta": columns["eta"] - jets["eta"][jet]}

    owner = np.cumsum(chosen)[jet] - 1
    order = np.argsort(owner, kind="stable")
    tracks = Table.from_rows(owner[order], int(chosen.sum()), {name: column[order] for name, column in columns.items()})
    tracks = tracks.within(MAX_STORED_TRACKS, "a jet has {} tracks").sorted_by(
        -VARIABLES["d0Significance" if "d0Err" in uncertainties else "signedD0"][1](tracks)
    )
    if tracks.counts.max(initial=0) > cuts.max_tracks:
        tracks = tracks.where(tracks.position < cuts.max_tracks)
    values = {name: VARIABLES[name][1](tracks) for name in variables}
    return Table(tracks.offsets, values | {name: tracks[name] for name in ("index", *labels)})


def _fields_for(variables: Iterable[str]) -> list[str]:
    return [*_ALWAYS_NEEDED, *(field for name in variables for field in VARIABLES[name][0])]


def _link_names(source: str) -> tuple[tuple[str, ...], str]:
    """PFNano links PFCands by `JetPFCands_pFCandsIdx`, and SV by `JetSVs_sVIdx`."""
    return (f"Jet{source}", f"Jet{source}s"), f"{source[0].lower()}{source[1:]}Idx"


def link_branches(source: str, fields: Iterable[str] = ()) -> set[str]:
    """All that `links_of` may read."""
    tables, index = _link_names(source)
    return {f"{source}_jetIdx"} | {f"{table}_{field}" for table in tables for field in ("jetIdx", index, *fields)}


def links_of(
    events: ak.Array, source: str, jets: Table, objects: Table, fields: Iterable[str] = ()
) -> tuple[Array, Array, dict[str, Array]]:
    """For each association of a jet with an object of `source`: their rows, and those of `fields` that it has."""
    tables, index = _link_names(source)
    own: dict[str, Array] = {}
    if table := next((name for name in tables if name in events.fields), None):
        stored = require(events, table, ("jetIdx", index))
        links = Table.from_awkward(stored, ("jetIdx", index))
        event, jet, place = links.event, links["jetIdx"].astype(np.int64), links[index].astype(np.int64)
        own = {field: flat(stored[field]) for field in fields if field in stored.fields}
    elif "jetIdx" in events[source].fields:
        event, jet, place = objects.event, flat(events[source]["jetIdx"]).astype(np.int64), objects.position
    elif jets.counts.max(initial=0) <= 1:
        event, jet, place = objects.event, jets.counts[objects.event] - 1, objects.position
    else:
        raise HeprecoError(f"the branch {tables[0]}_jetIdx, which says which {source} belong to which jet, is missing")
    linked = (jet >= 0) & (place >= 0)
    if np.any(linked & ((jet >= jets.counts[event]) | (place >= objects.counts[event]))):
        raise HeprecoError(f"the links point past the end of Jet or {source}; were those filtered without them?")
    own = {field: column[linked] for field, column in own.items()}
    return (jets.offsets[event] + jet)[linked], (objects.offsets[event] + place)[linked], own

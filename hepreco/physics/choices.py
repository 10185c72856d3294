"""Which b-tag discriminant and which MET to use, as NanoAOD versions store different ones."""

import awkward as ak
import numpy as np

from hepreco.errors import HeprecoError
from hepreco.physics.arrays import Array, flat
from hepreco.physics.collections import require

# In order of preference. Working points move a little between years; these are of the year in the comment.
MEDIUM_WORKING_POINTS = {
    "btagDeepFlavB": 0.2783,  # 2018
    "btagUParTAK4B": 0.1272,  # 2024
    "btagPNetB": 0.245,  # 2022
    "btagRobustParTAK4B": 0.4319,  # 2022
    "btagDeepB": 0.4168,  # 2018
    "btagCSVV2": 0.8,  # 2015
}
NONE = "none"
PARTICLE_FLOW_MET = ("MET", "PFMET")  # one quantity, renamed in v15


def is_filled(scores: ak.Array) -> bool:
    """False for a column of nothing but placeholders, which are zero or negative."""
    values = flat(scores)
    return len(values) == 0 or bool(np.any(values > 0))


def btagged(jets: ak.Array, field: str | None = None, threshold: float | None = None) -> Array:
    """One flag a jet, by default at the medium working point of the best discriminant."""
    stored = [name for name in MEDIUM_WORKING_POINTS if name in jets.fields]
    field = field or next((name for name in stored if is_filled(jets[name])), next(iter(stored), None))
    if field is None:
        raise HeprecoError(
            f"the jets have no b-tag discriminant (Jet_{', Jet_'.join(MEDIUM_WORKING_POINTS)}); "
            "name another with the selection's btag and btag_threshold"
        )
    if field not in jets.fields:
        raise HeprecoError(f"the branch Jet_{field} is missing")
    return flat(jets[field]) >= threshold_of(field, threshold)


def threshold_of(field: str, threshold: float | None) -> float:
    if threshold is None and field not in MEDIUM_WORKING_POINTS:
        raise HeprecoError(f"the b-tag discriminant {field} has no known working point; set btag_threshold")
    return MEDIUM_WORKING_POINTS[field] if threshold is None else threshold


def met_names(wanted: str | None) -> tuple[str, ...]:
    """The collections that can stand for the wanted MET, best first."""
    if wanted is None:
        return (*PARTICLE_FLOW_MET, "PuppiMET")
    return PARTICLE_FLOW_MET if wanted in PARTICLE_FLOW_MET else (wanted,)


def met_name(events: ak.Array, wanted: str | None) -> str:
    names = met_names(wanted)
    return next((name for name in names if name in events.fields), names[0])


def met_of(events: ak.Array, wanted: str | None) -> ak.Array:
    return require(events, met_name(events, wanted), ("pt", "phi"))

"""What CMS prescribes for each year of NanoAOD: b-tag working points, the kind of jets, and their identification."""

import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from hepreco.physics.arrays import Array

Year = Literal["2015", "2016preVFP", "2016postVFP", "2017", "2018", "2022", "2022EE", "2023", "2023BPix", "2024"]
IsStored = Callable[[str], bool]
"""Tells whether a file has the branch of that name."""

RUN_3: tuple[Year, ...] = ("2022", "2022EE", "2023", "2023BPix", "2024")
_RUNS: dict[Year, range] = {
    "2015": range(246_000, 265_000),
    "2016preVFP": range(265_000, 278_769),
    "2016postVFP": range(278_769, 287_000),
    "2017": range(287_000, 310_000),
    "2018": range(310_000, 328_000),
    "2022": range(347_000, 359_022),
    "2022EE": range(359_022, 363_000),
    "2023": range(363_000, 369_803),
    "2023BPix": range(369_803, 376_000),
    "2024": range(376_000, 389_000),
}
# Simulation has no run numbers, but it has its year's trigger menu. Each path here is new in that year.
_FIRST_TRIGGERS: dict[str, tuple[Year, ...]] = {
    "HLT_PFHT250_QuadPFJet25_PNet2BTagMean0p55": ("2024",),
    "HLT_PFHT280_QuadPFJet30_PNet2BTagMean0p55": ("2023", "2023BPix"),
    "HLT_QuadPFJet70_50_40_35_PFBTagParticleNet_2BTagSum0p65": ("2022", "2022EE"),
    "HLT_PFHT330PT30_QuadPFJet_75_60_45_40_TriplePFBTagDeepCSV_4p5": ("2018",),
    "HLT_PFHT300PT30_QuadPFJet_75_60_45_40_TriplePFBTagCSV_3p0": ("2017",),
    "HLT_IsoTkMu24": ("2016postVFP", "2016preVFP"),
    "HLT_IsoMu18": ("2015",),
}
_PUPPI_MARKS = ("Jet_PNetRegPtRawCorr", "Jet_chMultiplicity", "Rho_fixedGridRhoFastjetAll", "Jet_btagPNetCvB")
_CMS_MARKS = (*_PUPPI_MARKS, "Jet_rawFactor", "Jet_puId", "Jet_puIdDisc")
YEAR_MARKS = frozenset(["run", "Jet_btagUParTAK4B", *_FIRST_TRIGGERS, *_CMS_MARKS])
"""The branches that the year is recognised by."""


class WorkingPoints(NamedTuple):
    """The cuts on a b-tag discriminant that about 10%, 1% and 0.1% of light jets pass."""

    loose: float
    medium: float
    tight: float


# From CMS's b-tagging group, in order of preference; those of Run 2 are for its legacy reconstruction.
# The entry for None serves files that are not CMS's, such as the generated ones.
WORKING_POINTS: dict[str, dict[Year | None, tuple[float, float, float]]] = {
    "btagDeepFlavB": {
        None: (0.049, 0.2783, 0.71),
        "2016preVFP": (0.0508, 0.2598, 0.6502),
        "2016postVFP": (0.048, 0.2489, 0.6377),
        "2017": (0.0532, 0.304, 0.7476),
        "2018": (0.049, 0.2783, 0.71),
        "2022": (0.0583, 0.3086, 0.7183),
        "2022EE": (0.0614, 0.3196, 0.73),
        "2023": (0.0479, 0.2431, 0.6553),
        "2023BPix": (0.048, 0.2435, 0.6563),
    },
    "btagUParTAK4B": {None: (0.0246, 0.1272, 0.4648), "2024": (0.0246, 0.1272, 0.4648)},
    "btagPNetB": {
        None: (0.047, 0.245, 0.6734),
        "2022": (0.047, 0.245, 0.6734),
        "2022EE": (0.0499, 0.2605, 0.6915),
        "2023": (0.0358, 0.1917, 0.6172),
        "2023BPix": (0.0359, 0.1919, 0.6133),
    },
    "btagRobustParTAK4B": {
        None: (0.0849, 0.4319, 0.8482),
        "2022": (0.0849, 0.4319, 0.8482),
        "2022EE": (0.0897, 0.451, 0.8604),
        "2023": (0.0681, 0.3487, 0.7969),
        "2023BPix": (0.0683, 0.3494, 0.7994),
    },
    "btagDeepB": {
        None: (0.1208, 0.4168, 0.7665),
        "2016preVFP": (0.2027, 0.6001, 0.8819),
        "2016postVFP": (0.1918, 0.5847, 0.8767),
        "2017": (0.1355, 0.4506, 0.7738),
        "2018": (0.1208, 0.4168, 0.7665),
    },
    "btagCSVV2": {None: (0.46, 0.8, 0.935), "2015": (0.46, 0.8, 0.935)},
}


def year_of_run(run: int) -> Year | None:
    return next((year for year, runs in _RUNS.items() if run in runs), None)


def possible_years(is_stored: IsStored, runs: Iterable[int]) -> tuple[Year, ...]:
    """The years that a file may belong to, the likeliest first. None at all for a file that is not CMS's.

    Data is dated by its run numbers, and simulation by its trigger menu, which leaves some years' halves open.
    """
    if not any(map(is_stored, _CMS_MARKS)):
        return ()
    if dated := [year for year in map(year_of_run, runs) if year]:
        return tuple(dict.fromkeys(dated))
    for trigger, years in _FIRST_TRIGGERS.items():
        if is_stored(trigger):
            return years
    if is_stored("Jet_btagUParTAK4B"):
        return RUN_3[::-1]
    return RUN_3 if any(map(is_stored, _PUPPI_MARKS)) else ("2018", "2017", "2016postVFP", "2016preVFP", "2015")


def has_puppi_jets(is_stored: IsStored, year: Year | None) -> bool:
    """Whether `Jet` is clustered from PUPPI particles, so that PuppiMET is the MET that goes with it."""
    return year in RUN_3 or (year is not None and is_stored("Jet_chMultiplicity"))  # Run 2 too, from NanoAOD v15


_Limit = tuple[str, Callable[[Any, Any], Any], float]
_BELOW, _ABOVE = operator.lt, operator.gt
_HAS_TRACKS: tuple[_Limit, ...] = (("chMultiplicity", _ABOVE, 0), ("multiplicity", _ABOVE, 1), ("neEmEF", _BELOW, 0.9))
# The tight identification of PUPPI jets: for each range of |eta|, its upper end and the limits in it.
_TIGHT_RUN_3: dict[float, tuple[_Limit, ...]] = {
    2.6: (*_HAS_TRACKS, ("neHEF", _BELOW, 0.99), ("chHEF", _ABOVE, 0.01)),
    2.7: (("neHEF", _BELOW, 0.9), ("neEmEF", _BELOW, 0.99)),
    3.0: (("neHEF", _BELOW, 0.99),),
    np.inf: (("neMultiplicity", _ABOVE, 1), ("neEmEF", _BELOW, 0.4)),
}
_TIGHT_2017_2018: dict[float, tuple[_Limit, ...]] = {
    2.6: (*_HAS_TRACKS, ("neHEF", _BELOW, 0.9), ("chHEF", _ABOVE, 0)),
    2.7: (("neHEF", _BELOW, 0.9), ("neEmEF", _BELOW, 0.99)),
    3.0: (("neHEF", _BELOW, 0.9999),),
    np.inf: (("neMultiplicity", _ABOVE, 2), ("neEmEF", _BELOW, 0.9)),
}
_TIGHT_2016: dict[float, tuple[_Limit, ...]] = {
    2.4: _TIGHT_2017_2018[2.6],
    2.7: (("neHEF", _BELOW, 0.98), ("neEmEF", _BELOW, 0.99)),
    3.0: (("neMultiplicity", _ABOVE, 0),),
    np.inf: _TIGHT_2017_2018[np.inf],
}
# NanoAOD v12 stored the tight bit without these.
_FORGOTTEN_IN_V12: dict[float, tuple[_Limit, ...]] = {
    2.7: (),
    3.0: (("neHEF", _BELOW, 0.99),),
    np.inf: (("neEmEF", _BELOW, 0.4),),
}
_LEPTON_VETO: tuple[_Limit, ...] = (("muEF", _BELOW, 0.8), ("chEmEF", _BELOW, 0.8))
_FRACTIONS = ("neHEF", "neEmEF", "muEF", "chEmEF")
_COMPOSITION = ("chMultiplicity", "neMultiplicity", "chHEF", *_FRACTIONS)
JET_ID_FIELDS = ("jetId", *_COMPOSITION)


def jet_id_fields(is_stored: IsStored, year: Year | None) -> tuple[str, ...]:
    """The fields of `Jet` that the identification needs, in a file of this version and year."""
    if is_stored("Jet_chMultiplicity") and all(is_stored(f"Jet_{field}") for field in _COMPOSITION):
        return _COMPOSITION
    return ("jetId", *_FRACTIONS) if year in RUN_3 else ("jetId",)


def jet_id(jets: Mapping[str, Array], year: Year | None) -> Array | None:
    """NanoAOD's `jetId`, with 2 for tight and 4 for tight with the lepton veto; None if it cannot be known.

    From NanoAOD v13 it is computed from the jets' composition, in v12 the stored bits are mended, and before
    that they are right as they are.
    """
    if jets.keys() >= set(_COMPOSITION):
        limits = _TIGHT_RUN_3 if year in (*RUN_3, None) else _TIGHT_2016 if "2016" in str(year) else _TIGHT_2017_2018
        tight = _within(limits, {**jets, "multiplicity": jets["chMultiplicity"].astype(int) + jets["neMultiplicity"]})
    elif year in RUN_3 and jets.keys() >= {"jetId", *_FRACTIONS}:
        tight = (jets["jetId"].astype(int) & 2 != 0) & _within(_FORGOTTEN_IN_V12, jets)
    else:
        return jets["jetId"].astype(int) if "jetId" in jets else None
    tracker_end = 2.4 if "2016" in str(year) else 2.7
    return np.asarray(2 * tight + 4 * (tight & _within({tracker_end: _LEPTON_VETO}, jets)))


def _within(ranges: dict[float, tuple[_Limit, ...]], jets: Mapping[str, Array]) -> Array:
    abs_eta = np.abs(jets["eta"])
    passes, lower = np.ones(len(abs_eta), bool), -1.0
    for upper, limits in ranges.items():
        elsewhere = (abs_eta <= lower) | (abs_eta > upper)
        for field, compare, limit in limits:
            passes &= elsewhere | compare(jets[field], limit)
        lower = upper
    return passes

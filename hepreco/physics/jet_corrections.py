"""Jets as CMS corrects them, from its correctionlib files: energy scale, resolution, uncertainties and veto maps."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import awkward as ak
import numpy as np
from pydantic import NonNegativeInt

from hepreco.errors import HeprecoError
from hepreco.physics import choices, cms
from hepreco.physics.arrays import Array, flat
from hepreco.physics.collections import EVENT_ID, branch, missing_branch, require, with_collections, with_jet_fields
from hepreco.physics.formulas import Correction
from hepreco.physics.kinematics import nearest, transverse_sum
from hepreco.physics.selection import Selection
from hepreco.physics.table import FOUR_VECTOR, Table
from hepreco.physics.variations import TYPE_1_FIELDS, TYPE_1_MAX_EM_FRACTION, normal_for_jets, type_1_fraction
from hepreco.settings import Identifier, Location, OneOrMore, Settings

RESOLUTION = "jer"
_JET_FIELDS = (*FOUR_VECTOR, "rawFactor", "area", *TYPE_1_FIELDS)
_SOFT_JET_FIELDS = ("rawPt", "eta", "phi", "area", "muonSubtrFactor")
_RHO = ("Rho_fixedGridRhoFastjetAll", "fixedGridRhoFastjetAll")
_RAW_MET = {"PuppiMET": "RawPuppiMET", "MET": "RawMET", "PFMET": "RawPFMET"}
_MATCH_DR, _MATCH_SIGMAS = 0.2, 3  # of a jet to its generated one
_VETO_MIN_PT = 15.0


class VetoMap(Settings):
    file: Location
    name: str
    type: str = "jetvetomap"


class JetCorrections(Settings):
    """CMS names each correction TAG_LEVEL_ALGORITHM. These settings give the tags."""

    file: Location
    simulation: str
    """Such as Summer22_22Sep2023_V3_MC."""
    data: str | dict[str, str] | None = None
    """One tag for all data, or one for each dataset."""
    resolution: str | None = None
    """Such as Summer22_22Sep2023_JRV1_MC; without it, simulated jets are not smeared."""
    uncertainties: OneOrMore[Identifier] = ()
    """Sources such as Total or Regrouped_Absolute."""
    algorithm: str = "AK4PFPuppi"
    veto_map: VetoMap | None = None
    seed: NonNegativeInt = 0

    @property
    def systematics(self) -> list[str]:
        return [*(f"jes_{source}" for source in self.uncertainties), *([RESOLUTION] if self.resolution else [])]

    def branches(self) -> set[str]:
        fields = {"Jet": _JET_FIELDS, "CorrT1METJet": (*_SOFT_JET_FIELDS, "EmEF")}
        fields |= dict.fromkeys(_RAW_MET.values(), ("pt", "phi"))
        if self.resolution:
            fields["GenJet"] = ("pt", "eta", "phi")
        return {*EVENT_ID, *_RHO, *(f"{name}_{field}" for name, names in fields.items() for field in names)}


class JetCalibration:
    """The corrections of one dataset, loaded."""

    def __init__(self, settings: JetCorrections, dataset: str, *, is_data: bool) -> None:
        tag: str | None = settings.simulation
        if is_data:
            tag = settings.data.get(dataset) if isinstance(settings.data, dict) else settings.data
        if tag is None:
            raise HeprecoError(f"dataset '{dataset}' is collision data, and needs its tag in jet_corrections.data")

        def load(own_tag: str, level: str) -> Correction:
            return Correction.load(settings.file, f"{own_tag}_{level}_{settings.algorithm}")

        self.settings, self.total, self.pileup = settings, load(tag, "L1L2L3Res"), load(tag, "L1FastJet")
        self.sources = {} if is_data else {f"jes_{name}": load(tag, name) for name in settings.uncertainties}
        self.smearing: tuple[Correction, ...] = ()
        if settings.resolution and not is_data:
            self.smearing = load(settings.resolution, "PtResolution"), load(settings.resolution, "ScaleFactor")
        self.veto_map = settings.veto_map and Correction.load(settings.veto_map.file, settings.veto_map.name)

    @property
    def systematics(self) -> list[str]:
        return [*self.sources, *([RESOLUTION] if self.smearing else [])]

    def __call__(self, events: ak.Array, selection: Selection) -> "CalibratedEvents":
        return CalibratedEvents(self, events, selection)


class CalibratedEvents:
    """One chunk. Its jets are corrected from their raw momenta, and MET is rebuilt from the raw one."""

    def __init__(self, calibration: JetCalibration, events: ak.Array, selection: Selection) -> None:
        self._calibration, self._events, self._selection = calibration, events, selection
        self._year = selection.year or choices.year_of(events)
        puppi = "puppi" in calibration.settings.algorithm.lower()
        if self._year and puppi != cms.has_puppi_jets(lambda name: branch(events, name) is not None, self._year):
            raise HeprecoError(f"jet_corrections.algorithm is {calibration.settings.algorithm}, but these jets are not")
        jets = Table.from_awkward(require(events, "Jet", _JET_FIELDS), _JET_FIELDS)
        self._jets = self._corrected(jets.with_columns(rawPt=jets["pt"] * (1 - jets["rawFactor"].astype(float))))

    def nominal(self) -> ak.Array:
        return self._with(self._smearing("nom"), lambda jets, pt: 1.0)

    def varied(self, source: str, direction: str) -> ak.Array:
        """The events with one of the calibration's `systematics` moved up or down."""
        if source == RESOLUTION:
            return self._with(self._smearing(direction), lambda jets, pt: 1.0)
        sign, uncertainty = (1 if direction == "up" else -1), self._calibration.sources[source]
        return self._with(self._smearing("nom"), lambda jets, pt: 1 + sign * self._evaluate(uncertainty, jets, pt))

    def outside_veto_map(self, corrected: ak.Array) -> Array | None:
        """Whether an event has no good jet in a faulty part of the detector; None without a map."""
        veto_map, settings = self._calibration.veto_map, self._calibration.settings.veto_map
        if not (veto_map and settings):
            return None
        fields = [field for field in cms.JET_ID_FIELDS if field in corrected["Jet"].fields]
        jets = Table.from_awkward(corrected["Jet"], {"pt", "eta", "phi", *TYPE_1_FIELDS, *fields})
        bits = cms.jet_id(jets.columns, self._year)
        if bits is None:
            raise HeprecoError(f"the veto map needs the jets' identification, but {missing_branch('Jet_jetId')}")
        good = (
            (jets["pt"] > _VETO_MIN_PT) & (bits & 4 != 0) & (jets["chEmEF"] + jets["neEmEF"] < TYPE_1_MAX_EM_FRACTION)
        )
        # The maps end just inside the largest values that files store.
        vetoed = veto_map(settings.type, jets["eta"].clip(-5.19, 5.19), jets["phi"].clip(-3.1415, 3.1415)) != 0
        return np.asarray(jets.count(good & vetoed) == 0)

    @cached_property
    def _soft_jets(self) -> Table:
        """Those that NanoAOD stores only for the correction of MET."""
        stored = require(self._events, "CorrT1METJet", _SOFT_JET_FIELDS)
        jets = Table.from_awkward(stored, _SOFT_JET_FIELDS)
        none = np.zeros(jets.n_rows)
        return self._corrected(
            jets.with_columns(chEmEF=none, neEmEF=flat(stored["EmEF"]) if "EmEF" in stored.fields else none)
        )

    def _corrected(self, jets: Table) -> Table:
        total, pileup = (
            self._evaluate(c, jets, jets["rawPt"]) for c in (self._calibration.total, self._calibration.pileup)
        )
        return jets.with_columns(corrected=jets["rawPt"] * total, without_pileup=jets["rawPt"] * pileup)

    def _evaluate(self, correction: Correction, jets: Table, pt: Array, systematic: str = "") -> Array:
        """Releases differ in which inputs a correction takes, so each is given by its name."""
        inputs: dict[str, Callable[[], Any]] = {
            "JetPt": partial(np.nan_to_num, pt, posinf=0, neginf=0),  # an event that is not finite is left out later
            "JetEta": partial(np.nan_to_num, jets["eta"], posinf=0, neginf=0),
            "JetPhi": partial(np.nan_to_num, jets["phi"], posinf=0, neginf=0),
            "JetA": lambda: jets["area"],
            "Rho": lambda: self._per_event(*_RHO)[jets.event],
            "run": lambda: self._per_event("run")[jets.event],
            "systematic": lambda: systematic,
        }
        for name in {variable.name for variable in correction.inputs} - inputs.keys():
            raise HeprecoError(f"{correction.name} takes '{name}', which hepreco cannot give it")
        return np.asarray(correction(*(inputs[variable.name]() for variable in correction.inputs)))

    def _per_event(self, *names: str) -> Array:
        for name in names:
            if (values := branch(self._events, name)) is not None:
                return flat(values)
        raise HeprecoError(missing_branch(names[0]))

    @cached_property
    def _resolution(self) -> tuple[Array, Array, Array]:
        """Each jet's relative resolution, its relative miss of its generated jet or NaN, and a normal number."""
        jets, fields = self._jets, ("pt", "eta", "phi")
        resolution = self._evaluate(self._calibration.smearing[0], jets, jets["corrected"])
        generated = Table.from_awkward(require(self._events, "GenJet", fields), fields)
        row, distance = nearest(jets, generated)
        with np.errstate(invalid="ignore", divide="ignore"):
            miss = 1 - np.append(generated["pt"], np.nan)[row] / jets["corrected"]
        miss[~((distance < _MATCH_DR) & (np.abs(miss) < _MATCH_SIGMAS * resolution))] = np.nan
        return resolution, miss, normal_for_jets(self._events, jets, self._calibration.settings.seed)

    def _smearing(self, systematic: str) -> Array:
        """CMS's hybrid method: a matched jet's own miss is stretched, and any other jet is smeared at random."""
        if not self._calibration.smearing:
            return np.ones(self._jets.n_rows)
        resolution, miss, normal = self._resolution
        scale = self._evaluate(self._calibration.smearing[1], self._jets, self._jets["corrected"], systematic)
        random = normal * resolution * np.sqrt(np.maximum(scale**2 - 1, 0))
        return np.asarray(np.maximum(1 + np.where(np.isnan(miss), random, (scale - 1) * miss), 1e-3))

    def _with(self, smearing: Array, shift: Callable[[Table, Array], Array | float]) -> ak.Array:
        jets, events = self._jets, self._events
        pt = jets["corrected"] * smearing
        pt = pt * shift(jets, pt)
        if self._selection.met != choices.NONE:
            name = choices.met_name(events, self._selection.met, self._year)
            if name not in _RAW_MET:
                raise HeprecoError(f"jet_corrections can rebuild {', '.join(_RAW_MET)}, but selection.met is {name}")
            raw, soft = require(events, _RAW_MET[name], ("pt", "phi")), self._soft_jets
            met = flat(raw["pt"]) * np.exp(1j * flat(raw["phi"]).astype(float))
            for each, final in ((jets, pt), (soft, soft["corrected"] * shift(soft, soft["corrected"]))):
                met -= transverse_sum(each, (final - each["without_pileup"]) * type_1_fraction(each, each["corrected"]))
            moved = {"pt": ak.Array(np.abs(met).astype(np.float32)), "phi": ak.Array(np.angle(met).astype(np.float32))}
            events = with_collections(events, **{name: with_collections(events[name], **moved)})
        with np.errstate(invalid="ignore", divide="ignore"):
            columns = {"pt": pt, "mass": jets["mass"] * pt / jets["pt"], "rawFactor": 1 - jets["rawPt"] / pt}
        return with_jet_fields(events, **{field: column.astype(np.float32) for field, column in columns.items()})

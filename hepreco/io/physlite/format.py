"""Which columns a PHYSLITE file offers, and its sums of weights."""

import re
from collections.abc import Callable
from functools import partial

import awkward as ak
import numpy as np

from hepreco.io.columns import Column, Entries, Store
from hepreco.io.momenta import LEPTON_MASSES
from hepreco.io.nanoaod import Format
from hepreco.io.physlite import met, objects, truth
from hepreco.io.physlite.xaod import Container, variables
from hepreco.io.units import from_mev
from hepreco.physics.table import Table

_COLLECTIONS = {
    "Jet": "AnalysisJets",
    "Electron": "AnalysisElectrons",
    "Muon": "AnalysisMuons",
    "Photon": "AnalysisPhotons",
    "Tau": "AnalysisTauJets",
    "FatJet": "AnalysisLargeRJets",
    "GenJet": "AntiKt4TruthDressedWZJets",
    "EventInfo": "EventInfo",
}
_IDENTIFICATION = {
    "Jet": (objects.jets, ("jetId",)),
    "Electron": (objects.electrons, ("cutBased",)),
    "Muon": (objects.muons, ("looseId", "mediumId", "tightId", "isPFcand", "pfRelIso04_all")),
    "Photon": (objects.photons, ("cutBased", "electronVeto")),
}
_EVENT_ID = {"run": "runNumber", "luminosityBlock": "lumiBlock", "event": "eventNumber"}
_IN_MEV = re.compile(
    r"(.*Momentum_)?(pt|m)|pt[A-Z]\w*|m[A-Z]\w*Calib|(pt|ptvar|topoet)cone\d.*|neflowisol.*|SumPt.*|Energy(Loss|PerSampling)"
    r"|(MuonSpectrometer|InnerDetector)Pt|Eadded_.*|E_mva_only|Split\d\d|Qw|GenFilt(HT.*|MET|PTZ|FatJ)"
)
_ENERGY_POWERS = {"ECF1": 1, "ECF2": 2, "ECF3": 3}  # of the energy correlation functions
_EVENT_CLEANING = "EventInfo_DFCommonJets_eventClean_LooseBad"
_IS_SIMULATION = 1  # bit of eventTypeBitmask


class Physlite(Format):
    name = "PHYSLITE"
    trees = ("CollectionTree", "EventData")
    identified = True

    @classmethod
    def recognises(cls, store: Store) -> bool:
        return any(name in store.names for name in ("AnalysisJetsAuxDyn.pt", "AnalysisJetsAuxDyn:pt"))

    def columns(self) -> dict[str, Column]:
        columns = self._stored()
        for collection, (identify, fields) in _IDENTIFICATION.items():
            if f"{collection}_pt" in columns:
                columns |= {f"{collection}_{field}": _from_table(identify, field) for field in fields}
        if "Muon_pt" in columns:
            columns["Muon_mass"] = columns["Muon_pt"].then(partial(ak.full_like, fill_value=LEPTON_MASSES["Muon"]))
        for ours, theirs in _EVENT_ID.items():
            if f"EventInfo_{theirs}" in columns:
                columns[ours] = columns[f"EventInfo_{theirs}"]
        if _EVENT_CLEANING in columns:
            columns["Flag_eventClean"] = columns[_EVENT_CLEANING].then(lambda flag: flag != 0)
            self.filters = ("Flag_eventClean",)
        self.remarks.append(
            "PHYSLITE: by default jets pass NNJvt, electrons LooseBL, muons Medium and photons Tight. "
            "No scale factor or pile-up weight is applied unless the analysis names it."
        )
        columns |= self._btags(columns) | self._met() | (self._truth(columns) if self._is_simulation() else {})
        return {name: column._replace(converted=True) for name, column in columns.items()}

    def _stored(self) -> dict[str, Column]:
        """Each variable under its own name and in GeV, except for links."""
        columns = {}
        for collection, container in _COLLECTIONS.items():
            for variable, branch in variables(self.store, container).items():
                if variable.isidentifier() and not re.search("Link|^Ghost(Track|Anti)", variable):
                    column = Column.stored(branch)
                    name = f"{collection}_{'mass' if variable == 'm' else variable}"
                    columns[name] = column.then(from_mev) if _IN_MEV.fullmatch(variable) else column
                    if variable in _ENERGY_POWERS:
                        columns[name] = column.then(partial(np.multiply, 1000.0 ** -_ENERGY_POWERS[variable]))
        return columns

    def _btags(self, known: dict[str, Column]) -> dict[str, Column]:
        """Later releases store the taggers' outputs on the jets themselves."""
        outputs = [name for name in variables(self.store, objects.BTAGGING) if re.search("_p(b|c|u|tau)$", name)]
        columns = {f"Jet_{name}": Column(partial(objects.tagger_output, name)) for name in outputs}
        known = known | columns
        for name, tagger in objects.TAGGERS.items():
            flavours = ("pb", "pc", "pu", "ptau") if tagger.tau_fraction else ("pb", "pc", "pu")
            inputs = [known[key] for flavour in flavours if (key := f"Jet_{name}_{flavour}") in known]
            if len(inputs) == len(flavours):
                columns[f"Jet_{name}"] = score = Column(partial(_discriminant, tagger, inputs))
                if self.btag_definition is None:
                    columns["Jet_btag"] = score.then(partial(np.less, tagger.threshold))
                    self.btag_definition = f"{name} > {tagger.threshold}"
                    self.remarks.append(
                        f"PHYSLITE: a jet is b-tagged by {self.btag_definition}, the 77% working point."
                    )
        return columns

    def _met(self) -> dict[str, Column]:
        if not (variables(self.store, met.CORE) and variables(self.store, met.ASSOCIATIONS)):
            return {}
        self.remarks.append("PHYSLITE: MET is rebuilt from the default objects and the track soft term.")
        return _met_columns("MET", met.rebuilt_met)

    def _is_simulation(self) -> bool:
        first = Container(Entries(self.store, 0, min(1, self.store.n_events)), "EventInfo")
        if self.store.n_events and "eventTypeBitmask" in first.stored:
            return bool(first["eventTypeBitmask"][0] & _IS_SIMULATION)
        return "mcEventWeights" in first.stored

    def _truth(self, known: dict[str, Column]) -> dict[str, Column]:
        columns = {"genWeight": Column(lambda entries: Container(entries, "EventInfo").ragged("mcEventWeights")[:, 0])}
        if label := known.get("Jet_HadronConeExclTruthLabelID"):
            columns["Jet_hadronFlavour"] = label.then(lambda code: code * ((code == 4) | (code == 5)))
        if variables(self.store, "MET_Truth"):
            columns |= _met_columns("GenMET", met.true_met)
        if any(variables(self.store, container) for container in truth.PARTS):
            columns |= {f"GenPart_{field}": _from_table(truth.record, field) for field in truth.FIELDS}
        return columns

    def runs(self) -> dict[str, float]:
        """From the latest bookkeeper of all events that entered the derivation."""
        metadata = self.store.beside("MetaData", newest_cycle=True)
        if metadata is None or not variables(metadata, "CutBookkeepers") or not self._is_simulation():
            return {}
        entries = Entries(metadata, 0, metadata.n_events)
        complete, incomplete = (Container(entries, name) for name in ("CutBookkeepers", "IncompleteCutBookkeepers"))
        if incomplete.stored and ak.any(_of_all_events(incomplete)):
            return {}  # a job read only part of an input, so the sums do not describe these events
        wanted = _of_all_events(complete)
        if not ak.all(ak.any(wanted, axis=1)):
            return {}
        latest = ak.argmax(complete.ragged("cycle")[wanted], axis=1, keepdims=True)
        sums = {"genEventCount": "nAcceptedEvents", "genEventSumw": "sumOfEventWeights"}
        return {ours: float(ak.sum(complete.ragged(theirs)[wanted][latest])) for ours, theirs in sums.items()}


def _of_all_events(bookkeepers: Container) -> ak.Array:
    return (bookkeepers.ragged("name") == "AllExecutedEvents") & (bookkeepers.ragged("inputStream") == "StreamAOD")


def _from_table(compute: Callable[[Entries], Table], field: str) -> Column:
    return Column(lambda entries: entries.once(compute).ragged(entries.once(compute)[field]))


def _met_columns(name: str, compute: Callable[[Entries], np.ndarray]) -> dict[str, Column]:
    vectors = Column(lambda entries: entries.once(compute))
    return {f"{name}_{field}": vectors.then(partial(met.polar, field=field)) for field in ("pt", "phi")}


def _discriminant(tagger: objects.Tagger, probabilities: list[Column], entries: Entries) -> ak.Array:
    return objects.discriminant(tagger, *(column.read(entries) for column in probabilities))

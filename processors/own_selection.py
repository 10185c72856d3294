"""A coffea processor that keeps its own selection, and gets its tops from hepreco.

usage: python own_selection.py FILE.root...
"""

import sys

import awkward as ak
import hist
from coffea import processor
from coffea.nanoevents import NanoAODSchema

import hepreco


class TopPairMass(processor.ProcessorABC):
    def __init__(self):
        self.model = hepreco.Model.load("cpt")

    def process(self, events):
        muons = events.Muon[(events.Muon.pt > 30) & (abs(events.Muon.eta) < 2.4)]
        jets = events.Jet[(events.Jet.pt > 25) & (abs(events.Jet.eta) < 2.4)]
        jets = jets[ak.all(jets.metric_table(muons) > 0.4, axis=2)]
        jets["btag"] = jets.btagDeepFlavB > 0.3086  # the medium working point of 2022
        met = events.PuppiMET if "PuppiMET" in events.fields else events.MET  # Run 3's jets go with PuppiMET

        tops = self.model.predict(hepreco.Objects(jets=jets, muons=muons, met=met))

        selected = (ak.num(muons) == 1) & (ak.num(jets) >= 4)
        pair = tops[selected, 0] + tops[selected, 1]
        mass = hist.Hist.new.Reg(12, 340, 1060, name="mass", label="Top pair mass [GeV]").Weight()
        return {"mass": mass.fill(pair.mass, weight=events.genWeight[selected])}

    def postprocess(self, accumulator):
        return accumulator


if __name__ == "__main__":
    NanoAODSchema.warn_missing_crossrefs = False
    runner = processor.Runner(processor.IterativeExecutor(status=False), schema=NanoAODSchema)
    print(repr(runner({"sample": sys.argv[1:]}, TopPairMass(), treename="Events")["mass"]))

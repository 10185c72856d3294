"""The baseline for `hepreco run`: objects, truth matching and one histogram in ordinary coffea, with no network."""

import awkward as ak
import hist
from coffea import processor
from coffea.nanoevents import NanoAODSchema

NEAR = 0.4  # in dR


def run(fileset, analysis):
    """What a processor gives for a fileset, in this process, and with nothing remembered of the files."""
    NanoAODSchema.warn_missing_crossrefs = False
    executor = processor.IterativeExecutor(status=False)
    runner = processor.Runner(executor, schema=NanoAODSchema, chunksize=100_000, metadata_cache={})
    return runner(fileset, analysis, treename="Events")


class Triplets(processor.ProcessorABC):
    """How far the summed pT of a hadronic top's three jets is from its own."""

    def process(self, events):
        def central(name, least_pt):
            return events[name][(events[name].pt >= least_pt) & (abs(events[name].eta) <= 2.5)]

        jets = central("Jet", 25)
        for name, least_pt in {"Electron": 10, "Muon": 10, "Photon": 20}.items():
            if name in events.fields:
                jets = jets[~ak.any(jets.metric_table(central(name, least_pt)) <= NEAR, axis=2)]

        particles = events.GenPart
        ws = particles[(abs(particles.pdgId) == 24) & particles.hasFlags("isLastCopy")]
        ws = ws[ak.fill_none(abs(ws.distinctParent.pdgId) == 6, False) & ak.all(abs(ws.children.pdgId) < 6, axis=2)]
        ws = ws[ak.num(ws.children, axis=2) == 2]
        tops = ws.distinctParent
        quarks = ak.firsts(tops.children[abs(tops.children.pdgId) < 6], axis=2), *(ws.children[:, :, k] for k in (0, 1))

        places = []
        for quark in quarks:
            distances = quark.metric_table(jets)
            is_near = ak.fill_none(ak.min(distances, axis=2) < NEAR, False)
            places.append(ak.where(is_near, ak.fill_none(ak.argmin(distances, axis=2), -1), -1))
        b, first, second = places
        is_found = (b >= 0) & (first >= 0) & (second >= 0) & (b != first) & (b != second) & (first != second)
        b, first, second = (jets[place[is_found]] for place in places)
        residuals, weights = ak.broadcast_arrays((b + first + second).pt / tops.pt[is_found] - 1, events.genWeight)
        histogram = hist.Hist.new.Reg(400, -2, 2).Weight().fill(ak.ravel(residuals), weight=ak.ravel(weights))
        return {"residuals": histogram, "jets": int(ak.count(jets.pt)), "reconstructable": int(ak.sum(is_found))}

    def postprocess(self, accumulator):
        return accumulator

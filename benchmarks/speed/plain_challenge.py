"""The baseline for processors/grand_challenge.py: the same analysis in ordinary coffea, but without cpt."""

import itertools

import awkward as ak
import correctionlib
import hist
import numpy as np
import xgboost
from coffea import processor

CROSS_SECTIONS = {"ttbar": 396.87 + 332.97, "wjets": 61457 * 0.252, "single_top_t_chan": (36.993 + 22.175) / 0.252}
REGION_OF = {"ht": "4j1b", "trijet_mass": "4j2b", "assigned_mass": "4j2b"}
# For 4, 5 and 6 jets, each way to make them the W's two, the hadronic top's b, and the other b.
ORDERS = ak.Array([[order for order in itertools.permutations(range(n), 4) if order[0] > order[1]] for n in (4, 5, 6)])


class Challenge(processor.ProcessorABC):
    """Gives a histogram for each dataset, observable and variation. A dataset's metadata is the challenge's.

    Without the `model` of the jets' assignment, `assigned_mass` is left out.
    """

    def __init__(self, corrections, model=None):
        self.systematics = correctionlib.CorrectionSet.from_file(str(corrections))["event_systematics"]
        self.trees = model and xgboost.Booster({"nthread": 1}, model_file=model)

    def process(self, events):
        about, found = events.metadata, {}

        def fill(name, variation, values, factor=1.0):
            weight = np.ones(len(values)) * factor * CROSS_SECTIONS[about["process"]] * 3378 / about["nevts"]
            histogram = hist.Hist.new.Var(range(50, 551, 20)).Weight()  # a regular axis rounds on its edges
            found[about["dataset"], name, variation] = histogram.fill(np.asarray(values, float), weight=weight)

        el, mu = events.Electron, events.Muon
        el = el[(el.pt > 30) & (abs(el.eta) < 2.1) & (el.cutBased == 4) & (el.sip3d < 4)]
        mu = mu[(mu.pt > 30) & (abs(mu.eta) < 2.1) & mu.tightId & (mu.sip3d < 4) & (mu.pfRelIso04_all < 0.15)]
        leptons = ak.concatenate([four_vectors(el), four_vectors(mu)], axis=1)
        scales = {"nominal": 1}
        if about["variation"] == "nominal":
            counts = ak.num(events.Jet)
            smearing = ak.unflatten(np.random.default_rng(0).normal(1, 0.05, ak.sum(counts)), counts)
            scales |= {"pt_scale_up": 1.03, "pt_scale_down": 0.97, "pt_res_up": smearing}
        for variation, scale in scales.items():
            jets = ak.with_field(events.Jet, events.Jet.pt * scale, "pt")
            jets = jets[(jets.pt > 30) & (abs(jets.eta) < 2.4) & jets.isTightLeptonVeto]
            n_tags, enough = ak.sum(jets.btagCSVV2 > 0.5, axis=1), (ak.num(leptons) == 1) & (ak.num(jets) >= 4)
            one, two = enough & (n_tags == 1), enough & (n_tags >= 2)
            observables = [("ht", one, ak.sum(jets[one].pt, axis=1)), ("trijet_mass", two, trijet_mass(jets[two]))]
            if self.trees:
                observables.append(("assigned_mass", two, self.assigned_mass(jets[two], leptons[two][:, 0])))
            for name, region, values in observables:
                fill(name, variation, values)
                if variation == about["variation"] == "nominal":
                    for weight, factors in self.weights(jets[region], about["process"]):
                        fill(name, weight, values, factors)
        return found

    def weights(self, jets, process):
        pts = [np.asarray(jets.pt[:, place], float) for place in range(4)]
        for way in ("up", "down"):
            for place, pt in enumerate(pts):
                yield f"btag_var_{place}_{way}", self.systematics.evaluate("btag_var", way, pt)
            if process == "wjets":
                yield f"scale_var_{way}", self.systematics.evaluate("scale_var", way, pts[0])

    def assigned_mass(self, jets, lepton):
        if not len(jets):
            return []
        orders = ORDERS[np.minimum(ak.num(jets), 6) - 4]
        w1, w2, b, other_b = roles = [jets[orders[role]] for role in "0123"]
        top = w1 + w2 + b
        pairs = ((lepton, other_b), (w1, w2), (w1, b), (w2, b))
        features = [np.sqrt((p.eta - q.eta) ** 2 + (p.phi - q.phi) ** 2) for p, q in pairs]
        features += [(lepton + four_vectors(other_b)).mass, (w1 + w2).mass, top.mass, top.pt]
        features += [jet[field] for field in ("pt", "btagCSVV2", "qgl") for jet in roles]
        scores = self.trees.inplace_predict(np.column_stack([np.asarray(ak.flatten(each)) for each in features]))
        return ak.flatten(top.mass[ak.argmax(ak.unflatten(scores, ak.num(orders)), axis=1, keepdims=True)])

    def postprocess(self, accumulator):
        return accumulator


def four_vectors(objects):
    fields = {name: objects[name] for name in ("pt", "eta", "phi", "mass")}
    return ak.zip(fields, with_name="PtEtaPhiMLorentzVector", behavior=objects.behavior)


def trijet_mass(jets):
    triples = ak.combinations(jets, 3, fields=["a", "b", "c"])
    triples = triples[np.maximum(triples.a.btagCSVV2, np.maximum(triples.b.btagCSVV2, triples.c.btagCSVV2)) > 0.5]
    sums = triples.a + triples.b + triples.c
    return ak.flatten(sums.mass[ak.argmax(sums.pt, axis=1, keepdims=True)])


def differences(results, expected):
    """The histograms that are not those in hepreco's results. Each smears its jets with random numbers of its own."""
    for (dataset, name, variation), histogram in expected.items():
        found = results.datasets[dataset].histograms[name][REGION_OF[name], variation, :]
        views = [each.view(flow=True) for each in (found, histogram)]
        is_equal = all(np.allclose(views[0][part], views[1][part], rtol=1e-6, atol=0) for part in ("value", "variance"))
        if not is_equal and variation != "pt_res_up":
            yield dataset, name, variation

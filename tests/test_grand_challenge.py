"""processors/grand_challenge.py against a plain coffea processor."""

import itertools
import json
import runpy

import awkward as ak
import correctionlib
import hist
import numpy as np
import vector
import xgboost
from coffea import processor
from coffea.nanoevents import NanoAODSchema
from helpers import ROOT, branches, write

EXAMPLE = ROOT / "processors/grand_challenge.py"
CROSS_SECTIONS = {
    "ttbar": 396.87 + 332.97,
    "wjets": 61457 * 0.252,
    "single_top_t_chan": (36.993 + 22.175) / 0.252,
}
REGION_OF = {"ht": "4j1b", "trijet_mass": "4j2b", "assigned_mass": "4j2b"}


def like_open_data(path, start, stop):
    """Packaged events with the challenge's further branches, signed weights, and values that lie on its cuts."""
    columns, rng = branches(start=start, stop=stop), np.random.default_rng(start)

    def drawn(collection, choices):
        counts = ak.num(columns[f"{collection}_pt"])
        return ak.unflatten(rng.choice(choices, ak.sum(counts)), counts)

    is_b = columns.pop("Jet_btagDeepFlavB") > 0.5
    columns["Jet_btagCSVV2"] = drawn("Jet", np.arange(1, 11, dtype=np.float32) / 20) + is_b * np.float32(0.45)
    columns["Jet_pt"] = np.floor(columns["Jet_pt"])
    columns["Jet_qgl"] = drawn("Jet", rng.random(99, np.float32))
    columns["Jet_jetId"] = drawn("Jet", np.int32([2, 4, *[6] * 18]))
    columns["Electron_cutBased"] = drawn("Electron", np.int32([3, *[4] * 9]))
    columns["Muon_tightId"] = drawn("Muon", [False, *[True] * 9])
    columns["Muon_pfRelIso04_all"] = drawn("Muon", np.float32([0.2, *[0.1] * 9]))
    columns |= {f"{name}_sip3d": drawn(name, np.float32([4, *[1] * 19])) for name in ("Electron", "Muon")}
    return write(path, columns | {"genWeight": rng.choice([-50.0, 50, 50, 50], stop - start)})


class Plain(processor.ProcessorABC):
    def __init__(self, corrections, model):
        self.systematics = correctionlib.CorrectionSet.from_file(str(corrections))["event_systematics"]
        self.trees = xgboost.Booster({"nthread": 1}, model_file=model)

    def process(self, events):
        about, found = events.metadata, {}

        def fill(name, variation, values, factor=1.0):
            weight = np.ones(len(values)) * factor * CROSS_SECTIONS[about["process"]] * 3378 / about["nevts"]
            histogram = hist.Hist.new.Var(range(50, 551, 20)).Weight()  # a regular axis rounds on its edges
            found[about["dataset"], name, variation] = histogram.fill(np.asarray(values, float), weight=weight)

        el, mu = events.Electron, events.Muon
        el = el[(el.pt > 30) & (abs(el.eta) < 2.1) & (el.cutBased == 4) & (el.sip3d < 4)]
        mu = mu[(mu.pt > 30) & (abs(mu.eta) < 2.1) & mu.tightId & (mu.sip3d < 4) & (mu.pfRelIso04_all < 0.15)]
        leptons = ak.concatenate([part[["pt", "eta", "phi", "mass"]] for part in (el, mu)], axis=1)
        is_nominal = about["variation"] == "nominal"
        for variation, scale in {"nominal": 1, **({"pt_scale_up": 1.03} if is_nominal else {})}.items():
            jets = ak.with_field(events.Jet, events.Jet.pt * scale, "pt")
            jets = jets[(jets.pt > 30) & (abs(jets.eta) < 2.4) & jets.isTightLeptonVeto]
            n_tags, enough = ak.sum(jets.btagCSVV2 > 0.5, axis=1), (ak.num(leptons) == 1) & (ak.num(jets) >= 4)
            one, two = enough & (n_tags == 1), enough & (n_tags >= 2)
            plain = jets[two][["pt", "eta", "phi", "mass", "btagCSVV2", "qgl"]].tolist()
            for name, region, values in (
                ("ht", one, ak.sum(jets[one].pt, axis=1)),
                ("trijet_mass", two, list(map(trijet_mass, plain))),
                ("assigned_mass", two, list(map(self.assigned_mass, plain, leptons[two].tolist()))),
            ):
                fill(name, variation, values)
                for way in ("up", "down") if is_nominal and scale == 1 else ():
                    pts = [np.asarray(jets[region].pt[:, place], float) for place in range(4)]
                    for place, pt in enumerate(pts):
                        fill(name, f"btag_var_{place}_{way}", values, self.systematics.evaluate("btag_var", way, pt))
                    if about["process"] == "wjets":
                        fill(name, f"scale_var_{way}", values, self.systematics.evaluate("scale_var", way, pts[0]))
        return found

    def assigned_mass(self, jets, leptons):
        orders = np.array(
            [order for order in itertools.permutations(range(min(len(jets), 6)), 4) if order[0] > order[1]]
        )
        w1, w2, b, other_b = (four_vectors(jets)[role] for role in orders.T)
        lepton = four_vectors(leptons * len(orders))
        pairs = ((lepton, other_b), (w1, w2), (w1, b), (w2, b))
        features = [np.sqrt((p.eta - q.eta) ** 2 + (p.phi - q.phi) ** 2) for p, q in pairs]
        features += [(lepton + other_b).mass, (w1 + w2).mass, (w1 + w2 + b).mass, (w1 + w2 + b).pt]
        features += [[jets[i][field] for i in role] for field in ("pt", "btagCSVV2", "qgl") for role in orders.T]
        return features[6][self.trees.inplace_predict(np.transpose(features).copy()).argmax()]

    def postprocess(self, accumulator):
        return accumulator


def four_vectors(objects):
    return vector.array({field: [each[field] for each in objects] for field in ("pt", "eta", "phi", "mass")})


def trijet_mass(jets):
    triples = itertools.combinations(range(len(jets)), 3)
    tagged = np.array([triple for triple in triples if max(jets[i]["btagCSVV2"] for i in triple) > 0.5])
    a, b, c = (four_vectors(jets)[place] for place in tagged.T)
    return (a + b + c).mass[(a + b + c).pt.argmax()]


def test_its_histograms_are_those_of_plain_coffea(data, tmp_path):
    samples = {
        ("ttbar", "nominal"): (like_open_data(tmp_path / "a.root", 0, 1200), 1200),
        ("ttbar", "scaledown"): (like_open_data(tmp_path / "b.root", 1200, 1700), 500),
        ("wjets", "nominal"): (like_open_data(tmp_path / "c.root", 1700, 2200), 500),
        ("single_top_t_chan", "nominal"): (str(data / "cms/nanoAOD_2015_CMS_Open_Data_ttbar.root"), 200),
    }
    inputs, fileset = {}, {}
    for (process, variation), (path, n) in samples.items():
        inputs.setdefault(process, {})[variation] = {"nevts_total": n, "files": [{"path": path, "nevts": n}]}
        metadata = {"process": process, "variation": variation, "nevts": n}
        fileset[f"{process}__{variation}".removesuffix("__nominal")] = {"files": [path], "metadata": metadata}
    (tmp_path / "inputs.json").write_text(json.dumps(inputs))
    corrections, model = data / "corrections/agc_corrections.json", data / "models/agc_assignment_xgboost.json"

    run = runpy.run_path(str(EXAMPLE))["run"]
    results = run(tmp_path / "inputs.json", corrections, model, model, tmp_path / "out", workers=1, plots=False)
    runner = processor.Runner(processor.IterativeExecutor(status=False), schema=NanoAODSchema, metadata_cache={})
    expected = runner(fileset, Plain(corrections, model), treename="Events")

    assert len(expected) == 3 * (10 + 1 + 12 + 10)
    for (dataset, name, variation), histogram in expected.items():
        found = results.datasets[dataset].histograms[name][REGION_OF[name], variation, :]
        assert histogram.sum(flow=True).value > 0 or dataset == "single_top_t_chan"
        for part in ("value", "variance"):
            views = (each.view(flow=True)[part] for each in (found, histogram))
            np.testing.assert_allclose(*views, rtol=1e-6, err_msg=f"{dataset} {name} {variation}")
    assert results.datasets["ttbar__scaledown"].alternative.variation == "scale_down"

    def near_the_top_mass(name):
        return results.datasets["ttbar"].histograms[name]["4j2b", "nominal", 130j:210j:sum].value

    assert near_the_top_mass("cpt_top_mass") > near_the_top_mass("trijet_mass")
    assert len(EXAMPLE.read_text().splitlines()) < 100

"""The ttbar analysis of iris-hep/analysis-grand-challenge, with cpt's hadronic top mass beside its own two.

usage: python grand_challenge.py nanoaod_inputs.json corrections.json model_even.json model_odd.json OUT
"""

import itertools
import json
import sys
from functools import partial
from pathlib import Path

import awkward as ak
import numpy as np
import vector
import xgboost

import hepreco

CROSS_SECTIONS = {"ttbar": 729.84, "single_top_s_chan": 3.2944, "single_top_tW": 75.842}
CROSS_SECTIONS |= {"single_top_t_chan": 59.168 / 0.252, "wjets": 61457 * 0.252}
LEPTON = "{0}.pt > 30 and abs({0}.eta) < 2.1 and {0}.sip3d < 4 and "
SELECTION = {
    "electrons": {"identify": False, "cut": LEPTON.format("electrons") + "electrons.cutBased == 4"},
    "muons": {"identify": False, "cut": LEPTON.format("muons") + "muons.tightId and muons.pfRelIso04_all < 0.15"},
    "jets": {"identify": False, "cut": "jets.pt > 30 and abs(jets.eta) < 2.4 and jets.jetId >= 4"},
} | {"overlap_dr": 0, "btag": "btagCSVV2", "btag_threshold": 0.5}
DEFINITIONS = {
    "one_b": "count(leptons) == 1 and count(jets) >= 4 and count(jets.btagCSVV2 > 0.5) == 1",
    "two_b": "count(leptons) == 1 and count(jets) >= 4 and count(jets.btagCSVV2 > 0.5) >= 2",
    "trios": "combinations(jets[two_b], 3)",
    "trijets": "trios[any(trios.members.btagCSVV2 > 0.5)]",
    "top": "cpt[cpt.p_hadronic == max(cpt.p_hadronic)][0]",
}
ORDERS = ak.Array([[o for o in itertools.permutations(range(n), 4) if o[0] > o[1]] for n in range(7)])  # of n jets


def assigned_mass(trained_on_even, trained_on_odd, e):
    """Of the hadronic top in the assignment of the six hardest jets that the boosted trees score highest."""
    n_jets, jets = ak.num(e.jets).to_numpy(), ak.flatten(e.jets)
    orders = ORDERS[np.minimum(n_jets, 6) * ak.fill_none(e.two_b, False).to_numpy()]
    event = np.repeat(np.arange(len(orders)), ak.num(orders))
    rows = [(np.cumsum(n_jets) - n_jets)[event] + ak.flatten(role).to_numpy() for role in ak.unzip(orders)]
    w1, w2, b, other_b, lepton = *vectors(jets)[np.stack(rows)], vectors(ak.firsts(e.leptons))[event]
    top = (w := w1.to_xyzt() + w2) + b
    # The trees were trained on differences in phi that are not wrapped.
    features = [np.hypot(p.eta - q.eta, p.phi - q.phi) for p, q in ((lepton, other_b), (w1, w2), (w1, b), (w2, b))]
    features += [(lepton.to_xyzt() + other_b).mass, w.mass, top.mass, top.pt]
    features += [jets[field].to_numpy()[own] for field in ("pt", "btagCSVV2", "qgl") for own in rows]
    features, is_even, scores = np.stack(features).T, e.events.event.to_numpy()[event] % 2 == 0, np.empty(len(event))
    for trees, unseen in ((trained_on_even, ~is_even), (trained_on_odd, is_even)):
        scores[unseen] = trees.inplace_predict(features[unseen])
    masses, scores = (ak.unflatten(values, ak.num(orders)) for values in (top.mass, scores))
    return ak.firsts(masses[ak.argmax(scores, axis=1, keepdims=True)])


def vectors(objects):
    return vector.array({name: np.asarray(ak.fill_none(objects[name], 0)) for name in ("pt", "eta", "phi", "mass")})


def scaled_jet_pt(events, sigmas):
    """The challenge leaves the jets' masses and the MET alone, which `jet_variations` would move too."""
    events["Jet", "pt"] = events.Jet.pt * (1 + 0.03 * sigmas).astype(np.float32)
    return events


def run(fileset, corrections, even_model, odd_model, output, leave_out=(), **options):
    datasets = {
        process if variation == "nominal" else f"{process}__{variation}": {"cross_section": CROSS_SECTIONS[process]}
        | {"sum_of_weights": "events", "generator_weights": "stored"}
        for process, variations in json.loads(Path(fileset).read_text()).items()
        for variation in variations
    }
    ways = ("up", "down")
    weights = {f"btag_var_{i}": {way: f"sf('btag_var', '{way}', jets[{i}].pt)" for way in ways} for i in range(4)}
    weights["scale_var"] = {way: f"sf('scale_var', '{way}', 0)" for way in ways} | {"datasets": "wjets"}
    weights["unweighted"] = {"nominal": "1 / genWeight", "shape_only": True}  # the challenge counts all events alike
    trees = [xgboost.Booster({"nthread": 1}, model_file=path) for path in (even_model, odd_model)]
    values = {"ht": "sum(jets.pt)", "trijet_mass": "trijets[trijets.pt == max(trijets.pt)][0].mass"}
    values["assigned_mass"] = partial(assigned_mass, *trees)
    values["cpt_top_mass"] = "(top.jets[0] + top.jets[1] + top.jets[2]).mass"
    analysis = hepreco.Analysis(
        fileset=fileset,
        datasets=datasets,
        luminosity=3378,
        selection=SELECTION,
        definitions=DEFINITIONS,
        regions={"4j1b": "one_b", "4j2b": "two_b"},
        observables={k: {"value": v, "bins": 25, "range": [50, 550]} for k, v in values.items() if k not in leave_out},
        models="none" if "cpt_top_mass" in leave_out else "cpt",
        corrections={"sf": {"file": str(corrections), "name": "event_systematics"}},
        weights=weights,
        jet_variations={"pt_res": {"resolution": 0.05}},
        evaluate=False,
    )
    return hepreco.run(analysis, output, variations={"pt_scale": scaled_jet_pt}, **options)


if __name__ == "__main__":
    run(*sys.argv[1:], log=print)

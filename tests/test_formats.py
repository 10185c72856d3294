"""Delphes and PHYSLITE files against plain loops over their raw branches."""

import cmath
import math

import awkward as ak
import numpy as np
import pytest
import uproot

import hepreco
from hepreco.io.event_file import EventFile

DELPHES = "delphes/raw_10_events.root"
PHYSLITE = {"atlas/physlite_ttbar.root": "CollectionTree", "atlas/physlite_ttbar_rntuple.root": "EventData"}
DECAYS = {1: "hadronic", 3: "hadronic", 5: "hadronic", 11: "electron", 13: "muon", 15: "tau"}


def assert_lists(found, expected):
    assert ak.num(found).tolist() == [len(values) for values in expected]
    assert ak.flatten(found).tolist() == pytest.approx([x for values in expected for x in values], rel=1e-5, abs=1e-6)


def true_tops(events):
    tops = hepreco.match_tops(events, hepreco.Selection()(events))
    return tops[ak.argsort(tops.pdgId)]


def test_delphes_equals_a_loop_over_its_branches(data):
    events = hepreco.read(data / DELPHES)
    with uproot.open(data / DELPHES) as file:
        tree = file["Delphes"]
        for collection in ("Jet", "Electron", "Muon", "Photon", "FatJet"):
            for ours, theirs in (("pt", "PT"), ("eta", "Eta"), ("phi", "Phi")):
                assert events[collection][ours].tolist() == tree[f"{collection}.{theirs}"].array().tolist()
        assert events.Jet.btag.tolist() == [
            [bits % 2 == 1 for bits in jets] for jets in tree["Jet.BTag"].array().tolist()
        ]
        for ours, theirs in ((events.MET.pt, "MissingET.MET"), (events.MET.phi, "MissingET.Phi")):
            assert ours.tolist() == [only for (only,) in tree[theirs].array().tolist()]
        assert events.genWeight.tolist() == [only for (only,) in tree["Event.Weight"].array().tolist()]
        records = [tree[f"Particle.{field}"].array().tolist() for field in ("PID", "D1", "D2", "PT")]

    expected = []
    for pdg, first, last, pt in zip(*records, strict=True):  # by daughters, where the reader goes by mothers
        children = [range(a, max(a, b) + 1) if a >= 0 else () for a, b in zip(first, last, strict=True)]

        def last_copy(row, pdg=pdg, children=children):
            return next((last_copy(child) for child in children[row] if pdg[child] == pdg[row]), row)

        for code in (-6, 6):
            top = last_copy(pdg.index(code))
            w = last_copy(next(child for child in children[top] if abs(pdg[child]) == 24))
            expected.append((pt[top], next(DECAYS[abs(pdg[row])] for row in children[w] if abs(pdg[row]) in DECAYS)))
    tops = ak.flatten(true_tops(events))
    assert list(zip(tops.pt.tolist(), tops.decay.tolist(), strict=True)) == expected


def write_delphes(path, **collections):
    """As Delphes names its branches, though not split from objects."""
    stored = {name: ak.zip(fields) for name, fields in collections.items()}
    with uproot.recreate(path) as file:
        types = {name: objects.type.content for name, objects in stored.items()}
        names = {"counter_name": lambda name: f"{name}_size", "field_name": lambda name, field: f"{name}.{field}"}
        file.mktree("Delphes", types, **names).extend(stored)
    return path


JETS = {
    "PT": [[90.0, 80, 70, 60]],
    "Eta": [[0.0] * 4],
    "Phi": [[0.0, 1, 2, 3]],
    "Mass": [[5.0] * 4],
    "BTag": [[0, 1, 2, 3]],
}


def test_delphes_btags_are_bits(tmp_path):
    path = write_delphes(tmp_path / "a.root", Jet=JETS)
    assert hepreco.read(path).Jet.btag.tolist() == [[False, True, False, True]]
    medium = hepreco.Layout(branches={"Jet_btag": "bit(Jet.BTag, 1)"})
    assert hepreco.read(path, medium).Jet.btag.tolist() == [[False, False, True, True]]


def test_a_delphes_record_of_any_length_is_pruned(tmp_path):
    hard = {"PID": [21, 6, 5, 24, -11, 12], "M1": [-1, 0, 1, 1, 3, 3]}
    pions = 30_000
    particles = {"PID": [[211] * pions + hard["PID"]], "M1": [[-1] * (pions + 1) + [pions + m for m in hard["M1"][1:]]]}
    particles |= {field: [[1.0] * (pions + 6)] for field in ("PT", "Eta", "Phi", "Mass")}
    events = hepreco.read(write_delphes(tmp_path / "a.root", Jet=JETS, Particle=particles))
    assert events.GenPart.pdgId.tolist() == [[6, 5, 24, -11, 12]]
    assert events.GenPart.genPartIdxMother.tolist() == [[-1, 0, 0, 2, 2]]
    filtered = {field: [values[0][pions:]] for field, values in particles.items()}
    assert "GenPart" not in hepreco.read(write_delphes(tmp_path / "b.root", Jet=JETS, Particle=filtered)).fields


def test_a_choice_between_delphes_collections_is_asked_for(tmp_path):
    muons = {"PT": [[30.0]], "Eta": [[0.0]], "Phi": [[1.0]]}
    path = write_delphes(tmp_path / "a.root", Jet=JETS, MuonLoose=muons, MuonTight=muons | {"PT": [[40.0]]})
    with pytest.raises(hepreco.HeprecoError, match=r"MuonLoose and MuonTight.*layout\.branches"):
        hepreco.read(path)
    assert hepreco.read(path, hepreco.Layout(branches={"Muon_*": "MuonTight_*"})).Muon.pt.tolist() == [[40]]


def test_long_and_short_branch_names_serve_in_a_layout(data):
    names = {"Jet_pt": "Jet/Jet.PT", "Jet_eta": "Jet.Eta", "MET_pt": "MissingET/MissingET.MET"}
    found, expected = (
        hepreco.read(data / DELPHES, hepreco.Layout(tree="Delphes", branches=names)),
        hepreco.read(data / DELPHES),
    )
    for name in names:
        assert found[tuple(name.split("_"))].tolist() == expected[tuple(name.split("_"))].tolist()


@pytest.fixture(scope="module", params=PHYSLITE)
def physlite(request, data):
    """The events, and a function that gives a raw variable as lists."""
    with uproot.open(data / request.param) as file:
        tree = file[PHYSLITE[request.param]]
        is_tree = isinstance(tree, uproot.TTree)

        def raw(container, variable):
            if container.startswith("METAssoc"):
                values = tree[f"{container}Aux." + variable] if is_tree else tree[f"{container}Aux:"][variable]
            else:
                values = tree[f"{container}AuxDyn{'.' if is_tree else ':'}{variable}"]
            if is_tree and values.branches:
                return ak.zip({part.name.rpartition(".")[2]: part.array() for part in values.branches}).tolist()
            values = values.array()
            return (values[":_0"] if ":_0" in values.fields else values).tolist()  # older uproot shows a base class

        yield hepreco.read(data / request.param), raw, data / request.param


def rows(raw, container, *variables):
    """For each event, a dict for each object."""
    events = zip(*(raw(container, variable) for variable in variables), strict=True)
    return [[dict(zip(variables, row, strict=True)) for row in zip(*event, strict=True)] for event in events]


def apart(a, b):
    return math.hypot(a["eta"] - b["eta"], math.remainder(a["phi"] - b["phi"], math.tau))


def identified(raw):
    """Electrons, muons and photons, each with whether it is `good`, and for muons whether it is `isolated`."""
    direction, cone = ("pt", "eta", "phi"), "ptvarcone30_Nonprompt_All_MaxWeightTTVA"
    levels = [f"DFCommonElectronsLH{level}" for level in ("LooseBL", "Medium", "Tight")]
    electrons = rows(raw, "AnalysisElectrons", *direction, "OQ", "topoetcone20", f"{cone}LooseCone_pt1000", *levels)
    muons = rows(raw, "AnalysisMuons", *direction, "quality", f"{cone}_pt500", "neflowisol20")
    flags = ("DFCommonPhotonsIsEMTight", "DFCommonPhotonsCleaning")
    photons = rows(raw, "AnalysisPhotons", *direction, "OQ", "topoetcone20", "ptcone20", *flags)
    for event_electrons, event_muons, event_photons in zip(electrons, muons, photons, strict=True):
        for e in event_electrons:
            isolated = e[f"{cone}LooseCone_pt1000"] / e["pt"] < 0.15 and e["topoetcone20"] / e["pt"] < 0.2
            e["id"] = any(e[level] for level in levels) and isolated and not e["OQ"] & 1446
            e["good"] = e["id"] and e["pt"] >= 10e3
        for m in event_muons:
            m["good"] = m["quality"] % 4 < 2 and m["quality"] & 8 and m["pt"] >= 10e3
            m["isolated"] = m[f"{cone}_pt500"] + 0.4 * m["neflowisol20"] < 0.25 * m["pt"]
        for p in event_photons:
            isolated = p["topoetcone20"] / p["pt"] < 0.065 and p["ptcone20"] / p["pt"] < 0.05
            alone = all(apart(p, e) >= 0.4 for e in event_electrons if e["id"])
            p["good"] = (
                all(p[flag] for flag in flags) and isolated and alone and not p["OQ"] & 34214 and p["pt"] >= 20e3
            )
    return {"electrons": electrons, "muons": muons, "photons": photons}


def test_physlite_objects_equal_a_loop(physlite):
    events, raw, path = physlite
    objects, is_new = hepreco.Selection()(events), "rntuple" in path.name
    kept = {
        name: [[p for p in event if p["good"] and p.get("isolated", True) and abs(p["eta"]) <= 2.5] for event in found]
        for name, found in identified(raw).items()
    }
    for name, particles in kept.items():
        assert_lists(getattr(objects, name).pt, [[p["pt"] / 1000 for p in event] for event in particles])

    flags = ["NNJvtPass", "DFCommonJets_jetClean_LooseBad"] if is_new else ["NNJvtPass"]
    tagger, weights, cut = ("GN2v01", {"pc": 0.2, "ptau": 0.01, "pu": 0.79}, 0.844)
    if not is_new:
        tagger, weights, cut = ("DL1dv01", {"pc": 0.018, "pu": 0.982}, 2.456)
    tags = rows(raw, "BTagging_AntiKt4EMPFlow", *(f"{tagger}_{flavour}" for flavour in ("pb", *weights)))
    pt, tagged = [], []
    for number, jets in enumerate(rows(raw, "AnalysisJets", "pt", "eta", "phi", "btaggingLink", *flags)):
        others = [particle for particles in kept.values() for particle in particles[number]]
        jets = [j for j in jets if j["pt"] >= 25e3 and abs(j["eta"]) <= 2.5 and all(j[flag] for flag in flags)]
        jets = [j for j in jets if all(apart(j, other) > 0.4 for other in others)]
        scores = [tags[number][j["btaggingLink"]["m_persIndex"]] for j in jets]
        pt.append([j["pt"] / 1000 for j in jets])
        tagged.append(
            [
                math.log(p[f"{tagger}_pb"] / sum(w * p[f"{tagger}_{f}"] for f, w in weights.items())) > cut
                for p in scores
            ]
        )
    assert_lists(objects.jets.pt, pt)
    assert objects.jets.btag.tolist() == tagged
    b_jets = objects.jets.btag[objects.jets.hadronFlavour == 5]
    assert ak.mean(b_jets) == pytest.approx(0.77, abs=2 * np.sqrt(0.77 * 0.23 / ak.count(b_jets)))


def test_physlite_met_equals_a_loop(physlite):
    events, raw, _ = physlite
    particles = dict(zip((956497600, 980095599, 902907695), identified(raw).values(), strict=True))
    scale = [f"JetConstitScaleMomentum_{part}" for part in ("pt", "eta", "phi", "m")]
    jets = rows(raw, "AnalysisJets", "pt", "eta", "phi", "NNJvtPass", *scale)
    shares = ("calkey", "calpx", "calpy", "cale", "trkkey", "trkpx", "trkpy", "jettrkpx", "jettrkpy", "objectLinks")
    maps, cores = rows(raw, "METAssoc_AnalysisMET", *shares), rows(raw, "MET_Core_AnalysisMET", "name", "mpx", "mpy")
    expected = []
    for number, associations in enumerate(maps):
        (met,) = (complex(core["mpx"], core["mpy"]) for core in cores[number] if core["name"] == "PVSoftTrkCore")
        met -= sum(cmath.rect(p["pt"], p["phi"]) for kind in particles.values() for p in kind[number] if p["good"])
        for jet, part in zip([*jets[number], None], associations, strict=True):
            used = showers = 0
            for place, (key, index) in enumerate(link.values() for link in part["objectLinks"]):
                if key in particles and particles[key][number][index]["good"]:
                    used += 2**place
                    showers += 2**place if key != 980095599 else 0
            tracks = [
                (key, complex(x, y)) for key, x, y in zip(part["trkkey"], part["trkpx"], part["trkpy"], strict=True)
            ]
            if jet is None:
                met -= sum(track for key, track in tracks if not key & used)
                continue
            all_tracks = complex(part["jettrkpx"], part["jettrkpy"])
            assert all_tracks == 0 or abs(math.remainder(cmath.phase(all_tracks) - jet["phi"], math.tau)) < 0.4
            taken = [row for row, key in enumerate(part["calkey"]) if key & showers]
            pt, eta, phi, mass = (jet[name] for name in scale)
            left = cmath.rect(pt, phi) - sum(complex(part["calpx"][row], part["calpy"][row]) for row in taken)
            fraction = 1 - sum(part["cale"][row] for row in taken) / math.hypot(pt * math.cosh(eta), mass)
            hard = jet["pt"] > (20e3 if abs(jet["eta"]) < 2.5 else 30e3) and abs(jet["eta"]) <= 4.5 and jet["NNJvtPass"]
            if hard and (not taken or (fraction > 0 and abs(left) > 20e3)):
                met -= fraction * cmath.rect(jet["pt"], jet["phi"])
            elif all_tracks:
                met -= all_tracks - sum(track for key, track in tracks if key & used)
        expected.append(met / 1000)
    found, true = ((met.pt * np.exp(1j * met.phi)).to_numpy() for met in (events.MET, events.GenMET))
    np.testing.assert_allclose(found, expected, atol=1e-3)
    assert np.std(found - true) < 0.65 * np.std(true)


def test_physlite_truth_and_weights_equal_a_loop(physlite):
    events, raw, path = physlite
    expected = []
    products = rows(raw, "TruthBosonsWithDecayParticles", "pdgId", "prodVtxLink")
    for tops, chain in zip(rows(raw, "TruthTop", "pdgId", "status", "px", "py"), products, strict=True):
        for sign in (-1, 1):
            (top,) = (top for top in tops if top["pdgId"] == 6 * sign and top["status"] == 62)
            after_w = [p["pdgId"] for p in chain[[p["pdgId"] for p in chain].index(24 * sign) :]]
            decay = next(DECAYS[-sign * code] for code in after_w if -sign * code in DECAYS)
            expected.append((pytest.approx(math.hypot(top["px"], top["py"]) / 1000, rel=1e-5), decay))
    tops = ak.flatten(true_tops(events))
    assert list(zip(tops.pt.tolist(), tops.decay.tolist(), strict=True)) == expected
    weights = [weights[0] for weights in raw("EventInfo", "mcEventWeights")]
    assert events.genWeight.tolist() == weights
    with EventFile.open(path) as file:
        assert file.runs() == pytest.approx({"genEventCount": len(weights), "genEventSumw": sum(weights)})


@pytest.mark.parametrize("name", [DELPHES, *PHYSLITE])
def test_results_do_not_depend_on_the_chunks(data, name):
    wanted = hepreco.Selection().branches() | {"GenPart_pt", "GenPart_genPartIdxMother"}
    with EventFile.open(data / name) as file:
        pieces = [file.events(wanted, start, stop).tolist() for start, stop in ((0, 1), (1, 1), (1, 2), (2, 9))]
        assert [event for piece in pieces for event in piece] == file.events(wanted).tolist()[:9]


@pytest.mark.parametrize("name", [DELPHES, *PHYSLITE])
def test_a_run_needs_no_settings(data, name, tmp_path):
    analysis = hepreco.Analysis(datasets={"tt": {"files": str(data / name)}})
    counts = hepreco.run(analysis, tmp_path, plots=False, workers=1).datasets["tt"].counts
    events = hepreco.read(data / name)
    is_clean = events.Flag.eventClean if name in PHYSLITE else True
    assert counts["selected"] == ak.sum(hepreco.Selection()(events).passed & is_clean)
    assert counts["tops"] == 2 * counts["events"] > 0


def test_physlite_files_with_different_taggers_are_not_compared(data, tmp_path):
    analysis = hepreco.Analysis(datasets={name[6:-5]: {"files": str(data / name)} for name in PHYSLITE}, models="none")
    with pytest.raises(hepreco.HeprecoError, match=r"DL1dv01 > 2\.456.*GN2v01 > 0\.844.*selection\.btag"):
        hepreco.run(analysis, tmp_path, plots=False, workers=1)

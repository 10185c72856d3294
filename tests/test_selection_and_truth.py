import itertools
import math

import awkward as ak
import numpy as np
import pytest
from helpers import SAMPLE, branches, nanoevents, write
from hypothesis import given
from hypothesis import strategies as st

import hepreco
from hepreco.physics.table import Table
from hepreco.physics.truth import pair_tops

LAST_COPY = 1 << 13


def delta_r(a, b):
    return math.hypot(a["eta"] - b["eta"], math.remainder(a["phi"] - b["phi"], 2 * math.pi))


def rows(events, name, *fields):
    if name not in events.fields:
        return [[] for _ in range(len(events))]
    stored = [field for field in ("pt", "eta", "phi", *fields) if field in events[name].fields]
    return ak.zip({field: events[name][field] for field in stored}).tolist()


def is_tight(jet):
    """For a central jet. NanoAOD v15 stores no bits, but what they are computed from."""
    if "chMultiplicity" not in jet:
        return jet.get("jetId", 2) & 2
    has_tracks = jet["chMultiplicity"] > 0 and jet["chMultiplicity"] + jet["neMultiplicity"] > 1
    return has_tracks and jet["neHEF"] < 0.99 and jet["neEmEF"] < 0.9 and jet["chHEF"] > 0.01


def selected_by_loop(events):
    """For each event, the selected jets by their index."""
    for jets, electrons, muons, photons in zip(
        rows(events, "Jet", "jetId", "chMultiplicity", "neMultiplicity", "neHEF", "neEmEF", "chHEF"),
        rows(events, "Electron", "cutBased"),
        rows(events, "Muon", "isPFcand", "isGlobal", "isTracker", "pfRelIso04_all"),
        rows(events, "Photon", "electronVeto", "cutBased", "cutBasedBitmap"),
        strict=True,
    ):
        others = [e for e in electrons if e["pt"] >= 10 and e.get("cutBased", 2) >= 2]
        for m in muons:
            identified = m.get("isPFcand", True) and (m.get("isGlobal", True) or m["isTracker"])
            others += [m] if m["pt"] >= 10 and identified and m.get("pfRelIso04_all", 0) < 0.25 else []
        for p in photons:
            identified = p["cutBased"] >= 2 if "cutBased" in p else p.get("cutBasedBitmap", 2) & 2
            others += [p] if p["pt"] >= 20 and identified and p.get("electronVeto", True) else []
        others = [other for other in others if abs(other["eta"]) <= 2.5]
        yield {
            index: jet
            for index, jet in enumerate(jets)
            if jet["pt"] >= 25 and abs(jet["eta"]) <= 2.5 and is_tight(jet)
            if all(delta_r(jet, other) > 0.4 for other in others)
        }


def tops_by_loop(gen, jets):
    def children(parent):
        return [i for i, particle in enumerate(gen) if particle["genPartIdxMother"] == parent]

    def nearest(quark):
        index = min(jets, key=lambda j: delta_r(jets[j], gen[quark]), default=None)
        return index if index is not None and delta_r(jets[index], gen[quark]) < 0.4 else None

    for top, particle in enumerate(gen):
        if abs(particle["pdgId"]) == 6 and particle["statusFlags"] & LAST_COPY:
            b = next(i for i in children(top) if abs(gen[i]["pdgId"]) <= 5)
            w = next(i for i in children(top) if abs(gen[i]["pdgId"]) == 24)
            while not gen[w]["statusFlags"] & LAST_COPY:
                w = next(i for i in children(w) if abs(gen[i]["pdgId"]) == 24)
            quarks = sorted((i for i in children(w) if abs(gen[i]["pdgId"]) <= 5), key=lambda i: -(gen[i]["pdgId"] % 2))
            matched = [nearest(b), *(map(nearest, quarks) if quarks else (None, None))]
            complete = None not in matched and len(set(matched)) == 3
            yield {"pt": particle["pt"], "hadronic": bool(quarks), "reconstructable": complete, "jets": matched}


def check_against_loop(events):
    objects = hepreco.Selection()(events)
    jets = list(selected_by_loop(events))
    assert objects.jets.pt.tolist() == [[jet["pt"] for jet in event.values()] for event in jets]
    if "GenPart" in events.fields:
        gen = rows(events, "GenPart", "pdgId", "statusFlags", "genPartIdxMother")
        truth = hepreco.match_tops(events, objects)
        found = ak.zip({f: truth[f] for f in ("pt", "hadronic", "reconstructable", "jets")}, depth_limit=2)
        assert found.tolist() == [list(tops_by_loop(*event)) for event in zip(gen, jets, strict=True)]


@pytest.mark.parametrize(
    "name", ["nano_tt_v12", "nano_tt_v15", "nano_dimuon", "nano_dy", "pfnano", "nanoAOD_2015_CMS_Open_Data_ttbar"]
)
def test_real_files_agree_with_a_plain_loop(data, name):
    check_against_loop(nanoevents(data / f"cms/{name}.root"))


def test_generated_events_agree_with_a_plain_loop(events):
    check_against_loop(events[:400])


@pytest.mark.parametrize(
    ("name", "jets", "tops"),
    [("cms/nano_tt_v12", 999, 116), ("cms/nano_tt_v15", 1003, 136), ("particle_level/ttH", 42933, 4166)],
)
def test_known_counts(data, name, jets, tops):
    events = nanoevents(data / f"{name}.root")
    objects = hepreco.Selection()(events)
    assert ak.sum(ak.num(objects.jets)) == jets
    assert ak.sum(hepreco.match_tops(events, objects).reconstructable) == tops


@given(st.lists(st.integers(0, 199), max_size=20))
def test_any_slice_of_events_gives_that_slice_of_the_labels(events, picks):
    def labels(some):
        objects = hepreco.Selection()(some)
        truth = hepreco.match_tops(some, objects)
        return list(zip(objects.jets.btag.tolist(), objects.passed.tolist(), truth.tolist(), strict=True))

    every = labels(events[:200])
    assert labels(events[np.array(picks, int)]) == [every[i] for i in picks]


def test_only_needed_branches_are_read_and_the_others_stay_within_reach():
    log = []
    events = nanoevents(SAMPLE, access_log=log)
    jets = hepreco.Selection()(events[events.MET.pt > 30]).jets
    assert "Jet_hadronFlavour" not in {entry.branch for entry in log}
    assert ak.mean(jets.hadronFlavour[jets.btag]) > 4
    assert ak.all(jets.delta_r(jets) == 0)


def test_placeholder_discriminants_are_passed_over(data):
    jets = hepreco.Selection()(nanoevents(data / "cms/nanoAOD_2015_CMS_Open_Data_ttbar.root")).jets
    assert ak.any(jets.btag)
    assert ak.all(jets.btag == (jets.btagCSVV2 >= 0.8))


def test_event_cuts(events):
    objects = hepreco.Selection(btag_threshold=0.5, min_btags=2, min_jets=3, min_leptons=1, jets_or_leptons=True)(
        events
    )
    leptons = ak.num(objects.electrons) + ak.num(objects.muons)
    expected = (ak.sum(objects.jets.btagDeepFlavB > 0.5, axis=1) >= 2) & ((ak.num(objects.jets) >= 3) | (leptons > 0))
    assert objects.passed.tolist() == expected.tolist()


def one_event(gen, jet_phis):
    """`gen` rows are (pdgId, mother, phi)."""
    pdg, mother, phi = map(list, zip(*gen, strict=True))
    vectors = {"pt": 50.0, "eta": 0.0, "mass": 0.0}
    return ak.zip(
        {
            "GenPart": ak.zip(vectors | {"pdgId": [pdg], "genPartIdxMother": [mother], "phi": [phi]}),
            "Jet": ak.zip(vectors | {"phi": [jet_phis], "btagDeepFlavB": 0.9}),
            "MET": ak.zip({"pt": [0.0], "phi": [0.0]}),
        },
        depth_limit=1,
    )


HADRONIC = [(6, -1, 0.0), (5, 0, 0.0), (24, 0, 0.0), (-1, 2, 1.0), (2, 2, 2.0)]


@pytest.mark.parametrize(
    ("gen", "jets", "decay", "reason", "matched"),
    [
        (HADRONIC, [2.0, 0.0, 1.0], "hadronic", "reconstructable", [1, 2, 0]),
        (HADRONIC, [0.0, 1.0], "hadronic", "quark without jet", [0, 1, None]),
        ([*HADRONIC[:4], (2, 2, 1.2)], [0.0, 1.0], "hadronic", "quarks share a jet", [0, 1, 1]),
        ([*HADRONIC[:3], (-15, 2, 1.0), (16, 2, 2.0)], [0.0, 1.0], "tau", "leptonic", [0, None, None]),
        ([(6, -1, 0.0)], [0.0], "unknown", "decay not stored", [None] * 3),
        (
            [(-1, 3, 1.0), (2, 3, 2.0), (5, 3, 0.0), (6, -1, 0.0)],
            [0.0, 1.0, 2.0],
            "hadronic",
            "reconstructable",
            [0, 1, 2],
        ),
        (
            [(6, 2, 0.0), (5, 0, 0.0), (24, 0, 0.0), (24, 99, 0.0)],
            [0.0],
            "unknown",
            "decay not stored",
            [0, None, None],
        ),
    ],
    ids=["whole", "lost", "merged", "tau", "undecayed", "children first and no W", "loop and stray index"],
)
def test_reasons(gen, jets, decay, reason, matched):
    event = one_event(gen, jets)
    (top,) = hepreco.match_tops(event, hepreco.Selection()(event))[0].tolist()
    assert (top["decay"], top["reason"], top["jets"]) == (decay, reason, matched)


def test_four_tops():
    gen = [(pdg, mother + 5 * k if mother >= 0 else -1, phi) for k in range(4) for pdg, mother, phi in HADRONIC]
    event = one_event(gen, [0.0, 1.0, 2.0])
    assert hepreco.match_tops(event, hepreco.Selection()(event)).reconstructable.tolist() == [[True] * 4]


def test_an_analysts_reordered_and_recalibrated_jets_are_indexed_as_given(events):
    objects = hepreco.Selection()(events)
    own = objects.jets[:, ::-1] * 1.1  # loses `index`
    in_own, in_file = (hepreco.match_tops(events, o).jets[:, :, 0] for o in (hepreco.Objects(jets=own), objects))
    assert own.eta[in_own].tolist() == events.Jet.eta[in_file].tolist()


@given(st.integers(0, 4), st.integers(0, 4), st.integers(0, 1000))
def test_pairing_has_the_least_summed_distance(n_predicted, n_true, seed):
    rng = np.random.default_rng(seed)
    a, b = (
        Table(np.array([0, n]), {"rapidity": rng.normal(size=n), "phi": rng.uniform(-3, 3, n)})
        for n in (n_predicted, n_true)
    )

    def cost(pairs):
        return sum(
            delta_r(*({"eta": t["rapidity"][k], "phi": t["phi"][k]} for t, k in ((a, i), (b, j)))) for i, j in pairs
        )

    options = itertools.product(itertools.permutations(range(n_predicted)), itertools.permutations(range(n_true)))
    pairs = list(zip(*pair_tops(a, b), strict=True))
    assert len(pairs) == min(n_predicted, n_true)
    assert cost(pairs) == pytest.approx(min(cost(zip(*option, strict=False)) for option in options))


def test_other_names_and_units_give_the_same_objects(tmp_path, events):
    ours = branches()
    theirs = {
        name.replace("Jet_", "jet_").replace("MET_", "met_"): a for name, a in ours.items() if "GenJet" not in name
    }
    theirs["jet_e"] = np.hypot(
        ak.values_astype(theirs["jet_pt"], float) * np.cosh(theirs["jet_eta"]), theirs.pop("jet_mass")
    )
    theirs = {
        name: ak.values_astype(a, float) * 1000 if name.endswith(("_pt", "_mass", "_e")) else a
        for name, a in theirs.items()
    }
    layout = hepreco.Layout(
        tree="nominal", unit="MeV", branches={"Jet_*": "jet_*", "Jet_energy": "jet_e", "MET_*": "met_*"}
    )
    mapped = hepreco.read(write(tmp_path / "other.root", theirs, tree="nominal"), layout)
    found, expected = hepreco.Selection()(mapped), hepreco.Selection()(events)
    np.testing.assert_allclose(ak.flatten(found.jets.pt), ak.flatten(expected.jets.pt), rtol=1e-6)
    np.testing.assert_allclose(ak.flatten(found.jets.mass), ak.flatten(expected.jets.mass), atol=0.5)
    assert hepreco.match_tops(mapped, found).jets.tolist() == hepreco.match_tops(events, expected).jets.tolist()

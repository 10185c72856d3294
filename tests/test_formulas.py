"""Formulas give the value that their reader expects, or are refused whatever the events."""

import itertools
import math

import awkward as ak
import numpy as np
import pytest
from helpers import SAMPLE, run
from pydantic import TypeAdapter

import hepreco
from hepreco.io.event_file import EventFile
from hepreco.physics.formulas import Definitions, Function, Scope, branches_in, conjuncts, reads
from hepreco.physics.formulas.syntax import parse
from hepreco.physics.top_pair import top_pair


def scope_of(events, outputs=None, corrections=None, **definitions):
    return Scope(events, hepreco.Selection()(events), outputs or {}, corrections or {}, definitions=definitions)


def objects(*lists, **fields):
    """From each event's pT, and further fields in the same shape."""
    pt = ak.values_astype(ak.Array(lists), np.float32)
    return ak.zip({"pt": pt, "eta": pt * 0, "phi": pt * 0, "mass": pt * 0} | fields)


@pytest.fixture(scope="module")
def small():
    """Three events: with a muon, with an electron, and with nothing."""
    return ak.zip(
        {
            "Jet": objects(
                [30, 120, 20, 60], [40], [], phi=[[1.0, 2, 3, -1], [2], []], btagDeepFlavB=[[0.9, 0, 0.9, 0.7], [0], []]
            ),
            "Muon": objects([50], [], [], charge=[[1], [], []], tightId=[[True], [], []], jetIdx=[[3], [], []]),
            "Electron": objects([], [80], [], charge=[[], [-1], []]),
            "MET": ak.zip({"pt": [10.0, 20, 30], "phi": [0.0, np.pi, 0]}),
            "PV": ak.zip({"npvs": np.array([200, 100, 0], np.uint8), "z": np.float32([0.7, np.nan, 1])}),
            "event": np.array([2**63 + 1, 2**63 + 2, 3], np.uint64),
            "PSWeight": [[0.5, 2.0, 3.0, 4.0], [0.25, 2.0, 3.0, 4.0], [1.0, 1.0]],
        },
        depth_limit=1,
    )


NONE = math.nan


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("jets[0].pt", [120, 40, NONE]),
        ("Jet[0].pt + Jet_pt[0]", [60, 80, NONE]),
        ("jets[-1].pt", [30, 40, NONE]),
        ("jets.pt[-2]", [60, NONE, NONE]),
        ("count(jets.pt > 50)", [2, 0, 0]),
        ("count((jets.pt > 50) * (jets.pt < 100))", [1, 0, 0]),
        ("sum(jets.pt > 50) - count(Jet) + nJet", [2, 0, 0]),
        ("count(jets[2])", [1, 0, 0]),
        ("sum(bjets[jets.pt > 50].pt)", [60, 0, 0]),
        ("sum(jets[jets.pt > 50].pt * jets.phi[jets.pt > 50])", [180, 0, 0]),
        ("min(jets.pt)", [30, 40, NONE]),
        ("max(jets[0].pt, 50)", [120, 50, NONE]),
        ("sum(min(jets.pt, 50, met.pt * 4))", [110, 40, 0]),
        ("sum(jets.pt * muons[0].pt)", [10500, NONE, 0]),
        ("(leptons[0] + met).pt", [60, 60, NONE]),
        ("(2 * leptons[0] - MET).px", [90, 180, NONE]),
        ("(sum(leptons) + met).pt", [60, 60, 30]),
        ("sum(leptons).eta", [0, 0, NONE]),
        ("Jet[muons[0].jetIdx].pt", [60, NONE, NONE]),
        ("leptons[0].charge", [1, -1, NONE]),
        ("PV_npvs * PV_npvs - 300", [39700, 9700, -300]),
        ("-PV_npvs / 8", [-25, -12.5, 0]),
        ("event % 2", [1, 0, 1]),
        ("event == 9223372036854775810", [0, 1, 0]),
        ("PV_z >= 0.7", [1, NONE, 1]),
        ("PV_z != 1", [1, NONE, 0]),
        ("not muons[0].charge == 1", [0, NONE, NONE]),
        ("not (count(muons) > 0 and muons[0].pt > 20)", [0, 1, 1]),
        ("muons[0].pt > 20 or electrons[0].pt > 20", [1, 1, NONE]),
        ("not any(jets.pt > muons[0].pt)", [0, NONE, 1]),
        ("not count(leptons)", [0, 0, 1]),
        ("where(muons[0].pt > 20, 1, 2)", [1, NONE, NONE]),
        ("where(muons[0].pt > 0, muons[0].pt, -1)", [50, -1, -1]),
        ("where(count(muons) > 0, muons[0], electrons[0]).pt", [50, 80, NONE]),
        ("where(count(PSWeight) == 4, PSWeight[3], 1)", [4, 4, 1]),
        ("count(PSWeight) > 2 and PSWeight[2] > 1", [1, 1, 0]),
        ("9**9**9 > 1", [1, 1, 1]),
    ],
)
def test_values(small, formula, expected):
    np.testing.assert_allclose(scope_of(small).number(formula), expected, atol=1e-4)
    assert len(scope_of(small[:0]).number(formula)) == 0


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("(muons[0].pt / 100) * (electrons[0].pt / 100)", [0.5, 0.8, 1]),
        ("sqrt((0.25 + muons[0].eta) * (4 + electrons[0].eta))", [0.5, 2, 1]),
        ("(2 + muons[0].eta) / (4 + electrons[0].eta)", [2, 0.25, 1]),
        ("PSWeight[0] * (2 + muons[0].eta)", [1, 0.25, 1]),
        ("PSWeight[0] * (2 + jets.eta)", [4, 0.5, 1]),
        ("(3 + muons.eta) * (2 + jets.eta)", [24, 2, 1]),
        ("3 * prod(2 + jets.eta)", [24, 6, 3]),
        ("3 * prod(2 + muons[0].eta)", [6, 3, 3]),
        ("prod(3 * (2 + muons[0].eta))", [6, 1, 1]),
        ("0.01 * leptons[0].pt", [0.5, 0.8, 1]),
        ("leptons[0].pt / met.pt", [5, 4, 1]),
        ("where(muons[0].pt > 90, 0.9, 0.8)", [0.8, 1, 1]),
        ("where(muons[0].pt < 90, 2 + muons[0].eta, 0.8)", [2, 1, 1]),
        ("where(muons[0].pt > 0, 2, 3 + electrons[0].eta)", [2, 3, 1]),
        ("where(count(muons) > 0, 3 * (2 + muons[0].eta), 0.5)", [6, 0.5, 0.5]),
        ("where(count(jets) > 1, 2 + jets.eta, 0.5)", [8, 0.5, 0.5]),
        ("where(jets.pt > 50, 2, 1)", [4, 1, 1]),
        ("PV_z", [0.7, NONE, 1]),
    ],
)
def test_weights(small, formula, expected):
    np.testing.assert_allclose(scope_of(small).factor(formula, np.ones(3, bool)), expected, rtol=1e-6)
    assert len(scope_of(small[:0]).factor(formula)) == 0


@pytest.mark.parametrize("n_events", [0, 1, 3])
@pytest.mark.parametrize(
    ("use", "formula", "message"),
    [
        ("per_event", "sum(Jet_btagDeepFlavB[jets.pt > 30] > 0.5) >= 2", "Jet and jets are different lists"),
        ("per_event", "any(muons.pt > leptons.pt)", "different lists"),
        ("per_event", "any(jets[bjets.pt > 30].pt > 0)", "different lists"),
        ("per_event", "min(delta_r(jets, bjets)) > 1", r"as in bjets\[0\]"),
        ("per_event", "met.pt", "compare it"),
        ("per_event", "count(jets) == 2 or 3", "3 is a number"),
        ("per_event", "leptons[0].charge * leptons[1].charge", "not a condition"),
        ("per_event", "jets.pt > 30", r"any\(\)"),
        ("per_event", "jets[0]", "name a field"),
        ("per_event", "count(jet) > 1", "did you mean 'jets'"),
        ("per_event", "jets[0].ptt > 1", "did you mean 'pt'"),
        ("per_event", "open('x')", "no function 'open'"),
        ("per_event", "met.layout", "no field 'layout'"),
        ("per_event", "met.pt == 'high'", "text cannot be compared"),
        ("entries", "leptons.tightId", "only muons have it"),
        ("entries", "met.eta", "only across the beam"),
        ("entries", "(leptons[0] + met).mass", "transverse mass"),
        ("entries", "delta_r(jets, MET)", "MET has no eta"),
        ("entries", "jets[muons.jetIdx].pt", "stored collection that it points into"),
        ("entries", "Muon[Muon_charge].pt", r"between \[ and \]"),
        ("entries", "jets[True].pt", r"between \[ and \]"),
        ("entries", "jets[0.5].pt", r"between \[ and \]"),
        ("entries", "sum(met.pt)", "one value an event"),
        ("entries", "count(jets.pt - 50)", r"use sum\(\)"),
        ("entries", "count(where(jets.pt > 50, 1, 0))", "objects or a condition"),
        ("entries", "count(muons.charge)", r"count\(muons.charge != 0\)"),
        ("entries", "(jets[0] * jets[1]).pt", "name a field"),
        ("entries", "clip(met.pt, 9, 1)", "low is above high"),
        ("entries", "sqrt(1, 2)", r"sqrt takes \(x\)"),
        ("number", "jets.pt", "one an event is needed"),
        ("factor", "PSWeight", r"pick one, as in PSWeight\[0\]"),
        ("factor", "PSWeight / PSWeight[0]", "vector of numbers"),
        ("factor", "2 * (1 + jets.eta)", r"2 \* prod\(x\) or prod\(2 \* x\)"),
        ("factor", "1.02 * (1 + muons[0].eta)", "unclear whether 1.02"),
        ("factor", "muons[0].pt / 100 * electrons[0].pt / 100", "unclear"),
        ("factor", "(1 + muons[0].eta) + (1 + electrons[0].eta) - 1", "would lose all of"),
        ("factor", "clip((1 + muons[0].eta) * PV_z, 0, 2)", r"without muons\[0\]"),
    ],
)
def test_refusals_do_not_depend_on_the_events(small, n_events, use, formula, message):
    with pytest.raises(hepreco.HeprecoError, match=message) as raised:
        getattr(scope_of(small[:n_events]), use)(formula)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("PSWeight[4]", "PSWeight has 4 entries, counted from 0, and so no entry 4"),
        ("PSWeight[2]", "PSWeight has 2 entries"),
        ("1 / count(electrons)", "is inf for an event that counts"),
        ("sqrt(50 - jets.pt)", "is nan"),
        ("where(log(-met.pt) > 0, 2, 1)", "is nan"),
        ("where(met.pt > 0, 2 * (1 + muons[0].eta), 1)", "unclear"),
    ],
)
def test_a_weight_that_cannot_be_computed_is_refused(small, formula, message):
    with pytest.raises(hepreco.HeprecoError, match=message):
        scope_of(small).factor(formula, np.ones(3, bool))


def test_vectors_of_unusual_lengths(small):
    for name, length, formula, message in (
        ("PSWeight", 0, "max(PSWeight)", "has 0 entries"),
        ("PSWeight", 1, "PSWeight[0]", "a placeholder"),
        ("LHEScaleWeight", 8, "LHEScaleWeight[5]", "without the nominal one"),
    ):
        scope = scope_of(ak.with_field(small, [[1.0 + i for i in range(length)]] * 3, name))
        with pytest.raises(hepreco.HeprecoError, match=message):
            scope.factor(formula)
    assert scope.factor("where(count(LHEScaleWeight) == 9, LHEScaleWeight[8], LHEScaleWeight[7])").tolist() == [8] * 3


@pytest.mark.parametrize(
    "formula",
    [
        *("__import__('os')", "met.__class__", "met.pt.tolist()", "[x for x in jets]", "lambda: 1", "'a' * 9"),
        *("a & b", "a ^ 2", "a && b", "jets[1:]", "jets[:, 0]", "1 +", "a > 1  # first\n and b > 1"),
    ],
)
def test_python_is_not_a_formula(formula):
    with pytest.raises(ValueError, match=r"formula|in '"):
        parse(formula)


def test_yields_of_the_packaged_sample(events):
    selected = hepreco.Selection()(events)
    scope = Scope(events, selected, {}, {})
    passed = np.asarray(selected.passed)
    leptons = ak.concatenate([part[["pt", "charge"]] for part in (selected.electrons, selected.muons)], axis=1)
    charges = ak.pad_none(leptons.charge[ak.argsort(-leptons.pt)], 2)
    opposite = ak.sum((charges[:, 0] != charges[:, 1])[passed])
    for formula, expected in {
        "count(jets.pt > 100) >= 2": ak.sum((ak.sum(selected.jets.pt > 100, axis=1) >= 2)[passed]),
        "not leptons[0].charge == leptons[1].charge": opposite,
        "leptons[0].charge != leptons[1].charge": opposite,
    }.items():
        assert 0 < scope.per_event(formula)[passed].sum() == expected, formula


def test_a_faulty_formula_stops_the_run(tmp_path):
    with pytest.raises(hepreco.HeprecoError, match=r"cannot compute 'count\(jet\) > 1'.*did you mean 'jets'"):
        run(tmp_path, datasets={"tt": {"files": str(SAMPLE)}}, regions={"r": "count(jet) > 1"})


def test_only_the_listed_branches_are_needed(data):
    formulas = [
        *("count(FatJet)", "count(Tau) + count(OtherPV)", "delta_r(FatJet[0], bjets[0])", "(jets[0] + met).pt"),
        *("(FatJet[0] + Tau[0]).mass", "sum(Tau).rapidity", "Tau[Tau.pt > 30].energy", "delta_phi(PFMET, jets)"),
        *("GenJet[jets.genJetIdx].pt", "where(nTau > 0, Tau[0], FatJet[0]).eta", "LHEScaleWeight[8]", "HLT_IsoMu24"),
    ]
    with EventFile.open(data / "cms/nano_tt_v15.root") as file:
        selection = hepreco.Selection(met="PuppiMET").branches()
        wanted = ("FatJet", "Tau", "OtherPV", "PFMET", "GenJet", "Jet", "LHEScale", "HLT_IsoMu24")
        whole = file.events({name for name in file.branches if name.startswith(wanted)} | selection | {"nOtherPV"})
        for formula in formulas:
            events = file.events(selection | branches_in([formula], ["PuppiMET"]))
            found, expected = (scope_of(chunk).entries(formula) for chunk in (events, whole))
            assert len(found[0]), formula
            np.testing.assert_array_equal(found, expected, formula)
    assert scope_of(whole).number("count(FatJet)").tolist() == ak.num(whole.FatJet).tolist()
    fat, jet = ak.firsts(whole.FatJet), ak.firsts(hepreco.Selection()(whole).jets)
    expected = ak.fill_none(fat.delta_r(jet), np.nan)
    np.testing.assert_allclose(scope_of(whole).number("delta_r(FatJet[0], jets[0])"), expected, atol=1e-5)


def test_what_a_formula_reads():
    found = reads("sf(fat.pt) * delta_phi(met, bjets[0]) > PV_z", {"fat": "FatJet[FatJet.tau1 > 0]"})
    assert found.names == {"FatJet", "met", "bjets", "PV_z"}
    assert found.functions == {"sf", "delta_phi"}
    assert found.branches(["PuppiMET"]) == {"FatJet", "FatJet_pt", "FatJet_tau1", "PuppiMET_phi", "Jet_phi", "PV_z"}
    assert found.uses_btags
    assert reads("top_pair(truth).mass").names == {"truth"}
    assert "Muon_charge" in reads("top_pair(cpt).c_hel").branches()
    assert reads("sum(jets.btag)").uses_btags
    assert not reads("count(jets) > 1").uses_btags
    assert conjuncts("a>1 and (b or c)\n and (d and not e)") == ["a>1", "b or c", "d", "not e"]


def test_pairs_for_two_dimensions(small):
    scope = scope_of(small)
    assert np.array_equal(scope.pairs("jets.pt", "muons[0].pt"), [[120, 60, 30], [50] * 3, [0] * 3])
    assert np.array_equal(scope.pairs("bjets.pt", Function(lambda e: e.bjets.phi)), [[60, 30], [-1, 1], [0, 0]])
    with pytest.raises(hepreco.HeprecoError, match="different lists"):
        scope_of(small[:1]).pairs("muons.pt", "leptons.pt")


def test_definitions(small):
    scope = scope_of(small, hard="jets[jets.pt > least]", least="met.pt * 5", sf="2 + muons[0].eta", a="b", b="a + 1")
    assert scope.number("sum(hard.pt * hard.phi)").tolist() == [180, 0, 0]
    assert scope.factor("sf * (3 + electrons[0].eta)").tolist() == [2, 3, 1]
    with pytest.raises(hepreco.HeprecoError, match="'a' uses itself: a > b > a"):
        scope.number("a")
    doubling = {f"x{i + 1}": f"x{i} + x{i}" for i in range(40)}
    with pytest.raises(hepreco.HeprecoError, match="too long"):
        scope_of(small, x0="1", **doubling).number("x40")


@pytest.mark.parametrize("name", ["jets", "met", "sum", "truth", "FatJet", "MET_pt", "genWeight", "not", "2b", "a-b"])
def test_a_name_cannot_hide_another(name):
    with pytest.raises(ValueError, match=name):
        TypeAdapter(Definitions).validate_python({name: "1"})


def test_a_tops_own_jets_and_lepton(events, cpt):
    events = events[:200]
    tops, truth = cpt(events), hepreco.match_tops(events, hepreco.Selection()(events))
    scope = scope_of(events, {"cpt": tops, "truth": truth})
    expected = {formula: [] for formula in ("cpt.jets[0].pt", "sum(cpt.jets.pt)", "cpt.lepton.pt", "cpt[1].jets.eta")}
    stored = events[["Jet", "Electron", "Muon"], ["pt", "eta"]].tolist()
    for event, found in zip(stored, tops[["jets", "electron", "muon"]].tolist(), strict=True):
        for place, top in enumerate(found):
            jets = [event["Jet"][index] for index in top["jets"] if index is not None]
            expected["cpt.jets[0].pt"] += [jets[0]["pt"]] if top["jets"][0] is not None else []
            expected["sum(cpt.jets.pt)"].append(sum(jet["pt"] for jet in jets))
            expected["cpt[1].jets.eta"] += [jet["eta"] for jet in jets if place == 1]
            for name in ("Electron", "Muon"):
                expected["cpt.lepton.pt"] += [] if (i := top[name.lower()]) is None else [event[name][i]["pt"]]
    for formula, values in expected.items():
        assert len(values) > 20
        assert scope.entries(formula)[0].tolist() == pytest.approx(values), formula
    assert np.median(scope.entries("sum(truth[truth.reconstructable].jets).mass")[0]) == pytest.approx(170, abs=12)
    for name, found in (("cpt", tops), ("truth", truth)):
        for field in ("mass", "c_hel", "delta_abs_y"):
            expected = ak.drop_none(top_pair(events, found)[field]).tolist()
            assert scope.entries(f"top_pair({name}).{field}")[0].tolist() == expected != []
    assert np.nanmean(scope.entries("truth.jets[0].btag")[0]) > 0.6
    assert scope.number("count(truth.decay == 'hadronic')").tolist() == ak.sum(truth.hadronic, axis=1).tolist()
    assert scope.number("count(truth.neutrino)").tolist() == ak.sum(~truth.hadronic, axis=1).tolist()
    for formula, message in {
        "truth.decay == 'hadron'": "did you mean 'hadronic'",
        "cpt.pt - truth.pt": "lists",
    }.items():
        with pytest.raises(hepreco.HeprecoError, match=message):
            scope.entries(formula)


def test_a_taggers_scores_run_over_the_stored_jets(small):
    scores = ak.mask(ak.zip({"db": small.Jet.pt / 10}), small.Jet.pt > 25)
    scope = scope_of(small, {"gn2": scores})
    assert scope.entries("gn2.db")[0].tolist() == [3, 12, 6, 4]
    assert scope.number("count(gn2) + sum(Jet_pt[gn2.db < 5])").tolist() == [33, 41, 0]
    with pytest.raises(hepreco.HeprecoError, match="different lists"):
        scope.number("count(jets[gn2.db > 2])")


@pytest.mark.parametrize("size", [2, 3, 4])
def test_combinations_equal_a_plain_loop(size):
    events = hepreco.read(SAMPLE, stop=150)
    scope = scope_of(events, sets=f"combinations(jets[met.pt > 20], {size})", tagged="sets[any(sets.members.btag)]")
    expected = []
    for event, jets in enumerate(hepreco.Selection()(events).jets[["pt", "eta", "phi", "mass", "btag"]].tolist()):
        for chosen in itertools.combinations(sorted(jets, key=lambda jet: -jet["pt"]), size):
            if events.MET.pt[event] > 20 and any(jet["btag"] for jet in chosen):
                total = sum(jet["pt"] * np.exp(1j * jet["phi"]) for jet in chosen)
                expected.append((event, chosen[0]["pt"], chosen[-1]["eta"], abs(total)))
    formulas = "tagged.members[0].pt", "tagged.members[-1].eta", "tagged.pt"
    found = zip(scope.entries("tagged.pt")[1], *(scope.entries(formula)[0] for formula in formulas), strict=True)
    assert len(expected) > 100
    np.testing.assert_allclose(sorted(found), sorted(expected), rtol=1e-6)
    np.testing.assert_allclose(*(scope.entries(f)[0] for f in ("tagged.mass", "sum(tagged.members).mass")))


def test_combinations_of_too_few_and_of_too_many(small):
    scope = scope_of(small)
    assert scope.number("count(combinations(jets, 2))").tolist() == [3, 0, 0]
    assert scope.number("count(combinations(muons, 4))").tolist() == [0, 0, 0]
    np.testing.assert_array_equal(scope.number("combinations(jets, 2)[0].members[1].pt"), [60, NONE, NONE])
    for refused in ("combinations(jets, 5)", "combinations(jets, count(jets))", "combinations(met, 2)"):
        with pytest.raises(hepreco.HeprecoError, match="combinations takes"):
            scope.entries(f"{refused}.pt")
    crowded = ak.with_field(small, objects([30] * 1000, [], []), "GenJet")
    with pytest.raises(hepreco.HeprecoError, match="lists of up to 1000"):
        scope_of(crowded).entries("combinations(GenJet, 4).pt")


def test_combinations_read_their_members_branches():
    read = branches_in(["any(combinations(FatJet, 2)[0].members.tau1 > 0.5)"], ())
    assert {"FatJet_tau1", "FatJet_eta", "FatJet_mass"} <= read


def test_a_remembered_part_is_checked_again(small):
    scope = scope_of(small)
    assert scope.factor("where(count(PSWeight) > 2, PSWeight[3], 1)").tolist() == [4, 4, 1]
    with pytest.raises(hepreco.HeprecoError, match="no entry 3"):
        scope.factor("PSWeight[3]")
    spoilt = scope_of(ak.with_field(small, objects([np.nan], [1], [2]), "GenJet"))
    for weight in ("sum(GenJet.pt)", "1 + sum(GenJet.pt)"):  # a stored NaN is no fault of the formula
        assert np.isnan(spoilt.factor(weight, np.ones(3, bool))[0])

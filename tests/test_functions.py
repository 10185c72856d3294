"""Python functions in place of formulas."""

import pickle

import awkward as ak
import numpy as np
import pytest
from distributed import Client, LocalCluster
from helpers import SAMPLE, assert_same_results, yield_of
from test_corrections import btag_file

import hepreco
from hepreco.physics.formulas import Correction, FormulaOrFunction, Function, Scope, object_cut
from hepreco.settings import Settings


class Cut(Settings):
    cut: FormulaOrFunction


@pytest.fixture(scope="module", params=["hepreco.read", "NanoEvents"])
def chunk(request, events):
    return hepreco.read(SAMPLE, stop=300) if request.param == "hepreco.read" else events[:300]


@pytest.fixture(scope="module")
def scope(chunk, cpt, tmp_path_factory):
    smeared = hepreco.JetVariation(resolution=0.3)(chunk)  # no longer in order of pT
    definitions = {"hard": "jets[jets.pt > 60]", "ht": "sum(jets.pt)", "own": "cpt.jets", "best": Function(best_trijet)}
    corrections = {"light": Correction.load(btag_file(tmp_path_factory.mktemp("functions") / "btag.json"), "light")}
    return Scope(smeared, hepreco.Selection()(smeared), {"cpt": cpt(smeared)}, corrections, definitions=definitions)


def best_trijet(e):
    triplets = ak.combinations(e.jets, 3)
    trijets = triplets["0"] + triplets["1"] + triplets["2"]
    return ak.firsts(trijets[ak.argmax(trijets.pt, axis=1, keepdims=True)])


def second(objects):
    return ak.firsts(objects[:, 1:])


@pytest.mark.parametrize(
    ("formula", "function"),
    [
        ("jets[0].pt", lambda e: ak.firsts(e.jets).pt),
        ("bjets.btagDeepFlavB", lambda e: e.bjets.btagDeepFlavB),
        ("Jet[1].pt", lambda e: second(e.events.Jet).pt),
        ("leptons.charge * leptons.pt", lambda e: e.leptons.charge * e.leptons.pt),
        ("leptons[0].charge + leptons[1].charge", lambda e: (ak.firsts(e.leptons) + second(e.leptons)).charge),
        ("delta_r(jets, leptons[0])", lambda e: e.jets.delta_r(ak.firsts(e.leptons))),
        ("delta_r(jets[0], leptons[0])", lambda e: ak.firsts(e.jets.delta_r(e.jets.nearest(e.leptons[:, :1])))),
        ("(jets[0] + leptons[0]).mass", lambda e: (ak.firsts(e.jets) + ak.firsts(e.leptons)).mass),
        (
            "(muons[0] + bjets[0] + cpt[0]).pt",
            lambda e: (ak.firsts(e.muons) + ak.firsts(e.bjets) + ak.firsts(e.cpt)).pt,
        ),
        ("(leptons[0] + met).pt", lambda e: (ak.firsts(e.leptons) + e.met).pt),
        ("delta_phi(met, jets)", lambda e: e.met.delta_phi(e.jets)),
        ("met.px + sum(photons.energy)", lambda e: e.met.px + ak.sum(e.photons.energy, axis=1)),
        ("sum(cpt).mass", lambda e: e.cpt.sum().mass),
        ("sum(cpt.jets.pt)", lambda e: ak.sum(e.own.pt, axis=2)),
        ("hard.pt / ht", lambda e: e.hard.pt / e.ht),
        ("best.mass + (best + met).px", lambda e: e.best.mass + e.best.px + e.met.px),
        ("light('up', 0, abs(jets[3].eta), 30)", lambda e: e.light("up", 0, abs(ak.firsts(e.jets[:, 3:]).eta), 30)),
        ("count(jets) > 3", lambda e: ak.to_numpy(ak.num(e.jets)) > 3),
    ],
)
def test_a_function_gives_what_its_formula_does(scope, formula, function):
    found, expected = scope.entries(Function(function)), scope.entries(formula)
    assert found[1].tolist() == expected[1].tolist() != []
    np.testing.assert_allclose(found[0], expected[0], rtol=1e-4, atol=1e-3)


def test_nanoaods_own_properties(data):
    stored = hepreco.read(data / "cms/nano_dimuon.root", stop=20)
    scope = Scope(stored, hepreco.Selection()(stored), {}, {})
    assert scope.entries(Function(lambda e: e.jets.isTight))[0].tolist() == [1] * int(scope.number("count(jets)").sum())
    tight = object_cut(
        Function(lambda e: e.electrons.cutBased == e.electrons.TIGHT), "electrons", stored.Electron, stored
    )
    assert tight.tolist() == ak.flatten(stored.Electron.cutBased == 4).tolist()


def test_cuts_and_weights(scope):
    assert np.array_equal(scope.per_event(Function(lambda e: second(e.jets).pt < 50)), scope.per_event("jets[1].pt<50"))
    for formula, function in {
        "jets.pt / 50": lambda e: e.jets.pt / 50,
        "jets[1].pt": lambda e: second(e.jets).pt,
    }.items():
        np.testing.assert_allclose(scope.factor(Function(function)), scope.factor(formula), rtol=1e-5)


def test_a_function_cannot_change_what_others_see(scope):
    def assigns(e):
        e.jets["pt"] = 0 * e.jets.pt
        e.events["MET", "pt"] = 0
        return ak.sum(e.jets.pt, axis=1)

    assert not scope.number(Function(assigns)).any()
    assert scope.number(Function(lambda e: ak.sum(e.jets.pt, axis=1) * e.events.MET.pt)).any()


def leading(e):
    return e.jets[:, 9].pt


@pytest.mark.parametrize(
    ("use", "function", "message"),
    [
        ("entries", leading, r"the function leading raised IndexError at test_functions.py:\d+"),
        ("entries", lambda e: e.jet.pt, r"the lambda at test_functions.py:\d+ raised .*did you mean 'jets'"),
        ("entries", lambda e: e.PV_npvs, "a stored branch is e.events.PV.npvs"),
        ("entries", lambda e: ak.flatten(e.jets.pt), r"returned \d+ entries for 300 events"),
        ("entries", lambda e: ak.sum(e.jets.pt), "needs axis=1"),
        ("entries", lambda e: None, "returned NoneType"),
        ("entries", lambda e: e.jets, "not numbers"),
        ("entries", lambda e: e.jets.metric_table(e.jets), "one list an event"),
        ("per_event", lambda e: ak.num(e.jets), "int64, not True or False"),
        ("per_event", lambda e: e.jets.pt > 30, "one value an object"),
        ("factor", lambda e: 1 / ak.num(e.muons), "is inf for an event that counts"),
    ],
)
def test_a_faulty_function_is_named(scope, use, function, message):
    with pytest.raises(hepreco.HeprecoError, match=message) as raised:
        getattr(scope, use)(Function(function))
    assert str(Function(function)) in str(raised.value)


def test_object_cuts(chunk):
    expected = ak.flatten((chunk.Muon.charge > 0) & (chunk.Muon.pt > chunk.MET.pt)).tolist()
    for cut in (
        "muons.charge > 0 and Muon_pt > MET_pt",
        Function(lambda e: (e.muons.charge > 0) & (e.muons.pt > e.events.MET.pt)),
    ):
        assert object_cut(cut, "muons", chunk.Muon, chunk).tolist() == expected
    for cut, message in {
        "Jet_pt > 30": "one flag for each of the stored muons",
        "muons[muons.pt > 0].pt > 30": "one flag for each",
        Function(lambda e: e.muons.delta_r(e.muons.nearest(e.events.Electron)) > 0.4): "None for some muons",
        "delta_r(muons, jets[0]) > 1": "not selected yet",
    }.items():
        with pytest.raises(hepreco.HeprecoError, match=message):
            object_cut(cut, "muons", chunk.Muon, chunk)


def test_settings_take_text_or_a_function(scope):
    least = 4
    settings = Cut(cut=lambda e: ak.num(e.jets) >= least)
    assert Cut(**settings.model_dump()) == settings
    assert settings.model_dump(mode="json")["cut"].startswith("the lambda at test_functions.py")
    assert np.array_equal(
        scope.per_event(pickle.loads(pickle.dumps(settings)).cut), scope.per_event("count(jets) >= 4")
    )
    assert Cut(cut=1.05).cut == "1.05"
    for given, message in (("lambda e: 1", "not allowed"), (lambda: 1, "one argument"), ({"call": "f"}, "must be a")):
        with pytest.raises(ValueError, match=message):
            Cut(cut=given)


def analysis_with_functions(folder, **changes):
    least = 3

    def leading_flavour(e):
        return ak.firsts(e.jets.hadronFlavour)  # a branch that nothing else asks for

    settings = {
        "datasets": {"tt": {"files": str(SAMPLE)}},
        "models": "none",
        "selection": {"muons": {"cut": lambda e: e.muons.charge > 0}},
        "definitions": {"best": best_trijet},
        "regions": {"many": lambda e: ak.num(e.jets) >= least},
        "observables": {
            "flavour": {"value": leading_flavour, "bins": 6, "range": [0, 6]},
            "mass": {"value": "best.mass", "bins": 9, "range": [50, 500]},
        },
        "corrections": {"light": {"file": str(btag_file(folder / "btag.json")), "name": "light"}},
        "weights": {
            "a": {"nominal": lambda e: 1 + e.met.pt / 100, "up": "light('up', 0, abs(jets.eta) / 2, min(jets.pt, 99))"}
        },
        "jet_variations": {"jes": {"scale": 0.05}},
    }
    return hepreco.Analysis(**settings | changes)


def test_functions_on_one_process_on_two_and_on_dask(tmp_path):
    analysis, options = analysis_with_functions(tmp_path), {"plots": False, "chunk_size": 1500}
    alone = hepreco.run(analysis, tmp_path / "one", workers=1, plots=False)
    assert alone.datasets["tt"].histograms["flavour"]["many", "nominal", 5].value > 100
    assert (
        yield_of(alone, "tt", "many", "jes_up")
        > yield_of(alone, "tt", "many")
        > yield_of(alone, "tt", "many", "jes_down")
    )
    assert_same_results(hepreco.run(analysis, tmp_path / "two", workers=2, **options), alone)
    local = {"n_workers": 1, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**local) as cluster, Client(cluster) as client:
        assert_same_results(hepreco.run(analysis, tmp_path / "dask", scheduler=client, **options), alone)


@pytest.mark.parametrize(
    "changes",
    [
        {"regions": {"a": leading}},
        {"observables": {"a": {"value": leading, "bins": [0, 1]}}},
        {"weights": {"a": {"up": leading}}},
        {"selection": {"jets": {"cut": leading}}},
        {"definitions": {"best": leading}},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_a_faulty_function_stops_the_dry_run(tmp_path, changes):
    with pytest.raises(hepreco.HeprecoError, match=r"dataset 'tt'.*the function leading raised IndexError"):
        hepreco.run(analysis_with_functions(tmp_path, **changes), tmp_path / "out", workers=1, chunk_size=1000)
    assert not list(tmp_path.glob("out/.checkpoint/*"))

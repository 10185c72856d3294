"""Layouts: other names, formulas and units, and their mistakes."""

import awkward as ak
import numpy as np
import pytest
from helpers import branches, without_truth

import hepreco
from hepreco import HeprecoError, Layout
from hepreco.io.event_file import EventFile
from hepreco.io.typos import check_matched_somewhere

NAMES = {"Jet_*": "jet_*", "Muon_*": "mu_*", "MET_*": "met_*", "GenPart_*": "truth_*", "genWeight": "weight_mc"}
PREFIXES = {ours.rstrip("*"): theirs.rstrip("*") for ours, theirs in NAMES.items()}


@pytest.fixture(scope="module")
def ours():
    return {name: a for name, a in branches(stop=100).items() if name.startswith(tuple(PREFIXES))}


def renamed(columns):
    return {
        new + name[len(old) :]: a
        for name, a in columns.items()
        for old, new in PREFIXES.items()
        if name.startswith(old)
    }


def in_mev(columns, start=""):
    return {n: a * 1000 if n.startswith(start) and n.endswith(("_pt", "_mass")) else a for n, a in columns.items()}


@pytest.fixture
def saved(tmp_path):
    def save(columns):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.parquet"
        ak.to_parquet(ak.zip(columns, depth_limit=1), path, extensionarray=False)
        return path

    return save


def assert_close(found, expected, **tolerance):
    assert ak.almost_equal(found, expected, dtype_exact=False, check_parameters=False, **{"rtol": 1e-5} | tolerance)


def test_one_layout_serves_simulation_and_data(saved, ours):
    layout = Layout(branches=NAMES | {"Jet_hadronFlavour": "jet_hadronFlavour"}, scale={"genWeight": 2})
    with EventFile.open(saved(renamed(ours)), layout) as file:
        assert (file.simulated, file.unmatched) == (True, {})
        assert_close(file.events(["genWeight"]).genWeight, 2 * ours["genWeight"])
    data = {name: a for name, a in without_truth(ours).items() if "Flavour" not in name}
    with EventFile.open(saved(renamed(data)), layout) as file:
        assert not file.simulated
        assert set(file.unmatched) == {"GenPart_*", "genWeight", "Jet_hadronFlavour"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"genWeight": "mcEventWeight"}, "mcEventWeight, given for genWeight"),
        ({"genWeight": "weight_cm", "GenPart_*": "mc_*"}, "did you mean 'weight_mc'"),
        ({"genWeight": "weight_mc * weight_pileup"}, "weight_pileup, given for genWeight"),
        ({"GenPart_*": "truht_*"}, r"did you mean 'truth_\*'"),
        ({"GenPart_*": "mc_*"}, r"mc_\*, given for GenPart_\*"),
        ({"GenPart_pdgId": "truth_code"}, "truth_code, given for GenPart_pdgId"),
        ({"Jet_btag": "jet_tagged"}, "jet_tagged, given for Jet_btag"),
        ({"genWeight": None, "GenPart_*": None, "genweight": "weight_mc"}, "did you mean 'genWeight'"),
        ({"genWeight": None, "gen_weight": "weight_mc"}, "did you mean 'genWeight'"),
        ({"Muon_*": None, "Muons_*": "mu_*"}, r"did you mean 'Muon_\*'"),
        ({"GenPart_*": None, "Genpart_*": "truth_*"}, r"did you mean 'GenPart_\*'"),
        ({"Jet_jetID": "jet_hadronFlavour"}, "did you mean 'Jet_jetId'"),
        ({"Jet_e*": "mu_e*"}, "jet_eta and mu_eta both become Jet_eta"),
        ({"x": "jet_pt +"}, "neither a branch of the file nor a formula"),
        ({"x": "open(jet_pt)"}, "there is no function open"),
        ({"x": "3"}, "needs a branch"),
    ],
)
def test_mistyped_entries_are_refused(saved, ours, change, message):
    layout = Layout(branches={key: source for key, source in (NAMES | change).items() if source})
    with pytest.raises(HeprecoError, match=message):
        hepreco.read(saved(renamed(ours)), layout)


@pytest.mark.parametrize("key", ["Jet_Pt", "jet_ptt", "genweight"])
def test_a_mistyped_scale_is_refused(saved, ours, key):
    with pytest.raises(HeprecoError, match=f"layout.scale: there is no branch {key}"):
        hepreco.read(saved(renamed(ours)), Layout(branches=NAMES, scale={key: 2}))


def test_an_entry_must_fit_one_of_the_files():
    check_matched_somewhere({"tt.root": {}, "w.root": {"GenPart_*": "mc_*"}})
    with pytest.raises(HeprecoError, match=r"tt\.root: the branch mc_\*.*all other files"):
        check_matched_somewhere(dict.fromkeys(["tt.root", "w.root"], {"GenPart_*": "mc_*"}))  # noqa: RUF024


@pytest.mark.parametrize(
    ("stored_in_mev", "settings", "message"),
    [
        ("", {}, "Jet_pt.*layout.unit: MeV"),
        ("MET", {}, "MET_pt.*layout.unit: MeV"),
        ("Muon", {}, "Muon_pt.*layout.unit: MeV"),
        ("nothing", {"unit": "MeV"}, "Jet_pt.*layout.unit: GeV"),
        (("Jet", "Muon", "MET"), {"unit": "MeV"}, "GenPart_pt.*layout.unit: GeV"),
        ("", {"unit": "MeV", "scale": {"Jet_pt": 0.001}}, "Jet_pt.*layout.scale"),
    ],
)
def test_a_wrong_unit_is_refused(saved, ours, stored_in_mev, settings, message):
    with pytest.raises(HeprecoError, match=message):
        hepreco.read(saved(in_mev(ours, stored_in_mev)), Layout(**settings))


def test_mev_covers_every_energy_or_asks(saved, ours):
    met = ours["MET_pt"]
    energies = ["MET_sumet", "HT", "mtw", "top_m", "top_E", "lep_ptcone20", "W_px", "lep_pt_NOSYS"]
    numbers = {"weight_met": met * 1000, "Jet_score": ours["Jet_eta"], "trig_met": met > 50, "passed_e": met > 50}
    path = saved(in_mev(ours) | dict.fromkeys([*energies, "mbb"], met * 1000) | numbers)
    events = hepreco.read(path, Layout(unit="MeV"))
    for name, expected in (dict.fromkeys(energies, met) | numbers).items():
        assert_close(events[tuple(name.split("_", 1))], expected)
    with pytest.raises(HeprecoError, match=r"unclear whether the branch mbb.*layout\.scale"):
        ak.sum(events.mbb)
    scaled = hepreco.read(path, Layout(unit="MeV", scale={"mbb": 0.001, "HT": 0.001}))
    assert_close(scaled.mbb, met)
    assert_close(scaled.HT, met)


def test_cartesian_momenta(saved, ours):
    jets = ak.values_astype(hepreco.read(saved(ours)).Jet, float)
    stored = {f"j{name}": getattr(jets, name) * 1000 for name in ("px", "py", "pz", "energy")}
    stored |= {
        f"miss_{name}": 1000 * ours["MET_pt"] * f(ours["MET_phi"]) for name, f in (("px", np.cos), ("py", np.sin))
    }
    events = hepreco.read(saved(stored), Layout(unit="MeV", branches={"Jet_*": "j*", "MET_*": "miss_*"}))
    assert set(events.Jet.fields) == {"pt", "eta", "phi", "mass"}
    for name in ("Jet_pt", "Jet_eta", "Jet_phi", "Jet_mass", "MET_pt", "MET_phi"):
        assert_close(events[tuple(name.split("_"))], ours[name], atol=1e-3)


def test_leptons_are_split_by_type(saved):
    stored = {"lep_pt": [[50.0, 40, 30], [], [20]], "lep_type": [[13, 11, -13], [], [11]], "lep_n": [3, 0, 1]}
    layout = Layout(
        branches={"Electron_*": "lep_*", "Muon_*": "lep_*"},
        keep={"Electron": "abs(lep_type) == 11", "Muon": "abs(lep_type) == 13"},
    )
    events = hepreco.read(saved(stored), layout)
    assert (events.Electron.pt.tolist(), events.Muon.pt.tolist()) == ([[40], [], [20]], [[50, 30], [], []])
    assert "Muon_n" not in events.fields  # it would count the electrons too


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("u - 3", [-2, -1]),
        ("flag + flag", [2, 0]),
        ("w[1] * u", [2.0, 8.0]),
        ("1 < w <= 3 and flag", [[False, True], [False, False]]),
        ("not flag or u > 5", [False, True]),
        ("where(flag, w, -w)", [[1.0, 2.0], [-3.0, -4.0]]),
        ("bit(u, 1)", [False, True]),
        ("max(branch('odd name'), 6) ** -1", [1 / 6, 1 / 7]),
    ],
)
def test_formulas(saved, formula, expected):
    path = saved({"u": np.uint8([1, 2]), "flag": [True, False], "w": [[1.0, 2], [3, 4]], "odd name": [5, 7]})
    assert hepreco.read(path, Layout(branches={"x": formula})).x.tolist() == expected


def test_one_value_an_event_may_be_a_list_of_one(saved):
    path = saved({"met": [[30.0], [40]], "weights": [[1.0, 2], [3, 4]]})
    events = hepreco.read(path, Layout(branches={"MET_pt": "met", "genWeight": "weights", "x": "weights[2]"}))
    assert events.MET.pt.tolist() == [30, 40]
    for name, message in (("genWeight", r"genWeight: BRANCH\[0\]"), ("x", r"no item \[2\]")):
        with pytest.raises(HeprecoError, match=message):
            events[name].tolist()

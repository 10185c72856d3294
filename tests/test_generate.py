import json
import os

import awkward as ak
import numpy as np
import pytest
import uproot
from helpers import ROOT, branches, command, nanoevents

import hepreco
from hepreco.generate import detector, pythia, sample, tracker
from hepreco.generate.block import Generation
from hepreco.generate.particle_level import particle_level
from hepreco.generate.sample import generate
from hepreco.generate.tracker_settings import Tracker, varied_tracker
from hepreco.physics.table import Table
from hepreco.settings import load
from hepreco.systems.flavour.tracks import FROM_B, PILE_UP, PRIMARY


def content(path):
    return {name: column.tolist() for name, column in branches(path).items()}


def test_the_seed_decides_and_the_workers_do_not(tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "BLOCK_SIZE", 20)
    monkeypatch.setattr(sample, "BASKET_SIZE", 40)
    for name, seed, workers in (("a", 1, 1), ("b", 1, 2), ("c", 2, 1)):
        assert generate("tt", 70, tmp_path / f"{name}.root", seed=seed, workers=workers) == 70
    a, b, c = (content(tmp_path / f"{name}.root") for name in "abc")
    assert a == b
    assert a["event"] == list(range(1, 71))
    assert len({*a["MET_pt"], *c["MET_pt"]}) == 140


def test_particle_level_tth(tmp_path):
    assert command("generate", "ttH", "-n", 1000, "--no-detector", "-o", tmp_path / "a.root").returncode == 0
    events = nanoevents(tmp_path / "a.root")
    objects = hepreco.Selection()(events)
    truth = hepreco.match_tops(events, objects)
    assert ak.all(ak.num(truth) == 2)
    assert ak.mean(truth.hadronic) == pytest.approx(0.676, abs=0.035)
    assert ak.mean(truth.reconstructable[objects.passed]) == pytest.approx(0.23, abs=0.035)
    photons = events.Photon[ak.num(events.Photon) == 2]
    assert np.median(np.asarray((photons[:, 0] + photons[:, 1]).mass)) == pytest.approx(125, abs=0.1)
    assert events.MET.pt.tolist() == events.GenMET.pt.tolist()
    with uproot.open(tmp_path / "a.root") as file:
        assert file["Runs/genEventSumw"].array()[0] == pytest.approx(ak.sum(events.genWeight))


def test_the_detector_has_the_stated_response(events):
    nearest, distance = events.GenJet.nearest(events.Jet, return_metric=True)
    chosen = ak.fill_none((distance < 0.2) & (abs(events.GenJet.pt - 100) < 20) & (abs(events.GenJet.eta) < 1.3), False)
    low, middle, high = np.quantile(np.asarray(ak.flatten((nearest.pt / events.GenJet.pt)[chosen])), [0.16, 0.5, 0.84])
    assert middle == pytest.approx(1.01, abs=0.015)
    assert (high - low) / 2 == pytest.approx(0.105, abs=0.015)
    assert 19 < ak.std(events.MET.px - events.GenMET.px) < 35
    jets = hepreco.Selection()(events).jets
    assert ak.mean(jets.btag[jets.hadronFlavour == 5]) == pytest.approx(0.73, abs=0.03)
    assert ak.mean(jets.btag[jets.hadronFlavour == 0]) == pytest.approx(0.015, abs=0.006)


def test_the_btag_score_has_three_working_points():
    flavour = np.repeat([5, 4, 0], 100_000)
    jets = Table(np.array([0, len(flavour)]), {"hadronFlavour": flavour})
    rate = np.repeat([0.8, 0.16, 0.015], 100_000)
    score, tag = (f(jets, rate, np.random.default_rng(1))["btagDeepFlavB"] for f in (detector._score, detector._tag))
    assert np.array_equal(score > 0.2783, tag > 0.2783)
    assert 0 <= score.min() < score.max() <= 1
    loose, tight = ((score > cut).reshape(3, -1).mean(axis=1) for cut in (0.049, 0.71))
    assert loose == pytest.approx([0.92, 0.45, 0.12], abs=0.01)
    assert tight == pytest.approx([0.63, 0.03, 0.0015], rel=0.15)


def test_nothing_but_kinematics_tells_a_fake_lepton(tmp_path):
    generate("tt-dilepton", 30, tmp_path / "a.root", settings=Generation(detector={"fake_rate": 0.5}))
    events = hepreco.read(tmp_path / "a.root")
    for leptons in (events.Electron, events.Muon):
        assert ak.max(ak.num(leptons)) > 2
        assert len(set(ak.flatten(leptons.mass).tolist())) == 1


def test_varied_detectors_lie_around_the_given_one():
    given, rng = detector.Detector(), np.random.default_rng(2)
    drawn = [detector.Detector(**detector.varied(given, rng).model_dump()) for _ in range(600)]
    for name in detector.VARIATIONS:
        values = [getattr(one, name) for one in drawn]
        assert min(values) < getattr(given, name) < max(values)
    assert np.mean([one.continuous_btag for one in drawn]) == pytest.approx(2 / 3, abs=0.06)
    assert np.mean([one.pileup == (0, 0) for one in drawn]) == pytest.approx(1 / 6, abs=0.05)


def test_each_block_has_its_own_detector(tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "BLOCK_SIZE", 5)
    generate("tt", 40, tmp_path / "a.root", settings=Generation(vary_detector=True))
    score = hepreco.read(tmp_path / "a.root").Jet.btagDeepFlavB
    is_yes_or_no = ak.to_numpy(ak.all((score == np.float32(0.01)) | (score == np.float32(0.99)), axis=1)).reshape(8, 5)
    assert {tuple(block) for block in is_yes_or_no} == {(True,) * 5, (False,) * 5}


@pytest.mark.parametrize(
    ("process", "settings", "message"),
    [
        ("tth", {}, "did you mean"),
        ("tt", {"pythia": ["No:such = 1"]}, "No:such"),
        ("tt", {"pythia": ["JetMatching:merge = on"]}, "JetMatching:merge.*ickkw"),
        ("tt", {"pythia": ["POWHEG:veto = 1"]}, "POWHEG:veto.*vetoed shower"),
        ("tt", {"pythia": ["Merging:doKTMerging = on"]}, "only MadGraph's"),
        ("tt", {"pythia": ["UncertaintyBands:doVariations = on"]}, "not stored"),
        ("tt", {"pythia": ["Random:seed = 5"]}, "--seed"),
        ("tt", {"pythia": ["Main:numberOfEvents = 5"]}, "-n"),
        ("tt", {"pythia": ["Init:plugins = {a.so::B}"]}, "no code"),
        ("tt", {"pythia": ["Beams:LHEF = a.lhe"]}, "in place of the process"),
        ("tt", {"pythia": ["Beams:eA = 4000"]}, "without 'Beams:frameType = 2'"),
        ("tt", {"pythia": ["MultipartonInteractions:pT0Ref = 2"]}, "without 'PartonLevel:MPI = on'"),
        ("tt", {"pythia": ["PartonLevel:MPI = onn"]}, "does not hold"),
        ("tt", {"pythia": ["StringZ:aLund = 0.5", "Tune:ee = 3"]}, "a later tune"),
        ("tt", {"pythia": ["6:m0 = 170; 24:m0 = 81"]}, "not one command"),
        ("tt", {"pythia": ["-24:onMode = off"]}, "not one command"),
        ("tt", {"pythia": ["Top:ffbar2ttbar(s:gmZ) = on"]}, "spin_correlations: false"),
        ("tt-resonance", {"pythia": ["Zprime:au = 1"]}, "spin_correlations: false"),
        ("ttH", {"spin_correlations": True}, "only to tt,"),
        ("tt", {"energy": 8000, "pythia": ["Beams:eCM = 7000"]}, "beams have 7000"),
        ("tt", {"mediator_mass": 10}, "'mediator_mass' does nothing"),
        ("tt", {"tracker": {"max_eta": 4}}, "without 'tracks'"),
        ("tt", {"vary_tracker": True}, "'vary_tracker' does nothing without 'tracks'"),
        ("upsilon4s", {"tracks": True}, "'tracks' does nothing"),
    ],
)
def test_what_would_not_act_is_refused(tmp_path, process, settings, message):
    with pytest.raises(hepreco.HeprecoError, match=message):
        generate(process, 5, tmp_path / "a.root", settings=Generation(**settings))


def test_the_file_records_what_held(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHIA8DATA", str(tmp_path))
    commands = ["Beams:eCM = 7000", "15:onMode = off", "15:onIfAny = 11"]
    generate("ttH", 3, tmp_path / "a.root", settings=Generation(pythia=commands))
    with uproot.open(tmp_path / "a.root") as file:
        origin = json.loads(file["hepreco"])
    assert (origin["settings"]["energy"], origin["settings"]["spin_correlations"]) == (7000, False)
    assert origin["cross_section"] is None  # it would lack the tau's branching fraction
    assert os.environ["PYTHIA8DATA"] == str(tmp_path)
    generate("ttH", 3, tmp_path / "again.root", settings=Generation(**origin["settings"]))
    assert content(tmp_path / "again.root") == content(tmp_path / "a.root")


def test_only_a_generated_sample_is_replaced(tmp_path):
    (tmp_path / "events.lhe").write_text("<LesHouchesEvents>" + " " * 1000)
    (tmp_path / "short.yaml").write_text("energy: 8000")
    with uproot.recreate(tmp_path / "data.root") as file:
        file.mktree("Events", {"run": np.ones(3)})
    for path in list(tmp_path.iterdir()):
        before = path.read_bytes()
        with pytest.raises(hepreco.HeprecoError, match="not a generated sample"):
            generate("tt", 1, path)
        assert path.read_bytes() == before
    assert [generate("tt", n, tmp_path / "a.root") for n in (1, 2)] == [1, 2]


@pytest.mark.parametrize("process", ["zprime", "multijet", "tt-dilepton"])
def test_other_processes(tmp_path, process):
    generate(process, 60, tmp_path / "a.root", settings=Generation(tracks=True, tracker={"max_eta": 4}))
    events = hepreco.read(tmp_path / "a.root")
    assert (np.median(np.asarray(ak.max(events.Jet.pt, axis=1))) > 250) == (process == "zprime")
    assert 2.6 < ak.max(abs(events.PFCands.eta)) < 4.1


@pytest.mark.parametrize("charge", [-1, 1])
def test_the_perigee_is_the_nearest_point_of_the_helix(charge):
    start = {"x": 30.0, "y": -12.0, "z": 5.0, "pt": 0.8, "phi": -0.3, "eta": 1.1, "charge": charge}
    found = tracker._perigee(Table(np.array([0, 1]), {name: np.array([value]) for name, value in start.items()}), 2)
    steps = -0.001 * np.arange(60_000)
    direction = start["phi"] - charge * 0.3e-3 * 2 / start["pt"] * steps
    x, y = (start[axis] - 0.001 * np.cumsum(f(direction)) for axis, f in (("x", np.cos), ("y", np.sin)))
    at = np.argmin(np.hypot(x, y))
    assert found["d0"][0] == pytest.approx(y[at] * np.cos(direction[at]) - x[at] * np.sin(direction[at]), abs=1e-3)
    assert found["phi"][0] == pytest.approx(direction[at], abs=1e-4)
    assert found["dz"][0] == pytest.approx(start["z"] + steps[at] * np.sinh(start["eta"]), abs=1e-2)


@pytest.fixture(scope="module")
def tracks_of():
    """The tracks that a tracker with these settings finds in the same TeV jets."""
    record = pythia.make(pythia.PROCESSES["zprime"], 150, 1, None, vertices=True).record
    jets = particle_level(record).collections["Jet"].sorted_by_pt()

    def simulate(**settings):
        rng = np.random.default_rng(0)
        return tracker.simulate_tracks(record, jets, np.full(150, 30), Tracker(**settings), rng)["PFCands"]

    return simulate


def pulls(tracks, name):
    return np.abs(tracks[name] / tracks[f"{name}Err"])[tracks["origin"] == PRIMARY]


@pytest.mark.parametrize(
    ("settings", "measure", "low", "high"),
    [
        ({"efficiency": (0.5, 0.5)}, lambda t: t.n_rows, 0.47, 0.53),
        ({"d0_resolution": (2, 2)}, lambda t: np.median(t["d0Err"]), 1.99, 2.01),
        ({"z0_resolution": (1, 0.5)}, lambda t: np.median(t["dzErr"][t["pt"] > 60]), 0.49, 0.51),
        ({"z0_resolution": (2, 2), "resolution_spread": 0.4}, lambda t: np.median(pulls(t, "dz")), 0.9, 1.02),
        ({"resolution_spread": 0.4}, lambda t: np.std(np.log(t["d0Err"][t["pt"] > 60])), 1.5, 3),
        ({"pull_width": 2}, lambda t: np.median(pulls(t, "d0")), 1.8, 2),
        ({"vertex_resolution": 10}, lambda t: np.median(pulls(t, "d0")), 2, 5),
        ({"wrong_vertex_rate": 1}, lambda t: np.median(pulls(t, "dz")), 2, 5),
        ({"wrong_hit_rate": 1}, lambda t: np.mean(pulls(t, "d0") > 5), 3, 20),
        ({"shower_tracks": 3}, lambda t: np.sum(t["vertex"] >= 100_000), 1.3, 3),
        ({"nearby_collision_rate": 1}, lambda t: np.sum((t["origin"] == PILE_UP) & (abs(t["dz"]) < 0.1)), 15, 30),
    ],
)
def test_each_setting_of_the_tracker_acts(tracks_of, settings, measure, low, high):
    assert low < measure(tracks_of(**settings)) / measure(tracks_of()) < high


def test_varied_trackers_are_valid_and_the_worn_one_lies_outside_them():
    rng, certain = np.random.default_rng(0), Tracker(fake_rate=1, wrong_hit_rate=1, hit_efficiency=0.1)
    for _ in range(20):
        Tracker.model_validate(varied_tracker(certain, rng).model_dump())
    drawn = [varied_tracker(Tracker(), rng) for _ in range(300)]
    worn = load(Generation, ROOT / "processors/generation/worn_tracker.yaml", {}).tracker
    for name in worn.model_fields_set:
        values, own = np.array([getattr(each, name) for each in drawn]), getattr(worn, name)
        assert np.all(np.ptp(values, axis=0) > 0)
        assert np.all((own < values.min(axis=0)) | (own > values.max(axis=0))), name


def test_tracks(tracks_file):
    events = hepreco.read(tracks_file)
    tracks, jets = ak.flatten(events.PFCands), ak.flatten(events.Jet[events.JetPFCands.jetIdx])
    assert ak.all(tracks.delta_r(jets) < 0.4001)
    assert set(tracks.origin.tolist()) == set(range(8))
    assert ak.mean(jets.hadronFlavour[(tracks.origin == FROM_B) & (tracks.pt > 3)] == 5) > 0.95
    primary = tracks[tracks.origin == PRIMARY]
    assert ak.all(primary.vertex == 0)
    pulls = abs(np.asarray(primary.d0 / primary.d0Err))
    assert np.quantile(pulls, 0.68) == pytest.approx(1.08, abs=0.06)
    assert 0.002 < np.mean(pulls > 5) < 0.02
    central = primary[(abs(primary.eta) < 0.5) & (abs(primary.pt - 1.4) < 0.1)]
    assert np.median(np.asarray(central.d0Err)) == pytest.approx(45e-4, rel=0.05)

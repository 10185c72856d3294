import gzip

import awkward as ak
import numpy as np
import pytest
import uproot
from helpers import branches, command, nanoevents

import hepreco
from hepreco.generate import sample, tracker
from hepreco.generate.block import Generation
from hepreco.generate.sample import generate
from hepreco.physics.table import Table
from hepreco.systems.flavour.tracks import FROM_B, PRIMARY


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


def test_lhe_files(data, tmp_path, monkeypatch):
    monkeypatch.setattr(sample, "BLOCK_SIZE", 40)
    source = data / "lhe/pylhe-testfile-pythia-6.413-ttbar.lhe"
    text = source.read_bytes()
    (tmp_path / "windows.lhe.gz").write_bytes(gzip.compress(text.replace(b"\n", b"\r\n")))
    assert (
        generate(str(source), None, tmp_path / "a.root")
        == generate(str(tmp_path / "windows.lhe.gz"), 100, tmp_path / "b.root")
        == 100
    )
    assert content(tmp_path / "a.root") == content(tmp_path / "b.root")
    events = hepreco.read(tmp_path / "a.root")
    masses = [float(line.split()[10]) for line in text.splitlines() if line.split()[:2] == [b"6", b"2"]]
    truth = hepreco.match_tops(events, hepreco.Selection()(events))
    assert ak.flatten(truth.mass[truth.pdgId == 6]).tolist() == pytest.approx(masses, abs=0.01)

    before = (tmp_path / "a.root").read_bytes()
    for faulty, n, message in (
        (text[:90_000], None, "cut off"),
        (text, 101, "only 100 events"),
        (b"hello", None, "not a Les Houches"),
    ):
        (tmp_path / "bad.lhe").write_bytes(faulty)
        with pytest.raises(hepreco.HeprecoError, match=f"bad.lhe.*{message}"):
            generate(str(tmp_path / "bad.lhe"), n, tmp_path / "a.root")
    assert (tmp_path / "a.root").read_bytes() == before
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(
    ("process", "settings", "message"), [("tth", {}, "did you mean"), ("tt", {"pythia": ["No:such = 1"]}, "No:such")]
)
def test_mistakes(tmp_path, process, settings, message):
    with pytest.raises(hepreco.HeprecoError, match=message):
        generate(process, 5, tmp_path / "a.root", settings=Generation(**settings))


@pytest.mark.parametrize("process", ["zprime", "multijet", "tt-dilepton"])
def test_other_processes(tmp_path, process):
    generate(process, 60, tmp_path / "a.root", settings=Generation(tracks=True, tracker={"max_eta": 4}))
    events = hepreco.read(tmp_path / "a.root")
    assert (np.median(np.asarray(ak.max(events.Jet.pt, axis=1))) > 250) == (process == "zprime")
    assert 2.6 < ak.max(abs(events.PFCands.eta)) < 4.1


@pytest.mark.parametrize("charge", [-1, 1])
def test_the_perigee_is_the_nearest_point_of_the_helix(charge):
    start = {"x": 30.0, "y": -12.0, "z": 5.0, "pt": 0.8, "phi": -0.3, "eta": 1.1, "charge": charge}
    found = tracker._perigee(Table(np.array([0, 1]), {name: np.array([value]) for name, value in start.items()}))
    steps = -0.001 * np.arange(60_000)
    direction = start["phi"] - charge * 0.3e-3 * tracker.FIELD / start["pt"] * steps
    x, y = (start[axis] - 0.001 * np.cumsum(f(direction)) for axis, f in (("x", np.cos), ("y", np.sin)))
    at = np.argmin(np.hypot(x, y))
    assert found["d0"][0] == pytest.approx(y[at] * np.cos(direction[at]) - x[at] * np.sin(direction[at]), abs=1e-3)
    assert found["phi"][0] == pytest.approx(direction[at], abs=1e-4)
    assert found["dz"][0] == pytest.approx(start["z"] + steps[at] * np.sinh(start["eta"]), abs=1e-2)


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


def test_four_tops_without_a_colour_flow(tmp_path):
    def event(beams):
        tops = [(6, 100, 0), (6, 0, 100), (-6, -100, 0), (-6, 0, -100)]
        energy = np.hypot(172.5, 100)
        lines = [
            f"{code} -1 0 0 0 0 0 0 {side * 2 * energy} {2 * energy} 0 0 9"
            for code, side in zip(beams, (1, -1), strict=True)
        ]
        lines += [f"{code} 1 1 2 0 0 {px} {py} 0 {energy} 172.5 0 9" for code, px, py in tops]
        return "\n".join(["<event trials='2'>", "6 1 1 200 -1 0.1", *lines, "</event>\n"])

    body = "".join(map(event, [(21, 21), (2, -2), (-1, 1)] * 20))
    head = '<LesHouchesEvents version="1.0">\n<init>\n2212 2212 6500 6500 0 0 0 0 3 1\n1 0 1 1\n</init>\n'
    (tmp_path / "tttt.lhe").write_text(f"{head}{body}</LesHouchesEvents>\n")
    generate(str(tmp_path / "tttt.lhe"), None, tmp_path / "a.root", settings=Generation(detector=None))
    events = hepreco.read(tmp_path / "a.root")
    assert events.event.tolist() == list(range(1, 61))
    assert ak.all(ak.num(hepreco.match_tops(events, hepreco.Selection()(events))) == 4)
    tops = hepreco.Model.load("cpt-tttt")(events)
    assert ak.all(ak.num(tops) == 4)
    assert 60 < np.median(ak.flatten(tops.pt).to_numpy()) < 200

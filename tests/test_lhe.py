"""Showering Les Houches files: their weights, cross-sections and matching."""

import gzip
import itertools
import json
import re

import awkward as ak
import numpy as np
import pytest
import uproot
from helpers import branches

import hepreco
from hepreco.generate import sample
from hepreco.generate.block import Generation
from hepreco.generate.lhe import LheFile
from hepreco.generate.sample import generate

NO_HADRONS = "HadronLevel:all = off"


def content(path):
    return {name: column.tolist() for name, column in branches(path).items()}


def written(folder, weights, *, strategy=3, processes=("20 0 1 1",), header="", extra=lambda weight: "", code=6):
    """A file of back-to-back pairs at 8 TeV, whose pT is 10 GeV times the event's number. The processes take turns."""
    events = []
    for number, weight in enumerate(weights, start=1):
        pt, energy = 10 * number, np.hypot(172.5, 10 * number)
        events += [
            f"<event>\n4 {1 + number % len(processes)} {weight} 200 -1 0.1",
            f"2 -1 0 0 501 0 0 0 {energy} {energy} 0 0 9",
            f"-2 -1 0 0 0 {502 if code == 6 else 501} 0 0 {-energy} {energy} 0 0 9",
            f"{code} 1 1 2 {501 * (code == 6)} 0 {pt} 0 0 {energy} 172.5 0 9",
            f"{-6 if code == 6 else 23} 1 1 2 0 {502 * (code == 6)} {-pt} 0 0 {energy} 172.5 0 9",
            f"{extra(weight)}\n</event>",
        ]
    init = ["<init>", f"2212 2212 4000 4000 0 0 260000 260000 {strategy} {len(processes)}", *processes, "</init>"]
    lines = ['<LesHouchesEvents version="3.0">', "<header>", header, "</header>", *init, *events, "</LesHouchesEvents>"]
    (folder / "events.lhe").write_text("\n".join(lines) + "\n")
    return folder / "events.lhe"


def showered(source, folder, n_events=None, **settings):
    generate(str(source), n_events, folder / "a.root", settings=Generation(**settings))
    with uproot.open(folder / "a.root") as file:
        return file["Events"].arrays(), file["Runs"].arrays()[0], json.loads(file["hepreco"])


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

    with uproot.open(tmp_path / "a.root") as file:
        origin = json.loads(file["hepreco"])
    assert (origin["settings"]["energy"], origin["cross_section"]) == (1960, pytest.approx(5.4803624))

    before = (tmp_path / "a.root").read_bytes()
    for faulty, n, message in (
        (text[:90_000], None, "cut off"),
        (text, 101, "only 100 events"),
        (text + text, None, "several files in one"),
        (text.replace(b"</event>", b"", 1), None, "cut off before </event>"),
        (text.replace(b"<event>", b"<eventgroup>\n<event>"), None, "fixed-order"),
        (text.replace(b"81  1.000000E+00", b"81  NaN"), None, "event 1 is damaged"),
        (b"hello", None, "not a Les Houches"),
    ):
        (tmp_path / "bad.lhe").write_bytes(faulty)
        with pytest.raises(hepreco.HeprecoError, match=f"bad.lhe.*{message}"):
            generate(str(tmp_path / "bad.lhe"), n, tmp_path / "a.root")
    assert (tmp_path / "a.root").read_bytes() == before
    assert not list(tmp_path.glob(".*"))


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


@pytest.mark.parametrize(
    ("strategy", "weights", "stored", "cross_section"),
    [
        (1, [3, 5, 4, 4] * 3, [3, 5, 4, 4] * 3, 4),
        (2, [0.1, 0.5, 1] * 4, [0.1, 0.5, 1] * 4, 20),
        (-2, [0.1, -0.5, 1] * 4, [0.1, -0.5, 1] * 4, 20),
        (3, [0.25] * 12, [1] * 12, 20),
        (3, [1, 3] * 6, [1, 3] * 6, 20),
        (-3, [2, 2, -2] * 4, [1, 1, -1] * 4, 20),
        (-4, [57, 57, -57] * 4, [57, 57, -57] * 4, 20),
    ],
)
def test_each_weighting_strategy(tmp_path, monkeypatch, strategy, weights, stored, cross_section):
    monkeypatch.setattr(sample, "BLOCK_SIZE", 7)
    events, runs, origin = showered(written(tmp_path, weights, strategy=strategy), tmp_path)
    assert events.genWeight.tolist() == pytest.approx(stored)
    assert events.LHEWeight_originalXWGTUP.tolist() == pytest.approx(weights)
    assert events.GenPart_pt[:, 0].tolist() == pytest.approx(range(10, 130, 10), rel=1e-3)
    assert (runs.genEventSumw, origin["cross_section"]) == pytest.approx((sum(stored), cross_section))


def test_cross_sections_that_are_in_doubt(tmp_path):
    assert LheFile(written(tmp_path, [1] * 4, processes=["1 1 1 1"]), None).cross_section is None
    summed = written(tmp_path, [2] * 10, strategy=-4, header="sum = event_norm")
    assert LheFile(summed, 3).cross_section == 20
    forced = showered(written(tmp_path, [1]), tmp_path, pythia=["24:onMode = off", "24:onIfAny = 11"])
    assert forced[2]["cross_section"] is None
    processes = ["10 0 1 1", "30 0 3 2"]
    assert LheFile(written(tmp_path, [3, 1] * 200, strategy=2, processes=processes), None).cross_section == 40
    with pytest.raises(hepreco.HeprecoError, match=r"IDWTUP 2.*process 1"):
        LheFile(written(tmp_path, [1, 1] * 200, strategy=2, processes=processes), None)


@pytest.mark.parametrize("hard_process", [False, True])
def test_madgraph_weights_get_nanoaod_names(tmp_path, hard_process):
    factors = list(itertools.product((0.5, 1.0, 2.0), repeat=2))
    described = {
        "Central scale variation": {
            f'MUR="{r}" MUF="{f}" {dynamic} PDF="260000"': r + 10 * f + 100 * bool(dynamic)
            for r, f in reversed(factors)
            for dynamic in ('DYN_SCALE="1"', "")
            if dynamic or (r, f) != (1, 1)
        },
        "NNPDF30": {f'MUR="1.0" MUF="1.0" PDF="{260000 + member}"': 1 + member / 10 for member in range(3)},
        "CT14": {'MUR="1.0" MUF="1.0" PDF="13100"': 0.7},
        "mg_reweighting": {"": 6},
    }
    ids = itertools.count(1)
    header = "\n".join(
        f'<weightgroup name="{group}">\n'
        + "".join(f'<weight {text} id="{next(ids)}"> </weight>\n' for text in weights)
        + "</weightgroup>"
        for group, weights in described.items()
    )
    ratios = [ratio for weights in described.values() for ratio in weights.values()]

    def rwgt(weight):
        return (
            "<rwgt>\n" + "".join(f"<wgt id='{i}'> {r * weight} </wgt>\n" for i, r in enumerate(ratios, 1)) + "</rwgt>"
        )

    source = written(tmp_path, [30, -30, 30], strategy=-4, header=f"<initrwgt>\n{header}\n</initrwgt>", extra=rwgt)
    events, runs, origin = showered(source, tmp_path, hard_process=hard_process)
    scales = [1 if (r, f) == (1, 1) else r + 10 * f for r, f in factors]
    assert events.LHEScaleWeight.tolist() == [pytest.approx(scales)] * 3
    assert runs.LHEScaleSumw.tolist() == pytest.approx(scales)
    assert events.LHEPdfWeight.tolist() == [pytest.approx([1, 1.1, 1.2])] * 3
    assert events.LHEReweightingWeight.tolist() == [[6]] * 3
    assert events.LHEWeight_21.tolist() == pytest.approx([0.7] * 3)
    assert {int(name) for names in origin["lhe_weights"].values() for name in names} == set(range(1, 23))

    source.write_text(source.read_text().replace("<wgt id='3'>", "<other>", 1))
    with pytest.raises(hepreco.HeprecoError, match=r"event 2.*alternative weights"):
        showered(source, tmp_path)


def test_an_nlo_file_keeps_its_nine_scale_weights(data, tmp_path):
    source = data / "lhe/wbj.lhe"
    events, _, origin = showered(source, tmp_path)
    raw = np.array(re.findall(r'<wgt id="\d+">(.*)</wgt>', source.read_text()), float).reshape(59, 9)
    found = ak.to_numpy(events.LHEScaleWeight * events.genWeight)
    assert found == pytest.approx(raw[:, [8, 6, 7, 2, 0, 1, 5, 3, 4]], rel=1e-6)
    assert hepreco.read(tmp_path / "a.root").LHEScaleWeight.tolist() == events.LHEScaleWeight.tolist()
    assert "TimeShower:globalRecoil = on" in origin["pythia_commands"]
    assert (origin["settings"]["energy"], origin["cross_section"]) == (8000, 50.109086)


def test_a_powheg_file_is_showered_only_as_the_user_decides(data, tmp_path):
    source = data / "lhe/powheg-hvq.lhe"
    with pytest.raises(hepreco.HeprecoError, match=r"POWHEG.*pTmaxMatch"):
        showered(source, tmp_path)
    events, _, origin = showered(source, tmp_path, pythia=["SpaceShower:pTmaxMatch = 1", "TimeShower:pTmaxMatch = 1"])
    assert np.sign(events.genWeight[:4]).tolist() == [1, -1, -1, 1]
    assert events.LHEWeight_MUR2_0_MUF2_0_PDF99208082[0] == pytest.approx(0.11098e8 / 1.11453e7)
    assert events.LHEPdfWeight[0, :2].tolist() == pytest.approx([0.11148e8 / 1.11453e7, 0.11218e8 / 1.11453e7])
    assert "LHEScaleWeight" not in origin["lhe_weights"]  # it has seven of the nine


@pytest.mark.parametrize(("name", "scale", "most", "inclusive"), [("mlm", 15, 2, 2065), ("fxfx", 25, 1, 2315)])
def test_matching_gives_back_the_inclusive_cross_section(data, tmp_path, capfd, name, scale, most, inclusive):
    """`inclusive` is that of the file's process without jets. All its processes add up to 1.5 or 1.8 times as much."""
    source = data / f"lhe/Z-{name}.lhe.gz"
    for commands in ([], ["JetMatching:merge = on"]):
        with pytest.raises(hepreco.HeprecoError, match=f"(?i){name} matching.*JetMatching:qCut"):
            showered(source, tmp_path, 10, pythia=commands)
    commands = [f"JetMatching:qCut = {scale}", f"JetMatching:nJetMax = {most}", NO_HADRONS]
    events, runs, origin = showered(source, tmp_path, 1000, pythia=commands)
    assert runs.genEventCount == len(events) < 700
    assert origin["cross_section"] == pytest.approx(inclusive, rel=0.15)
    assert np.array_equal(
        np.sign(events.genWeight.to_numpy()), np.sign(LheFile(source, 1000).weights[events.event.to_numpy() - 1])
    )
    assert "Madgraph" not in capfd.readouterr().out


@pytest.mark.parametrize(
    ("header", "settings", "message"),
    [
        ("4 = ickkw", {}, "UNLOPS"),
        ("30.0 = ktdurham", {}, "CKKW-L"),
        ("HERWIG6 = parton_shower", {}, "HERWIG6"),
        ("PYTHIA8 = parton_shower\nTrue = mcatnlo_delta", {}, "Delta"),
        ("1 = ickkw\n20 = xqcut", {"pythia": ["JetMatching:qCut = 15", "JetMatching:nJetMax = 2"]}, "above.*20"),
        (
            "1 = ickkw",
            {"pythia": ["JetMatching:qCut = 15", "JetMatching:nJetMax = 2", "JetMatching:merge = off"]},
            "without 'JetMatching:merge = on'",
        ),
        ("1 = ickkw", {"pythia": ["JetMatching:qCut = 15", "JetMatching:nJetMax = 2"], "hard_process": True}, "filter"),
        ("1 = ickkw", {"pythia": ["JetMatching:qCut = 15 GeV", "JetMatching:nJetMax = 2"]}, "does not hold"),
        (
            "1 = ickkw",
            {"pythia": ["JetMatching:qCut = 15", "JetMatching:nJetMax = 2", "JetMatching:scheme = 2"]},
            "scheme = 1",
        ),
        ("", {"pythia": ["JetMatching:merge = on"]}, "ickkw"),
        ("", {"pythia": ["PhaseSpace:pTHatMin = 100"]}, "has fixed"),
        ("", {"pythia": ["Top:gg2ttbar = on"]}, "beside an LHE file"),
        ("", {"energy": 13000}, "beams have 8000"),
    ],
)
def test_files_and_settings_that_need_what_is_not_done(tmp_path, header, settings, message):
    with pytest.raises(hepreco.HeprecoError, match=message):
        showered(written(tmp_path, [1], header=header), tmp_path, **settings)


def test_a_new_neutral_particle_is_missing_momentum(tmp_path):
    source = written(tmp_path, [1] * 20, code=9100022)
    commands = ["9100022:new = chi void 1 0 0 172.5", "23:onMode = off", "23:onIfAny = 13", NO_HADRONS]
    events, _, _ = showered(source, tmp_path, pythia=commands, detector=None)
    is_new = events.GenPart_pdgId == 9100022
    assert events.GenMET_pt.tolist() == pytest.approx(events.GenPart_pt[is_new][:, -1].tolist(), rel=1e-4)

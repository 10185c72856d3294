"""Event classifiers, augmentation, and robustness scans."""

import json
import shutil
import subprocess
import sys

import awkward as ak
import numpy as np
import pytest
from helpers import ROOT, SAMPLE, assert_same_results, command, nanoevents, yield_of
from hypothesis import given
from hypothesis import strategies as st
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import roc_auc_score

import hepreco
from hepreco.model import SHIPPED


@pytest.fixture(scope="module")
def files(dark_matter):
    return dark_matter / "ttDM_100.root", dark_matter / "dilepton.root"


def selected_scores(model, path, **options):
    events = hepreco.read(path)
    return ak.drop_none(model(events, **options).score[hepreco.Selection()(events).passed]).to_numpy()


def auc(model, files):
    signal, background = (selected_scores(model, path) for path in files)
    return roc_auc_score(np.arange(len(signal) + len(background)) < len(signal), np.append(signal, background))


def scaled_muons(events, sigmas):
    events["Muon", "pt"] = events.Muon.pt * (1 + 0.3 * np.tanh(sigmas))
    return events


def test_the_mediator_is_invisible_and_has_its_mass(files, tmp_path):
    assert command("generate", "ttDM", "-n", 50, "--mediator-mass", 10, "-o", tmp_path / "a.root").returncode == 0
    for path, mass in ((files[0], 100), (tmp_path / "a.root", 10)):
        events = hepreco.read(path)
        final = events.GenPart[events.GenPart.status == 1]
        assert ak.flatten(final.mass[final.pdgId == 35]).tolist() == pytest.approx([mass] * len(events))
        unseen = final[(final.pdgId == 35) | (abs(final.pdgId) == 12) | (abs(final.pdgId) == 14)]
        assert np.median(abs(unseen.sum().pt - events.GenMET.pt).to_numpy()) < 3
        decays = ak.flatten(hepreco.match_tops(events, hepreco.Selection()(events)).decay)
        assert set(decays.tolist()) == {"electron", "muon"}


def test_the_shipped_classifier(files):
    model, events = hepreco.Model.load("ttdm"), nanoevents(files[0])
    objects, score = hepreco.Selection()(events), model(events).score
    complete = (ak.num(objects.jets) >= 2) & (ak.num(objects.electrons) + ak.num(objects.muons) >= 2)
    assert ak.is_none(score).tolist() == (~complete).tolist()
    assert [model(events[i : i + 1]).score[0] for i in range(30)] == score[:30].tolist()
    assert len(model(events[:0])) == 0
    assert auc(model, files) > 0.66
    with pytest.raises(hepreco.HeprecoError, match="takes_jet_scale"):
        model(events, jet_scale=0.1)


@pytest.mark.parametrize("algorithm", ["mlp", "bdt", "svm", "linear"])
def test_each_algorithm_learns(files, tmp_path, algorithm):
    settings = {"network": algorithm, "augmentation": {"jet_scale": 0.1}, "epochs": 4, "batch_size": 64}
    model = hepreco.train(files[0], tmp_path / "m.onnx", background=files[1], **settings)
    assert auc(model, files) > 0.62
    assert str(tmp_path.parent).encode() not in model.onnx


def test_fishers_discriminant_on_named_columns_is_scikit_learns(files, tmp_path):
    variables = ["met.pt", "jets[2].pt", "sum(leptons).mass"]
    (tmp_path / "s.yaml").write_text(json.dumps({"variables": variables, "network": "fisher"}))
    done = command(
        "train", files[0], "--background", files[1], "--settings", tmp_path / "s.yaml", "-o", tmp_path / "m.onnx"
    )
    assert (done.returncode, done.stderr) == (0, "")
    (replica,) = hepreco.replicas(*files, 1, variables=variables)
    seen = ~replica.held_out
    theirs = LinearDiscriminantAnalysis(solver="lsqr", priors=[0.5, 0.5]).fit(
        replica.values[seen], replica.is_signal[seen]
    )
    ours = selected_scores(hepreco.Model.load(tmp_path / "m.onnx"), files[0])
    np.testing.assert_allclose(ours, theirs.predict_proba(replica.values[replica.is_signal])[:, 1], atol=1e-4)


def test_replicas_are_drawn_anew_and_selected_again(files):
    (nominal,) = hepreco.replicas(*files, 1)
    (unmoved,) = hepreco.replicas(*files, 1, variations={"none": lambda events, _: events})
    np.testing.assert_array_equal(unmoved.values, nominal.values)
    for varied in ({"augmentation": {"jet_resolution": 0.3}}, {"variations": {"muons": scaled_muons}}):
        first, second = hepreco.replicas(*files, 2, **varied)
        assert len({len(nominal.values), len(first.values), len(second.values)}) == 3
        assert first.values[:, 0].min() >= 25
        assert first.weight[first.is_signal].sum() == pytest.approx(first.weight[~first.is_signal].sum(), rel=0.03)
        np.testing.assert_array_equal(next(hepreco.replicas(*files, 1, **varied)).values, first.values)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"background": "SIGNAL"}, "both signal and background"),
        ({"weight": "met.pt - 50"}, "not negative"),
        ({"variables": ["jets.pt"]}, "one an event is needed"),
        ({"variables": ["jets[50].pt"]}, "only 0 examples"),
        ({"takes_jet_scale": True}, "needs augmentation.jet_scale"),
        ({"variations": {"cut": lambda events, _: events[:9]}}, "'cut' must return all the events"),
    ],
)
def test_trainings_that_are_refused(files, tmp_path, settings, message):
    background = files[0] if "background" in settings else files[1]
    with pytest.raises(hepreco.HeprecoError, match=message):
        hepreco.train(files[0], tmp_path / "m.onnx", **settings | {"background": background})
    assert not list(tmp_path.iterdir())


def test_a_scan_equals_the_efficiencies_from_the_events(files, tmp_path):
    datasets = {"signal": {"files": str(files[0])}, "tt": {"files": str(files[1])}}
    scan = {"jet_scale": [0.2], "muons": [1]}
    analysis = hepreco.Analysis(datasets=datasets, signals="signal", models="ttdm", scan=scan)
    results = hepreco.run(analysis, tmp_path, variations={"muons": scaled_muons}, workers=1)
    assert (tmp_path / "robustness_signal_ttdm_jet_scale.png").exists()
    assert yield_of(results, "tt", variation="muons_up") > yield_of(results, "tt", variation="muons_down")
    again = hepreco.run(
        analysis, tmp_path / "b", variations={"muons": scaled_muons}, chunk_size=1500, workers=2, plots=False
    )
    assert_same_results(again, results)

    def scores(path, scale):
        events = hepreco.JetVariation(scale=scale)(hepreco.read(path))
        score = hepreco.Model.load("ttdm")(events).score
        kept = hepreco.Selection()(events).passed & ~ak.is_none(score)
        return ak.drop_none(score[kept]).to_numpy(), events.genWeight[kept].to_numpy()

    def passing(path, cut_from, selected_at=0.2):
        (score, weight), (background, its_weight) = scores(path, 0.2), scores(files[1], cut_from)
        cut = np.quantile(background, 0.99, weights=its_weight, method="inverted_cdf")
        return weight[score > cut].sum() / scores(path, selected_at)[1].sum()

    point = json.loads((tmp_path / "summary.json").read_text())["robustness"]["signal"]["ttdm"][1]
    assert (point["variation"], point["size"]) == ("jet_scale", 0.2)
    expected = [passing(files[0], 0), passing(files[1], 0), passing(files[0], 0.2), passing(files[1], 0, 0)]
    assert [m["value"] for m in point["metrics"].values()] == pytest.approx(expected, rel=0.08)
    _, fraction, _, whole = (m["value"] for m in point["metrics"].values())
    assert whole / fraction == pytest.approx(expected[3] / expected[1])


def test_tops_and_taggers_are_scanned_too(tracks_file, tmp_path):
    analysis = hepreco.Analysis(
        datasets={"tt": {"files": str(tracks_file)}}, models=["cpt", "gn2"], scan={"jet_scale": [0.2, -0.2]}
    )
    hepreco.run(analysis, tmp_path, plots=False)
    summary = json.loads((tmp_path / "summary.json").read_text())
    nominal, low, high = ({k: m["value"] for k, m in p["metrics"].items()} for p in summary["robustness"]["tt"]["cpt"])
    assert low["pT bias"] + 0.05 < nominal["pT bias"] < high["pT bias"] - 0.05
    assert nominal["pT resolution"] == pytest.approx(
        summary["resolution"]["tt"]["cpt"]["all"]["resolution"]["pt"]["value"]
    )
    assert summary["robustness"]["tt"]["gn2"][0]["metrics"]["b efficiency"]["value"] == pytest.approx(0.7)
    with pytest.raises(hepreco.HeprecoError, match="did you mean 'jet_scale'"):
        hepreco.run(analysis.model_copy(update={"scan": {"jet_scales": (0.1,)}}), tmp_path)


@given(st.floats(-0.5, 1), st.floats(0, 0.5), st.integers(0, 2900))
def test_any_variation_keeps_the_transverse_balance(scale, resolution, start):
    events = hepreco.read(SAMPLE, start=start, stop=start + 100)
    varied = hepreco.JetVariation(scale=scale, resolution=resolution)(events)
    for part in (np.cos, np.sin):
        before, after = (
            ak.sum(e.Jet.pt * part(e.Jet.phi), axis=1) + e.MET.pt * part(e.MET.phi) for e in (events, varied)
        )
        np.testing.assert_allclose(after, before, atol=2e-3)


def test_the_studies_run(dark_matter, tmp_path):
    def study(script, *options):
        arguments = [ROOT / "processors/studies" / script, dark_matter, "-o", tmp_path / "out.json", *options]
        done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads((tmp_path / "out.json").read_text())

    for sample in ("ttDM_100", "dilepton"):  # a training reads a file once, under however many names
        (dark_matter / f"{sample}_more.root").symlink_to(f"{sample}.root")
    rows = study("systematics.py", "--set-ups", "ours", "--algorithms", "bdt")
    assert len(rows) == 2 * 6
    assert all(row["background, fixed cut"][0] > 0.012 for row in rows if row["size"] == 0.5)
    trainings = ("nominal", "augmented", "steady_scores", "steady")
    for training in trainings:  # models that are there are not trained again
        shutil.copy(SHIPPED / "ttdm.onnx", dark_matter / f"classifiers/ours_mlp_{training}.onnx")
    fits = study("systematics_fit.py", "--experiments", 50)
    for training in trainings:
        assert 0 < fits[training]["error_with_unlimited_simulation"] < fits[training]["error"]
        assert 0 < fits[training]["error_with_known_scale"] < fits[training]["error"]

"""Histograms with two axes, and response matrices."""

import awkward as ak
import numpy as np
import pytest
from helpers import OTHER_SAMPLE, SAMPLE, run

import hepreco

EDGES = [0, 40, 80, 150, 400]


def test_two_axes(tmp_path, events):
    observable = {"value": "jets.pt", "bins": EDGES, "y": {"value": "met.pt", "bins": 3, "range": [0, 150]}}
    results = run(tmp_path, datasets={"tt": {"files": str(SAMPLE)}}, observables={"map": observable})
    objects = hepreco.Selection()(events)
    x, y = (np.asarray(ak.flatten(a[objects.passed])) for a in ak.broadcast_arrays(objects.jets.pt, events.MET.pt))
    stored = hepreco.Results.load(tmp_path / "out").datasets["tt"].matrices["map"]
    np.testing.assert_array_equal(
        stored["selected", "nominal", :, :].values(), np.histogram2d(x, y, [EDGES, [0, 50, 100, 150]])[0]
    )
    assert "map" not in results.observables


def test_a_response_with_its_misses_and_fakes_adds_up(tmp_path, events):
    truth = {"value": "GenMET_pt", "bins": [0, 50, 400], "cut": "count(truth[truth.hadronic]) < 2"}
    results = run(
        tmp_path,
        datasets={"tt": {"files": str(SAMPLE)}, "d": {"files": str(OTHER_SAMPLE), "data": True}},
        regions={"lepton": "count(leptons) >= 1"},
        observables={"missing": {"value": "met.pt", "bins": EDGES, "truth": truth}},
        weights={"sf": {"nominal": "0.9 + 0 * leptons.pt", "up": "0.95 + 0 * leptons.pt"}},
        jet_variations={"jes": {"scale": 0.1}},
        options={"chunk_size": 1100},
    )
    tt = results.datasets["tt"]
    objects = hepreco.Selection()(events)
    fiducial = np.asarray(ak.sum(hepreco.match_tops(events, objects).hadronic, axis=1) < 2)
    true, measured = np.asarray(events.GenMET.pt), np.asarray(events.MET.pt)
    generated = np.histogram(true[fiducial], [-1, 0, 50, 400, np.inf])[0]
    for variation in ("nominal", "sf_up", "jes_down"):
        response, misses, fakes = (
            tt.matrices[f"missing/{part}"]["lepton", variation, ...].values(flow=True)
            for part in ("response", "misses", "fakes")
        )
        np.testing.assert_allclose(response.sum(axis=0) + misses, generated)
        np.testing.assert_allclose(
            response.sum(axis=1) + fakes, tt.histograms["missing"]["lepton", variation, :].values(flow=True)
        )
        assert fakes.sum() > 0
    leptons = np.asarray(ak.num(objects.electrons) + ak.num(objects.muons))
    keep = fiducial & (leptons > 0)
    expected = np.histogram2d(measured[keep], true[keep], [EDGES, truth["bins"]], weights=0.9 ** leptons[keep])[0]
    assert tt.matrices["missing/response"]["lepton", "nominal", :, :].values() == pytest.approx(expected)
    assert not results.datasets["d"].matrices


def _true_spectrum(folder, weight, **settings):
    analysis = hepreco.Analysis(
        datasets={"tt": {"files": str(SAMPLE)}},
        models="none",
        observables={"x": {"value": "met.pt", "bins": EDGES, "truth": "GenMET_pt"}},
        weights={"w": weight},
        **settings,
    )
    matrices = hepreco.run(analysis, folder, workers=1, plots=False).datasets["tt"].matrices
    response, misses = (matrices[f"x/{part}"]["selected", "nominal", ...] for part in ("response", "misses"))
    return response.project(1).values() + misses.values()


def test_a_function_of_the_truth_changes_the_true_spectrum_as_its_formula_does(tmp_path, events):
    hardest = ak.max(hepreco.match_tops(events, hepreco.Selection()(events)).pt, axis=1).to_numpy()
    reweighted, plain = (np.histogram(events.GenMET.pt.to_numpy(), EDGES, weights=w)[0] for w in (hardest / 100, None))
    definitions = {"hardest": lambda e: ak.max(e.truth.pt, axis=1)}
    for weight in ("max(truth.pt) / 100", "hardest / 100", lambda e: e.hardest / 100):
        assert _true_spectrum(tmp_path, {"nominal": weight}, definitions=definitions) == pytest.approx(reweighted)
    assert _true_spectrum(tmp_path, {"nominal": lambda e: 0.9 ** ak.num(e.jets)}) == pytest.approx(plain)

    unclear = {"nominal": lambda e: 0 * e.events.GenMET.pt + 2}
    with pytest.raises(hepreco.HeprecoError, match=r"'w' reads e.events.*generator_level"):
        _true_spectrum(tmp_path, unclear)
    assert _true_spectrum(tmp_path, unclear | {"generator_level": True}) == pytest.approx(2 * plain)

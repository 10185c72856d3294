"""processors/unfolding.py, with the pseudo-experiments of its benchmark."""

import runpy

import numpy as np
import pytest
from helpers import ROOT, SAMPLE

import hepreco


@pytest.fixture(scope="module")
def benchmark():
    return runpy.run_path(str(ROOT / "benchmarks/unfolding.py"))


def smeared(response_type, masses, d, cos):
    """With a flat background. Acceptance and measured mass depend on both variables, so each mimics the other."""
    true = np.outer(masses / len(cos), 1 - d * cos)
    efficiency = 0.33 + np.outer(np.linspace(-0.1, 0.1, 5), cos)
    mass_centres, cos_centres = np.add.outer(np.linspace(0.1, 0.9, 5), 0.04 * cos).ravel(), np.tile(cos, 5)
    by_mass = np.exp(-0.5 * (np.subtract.outer(np.linspace(0.07, 0.93, 7), mass_centres) / 0.1) ** 2)
    by_cos = np.exp(-0.5 * (np.subtract.outer(np.linspace(-0.75, 0.75, 4), cos_centres) / 0.3) ** 2)
    kernel = (by_mass[:, None] * by_cos).reshape(28, 40)
    matrix, fakes = (true * efficiency).ravel() * kernel / kernel.sum(axis=0), np.full(28, 50.0)
    return response_type(matrix, (true * (1 - efficiency)).ravel(), fakes, matrix.sum(axis=1) + fakes)


@pytest.mark.parametrize("d", [0, -0.23])
def test_the_fit_finds_another_spectrum_than_the_simulations(benchmark, d):
    response, cos, mass = benchmark["Response"], benchmark["EXAMPLE"]["COS"], np.array([14e3, 18e3, 18e3, 8e3, 4e3])
    simulation = [smeared(response, mass, own, cos) for own in (-0.23, 0)]
    nature = smeared(response, mass * np.linspace(0.8, 1.2, 5), d, cos)
    true, values, uncertainties = benchmark["pseudo_experiments"](simulation, nature, 0.5, 50, np.random.default_rng(2))
    assert true == pytest.approx([*(0.5 * mass * np.linspace(0.8, 1.2, 5)), d])
    pulls = (values - np.array(true)[:, None]) / uncertainties
    assert np.abs(pulls.mean(axis=1)).max() < 3 / np.sqrt(50)
    assert pulls.std() == pytest.approx(1, abs=0.15)


def test_the_example(benchmark, events, tmp_path):
    main = benchmark["EXAMPLE"]["main"]
    spectrum, covariance, d, uncertainty = main(
        str(SAMPLE), 830, str(SAMPLE), 3000 / 830, tmp_path, workers=1, plots=False
    )
    # The data are the simulation itself, so the fits must give back what was generated.
    pair = hepreco.top_pair(events, hepreco.match_tops(events, hepreco.Selection()(events)))
    true = np.histogram(np.clip(pair.mass.to_numpy(), 320, 999), benchmark["EXAMPLE"]["MASS_EDGES"])[0]
    assert np.all(np.abs(spectrum - true) < 0.1 * np.sqrt(np.diag(covariance)))
    assert d == pytest.approx(-3 * np.mean(pair.c_hel), abs=0.1 * uncertainty)
    assert (tmp_path / "unfolded.png").stat().st_size > 10_000

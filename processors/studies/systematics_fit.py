"""What a training does to a measurement: a fit of ttDM's signal strength, with the jet scale as a nuisance parameter.

FOLDER is that of systematics.py. The fit is to the score's shape, with the background's size free. Each bin's template
is a polynomial in the scale, which HistFactory's three-point interpolation cannot follow. Every bin holds hundreds of
events, so the likelihood is taken as Gaussian, with the simulation's variance added to the data's (Barlow and Beeston).
At each scale it is then a linear fit, and thousands of pseudo-experiments take a second.
"""

import argparse
import json
from pathlib import Path
from typing import NamedTuple

import awkward as ak
import numpy as np
import uproot
from numpy.polynomial.polynomial import polyvander
from systematics import OURS, trained

import hepreco

LUMINOSITY = 140_000  # 1/pb
PRIOR = 0.1  # on the jet scale
STEP = 0.04
GRID = STEP * np.arange(-8, 9)  # the scales at which events are counted
TRIED = np.linspace(GRID[0], GRID[-1], 257)  # and those that a fit tries
TRUE_SCALES = (-0.11, 0, 0.11)
BACKGROUND_BELOW = (0.3, 0.6, 0.8, 0.9, 0.96, 0.99, 0.997)  # each bin edge
N_BINS = len(BACKGROUND_BELOW) + 1
TEMPLATE_DEGREE, NATURE_DEGREE = 4, 6  # nature's is higher, so that too simple a template shows as a bias


def weights_and_scores(path, models):
    """Each event's weight at `LUMINOSITY`, and each model's scores at each scale, with NaN for what is not selected."""
    events, selection = hepreco.read(path), hepreco.Selection()
    with uproot.open(path) as file:
        expected = LUMINOSITY * json.loads(file["hepreco"])["cross_section"]
    objects = selection(events)
    kept = ak.num(objects.electrons) + ak.num(objects.muons) >= 2
    weight = expected * np.asarray(events.genWeight[kept], float) / ak.sum(events.genWeight)
    events, scores = (
        ak.to_packed(events[["Jet", "Electron", "Muon", "Photon", "MET"]][kept]),
        {name: {} for name in models},
    )
    for scale in {*GRID, *TRUE_SCALES}:
        varied = hepreco.JetVariation(scale=scale)(events)
        passed = np.asarray(selection(varied).passed)
        for name, model in models.items():
            scores[name][scale] = np.where(passed, np.asarray(ak.fill_none(model(varied).score, np.nan)), np.nan)
    return weight, scores


def smoothed(counts, scales, degree=TEMPLATE_DEGREE):
    """From (..., grid, bins) to (..., scales, bins)."""
    return polyvander(scales, degree) @ np.linalg.pinv(polyvander(GRID, degree)) @ counts


class Simulation:
    """One process's bin contents at each scale, and their statistical covariance between all bins and scales."""

    def __init__(self, weight, scores, edges):
        inside = {
            scale: np.where(np.isnan(score), -1, np.digitize(score, edges))[:, None] == np.arange(N_BINS)
            for scale, score in scores.items()
        }
        self.counted = {scale: weight @ flags for scale, flags in inside.items()}
        self.counts = np.array([self.counted[scale] for scale in GRID])
        weighted = weight[:, None] * np.hstack([inside[scale] for scale in GRID])
        self.covariance = weighted.T @ weighted
        self.variance = self.covariance.diagonal().reshape(self.counts.shape)

    def nature(self, scales):
        """What unlimited simulation is taken to give."""
        return smoothed(self.counts, scales, NATURE_DEGREE)

    def simulated_again(self, n, rng):
        """The counts of `n` other samples of this size, in each of which the same events serve at every scale."""
        drawn = rng.multivariate_normal(self.nature(GRID).ravel(), self.covariance, n, method="eigh")
        return drawn.reshape(n, *self.counts.shape)


class Fit(NamedTuple):
    strength: np.ndarray
    error: np.ndarray
    """Half the width of the profile likelihood's 68% interval."""
    ratio: np.ndarray
    """Twice the log likelihood ratio of the true strength, which is 1."""
    scale: np.ndarray


def fit(data, measured_scale, signal, background, variance, scales=TRIED):
    """`data` is (experiments, bins). The templates and their variance are (scales, bins), or each experiment's."""
    data = data[:, None]
    inverse = 1 / (data + variance)

    def product(a, b):
        return (a * b * inverse).sum(-1)

    # What is left of the data and of the signal once the background's size has been fitted to them.
    data, signal = (
        part - background * (product(part, background) / product(background, background))[..., None]
        for part in (data, signal)
    )
    precision = product(signal, signal)
    strength = product(signal, data) / precision
    cost = product(data, data) - precision * strength**2 + ((scales - measured_scale[:, None]) / PRIOR) ** 2
    cost -= cost.min(1, keepdims=True)
    reach = np.sqrt(np.where(cost <= 1, 1 - cost, np.nan) / precision)
    best = cost.argmin(1)
    return Fit(
        strength[np.arange(len(best)), best],
        (np.nanmax(strength + reach, 1) - np.nanmin(strength - reach, 1)) / 2,
        (cost + precision * (strength - 1) ** 2).min(1),
        scales[best],
    )


def expected_error(processes, scales=TRIED, *, finite_simulation=True):
    """For data that equal the expectation at the nominal scale."""
    data = sum(smoothed(process.counts, [0.0]) for process in processes)
    variance = finite_simulation * smoothed(sum(process.variance for process in processes), scales)
    templates = (smoothed(process.counts, scales) for process in processes)
    return fit(data, np.zeros(1), *templates, variance, scales).error[0]


def summary(found):
    return {
        "experiments": len(found.strength),
        "mean": found.strength.mean(),
        "spread": found.strength.std(),
        "error": found.error.mean(),
        "coverage_68": np.mean(found.ratio <= 1),
        "coverage_95": np.mean(found.ratio <= 3.84),
    }


def experiments(processes, scale, n, rng, *, finite_simulation=True):
    """Each has its own data, its own measurement of the scale, and its own simulation."""
    data = rng.poisson(sum(process.nature([scale]) for process in processes), (n, N_BINS))
    templates = (smoothed(process.simulated_again(n, rng), TRIED) for process in processes)
    variance = finite_simulation * smoothed(sum(process.variance for process in processes), TRIED)
    return {"scale": scale} | summary(fit(data, rng.normal(scale, PRIOR, n), *templates, variance))


def naive_experiments(processes, scale, n, rng, *, noisy):
    """A usual shortcut, at 10/fb: templates join the counts at neighbouring scales, and count as exact.

    The data are drawn from the same simulation. Unless `noisy`, its counts are replaced by their smooth curve.
    """
    size = 10_000 / LUMINOSITY
    expected = sum(process.counted[scale] if noisy else process.nature([scale])[0] for process in processes)
    joined = np.array([np.interp(TRIED, GRID, point) for point in np.eye(len(GRID))]).T
    templates = (size * joined @ (process.counts if noisy else process.nature(GRID)) for process in processes)
    found = fit(rng.poisson(size * expected, (n, N_BINS)), rng.normal(scale, PRIOR, n), *templates, 0)
    return {"scale": scale, "noisy": noisy} | summary(found)


def measure(processes, n):
    rng = np.random.default_rng(0)
    return {
        "error": expected_error(processes),
        "error_with_known_scale": expected_error(processes, np.zeros(1)),
        "error_with_unlimited_simulation": expected_error(processes, finite_simulation=False),
        "experiments": [experiments(processes, scale, n, rng) for scale in TRUE_SCALES],
        "simulation_taken_as_exact": experiments(processes, 0, n, rng, finite_simulation=False),
        "naive": [
            naive_experiments(processes, scale, n, rng, noisy=noisy)
            for scale in TRUE_SCALES
            if scale
            for noisy in (True, False)
        ],
    }


def study(folder, models, n_experiments):
    samples = [weights_and_scores(folder / f"{name}_test.root", models) for name in ("ttDM_100", "dilepton")]
    results = {}
    for name in models:
        edges = np.nanquantile(samples[1][1][name][0], BACKGROUND_BELOW)
        results[name] = measure([Simulation(weight, scores[name], edges) for weight, scores in samples], n_experiments)
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--experiments", type=int, default=2000)
    given = parser.parse_args()
    classifiers = {name: hepreco.Model.load(trained(given.folder, "ours", "mlp", name)) for name in OURS["mlp"]}
    given.output.write_text(json.dumps(study(given.folder, classifiers, given.experiments), indent=1) + "\n")

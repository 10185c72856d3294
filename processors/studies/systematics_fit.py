"""What augmentation does to a measurement: a pyhf fit of ttDM's signal strength, with the jet scale as a nuisance.

FOLDER holds dilepton.root and ttDM_100.root, and a NAME_test.root for each. The fit is to the score's shape, with the
background's size free. Templates are linear around the nearest of a grid of scales, and the fit moves along that grid
until it settles. The classifier that takes the scale as an input is told the one that the fit is at.
"""

import argparse
import json
from functools import cache
from pathlib import Path

import awkward as ak
import numpy as np
import pyhf
import uproot

import hepreco

SETTINGS = Path(__file__).parents[1] / "training/ttdm.yaml"
TRAININGS = {
    "nominal": {"augmentation": {"jet_scale": 0, "jet_resolution": 0}},
    "augmented": {},
    "told the scale": {"takes_jet_scale": True},
}
LUMINOSITY = 10_000  # 1/pb
PRIOR = 0.1  # on the jet scale
TRUE_SCALES = (-0.11, 0.11)  # off the grid
STEP, STEPS = 0.04, 8
BACKGROUND_BELOW = (0.3, 0.6, 0.8, 0.9, 0.96, 0.99, 0.997)  # each bin edge
N_BINS = len(BACKGROUND_BELOW) + 1


class Sample:
    def __init__(self, path):
        events = hepreco.read(path)
        with uproot.open(path) as file:
            expected = LUMINOSITY * json.loads(file["hepreco"])["cross_section"]
        objects = hepreco.Selection()(events)
        kept = ak.num(objects.electrons) + ak.num(objects.muons) >= 2
        self.weight = expected * np.asarray(events.genWeight[kept], float) / ak.sum(events.genWeight)
        self._events = ak.to_packed(events[kept][["Jet", "Electron", "Muon", "Photon", "MET"]])
        self.scores = cache(self._scores)

    def _scores(self, model, scale, told):
        """NaN for an event that is not selected."""
        varied = hepreco.JetVariation(scale=scale)(self._events)
        score = ak.fill_none(model(varied, jet_scale=told).score, np.nan)
        return np.where(hepreco.Selection()(varied).passed, score, np.nan)


class Likelihood:
    """Around one scale of the grid."""

    def __init__(self, classifier, signal, background, step):
        self._classifier, self._centre = classifier, STEP * step
        self._told = self._centre if classifier.card.takes_jet_scale else 0
        scores = background.scores(classifier, self._centre, self._told)
        self._edges = np.nanquantile(scores, BACKGROUND_BELOW)
        self._bins = cache(self._bins_of)
        samples = []
        for name, sample in (("signal", signal), ("background", background)):
            down, nominal, up = (self.counts(sample, STEP * (step + side), sample.weight) for side in (-1, 0, 1))
            change = (up - down) * PRIOR / (2 * STEP)
            shapes = {"lo_data": (nominal - change).tolist(), "hi_data": (nominal + change).tolist()}
            modifiers = [
                {"name": name, "type": "normfactor", "data": None},
                {"name": "scale", "type": "histosys", "data": shapes},
            ]
            samples.append({"name": name, "data": nominal.tolist(), "modifiers": modifiers})
        bounds = [{"name": "signal", "bounds": [[-8, 20]]}]
        self.model = pyhf.Model(
            {"channels": [{"name": "score", "samples": samples}], "parameters": bounds}, poi_name="signal"
        )

    def _bins_of(self, sample, scale):
        scores = sample.scores(self._classifier, scale, self._told)
        return np.where(np.isnan(scores), N_BINS, np.digitize(scores, self._edges))

    def counts(self, sample, scale, weight):
        return np.bincount(self._bins(sample, scale), weight, N_BINS + 1)[:N_BINS]

    def data(self, weights, scale, measured_scale):
        """The bins' contents, then the separate measurement of the scale."""
        counts = sum(self.counts(sample, scale, weight) for sample, weight in weights.items())
        return [*counts, (measured_scale - self._centre) / PRIOR]

    def scale_of(self, parameters):
        return self._centre + PRIOR * parameters[self.model.config.par_slice("scale")][0]


def nearest_step(scale):
    return int(np.clip(round(scale / STEP), -STEPS, STEPS))


def experiment(around, weights, scale, measured_scale):
    """The fitted signal strength, and twice the log likelihood ratio of the true one, which is 1."""
    step, seen = nearest_step(measured_scale), set()
    while step not in seen:
        seen.add(step)
        likelihood = around(step)
        data = likelihood.data(weights, scale, measured_scale)
        best, free = pyhf.infer.mle.fit(data, likelihood.model, return_fitted_val=True)
        step = nearest_step(likelihood.scale_of(best))
    _, at_truth = pyhf.infer.mle.fixed_poi_fit(1, data, likelihood.model, best.tolist(), return_fitted_val=True)
    return best[likelihood.model.config.poi_index], at_truth - free


def expected_error(likelihood, samples, scale, *, scale_is_known):
    """From the curvature of the profile likelihood, for data that equal the expectation."""
    model, data = likelihood.model, likelihood.data({s: s.weight for s in samples}, scale, scale)
    fixed = [scale_is_known and name == "scale" for name in model.config.par_order]

    def cost(strength):
        return pyhf.infer.mle.fixed_poi_fit(strength, data, model, fixed_params=fixed, return_fitted_val=True)[1]

    return float((2 / (cost(0) + cost(2) - 2 * cost(1))) ** 0.5)  # of the parabola through these three


def measure(classifier, samples, n_experiments):
    around, rng = cache(lambda step: Likelihood(classifier, *samples, step)), np.random.default_rng(0)
    found = {
        "error": expected_error(around(0), samples, 0, scale_is_known=False),
        "error_with_known_scale": expected_error(around(0), samples, 0, scale_is_known=True),
        "shifted": [],
    }
    for scale in TRUE_SCALES:
        strength, ratio = np.array(
            [
                experiment(around, {s: rng.poisson(s.weight) for s in samples}, scale, rng.normal(scale, PRIOR))
                for _ in range(n_experiments)
            ]
        ).T
        found["shifted"].append(
            {
                "scale": scale,
                "experiments": n_experiments,
                "error": expected_error(around(nearest_step(scale)), samples, scale, scale_is_known=False),
                "mean": strength.mean(),
                "spread": strength.std(),
                "coverage_68": np.mean(ratio <= 1),
                "coverage_95": np.mean(ratio <= 3.84),
            }
        )
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--experiments", type=int, default=400)
    parser.add_argument("--settings", type=Path, default=SETTINGS)
    given = parser.parse_args()
    tested = [Sample(given.folder / f"{name}_test.root") for name in ("ttDM_100", "dilepton")]
    results = {}
    for name, changes in TRAININGS.items():
        path = given.folder / "classifiers" / f"fit_{name.split()[0]}.onnx"
        if not path.exists():
            files = {"inputs": given.folder / "ttDM_100.root", "background": given.folder / "dilepton.root"}
            hepreco.train(output=path, settings=given.settings, **files, **changes)
        results[name] = measure(hepreco.Model.load(path), tested, given.experiments)
    given.output.write_text(json.dumps(results, indent=1) + "\n")

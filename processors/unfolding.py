"""Unfold the top pair's mass in dilepton events, and measure the spin correlation D, by fits with pyhf.

usage: python unfolding.py SIMULATION.root CROSS_SECTION DATA.root LUMINOSITY OUT
"""

import sys
from pathlib import Path
from typing import NamedTuple

import mplhep
import numpy as np
import pyhf
from matplotlib.figure import Figure

import hepreco

MASS_EDGES = np.array([320, 400, 480, 600, 800, 1000])
COS = np.linspace(-7 / 8, 7 / 8, 8)  # the centres of the true bins
# The true c_hel is shifted by 2 for each mass bin, so that its one axis has eight bins for each of them.
SHIFT = " + ".join(f"2 * (top_pair(truth).mass >= {edge})" for edge in MASS_EDGES[1:-1])
ANALYSIS = {
    "regions": {"dilepton": "count(leptons) == 2 and sum(leptons.charge) == 0 and count(jets) > 1 and any(jets.btag)"},
    "observables": {
        # Clipped, so that the first and the last bin hold all that lies beyond them.
        "mass": {
            "value": "clip(top_pair(cpt).mass, 320, 999)",
            "bins": [320, 400, 440, 480, 540, 620, 780, 1000],
            "truth": {"value": "clip(top_pair(truth).mass, 320, 999)", "bins": MASS_EDGES.tolist()},
        },
        "c_hel": {
            "value": "clip(top_pair(cpt).c_hel, -1, 0.999)",
            "bins": 6,
            "range": [-1, 1],
            "truth": {"value": f"clip(top_pair(truth).c_hel, -1, 0.999) + {SHIFT}", "bins": 40, "range": [-1, 9]},
        },
    },
}


class Response(NamedTuple):
    """Expected events: (measured, true) bins, then those that are only true, and those that are only measured."""

    matrix: np.ndarray
    misses: np.ndarray
    fakes: np.ndarray
    variance: np.ndarray
    """Of the simulation's sum in each measured bin."""

    @classmethod
    def of(cls, dataset, name, variation="nominal"):
        parts = [dataset.matrices[f"{name}/{part}"] for part in ("response", "misses", "fakes")]
        variance = dataset.histograms[name]["dilepton", variation, :].variances()
        return cls(*(part["dilepton", variation, ...].values() for part in parts), variance)

    @property
    def measured(self):
        return self.matrix.sum(axis=1) + self.fakes

    @property
    def true(self):
        return self.matrix.sum(axis=0) + self.misses


def unfold(response, observed, shapes):
    """The true spectrum and its covariance, from a free factor on each of some reweightings of the true bins."""
    templates = np.vstack([shapes @ response.matrix.T, response.fakes])
    # pyhf adds the samples' uncertainties in quadrature, so each gets its part of the bin's variance.
    uncertainties = np.sqrt(response.variance * templates / templates.sum(axis=0))
    samples = []
    for place, (template, uncertainty) in enumerate(zip(templates, uncertainties, strict=True)):
        modifiers = [{"name": "simulation", "type": "staterror", "data": uncertainty.tolist()}]
        modifiers += [{"name": f"factor_{place}", "type": "normfactor", "data": None}] if place < len(shapes) else []
        samples.append({"name": f"template_{place}", "data": template.tolist(), "modifiers": modifiers})
    model = pyhf.Model({"channels": [{"name": "dilepton", "samples": samples}]}, poi_name=None, validate=False)
    pyhf.set_backend("numpy", pyhf.optimize.minuit_optimizer(strategy=0))
    _, fit = pyhf.infer.mle.fit([*observed, *model.config.auxdata], model, return_result_obj=True)
    places = [model.config.par_slice(f"factor_{place}").start for place in range(len(shapes))]
    spectra, covariance = shapes * response.true, np.array(fit.minuit.covariance)[np.ix_(places, places)]
    return fit.x[places] @ spectra, spectra.T @ covariance @ spectra


def d_of(spectrum):
    """D and its derivative by each true bin, for a c_hel that goes as 1 - D c_hel in each mass bin."""
    cos = np.resize(COS, len(spectrum))
    d = -(spectrum @ cos) / spectrum.sum() / np.mean(cos**2)
    return d, (-cos / np.mean(cos**2) - d) / spectrum.sum()


def measure(responses, observed):
    """The mass spectrum with its covariance, and D with its uncertainty."""
    mass, c_hel = responses["mass"], responses["c_hel"]
    masses, mass_covariance = unfold(mass, observed["mass"], np.eye(len(mass.true)))
    # Acceptance and resolution depend on the mass, so D is fitted with the mass spectrum that the data have.
    like_data, cos = np.repeat(masses / mass.true, len(COS)), np.resize(COS, len(c_hel.true))
    uncorrelated = like_data / (1 - d_of(like_data * c_hel.true)[0] * cos)
    spectrum, covariance = unfold(c_hel, observed["c_hel"], uncorrelated * [1 - cos, 1 + cos] / 2)
    d, gradient = d_of(spectrum)
    return masses, mass_covariance, d, np.sqrt(gradient @ covariance @ gradient)


def draw(responses, mass, covariance, d, d_uncertainty):
    simulated_mass, simulated_d = responses["mass"].true, d_of(responses["c_hel"].true)[0]
    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    widths, cos = np.diff(MASS_EDGES), np.array([-1, 0, 1])
    mplhep.histplot(simulated_mass / widths, MASS_EDGES, yerr=False, label="Simulation", ax=left)
    points = {"histtype": "errorbar", "color": "black", "xerr": True, "label": "Unfolded data"}
    mplhep.histplot(mass / widths, MASS_EDGES, yerr=np.sqrt(np.diag(covariance)) / widths, ax=left, **points)
    left.set(xlabel=r"$m_{t\bar{t}}$ [GeV], with overflows", ylabel="Produced events / GeV")
    right.plot(cos, (1 - simulated_d * cos) / 2, label=f"Simulation: $D = {simulated_d:.3f}$")
    label = rf"Data: $D = {d:.3f} \pm {d_uncertainty:.3f}$"
    low, high = ((1 - (d + shift) * cos) / 2 for shift in (-d_uncertainty, d_uncertainty))
    right.fill_between(cos, low, high, color="black", alpha=0.3, label=label)
    right.set(xlabel=r"$\cos\varphi$", ylabel=r"$(1/\sigma)\ d\sigma / d\cos\varphi$", xlim=(-1, 1))
    left.legend()
    right.legend()
    return figure


def main(simulation, cross_section, data, luminosity, output, **options):
    datasets = {"tt": {"files": simulation, "cross_section": cross_section}, "data": {"files": data, "data": True}}
    results = hepreco.run(hepreco.Analysis(datasets=datasets, luminosity=luminosity, **ANALYSIS), output, **options)
    responses = {name: Response.of(results.datasets["tt"], name) for name in ("mass", "c_hel")}
    observed = {
        name: results.datasets["data"].histograms[name]["dilepton", "nominal", :].values() for name in responses
    }
    measured = measure(responses, observed)
    draw(responses, *measured).savefig(Path(output) / "unfolded.png")
    return measured


if __name__ == "__main__":
    print("D = {2:.3f} +- {3:.3f}".format(*main(*sys.argv[1:])))

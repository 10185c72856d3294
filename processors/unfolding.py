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

MASS_EDGES, COS_EDGES = np.array([320, 400, 480, 620, 1000]), np.linspace(-1, 1, 9)
COS = (COS_EDGES[:-1] + COS_EDGES[1:]) / 2
ANALYSIS = {
    "regions": {"dilepton": "count(leptons) == 2 and sum(leptons.charge) == 0 and count(jets) > 1 and any(jets.btag)"},
    "observables": {
        # Clipped, so that the first and the last bin hold all that lies beyond them.
        "mass": {
            "value": "clip(top_pair(cpt).mass, 320, 999)",
            "bins": [320, 400, 440, 480, 540, 620, 1000],
            "truth": {"value": "clip(top_pair(truth).mass, 320, 999)", "bins": MASS_EDGES.tolist()},
        },
        "c_hel": {
            "value": "clip(top_pair(cpt).c_hel, -1, 0.999)",
            "bins": 6,
            "range": [-1, 1],
            "truth": {"value": "clip(top_pair(truth).c_hel, -1, 0.999)", "bins": COS_EDGES.tolist()},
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
    def true(self):
        return self.matrix.sum(axis=0) + self.misses


def unfold(response, observed, shapes=None):
    """The true spectrum and its covariance, from a free factor on each shape. By default each true bin is one."""
    shapes = np.eye(len(response.true)) if shapes is None else shapes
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
    """D, and its derivative by each bin, for a spectrum of c_hel that goes as 1 - D c_hel."""
    d = -(spectrum @ COS) / spectrum.sum() / np.mean(COS**2)
    return d, (-COS / np.mean(COS**2) - d) / spectrum.sum()


def measure_d(response, observed):
    """D and its uncertainty, from the simulation reweighted to D = 1 and to D = -1."""
    shapes = np.array([1 - COS, 1 + COS]) / (1 - d_of(response.true)[0] * COS) / 2
    spectrum, covariance = unfold(response, observed, shapes)
    d, gradient = d_of(spectrum)
    return d, np.sqrt(gradient @ covariance @ gradient)


def draw(simulated_mass, mass, covariance, simulated_d, d, d_uncertainty):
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
    mass, c_hel = (Response.of(results.datasets["tt"], name) for name in ("mass", "c_hel"))
    observed = {name: h["dilepton", "nominal", :].values() for name, h in results.datasets["data"].histograms.items()}
    spectrum, covariance = unfold(mass, observed["mass"])
    d, uncertainty = measure_d(c_hel, observed["c_hel"])
    draw(mass.true, spectrum, covariance, d_of(c_hel.true)[0], d, uncertainty).savefig(Path(output) / "unfolded.png")
    return spectrum, covariance, d, uncertainty


if __name__ == "__main__":
    print("D = {2:.3f} +- {3:.3f}".format(*main(*sys.argv[1:])))

"""Unfold the top pair's mass in dilepton events, and measure the spin correlation D, by fits with pyhf.

usage: python unfolding.py SIMULATION.root CROSS_SECTION DATA.root LUMINOSITY OUT
"""

import sys
from pathlib import Path
from typing import NamedTuple

import awkward as ak
import mplhep
import numpy as np
import pyhf
from matplotlib.figure import Figure

import hepreco

MASS_EDGES = np.array([320, 400, 480, 600, 800, 1000])  # the first and the last bin also hold all that lies beyond
COS = np.linspace(-7 / 8, 7 / 8, 8)  # the centres of the true bins of c_hel
REGIONS = {"dilepton": "count(leptons) == 2 and sum(leptons.charge) == 0 and count(jets) > 1 and any(jets.btag)"}


def unrolled(tops, mass_edges, n_cos):
    """Both variables on one axis: c_hel, shifted by 2 for each mass bin."""
    shift = " + ".join(f"2 * (top_pair({tops}).mass >= {edge})" for edge in mass_edges)
    n_masses = len(mass_edges) + 1
    value = f"clip(top_pair({tops}).c_hel, -1, 0.999) + {shift}"
    return {"value": value, "bins": n_masses * n_cos, "range": [-1, 2 * n_masses - 1]}


def observable(tops):
    return unrolled(tops, [400, 440, 480, 540, 620, 780], 4) | {"truth": unrolled("truth", MASS_EDGES[1:-1], len(COS))}


def true_pairs(sample):
    events = hepreco.read(sample)
    return hepreco.top_pair(events, hepreco.match_tops(events, hepreco.Selection()(events))), events.genWeight


def without_correlations(sample):
    """A weight that takes away the sample's spin correlations along the three axes."""
    pair, weight = true_pairs(sample)
    sizes = {a: 9 * ak.mean(pair[f"cos_{a}_plus"] * pair[f"cos_{a}_minus"], weight) for a in "krn"}
    terms = (f"{size} * top_pair(truth).cos_{a}_plus * top_pair(truth).cos_{a}_minus" for a, size in sizes.items())
    return f"1 / (1 + {' + '.join(terms)})"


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


def fit(templates, response, observed):
    """A free factor on each template, and their covariance. `response` gives the fakes and the simulation's size."""
    filled, names = response.measured > 0, [f"factor_{place}" for place in range(len(templates))]
    templates, fakes, observed = templates[:, filled], response.fakes[filled], observed[filled]
    precision = np.sqrt(response.variance[filled]) / response.measured[filled]

    def covariance_at(expected):
        """The inverse of the Fisher information, and each bin's variance from the data and the simulation."""
        variance = expected + (precision * expected) ** 2
        return np.linalg.inv(templates / variance @ templates.T), variance

    # pyhf adds the samples' uncertainties in quadrature, so each gets its part of the bin's.
    samples, total = [], templates.sum(axis=0) + fakes
    for place, template in enumerate([*templates, fakes]):
        modifiers = [{"name": "size", "type": "staterror", "data": (precision * np.sqrt(template * total)).tolist()}]
        modifiers += [{"name": name, "type": "normfactor", "data": None} for name in names[place : place + 1]]
        samples.append({"name": f"template_{place}", "data": template.tolist(), "modifiers": modifiers})
    # The fit starts from least squares. A factor that could not fall below zero would bias it.
    covariance, variance = covariance_at(response.measured[filled])
    start = covariance @ (templates / variance @ (observed - fakes))
    free = [{"name": name, "inits": [own], "bounds": [[-1e3, 1e3]]} for name, own in zip(names, start, strict=True)]
    spec = {"channels": [{"name": "dilepton", "samples": samples}], "parameters": free}
    model = pyhf.Model(spec, poi_name=None, validate=False)
    best = pyhf.infer.mle.fit([*observed, *model.config.auxdata], model, tolerance=1e-3)
    factors = best[[model.config.par_slice(name).start for name in names]]
    return factors, covariance_at(factors @ templates + fakes)[0]


def masses_of(spectrum):
    return spectrum.reshape(-1, len(COS)).sum(axis=1)


def d_of(spectrum):
    """D and its derivative by each true bin, for a c_hel that goes as 1 - D c_hel in each mass bin."""
    cos = np.resize(COS, len(spectrum))
    d = -(spectrum @ cos) / spectrum.sum() / np.mean(cos**2)
    return d, (-cos / np.mean(cos**2) - d) / spectrum.sum()


def measure(standard, uncorrelated, observed):
    """The mass spectrum with its covariance, and D with its uncertainty.

    One fit finds both, as the measured mass depends on the spin correlation, and the measured c_hel on the mass.
    Each true mass bin has two templates: with the simulation's correlations, and without.
    """
    in_bin = np.repeat(np.eye(len(MASS_EDGES) - 1), len(COS), axis=1)
    templates = np.vstack([in_bin @ own.matrix.T for own in (standard, uncorrelated)])
    spectra = np.vstack([in_bin * own.true for own in (standard, uncorrelated)])
    factors, covariance = fit(templates, standard, observed)
    spectrum, covariance = factors @ spectra, spectra.T @ covariance @ spectra
    d, gradient = d_of(spectrum)
    return masses_of(spectrum), in_bin @ covariance @ in_bin.T, d, np.sqrt(gradient @ covariance @ gradient)


def draw(response, mass, covariance, d, d_uncertainty):
    simulated_mass, simulated_d = masses_of(response.true), d_of(response.true)[0]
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
    analysis = hepreco.Analysis(
        datasets={"tt": {"files": simulation, "cross_section": cross_section}, "data": {"files": data, "data": True}},
        luminosity=luminosity,
        regions=REGIONS,
        observables={"pair": observable("cpt")},
        weights={"uncorrelated": {"up": without_correlations(simulation), "shape_only": True}},
    )
    found = hepreco.run(analysis, output, **options).datasets
    standard, uncorrelated = (Response.of(found["tt"], "pair", own) for own in ("nominal", "uncorrelated_up"))
    measured = measure(standard, uncorrelated, found["data"].histograms["pair"]["dilepton", "nominal", :].values())
    draw(standard, *measured).savefig(Path(output) / "unfolded.png")
    return measured


if __name__ == "__main__":
    print("D = {2:.3f} +- {3:.3f}".format(*main(*sys.argv[1:])))

"""The bias and coverage of processors/unfolding.py, and its uncertainty on D with a model and with an analytic solver.

docs/unfolding.md has the method and the results. The tables are printed as Markdown.
"""

import argparse
import runpy
import tempfile
from functools import partial
from itertools import pairwise
from pathlib import Path

import awkward as ak
import numpy as np
import vector

import hepreco

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "processors/unfolding.py"))
Response, measure, d_of = (EXAMPLE[name] for name in ("Response", "measure", "d_of"))
FOUR_VECTOR = ("pt", "eta", "phi", "mass")
MOST_JETS = 6  # the hardest, for the solver
TILT = "0.8 + 0.4 * (clip(top_pair(truth).mass, 350, 800) - 350) / 450"


def solved_tops(solver, e):
    """The solver's top and antitop, with their leptons, for each event of the region that it solves."""
    inside = ak.to_numpy(e.in_region)
    jets, leptons, met = ak.pad_none(e.jets[inside], MOST_JETS, clip=True), e.leptons[inside], e.met[inside]
    leptons = ak.to_regular(leptons[ak.argsort(-leptons.charge)])
    momenta = np.full((len(inside), 2, 4), np.nan)
    if inside.any():
        positive, negative = _momenta(leptons).swapaxes(0, 1)
        missing = np.stack([met.px.to_numpy(), met.py.to_numpy()], axis=1).astype(float)
        tagged = ak.to_numpy(ak.fill_none(jets.btag, False))
        momenta[inside] = solver(positive, negative, _momenta(jets), tagged, missing)[:2].swapaxes(0, 1)
    found = vector.array(dict(zip(("px", "py", "pz", "energy"), np.moveaxis(momenta, -1, 0), strict=True)))
    analysers = ak.pad_none(e.leptons[ak.argsort(-e.leptons.charge)][[*FOUR_VECTOR]], 2, clip=True)
    columns = {
        name: ak.from_regular(ak.from_numpy(getattr(found, name).copy(), regulararray=True)) for name in FOUR_VECTOR
    }
    tops = ak.zip(columns | {"analyser": ak.from_regular(analysers)}, depth_limit=2)
    return tops[~np.isnan(tops.pt)]


def _momenta(objects):
    """(events, slots, 4) of px, py, pz and energy, with zeros for an empty slot."""
    vectors = vector.array({name: ak.to_numpy(ak.fill_none(objects[name], 0)).astype(float) for name in FOUR_VECTOR})
    return np.stack([vectors.px, vectors.py, vectors.pz, vectors.energy], axis=-1)


def without_correlations(sample):
    """A weight that takes away the sample's spin correlations along the three axes."""
    events = hepreco.read(sample)
    pair = hepreco.top_pair(events, hepreco.match_tops(events, hepreco.Selection()(events)))
    sizes = {axis: 9 * ak.mean(pair[f"cos_{axis}_plus"] * pair[f"cos_{axis}_minus"]) for axis in "krn"}
    terms = (f"{size} * top_pair(truth).cos_{a}_plus * top_pair(truth).cos_{a}_minus" for a, size in sizes.items())
    return f"1 / (1 + {' + '.join(terms)})"


def simulated(sample, model, solver=None):
    """The example's histograms, with the variations tilted_up and uncorrelated_up, and the solver's c_hel."""
    name = Path(model).stem.replace("-", "_")
    observables = {
        key: observable | {"value": observable["value"].replace("cpt", name)}
        for key, observable in EXAMPLE["ANALYSIS"]["observables"].items()
    }
    definitions = {"in_region": EXAMPLE["ANALYSIS"]["regions"]["dilepton"]}
    if solver:
        definitions["solved"] = partial(solved_tops, solver)
        observables["solver"] = observables["c_hel"] | {"value": "clip(top_pair(solved).c_hel, -1, 0.999)"}
    analysis = hepreco.Analysis(
        datasets={"tt": {"files": sample}},
        models=model,
        definitions=definitions,
        regions={"dilepton": "in_region"},
        observables=observables,
        weights={
            "tilted": {"up": TILT, "shape_only": True},
            "uncorrelated": {"up": f"({TILT}) * {without_correlations(sample)}", "shape_only": True},
        },
    )
    with tempfile.TemporaryDirectory() as folder:
        return hepreco.run(analysis, folder, workers=1, plots=False, chunk_size=5000).datasets["tt"]


def fluctuated(response, rng):
    """The response of another simulated sample of the same size, whose events have weights of 1."""
    matrix, misses, fakes = (rng.poisson(np.maximum(part, 0)).astype(float) for part in response[:3])
    return Response(matrix, misses, fakes, matrix.sum(axis=1) + fakes)


def scaled(response, factor):
    return Response(*(part * factor for part in response[:3]), response.variance * factor**2)


def pseudo_experiments(simulation, nature, fraction, n, rng):
    """For each mass bin and for D: the true value, and each experiment's value and uncertainty.

    `nature` has the responses that the data follow. The data have `fraction` of its events.
    """
    found = []
    for _ in range(n):
        responses = {name: scaled(fluctuated(own, rng), fraction) for name, own in simulation.items()}
        observed = {name: rng.poisson(fraction * own.measured) for name, own in nature.items()}
        masses, covariance, *d = measure(responses, observed)
        found.append([*zip(masses, np.sqrt(np.diag(covariance)), strict=True), d])
    return [*fraction * nature["mass"].true, d_of(nature["c_hel"].true)[0]], *np.transpose(found, (2, 1, 0))


def coverage_rows(true, values, uncertainties):
    edges = EXAMPLE["MASS_EDGES"]
    labels = [f"{low} to {high} GeV" for low, high in pairwise(edges)]
    for label, truth, found, sizes in zip([*labels, "D"], true, values, uncertainties, strict=True):
        pulls, digits = (found - truth) / sizes, 3 if label == "D" else 0
        numbers = (f"{number:.{digits}f}" for number in (truth, found.mean(), sizes.mean()))
        bias = f"{pulls.mean():+.2f} ± {pulls.std() / np.sqrt(len(pulls)):.2f}"
        yield [label, *numbers, bias, f"{np.mean(np.abs(pulls) < 1):.0%}"]


def show(title, header, rows):
    lines = [header, ["---"] * len(header), *rows]
    print(f"{title}\n", *("| " + " | ".join(map(str, line)) + " |" for line in lines), "", sep="\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", type=Path, help="the folder of classical_ttbar.py")
    parser.add_argument("correlated", help="tt-dilepton events that the model has not seen")
    parser.add_argument("uncorrelated", help="the same without spin correlations")
    parser.add_argument("--model", default="cpt")
    parser.add_argument("--experiments", type=int, default=300)
    parser.add_argument("--fraction", type=float, default=0.2, help="the data's size over the simulation's")
    given = parser.parse_args()
    solver = runpy.run_path(str(given.peers / "classical_ttbar.py"))["dilepton"]
    standard, rows = simulated(given.correlated, given.model, solver), []
    for label, name in (("model", "c_hel"), ("solver", "solver")):
        responses = {"mass": Response.of(standard, "mass"), "c_hel": Response.of(standard, name)}
        responses = {key: scaled(response, given.fraction) for key, response in responses.items()}
        expected = {key: response.measured for key, response in responses.items()}
        rows.append([label, f"{expected['c_hel'].sum():.0f}", f"{measure(responses, expected)[3]:.4f}"])
    show("The expected uncertainty on D", ["tops from the", "events", "uncertainty"], rows)

    simulation = {name: Response.of(standard, name) for name in ("mass", "c_hel")}
    for title, variation in (("the Standard Model's D", "tilted_up"), ("D = 0", "uncorrelated_up")):
        nature = {name: Response.of(standard, name, variation) for name in simulation}
        found = pseudo_experiments(simulation, nature, given.fraction, given.experiments, np.random.default_rng(1))
        header = ["", "true", "mean", "uncertainty", "mean pull", "covered"]
        show(f"Pseudo-data with a tilted mass and {title}", header, coverage_rows(*found))

    other = simulated(given.uncorrelated, given.model)
    *_, d, uncertainty = measure(simulation, {name: Response.of(other, name).measured for name in simulation})
    row = [f"{d_of(Response.of(other, 'c_hel').true)[0]:.3f}", f"{d:.3f} ± {uncertainty:.3f}"]
    show("The sample without spin correlations as data", ["true D", "measured"], [row])


if __name__ == "__main__":
    main()

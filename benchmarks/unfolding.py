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
Response, measure, d_of, masses_of = (EXAMPLE[name] for name in ("Response", "measure", "d_of", "masses_of"))
FOUR_VECTOR = ("pt", "eta", "phi", "mass")
LABELS = [f"{low} to {high} GeV" for low, high in pairwise(EXAMPLE["MASS_EDGES"])]
MOST_JETS = 6  # the hardest, for the solver
TEMPLATES = ("nominal", "uncorrelated_up")
FINE_EDGES = [370, 400, 440, 500, 600, 800]  # GeV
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


def without_any_correlation(sample):
    """A weight that takes away the spin correlations at each pair mass. The templates take away only their mean."""
    pair, _ = EXAMPLE["true_pairs"](sample)
    place = np.digitize(pair.mass.to_numpy(), FINE_EDGES)
    products = {a: (pair[f"cos_{a}_plus"] * pair[f"cos_{a}_minus"]).to_numpy() for a in "krn"}
    sizes = {a: 9 * np.bincount(place, own) / np.bincount(place) for a, own in products.items()}

    def weight(e):
        true = hepreco.top_pair(e.events, e.truth)
        place = np.digitize(true.mass.to_numpy(), FINE_EDGES)
        return 1 / (1 + sum(sizes[a][place] * true[f"cos_{a}_plus"] * true[f"cos_{a}_minus"] for a in "krn"))

    return weight


def simulated(sample, model, solver=None):
    """The example's histograms and the solver's, with the pseudo-data's spectra as tilted_up and tilted_down."""
    observables = {"pair": EXAMPLE["observable"](Path(model).stem.replace("-", "_"))}
    definitions = {"in_region": EXAMPLE["REGIONS"]["dilepton"], "decorrelated": without_any_correlation(sample)}
    if solver:
        definitions["solved"] = partial(solved_tops, solver)
        observables["solver"] = EXAMPLE["observable"]("solved")
    analysis = hepreco.Analysis(
        datasets={"tt": {"files": sample}},
        models=model,
        definitions=definitions,
        regions={"dilepton": "in_region"},
        observables=observables,
        weights={
            "tilted": {"up": TILT, "down": f"({TILT}) * decorrelated", "shape_only": True, "generator_level": True},
            "uncorrelated": {"up": EXAMPLE["without_correlations"](sample), "shape_only": True},
        },
    )
    with tempfile.TemporaryDirectory() as folder:
        return hepreco.run(analysis, folder, workers=1, plots=False, chunk_size=5000).datasets["tt"]


def fluctuated(responses, rng):
    """The responses of another sample of the same size. The first has weights of 1, and all share its events."""
    changes = [rng.poisson(np.maximum(part, 0)) / np.maximum(part, 1e-9) for part in responses[0][:3]]
    parts = [[part * change for part, change in zip(own, changes, strict=False)] for own in responses]
    return [Response(matrix, misses, fakes, matrix.sum(axis=1) + fakes) for matrix, misses, fakes in parts]


def scaled(response, factor):
    return Response(*(part * factor for part in response[:3]), response.variance * factor**2)


def pseudo_experiments(simulation, nature, fraction, n, rng):
    """For each mass bin and for D: the true value, and each experiment's value and uncertainty.

    `nature` is the response that the data follow. The data have `fraction` of its events.
    """
    found = []
    for _ in range(n):
        responses = [scaled(own, fraction) for own in fluctuated(simulation, rng)]
        masses, covariance, *d = measure(*responses, rng.poisson(fraction * nature.measured))
        found.append([*zip(masses, np.sqrt(np.diag(covariance)), strict=True), d])
    return [*fraction * masses_of(nature.true), d_of(nature.true)[0]], *np.transpose(found, (2, 1, 0))


def coverage_rows(true, values, uncertainties, expected):
    for label, truth, found, sizes, plain in zip([*LABELS, "D"], true, values, uncertainties, expected, strict=True):
        pulls, digits = (found - truth) / sizes, 3 if label == "D" else 0
        numbers = (f"{number:.{digits}f}" for number in (truth, found.mean(), sizes.mean()))
        bias = f"{pulls.mean():+.2f} ± {pulls.std() / np.sqrt(len(pulls)):.2f}"
        yield [label, *numbers, bias, f"{np.mean(np.abs(pulls) < 1):.0%}", f"{(plain - truth) / sizes.mean():+.2f}"]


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
    for label, name in (("model", "pair"), ("solver", "solver")):
        responses = [scaled(Response.of(standard, name, own), given.fraction) for own in TEMPLATES]
        expected = responses[0].measured
        rows.append([label, f"{expected.sum():.0f}", f"{measure(*responses, expected)[3]:.4f}"])
    show("The expected uncertainty on D", ["tops from the", "events", "uncertainty"], rows)

    simulation = [Response.of(standard, "pair", own) for own in TEMPLATES]
    for title, variation in (("the Standard Model's D", "tilted_up"), ("D = 0", "tilted_down")):
        nature = Response.of(standard, "pair", variation)
        found = pseudo_experiments(simulation, nature, given.fraction, given.experiments, np.random.default_rng(1))
        header = ["", "true", "mean", "uncertainty", "mean pull", "covered", "pull without fluctuations"]
        responses = (scaled(own, given.fraction) for own in simulation)
        masses, _, d, _ = measure(*responses, given.fraction * nature.measured)
        show(f"Pseudo-data with a tilted mass and {title}", header, coverage_rows(*found, [*masses, d]))

    other = Response.of(simulated(given.uncorrelated, given.model), "pair")
    masses, covariance, d, uncertainty = measure(*simulation, other.measured)
    bins = zip(LABELS, masses_of(other.true), masses, np.sqrt(np.diag(covariance)), strict=True)
    rows = [[label, f"{true:.0f}", f"{found:.0f} ± {size:.0f}"] for label, true, found, size in bins]
    rows.append(["D", f"{d_of(other.true)[0]:.3f}", f"{d:.3f} ± {uncertainty:.3f}"])
    show("The sample without spin correlations as data", ["", "true", "measured"], rows)


if __name__ == "__main__":
    main()

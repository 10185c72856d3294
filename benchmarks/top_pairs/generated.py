"""The model on hepreco's own events: its resolution, its draws and probabilities, and the spin correlation."""

from functools import cache
from itertools import pairwise

import awkward as ak
import numpy as np
from sample import jet_indices, numbers, same_jets, selected
from uncertainty import central_range, measured, percent

import hepreco
from hepreco.generate.block import Generation
from hepreco.generate.sample import generate
from hepreco.physics.kinematics import wrap

# Process, events, seed and settings. No model was trained or tuned on these seeds.
SAMPLES = {
    "tt": ("tt", 60_000, 231, {}),
    "dilepton": ("tt-dilepton", 30_000, 232, {}),
    "uncorrelated": ("tt-dilepton", 30_000, 233, {"spin_correlations": False}),
    "resonance": ("tt-resonance", 5000, 234, {}),
}
FILES = {"all-hadronic": "hadronic.root", "lepton+jets": "lepton_jets.root", "dilepton": "dilepton.root"}
DRAWS = 49  # a true value is then equally likely to take any of 50 places among them, and 34 of those are 68%
MASS_EDGES = (340, 380, 420, 460, 500, 550, 600, 700, 800, 1000, 1200)
OBSERVABLES = ("mass", "pt", "rapidity")
THRESHOLD = 400
FEWEST_TOPS = 100


def path_of(work, name):
    process, n_events, seed, settings = SAMPLES[name]
    path = work / f"{process}_{seed}.root"
    if not path.exists():
        generate(process, n_events, path, seed=seed, settings=Generation(**settings))
    return path


@cache
def _predicted(model, path):
    """The sample, the model's tops, and the pairs from those, from the draws and from the truth."""
    sample = selected(path)
    tops = model(sample.events, draws=DRAWS)
    return sample, tops, *(hepreco.top_pair(sample.events, each) for each in (tops, tops.draws, sample.truth))


def resolution(given):
    sample, tops, *_ = _predicted(given.model, path_of(given.work, "tt"))
    ours, true = ({name: numbers(t[name]) for name in ("pt", "rapidity", "phi")} for t in (tops, sample.truth))
    straight, crossed = (
        np.hypot(ours["rapidity"] - true["rapidity"][:, order], wrap(ours["phi"] - true["phi"][:, order])).sum(axis=1)
        for order in ([0, 1], [1, 0])
    )
    cells = []
    for name, values in true.items():
        paired = np.where((crossed < straight)[:, None], values[:, ::-1], values)
        miss = wrap(ours[name] - paired) if name == "phi" else ours[name] - paired
        cells.append(measured(lambda relative: 100 * np.median(relative), np.abs(miss / paired), digits=2))
    yield "tt: median of |predicted - true| / |true|, in %", ["events", *true], [[len(tops), *cells]]

    _, _, pair, _, true_pair = _predicted(given.model, path_of(given.work, "resonance"))
    ratio = numbers(pair.mass / true_pair.mass)
    bias = measured(lambda ratio: 100 * (np.median(ratio) - 1), ratio)
    width = measured(lambda ratio: 100 * central_range(ratio) / 2 / np.median(ratio), ratio)
    yield "A resonance of 2.5 TeV: the pair mass, in %", ["events", "bias", "width"], [[len(ratio), bias, width]]


def posterior(given):
    paths = {"tt": path_of(given.work, "tt"), "tt-dilepton": path_of(given.work, "dilepton")}
    paths |= {f"Delphes, {channel}": given.files / name for channel, name in FILES.items()}
    coverages, spectra = [], {}
    for label, path in paths.items():
        sample, _, *pairs = _predicted(given.model, path)
        point, draws, true = (numbers(pair.mass) for pair in pairs)
        places = [(numbers(pairs[1][name]) < numbers(pairs[2][name])[:, None]).sum(axis=1) for name in OBSERVABLES]
        rows = {label: np.ones(len(true), bool)}
        if label == "tt-dilepton":
            rows["the same, with both leptons selected"] = sample.in_channel("dilepton")
        for name, kept in rows.items():
            coverages.append([name, kept.sum(), *(measured(percent, ((p >= 8) & (p < 42))[kept]) for p in places)])
        if label == "tt":
            spectra["tt, predictions"] = _excess(point[:, None], true)
        spectra[label] = _excess(draws, true)
    yield "True pairs within the draws' central 68%, in %", ["sample", "events", "mass", "pT", "rapidity"], coverages
    bins = [f"{low}-{high}" for low, high in pairwise(MASS_EDGES)]
    rows = list(zip(bins, *spectra.values(), strict=True))
    yield "The draws' spectrum of the pair mass over the true one, less 1, in %", ["GeV", *spectra], rows


def _excess(masses, true):
    return [
        measured(
            lambda ours, theirs: 100 * (ours.sum() / theirs.sum() - 1),
            ((masses >= low) & (masses < high)).mean(axis=1),
            (true >= low) & (true < high),
        )
        for low, high in pairwise(MASS_EDGES)
    ]


def probabilities(given):
    sample, tops, *_ = _predicted(given.model, path_of(given.work, "tt"))
    jets, has_lepton = jet_indices(tops), ak.to_numpy(~ak.is_none(tops.neutrino, axis=1))
    leptonic_charge = numbers(sample.truth.charge * ~sample.truth.hadronic)
    same_lepton = ~has_lepton[:, :, None] | (numbers(tops.charge)[:, :, None] == leptonic_charge[:, None])
    right = (same_jets(jets, _each_jet_once(sample.true_jets)) & same_lepton).any(axis=2)
    kinds = {"three jets": (jets >= 0).all(axis=2), "b jet and lepton": has_lepton & (jets[..., 0] >= 0)}
    kinds["the others"] = ~np.any(list(kinds.values()), axis=0)
    stated, rows = numbers(tops.p_jets), []
    for tenth in range(10):
        cells = []
        for kind in kinds.values():
            kept = kind & (np.minimum(10 * stated, 9).astype(int) == tenth)
            excess = right[kept] - stated[kept]
            cells.append(measured(percent, excess) if len(excess) >= FEWEST_TOPS else "")
        rows.append([f"{tenth / 10}-{(tenth + 1) / 10}", *cells])
    yield "tt: the fraction of tops whose jets are right, less their mean p_jets, in points", ["p_jets", *kinds], rows


def _each_jet_once(jets):
    """A top whose quarks share a jet has left only two jets, and those are what p_jets speaks of."""
    is_repeat = np.tril(jets[..., :, None] == jets[..., None, :], -1).any(axis=-1)
    return np.where(is_repeat, -1, jets)


def spin(given):
    paths = {
        "Standard Model": path_of(given.work, "dilepton"),
        "no correlations": path_of(given.work, "uncorrelated"),
        "Delphes": given.files / FILES["dilepton"],
    }
    rows = []
    for label, path in paths.items():
        sample, tops, point, draws, true = _predicted(given.model, path)
        kept = sample.in_channel("dilepton") & ak.to_numpy(ak.all(~ak.is_none(tops.neutrino, axis=1), axis=1))
        for highest in (np.inf, THRESHOLD):
            cells = []
            for pair in (true, point, draws):
                c_hel, mass = (numbers(pair[name])[kept].reshape(kept.sum(), -1) for name in ("c_hel", "mass"))
                sums = (c_hel * (mass < highest)).sum(axis=1), (mass < highest).sum(axis=1)
                cells.append(measured(lambda total, count: -3 * total.sum() / count.sum(), *sums, digits=3))
            rows.append([label, "all" if highest == np.inf else f"below {highest} GeV", *cells])
    yield "D in selected dilepton events", ["sample", "pair mass", "true", "predictions", "draws"], rows

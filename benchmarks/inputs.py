"""How well `cpt` and MET do on Delphes and PHYSLITE files, and what a run on them costs.

usage: python benchmarks/inputs.py FILE...
"""

import sys
import tempfile

import awkward as ak
import numpy as np
from speed.timing import in_python

import hepreco
from hepreco.io.event_file import EventFile

FEWEST_TO_TIME = 5000  # events


def pt_resolution(events, model, objects):
    """The median of |predicted - true| / true in selected events, with its uncertainty from resampling the events."""
    predicted, true = model(events), hepreco.match_tops(events, objects)
    usable = objects.passed & (ak.num(true) == 2) & (ak.num(predicted) == 2)
    predicted, true = (ak.to_regular(tops[usable]) for tops in (predicted, true))

    def distance(tops):
        turn = (tops.phi - true.phi + np.pi) % (2 * np.pi) - np.pi
        return ak.sum(np.hypot(tops.rapidity - true.rapidity, turn), axis=1).to_numpy()

    pt = predicted.pt.to_numpy()
    pt = np.where((distance(predicted[:, ::-1]) < distance(predicted))[:, None], pt[:, ::-1], pt)
    return np.abs(pt / true.pt.to_numpy() - 1)


def median_of(errors):
    resampled = [
        np.median(errors[rows]) for rows in np.random.default_rng(0).integers(len(errors), size=(500, len(errors)))
    ]
    return f"{100 * np.median(errors):.1f} +- {100 * np.std(resampled):.1f}% on {errors.size} tops"


def met_resolution(events):
    """The root mean square of either component's residual."""
    found, true = ((met.pt * np.exp(1j * met.phi)).to_numpy() for met in (events.MET, events.GenMET))
    rms = np.sqrt(np.mean(np.abs(found - true) ** 2) / 2)
    return f"{rms:.1f} +- {rms / np.sqrt(4 * len(true)):.1f} GeV"


def cost(path, model):
    """A whole run without figures, over reading its branches with uproot and running the network on ready objects."""
    import uproot

    fields = ("pt", "eta", "phi", "mass", "pdgId", "genPartIdxMother")
    wanted = model.selection.branches() | {"genWeight", *(f"GenPart_{field}" for field in fields)}
    with EventFile.open(path) as file:
        events, tree = file.events(wanted), file._store._tree.name
        stored = list(file._store._held)

    def floor():
        with uproot.open(path, array_cache=None) as file:
            branches = file[tree]
            for name in stored:
                branches[name].array()
        model(events)

    def run():
        with tempfile.TemporaryDirectory() as folder:
            hepreco.run(hepreco.Analysis(datasets={"tt": {"files": path}}), folder, plots=False, workers=1)

    least, ours = in_python(floor, run)
    return f"{ours:.2f} s, {ours / least:.2f} times the {least:.2f} s of reading {len(stored)} branches and running cpt"


def main(paths):
    model, every = hepreco.Model.load("cpt"), []
    for path in paths:
        events = hepreco.read(path)
        every.append(pt_resolution(events, model, hepreco.Selection()(events)))
        print(f"{path}: pT resolution {median_of(every[-1])}; MET resolution {met_resolution(events)}")
        if len(events) >= FEWEST_TO_TIME:
            print(f"  a run takes {cost(path, model)}")
    if len(paths) > 1:
        print(f"together: pT resolution {median_of(np.concatenate(every))}")


if __name__ == "__main__":
    main(sys.argv[1:])

"""Compares a run's rejections with those that ATLAS's puma computes from the same scores.

usage: python benchmarks/puma_check.py PUMA_PYTHON [TRACKS.root]

Without a file, atlas-ftag-tools writes its mock HDF5 file, and a tagger is trained on that. puma-hep pins older
releases of NumPy and matplotlib, so it lives in an environment of its own.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import awkward as ak
import numpy as np

import hepreco

MOCK = """
import sys
from ftag import get_mock_file
from ftag.hdf5 import H5Writer
plain, mock = get_mock_file(60_000, sys.argv[1] + ".plain", num_tracks=10)
writer = H5Writer.from_file(plain, dst=sys.argv[1], variables={"jets": None, "tracks": None}, shuffle=False)
writer.write({name: mock[name][:] for name in ("jets", "tracks")})
writer.close()
"""
PUMA = """
import json, sys, numpy as np
from ftag import Cuts, Flavours
from ftag.utils import calculate_rejection, get_discriminant
jets = np.load(sys.argv[1])
jets = Cuts.from_list(["pt >= 25e3", "pt < 250e3", "eta >= -2.5", "eta <= 2.5"])(jets).values
points = np.array([0.6, 0.7, 0.77, 0.85])
classes = [Flavours.bjets, Flavours.cjets, Flavours.ujets]
def db(tagger, flavour):
    return get_discriminant(flavour.cuts(jets).values, tagger, Flavours.bjets, classes, {"fc": 0.2, "fu": 0.8})
print(json.dumps({
    tagger: {
        name: calculate_rejection(db(tagger, classes[0]), db(tagger, flavour), points).tolist()
        for name, flavour in zip(("c", "light"), classes[1:])
    }
    for tagger in sys.argv[2:]
}))
"""


def main(folder, puma_python, path=None):
    model, stored = "gn2", ()
    if path is None:
        path, model, stored = folder / "mock.h5", folder / "trained.onnx", ("MockTagger",)
        subprocess.run([puma_python, "-c", MOCK, path], check=True)
        hepreco.train(path, model, task="flavour", track_outputs=False, track_variables="atlas", epochs=1)
    analysis = hepreco.Analysis(datasets={"x": {"files": path}}, models=model, stored_taggers=stored)
    hepreco.run(analysis, folder / "out", workers=1, plots=False)

    events, name = hepreco.read(path), Path(model).stem
    scores = hepreco.Model.load(model)(events)
    tagged = ~ak.is_none(scores, axis=1)
    jets, scores = ak.flatten(events.Jet[tagged]), ak.flatten(scores[tagged])
    columns = {"pt": 1000 * jets.pt, "eta": jets.eta, "HadronConeExclTruthLabelID": jets.hadronFlavour}
    for p in ("pb", "pc", "pu"):
        columns |= {f"{name}_{p}": scores[p]} | {f"{tagger}_{p}": jets[f"{tagger}_{p}"] for tagger in stored}
    np.save(folder / "jets.npy", np.rec.fromarrays(list(map(np.asarray, columns.values())), names=list(columns)))
    theirs = json.loads(subprocess.check_output([puma_python, "-c", PUMA, folder / "jets.npy", name, *stored]))
    ours = json.loads((folder / "out/summary.json").read_text())["tagging"]["x"]
    for tagger, by_flavour in theirs.items():
        for flavour, rejections in by_flavour.items():
            for (percent, row), rejection in zip(
                ours[tagger]["rejection"]["pT < 250 GeV"].items(), rejections, strict=True
            ):
                value, error = row[flavour].values()
                puma = f"puma {rejection:.4g}, {value / rejection - 1:+.2%}"
                print(f"{tagger}, {flavour} at {percent}%: {value:.4g} +- {error:.2g}; {puma}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *sys.argv[1:])

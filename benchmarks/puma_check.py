"""Compares the rejections of a results folder with those that ATLAS's puma computes from the same scores.

usage: python benchmarks/puma_check.py TRACKS.root PUMA_PYTHON

puma-hep pins older releases of NumPy and matplotlib, so it lives in an environment of its own.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import awkward as ak
import numpy as np

import hepreco

PUMA = """
import json, sys, numpy as np
from ftag.utils import calculate_rejection
jets = np.load(sys.argv[1])
b = jets["flavour"] == 5
print(json.dumps({
    name: calculate_rejection(
        jets["db"][b], jets["db"][jets["flavour"] == code], np.array([0.6, 0.7, 0.77, 0.85]),
        sig_weights=jets["weight"][b], bkg_weights=jets["weight"][jets["flavour"] == code],
    ).tolist()
    for name, code in (("c", 4), ("light", 0))
}))
"""


def main(path, puma_python, folder):
    analysis = hepreco.Analysis(datasets={"tt": {"files": path}}, models="gn2", friend_trees=True)
    results = hepreco.run(analysis, folder, plots=False)
    (friend,) = results.provenance["friends"]
    db = hepreco.read(folder / friend, hepreco.Layout(tree="Friends")).gn2.db
    events = hepreco.read(path)
    kept = np.isfinite(db) & (events.Jet.pt < 250)
    columns = {"db": db, "flavour": events.Jet.hadronFlavour, "weight": ak.ones_like(db) * events.genWeight}
    np.savez(folder / "jets.npz", **{name: np.asarray(ak.flatten(column[kept])) for name, column in columns.items()})
    theirs = json.loads(subprocess.check_output([puma_python, "-c", PUMA, folder / "jets.npz"]))
    ours = json.loads((folder / "summary.json").read_text())["tagging"]["tt"]["gn2"]["rejection"]["pT < 250 GeV"]
    for flavour, rejections in theirs.items():
        for (percent, row), rejection in zip(ours.items(), rejections, strict=True):
            value, error = row[flavour].values()
            print(f"{flavour} at {percent}%: {value:.2f} +- {error:.2f}; puma {rejection:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], sys.argv[2], Path(scratch))

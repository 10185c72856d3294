"""How often a top model and the chi-square find the right triplet in SPANet's all-hadronic ttbar sample.

usage: python benchmarks/spanet.py FILE.h5 [MODEL...]

The file has no MET, which is taken as zero. Both methods get the same jets: all that the file has.
"""

import sys

import awkward as ak
import h5py
import numpy as np

import hepreco
from hepreco.physics.chi_square import best_triplets


def right_share(found, true):
    """`found` and `true` are (events, 2, 3), with -1 for no jet."""
    whole = (true >= 0).all(axis=2)
    right = (np.sort(true)[:, :, None] == np.sort(found)[:, None]).all(axis=3).any(axis=2)[whole]
    return f"{right.mean():.1%} +- {np.sqrt(right.var() / len(right)):.1%} of {len(right)} tops"


def main(path, names):
    with h5py.File(path) as file:
        source = {name: column[:] for name, column in file["INPUTS/Source"].items()}
        true = np.array([[file[f"TARGETS/{top}/{quark}"][:] for quark in ("b", "q1", "q2")] for top in ("t1", "t2")])
    real, true = source.pop("MASK"), true.transpose(2, 0, 1)
    source["btag"] = source["btag"] > 0
    jets = ak.unflatten(ak.zip({name: column[real] for name, column in source.items()}), real.sum(axis=1))
    objects = hepreco.Objects(jets=jets, met=ak.zip(dict.fromkeys(("pt", "phi"), np.zeros(len(jets)))))

    table = objects.table("jets")
    triplets = best_triplets(table, objects.btagged, np.full(len(jets), 2))
    found = np.full(true.shape, -1)
    found[triplets.event, triplets.position] = table["index"][triplets["jets"]]
    print(f"chi-square: {right_share(found, true)}")
    for name in names:
        found = ak.to_numpy(ak.fill_none(hepreco.Model.load(name).predict(objects).jets, -1))
        print(f"{name}: {right_share(found, true)}")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:] or ["cpt"])

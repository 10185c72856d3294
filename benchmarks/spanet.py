"""How often a top model and the chi-square find the right triplet in SPANet's all-hadronic ttbar sample.

usage: python benchmarks/spanet.py FILE.h5 [MODEL...]

The file has no MET, which is taken as zero. Both methods get the same jets: those of the model's selection, and then
all that the file has. A top counts if its three jets are among them.
"""

import sys

import awkward as ak
import h5py
import numpy as np

import hepreco
from hepreco.systems.tops.chi_square import best_triplets


def compare(model, source, kept, true):
    """Whether the model, and the chi-square, finds each top. `true` is (events, 2, 3), with -1 for no jet."""
    columns = source | {"index": np.indices(kept.shape)[1]}
    jets = ak.unflatten(ak.zip({name: column[kept] for name, column in columns.items()}), kept.sum(axis=1))
    objects = hepreco.Objects(jets=jets, met=ak.zip(dict.fromkeys(("pt", "phi"), np.zeros(len(jets)))))
    ours = ak.to_numpy(ak.fill_none(model.predict(objects).jets, -1))

    triplets = best_triplets(objects.table("jets"), objects.btagged, np.full(len(jets), 2))
    theirs = np.full(true.shape, -1)
    theirs[triplets.event, triplets.position] = objects.table("jets")["index"][triplets["jets"]]

    whole = ((true >= 0) & kept[np.arange(len(kept))[:, None, None], true]).all(axis=2)
    return [(np.sort(true)[:, :, None] == np.sort(found)[:, None]).all(3).any(2)[whole] for found in (ours, theirs)]


def main(path, names):
    with h5py.File(path) as file:
        source = {name: column[:] for name, column in file["INPUTS/Source"].items()}
        true = np.array([[file[f"TARGETS/{top}/{quark}"][:] for quark in ("b", "q1", "q2")] for top in ("t1", "t2")])
    stored, source["btag"] = source.pop("MASK"), source["btag"] > 0
    for model in map(hepreco.Model.load, names):
        cuts = model.selection.jets
        selected = stored & (source["pt"] >= cuts.min_pt) & (np.abs(source["eta"]) <= cuts.max_eta)
        for label, kept in (("selected", selected), ("all", stored)):
            ours, theirs = compare(model, source, kept, true.transpose(2, 0, 1))
            lead = ours.astype(float) - theirs
            print(
                f"{model.name}, {label} jets, {len(lead)} tops: {ours.mean():.1%} against the chi-square's "
                f"{theirs.mean():.1%}; a lead of {lead.mean():.1%} +- {lead.std() / len(lead) ** 0.5:.1%}"
            )


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:] or ["cpt"])

"""Times gn2, from ROOT file to scores, beside a GN2 of the paper's size that is called one jet at a time.

usage: python benchmarks/tagger.py TRACKS.root

The large network is untrained, which costs the same to run, and is given its inputs ready in memory.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import awkward as ak
import numpy as np

import hepreco
from hepreco.nn.tagger import PRESETS, Tagger
from hepreco.reading import EventFile
from hepreco.tasks.flavour import Jets
from hepreco.training.export import export

EVENTS = 20_000
SINGLE_JETS = 3000


def seconds(function):
    def once():
        start = time.process_time()
        function()
        return time.process_time() - start

    function()
    return statistics.median(once() for _ in range(3))


def main(path):
    gn2 = hepreco.Model.load("gn2")
    card = gn2.card

    def read():
        with EventFile.open(path) as file:
            return file.events(gn2.selection.branches() | card.branches(), stop=EVENTS)

    features = Jets.of(read(), gn2.selection, card.track_cuts, card.track_variables).features(card.track_variables)
    jets = [rows[None] for rows in np.split(features["objects"], features.offsets[1:])[:SINGLE_JETS]]
    with tempfile.TemporaryDirectory() as folder:
        network = Tagger(PRESETS["gn2-paper"], card.track_variables, features["objects"], track_outputs=False).eval()
        export(network, card, lambda objects: {"objects": objects}, jets[:3], Path(folder, "large.onnx"))
        large = hepreco.Model.load(Path(folder, "large.onnx"))

    n_jets = ak.count(gn2(read()).db)
    theirs = seconds(lambda: [large.network({"objects": jet}) for jet in jets]) / len(jets)
    print(f"paper-size GN2, one jet a call: {1 / theirs:.0f} jets a second")
    for tracks in (False, True):
        ours = seconds(lambda tracks=tracks: gn2(read(), tracks=tracks)) / n_jets
        print(f"gn2 from the file, {tracks=}: {1 / ours:.0f} jets a second, {theirs / ours:.1f} times as many")


if __name__ == "__main__":
    main(sys.argv[1])

"""The models, as an analyst's own processor calls them."""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import awkward as ak
import numpy as np
from coffea.nanoevents import NanoAODSchema, NanoEventsFactory
from timing import in_python

import hepreco
from hepreco.batching import run_batches
from hepreco.io.event_file import EventFile
from hepreco.learning import model_format
from hepreco.systems.flavour.card import Jets
from hepreco.systems.flavour.network.tagger import PRESETS, Tagger
from hepreco.training.export import export


def models(inputs):
    warnings.filterwarnings("ignore", module="coffea")  # of cross-references that these files do not have
    for sample in inputs.top_samples:
        for n in (2000, 20_000):
            yield _beside_the_network(inputs.file(sample, n), hepreco.Model.load("cpt"), f"{n} {sample} events")
    yield from _tagger(inputs.file("tracks", 10_000))
    for name, sample, n in (
        ("gn2", "tracks", 10_000),
        ("ttdm", "ttDM", 400_000),
        ("filter-upsilon4s", "upsilon", 10_000),
    ):
        model = hepreco.Model.load(name)
        small, large = in_python(*(partial(_from_file, model, inputs.file(sample, size)) for size in (n // 10, n)))
        yield f"{name}, file to scores: {1e6 * large / n:.1f} us an event; {large / small:.1f} times a tenth's time"


def _read(model, path):
    with EventFile.open(path) as file:
        return file.events(model.selection.branches() | model.card.branches())


def _from_file(model, path, **options):
    return model(_read(model, path), **options)


def _beside_the_network(path, model, label):
    """The branches have been read by the first call, as they would be by an analysis's own selection."""
    events = NanoEventsFactory.from_root({str(path): "Events"}, schemaclass=NanoAODSchema).events()
    ready = []
    for _ in run_batches(lambda batch: ready.append(batch) or {}, model.card.features(model.selection(events))):
        pass
    bare, whole = in_python(lambda: [model.network(batch) for batch in ready], partial(model, events), repeats=5)
    return f"cpt on {label}: {1e6 * whole / len(events):.1f} us each, {whole / bare - 1:.0%} more than onnxruntime"


def _tagger(path):
    """The large network is untrained, which costs the same to run, and is given its inputs ready in memory."""
    gn2 = hepreco.Model.load("gn2")
    card = gn2.card
    features = Jets.of(_read(gn2, path), gn2.selection, card.track_cuts, card.track_variables).features(
        card.track_variables
    )
    jets = [rows[None] for rows in np.split(features["objects"], features.offsets[1:])[:1000]]
    with tempfile.TemporaryDirectory() as folder:
        network = Tagger(PRESETS["gn2-paper"], card.track_variables, features["objects"], track_outputs=False).eval()
        bare = card.model_copy(update={"outputs": ("flavour",)})
        export(
            network, bare, lambda objects: {"objects": objects}, jets[:3], Path(folder, "large.onnx"), model_format()
        )
        large = hepreco.Model.load(Path(folder, "large.onnx"))
    theirs, ours = in_python(lambda: [large.network({"objects": jet}) for jet in jets], partial(_from_file, gn2, path))
    theirs, ours = len(jets) / theirs, ak.count(_from_file(gn2, path).db) / ours
    yield f"gn2, file to scores: {ours:.0f} jets a second, {ours / theirs:.0f} times a paper-size GN2's, one jet a call"

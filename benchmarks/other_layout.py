"""Trains GN2 and both baselines on a public jet sample that is not NanoAOD, and compares them on its other file.

usage: python benchmarks/other_layout.py FOLDER    (with tracks_train.root and tracks_validation.root)
"""

import sys
import tempfile
import time
from pathlib import Path

import awkward as ak
import numpy as np
from scipy.stats import mannwhitneyu

import hepreco
from hepreco.learning import load_recipe
from hepreco.report.terminal import show_table
from hepreco.systems.flavour.summary import FlavourSummary

SETTINGS = Path(__file__).parents[1] / "processors/training/one_jet_per_entry.yaml"
TAGGERS = {
    "gn2": {},
    "deep_sets": {"network": "deep-sets", "epochs": 10},  # as long as gn2 takes
    "likelihood": {"network": "likelihood", "track_variables": ["signedD0", "signedZ0SinTheta"]},
}


def main(data, folder):
    settings = load_recipe(SETTINGS).settings
    for name, overrides in TAGGERS.items():
        start = time.process_time()
        hepreco.train(data / "tracks_train.root", folder / f"{name}.onnx", SETTINGS, **overrides)
        print(f"{name}: {time.process_time() - start:.0f} s")
    analysis = hepreco.Analysis(
        datasets={"jets": {"files": str(data / "tracks_validation.root"), "data": False}},
        models=[str(folder / f"{name}.onnx") for name in TAGGERS],
        layout=settings.layout,
        selection={"btag": "none", "met": "none"},
    )
    show_table(next(FlavourSummary(hepreco.run(analysis, folder, plots=False)).tables()))

    # The rejections rest on few jets. The area under the curve uses them all, and resampling gives paired errors.
    events = hepreco.read(data / "tracks_validation.root", settings.layout)
    scores = {name: ak.firsts(hepreco.Model.load(folder / f"{name}.onnx")(events).db).to_numpy() for name in TAGGERS}
    is_b = ak.firsts(events.Jet.hadronFlavour).to_numpy() == 5

    def areas(jets):
        b, others = jets[is_b[jets]], jets[~is_b[jets]]
        return np.array([mannwhitneyu(db[b], db[others]).statistic / len(b) / len(others) for db in scores.values()])

    found = areas(np.arange(len(is_b)))
    resampled = np.array([areas(jets) for jets in np.random.default_rng(0).integers(len(is_b), size=(300, len(is_b)))])
    for name, area, error in zip(scores, found, (resampled[:, :1] - resampled).std(axis=0), strict=True):
        print(f"{name}: AUC of b against the rest {area:.4f}; gn2 leads by {found[0] - area:.4f} +- {error:.4f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))

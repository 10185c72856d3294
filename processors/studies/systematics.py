"""Classifiers, trained in several ways, under wrongly calibrated jets: in our set-up, and in that of Matorras et al.

FOLDER holds the samples, as dilepton*.root and ttDM_100*.root; `make systematics-studies` makes them and runs this.
The models are kept there.
"""

import argparse
import json
from pathlib import Path
from typing import NamedTuple

import yaml

import hepreco

TTDM = yaml.safe_load((Path(__file__).parents[1] / "training/ttdm.yaml").read_text())
TRAININGS = {
    "nominal": {"augmentation": {}, "steadiness": None},
    "smeared": {"augmentation": {"jet_resolution": 0.2}, "steadiness": None},
    "augmented": {"steadiness": None},
    "steady_scores": {"steadiness": {"scores": 0.1}},
    "steady": {},
}
OBJECTS = ("jets[0]", "jets[1]", "leptons[0]", "leptons[1]")
LABORATORY = [*(f"{name}.p{axis}" for name in OBJECTS for axis in "xyz"), "met.px", "met.py"]
SCAN = {"jet_scale": [-0.2, 0.2, 0.5], "jet_resolution": [0.2, 0.5]}


class SetUp(NamedTuple):
    training_files: tuple
    test_files: str
    settings: dict
    trainings: dict
    """For each algorithm."""


OURS = {
    "mlp": ("nominal", "augmented", "steady_scores", "steady"),
    "bdt": ("nominal", "augmented"),
    "svm": ("nominal", "augmented", "steady"),
    "linear": ("nominal", "augmented", "steady"),
}
THEIRS = dict.fromkeys(("mlp", "mlp-small", "bdt", "svm", "fisher"), ("nominal", "smeared"))
RAW = {"variables": LABORATORY, "epochs": 15, "batch_size": 128}
SET_UPS = {
    "ours": SetUp(("", "_more"), "_test", TTDM, OURS),
    "talk": SetUp(("_small",), "_test", RAW, THEIRS),
    "talk_particles": SetUp(("_particle",), "_particle_test", RAW, THEIRS),
}


def trained(folder, name, algorithm, training):
    """The path of that model, which is trained unless it is there."""
    path, set_up = folder / "classifiers" / f"{name}_{algorithm.replace('-', '_')}_{training}.onnx", SET_UPS[name]
    settings = set_up.settings | TRAININGS[training]
    if algorithm != "mlp":
        settings |= {"network": algorithm}
    if name == "ours" and algorithm in ("svm", "linear"):  # their one layer has further to go in as few steps
        settings |= {"learning_rate": 0.03}
    if not path.exists():
        signal, background = (
            [folder / f"{sample}{part}.root" for part in set_up.training_files] for sample in ("ttDM_100", "dilepton")
        )
        hepreco.train(signal, path, background=background, **settings)
    return path


def study(folder, name, algorithms):
    """Each model's efficiencies at each point of the scan."""
    set_up = SET_UPS[name]
    models = {
        trained(folder, name, algorithm, training): {"set_up": name, "algorithm": algorithm, "training": training}
        for algorithm, trainings in set_up.trainings.items()
        for training in trainings
        if algorithm in (algorithms or set_up.trainings)
    }
    samples = {"ttDM": "ttDM_100", "tt": "dilepton"}
    analysis = hepreco.Analysis(
        datasets={group: {"files": str(folder / f"{file}{set_up.test_files}.root")} for group, file in samples.items()},
        signals="ttDM",
        models=[str(path) for path in models],
        scan=SCAN,
    )
    hepreco.run(analysis, folder / f"systematics_{name}", workers=1, plots=False)
    scans = json.loads((folder / f"systematics_{name}/summary.json").read_text())["robustness"]["ttDM"]
    return [
        model | {"variation": point["variation"], "size": point["size"]} | _rounded(point["metrics"])
        for path, model in models.items()
        for point in scans[path.stem]
    ]


def _rounded(metrics):
    return {name: [round(found["value"], 5), round(found["error"], 5)] for name, found in metrics.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--set-ups", nargs="+", choices=SET_UPS, default=list(SET_UPS))
    parser.add_argument("--algorithms", nargs="+", help="by default all those of each set-up")
    given = parser.parse_args()
    rows = [row for name in given.set_ups for row in study(given.folder, name, given.algorithms)]
    given.output.write_text("[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n")

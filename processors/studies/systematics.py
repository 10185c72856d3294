"""Matorras et al.'s study: each algorithm, trained with and without augmentation, under wrongly calibrated jets.

FOLDER holds dilepton.root and ttDM_MASS.root, and a NAME_test.root for each; `make systematics-studies` makes them and
runs this. The models are kept there.
"""

import argparse
import itertools
import json
from pathlib import Path

import hepreco

ALGORITHMS = ("mlp", "mlp-small", "bdt", "svm", "linear", "fisher")
TRAININGS = {
    "none": {},
    "smear_5": {"jet_resolution": 0.05},
    "smear_20": {"jet_resolution": 0.2},
    "smear_50": {"jet_resolution": 0.5},
    "scale_20": {"jet_scale": 0.2},
}
AT_OTHER_MASSES = ("none", "smear_20")
SCAN = {"jet_scale": [-0.2, 0.2, 0.5], "jet_resolution": [0.1, 0.2, 0.5]}


def study(folder, mass, algorithms, n_seeds):
    """Each model's efficiencies at each point of the scan."""
    models = {}
    for algorithm, training, seed in itertools.product(
        algorithms, TRAININGS if mass == 100 else AT_OTHER_MASSES, range(n_seeds)
    ):
        path = folder / "classifiers" / f"m{mass}_{algorithm.replace('-', '_')}_{training}_{seed}.onnx"
        models[path] = {"mass": mass, "algorithm": algorithm, "training": training, "seed": seed}
        if not path.exists():
            settings = {"network": algorithm, "augmentation": TRAININGS[training], "seed": seed, "epochs": 8}
            hepreco.train(folder / f"ttDM_{mass}.root", path, background=folder / "dilepton.root", **settings)

    samples = {"ttDM": f"ttDM_{mass}_test.root", "tt": "dilepton_test.root"}
    analysis = hepreco.Analysis(
        datasets={name: {"files": str(folder / file)} for name, file in samples.items()},
        signals="ttDM",
        models=[str(path) for path in models],
        scan=SCAN,
    )
    hepreco.run(analysis, folder / f"systematics_{mass}", workers=1, plots=False)
    scans = json.loads((folder / f"systematics_{mass}/summary.json").read_text())["robustness"]["ttDM"]
    return [
        model | {"variation": point["variation"], "size": point["size"]} | _values(point["metrics"])
        for path, model in models.items()
        for point in scans[path.stem]
    ]


def _values(metrics):
    return {name: round(measured["value"], 5) for name, measured in metrics.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--masses", type=int, nargs="+", default=[100, 10, 500])
    parser.add_argument("--algorithms", nargs="+", default=ALGORITHMS)
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    rows = [row for mass in given.masses for row in study(given.folder, mass, given.algorithms, given.seeds)]
    given.output.write_text("[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n")

"""Times each feature, through the command line and through Python, beside its baseline.

usage: python benchmarks/speed FOLDER [--baseline SCRIPT] [--nanoaod FILE] [--only PART...]

The inputs are made in FOLDER, with seeds that nothing else uses, and kept. SCRIPT takes ROOT files and does selection,
truth matching and a histogram in plain coffea; FILE is 200 events of real NanoAOD. What needs them is left out without.
Use an idle machine with two cores or more.
"""

import argparse
import os
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import generating
import models
import running
import training
from inputs import Inputs

PARTS = {
    "run": running.large_files,
    "files": running.many_files,
    "commands": running.commands,
    "models": models.models,
    "train": training.training,
    "generate": generating.generating,
    "workers": running.workers,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--baseline", type=Path)
parser.add_argument("--nanoaod", type=Path)
parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
given = parser.parse_args()
inputs = Inputs(given.folder.resolve(), given.baseline, given.nanoaod)
for part in given.only:
    for line in PARTS[part](inputs):
        print(line, flush=True)

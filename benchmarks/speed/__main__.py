"""Times each feature, through the command line and through Python, beside its baseline.

usage: python benchmarks/speed FOLDER PUBLIC [--only PART...]

The inputs are made in FOLDER, with seeds that nothing else uses, and kept. PUBLIC is the folder of public files that
data/README.md describes. ROOT's `hadd` must be on the path. Use an idle machine with two cores or more.
"""

import argparse
import os
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import features
import generating
import large
import models
import real_files
import running
import training
from inputs import Inputs

PARTS = {
    "run": running.large_files,
    "formats": running.formats,
    "variations": running.jet_variations,
    "lzma": real_files.lzma,
    "lzma-variations": real_files.lzma_with_variations,
    "challenge": real_files.grand_challenge,
    "features": features.in_a_run,
    "draws": features.of_cpt,
    "files": real_files.many_files,
    "large": large.on_one_core,
    "commands": running.commands,
    "models": models.models,
    "train": training.training,
    "generate": generating.generating,
    "workers": running.workers,
    "large-workers": large.workers,
    "small": real_files.small_file,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("public", type=Path)
parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
given = parser.parse_args()
inputs = Inputs(given.folder.resolve(), given.public.resolve())
for part in given.only:
    for line in PARTS[part](inputs):
        print(line, flush=True)

"""A top-pair model beside HyPER and the classical solvers, and its posterior against the truth.

docs/top-benchmark.md describes the folders, and has the results. The tables are printed as Markdown.
"""

import argparse
from pathlib import Path

import assignment
import generated
import solvers
from peers import Peers

import hepreco

PARTS = {
    "jets": assignment.accuracy,
    "solvers": solvers.accuracy,
    "resolution": generated.resolution,
    "posterior": generated.posterior,
    "probabilities": generated.probabilities,
    "spin": generated.spin,
    "time": assignment.speed,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", type=Path, help="the folder of hyper_peer.py and classical_ttbar.py")
    parser.add_argument("files", type=Path, help="the folder of hadronic.root, lepton_jets.root and dilepton.root")
    parser.add_argument("work", type=Path, help="keeps the generated samples and the solvers' answers")
    parser.add_argument("--model", default="cpt")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    given.model, given.peers = hepreco.Model.load(given.model), Peers(given.peers, given.work)
    for part in given.parts:
        for title, header, rows in PARTS[part](given):
            lines = [header, ["---"] * len(header), *rows]
            print(f"{title}\n", *("| " + " | ".join(map(str, line)) + " |" for line in lines), "", sep="\n", flush=True)


if __name__ == "__main__":
    main()

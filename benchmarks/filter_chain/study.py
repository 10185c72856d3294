"""A filter between Pythia and Delphes: its cost, its speedup, and whether it leaves a bias.

usage: python benchmarks/filter_chain/study.py FOLDER DELPHES

FOLDER is as `make filter-chain-study` leaves it, and DELPHES is the program DelphesHepMC3. The plain sample is
chain_test.root. Its records go through `hepreco filter` and Delphes again, each time with other seeds for both.
The speedup depends on a few events with large weights, so it also takes those of chain_test_more.root.
"""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from scipy.stats import chi2
from sklearn.metrics import roc_auc_score

import hepreco
from hepreco.io.hepmc.records import read_records
from hepreco.systems.mc_filter.card import scope_for, values_of
from hepreco.systems.mc_filter.sampling import SystematicDraws

CHAINS = 3
DRAWS = 400
BINS = 5


def selected(path, model):
    """Whether each event passes, its weight, and its variables."""
    events, card = hepreco.read(path), model.card
    scope = scope_for(events, model.selection, card.formulas)
    values = values_of(scope, [variable.value for variable in card.variables.values()])
    return scope.per_event(card.label), np.asarray(events.genWeight, float), values


def memberships(values, plain):
    """As (events, variables, bins), for bins that each hold about as many of the plain sample's events."""
    edges = np.quantile(plain, np.arange(1, BINS) / BINS, axis=0).T
    return np.stack([np.digitize(x, own) for x, own in zip(values.T, edges, strict=True)], 1)[..., None] == range(BINS)


def cpu_seconds(path):
    """The sum of what the shell's `time -p` wrote for user and system."""
    return sum(map(float, re.findall(r"^(?:user|sys) (\S+)", path.read_text(), re.MULTILINE)))


def chain(folder, delphes, seed):
    """Leaves the filter's summary and CPU time beside Delphes's file."""
    output = folder / f"chain_filtered_{seed}.root"
    if not output.exists():
        card, partial = output.with_suffix(".tcl"), output.with_suffix(".partial")
        card.write_text(f"{(folder / 'chain.tcl').read_text()}set RandomSeed {seed}\n")
        partial.unlink(missing_ok=True)
        script = '{ time -p "$1" -m hepreco filter "$2" "$3" -o - --seed $4; } 2> "$5" | "$6" "$7" "$8" -'
        arguments = (sys.executable, folder / "filter-delphes.onnx", folder / "chain_test.hepmc3.zst", seed)
        arguments += (output.with_suffix(".time"), delphes, card, partial)
        subprocess.run(
            ["bash", "-o", "pipefail", "-c", script, "-", *map(str, arguments)], check=True, capture_output=True
        )
        partial.rename(output)
    return output


def scores(model, path):
    return np.concatenate([model.card.score_records(model.network, records) for records in read_records(str(path))])


def speedups(card, score, passes, times):
    """With the measured times of generator and filter, for a costly simulation and for Delphes itself."""
    print(f"{len(passes)} events, retention {passes.mean():.2%}, AUC {roc_auc_score(passes, score):.4f}")
    resamples = np.random.default_rng(0).poisson(size=(200, len(passes)))
    for simulation in (100 * times["generation"], times["simulation"]):
        costs = card.costs.model_copy(update=times | {"simulation": simulation})
        keep = card.keep(score, costs)
        speedup, *spread = (costs.sampling_speedup(keep, n, n * passes) for n in (np.ones(len(keep)), *resamples))
        print(
            f"simulation at {simulation:.1f} ms: keeps {keep.mean():.1%}, speedup {speedup:.2f} +- {np.std(spread):.2f}"
        )


def over_draws(names, keep, passes, values):
    """With the plain sample's own simulation, so that only the filter's draws vary."""
    weights = np.empty((DRAWS, len(keep)))
    for seed in range(DRAWS):
        draws = SystematicDraws(seed)
        weights[seed] = [draws.keeps(q, 1, b"%d" % event) / q for event, q in enumerate(keep.tolist())]
    independent = np.sqrt(np.sum(1 / keep - 1)) / len(keep)
    print(f"sum of weights: spread {weights.mean(axis=1).std():.2%}; with independent draws {independent:.2%}")
    weights, noise = weights[:, passes], 1 / keep[passes] - 1
    ratios = weights.mean(axis=1)
    print(f"yield over the plain one, in {DRAWS} draws: {ratios.mean():.4f} +- {ratios.std() / np.sqrt(DRAWS):.4f}")
    for name, inside in zip(names, memberships(values[passes], values[passes]).swapaxes(0, 1), strict=True):
        inside = inside[:, inside.any(axis=0)]
        pulls = (weights - 1) @ inside / np.sqrt(noise @ inside)
        print(f"  {name}: mean pulls {pulls.mean(axis=0).round(2)}, widths {pulls.std(axis=0).round(2)}")


def over_chains(model, outputs, passes, values):
    """The samples share their generated events but not their simulation, so the uncertainties are from their spread."""
    plain = np.zeros((len(passes), values.shape[1], BINS))
    plain[passes] = memberships(values[passes], values[passes])
    differences = -plain
    for output in outputs:
        own_passes, weight, own_values = selected(output, model)
        number = np.asarray(hepreco.read(output).event)[own_passes]
        found = weight[own_passes, None, None] * memberships(own_values[own_passes], values[passes])
        differences[number] += found / len(outputs)
        print(
            f"{output.name}: {len(weight)} simulated, sum of weights {weight.sum():.0f}, yield {found[:, 0].sum():.1f}"
        )
    of_yield = differences[:, 0].sum(axis=1)
    print(f"plain yield {passes.sum()}; the mean differs by {of_yield.sum():+.1f} +- {np.linalg.norm(of_yield):.1f}")
    for name, own in zip(model.card.variables, differences.swapaxes(0, 1), strict=True):
        own = own[:, own.any(axis=0)]
        statistic = own.sum(axis=0) @ np.linalg.solve(own.T @ own, own.sum(axis=0))
        print(f"  {name}: chi2 {statistic:.1f} for {own.shape[1]} bins, p = {chi2.sf(statistic, own.shape[1]):.2f}")


def main(folder, delphes):
    model = hepreco.Model.load(folder / "filter-delphes.onnx")
    passes, _, values = selected(folder / "chain_test.root", model)
    print(f"{len(passes)} events, retention {passes.mean():.2%}")
    outputs = [chain(folder, delphes, seed) for seed in range(1, CHAINS + 1)]
    logs = {
        "generation": folder / "chain_test.pythia.time",
        "network": outputs[-1].with_suffix(".time"),
        "simulation": folder / "chain_test.delphes.time",
    }
    times = {stage: 1000 * cpu_seconds(path) / len(passes) for stage, path in logs.items()}
    print("ms an event:", ", ".join(f"{stage} {time:.2f}" for stage, time in times.items()))
    over_chains(model, outputs, passes, values)
    card, score = model.card, scores(model, folder / "chain_test.hepmc3.zst")
    further = scores(model, folder / "chain_test_more.hepmc3.zst"), selected(folder / "chain_test_more.root", model)[0]
    speedups(card, *map(np.append, (score, passes), further), times)
    over_draws(card.variables, card.keep(score, card.costs), passes, values)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])

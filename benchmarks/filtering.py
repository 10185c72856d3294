"""The generator-level filter on Upsilon(4S): against its ceiling and baselines, over repeats, and against retention.

usage: python benchmarks/filtering.py FOLDER

FOLDER holds upsilon_scan.root, upsilon_test.root and upsilon_ceiling_test.root, as `make filter-studies` leaves them.
The filters that this trains for comparison are kept there.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import hepreco
from hepreco.systems.mc_filter.card import scope_for, values_of
from hepreco.systems.mc_filter.filtering import FINE_BINS, ks_test
from hepreco.systems.mc_filter.sampling import best_scale, keep_probability

SETTINGS = Path(__file__).parents[1] / "processors/training/filter-upsilon4s-first.yaml"
REPEATS = 400
SKIMS = {  # from loose to tight
    "loose": "Reco_Mbc > 5.22 and abs(Reco_deltaE) < 0.2",
    "medium": "Reco_Mbc > 5.24 and abs(Reco_deltaE) < 0.15 and Reco_tagSize <= 11",
    "default": "passSkim",
    "tight": "passSkim and Reco_tagSize <= 6",
    "tightest": "passSkim and Reco_tagSize <= 5",
}


def trained(folder, name, **overrides):
    """Each for two epochs on the labels of the same 150,000 events: far less than the shipped filter had."""
    path = folder / f"filter_{name}.onnx"
    overrides |= {"reweight": {}, "probability": None, "epochs": 2, "learning_rate": 0.003}
    if not path.exists():
        hepreco.train(folder / "upsilon_scan.root", path, SETTINGS, **overrides)
    return hepreco.Model.load(path)


def against_the_ceiling(folder, shipped):
    """Evaluated with each event's pass probability in place of its label, which has the same mean and less noise."""
    events, card = hepreco.read(folder / "upsilon_ceiling_test.root"), shipped.card
    p, ones = np.asarray(events.passProbability, float), np.ones(len(events))
    best = keep_probability(p, best_scale(p, ones, p, card.costs, card.floor), card.floor)
    ceiling = card.costs.sampling_speedup(best, ones, p)
    print(f"retention {p.mean():.2%}; ceiling {ceiling:.2f}, at AUC {roc_auc_score(events.passSkim, p):.4f}")
    others = {"default": {}, "gcn": {"network": "gcn"}, "direct": {"loss": "speedup"}}
    ours, small, gcn, direct = shipped(events), *(trained(folder, name, **own)(events) for name, own in others.items())
    resamples = np.random.default_rng(0).poisson(size=(50, len(p)))
    for name, score, keep in (
        ("shipped", ours.score, ours.keep),
        ("shipped, with its score as keep probability", ours.score, np.maximum(ours.score, card.floor)),
        ("short training", small.score, small.keep),
        ("short training of a GCN", gcn.score, gcn.keep),
        ("short training with the speedup as loss", direct.score, direct.keep),
    ):
        speedup, *spread = (card.costs.sampling_speedup(np.asarray(keep), n, n * p) for n in (ones, *resamples))
        auc = roc_auc_score(events.passSkim, score)
        print(f"{name}: {speedup:.2f} +- {np.std(spread):.2f}, {speedup / ceiling:.1%} of the ceiling; AUC {auc:.4f}")


def over_repeats(events, model):
    """Each repeat draws anew which events are kept."""
    card, rng = model.card, np.random.default_rng(1)
    events = events[events.passSkim == 1]
    output = model(events)
    keep, cut = np.asarray(output.keep), np.asarray(output.score) >= card.reweighting.threshold
    columns = values_of(scope_for(events, model.selection, card.formulas), [v.value for v in card.variables.values()]).T
    weights = (rng.random((REPEATS, len(keep))) < keep) / keep
    alarms = []
    for (name, variable), x in zip(card.variables.items(), columns, strict=True):
        bins = np.digitize(x, np.linspace(*variable.range, FINE_BINS + 1))

        def binned(w, bins=bins):
            return np.bincount(bins, w, FINE_BINS + 2)

        true, noise = binned(np.ones(len(x))), binned(1 / keep - 1)
        error = np.sqrt((1 / keep - 1) @ (x - x.mean()) ** 2) / len(x)
        pulls = (weights @ x / weights.sum(axis=1) - x.mean()) / error
        alarms.append(np.mean([ks_test(true, binned(w), noise, rng)[1] < 0.05 for w in weights]))
        _, p_cut = ks_test(true, binned(cut / cut.mean()), true * (1 / cut.mean() - 1), rng)
        print(f"{name}: pulls {pulls.mean():+.2f} +- {pulls.std():.2f}; alarms {alarms[-1]:.1%}; cut p {p_cut:.4f}")
    print(f"false alarms in all: {np.mean(alarms):.1%}")


def against_retention(folder, events):
    for name, label in SKIMS.items():
        model = trained(folder, name, label=label)
        passes, output = scope_for(events, model.selection, [label]).per_event(label), model(events)
        speedup = model.card.costs.sampling_speedup(np.asarray(output.keep), np.ones(len(events)), passes * 1.0)
        auc = roc_auc_score(passes, output.score)
        print(f"{label}: retention {passes.mean():.2%}, AUC {auc:.4f}, speedup {speedup:.2f}")


if __name__ == "__main__":
    work, model = Path(sys.argv[1]), hepreco.Model.load("filter-upsilon4s")
    against_the_ceiling(work, model)
    fresh = hepreco.read(work / "upsilon_test.root")
    over_repeats(fresh, model)
    against_retention(work, fresh)

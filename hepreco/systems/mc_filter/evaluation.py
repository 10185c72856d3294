"""Histograms of what a generator-level filter would have done to a sample that was simulated in full."""

import awkward as ak
import hist
import numpy as np
import scipy

from hepreco.physics.arrays import Array, flat
from hepreco.physics.collections import branch
from hepreco.physics.formulas import COLLECTIONS, reads
from hepreco.physics.observable import Observable
from hepreco.physics.selection import Selection
from hepreco.report.weighted import codes, histogram
from hepreco.systems.evaluation import Comparison, Evaluation, Histograms
from hepreco.systems.mc_filter.card import SELECTED, FilterCard, scope_for, values_of
from hepreco.systems.mc_filter.filtering import FINE_BINS, METHODS, SCORE_AXIS, TALLIES


class FilterEvaluation(Evaluation[FilterCard, ak.Array]):
    needs_objects = False

    def observables(self, *, alone: bool) -> dict[str, Observable]:
        return {
            f"{self.name}_{field}": Observable.of(f"{self.name}.{field}", 25, 0, 1, f"{label} ({self.name})", log=True)
            for field, label in (("score", "Score"), ("keep", "Keep probability"))
        }

    def compare(self, prediction: ak.Array, comparison: Comparison) -> Histograms:
        """On all events, as a filter has its own skim. Nothing for a file without the label, or a filtered one."""
        events = comparison.chunk.events
        label_branches = reads(self.card.label).names - {*COLLECTIONS, "met", SELECTED}
        if "filterWeight" in events.fields or any(branch(events, name) is None for name in label_branches):
            return {}
        selection = comparison.chunk.selection.for_model(self.card.selection)
        return _histograms(self.card, events, selection, prediction, comparison.weight)


def _histograms(
    card: FilterCard, events: ak.Array, selection: Selection, output: ak.Array, weight: Array
) -> Histograms:
    scope = scope_for(events, selection, card.formulas)
    passes = scope.per_event(card.label)
    score, keep, sampled = (flat(output[field]) for field in ("score", "keep", "weight"))
    is_kept = score >= (card.reweighting.threshold if card.reweighting else 0)
    reweighted = card.reweight(events, selection, score) if card.reweighting else np.zeros(len(score))
    factors = np.stack([np.ones(len(score)), is_kept, sampled, reweighted])[:, passes]
    # What each method adds to the variance, beyond the full sample's own. For sampling it is known exactly.
    noise = np.stack([factors[0] - 1, factors[1] - 1, np.sqrt(1 / keep[passes] - 1), factors[3] - 1])

    tallies = np.stack([np.ones(len(score)), passes, keep, passes / keep, is_kept])
    methods = codes("method", METHODS), np.repeat(np.arange(len(METHODS)), passes.sum())
    histograms = {
        "score": histogram(
            weight,
            (codes("passes", ("no", "yes")), passes.astype(int)),
            (SCORE_AXIS, scipy.special.logit(score.clip(1e-9, 1 - 1e-9))),
        ),
        "tallies": histogram(
            (tallies * weight).ravel(), (codes("tally", TALLIES), np.repeat(np.arange(len(TALLIES)), len(score)))
        ),
        "weights": histogram(
            ((factors > 0) * weight[passes]).ravel(),
            methods,
            (hist.axis.Regular(40, 0, 2.5, name="log10_weight"), np.log10(np.maximum(factors, 1)).ravel()),
        ),
        "yield": histogram((factors * weight[passes]).ravel(), methods),
    }
    columns = values_of(scope, [variable.value for variable in card.variables.values()])[passes].T
    for (label, variable), values in zip(card.variables.items(), columns, strict=True):
        x = hist.axis.Regular(FINE_BINS, *variable.range, name="x", label=label), np.tile(values, len(METHODS))
        histograms[f"variable/{label}"] = histogram((factors * weight[passes]).ravel(), methods, x)
        histograms[f"noise/{label}"] = histogram((noise * weight[passes]).ravel(), methods, x)
    return histograms


EVALUATION = FilterEvaluation

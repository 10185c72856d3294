"""One dataset's event weights, and their variations."""

import numpy as np

from hepreco.physics import formulas
from hepreco.physics.arrays import Array
from hepreco.physics.formulas import Scope
from hepreco.running.analysis import Analysis, Correction


class Weights:
    """Each variation is a fresh product. coffea's `Weights` divides by the nominal factor, and so fails at 0."""

    def __init__(self, analysis: Analysis, dataset: str) -> None:
        settings = analysis.datasets[dataset]
        names = {dataset, analysis.nominal_of(dataset), analysis.group_of(dataset)}
        weights = {
            n: w
            for n, w in analysis.weights.items()
            if not settings.data and (not w.datasets or names & set(w.datasets))
        }
        self._nominal = {name: weight.nominal for name, weight in weights.items()}
        self._variations = {
            f"{name}_{direction}": (name, formula)
            for name, weight in weights.items()
            for direction, formula in (("up", weight.up), ("down", weight.down))
            if formula and not settings.alternative
        }

    @property
    def variations(self) -> list[str]:
        return list(self._variations)

    def __call__(self, scope: Scope, generator: Array, *, varied: bool) -> Array:
        """(events, variations), the nominal first."""
        factors = {name: scope.factor(formula) for name, formula in self._nominal.items()}
        changes = [{name: scope.factor(formula)} for name, formula in self._variations.values() if varied]
        with np.errstate(invalid="ignore", over="ignore"):
            return np.stack(
                [np.prod([generator, *(factors | change).values()], axis=0) for change in ({}, *changes)], axis=1
            )


def load_correction(correction: Correction) -> formulas.Correction:
    return formulas.Correction.load(correction.file, correction.name)

"""An event classifier in a run: its score, and the histogram from which its efficiencies are read."""

import awkward as ak
import hist
import numpy as np
import scipy

from hepreco.errors import HeprecoError
from hepreco.physics.arrays import Array
from hepreco.physics.choices import NONE
from hepreco.physics.observable import Observable
from hepreco.physics.selection import Selection
from hepreco.report.weighted import histogram
from hepreco.systems.classifier.card import ClassifierCard, as_awkward, features
from hepreco.systems.evaluation import Chunk, Comparison, Evaluation, Histograms

_LOG_ODDS = hist.axis.Regular(2400, -12, 12, name="log_odds")


class ClassifierEvaluation(Evaluation[ClassifierCard, Array]):
    """The prediction is each event's score, with NaN where it lacks the variables."""

    def check(self, selection: Selection) -> None:
        if selection.met == NONE and not self.card.variables:
            raise HeprecoError("needs the missing momentum, but selection.met is none")

    def observables(self, *, alone: bool) -> dict[str, Observable]:
        return {f"{self.name}_score": Observable.of(f"{self.name}.score", 25, 0, 1, f"Score ({self.name})", log=True)}

    def predict(self, chunk: Chunk, wanted: Array | None) -> Array:
        objects = chunk.objects_of(chunk.selection.for_model(self.card.selection))
        inputs = features(chunk.events, objects, self.card.variables, all_jets=self.card.all_jets)
        return self.card.score(self.network, inputs)

    def as_awkward(self, prediction: Array) -> ak.Array:
        return as_awkward(prediction)

    @property
    def always_scanned(self) -> bool:
        return True

    def compare_in_scan(self, prediction: Array, comparison: Comparison) -> Histograms:
        scored = comparison.evaluated & np.isfinite(prediction)
        return {"score": histogram(comparison.weight[scored], (_LOG_ODDS, scipy.special.logit(prediction[scored])))}


EVALUATION = ClassifierEvaluation

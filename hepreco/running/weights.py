"""The weights of a run's datasets, and finishing their histograms once all chunks are added up."""

from collections import Counter
from collections.abc import Mapping

from hepreco.errors import HeprecoError, naming
from hepreco.report.distribution import Histogram, sums_of
from hepreco.report.stored import NOMINAL
from hepreco.running.analysis import Analysis
from hepreco.running.plan import Plan
from hepreco.running.weighting import Weights

WeightSums = Mapping[str, Mapping[str, float]]
"""`Weights.sums` for the nominal, and for each variation of the jets."""


def weights_of(analysis: Analysis, dataset: str) -> Weights:
    """Those that apply to the dataset, under the names of their systematics."""
    own, settings = analysis.of_dataset(dataset), analysis.datasets[dataset]
    names = {dataset, analysis.nominal_of(dataset), analysis.group_of(dataset)}
    weights = {}
    for name, weight in own.weights.items():
        if not settings.data and (not weight.datasets or names & set(weight.datasets)):
            if (systematic := analysis.systematic_of(dataset, name)) in weights:
                raise HeprecoError(f"two weights are called '{systematic}' in dataset '{dataset}'; rename one")
            weights[systematic] = weight
    return Weights(weights, varied=not settings.alternative)


def to_store(sums: WeightSums) -> dict[str, float]:
    """What a skim keeps in its Runs tree, so that its weights are normalised as those of the whole dataset were."""
    return {f"{variation}|{key}": total for variation, own in sums.items() for key, total in own.items()}


def sums_before_skim(plan: Plan, dataset: str) -> dict[str, float]:
    """Those of the shape-only weights; none if the dataset's files hold all its generated events."""
    method, files = plan.analysis.datasets[dataset].sum_of_weights, plan.files[dataset]
    may_be_cut = isinstance(method, float) and not all("genEventCount" in file.runs for file in files)
    if method == "events" or not (may_be_cut or any(file.is_skim for file in files)):
        return {}
    weights, sums = weights_of(plan.analysis, dataset), Counter[str]()
    for file in files:
        with naming(file.path):
            sums.update(weights.before_skim({k.removeprefix(f"{NOMINAL}|"): v for k, v in file.runs.items()}))
    return dict(sums)


class Finishing:
    """Applies `shape_only` and `keep_yield` to one dataset's histograms, and combines the members of each set."""

    def __init__(self, plan: Plan, dataset: str, sums: WeightSums) -> None:
        self._weights = weights_of(plan.analysis, dataset)
        before_skim, files = sums_before_skim(plan, dataset), plan.files[dataset]

        def total(variation: str, key: str) -> float:
            if all(f"{variation}|{key}" in file.runs for file in files):
                return sum(file.runs[f"{variation}|{key}"] for file in files)
            return before_skim.get(key, sums[variation][key])

        self.sums = {variation: {key: total(variation, key) for key in own} for variation, own in sums.items()}
        with naming(f"dataset '{dataset}'"):
            self._weights.check(self.sums[NOMINAL])
            self.nominal_scale = self._weights.scale(self.sums[NOMINAL])
        self._dataset = dataset

    def __call__(self, histograms: Mapping[str, Histogram]) -> dict[str, Histogram]:
        """From histograms whose first axes are the region and the variation."""
        if not self.sums[NOMINAL]:
            return dict(histograms)
        with naming(f"dataset '{self._dataset}'"):
            finished = {key: self._weights.finished(histogram, self.sums) for key, histogram in histograms.items()}
            # The misses are what the response leaves of the true spectrum, and that has a normalisation of its own.
            for misses in (key for key in histograms if key.endswith("/misses")):
                response, true = misses.replace("/misses", "/response"), histograms[misses].copy()
                sums_of(true)[0][...] += sums_of(histograms[response])[0].sum(axis=2)
                finished[misses] = self._weights.finished(true, self.sums, generated=True)
                sums_of(finished[misses])[0][...] -= sums_of(finished[response])[0].sum(axis=2)
        return finished

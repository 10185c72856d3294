"""From the datasets' raw sums to expected yields."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from hepreco.errors import HeprecoError, UnreadableFileError, naming
from hepreco.report.distribution import Histogram, sums_of
from hepreco.report.stored import NOMINAL, DatasetResult, Loss, Step
from hepreco.running.plan import Plan
from hepreco.running.processor import Sums

_MOST_NOT_FINITE = 0.1  # of a dataset's events
_WeightSums = Mapping[str, Mapping[str, float]]
"""`Weights.sums` for the nominal, and for each variation of the jets."""


def blinded_regions(plan: Plan, sums: dict[str, Sums]) -> list[str]:
    """Those that the analysis blinds, and those that share events with them and do not say `blind: false`."""
    return [
        name
        for name, region in plan.analysis.regions.items()
        if region.blind or (region.blind is None and any(own.get("overlaps", {}).get(name) for own in sums.values()))
    ]


def normalised(plan: Plan, name: str, every: dict[str, Sums], notes: list[str]) -> DatasetResult:
    """One dataset's result. To save memory, the histograms of `every` are scaled in place. Losses go into `notes`."""
    analysis, sums = plan.analysis, every[name]
    lost = plan.lost[name] + [Loss(**loss) for loss in sums.get("lost", ())]
    if lost and not sums.get("entries"):
        raise UnreadableFileError(f"{lost[-1].path}: {lost[-1].cause}; no event of '{name}' can be read")
    if sums["not_finite"] > max(_MOST_NOT_FINITE * sums["entries"], 10):
        raise HeprecoError(
            f"dataset '{name}' has NaN or infinite kinematics or weights in {sums['not_finite'] / sums['entries']:.0%} "
            "of its events, too many to leave out; check its layout, or give such events a weight with where()"
        )
    for loss in lost:
        entries = "" if loss.start is None else f"entries {loss.start} to {loss.stop} of "
        notes.append(f"{name}: LOST {entries}{loss.path}: {loss.cause}.")
    if count := sums["not_finite"]:
        notes.append(f"{name}: {count} events with NaN or infinite kinematics or weights were left out.")
    for observable, count in sums["values_not_finite"].items():
        if count:
            notes.append(f"{name}: {count} NaN or infinite values of {observable} were left out.")

    scale, finished = _scale(plan, name, every), _Finishing(plan, name, sums["weight_sums"])
    nominal_scale = scale * finished.nominal_scale
    hidden = blinded_regions(plan, every) if name in plan.data else []

    def scaled(histograms: dict[str, Any], *, by_region: bool = False) -> dict[str, Any]:
        if not by_region:
            return {key: histogram * nominal_scale for key, histogram in histograms.items()}
        results = finished(histograms)
        for histogram in results.values():
            for part, factor in zip(sums_of(histogram), (scale, scale * scale), strict=True):
                part *= factor
                for region in hidden:
                    part[histogram.axes["region"].index(region)] = 0
        return results

    def steps(cutflow: dict[str, Any]) -> dict[str, Step]:
        return {
            cut: Step(events=step["events"], sumw=step["sumw"] * nominal_scale, sumw2=step["sumw2"] * nominal_scale**2)
            for cut, step in cutflow.items()
        }

    alternative = analysis.datasets[name].alternative
    return DatasetResult(
        kind=plan.kind(name),
        group=analysis.group_of(name),
        era=analysis.era_of(name),
        alternative=alternative
        and alternative.model_copy(update={"systematic": analysis.systematic_of(name, alternative.systematic)}),
        cross_section=analysis.cross_section_of(name),
        sum_of_weights=_sum_of_weights(plan, name, sums),
        scale=scale,
        counts=sums["counts"] | {"not_finite": sums["not_finite"]} if "counts" in sums else {},
        cutflow=steps(sums.get("cutflow", {})),
        region_cutflows={region: steps(cutflow) for region, cutflow in sums.get("region_cutflows", {}).items()},
        lost=lost,
        yields=scaled({"": sums["yields"]}, by_region=True)[""],
        histograms=scaled(sums["histograms"], by_region=True),
        matrices=scaled(sums["matrices"], by_region=True),
        evaluations={task: scaled(histograms) for task, histograms in sums.get("evaluations", {}).items()},
        scan=scaled(sums.get("scan", {})),
        examples={model: found[0] for model, found in sums.get("examples", {}).items() if found},
    )


def for_a_skim(plan: Plan, name: str, every: dict[str, Sums], n_read: int) -> tuple[dict[str, float], dict[str, float]]:
    """What normalises each variation's weights, and the part of the dataset's sums that `n_read` entries have."""
    sums, finished = every[name], _Finishing(plan, name, every[name]["weight_sums"])
    ones = sums["yields"].copy()
    sums_of(ones)[0][...] = _scale(plan, name, every)
    scaled = finished({"": ones})[""]
    factors = dict(zip(scaled.axes["variation"], map(float, scaled.values()[0, :, 0]), strict=True))
    generated = sum(file.runs.get("genEventCount", 0) for file in plan.files[name])
    is_of_events = plan.analysis.datasets[name].sum_of_weights in (None, "events")
    totals = {"genEventCount": sums["entries"] if is_of_events else max(generated, sums["entries"])}
    totals |= {"genEventSumw": _sum_of_weights(plan, name, sums), **_to_store(finished.sums)}
    fraction = n_read / sums["entries"] if sums["entries"] else 1 / len(plan.files[name])
    return factors, {key: total * fraction for key, total in totals.items()} if name in plan.simulation else {}


def _scale(plan: Plan, name: str, every: dict[str, Sums]) -> float:
    analysis = plan.analysis
    cross_section, nominal = analysis.cross_section_of(name), analysis.nominal_of(name)
    if not cross_section and nominal == name:
        return 1.0
    total = _sum_of_weights(plan, name, every[name])
    if total <= 0:
        raise HeprecoError(f"dataset '{name}' cannot be normalised: its generator weights add up to {total:g}")
    if cross_section:
        return cross_section * (analysis.of_dataset(name).luminosity or 1) / total
    return _sum_of_weights(plan, nominal, every[nominal]) / total  # or the samples' sizes would be the systematic


def _sum_of_weights(plan: Plan, name: str, sums: Sums) -> float:
    """Always for the events that were read, so that lost ones cost precision but leave the yield right."""
    method = plan.analysis.datasets[name].sum_of_weights
    if isinstance(method, float):
        listed = sum(file.n_events for file in plan.files[name])
        return method * float(sums.get("entries", 0) / listed if listed else 1)
    return float(sums.get("runs_sum_of_weights" if method == "runs" else "sum_of_weights", 0))


def _to_store(sums: _WeightSums) -> dict[str, float]:
    """What a skim keeps in its Runs tree, so that its weights are normalised as those of the whole dataset were."""
    return {f"{variation}|{key}": total for variation, own in sums.items() for key, total in own.items()}


def sums_before_skim(plan: Plan, dataset: str) -> dict[str, float]:
    """Those of the shape-only weights; none if the dataset's files hold all its generated events."""
    method, files = plan.analysis.datasets[dataset].sum_of_weights, plan.files[dataset]
    may_be_cut = isinstance(method, float) and not all("genEventCount" in file.runs for file in files)
    if method == "events" or not (may_be_cut or any(file.is_skim for file in files)):
        return {}
    weights, sums = plan.weights_of(dataset), Counter[str]()
    for file in files:
        with naming(file.path):
            sums.update(weights.before_skim({k.removeprefix(f"{NOMINAL}|"): v for k, v in file.runs.items()}))
    return dict(sums)


class _Finishing:
    """Applies `shape_only` and `keep_yield` to one dataset's histograms, and combines the members of each set."""

    def __init__(self, plan: Plan, dataset: str, sums: _WeightSums) -> None:
        self._weights = plan.weights_of(dataset)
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

"""Refusing simulation whose normalisation, or whose generator weights, are in doubt."""

import numpy as np

from hepreco.errors import HeprecoError, naming
from hepreco.running.contents import N_LARGEST
from hepreco.running.normalisation import sums_before_skim
from hepreco.running.plan import Plan
from hepreco.running.survey import Survey

_MOST_UNLIKE = 2  # the factor between two files' weights
_OUTLIER_GAP = 50  # the factor between a huge weight and the next largest
_OUTLIER_FRACTION = 0.01  # of the sum of weights


def check(plan: Plan) -> None:
    analysis = plan.analysis
    is_normalised = analysis.total_luminosity or any(map(analysis.cross_section_of, plan.simulation))
    compared = {name for name in plan.simulation if analysis.nominal_of(name) != name}
    compared |= set(map(analysis.nominal_of, compared))
    summed: dict[object, list[tuple[str, Survey]]] = {}
    for name in plan.simulation:
        dataset, files = analysis.datasets[name], plan.files[name]
        weighted = {"genWeight" in file.branches: file.path for file in files}
        if len(weighted) > 1:
            raise HeprecoError(f"{weighted[False]}: the branch genWeight is missing, but {weighted[True]} has it")
        if is_normalised and not analysis.cross_section_of(name):
            raise HeprecoError(f"dataset '{name}' needs a cross_section, or 'data: true'")
        if is_normalised or name in compared:
            _check_sum_of_weights(plan, name)
        sums_before_skim(plan, name)
        with naming(f"dataset '{name}'"):
            plan.weights_of(name).check_runs(file.runs for file in files)
        if dataset.generator_weights is None:
            _check_outliers(name, files)
            # Without cross-sections, the stored weights decide how much each file counts in a stack.
            key = name if is_normalised or dataset.alternative else (None if plan.data else analysis.group_of(name),)
            summed.setdefault(key, []).extend((name, file) for file in files if not file.is_filtered)
    for members in summed.values():
        _check_alike(members)


def _check_sum_of_weights(plan: Plan, name: str) -> None:
    method = plan.analysis.datasets[name].sum_of_weights
    if isinstance(method, float) and plan.lost[name]:
        raise HeprecoError(f"{plan.lost[name][0].path}: is unreadable, so the sum_of_weights of '{name}' is wrong")
    for file in plan.files[name]:
        generated = file.runs.get("genEventCount")
        if method == "runs" and ("genEventSumw" not in file.runs or (generated or np.inf) < file.n_events):
            raise HeprecoError(f"{file.path}: has no Runs tree that covers its events, for 'sum_of_weights: runs'")
        if method is None and file.is_skim:
            raise HeprecoError(
                f"{file.path}: a skim, with {file.n_events} of the {generated:.0f} events in its Runs tree; give "
                f"dataset '{name}' 'sum_of_weights: runs' if its cross_section is from before the skim, or "
                "'sum_of_weights: events' if it is for the events in the file"
            )
        if method is None and generated is None and file.n_events:
            raise HeprecoError(
                f"{file.path}: has no Runs tree to tell whether it is a skim; give dataset '{name}' "
                "'sum_of_weights: events' if it is whole, or else the sum from before the skim"
            )


def _check_outliers(name: str, files: list[Survey]) -> None:
    """A few weights that stand far apart from all others, and that move the sum. Steep but smooth tails pass."""
    sizes = {file.path: file.contents.weights for file in files if file.contents.weights and not file.is_filtered}
    if not sizes:
        return
    count, total = sum(each.count for each in sizes.values()), sum(each.total for each in sizes.values())
    largest = np.sort(np.concatenate([each.largest for each in sizes.values()]))[::-1][
        : min(N_LARGEST, 1 + count // 20)
    ]
    for gap in np.flatnonzero(largest[:-1] > _OUTLIER_GAP * largest[1:])[-1:]:
        if (fraction := largest[: gap + 1].sum() / total) > _OUTLIER_FRACTION:
            path = max(sizes, key=lambda each: sizes[each].largest[-1])
            raise HeprecoError(
                f"{path}: a genWeight of {largest[0]:.3g} stands far above the others, of {largest[gap + 1]:.3g} at "
                f"most, and {gap + 1} such event(s) carry {fraction:.0%} of the sum; give dataset '{name}' "
                "'generator_weights: sign' to use only their signs, or 'stored' to keep them"
            )


def _check_alike(members: list[tuple[str, Survey]]) -> None:
    weighted = [(name, file.path, file.contents.weights) for name, file in members if file.contents.weights]
    if not weighted:
        return
    light, heavy = min(weighted, key=lambda each: each[2].high), max(weighted, key=lambda each: each[2].low)
    if heavy[2].low > _MOST_UNLIKE * light[2].high:
        raise HeprecoError(
            f"genWeight is about {heavy[2].low:.3g} in {heavy[1]} but {light[2].high:.3g} in {light[1]}, so they seem "
            "to be different samples; make them datasets of their own with cross-sections, or give "
            f"'{heavy[0]}' 'generator_weights: stored' if the weights already say how much each counts"
        )

"""Refusing inputs in which an event would be counted twice."""

import itertools

import numpy as np

from hepreco.errors import HeprecoError
from hepreco.running.plan import Plan
from hepreco.running.survey import Survey


def check(plan: Plan) -> None:
    _check_files_in_two_datasets(plan)
    _check_data_in_two_datasets(plan)
    analysis = plan.analysis
    # The simulated datasets of one process are added up, so they may not share events either.
    summed: dict[object, list[tuple[str, Survey]]] = {}
    for name, file in plan.each_file():
        dataset = analysis.datasets[name]
        if dataset.repeated_events == "count":
            continue
        if plan.kind(name) == "data" and file.contents.n_repeats:
            raise HeprecoError(
                f"{file.path}: {file.contents.n_repeats} of its events are there twice; remove them, "
                f"or give dataset '{name}' 'repeated_events: count'"
            )
        key = name if dataset.data or dataset.alternative else (analysis.group_of(name), analysis.era_of(name))
        summed.setdefault(key, []).append((name, file))
    for files in summed.values():
        _check_events_in_two_files(files)


def _check_files_in_two_datasets(plan: Plan) -> None:
    datasets = plan.analysis.datasets
    uses: dict[object, list[tuple[str, Survey]]] = {}
    for name, file in plan.each_file():
        # One simulated sample may serve several eras, and primary datasets are told apart by their triggers.
        role = frozenset(datasets[name].triggers) if datasets[name].data else plan.analysis.era_of(name)
        for other, earlier in uses.setdefault((datasets[name].data, role, file.identity), []):
            if any(a < stop and start < b for a, b in earlier.ranges for start, stop in file.ranges):
                raise HeprecoError(f"{file.path}: is in both '{other}' and '{name}', and would be counted twice")
        uses[datasets[name].data, role, file.identity].append((name, file))


def _check_data_in_two_datasets(plan: Plan) -> None:
    analysis, blocks = plan.analysis, {name: plan.blocks_of(name) for name in plan.data}
    for a, b in itertools.combinations(plan.data, 2):
        first, second = blocks[a], blocks[b]
        is_told_apart = set(analysis.datasets[a].triggers) != set(analysis.datasets[b].triggers)
        if first is None or second is None or (is_told_apart and analysis.era_of(a) == analysis.era_of(b)):
            continue
        if len(shared := np.intersect1d(first, second, assume_unique=True)):
            raise HeprecoError(
                f"datasets '{a}' and '{b}' both hold run {shared[0] >> 32}, so they may share events: give each its "
                "own triggers, in the same era, or make them one dataset if they are parts of one"
            )


def _check_events_in_two_files(files: list[tuple[str, Survey]]) -> None:
    hashes = np.concatenate([file.contents.sampled for _, file in files])
    owner = np.repeat(np.arange(len(files)), [len(file.contents.sampled) for _, file in files])
    order = np.argsort(hashes, kind="stable")
    for place in np.flatnonzero(np.diff(hashes[order]) == 0)[:1]:
        (_, first), (name, second) = files[owner[order[place]]], files[owner[order[place + 1]]]
        raise HeprecoError(
            f"{first.path} and {second.path} hold some of the same events, as a file and its merged copy do; "
            f"leave one out, or give dataset '{name}' 'repeated_events: count'"
        )

"""Refusing a planned run whose numbers would be wrong."""

from hepreco.errors import HeprecoError
from hepreco.running import data_checks, normalisation_checks, variations
from hepreco.running.plan import Plan
from hepreco.running.repeats import check_repeats


def check(plan: Plan) -> None:
    check_repeats(plan)
    data_checks.check(plan)
    normalisation_checks.check(plan)
    analysis = plan.analysis
    for name, file in plan.each_file():
        if name in plan.simulation:
            variations.check_all_is_varied(analysis.of_dataset(name), plan.selections[name, file.path], file.branches)
        if name in plan.simulation and file.is_skim and any(o and o.truth for o in analysis.observables.values()):
            raise HeprecoError(f"{file.path}: a skim lacks the events that a response matrix needs for its misses")
        if analysis.friend_trees and file.n_read != file.n_events:
            raise HeprecoError(f"{file.path}: a friend tree needs all its entries, but the dataset asks for only some")

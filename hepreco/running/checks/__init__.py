"""Refusing a planned run whose numbers would be wrong."""

from hepreco.errors import HeprecoError
from hepreco.physics.choices import FLAG
from hepreco.physics.formulas import branches_in
from hepreco.running import variations
from hepreco.running.checks import data, normalisation, repeats
from hepreco.running.plan import Plan
from hepreco.systems import SYSTEMS


def check(plan: Plan) -> None:
    repeats.check(plan)
    data.check(plan)
    normalisation.check(plan)
    analysis = plan.analysis
    for key in ("scan", "chi_square", "stored_taggers"):
        if getattr(analysis, key) and not analysis.evaluate:
            raise HeprecoError(f"{key} is part of the comparison with the truth, but evaluate is false")
    for name, file in plan.each_file():
        if name in plan.simulation:
            variations.check_all_is_varied(analysis.of_dataset(name), plan.selections[name, file.path], file.branches)
        if name in plan.simulation and file.is_skim and any(o and o.truth for o in analysis.observables.values()):
            raise HeprecoError(f"{file.path}: a skim lacks the events that a response matrix needs for its misses")
        if file.placeholders and (unfilled := file.placeholders & _named_branches(plan, name, file.path)):
            raise HeprecoError(f"{file.path}: the analysis uses {min(unfilled)}, which holds only placeholders there")
        if analysis.friend_trees and file.n_read != file.n_events:
            raise HeprecoError(f"{file.path}: a friend tree needs all its entries, but the dataset asks for only some")


def _named_branches(plan: Plan, dataset: str, path: str) -> set[str]:
    """Those that the analyst's own settings ask for."""
    analysis, selection = plan.analysis.of_dataset(dataset), plan.selections[dataset, path]
    named = branches_in([*analysis.formulas(), *selection.object_cuts], (), analysis.definitions, selection.sources)
    return named.union(*(system.evaluation.baseline_branches(dict(analysis)) for system in SYSTEMS)) - {f"Jet_{FLAG}"}

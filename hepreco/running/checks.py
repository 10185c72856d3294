"""What would make a planned run wrong, and what its files lack."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator

from hepreco.errors import HeprecoError
from hepreco.physics import truth
from hepreco.running.analysis import Analysis
from hepreco.running.plan import Plan
from hepreco.running.survey import HEAD, Survey


def check(plan: Plan) -> None:
    """Raises for the first, and adds the second to the plan's notes."""
    _check_overlaps(plan)
    _check_normalisation(plan)
    plan.notes.extend(_what_is_lacking(plan, [file for files in plan.files.values() for file in files]))


def _check_overlaps(plan: Plan) -> None:
    datasets = plan.analysis.datasets
    owners: dict[tuple[bool | None, str], str] = {}
    for name, files in plan.files.items():
        for file in files:
            owner = owners.setdefault((datasets[name].data, file.identity), name)
            if owner != name and set(datasets[owner].triggers) == set(datasets[name].triggers):
                raise HeprecoError(f"{file.path}: is in both '{owner}' and '{name}', and would be counted twice")
    data = [name for name in datasets if datasets[name].data]
    for name in data:
        if not datasets[name].triggers and any(dataset.triggers for dataset in datasets.values()):
            raise HeprecoError(f"dataset '{name}' needs its triggers, as the other primary datasets have theirs")
    runs = {name: set().union(*(file.run_numbers for file in plan.files[name])) for name in data}
    for a, b in itertools.combinations(data, 2):
        if runs[a] & runs[b] and set(datasets[a].triggers) == set(datasets[b].triggers):
            raise HeprecoError(
                f"datasets '{a}' and '{b}' both hold run {min(runs[a] & runs[b])}, so they may share events: give each "
                "its own triggers, or make them one dataset if they are parts of one"
            )


def _check_normalisation(plan: Plan) -> None:
    analysis = plan.analysis
    simulation = [name for name in analysis.datasets if plan.kind(name) == "simulation"]
    for name in simulation:
        weighted = {"genWeight" in file.branches: file.path for file in plan.files[name]}
        if len(weighted) > 1:
            raise HeprecoError(f"{weighted[False]}: the branch genWeight is missing, but {weighted[True]} has it")
    if not analysis.luminosity and not any(map(analysis.cross_section_of, simulation)):
        return
    if not analysis.luminosity:
        plan.notes.append("No luminosity is given, so simulation is normalised to 1/pb.")
    for name in simulation:
        method = analysis.datasets[name].sum_of_weights
        if not analysis.cross_section_of(name):
            raise HeprecoError(f"dataset '{name}' needs a cross_section, or 'data: true'")
        if isinstance(method, float) and plan.lost[name]:
            raise HeprecoError(f"{plan.lost[name][0].path}: is unreadable, so the sum_of_weights of '{name}' is wrong")
        for file in plan.files[name]:
            if method == "runs" and "genEventSumw" not in file.runs:
                raise HeprecoError(f"{file.path}: has no Runs tree with genEventSumw, for 'sum_of_weights: runs'")
            if method is None and file.is_skim:
                raise HeprecoError(
                    f"{file.path}: a skim, with {file.n_events} of the {file.runs['genEventCount']:.0f} events in "
                    f"its Runs tree; give dataset '{name}' 'sum_of_weights: runs' if its cross_section is from "
                    "before the skim, or 'sum_of_weights: events' if it is for the events in the file"
                )


def _what_is_lacking(plan: Plan, every: list[Survey]) -> Iterator[str]:
    analysis = plan.analysis
    for name, files in plan.files.items():
        lacks = Counter(lack for file in files for lack in _lacks(file, analysis))
        for lack, count in lacks.items():
            yield f"{name}: {lack}" + (f" ({count} of {len(files)} files)." if count < len(files) else ".")
        if (
            plan.kind(name) == "simulation"
            and analysis.selection.needs_jets
            and not any(file.has_tops for file in files)
        ):
            stored = all(file.branches >= truth.BRANCHES for file in files)
            why = f"no top quark in the first {HEAD} events of any file" if stored else "no GenPart branches"
            yield f"{name}: {why}, so there are no true tops to compare with."
    for trigger in sorted(analysis.all_triggers - {branch for file in every for branch in file.branches}):
        raise HeprecoError(f"{every[0].path}: the branch {trigger} is missing, here and in every other file")


def _lacks(file: Survey, analysis: Analysis) -> Iterable[str]:
    unidentified = []
    for name, cuts in analysis.selection.collections.items() if analysis.selection.needs_jets else ():
        fields = [field for field in cuts.ID_FIELDS if f"{name}_{field}" not in file.branches]
        if name == "Photon" and not {"cutBased", "cutBasedBitmap"} <= set(fields):
            fields = [field for field in fields if not field.startswith("cutBased")]
        if f"{name}_pt" not in file.branches:
            yield f"no {name} collection"
        elif cuts.identify:
            unidentified += [f"{name}_{field}" for field in fields if field != "cutBasedBitmap"]
    if unidentified and not file.origin:  # generated files hold identified objects only
        yield f"no identification by {', '.join(unidentified)}, which is not stored"
    if file.placeholders:
        yield f"only placeholders in {', '.join(sorted(file.placeholders))}"
    if absent := analysis.all_triggers - file.branches:
        yield f"no {', '.join(sorted(absent))}, which counts as not fired"
    if file.is_skim:
        yield "a skim, whose Runs tree describes more events than it holds"
    if not file.n_events:
        yield "no events"

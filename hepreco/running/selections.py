"""Settling each file's selection: its year, b-tag and MET, so that files which are compared get the same choices."""

from hepreco.errors import HeprecoError, naming
from hepreco.io.atlas_hdf5 import AtlasHdf5
from hepreco.physics import choices, cms
from hepreco.physics.choices import NONE
from hepreco.physics.cms import Year
from hepreco.physics.collections import missing_branch
from hepreco.physics.formulas import Function, reads
from hepreco.physics.selection import Selection
from hepreco.running.analysis import Analysis
from hepreco.running.models import alias
from hepreco.running.plan import Plan
from hepreco.running.survey import Survey
from hepreco.running.view import Models


def settle_selections(plan: Plan, models: Models) -> dict[tuple[str, str], Selection]:
    """For each dataset and path."""
    selections: dict[tuple[str, str], Selection] = {}
    for era in plan.analysis.eras or [None]:
        names = [name for name in plan.files if plan.analysis.era_of(name) == era]
        recorded = {year for name in set(names) & set(plan.data) for file in plan.files[name] for year in file.years}
        found: dict[tuple[str, str], Selection] = {}
        for name in names:
            analysis = plan.analysis.of_dataset(name)
            base, cuts_on_btags = _base_selection(analysis, plan, models), _cuts_on_btags(analysis)
            for formula in analysis.formulas():
                if base.btag == NONE and isinstance(formula, str) and reads(formula, analysis.definitions).uses_btags:
                    raise HeprecoError(f"'{formula}' needs b-tags, but selection.btag is none")
            for model in models.values():
                with naming(f"the model {model.name}"):
                    model.check(base)
            for file in plan.files[name]:
                with naming(file.path):
                    years = _years(base.year, file, recorded, is_data=name in plan.data)
                    found[name, file.path] = _settled(base, file, years, models)
                    # Which half of a year is taken matters only where data of both is there to be compared with.
                    is_open = len({str(year)[:4] for year in years}) > 1 or len(recorded.intersection(years)) > 1
                    if (
                        is_open
                        and cuts_on_btags
                        and base.btag_threshold is None
                        and found[name, file.path].btag in cms.WORKING_POINTS
                    ):
                        raise HeprecoError(
                            f"the b-tag working point depends on the year, one of {', '.join(map(str, years))}; "
                            "set selection.year, or selection.btag_threshold"
                        )
        _check_alike(found, pooled=len(names) == 1 and not cuts_on_btags and names[0] in plan.simulation)
        _check_flags_mean_the_same(plan, found)
        selections |= found
    return selections


def _base_selection(analysis: Analysis, plan: Plan, models: Models) -> Selection:
    selection = analysis.selection
    needs_no_objects = models and not any(model.needs_objects for model in models.values())
    has_jets = any("Jet_pt" in file.branches for _, file in plan.each_file())
    if needs_no_objects and not has_jets and not selection.model_fields_set:
        return Selection(btag=NONE, met=NONE, min_jets=0)  # B physics: every event passes
    if single := [file.path for _, file in plan.each_file() if file.format == AtlasHdf5.name]:
        for name in (name for name, model in models.items() if not model.before_selection):
            raise HeprecoError(
                f"{single[0]}: holds single jets, and {name} needs whole events; name a tagger, as in --model gn2"
            )
        return Selection(btag=NONE, met=NONE, min_jets=1).changed_by(selection)
    if analysis.has_regions and not selection.has_event_cuts:
        return selection.model_copy(update={"min_jets": 0})
    return selection


def _cuts_on_btags(analysis: Analysis) -> bool:
    """Whether the analyst's own cuts may depend on the working point."""
    return bool(analysis.selection.min_btags) or any(
        isinstance(cut, Function) or reads(cut, analysis.definitions).uses_btags for cut in analysis.cuts()
    )


def _years(stated: Year | None, file: Survey, recorded: set[Year], *, is_data: bool) -> tuple[Year | None, ...]:
    """Those that the file may belong to. Simulation is taken to be of the same part of a year as the data."""
    if stated is None:
        return tuple(year for year in file.years if year in recorded) or file.years or (None,)
    is_dated = 0 < len(file.years) <= 2
    # Only its run numbers tell in which half of a year a file lies.
    if is_dated and (file.years != (stated,) if is_data and len(file.years) == 1 else stated not in file.years):
        raise HeprecoError(f"is of {' or '.join(file.years)}, but the year is given as {stated}; use eras for several")
    return (stated,)


def _settled(selection: Selection, file: Survey, years: tuple[Year | None, ...], models: Models) -> Selection:
    if selection.needs_jets and "Jet_pt" not in file.branches:
        raise HeprecoError(missing_branch("Jet_pt"))
    field, threshold = selection.btag_field, selection.btag_threshold
    year = years[0]
    if field and alias(field) in models and (tagger := models[alias(field)].btag()):
        field, threshold = tagger[0], tagger[1] if threshold is None else threshold
    elif field != NONE:
        if field and f"Jet_{field}" not in file.branches - (file.placeholders - {f"Jet_{choices.FLAG}"}):
            state = "holds only placeholders" if f"Jet_{field}" in file.branches else "is missing"
            raise HeprecoError(f"the branch Jet_{field} {state}; see selection.btag")

        def usable(name: str) -> bool:
            return f"Jet_{name}" in file.branches - file.placeholders

        # Of the years that it may be, the first for which its best discriminant has working points.
        best = field or next(filter(usable, choices.DISCRIMINANTS), None)
        if not field and len(years) > 2:
            year = next((each for each in years if each in cms.WORKING_POINTS.get(str(best), ())), year)
        field, threshold, _ = choices.choose_btag(usable, year, field, threshold)
    met = NONE if selection.met == NONE else choices.choose_met(file.branches.__contains__, year, selection.met)
    met = "MET" if met in choices.PARTICLE_FLOW_MET else met
    return selection.model_copy(update={"year": year, "btag": field, "btag_threshold": threshold, "met": met})


def _check_alike(selections: dict[tuple[str, str], Selection], *, pooled: bool) -> None:
    """The files of one simulated sample are only `pooled`, so each may keep the discriminant that its year has."""
    for key, what in (("btag", "b-tag discriminant"), ("met", "MET")):
        examples = {getattr(selection, key): path for (_, path), selection in selections.items()}
        if len(examples) > 1 and not (pooled and key == "btag"):
            (one, first), (other, second), *_ = examples.items()
            raise HeprecoError(
                f"the best {what} is {one} in {first}, but {other} in {second}; "
                f"choose one for all with selection.{key}, or put the files in different eras"
            )


def _check_flags_mean_the_same(plan: Plan, selections: dict[tuple[str, str], Selection]) -> None:
    """A format derives `Jet_btag` from the best tagger that a file has. Differing layouts are the analyst's choice."""
    meanings: dict[str, dict[str, str]] = {}
    for name, file in plan.each_file():
        if (
            file.btag_definition
            and (name, file.path) in selections
            and selections[name, file.path].btag == choices.FLAG
        ):
            meanings.setdefault(plan.analysis.layout_of(name).model_dump_json(), {})[file.btag_definition] = file.path
    for examples in (examples for examples in meanings.values() if len(examples) > 1):
        (one, first), (other, second), *_ = examples.items()
        raise HeprecoError(
            f"a b-tag is {one} in {first}, but {other} in {second}; "
            "set selection.btag and btag_threshold to a tagger that all files have"
        )

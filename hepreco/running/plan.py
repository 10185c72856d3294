"""Planning a run: every file is opened, and every choice is made once for all of them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from hepreco.errors import HeprecoError, UnreadableFileError
from hepreco.io.event_file import Layout
from hepreco.model import Model
from hepreco.paths import expand
from hepreco.physics import choices
from hepreco.physics.selection import Selection
from hepreco.progress import progress_bar
from hepreco.report.stored import Kind, Loss
from hepreco.running.analysis import Analysis, alias
from hepreco.running.executors import Executor
from hepreco.running.filesets import PLAIN_FILES
from hepreco.running.open_files import Opener
from hepreco.running.processor import branches_of
from hepreco.running.survey import Survey, survey
from hepreco.systems.flavour.card import FlavourCard

_MOST_BYTES_HELD = 2**28  # of small files' events, from their survey to their processing
MEDIUM_EFFICIENCY = 77  # the working point of a tagger that gives a run its b-tags, close to DeepJet's medium one


@dataclass(frozen=True)
class Plan:
    analysis: Analysis
    """With the b-tag, the MET, and data or simulation settled."""
    files: dict[str, list[Survey]]
    lost: dict[str, list[Loss]]
    notes: list[str]

    def kind(self, dataset: str) -> Kind:
        if not self.analysis.datasets[dataset].data:
            return "simulation"
        return "pseudo-data" if any(file.simulated for file in self.files[dataset]) else "data"


def make_plan(
    analysis: Analysis, models: dict[str, Model], executor: Executor, opener: Opener, branches: set[str]
) -> Plan:
    notes: list[str] = []
    files, lost = _survey_all(analysis, branches_of(analysis, models) | branches, executor, opener)
    files = {name: list(_without_repeats(surveys, notes)) for name, surveys in files.items()}
    analysis, files, lost = _settle_kinds(analysis, files, lost)
    every = [file for surveys in files.values() for file in surveys]
    selection = _settle_selection(analysis.selection, models, every)
    return Plan(analysis.model_copy(update={"selection": selection}), files, lost, notes)


def _survey_one(
    opener: Opener, wanted: set[str], skip: bool, item: tuple[str, str, Layout]
) -> tuple[str, Survey | Loss]:
    dataset, path, layout = item
    return dataset, survey(opener, path, layout, wanted, skip)


def _survey_all(
    analysis: Analysis, wanted: set[str], executor: Executor, opener: Opener
) -> tuple[dict[str, list[Survey]], dict[str, list[Loss]]]:
    items = [
        (name, path, analysis.layout_of(name)) for name, d in analysis.datasets.items() for path in expand(d.files)
    ]
    files: dict[str, list[Survey]] = {name: [] for name in analysis.datasets}
    lost: dict[str, list[Loss]] = {name: [] for name in analysis.datasets}
    held = 0
    with progress_bar("Checking files", len(items)) as advance:
        for name, found in executor.map(partial(_survey_one, opener, wanted, analysis.skip_bad_files), items):
            if isinstance(found, Loss):
                lost[name].append(found)
            else:
                held += 0 if found.events is None else found.events.nbytes
                files[name].append(found if held <= _MOST_BYTES_HELD else replace(found, events=None))
            advance(1)
    for name, surveys in files.items():
        if not surveys:
            raise UnreadableFileError(f"{lost[name][0].path}: {lost[name][0].cause}; no file of '{name}' can be read")
    if not any(file.n_events for surveys in files.values() for file in surveys):
        raise HeprecoError(f"{items[0][1]}: the tree is empty" + (", as are all the others" if len(items) > 1 else ""))
    return files, lost


def _without_repeats(files: list[Survey], notes: list[str]) -> Iterator[Survey]:
    seen: dict[str, Survey] = {}
    for file in files:
        first = seen.setdefault(file.identity, file)
        if first is file:
            yield file
        else:
            how = "is listed twice" if first.path == file.path else f"is the same file as {first.path}"
            notes.append(f"{file.path} {how}, and was read once.")


def _settle_kinds(
    analysis: Analysis, files: dict[str, list[Survey]], lost: dict[str, list[Loss]]
) -> tuple[Analysis, dict[str, list[Survey]], dict[str, list[Loss]]]:
    datasets = dict(analysis.datasets)
    if list(datasets) == [PLAIN_FILES] and datasets[PLAIN_FILES].model_fields_set == {"files"}:
        kinds = {"simulation": True, "data": False}
        split = {name: [file for file in files[PLAIN_FILES] if file.simulated == kind] for name, kind in kinds.items()}
        files = {name: surveys for name, surveys in split.items() if surveys}
        lost = dict.fromkeys(files, lost[PLAIN_FILES])  # an unreadable file may have been of either kind
        datasets = dict.fromkeys(files, datasets[PLAIN_FILES])
    for name, dataset in datasets.items():
        examples = {file.simulated: file.path for file in files[name]}
        if len(examples) > 1:
            raise HeprecoError(f"dataset '{name}' mixes simulation ({examples[True]}) and data ({examples[False]})")
        if dataset.sum_of_weights is None and any(file.is_filtered for file in files[name]):
            # Not a skim: the weights of the events that were kept already stand for those that were not.
            datasets[name] = dataset = dataset.model_copy(update={"sum_of_weights": "runs"})
        if dataset.data is None:
            simulated = True in examples or dataset.cross_section or dataset.alternative
            datasets[name] = dataset.model_copy(update={"data": not simulated})
    return analysis.model_copy(update={"datasets": datasets}), files, lost


def _settle_selection(selection: Selection, models: dict[str, Model], files: list[Survey]) -> Selection:
    only_filters = models and all(model.card.task == "filter" for model in models.values())
    if only_filters and not selection.model_fields_set and not any("Jet_pt" in file.branches for file in files):
        return Selection(btag=choices.NONE, met=choices.NONE, min_jets=0)  # B physics: every event passes
    for file in files if selection.needs_jets else ():
        if "Jet_pt" not in file.branches:
            raise HeprecoError(f"{file.path}: the branch Jet_pt is missing")
    btag, threshold, met = selection.btag_field, selection.btag_threshold, selection.met
    if btag and alias(btag) in models and isinstance(card := models[alias(btag)].card, FlavourCard):
        btag, threshold = (
            f"{alias(btag)}_db",
            card.working_points[MEDIUM_EFFICIENCY] if threshold is None else threshold,
        )
    elif btag != choices.NONE:
        fields = [btag] if btag else list(choices.DISCRIMINANTS)
        btag = _common({field: (f"Jet_{field}",) for field in fields}, files, "b-tag discriminant", "btag")
        threshold = choices.choose_btag(bool, None, btag, threshold).threshold
    if met != choices.NONE:
        options = {
            name: tuple(f"{n}_pt" for n in choices.met_names(name)) for name in ([met] if met else ["MET", "PuppiMET"])
        }
        met = _common(options, files, "MET", "met")
    return selection.model_copy(update={"btag": btag, "btag_threshold": threshold, "met": met})


def _common(options: dict[str, tuple[str, ...]], files: list[Survey], what: str, key: str) -> str:
    """The first option for which every file has one of its branches, filled."""
    left = dict(options)
    for file in files:
        usable = {option: names for option, names in left.items() if set(names) & (file.branches - file.placeholders)}
        if not usable:
            names = " or ".join(name for names in left.values() for name in names)
            state = "holds only placeholders" if file.placeholders & set(names.split()) else "is missing"
            shared = " in common with the other files" if left != options else ""
            raise HeprecoError(f"{file.path}: no {what}{shared}: the branch {names} {state}; see selection.{key}")
        left = usable
    return next(iter(left))

"""Planning a run: every file is opened, and what it is gets settled before any long work."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from hepreco.errors import HeprecoError, UnreadableFileError
from hepreco.io import typos
from hepreco.paths import expand
from hepreco.physics.arrays import Array
from hepreco.physics.selection import Selection
from hepreco.progress import progress_bar
from hepreco.report.stored import Kind, Loss
from hepreco.running.analysis import Analysis
from hepreco.running.datasets import Dataset
from hepreco.running.executors import Executor
from hepreco.running.loading import PLAIN_FILES
from hepreco.running.open_files import Opener
from hepreco.running.survey import Request, Survey, survey
from hepreco.running.weighting import Weights

_MOST_BYTES_HELD = 2**28  # of small files' events, from their survey to their processing


@dataclass(frozen=True)
class Plan:
    analysis: Analysis
    """With each dataset known to be data or simulation."""
    files: dict[str, list[Survey]]
    lost: dict[str, list[Loss]]
    notes: list[str]
    selections: dict[tuple[str, str], Selection] = field(default_factory=dict)
    """For each dataset and path, with its year, b-tag and MET settled."""

    def kind(self, dataset: str) -> Kind:
        if not self.analysis.datasets[dataset].data:
            return "simulation"
        return "pseudo-data" if any(file.simulated for file in self.files[dataset]) else "data"

    def filters(self, dataset: str) -> tuple[str, ...]:
        """The flags that its events must pass: the analysis's, or else those of the files' format."""
        analysis = self.analysis.of_dataset(dataset)
        own = dict.fromkeys(name for file in self.files[dataset] for name in file.filters)
        return analysis.met_filters if "met_filters" in analysis.model_fields_set else tuple(own)

    def blocks_of(self, dataset: str) -> Array | None:
        """The luminosity blocks that it has events of, unless a file lacks run numbers."""
        blocks = [file.contents.blocks for file in self.files[dataset] if file.contents.blocks is not None]
        return np.unique(np.concatenate(blocks)) if len(blocks) == len(self.files[dataset]) else None

    def weights_of(self, dataset: str) -> Weights:
        """Those that apply to the dataset, under the names of their systematics."""
        analysis = self.analysis
        own, settings = analysis.of_dataset(dataset), analysis.datasets[dataset]
        names = {dataset, analysis.nominal_of(dataset), analysis.group_of(dataset)}
        weights = {}
        for name, weight in own.weights.items():
            if not settings.data and (not weight.datasets or names & set(weight.datasets)):
                if (systematic := analysis.systematic_of(dataset, name)) in weights:
                    raise HeprecoError(f"two weights are called '{systematic}' in dataset '{dataset}'; rename one")
                weights[systematic] = weight
        return Weights(weights, varied=not settings.alternative)

    def each_file(self) -> Iterator[tuple[str, Survey]]:
        return ((name, file) for name, files in self.files.items() for file in files)

    @property
    def simulation(self) -> list[str]:
        return [name for name, dataset in self.analysis.datasets.items() if not dataset.data]

    @property
    def data(self) -> list[str]:
        return [name for name, dataset in self.analysis.datasets.items() if dataset.data]


def make_plan(analysis: Analysis, branches: Callable[[str], set[str]], executor: Executor, opener: Opener) -> Plan:
    """`branches` gives those that a dataset's run may read."""
    files, lost = _survey_all(analysis, branches, executor, opener)
    _check_layouts(analysis, files)
    notes: list[str] = []
    files = {name: list(_without_repeats(surveys, notes)) for name, surveys in files.items()}
    datasets = dict(analysis.datasets)
    if list(datasets) == [PLAIN_FILES] and datasets[PLAIN_FILES].model_fields_set == {"files"}:
        kinds = {"simulation": True, "data": False}
        split = {name: [file for file in files[PLAIN_FILES] if file.simulated == kind] for name, kind in kinds.items()}
        files = {name: surveys for name, surveys in split.items() if surveys}
        lost = dict.fromkeys(files, lost[PLAIN_FILES])  # an unreadable file may have been of either kind
        datasets = dict.fromkeys(files, datasets[PLAIN_FILES])
    datasets = {name: _settled(name, dataset, files[name]) for name, dataset in datasets.items()}
    for name, dataset in datasets.items():
        if dataset.alternative and datasets[dataset.alternative.to].data:
            raise HeprecoError(f"dataset '{name}' is an alternative to '{dataset.alternative.to}', which is data")
    return Plan(analysis.model_copy(update={"datasets": datasets}), files, lost, notes)


def _survey_all(
    analysis: Analysis, branches: Callable[[str], set[str]], executor: Executor, opener: Opener
) -> tuple[dict[str, list[Survey]], dict[str, list[Loss]]]:
    requests: list[Request] = []
    for name, dataset in analysis.datasets.items():
        paths, wanted = expand(dataset.files), frozenset(branches(name))
        for path in dataset.entries.keys() - set(paths):
            raise HeprecoError(f"{path}: has entries in dataset '{name}', but is not among its files")
        requests += [Request(name, path, analysis.layout_of(name), dataset.entries.get(path), wanted) for path in paths]
    files: dict[str, list[Survey]] = {name: [] for name in analysis.datasets}
    lost: dict[str, list[Loss]] = {name: [] for name in analysis.datasets}
    # A function or a skim may read any branch, so it needs the open file.
    hold = not analysis.skim and not any(analysis.of_dataset(name).has_functions for name in analysis.datasets)
    held, surveys = 0, executor.map(partial(survey, opener, analysis.skip_bad_files, hold), requests)
    with progress_bar("Checking files", len(requests)) as advance:
        for request, found in zip(requests, surveys, strict=True):
            if isinstance(found, Loss):
                lost[request.dataset].append(found)
            else:
                held += 0 if found.events is None else found.events.nbytes
                files[request.dataset].append(found if held <= _MOST_BYTES_HELD else replace(found, events=None))
            advance(1)
    for name in (name for name, readable in files.items() if not readable):
        raise UnreadableFileError(f"{lost[name][0].path}: {lost[name][0].cause}; no file of '{name}' can be read")
    if not any(file.n_events for readable in files.values() for file in readable):
        others = ", as are all the others" if len(requests) > 1 else ""
        raise HeprecoError(f"{requests[0].path}: the tree is empty{others}")
    return files, lost


def _check_layouts(analysis: Analysis, files: dict[str, list[Survey]]) -> None:
    """A mistyped source of truth would turn simulation into data, or its weights into ones."""
    by_layout: dict[str, dict[str, dict[str, str]]] = {}
    for name, dataset in analysis.datasets.items():
        if dataset.data:
            continue
        by_layout.setdefault(analysis.layout_of(name).model_dump_json(), {}).update(
            {f.path: f.unmatched for f in files[name]}
        )
        is_simulation = dataset.data is False or dataset.alternative or (dataset.cross_section or 1) != 1
        for file in files[name]:
            if is_simulation and "genWeight" in file.unmatched:
                raise HeprecoError(f"{file.path}: {typos.missing('genWeight', file.unmatched['genWeight'])}")
    try:
        for unmatched in by_layout.values():
            typos.check_matched_somewhere(unmatched)
    except HeprecoError as error:
        raise HeprecoError(f"{error}; for collision data, set 'data: true'") from None


def _without_repeats(files: list[Survey], notes: list[str]) -> Iterator[Survey]:
    seen: dict[object, Survey] = {}
    for file in files:
        first = seen.setdefault((file.identity, file.ranges), file)
        if first is file:
            yield file
        else:
            how = "is listed twice" if first.path == file.path else f"is the same file as {first.path}"
            notes.append(f"{file.path} {how}, and was read once.")


def _settled(name: str, dataset: Dataset, files: list[Survey]) -> Dataset:
    examples = {file.simulated: file.path for file in files}
    if len(examples) > 1:
        raise HeprecoError(f"dataset '{name}' mixes simulation ({examples[True]}) and data ({examples[False]})")
    kept_sums = [file.keeps_its_sums for file in files if file.keeps_its_sums or file.is_skim]
    if True in examples and dataset.sum_of_weights is None and kept_sums and all(kept_sums):
        dataset = dataset.model_copy(update={"sum_of_weights": "runs"})
    if dataset.data is not None:
        return dataset
    if True in examples or dataset.alternative:
        return dataset.model_copy(update={"data": False})
    has_real_runs = all(run > 1 for file in files for run in file.contents.runs or [0])
    is_dummy = dataset.cross_section == 1 and has_real_runs  # filesets often give data such a cross-section
    if (dataset.cross_section or dataset.sum_of_weights) and not is_dummy:
        raise HeprecoError(
            f"dataset '{name}' has a cross-section or a sum of weights, but its files have neither genWeight nor "
            "GenPart; give it 'data: true' or 'data: false'"
        )
    return dataset.model_copy(update={"data": True, "cross_section": None, "sum_of_weights": None})

"""What `hepreco inspect` prints."""

from collections.abc import Iterator, Sequence

import yaml

from hepreco.io.formats import container_of
from hepreco.io.proposal import proposal
from hepreco.model import Model, shipped_names
from hepreco.paths import expand
from hepreco.running.executors import executor_for
from hepreco.running.loading import SETTINGS_SUFFIXES, analysis_of
from hepreco.running.runner import Run
from hepreco.systems.card import Card


def describe(paths: Sequence[str]) -> Iterator[str]:
    models = [path for path in paths if path in shipped_names() or path.endswith(".onnx")]
    for path in models:
        yield from _model(Model.load(path))
    inputs = [path for path in paths if path not in models]
    if inputs and not inputs[0].lower().endswith(SETTINGS_SUFFIXES) and (layout := proposal(expand(inputs)[0])):
        yield layout
    elif inputs:
        yield from _inputs(inputs)


def _model(model: Model) -> Iterator[str]:
    described = model.description
    if isinstance(described, Card):
        yield f"{model.name}: a hepreco model (sha256 {model.digest[:16]})"
        yield f"needs: {described.needs}"
        yield yaml.safe_dump(described.model_dump(mode="json"), sort_keys=False, default_flow_style=None, width=100)
    else:
        yield f"{model.name}: not a hepreco model; in Python, call it with a dict of its variables"
        yield f"needs: {', '.join(described.variables)}"
        yield f"gives: {', '.join(described.fields)}"


def _inputs(inputs: Sequence[str]) -> Iterator[str]:
    has_single_jets = not inputs[0].lower().endswith(SETTINGS_SUFFIXES) and container_of(expand(inputs)[0]) == "hdf5"
    with executor_for(None, None) as executor:  # the default model needs whole events
        run = Run(analysis_of(inputs, {"models": "none"} if has_single_jets else None), executor)
        run.dry_run()
    plan = run.plan
    for name, files in plan.files.items():
        stored = frozenset.intersection(*(file.branches for file in files))
        is_blinded = name in plan.data and plan.analysis.blinded and "cutflow" not in plan.analysis.unblind
        events = "blinded" if is_blinded else sum(file.n_read for file in files)
        yield f"{name}: {plan.kind(name)}, {events} events in {len(files)} {files[0].format} file(s)"
        yield f"  collections: {', '.join(sorted(b.removesuffix('_pt') for b in stored if b.endswith('_pt')))}"
        yield f"  b-tags: {', '.join(sorted(branch for branch in stored if branch.startswith('Jet_btag')))}"
        yield f"  top truth: {'yes' if any(file.has_tops for file in files) else 'no'}"
        yield f"  tracks for flavour tagging: {'yes' if all(file.has_tracks for file in files) else 'no'}"
        if all("genEventCount" in file.runs for file in files):
            yield f"  generated events: {sum(file.runs['genEventCount'] for file in files):.0f}"
        yield from (f"  unreadable: {loss.path}: {loss.cause}" for loss in plan.lost[name])
    yield from (f"applied: {sentence}" for sentence in run.applied)
    yield from (f"note: {note}" for note in plan.notes)

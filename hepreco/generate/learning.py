"""Generating while a filter learns from what has been generated so far."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from hepreco.errors import HeprecoError
from hepreco.generate.block import Generation
from hepreco.generate.sample import generate
from hepreco.learning import load_recipe, train
from hepreco.model import Model

SHARES = (0.05, 0.15, 0.8)  # of the events, in each round


def generate_and_learn(
    process: str,
    n_events: int | None,
    folder: Path,
    training: Path,
    *,
    seed: int,
    workers: int,
    settings: Generation,
    event_filter: Model | None,
    log: Callable[[str], None],
) -> int:
    """Each round's filter has seen earlier rounds only, so the files together are an unbiased sample."""
    if n_events is None or Path(process).is_file():
        raise HeprecoError("learning a filter needs a named process and -n")
    if folder.is_dir() and any(folder.iterdir()):
        raise HeprecoError(f"{folder}: is not empty, and its files would mix with the new ones")
    load_recipe(training, task="filter")  # a mistake in the settings should show before the first round
    settings = settings.model_copy(update={"hard_process": True})
    counts = np.diff(np.rint(np.cumsum([0, *SHARES]) * n_events).astype(int)).tolist()
    files, written = [], 0
    for number, (count, own_seed) in enumerate(
        zip(counts, np.random.SeedSequence(seed).generate_state(len(counts)), strict=True)
    ):
        files.append(folder / f"round_{number + 1}.root")
        written += generate(
            process, count, files[-1], seed=int(own_seed), workers=workers, settings=settings, event_filter=event_filter
        )
        log(f"Round {number + 1} of {len(counts)}: {written} events simulated so far")
        if len(files) < len(counts):
            event_filter = train(files, folder / "filter.onnx", training, task="filter", log=log)
    return written

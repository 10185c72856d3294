"""A filter between any generator and any simulation: HepMC in, and fewer events with larger weights out."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hepreco.errors import HeprecoError, naming
from hepreco.io.hepmc import streams
from hepreco.io.hepmc.records import Records, read_records
from hepreco.model import Model
from hepreco.physics.arrays import Array
from hepreco.settings import merged, validate
from hepreco.systems.mc_filter.card import MAX_PARTICLES, FilterCard
from hepreco.systems.mc_filter.sampling import Costs, SystematicDraws

_ENOUGH_TO_REFUSE = 20  # events


@dataclass
class Filtered:
    """What `filter_hepmc` did."""

    events: int = 0
    """How many were read."""
    kept: int = 0
    unscored: int = 0
    """Those that were kept as they are, since they have a NaN, no particles for the filter, or too many."""
    sum_of_weights: float = 0
    """Of the first weight of all events that were read."""
    kept_sum_of_weights: float = 0
    """The same of those that were written, with their new weights."""


def filter_hepmc(
    model: Model | str | Path,
    source: str | Path,
    output: str | Path,
    *,
    seed: int = 0,
    costs: dict[str, float] | None = None,
) -> Filtered:
    """Copy the events that a filter keeps, with each of their weights divided by the probability of that.

    Nothing else in the text changes, the cross-section included. Memory does not grow with the input.

    Args:
        model: A filter: a `Model`, a shipped name or an ONNX file.
        source: HepMC3 or HepMC2 text, plain or compressed: a file, a named pipe, or "-" for standard input.
        output: A file, a named pipe, or "-" for standard output. A suffix .gz, .bz2, .xz or .zst compresses it.
        seed: Another one gives other draws.
        costs: The times of `generation`, `network` and `simulation`, in place of those of the training.

    Returns:
        The numbers of events read and kept, and their sums of weights.

    Raises:
        HeprecoError: If the input is cut off or damaged. No file is then written, and a pipe gets no footer.

    Examples:
        >>> lines = ["HepMC::Asciiv3-START_EVENT_LISTING", "E 1 0 1", "W 2.5", "P 1 0 22 1 0 0 1 0 1"]
        >>> with open("in.hepmc3", "w") as file:
        ...     print(*lines, "HepMC::Asciiv3-END_EVENT_LISTING", sep="\\n", file=file)
        >>> hepreco.filter_hepmc("filter-upsilon4s", "in.hepmc3", "out.hepmc3.gz")
        Filtered(events=1, kept=1, unscored=0, sum_of_weights=2.5, kept_sum_of_weights=2.5)
    """
    model, source, output = model if isinstance(model, Model) else Model.load(model), str(source), str(output)
    if not isinstance(card := model.card, FilterCard):
        raise HeprecoError(f"{model.name}: not a filter, but a model for the task '{card.task}'")
    tuned = validate(Costs, merged(card.costs.model_dump(), costs or {}), "costs")
    _check_output(source, output)
    done, draws, unwritten = Filtered(), SystematicDraws(seed), b""
    with streams.writing(output) as file, naming("standard input" if source == streams.STANDARD else source):
        for records in read_records(source):
            keep = _keep_probabilities(model, card, records, tuned, done)
            for event, probability in enumerate(keep.tolist()):
                # A footer waits for the next event, lest an output that breaks off there look whole.
                unwritten += records.preambles.get(event, b"")
                weight = records.weights(event)[0]
                done.sum_of_weights += weight
                if draws.keeps(probability, weight, records.content(event)):
                    file.write(unwritten + records.scaled(event, 1 / probability))
                    unwritten = b""
                    done.kept += 1
                    done.kept_sum_of_weights += weight / probability
            file.flush()
        _check_scored(model, card, done, 1)
        file.write(records.trailer)
    return done


def _keep_probabilities(model: Model, card: FilterCard, records: Records, costs: Costs, done: Filtered) -> Array:
    score = card.score_records(model.network, records)
    is_scored = np.isfinite(score)
    done.events += len(records)
    done.unscored += int(np.sum(~is_scored))
    _check_scored(model, card, done, _ENOUGH_TO_REFUSE)
    # A generator's cross-section is a running estimate, and programs take it from the last event.
    return np.where(is_scored & ~records.ends_listing, card.keep(np.nan_to_num(score), costs), 1)


def _check_scored(model: Model, card: FilterCard, done: Filtered, least: int) -> None:
    if done.events >= least and done.unscored > done.events / 2:
        raise HeprecoError(
            f"{model.name} cannot score {done.unscored} of the first {done.events} events, as it needs from 1 to "
            f"{MAX_PARTICLES} finite particles in {card.collection}; train a filter on such records, with --labels"
        )


def _check_output(source: str, output: str) -> None:
    read, written = (Path("/dev/stdin" if source == streams.STANDARD else source), Path(output))
    if written.is_dir():
        raise HeprecoError(f"{output}: is a folder")
    if written.suffix in (".root", ".onnx", ".parquet"):
        raise HeprecoError(f"{output}: is no name for HepMC text; choose one such as kept.hepmc3")
    if written.is_file() and read.exists() and written.samefile(read):
        raise HeprecoError(f"{output}: is the input, which would be lost; choose another output")

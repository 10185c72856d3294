"""A datacard for CMS's Combine, with a file of shapes under the names that Combine requires."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from hepreco.report.distribution import Array
from hepreco.report.names import distinct
from hepreco.report.root_file import Binning, RootFile
from hepreco.report.stack import Stack, stack_of
from hepreco.report.stored import Results

CARD, SHAPES = "datacard.txt", "datacard.root"
_OBSERVED = "data_obs"
_EMPTIED = 1e-3  # Combine refuses an empty shape, so one that a variation empties keeps this much of the nominal


def write_datacard(results: Results, folder: Path) -> list[str]:
    """Write the channels of the analysis's `datacard` setting, if it has any, and return notes on them."""
    analysis = results.provenance["analysis"]
    stacks = {region: stack_of(results, region, x) for region, x in analysis.get("datacard", {}).items()}
    if not stacks:
        return []
    first = next(iter(stacks.values()))
    channels, processes = _words(stacks), _words(results.groups, taken=[_OBSERVED])
    is_signal = np.array([group in analysis["signals"] for group in results.groups], bool)
    # Combine numbers its signals 0, -1, -2... and its backgrounds 1, 2, 3...
    numbers = np.where(is_signal, 1 - np.cumsum(is_signal), np.cumsum(~is_signal))
    systematics = _words(first.sources)

    columns, observations, notes = [], [], []
    with (folder / SHAPES).open("wb") as handle:
        file = RootFile(handle, SHAPES)
        for channel, (region, stack) in zip(channels, stacks.items(), strict=True):
            binning, nominal = Binning(stack.axes), np.maximum(stack.sumw[:, 0], 0)
            if stack.data is None:
                notes.append(f"{region} has no data to show, so its data_obs in {CARD} is the expected background.")
            observed = nominal[~is_signal].sum(axis=0) if stack.data is None else stack.data.values()
            observations.append(f"{observed.sum():.10g}")
            file.add((channel, _OBSERVED), binning.objects(["nominal"], observed[None], observed[None]))
            for index in np.flatnonzero(nominal.any(axis=1)).tolist():  # Combine takes no empty process
                shapes, effects = {"nominal": nominal[index]}, []
                for name, (up, down) in zip(systematics, _sides(stack, index), strict=True):
                    is_varied = not np.allclose([up, down], nominal[index], rtol=1e-9, atol=0)
                    effects.append("1" if is_varied else "-")
                    shapes |= {f"{name}Up": up, f"{name}Down": down} if is_varied else {}
                sumw = np.array(list(shapes.values()))
                sumw2 = np.broadcast_to(stack.sumw2[index, 0], sumw.shape)  # Combine reads only the nominal's
                file.add((channel, processes[index]), binning.objects(list(shapes), sumw, sumw2))
                columns.append([channel, processes[index], str(numbers[index]), f"{sumw[0].sum():.10g}", *effects])
        file.finish()

    headings = ["bin", "process", "process", "rate", *(f"{name} shape" for name in systematics)]
    rows = _aligned([headings, *columns])
    rule = "-" * 20
    lines = [
        "# In a copy of this card, add the uncertainties that no histogram holds, such as the luminosity's.",
        *(f"# {' '.join(note.split())}" for note in notes),
        *("imax *", "jmax *", "kmax *", rule),
        f"shapes * * {SHAPES} $CHANNEL/$PROCESS/nominal $CHANNEL/$PROCESS/$SYSTEMATIC",
        rule,
        *_aligned([["bin", "observation"], *zip(channels, observations, strict=True)]),
        *(rule, *rows[:4], rule, *rows[4:]),
        "* autoMCStats 10",
    ]
    (folder / CARD).write_text("\n".join(lines) + "\n", encoding="utf-8")
    return notes


def _sides(stack: Stack, process: int) -> Iterator[tuple[Array, Array]]:
    """Up and down for each source. A missing side mirrors the other, as it does in the figures."""
    nominal = stack.sumw[process, 0]
    for sides in stack.sources.values():
        given = {side: stack.sumw[process, column] for side, column in sides.items()}
        mirrored = 2 * nominal - next(iter(given.values()))
        up, down = (np.maximum(given.get(side, mirrored), 0) for side in ("up", "down"))
        least = _EMPTIED * np.maximum(nominal, 0)
        yield up if up.any() else least, down if down.any() else least


def _words(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """Names that RooFit accepts: a letter, then letters, digits and underscores."""
    words = (re.sub(r"\W+", "_", name, flags=re.ASCII) for name in names)
    return distinct((word if word[:1].isalpha() else f"x{word}" for word in words), taken)


def _aligned(columns: list[Iterable[str]]) -> list[str]:
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in map(list, columns)]
    return ["  ".join(row).rstrip() for row in zip(*padded, strict=True)]

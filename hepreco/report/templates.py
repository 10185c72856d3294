"""Histograms for a fit, in a ROOT file that cabinetry and other fitting tools read."""

from itertools import islice
from pathlib import Path

import numpy as np

from hepreco.paths import slug
from hepreco.report.distribution import sums_of
from hepreco.report.names import distinct
from hepreco.report.root_file import Binning, RootFile
from hepreco.report.stack import Stack, matrix_keys, stacks_of
from hepreco.report.stored import NOMINAL, Results

_DATA = "data"


def write_templates(results: Results, path: Path) -> list[str]:
    """Write region/observable/group/variation, and return notes on what differs from the results.

    The data are the group `data`, and are absent from blinded regions. A likelihood cannot take a negative
    expectation, so negative bins become 0, and the template as it was is kept as VARIATION_signed.
    """
    regions = dict(zip(results.regions, distinct(map(slug, results.regions)), strict=True))
    has_clash = results.data and _DATA in results.groups
    groups = distinct(f"{_DATA}_simulated" if has_clash and g == _DATA else slug(g) for g in results.groups)
    keys = [*results.observables, *matrix_keys(results)]
    added: dict[str, float] = {}
    with path.open("wb", buffering=2**20) as handle:
        file = RootFile(handle, path.name)
        for key, observable in zip(keys, distinct(key.replace("/", "_") for key in keys), strict=True):
            stacks = dict(stacks_of(results, key))
            first = stacks[results.regions[0]]
            binning, variations = Binning(first.axes), distinct(map(slug, first.variations))
            # Misses enter no likelihood, and scale factors above 1 can rightly make them negative.
            floor = -np.inf if key.endswith("/misses") else 0
            for region, stack in stacks.items():
                folder = regions[region], observable
                _add(file, folder, binning, stack, groups, variations, floor)
                if (stack.sumw < floor).any():
                    added["/".join(folder)] = _added_fraction(stack)
        file.finish()

    notes = []
    if has_clash:
        renamed = groups[list(results.groups).index(_DATA)]
        notes.append(f"templates.root has the simulated process '{_DATA}' as '{renamed}'.")
    if added:
        worst = max(added, key=added.__getitem__)
        notes.append(
            f"Simulation has negative bins in {len(added)} distribution{'s' * (len(added) > 1)}. The fit templates "
            f"have 0 there, which adds up to {100 * added[worst]:.3g}% to a nominal total (in {worst}). "
            "templates.root also has each changed template as it was, with '_signed' after its name."
        )
    return notes


def _add(
    file: RootFile,
    folder: tuple[str, str],
    binning: Binning,
    stack: Stack,
    groups: list[str],
    variations: list[str],
    floor: float,
) -> None:
    shape = -1, *stack.sumw.shape[2:]
    every = np.maximum(stack.sumw, floor).reshape(shape), stack.sumw2.reshape(shape)
    objects = iter(binning.objects(variations * len(groups), *every) if groups else ())
    is_changed = np.asarray((stack.sumw < floor).any(axis=tuple(range(2, stack.sumw.ndim))))
    for group, sumw, sumw2, changed in zip(
        groups, stack.sumw, stack.sumw2, map(np.flatnonzero, is_changed), strict=True
    ):
        file.add((*folder, group), list(islice(objects, len(variations))))
        if len(changed):
            names = [f"{variations[index]}_signed" for index in changed]
            file.add((*folder, group), binning.objects(names, sumw[changed], sumw2[changed]))
    if stack.data is not None:
        sumw, sumw2 = sums_of(stack.data, flow=False)
        file.add((*folder, _DATA), binning.objects([NOMINAL], sumw[None], sumw2[None]))


def _added_fraction(stack: Stack) -> float:
    """What setting the negative bins to 0 adds, as a fraction of the positive ones."""
    nominal = stack.sumw[:, 0]
    negative, positive = -nominal[nominal < 0].sum(), nominal[nominal > 0].sum()
    return abs(float(negative / (positive or negative or 1)))

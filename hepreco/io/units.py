"""Putting momenta, masses and energies in GeV, and noticing when a file's unit is not the one assumed."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

import awkward as ak
import numpy as np

from hepreco.errors import HeprecoError, UnreadableFileError, did_you_mean
from hepreco.io.columns import Column
from hepreco.io.layout import Layout
from hepreco.io.typos import only_in_simulation
from hepreco.physics.arrays import flat

_ALWAYS_CONVERTED = ("_pt", "_mass", "_energy", "_sumEt")
_ENERGY = re.compile(
    r"""(^|_)(
        (raw|uncorr|sum)?(pt|et) | p[xyz] | mp[xy] | mass | energy | met | ht | mt | mtw | mt2 | msoftdrop
        | (pt|ptvar|et|topoet)cone\d+
    )(_NOSYS)?$ | [^_]_[em](_NOSYS)?$""",
    re.IGNORECASE | re.VERBOSE,
)
# Of a trigger or a weight, `met` or `e` at the end of the name says what it is for.
_NO_ENERGY = re.compile(
    r"weight|sumw|xsec|scalefactor|(^|_)(sf|eff|n|is|pass|trig|hlt|l1|flag)_|ratio|frac", re.IGNORECASE
)
_NUMBER = re.compile(r"_(eta|phi|rapidity|[vd]?[xyz]|vt|d0|z0|dxy|charge)$|btag|^(run|event|lumi)", re.IGNORECASE)
_LARGEST_PLAIN_NUMBER = 100  # an energy in MeV exceeds it

HEAD = 200  # events from which the unit is judged
HIGHEST_MEDIAN = 7000  # GeV, the LHC's beam energy
_LOWEST_MEDIANS = {"Jet": 3, "GenPart": 0.1} | dict.fromkeys(
    ("Electron", "Muon", "Photon", "MET", "PFMET", "PuppiMET"), 0.2
)
_FEWEST_VALUES = 5  # of anything but jets, as a single lepton can be mismeasured


def from_mev(values: ak.Array) -> ak.Array:
    return values / 1000


def in_gev(columns: Mapping[str, Column], layout: Layout, lacks_truth: bool) -> dict[str, Column]:
    """With the layout's `unit` and `scale` applied.

    `scale` comes on top of `unit` for the names in `_ALWAYS_CONVERTED`. For others it is the whole conversion.
    """
    for name in layout.scale.keys() - columns.keys():
        if not (lacks_truth and only_in_simulation(name)):
            raise HeprecoError(f"layout.scale: there is no branch {name}{did_you_mean(name, columns)}")
    result = dict(columns)
    for name, column in columns.items():
        if name in layout.scale:
            column = result[name] = column.then(partial(np.multiply, layout.scale[name]))
        if layout.unit == "GeV" or column.converted:
            continue
        if name.endswith(_ALWAYS_CONVERTED) and not _NO_ENERGY.search(name):
            result[name] = column.then(from_mev)
        elif name in layout.scale or _NO_ENERGY.search(name):
            continue
        elif _ENERGY.search(name):
            result[name] = column.then(_converted_unless_flags)
        elif not _NUMBER.search(name):
            result[name] = column.then(partial(_not_an_energy, name))._replace(same_type_as=column.same_type_as)
    return result


def _converted_unless_flags(values: ak.Array) -> ak.Array:
    return values if values.layout.form.column_types()[0] == np.dtype(bool) else from_mev(values)


def _not_an_energy(name: str, values: ak.Array) -> ak.Array:
    kinds = values.layout.form.column_types()
    if (
        len(kinds) == 1
        and getattr(kinds[0], "kind", "") == "f"
        and np.any(np.abs(flat(values)) > _LARGEST_PLAIN_NUMBER)
    ):
        raise HeprecoError(
            f"with layout.unit: MeV, it is unclear whether the branch {name} is in MeV; "
            f"set layout.scale: {{{name}: 0.001}} if it is, and {{{name}: 1}} if it is not"
        )
    return values


def check_unit(columns: Mapping[str, Column], layout: Layout, head: Callable[[str], ak.Array]) -> None:
    """Refuse a file whose typical pT is a thousand times too large or too small. `head` reads a column's start."""
    for collection, lowest in _LOWEST_MEDIANS.items():
        name = f"{collection}_pt"
        if name not in columns or columns[name].converted or layout.scale.get(name) == 1:
            continue
        if collection == "GenPart" and layout == Layout():  # the largest branch, and in NanoAOD no doubtful one
            continue
        with suppress(UnreadableFileError):  # damage is for the reader of these events to meet
            pt = flat(head(name))
            pt = pt[np.isfinite(pt) & (pt > 0)]
            if len(pt) >= (1 if collection == "Jet" else _FEWEST_VALUES):
                _check_median(name, float(np.median(pt)), lowest, layout)


def _check_median(name: str, median: float, lowest: float, layout: Layout) -> None:
    reduced = layout.unit == "MeV" or name in layout.scale
    if median > HIGHEST_MEDIAN or (reduced and median < lowest):
        other = "MeV" if median > HIGHEST_MEDIAN else "GeV"
        mend = f"set layout.unit: {other}, or" if other != layout.unit else "mend"
        raise HeprecoError(
            f"with unit {layout.unit}, the median {name} is {median:.3g} GeV; "
            f"{mend} layout.scale if only some branches are in {other}"
        )

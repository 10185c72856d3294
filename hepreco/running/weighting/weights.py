"""One dataset's event weights, and their variations."""

import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

import hist
import numpy as np

from hepreco.errors import HeprecoError, naming
from hepreco.physics.arrays import Array
from hepreco.physics.formulas import Function, Scope
from hepreco.report.distribution import Histogram, sums_of
from hepreco.report.stored import NOMINAL
from hepreco.running.weighting import members
from hepreco.running.weighting.settings import Weight

Sums = Mapping[str, float]
_GENERATED = re.compile(r"LHE|Gen|gen|PSWeight|truth$")  # how the names of what the generator stored begin
_CREDIBLE = (0.2, 5)  # for the mean of a theory weight


class _Column(NamedTuple):
    """The event weight with one factor replaced."""

    name: str
    weight: str = ""
    formula: str | Function | None = None
    place: int = 0
    """Of a member: from 1, or 0 for the central one."""


class Weights:
    """Each variation is a fresh product. coffea's `Weights` divides by the nominal factor, and so fails at 0.

    Histograms are filled with each member of a set. Once all chunks are added up, `finished` normalises what is
    shape-only, and turns each set into NAME_up and NAME_down.
    """

    def __init__(self, weights: Mapping[str, Weight], varied: bool) -> None:
        """Without `varied` there are only the nominal factors."""
        self._weights = dict(weights)
        self._columns = [_Column(NOMINAL)]
        for name, weight in weights.items() if varied else ():
            self._columns += _columns_of(name, weight)
        self._sets = {name: w.combination for name, w in weights.items() if w.combination and varied}

    @property
    def variations(self) -> list[str]:
        """Those to fill, after the nominal."""
        return [column.name for column in self._columns[1:]]

    def for_all_events(self, varied: bool) -> list[str | Function]:
        """The formulas whose values count outside the regions too: in the cutflow, or in a total that is kept."""
        formulas = [weight.nominal for weight in self._weights.values()]
        formulas += [cut for cut, _ in self._kept_yields().values()]
        if varied and (self._shape_only or self._kept_yields()):
            formulas += [c.formula for c in self._columns if c.formula and not self._weights[c.weight].vector]
        return formulas

    def __call__(self, scope: Scope, generator: Array, *, varied: bool, wanted: Array | None = None) -> Array:
        """(events, variations), the nominal first. What cannot be computed for a `wanted` event is refused."""
        return self._product(self._weights, scope, generator, varied, wanted)

    def generated(self, scope: Scope, generator: Array, *, varied: bool) -> Array:
        """The same, with only the factors that change the true spectrum."""
        levels = self._generator_level(scope)
        for name in (name for name, level in levels.items() if level is None):
            raise HeprecoError(
                f"the weight '{name}' reads e.events, so it is unclear whether it changes the true spectrum; "
                "set its generator_level to true for a theory weight, or to false for a scale factor"
            )
        names = [name for name, level in levels.items() if level]
        return self._product(names, scope, generator, varied, np.ones(len(generator), bool))

    def sums(self, scope: Scope, generator: Array, *, varied: bool) -> dict[str, float]:
        """To be added up over all of a dataset's events, whether they are selected or not."""
        every, sums = np.ones(len(generator), bool), dict[str, float]()

        def add(label: str, without: Collection[str], within: Collection[str], counted: Array) -> None:
            before, after = (self._product(names, scope, generator, varied, counted) for names in (without, within))
            counted = counted[:, None] & np.isfinite(before) & np.isfinite(after)
            for when, weights in (("before", before), ("after", after)):
                totals = zip(self._columns, np.sum(weights, axis=0, where=counted).tolist(), strict=False)
                sums.update({_key(label, column, when): total for column, total in totals})

        if shapes := self._shape_only:
            add("shape", (), shapes, every)
            levels = self._generator_level(scope)
            add("true shape", (), [name for name in shapes if levels[name]], every)
        for label, (cut, names) in self._kept_yields().items():
            add(label, [name for name in self._weights if name not in names], self._weights, scope.per_event(cut))
        for name in self._sets if varied else ():
            factors, n_members = self._members(name, scope, every)
            counted = np.isfinite(generator * factors[:, 0])
            sums[f"{name} central before"] = float(generator[counted].sum())
            sums[f"{name} central after"] = float(generator[counted] @ factors[counted, 0])
            sums |= {f"{name} has {n}": 1.0 for n in np.unique(n_members)}
        return sums

    def before_skim(self, runs: Sums) -> dict[str, float]:
        """For one file of a skim: the sums that have to be over all generated events, from its Runs tree."""
        sums: dict[str, float] = {}
        for column in self._columns if self._shape_only else ():
            keys = [_key(label, column, when) for label in ("shape", "true shape") for when in ("before", "after")]
            if all(key in runs for key in keys):  # a skim of hepreco's own
                sums |= {key: runs[key] for key in keys}
            else:
                after = self._generated_sum(column, runs)
                sums |= {key: after if key.endswith("after") else runs["genEventSumw"] for key in keys}
        return sums

    def check(self, sums: Sums) -> None:
        """That the files so far have PDF sets of one size."""
        for name in self._sets:
            if len(sizes := _sizes(name, sums)) > 1:
                raise HeprecoError(
                    f"the weight '{name}' has {sizes[0]} members in some events and {sizes[1]} in others, "
                    "so they are of different PDF sets; make a dataset for each"
                )

    def check_runs(self, files: Iterable[Sums]) -> None:
        """The same before the run, for the files whose Runs trees have sums of the vectors."""
        sizes = {}
        for runs, name in itertools.product(files, self._sets):
            if length := _length(self._weights[name], runs):
                sizes[f"{name} has {len(members.positions(self._weights[name], length).members)}"] = 1
        self.check(sizes)

    def scale(self, sums: Sums, variation: str = NOMINAL, *, generated: bool = False) -> float:
        """The factor that `shape_only` and `keep_yield` put on a variation of the weights."""
        column = next(column for column in self._columns if column.name == variation)
        shape = ["true shape" if generated else "shape"] if self._shape_only else []
        pairs = [
            (sums[_key(label, column, "before")], sums[_key(label, column, "after")])
            for label in (*shape, *(() if generated else self._kept_yields()))
        ]
        if column.weight in self._sets and not self._weights[column.weight].shape_only:
            # A set's central member need not be the PDF that the sample was made with.
            pairs.append((sums[f"{column.weight} central before"], sums[f"{column.weight} central after"]))
        for before, after in pairs:
            if before * after <= 0 and before != after:
                raise HeprecoError(
                    f"the weights of '{variation}' cannot be normalised: they turn a sum of {before:g} into {after:g}"
                )
        return float(np.prod([before / after for before, after in pairs if after]))

    def finished(self, histogram: Histogram, sums: Mapping[str, Sums], *, generated: bool = False) -> Histogram:
        """A histogram whose second axis is `variation`, ready for use.

        `sums` has the dataset's sums for the nominal and for each variation that is not of the weights. `generated`
        says that the histogram was filled with the weights of that name.
        """
        own = {column.name for column in self._columns}
        contents = {}
        for name, sumw, sumw2 in zip(histogram.axes[1], *(a.swapaxes(0, 1) for a in sums_of(histogram)), strict=True):
            scale = self.scale(*((sums[NOMINAL], name) if name in own else (sums[name], NOMINAL)), generated=generated)
            contents[name] = (sumw * scale, sumw2 * scale**2)
        nominal, variance = contents[NOMINAL]
        for name, combination in self._sets.items():
            central, *others = (contents.pop(column.name)[0] for column in self._columns if column.weight == name)
            size = max(_sizes(name, sums[NOMINAL]), default=len(others))
            up, down = members.shifts(combination, np.array(others[:size]) - central)
            contents |= {f"{name}_up": (nominal + up, variance), f"{name}_down": (nominal + down, variance)}
        axis = hist.axis.StrCategory(list(contents), name="variation", overflow=False)
        result = hist.Hist(histogram.axes[0], axis, *histogram.axes[2:], storage=hist.storage.Weight())
        for view, parts in zip(sums_of(result), zip(*contents.values(), strict=True), strict=True):
            view[...] = np.stack(parts, axis=1)
        return result

    @property
    def _shape_only(self) -> list[str]:
        return [name for name, weight in self._weights.items() if weight.shape_only]

    def _kept_yields(self) -> dict[str, tuple[str | Function, list[str]]]:
        """Weights with the same cut are normalised together."""
        groups: dict[str | Function, list[str]] = {}
        for name, weight in self._weights.items():
            if weight.keep_yield:
                groups.setdefault(weight.keep_yield, []).append(name)
        return {f"yield of {names[0]}": (cut, names) for cut, names in groups.items()}

    def _generator_level(self, scope: Scope) -> dict[str, bool | None]:
        """Whether each weight changes the true spectrum; None if it cannot be told."""

        def is_generator_level(weight: Weight) -> bool | None:
            if weight.generator_level is not None:
                return weight.generator_level
            if weight.combination:
                return True
            names = {name for factor in weight.factors for name in scope.names_used(factor)}
            if not names or not all(map(_GENERATED.match, names - {"events"})):
                return False
            return None if "events" in names else True

        return {name: is_generator_level(weight) for name, weight in self._weights.items()}

    def _product(
        self, names: Collection[str], scope: Scope, generator: Array, varied: bool, wanted: Array | None
    ) -> Array:
        """(events, variations), with only the factors of these names."""
        columns = self._columns if varied else self._columns[:1]
        weights = np.empty((len(generator), len(columns)))
        factors = {name: self._factor(name, self._weights[name].nominal, scope, wanted) for name in names}
        with np.errstate(invalid="ignore", over="ignore"):
            weights[:] = np.prod([generator, *factors.values()], axis=0)[:, None]
            for name in names:
                if places := [place for place, column in enumerate(columns) if column.weight == name]:
                    others = np.prod([generator, *(factors[other] for other in names if other != name)], axis=0)
                    if name in self._sets:
                        changed = self._members(name, scope, wanted)[0]
                    else:
                        changed = np.stack([self._factor(name, columns[p].formula, scope, wanted) for p in places], 1)
                    weights[:, places[0] : places[-1] + 1] = others[:, None] * changed
        return weights

    def _factor(self, name: str, formula: str | Function | None, scope: Scope, wanted: Array | None) -> Array:
        with naming(f"weights.{name}"):
            return scope.factor(formula or "1", wanted)

    def _members(self, name: str, scope: Scope, wanted: Array | None) -> tuple[Array, Array]:
        """(events, members), the central one first; and how many others each event has."""
        weight = self._weights[name]
        if weight.vector:
            with naming(f"weights.{name}"):
                return members.from_vector(weight, *scope.vector(weight.vector))
        factors = [self._factor(name, formula, scope, wanted) for formula in ("1", *weight.listed)]
        return np.stack(factors, axis=1), np.full(scope.n_events, len(weight.listed))

    def _generated_sum(self, column: _Column, runs: Sums) -> float:
        """Of the generator's weight times the shape-only factors."""
        name = next((name for name in self._shape_only if self._weights[name].nominal != "1"), column.weight)
        weight, key = self._weights.get(name), "genEventSumw"
        if weight and weight.shape_only:
            key = str(column.formula if weight.nominal == "1" else weight.nominal).replace(" ", "")
            if weight.vector:
                length = _length(weight, runs)
                central, others = members.positions(weight, length) if length else (0, ())
                position = others[column.place - 1] if 0 < column.place <= len(others) else central
                key = "1" if position is None else f"{weight.vector}[{position}]"
            key = "genEventSumw" if key == "1" else key
        advice = f"so '{name or self._shape_only[0]}' cannot be shape_only in this skim; give it its rate"
        if key not in runs or "genEventSumw" not in runs or (weight and weight.shape_only and weight.nominal != "1"):
            raise HeprecoError(f"its Runs tree has no sum of {key} over the generated events, {advice}")
        mean = runs[key] / runs["genEventSumw"] if runs["genEventSumw"] else 1
        if not _CREDIBLE[0] < mean < _CREDIBLE[1]:
            raise HeprecoError(f"its Runs tree gives {key} a mean of {mean:.3g}, as merging can leave it, {advice}")
        return runs[key]


def _columns_of(name: str, weight: Weight) -> Iterator[_Column]:
    if weight.combination:
        formulas = ("1", *weight.listed) if weight.listed else (weight.vector,) * (1 + members.most_members(weight))
        yield from (_Column(f"{name}/{place}", name, formula, place) for place, formula in enumerate(formulas))
    for direction, formula in (("up", weight.up), ("down", weight.down)):
        if formula:
            yield _Column(f"{name}_{direction}", name, formula)


def _key(label: str, column: _Column, when: str) -> str:
    """With the formula, so that a skim's sums are not taken for another weight of the same name."""
    return f"{label}: {column.name} = {column.formula}, {when}"


def _length(weight: Weight, runs: Sums) -> int:
    return sum(key.startswith(f"{weight.vector}[") for key in runs)


def _sizes(name: str, sums: Sums) -> list[int]:
    return sorted(int(key.rpartition(" ")[2]) for key in sums if key.startswith(f"{name} has "))

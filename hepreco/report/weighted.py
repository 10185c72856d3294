"""Making a weighted histogram in one call."""

from collections.abc import Sequence
from typing import Any

import hist

from hepreco.report.distribution import Array, Histogram


def codes(name: str, meanings: Sequence[str]) -> hist.axis.Integer:
    """Numbered categories, which fill far faster than named ones. The label says what they stand for."""
    label = ", ".join(f"{code}: {meaning}" for code, meaning in enumerate(meanings))
    return hist.axis.Integer(0, len(meanings), name=name, label=label, flow=False)


def histogram(weight: Array, *columns: tuple[Any, Array]) -> Histogram:
    """Each column is an axis with its values."""
    empty = hist.Hist(*(axis for axis, _ in columns), storage=hist.storage.Weight())
    return empty.fill(*(values for _, values in columns), weight=weight)

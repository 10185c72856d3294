"""An LHE file's alternative weights, under NanoAOD's names where they fit, each divided by the event's own weight."""

import itertools
import re
from typing import NamedTuple

import numpy as np

from hepreco.physics.arrays import Array

SCALES, PDFS, REWEIGHTING = "LHEScaleWeight", "LHEPdfWeight", "LHEReweightingWeight"
_SCALE_ORDER = tuple(itertools.product((0.5, 1.0, 2.0), repeat=2))  # NanoAOD's, of (renormalisation, factorisation)
_NOMINAL = -1  # the column of a weight that the file leaves out because it is the event's own

_DECLARATION = re.compile(r"<weightgroup\b([^>]*)>|</weightgroup>|<weight\s([^>]*)>([^<]*)")
_ID = re.compile(r"""\bid\s*=\s*["']([^"']*)""")
_NUMBER = r"""\s*=?\s*["']?\s*(\d*\.?\d+(?:[de][+-]?\d+)?)"""
_RENORMALISATION, _FACTORISATION = (re.compile(name + _NUMBER) for name in ("(?:mur|renscfact)", "(?:muf|facscfact)"))
_PDF = re.compile(r"""pdf(?:\s?set)?\s*=?\s*["']?(\d{4,})""")
_OTHER_VARIATION = re.compile(r"dyn_scale|alpsfact|hdamp")
_NAMED_VALUE = re.compile(rb"""<wgt\s[^>]*?id\s*=\s*["']([^"']*)["'][^>]*>([^<]*)""")
_LISTED_VALUES = re.compile(rb"<weights\b[^>]*>([^<]*)")


class _Weight(NamedTuple):
    """What the header says of one weight."""

    group: str
    scales: tuple[float, float] | None
    pdf: int | None


class Reweighting:
    """Which of a file's weights goes into which branch. `pdf` is the LHAPDF number of the events' own PDF."""

    def __init__(self, header: str, first_event: bytes, pdf: int) -> None:
        declared = _declared(header)
        self._ids = list(_values(first_event))
        is_listed = not _NAMED_VALUE.search(first_event)
        names = list(declared) if is_listed and len(declared) == len(self._ids) else self._ids
        weights = {column: declared[name] for column, name in enumerate(names) if name in declared}
        nominal_pdf = next((w.pdf for w in weights.values() if w.scales and w.pdf), pdf)
        vectors = {
            SCALES: _scale_columns(weights, nominal_pdf),
            PDFS: _pdf_columns(weights, nominal_pdf),
            REWEIGHTING: [column for column, weight in weights.items() if "mg_reweighting" in weight.group],
        }
        self._vectors = {branch: columns for branch, columns in vectors.items() if columns}
        self._singles: dict[str, int] = {}
        for column in sorted(set(range(len(names))).difference(*vectors.values())):
            branch = "LHEWeight_" + re.sub(r"[^A-Za-z0-9]", "_", names[column])
            while branch in self._singles or branch == "LHEWeight_originalXWGTUP":
                branch += "_"
            self._singles[branch] = column
        names = [*names, "nominal"]
        self.sources = {branch: [names[c] for c in columns] for branch, columns in self._vectors.items()} | {
            branch: [names[column]] for branch, column in self._singles.items()
        }
        """For each branch, the file's names of the weights in it."""

    def ratios(self, event: bytes, weight: float) -> list[float]:
        values = _values(event)
        if values.keys() != set(self._ids):
            raise ValueError(f"its {len(values)} alternative weights are not the {len(self._ids)} of the first event")
        if weight == 0 and any(values.values()):
            raise ValueError("its weight is zero, so its alternative weights cannot be stored as factors")
        return [values[name] / weight if weight else 1 for name in self._ids]

    def branches(self, events: list[bytes], weights: Array) -> dict[str, Array]:
        ratios = np.array([[*self.ratios(event, weight), 1] for event, weight in zip(events, weights, strict=True)])
        columns = self._vectors | self._singles
        return {"LHEWeight_originalXWGTUP": weights} | {branch: ratios[:, at] for branch, at in columns.items()}


def _values(event: bytes) -> dict[str, float]:
    """By name, or by position where the event only lists them, as POWHEG does."""
    if named := _NAMED_VALUE.findall(event):
        values = {name.decode(errors="replace"): float(value) for name, value in named}
        if len(values) < len(named):
            raise ValueError("two of its alternative weights have one name")
        return values
    listed = _LISTED_VALUES.search(event)
    return {str(position): float(value) for position, value in enumerate(listed[1].split())} if listed else {}


def _declared(header: str) -> dict[str, _Weight]:
    weights, group = {}, ""
    for group_attributes, attributes, text in _DECLARATION.findall(header):
        if not (name := _ID.search(attributes)):
            group = group_attributes
            continue
        description = f"{attributes} {text}".lower()
        factors = [
            found and found[1] for found in (_RENORMALISATION.search(description), _FACTORISATION.search(description))
        ]
        mu_r, mu_f = (float((factor or "1").replace("d", "e")) for factor in factors)
        pdf = _PDF.search(description)
        is_plain = not _OTHER_VARIATION.search(description)
        scales = (mu_r, mu_f) if is_plain and any(factors) else None
        weights[name[1]] = _Weight(group, scales, int(pdf[1]) if pdf and is_plain else None)
    return weights


def _scale_columns(weights: dict[int, _Weight], nominal_pdf: int) -> list[int]:
    """All nine, or none: with fewer, the positions would not mean what they do in NanoAOD."""
    columns: dict[tuple[float, ...] | None, int] = {}
    for column, weight in weights.items():
        if weight.pdf in (None, nominal_pdf):
            columns.setdefault(weight.scales, column)
    columns.setdefault((1, 1), _NOMINAL)
    return [columns[scales] for scales in _SCALE_ORDER] if columns.keys() >= set(_SCALE_ORDER) else []


def _pdf_columns(weights: dict[int, _Weight], nominal_pdf: int) -> list[int]:
    """The members of the events' own PDF set, the central one first."""
    members = {w.pdf: column for column, w in reversed(weights.items()) if w.scales in (None, (1, 1))}
    if nominal_pdf + 1 not in members:
        return []
    group = weights[members[nominal_pdf + 1]].group
    following = itertools.takewhile(
        lambda pdf: pdf in members and weights[members[pdf]].group == group, itertools.count(nominal_pdf + 1)
    )
    return [members.get(nominal_pdf, _NOMINAL), *(members[pdf] for pdf in following)]

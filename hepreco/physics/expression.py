"""Moved to `hepreco.physics.formulas`."""

from hepreco.physics.formulas import FUNCTIONS, Formula, fields_in, words

__all__ = ["FUNCTIONS", "Formula", "fields_in", "words"]

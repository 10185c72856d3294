"""The formulas of a settings file, and the Python functions that can stand in their place."""

from hepreco.physics.formulas.reading import COLLECTIONS, Reads, branches_in, reads
from hepreco.physics.formulas.syntax import Formula, conjuncts, fields_in, words

__all__ = ["COLLECTIONS", "Formula", "Reads", "branches_in", "conjuncts", "fields_in", "reads", "words"]

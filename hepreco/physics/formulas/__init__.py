"""The formulas of a settings file, and the Python functions that can stand in their place."""

from hepreco.physics.formulas.corrections import Correction
from hepreco.physics.formulas.definitions import Definitions, FreeName, free_name
from hepreco.physics.formulas.evaluation import FUNCTIONS
from hepreco.physics.formulas.functions import Context, FormulaOrFunction, Function
from hepreco.physics.formulas.reading import COLLECTIONS, Reads, branches_in, reads
from hepreco.physics.formulas.scope import Scope, object_cut
from hepreco.physics.formulas.syntax import Formula, conjuncts, spelled_out

__all__ = [
    "COLLECTIONS",
    "FUNCTIONS",
    "Context",
    "Correction",
    "Definitions",
    "Formula",
    "FormulaOrFunction",
    "FreeName",
    "Function",
    "Reads",
    "Scope",
    "branches_in",
    "conjuncts",
    "free_name",
    "object_cut",
    "reads",
    "spelled_out",
]

"""Moved to `hepreco.physics.formulas`."""

from hepreco.physics.formulas import COLLECTIONS, Scope, branches_in

__all__ = ["COLLECTIONS", "Scope", "branches_in"]

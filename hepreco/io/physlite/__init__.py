"""ATLAS's PHYSLITE, as a TTree or an RNTuple."""

from hepreco.io.physlite.format import Physlite

__all__ = ["Physlite"]

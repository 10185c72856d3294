"""The names that an analysis adds to the language: its definitions, models and corrections."""

import keyword
import re
from typing import Annotated

from coffea.nanoevents import NanoAODSchema
from pydantic import AfterValidator

from hepreco.errors import HeprecoError
from hepreco.physics.formulas.evaluation import FUNCTIONS
from hepreco.physics.formulas.functions import FormulaOrFunction, Function
from hepreco.physics.formulas.reading import COLLECTIONS
from hepreco.physics.formulas.syntax import written_out

_OWN_NAMES = {*COLLECTIONS, *FUNCTIONS, "met", "truth", "events"}
_STORED = {*NanoAODSchema.mixins, "PFMET", "PSWeight", "LHEScaleWeight", "LHEPdfWeight", "genWeight", "run", "event"}


def free_name(name: str) -> str:
    """The name itself, if a formula can spell it, and it hides nothing that formulas know."""
    if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) or keyword.iskeyword(name):
        raise ValueError(
            f"'{name}' must be a letter followed by letters, digits and underscores, and no Python keyword"
        )
    if name in _OWN_NAMES or name.partition("_")[0] in NanoAODSchema.mixins or name in _STORED:
        raise ValueError(f"formulas already use the name '{name}'; choose another")
    return name


def _without_circles(definitions: dict[str, str | Function]) -> dict[str, str | Function]:
    for name in definitions:
        try:
            written_out(name, definitions)
        except HeprecoError as error:
            raise ValueError(str(error)) from None
    return definitions


FreeName = Annotated[str, AfterValidator(free_name)]
Definitions = Annotated[dict[FreeName, FormulaOrFunction], AfterValidator(_without_circles)]

"""How shared code finds the parts of a system."""

import importlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from hepreco.report.summary import Summary
    from hepreco.systems.card import Card, Foreign
    from hepreco.systems.evaluation import Evaluation
    from hepreco.training.recipe import Recipe


@dataclass(frozen=True)
class System:
    """A folder of `hepreco.systems`. Each part is imported on first use, so running a model needs no torch."""

    task: str
    """The system's name in model files, settings and results."""
    folder: str

    @property
    def card(self) -> "type[Card]":
        """What its model files say about themselves, and how such a model is applied to events."""
        return cast("type[Card]", self._part("card"))

    @property
    def recipe(self) -> "type[Recipe]":
        """How its models are trained."""
        return cast("type[Recipe]", self._part("recipe"))

    @property
    def evaluation(self) -> "type[Evaluation[Any, Any]]":
        """What its models do in a run, and the histograms that compare them with the truth."""
        return cast("type[Evaluation[Any, Any]]", self._part("evaluation"))

    @property
    def summary(self) -> "type[Summary]":
        """The numbers, tables and figures that are made from those histograms."""
        return cast("type[Summary]", self._part("summary"))

    @property
    def foreign(self) -> "type[Foreign]":
        """How an analysis describes another's network for this task. Only `systems.FOREIGN` needs one."""
        return cast("type[Foreign]", self._part("foreign"))

    def _part(self, name: str) -> Any:
        """The module `card.py` names its class `CARD`, and so on."""
        return getattr(importlib.import_module(f"hepreco.systems.{self.folder}.{name}"), name.upper())

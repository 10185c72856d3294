"""The systems: each is one kind of model, with its features, network, training, evaluation and figures."""

from hepreco.systems.system import System

SYSTEMS = (
    System("tops", folder="tops"),
    System("flavour", folder="flavour"),
    System("classifier", folder="classifier"),
    System("filter", folder="mc_filter"),
)
BY_TASK = {system.task: system for system in SYSTEMS}
FOREIGN = BY_TASK["flavour"]
"""The system that takes other people's networks among an analysis's models."""

"""Top quarks, flavour tags, classifiers and filters from ONNX models; NanoAOD in, paper plots out."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hepreco.errors import HeprecoError
    from hepreco.io.event_file import Layout, read
    from hepreco.jobs import plot, run
    from hepreco.learning import replicas, train
    from hepreco.model import Model
    from hepreco.physics.selection import Objects, Selection
    from hepreco.physics.truth import match_tops
    from hepreco.physics.variations import JetVariation
    from hepreco.report.stored import Results
    from hepreco.running.analysis import Analysis
    from hepreco.running.filesets import load_analysis
    from hepreco.running.processor import AnalysisProcessor

__all__ = [
    "Analysis",
    "AnalysisProcessor",
    "HeprecoError",
    "JetVariation",
    "Layout",
    "Model",
    "Objects",
    "Results",
    "Selection",
    "load_analysis",
    "match_tops",
    "plot",
    "read",
    "replicas",
    "run",
    "train",
]

# Imported on first use: coffea takes seconds, which `hepreco --help` should not.
_MODULES = {
    "errors": ("HeprecoError",),
    "jobs": ("plot", "run"),
    "learning": ("replicas", "train"),
    "model": ("Model",),
    "physics.selection": ("Objects", "Selection"),
    "physics.truth": ("match_tops",),
    "physics.variations": ("JetVariation",),
    "running.analysis": ("Analysis",),
    "running.filesets": ("load_analysis",),
    "running.processor": ("AnalysisProcessor",),
    "io.event_file": ("Layout", "read"),
    "report.stored": ("Results",),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"hepreco.{module}"), name)
    raise AttributeError(f"module 'hepreco' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__

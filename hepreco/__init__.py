"""Top quarks, flavour tags, classifiers and filters from ONNX models; NanoAOD in, paper plots out."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hepreco.api import plot, run
    from hepreco.errors import HeprecoError
    from hepreco.generate.hepmc_filter import filter_hepmc
    from hepreco.io.event_file import Layout, read
    from hepreco.learning import replicas, train
    from hepreco.model import Model
    from hepreco.physics.objects import Objects
    from hepreco.physics.selection import Selection
    from hepreco.physics.top_pair import top_pair
    from hepreco.physics.truth import match_tops
    from hepreco.physics.variations import JetVariation
    from hepreco.report.stored import Results
    from hepreco.running.analysis import Analysis
    from hepreco.running.coffea_processor import AnalysisProcessor
    from hepreco.running.loading import load_analysis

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
    "filter_hepmc",
    "load_analysis",
    "match_tops",
    "plot",
    "read",
    "replicas",
    "run",
    "top_pair",
    "train",
]

# Imported on first use: coffea takes seconds, which `hepreco --help` should not.
_MODULES = {
    "errors": ("HeprecoError",),
    "api": ("plot", "run"),
    "generate.hepmc_filter": ("filter_hepmc",),
    "learning": ("replicas", "train"),
    "model": ("Model",),
    "physics.objects": ("Objects",),
    "physics.selection": ("Selection",),
    "physics.top_pair": ("top_pair",),
    "physics.truth": ("match_tops",),
    "physics.variations": ("JetVariation",),
    "running.analysis": ("Analysis",),
    "running.loading": ("load_analysis",),
    "running.coffea_processor": ("AnalysisProcessor",),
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

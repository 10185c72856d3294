"""From what a user names to an analysis: a YAML file, a fileset JSON, or plain files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hepreco.errors import HeprecoError
from hepreco.running.analysis import Analysis
from hepreco.settings import read_yaml, validate

PLAIN_FILES = "files"  # the one dataset of a run without an analysis file
SETTINGS_SUFFIXES = (".yaml", ".yml", ".json")


def load_analysis(path: str | Path) -> Analysis:
    """Read an analysis from its YAML file, or from a coffea or Analysis Grand Challenge fileset.

    Args:
        path: The file. Relative paths in it start from its folder.

    Returns:
        The checked settings.

    Examples:
        >>> analysis = hepreco.load_analysis(sample.replace("tt.root", "demo.yaml"))
        >>> list(analysis.datasets)
        ['tt', 'pseudo_data']
    """
    path = Path(path)
    given = {"fileset": path.name} if path.suffix.lower() == ".json" else read_yaml(path)
    return validate(Analysis, given, path, path.resolve().parent)


def analysis_of(inputs: Sequence[str], overrides: dict[str, Any] | None = None) -> Analysis:
    """`overrides` come from the command line, so their paths start from the working folder."""
    settings = [name for name in inputs if name.lower().endswith(SETTINGS_SUFFIXES)]
    if settings and len(inputs) > 1:
        raise HeprecoError(f"{settings[0]}: an analysis file must be the only input")
    given = {"datasets": {PLAIN_FILES: {"files": list(inputs)}}, **(overrides or {})}
    plain = validate(Analysis, given, "the inputs", Path.cwd())  # a cluster's workers start in other folders
    if not settings:
        return plain
    return load_analysis(settings[0]).model_copy(update={key: getattr(plain, key) for key in overrides or ()})

"""From what a user names, to an analysis: a YAML file, a fileset JSON, or plain files."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from hepreco.errors import HeprecoError, one_line
from hepreco.running.analysis import Analysis
from hepreco.settings import read_yaml, validate

PLAIN_FILES = "files"  # the one dataset of a run without an analysis file
SETTINGS_SUFFIXES = (".yaml", ".yml", ".json")


def load_analysis(path: str | Path) -> Analysis:
    """Read an analysis YAML, or a coffea or Analysis Grand Challenge fileset JSON."""
    path = Path(path)
    folder = path.resolve().parent
    given: dict[str, Any] = {"fileset": path.name} if path.suffix.lower() == ".json" else read_yaml(path)
    if isinstance(given.get("fileset"), str):
        listed, own = _read_fileset(folder / given["fileset"]), given.get("datasets") or {}
        if isinstance(own, dict):
            both = {name: listed[name] | own[name] for name in listed if isinstance(own.get(name), dict)}
            given["datasets"] = listed | own | both
    return validate(Analysis, given, path, folder)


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


def _read_fileset(path: Path) -> dict[str, dict[str, Any]]:
    try:
        fileset = json.loads(path.read_bytes())
        datasets = dict(pair for name, entry in fileset.items() for pair in _datasets(name, entry))
        for dataset in datasets.values():
            dataset["files"] = [file if "://" in file else str(path.parent / file) for file in dataset["files"]]
    except OSError as error:
        raise HeprecoError(f"{path}: {error.strerror}") from None
    except (AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
        raise HeprecoError(f"{path}: not a coffea or Analysis Grand Challenge fileset ({one_line(error)})") from None
    return datasets


def _datasets(name: str, entry: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    if isinstance(entry, list):
        yield name, {"files": entry}
    elif "files" in entry:
        yield name, _coffea_dataset(entry)
    else:
        for variation, sample in entry.items():
            files = {"files": [file["path"] for file in sample["files"]]}
            if variation == "nominal":
                yield name, files
            else:
                direction = "down" if variation.endswith("down") else "up"
                alternative = {"to": name, "systematic": re.sub("_?(up|down)$", "", variation), "direction": direction}
                yield f"{name}__{variation}", files | {"alternative": alternative}


def _coffea_dataset(entry: dict[str, Any]) -> dict[str, Any]:
    files, metadata = entry["files"], entry.get("metadata") or {}
    dataset: dict[str, Any] = {"files": list(files)}
    places = files.values() if isinstance(files, dict) else [entry.get("treename")]
    trees = {place["object_path"] if isinstance(place, dict) else place for place in places} - {None}
    if len(trees) > 1:
        raise ValueError("the files of one dataset name different trees")
    if trees - {"Events"}:
        dataset["layout"] = {"tree": trees.pop()}
    for key in ("xsec", "cross_section"):
        if metadata.get(key) and float(metadata[key]) > 0:
            dataset["cross_section"] = metadata[key]
    for key, means_data in (("is_data", True), ("isData", True), ("is_mc", False), ("isMC", False)):
        if key in metadata:
            dataset["data"] = (str(metadata[key]).lower() in ("true", "1")) == means_data
    if dataset.get("data"):
        dataset.pop("cross_section", None)  # filesets often give data a dummy one
    return dataset

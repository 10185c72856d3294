"""Turning a coffea fileset, or the Analysis Grand Challenge's, into an analysis's datasets."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

from hepreco.errors import one_line
from hepreco.physics.cms import Year
from hepreco.settings import located_in

Entry = dict[str, Any]

# The keys of a dataset's metadata, in lower case and without underscores.
_NUMBERS = {
    "cross_section": ("xsec", "xs", "xsection", "crosssection"),
    "sum_of_weights": ("sumw", "sumofweights", "sumweights", "sumgenweights", "geneventsumw"),
}
_MEANS_DATA = {"isdata": True, "ismc": False}
_MAY_BE_A_FACTOR = re.compile(r"xs|cross|k.?fac|eff|branching|^br$|scale|norm|weight|sumw")
_IS_HARMLESS = re.compile(r"sumw2|squared|err|unc")
_HALVES = {"2022preee": "2022", "2022postee": "2022EE", "2023prebpix": "2023", "2023postbpix": "2023BPix"}
_HALVES |= {"2016apv": "2016preVFP"}
_COFFEA_KEYS = {"files", "treename", "metadata", "form", "compressed_form", "preload"}


def datasets_of(fileset: str | Mapping[str, Any], own: Mapping[str, Any], folder: Path | None) -> dict[str, Any]:
    """The fileset's datasets, with the keys that the analysis gives them in `own`. Raises a ValueError."""
    try:
        if isinstance(fileset, str):
            path = Path(located_in(folder, fileset)).absolute()
            fileset, folder = json.loads(path.read_bytes(), object_pairs_hook=_without_repeated_keys), path.parent
        assert isinstance(fileset, Mapping), "it is not a mapping of datasets"
        listed = _without_repeated_keys([pair for name, entry in fileset.items() for pair in _datasets(name, entry)])
        _link_variations(listed)
        merged = {name: _merged(name, entry, own.get(name) or {}, folder) for name, entry in listed.items()}
    except OSError as error:
        raise ValueError(f"{error.filename}: {error.strerror}") from None
    except (AssertionError, AttributeError, KeyError, TypeError, json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"not a coffea or Analysis Grand Challenge fileset ({one_line(error)})") from None
    return merged | {name: entry for name, entry in own.items() if name not in merged}


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the fileset has '{key}' twice")
        found[key] = value
    return found


def _datasets(name: str, entry: Any) -> Iterator[tuple[str, Entry]]:
    """Each as coffea spells it."""
    if isinstance(entry, list):
        yield name, {"files": entry}
    elif "files" in entry:
        for key in entry.keys() - _COFFEA_KEYS:
            raise ValueError(f"the fileset's dataset '{name}' has the unknown key '{key}'; put it under 'metadata'")
        yield name, dict(entry)
    else:
        for variation, sample in entry.items():
            metadata = {key: value for key, value in sample.items() if key != "files"}
            metadata |= {"process": name, "variation": variation}
            own = {"files": [file["path"] for file in sample["files"]], "metadata": metadata}
            yield (name if variation == "nominal" else f"{name}__{variation}"), own


def _link_variations(listed: dict[str, Entry]) -> None:
    """The Grand Challenge marks each sample with its process, and with the variation of it that it stands for."""
    marks = {name: entry.get("metadata") or {} for name, entry in listed.items()}
    for name, mark in marks.items():
        variation = str(mark.get("variation") or "nominal")
        if variation == "nominal":
            continue
        nominal = [
            other
            for other, its in marks.items()
            if its.get("process") == mark.get("process") and (its.get("variation") or "nominal") == "nominal"
        ]
        if len(nominal) != 1:
            raise ValueError(
                f"'{name}' is a variation, but the fileset has {len(nominal)} nominal samples of its process"
            )
        listed[name]["alternative"] = {
            "to": nominal[0],
            "systematic": re.sub("_?(up|down)$", "", variation, flags=re.IGNORECASE) or variation,
            "direction": "down" if variation.lower().endswith("down") else "up",
        }


def _merged(name: str, entry: Entry, own: Entry, folder: Path | None) -> Entry:
    dataset = _files(name, entry, folder) | _metadata(name, entry.get("metadata") or {}, own)
    if "alternative" in entry:
        dataset["alternative"] = entry["alternative"]
    if str((dataset | own).get("data")).lower() in ("true", "yes", "on", "1"):
        dataset = {key: value for key, value in dataset.items() if key not in _NUMBERS}  # often there as dummies
    return dataset | own


def _files(name: str, entry: Entry, folder: Path | None) -> Entry:
    files = entry["files"]
    if not isinstance(files, Mapping):
        files = [files] if isinstance(files, str) else files
        # uproot's way of naming a tree: file.root:Events
        files = dict(re.fullmatch(r"(.*?)(?:(?<=\.root):(.+))?", file).groups() for file in files)  # type: ignore[union-attr, misc]
    places = {
        located_in(folder, path): place if isinstance(place, Mapping) else {"object_path": place}
        for path, place in files.items()
    }
    trees = {place.get("object_path") or entry.get("treename") for place in places.values()} - {None}
    if len(trees) > 1:
        raise ValueError(f"the files of '{name}' name different trees")
    steps = {path: place["steps"] for path, place in places.items() if place.get("steps") is not None}
    entries = {path: [ranges] if ranges and isinstance(ranges[0], int) else ranges for path, ranges in steps.items()}
    return {"files": list(places), "entries": entries} | ({"tree": str(trees.pop()).strip("/")} if trees else {})


def _metadata(name: str, metadata: Mapping[str, Any], own: Entry) -> Entry:
    dataset: Entry = {}

    def take(setting: str, value: Any) -> None:
        if dataset.setdefault(setting, value) != value and setting not in own:
            raise ValueError(f"the metadata of '{name}' has two values for {setting}; give the right one in datasets")

    for key, value in metadata.items():
        word, text = key.lower().replace("_", ""), str(value).lower().replace("_", "")
        setting = next((setting for setting, words in _NUMBERS.items() if word in words), None)
        if value is None or value == "":
            continue
        if setting:
            if float(value) > 0:
                take(setting, float(value))
        elif word in _MEANS_DATA:
            take("data", (text in ("true", "1", "yes")) == _MEANS_DATA[word])
        elif word == "process":
            take("group", str(value))
        elif word == "year":
            # A bare 2022 or 2023 may mean either half, which the files themselves tell better.
            years = {year.lower(): year for year in get_args(Year) if year not in ("2022", "2023")} | _HALVES
            dataset |= {"year": years[text]} if text in years else {}
        elif _changes_the_yield(word, value) and "cross_section" not in own:
            raise ValueError(
                f"the metadata of '{name}' has '{key}', which hepreco would not apply; "
                "give the dataset its whole cross_section under datasets"
            )
    return dataset


def _changes_the_yield(word: str, value: Any) -> bool:
    is_number = re.fullmatch(r"[-+.\deE]+", str(value)) and float(value) != 1
    return bool(is_number and _MAY_BE_A_FACTOR.search(word) and not _IS_HARMLESS.search(word))

"""The base of all settings, and how they are read from YAML."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import pydantic
import yaml

from hepreco.errors import HeprecoError, did_you_mean, one_line

MAX_YAML_DEPTH = 32
MAX_YAML_VALUES = 2_000_000


class Settings(pydantic.BaseModel):
    """Immutable, finite, and with no unknown keys."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, Mapping) else ():
            if key not in cls.model_fields:
                hint = did_you_mean(str(key), cls.model_fields) or f"; the keys are {', '.join(cls.model_fields)}"
                raise ValueError(f"unknown key '{key}'{hint}")
        return given


SettingsT = TypeVar("SettingsT", bound=Settings)
_Item = TypeVar("_Item")


def located_in(folder: Path | None, path: str) -> str:
    return path if "://" in path or folder is None else str(folder / Path(path).expanduser())


def model_name(model: str, folder: Path | None) -> str:
    """A shipped model's name as it is, and a file's path from `folder`."""
    return located_in(folder, model) if "." in model or "/" in model else model


def _identifier(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise ValueError(f"'{name}' must be a letter followed by letters, digits and underscores")
    return name


Identifier = Annotated[str, pydantic.AfterValidator(_identifier)]
# Paths in a settings file start from that file's folder, which is the context.
_PathAsText = pydantic.BeforeValidator(lambda given: str(given) if isinstance(given, Path) else given)
Location = Annotated[str, _PathAsText, pydantic.AfterValidator(lambda path, info: located_in(info.context, path))]
ModelName = Annotated[str, _PathAsText, pydantic.AfterValidator(lambda model, info: model_name(model, info.context))]
OneOrMore = Annotated[
    tuple[_Item, ...], pydantic.BeforeValidator(lambda given: [given] if isinstance(given, str | Path) else given)
]


def validate(kind: type[SettingsT], given: Any, origin: object, folder: Path | None = None) -> SettingsT:
    """Build settings, or name the place of the first mistake. Relative paths in them start from `folder`."""
    try:
        return kind.model_validate(given, context=folder)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        place = ".".join(str(part) for part in first["loc"])
        message = first["msg"].removeprefix("Value error, ")
        raise HeprecoError(f"{origin}: {place + ': ' if place else ''}{message}") from None


def merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """`base`, except for the keys that `changes` sets, at any depth."""
    both = {key for key, value in changes.items() if isinstance(value, dict) and isinstance(base.get(key), dict)}
    return base | changes | {key: merged(base[key], changes[key]) for key in both}


def check_format_version(stored: Any, newest: int, origin: object) -> None:
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if not isinstance(version, int):
        raise HeprecoError(f"{origin}: not written by hepreco (it has no format version)")
    if version > newest:
        raise HeprecoError(f"{origin}: has format version {version}, but this hepreco reads up to {newest}; upgrade it")


def load(kind: type[SettingsT], path: Path | None, overrides: dict[str, Any]) -> SettingsT:
    """Settings from a file, if there is one, under those from the command line."""
    given = read_yaml(path) if path else {}
    return validate(kind, given | overrides, path or "the options", path and path.resolve().parent)


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        content = yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise HeprecoError(f"{path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise HeprecoError(f"{path}: {line}{error.problem}") from None
    except yaml.YAMLError as error:
        raise HeprecoError(f"{path}: not UTF-8 or UTF-16 text ({one_line(error)})") from None
    if not isinstance(content, dict | None):
        raise HeprecoError(f"{path}: must hold settings as 'key: value' lines")
    return content or {}


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text for pydantic to convert, so a dataset `2018` or a region `no` keeps its name.

    Also refuses a repeated key, which YAML would resolve by dropping the first, and documents that explode.
    """

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def __init__(self, stream: bytes) -> None:
        super().__init__(stream)
        self._depth = 0
        self._sizes: dict[yaml.Node, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        mark = self.peek_event().start_mark
        self._depth += 1
        if self._depth > MAX_YAML_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"nested more than {MAX_YAML_DEPTH} deep", problem_mark=mark)
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if node.end_mark is None:
            raise yaml.MarkedYAMLError(problem="an anchor refers to itself", problem_mark=mark)
        if node not in self._sizes:
            children = node.value if isinstance(node, yaml.SequenceNode) else []
            if isinstance(node, yaml.MappingNode):
                _refuse_repeated_keys(node)
                children = [value for _, value in node.value]
            self._sizes[node] = 1 + sum(self._sizes[child] for child in children)
            if self._sizes[node] > MAX_YAML_VALUES:
                raise yaml.MarkedYAMLError(problem=f"expands to more than {MAX_YAML_VALUES} values", problem_mark=mark)
        return node


def _refuse_repeated_keys(mapping: yaml.MappingNode) -> None:
    seen = set()
    for key, _ in mapping.value:
        if str(key.value) in seen:
            raise yaml.MarkedYAMLError(problem=f"the key '{key.value}' appears twice", problem_mark=key.start_mark)
        seen.add(str(key.value))

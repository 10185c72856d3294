"""The entries of an analysis's `models`: hepreco's own by name, and other people's with their variables mapped."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import SerializeAsAny, TypeAdapter, ValidationInfo, WrapValidator

from hepreco.errors import HeprecoError, naming
from hepreco.external import External
from hepreco.model import Device, Model
from hepreco.settings import ModelName
from hepreco.systems import FOREIGN
from hepreco.systems.card import Foreign

_NAME: TypeAdapter[str] = TypeAdapter(ModelName)


def _entry(given: Any, _: Any, info: ValidationInfo) -> str | Foreign:
    """Validated as one kind or the other, so that a mistake is reported once."""
    if isinstance(given, Mapping | Foreign):
        return FOREIGN.foreign.model_validate(given, context=info.context)
    return _NAME.validate_python(given, context=info.context)


ModelEntry = Annotated[str | SerializeAsAny[Foreign], WrapValidator(_entry)]


def source_of(entry: str | Foreign) -> str:
    """The model's file, or its shipped name."""
    return entry if isinstance(entry, str) else entry.file


def alias(entry: str | Foreign) -> str:
    """What formulas, histograms and friend trees call a model."""
    if isinstance(entry, Foreign) and entry.name:
        return entry.name
    name = re.sub(r"\W", "_", Path(source_of(entry)).name.removesuffix(".onnx"), flags=re.ASCII)
    return name if name[:1].isalpha() else f"model_{name}"


def load_model(entry: str | Foreign, device: Device) -> Model:
    """The model with its card, which for another's network is made from the entry."""
    model = Model.load(source_of(entry), device=device)
    described = model.description
    if isinstance(entry, Foreign) and isinstance(described, External):
        return _Mapped(model, described, entry)
    if isinstance(entry, Foreign):
        raise HeprecoError(f"{model.name}: a hepreco model finds its own inputs; under models, give only its name")
    if isinstance(described, External):
        raise HeprecoError(
            f"{model.name}: an ONNX file, but not a hepreco model, so it cannot find its own inputs; under models, "
            "give a tagger as {file: ..., variables: ..., probabilities: ...} (see docs/other-taggers.md)"
        )
    return model


class _Mapped(Model):
    """Its network takes variables and gives outputs as awkward arrays, with one entry a jet."""

    def __init__(self, bare: Model, external: External, entry: Foreign) -> None:
        vars(self).update(vars(bare))
        self._bare = bare
        with naming(bare.name):
            self.description = entry.card(external.depths)

    def network(self, inputs: dict[str, Any]) -> dict[str, Any]:
        outputs = self._bare(inputs)
        return {name: outputs[name] for name in outputs.fields}

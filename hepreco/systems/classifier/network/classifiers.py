"""Event classifiers. Each is a module, also where gradient descent does not fit it, so that all are exported alike."""

from typing import Any, Literal

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from hepreco.physics.arrays import Array
from hepreco.settings import Settings
from hepreco.systems.boosted_trees import BoostedTrees
from hepreco.systems.classifier.network.masses import masses_and_angles
from hepreco.training.normalisation import Normalisation


class Algorithm(Settings):
    body: Literal["mlp", "bdt", "linear", "fisher", "svm"] = "mlp"
    layers: tuple[PositiveInt, ...] = (128, 128, 128)
    """The widths of an MLP's hidden layers."""
    trees: PositiveInt = 20
    """How many trees a BDT grows in each epoch."""
    depth: PositiveInt = 5
    centres: PositiveInt = 256
    """The number of events that an SVM's boundary is built on."""


PRESETS = {
    "mlp": Algorithm(),
    "mlp-small": Algorithm(layers=(32,)),
    **{body: Algorithm(body=body) for body in ("bdt", "linear", "fisher", "svm")},
}


class Classifier(nn.Module):
    def forward(self, objects: Tensor) -> Tensor:
        """(events, 1, features) to (events, 1)."""
        return self.margin(objects[:, 0]).sigmoid()

    def margin(self, values: Tensor) -> Tensor:
        raise NotImplementedError


class Mlp(Classifier):
    def __init__(self, sample: Array, layers: tuple[int, ...]) -> None:
        super().__init__()
        self.layers, widths = nn.Sequential(Normalisation(sample)), (2 * sample.shape[1], *layers)
        for inputs, outputs in zip(widths, layers, strict=False):
            self.layers.extend([nn.Linear(inputs, outputs), nn.ReLU()])
        self.layers.append(nn.Linear(widths[-1], 1))

    def margin(self, values: Tensor) -> Tensor:
        return self.layers(values)  # type: ignore[no-any-return]


class DileptonMlp(Mlp):
    """For the default inputs. Its first layer also gets `masses_and_angles`, with weights that start at 0.

    It can so start from a plain MLP's weights, and give the same scores.
    """

    def __init__(self, sample: Array, layers: tuple[int, ...], *, all_jets: bool) -> None:
        super().__init__(sample, layers)
        self.all_jets = all_jets
        derived = masses_and_angles(torch.from_numpy(sample), all_jets=all_jets).numpy()
        line = nn.Linear(derived.shape[1], (*layers, 1)[0], bias=False)
        nn.init.zeros_(line.weight)
        self.derived = nn.Sequential(_Standardised(derived), line)

    def margin(self, values: Tensor) -> Tensor:
        normalisation, first, *others = self.layers
        derived = masses_and_angles(values, all_jets=self.all_jets)
        hidden: Tensor = first(normalisation(values)) + self.derived(derived)
        for layer in others:
            hidden = layer(hidden)
        return hidden


class _Standardised(nn.Module):
    mean: Tensor
    spread: Tensor

    def __init__(self, sample: Array) -> None:
        super().__init__()
        self.register_buffer("mean", torch.from_numpy(sample).mean(0))
        self.register_buffer("spread", torch.from_numpy(np.where(np.ptp(sample, axis=0) > 0, sample.std(axis=0), 1)))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.spread


class Linear(Classifier):
    def __init__(self, sample: Array) -> None:
        super().__init__()
        self.standardised, self.line = _Standardised(sample), nn.Linear(sample.shape[1], 1)

    def margin(self, values: Tensor) -> Tensor:
        return self.line(self.standardised(values))  # type: ignore[no-any-return]


class Svm(Classifier):
    """A Gaussian kernel in Nystroem's approximation, in which the plain size of `line` is the SVM's penalty."""

    centres: Tensor
    whitening: Tensor

    def __init__(self, sample: Array, n_centres: int) -> None:
        super().__init__()
        self.standardised = _Standardised(sample)
        self.register_buffer(
            "centres", self.standardised(torch.from_numpy(sample))[torch.randperm(len(sample))[:n_centres]]
        )
        sizes, directions = torch.linalg.eigh(self._kernel(self.centres))
        self.register_buffer("whitening", directions / sizes.clamp(min=1e-3).sqrt())
        self.line = nn.Linear(len(self.centres), 1)

    def margin(self, values: Tensor) -> Tensor:
        # The factor lets the weights reach their size at the same learning rate as the other networks'.
        return 8 * self._kernel(self.standardised(values)) @ (self.whitening @ self.line.weight.T) + self.line.bias

    def _kernel(self, values: Tensor) -> Tensor:
        own = (values * values) @ torch.ones_like(self.centres.T)
        return ((2 * values @ self.centres.T - own - (self.centres**2).sum(1)) / (2 * values.shape[1])).exp()


class Trees(Classifier):
    """An xgboost `Booster`, which is exported as ONNX's own tree operator."""

    def __init__(self) -> None:
        super().__init__()
        self.booster: Any = None
        self.attributes: dict[str, Any] = {}

    def adopt(self, booster: Any) -> None:
        """Take a booster that was grown from a margin of 0."""
        self.booster, self.attributes = booster, BoostedTrees.from_xgboost(booster).onnx_attributes()

    def margin(self, values: Tensor) -> Tensor:
        if not torch.onnx.is_in_onnx_export():
            return torch.from_numpy(self.booster.inplace_predict(values.numpy(), predict_type="margin"))[:, None]
        return torch.onnx.ops.symbolic(
            "ai.onnx.ml::TreeEnsembleRegressor",
            (values,),
            self.attributes,
            dtype=values.dtype,
            shape=(values.shape[0], 1),
            version=3,
        )

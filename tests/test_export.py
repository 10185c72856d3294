"""A model is written only if onnxruntime agrees with torch, and in a form that old releases of it read."""

import numpy as np
import onnx
import pytest
import torch

import hepreco
from hepreco.learning import model_format
from hepreco.model import shipped_names
from hepreco.systems.classifier.card import ClassifierCard
from hepreco.training.agreement import check_agreement
from hepreco.training.export import export

CARD = ClassifierCard(selection={}, provenance={}, variables=(), takes_jet_scale=False)
OBJECTS = np.random.default_rng(0).uniform(0.1, 0.9, (300, 2, 3)).astype(np.float32)


class Mean(torch.nn.Module):
    """Once exported, it is off by `fault` for the one example that holds the largest value."""

    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def forward(self, objects):
        is_hit = objects.amax((1, 2)) == float(OBJECTS.max())
        return (objects.mean((1, 2)) + self.fault * torch.compiler.is_exporting() * is_hit)[:, None]


def write(network, path):
    return export(network.eval(), CARD, lambda objects: {"objects": objects}, [OBJECTS], path, model_format())


def test_one_example_in_300_that_is_off_by_3e_3_stops_the_export(tmp_path):
    with pytest.raises(hepreco.HeprecoError, match=r"not written: .* differ by 0.003 in 'score' of example \d+ with 2"):
        write(Mean(3e-3), tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())
    assert write(Mean(1e-3), tmp_path / "m.onnx") == []
    written = onnx.load(tmp_path / "m.onnx")
    assert [output.name for output in written.graph.output] == ["score"]
    assert (written.ir_version, written.opset_import[0].version) == (9, 18)


def larger(rounding, dtype=np.float32):
    """Which of each example's first two values is the larger, with an error in one of them."""
    return lambda inputs: {
        "x": (inputs["objects"][:, 0, :1] * (1 + rounding) > inputs["objects"][:, 1, :1]).astype(dtype)
    }


def with_ties(n_ties, gap=0.0):
    objects = OBJECTS.copy()
    objects[:n_ties, 0] = objects[:n_ties, 1] * (1 - gap)
    return [{"objects": objects}]


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_only_examples_that_rounding_decides_are_excused_and_they_are_named(dtype):
    (excused,) = check_agreement(larger(2e-7, dtype), larger(0, dtype), with_ties(1))
    assert excused == "'x' of example 0 with 2 objects differs by 1, and rounding alone moves it by 1"
    with pytest.raises(hepreco.HeprecoError, match="differ by 1 in 'x' of example 0"):
        check_agreement(larger(2e-4, dtype), larger(0, dtype), with_ties(1, gap=1e-4))
    with pytest.raises(hepreco.HeprecoError, match="for 9 of 300 examples"):
        check_agreement(larger(2e-7, dtype), larger(0, dtype), with_ties(9))


def test_an_answer_that_is_not_finite_stops_the_export():
    def broken(inputs):
        return {"x": np.where(np.arange(300) == 7, np.nan, 1)[:, None]}

    with pytest.raises(hepreco.HeprecoError, match="example 7 with 2 objects is not finite"):
        check_agreement(broken, broken, with_ties(0))


@pytest.mark.parametrize("name", shipped_names())
def test_shipped_models_are_in_the_old_format_and_name_their_outputs(name):
    model = hepreco.Model.load(name)
    stored = onnx.load_from_string(model.onnx)
    assert stored.ir_version <= 9
    assert max(opset.version for opset in stored.opset_import) <= 20
    assert tuple(output.name for output in stored.graph.output) == model.card.outputs

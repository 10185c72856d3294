"""Runs the shipped models with nothing but numpy and onnxruntime, as an experiment's framework would.

usage: python .ci/old_onnxruntime.py write|compare ANSWERS.npz

One environment writes its answers to fixed inputs, and another, with the onnxruntime of CMSSW 14, compares its own.
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime

MODELS = sorted(Path(__file__).parents[1].glob("hepreco/models/*.onnx"))


def answers(path):
    """To five examples of seven objects, with values that are valid as momenta and as codes alike."""
    session = onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    rng, inputs = np.random.default_rng(0), {}
    for wanted in session.get_inputs():
        shape = [size if isinstance(size, int) else (5, 7)[axis] for axis, size in enumerate(wanted.shape)]
        is_index = wanted.type == "tensor(int64)"
        inputs[wanted.name] = np.arange(5) if is_index else rng.uniform(0.1, 2.9, shape).astype(np.float32)
    names = [f"{path.stem}: {output.name}" for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


if __name__ == "__main__":
    action, file = sys.argv[1:]
    found = {name: values for path in MODELS for name, values in answers(path).items()}
    if action == "write":
        np.savez(file, **found)
    else:
        for name, expected in np.load(file).items():
            assert np.isfinite(expected).all(), name
            np.testing.assert_allclose(found[name], expected, atol=2e-3 * max(np.abs(expected).max(), 1), err_msg=name)
        print(f"{len(MODELS)} models give the same answers under onnxruntime {onnxruntime.__version__}")

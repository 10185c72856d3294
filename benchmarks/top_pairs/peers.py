"""The other methods, loaded from a folder outside this project."""

import hashlib
import importlib.util
from functools import cached_property

import numpy as np


class Peers:
    def __init__(self, folder, work):
        self._folder, self._work = folder, work

    @cached_property
    def hyper(self):
        return self._load("hyper_peer")

    @cached_property
    def classical(self):
        return self._load("classical_ttbar")

    def solved(self, function, *arrays):
        """A classical solver's answer, which is kept for as long as its code and its inputs stay the same."""
        digest = hashlib.sha256((self._folder / "classical_ttbar.py").read_bytes())
        for array in arrays:
            digest.update(array.tobytes())
        path = self._work / f"{function}_{digest.hexdigest()[:16]}.npy"
        if not path.exists():
            with np.errstate(all="ignore"):
                np.save(path, getattr(self.classical, function)(*arrays))
        return np.load(path)

    def _load(self, name):
        spec = importlib.util.spec_from_file_location(name, self._folder / f"{name}.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

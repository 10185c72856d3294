"""The names that the examples in hepreco's docstrings may use. The tests' own fixtures are in tests/conftest.py."""

from pathlib import Path

import awkward as ak
import numpy as np
import pytest

import hepreco


@pytest.fixture(autouse=True)
def _in_a_doctest(request):
    if isinstance(request.node, pytest.DoctestItem):
        sample = Path(hepreco.__file__).with_name("samples") / "tt.root"
        names = {"hepreco": hepreco, "ak": ak, "np": np, "sample": str(sample), "events": hepreco.read(sample)}
        request.getfixturevalue("doctest_namespace").update(names)
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))

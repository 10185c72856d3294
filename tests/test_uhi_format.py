"""Stored histograms come back as they were, and are interchangeable with those that hist itself writes."""

import json

import hist
import numpy as np
import pytest
from hist import axis

from hepreco.report.uhi_format import from_uhi, to_uhi


@pytest.fixture(params=["Weight", "Double", "Int64"])
def histogram(request):
    axes = (
        axis.StrCategory(["a", "values"], name="region", overflow=False),
        axis.IntCategory([4, 5], name="flavour", growth=True),
        axis.Integer(-1, 2, name="kind", label="Kind", underflow=False),
        axis.Regular(3, 0.1, 0.7, name="x", label="$x$"),
        axis.Variable([0, 1, 10], name="y", overflow=False),
        axis.Boolean(name="passed"),
    )
    histogram = hist.Hist(*axes, storage=getattr(hist.storage, request.param)())
    rng = np.random.default_rng(0)
    columns = rng.choice(["a", "values"], 99), rng.integers(4, 6, 99), rng.integers(-1, 3, 99), *rng.random((2, 99))
    return histogram.fill(*columns, rng.random(99) < 0.5, weight=rng.integers(-3, 9, 99))


def assert_same(found, expected):
    assert list(found.axes) == list(expected.axes)
    assert (found.axes.name, found.axes.label) == (expected.axes.name, expected.axes.label)
    np.testing.assert_array_equal(np.asarray(found.view(flow=True)), np.asarray(expected.view(flow=True)))


def test_a_histogram_comes_back_and_adds_to_its_original(histogram):
    back = from_uhi(json.loads(json.dumps(to_uhi(histogram))))
    assert_same(back, histogram)
    np.testing.assert_array_equal((back + histogram).values(flow=True), 2 * histogram.values(flow=True))


def test_hist_reads_our_records_and_we_read_its_own(histogram):
    uhi_json = pytest.importorskip("uhi.io.json")
    assert_same(hist.Hist(json.loads(json.dumps(to_uhi(histogram)), object_hook=uhi_json.object_hook)), histogram)
    assert_same(from_uhi(json.loads(json.dumps(histogram, default=uhi_json.default))), histogram)

"""Flat columns, batches and sums, whatever shape the events come in."""

from itertools import pairwise

import awkward as ak
import numpy as np
import pytest
from coffea.processor import accumulate
from helpers import SAMPLE
from hypothesis import given, settings
from hypothesis import strategies as st

import hepreco
from hepreco.batching import run_batches
from hepreco.physics.arrays import flat, unpacked
from hepreco.physics.table import Table
from hepreco.running.executors import executor_for
from hepreco.running.runner import Run

lists = st.lists(st.lists(st.integers(-9, 9), max_size=5), min_size=1, max_size=8)
VIEWS = {
    "as it is": lambda a: a,
    "without the first": lambda a: a[1:],
    "reversed": lambda a: a[::-1],
    "cut": lambda a: a[a.x > 0],
    "leading": lambda a: a[:, :2],
    "sorted": lambda a: a[ak.argsort(a.x)],
    "picked twice": lambda a: ak.Array({"a": a})[[0, 0]].a,
    "masked, with nothing missing": lambda a: ak.mask(a, ak.num(a) >= 0),
    "regular": lambda a: ak.to_regular(a[:1]),
}


@given(lists, st.sampled_from(list(VIEWS)), st.sampled_from(list(VIEWS)))
@settings(max_examples=150)
def test_any_view_of_a_collection_gives_its_values(values, first, second):
    view = VIEWS[first](ak.zip({"x": ak.values_astype(ak.Array([*values, [1]]), np.int32)}))
    view = VIEWS[second](view)
    table, expected = Table.from_awkward(view, ["x"]), view.x.tolist()
    assert table.ragged(table["x"]).tolist() == expected
    assert flat(view.x).tolist() == [value for event in expected for value in event]
    assert table.event.tolist() == [number for number, event in enumerate(expected) for _ in event]
    assert table.where(table["x"] > 2).to_awkward().x.tolist() == [[v for v in event if v > 2] for event in expected]


def test_rectangular_columns_are_lists_too():
    assert Table.from_awkward(ak.zip({"x": np.arange(6).reshape(3, 2)}), ["x"]).counts.tolist() == [2, 2, 2]
    assert unpacked(ak.Array(np.arange(6).reshape(3, 2)))[0].tolist() == [0, 2, 4, 6]


@given(st.lists(st.integers(0, 70), max_size=200))
def test_batches_hold_each_event_with_rows_once(counts):
    table = Table(np.cumsum([0, *counts]), {"objects": np.arange(sum(counts))[:, None]})
    seen = {}
    for batch, outputs in run_batches(lambda inputs: {"rows": inputs["objects"][..., 0]}, table):
        rows = outputs["rows"]
        assert not seen.keys() & set(batch.tolist())
        seen |= dict(zip(batch.tolist(), rows.tolist(), strict=True))
    assert seen == {i: list(range(table.offsets[i], table.offsets[i + 1])) for i, n in enumerate(counts) if n}


@pytest.fixture(scope="module")
def processor():
    with executor_for(1, None) as executor:
        run = Run(hepreco.Analysis(datasets={"tt": {"files": SAMPLE}}, chi_square=True), executor)
    return run.job.processors["tt", str(SAMPLE)]


@given(st.lists(st.integers(0, 300), max_size=3), st.randoms())
@settings(max_examples=6)
def test_outputs_add_up_however_the_events_are_split(processor, cuts, random):
    events, edges = hepreco.read(SAMPLE, stop=300), [0, *sorted(cuts), 300]
    parts = [processor.process(events[start:stop]) for start, stop in pairwise(edges)]
    whole, merged = processor.process(events), accumulate(random.sample(parts, len(parts)))
    assert merged["counts"] == whole["counts"]
    found, expected = (sums["histograms"] | sums["evaluations"]["tops"] for sums in (merged, whole))
    for name, histogram in expected.items():
        np.testing.assert_allclose(found[name].values(flow=True), histogram.values(flow=True), err_msg=name)


@pytest.mark.parametrize(("collection", "rows"), [("Jet", 2001), ("Muon", 2001), ("GenPart", 20_001)])
def test_events_past_the_limits_are_refused(collection, rows):
    events = hepreco.read(SAMPLE)
    events = events[ak.num(events[collection]) > 0][:1]
    events[collection] = events[collection][ak.Array([[0] * rows])]
    with pytest.raises(hepreco.HeprecoError, match=f"{rows} rows of {collection}; the limit is {rows - 1}"):
        hepreco.match_tops(events, hepreco.Selection()(events))

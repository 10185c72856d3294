"""Sets of weights, and weights that keep a total, against sums written out here."""

import awkward as ak
import hist
import numpy as np
import pytest
from coffea.processor import accumulate
from helpers import SAMPLE, branches, run, write, yield_of

import hepreco
from hepreco.physics.formulas import Scope
from hepreco.running.weighting import Weight, Weights

N_EVENTS = 200
EDGES = [0, 30, 60, 1e6]


def with_vectors(events, **lengths):
    """Each entry tilts the MET spectrum, and changes the rate, in its own way."""
    rng, met = np.random.default_rng(1), np.asarray(events.MET.pt, float)
    for name, length in lengths.items():
        vector = np.exp(rng.normal(0, 0.1, length) + np.outer(met, rng.normal(0, 0.002, length)))
        events = ak.with_field(events, ak.from_regular(vector), name)
    return events


@pytest.fixture(scope="module")
def sample():
    events = ak.with_field(hepreco.read(SAMPLE, stop=N_EVENTS), np.linspace(-0.3, 2, N_EVENTS), "genWeight")
    return with_vectors(events, LHEScaleWeight=9, LHEPdfWeight=103, PSWeight=4)


def spectrum(events, factor=1):
    return np.histogram(np.asarray(events.MET.pt), EDGES, weights=np.asarray(events.genWeight * factor))[0]


def filled(chunks, generated=False, **settings):
    """The MET spectrum of all events for each final variation, as a run makes it."""
    weights = Weights({name: Weight(**weight) for name, weight in settings.items()}, varied=True)
    names, sums = ["nominal", *weights.variations], []
    histogram = hist.Hist(
        hist.axis.StrCategory(["all"], name="region", overflow=False),
        hist.axis.StrCategory(names, name="variation", overflow=False),
        hist.axis.Variable(EDGES),
        storage=hist.storage.Weight(),
    )
    for chunk in chunks:
        scope, generator = Scope(chunk, hepreco.Selection()(chunk), {}, {}), np.asarray(chunk.genWeight)
        columns = (weights.generated if generated else weights)(scope, generator, varied=True)
        for name, column in zip(names, columns.T, strict=True):
            histogram.fill("all", name, np.asarray(chunk.MET.pt), weight=column)
        sums.append(weights.sums(scope, generator, varied=True))
    weights.check(accumulate(sums))
    result = weights.finished(histogram, {"nominal": accumulate(sums)}, generated=generated)
    return {name: result["all", name, :].values() for name in result.axes["variation"]}


@pytest.mark.parametrize("shape_only", [False, True])
@pytest.mark.parametrize(
    ("kind", "vector", "length", "central", "members"),
    [
        ("envelope", "LHEScaleWeight", 9, 4, [0, 1, 3, 5, 7, 8]),
        ("envelope", "LHEScaleWeight", 8, None, [0, 1, 3, 4, 6, 7]),
        ("hessian", "LHEPdfWeight", 103, 0, range(1, 101)),
        ("replicas", "LHEPdfWeight", 33, 0, range(1, 31)),
        ("replicas", "LHEPdfWeight", 102, None, range(100)),
    ],
)
def test_sets(sample, kind, vector, length, central, members, shape_only):
    events = with_vectors(sample, **{vector: length})
    found = filled([events[:70], events[:0], events[70:]], a={kind: vector, "shape_only": shape_only})
    nominal = spectrum(events)
    middle = nominal if central is None else spectrum(events, events[vector][:, central])
    spectra = [spectrum(events, events[vector][:, member]) for member in members]
    spectra = [one * nominal.sum() / (one if shape_only else middle).sum() for one in spectra]
    moved = np.array(spectra) - middle * nominal.sum() / middle.sum()
    up, down = {
        "envelope": (np.maximum(moved.max(axis=0), 0), np.maximum(-moved.min(axis=0), 0)),
        "hessian": [np.sqrt((moved**2).sum(axis=0))] * 2,
        "replicas": [np.std(spectra, axis=0, ddof=1)] * 2,
    }[kind]
    assert list(found) == ["nominal", "a_up", "a_down"]
    np.testing.assert_allclose(list(found.values()), [nominal, nominal + up, nominal - down])


def test_a_list_of_members(sample):
    found = filled([sample], a={"envelope": ["PSWeight[0]", lambda e: e.events.PSWeight[:, 1]]})
    spectra = [spectrum(sample), *(spectrum(sample, sample.PSWeight[:, i]) for i in (0, 1))]
    np.testing.assert_allclose([found["a_up"], found["a_down"]], [np.max(spectra, axis=0), np.min(spectra, axis=0)])


def test_shape_only_weights_keep_the_generated_total(sample):
    settings = {
        "isr": {"up": "PSWeight[0]", "down": "PSWeight[2]", "shape_only": True},
        "tilt": {"nominal": "exp(GenMET_pt / 100)", "up": "1", "shape_only": True},
        "trigger": {"nominal": "0.9", "up": "0.95"},
    }
    chunks, total = [sample[:90], sample[90:]], ak.sum(sample.genWeight)
    found, true = filled(chunks, **settings), filled(chunks, generated=True, **settings)
    for name, values in found.items():
        assert values.sum() == pytest.approx(total * (0.95 if name == "trigger_up" else 0.9))
        assert true[name].sum() == pytest.approx(total)
    expected = spectrum(sample, sample.PSWeight[:, 0] * np.exp(sample.GenMET.pt / 100))
    np.testing.assert_allclose(true["isr_up"], expected * total / expected.sum(), rtol=1e-6)


def test_btag_factors_keep_the_yield_before_tagging(sample):
    others = {"pileup": {"nominal": "1 + met.pt / 200", "up": "1 + met.pt / 100"}}
    btag = {"nominal": "0.8 + jets.btagDeepFlavB", "up": "0.9 + jets.btagDeepFlavB", "keep_yield": "met.pt >= 30"}
    found, without = filled([sample[:90], sample[90:]], btag=btag, **others), filled([sample], **others)
    for name, values in found.items():
        expected = without.get(name, without["nominal"])
        assert values[1:].sum() == pytest.approx(expected[1:].sum())
        assert values[1] != pytest.approx(expected[1])


def test_a_skim_is_normalised_by_its_runs_tree(sample):
    settings = {
        "isr": Weight(up="PSWeight[0]", shape_only=True),
        "scale": Weight(envelope="LHEScaleWeight", shape_only=True),
    }
    weights = Weights(settings, varied=True)
    whole = weights.sums(Scope(sample, None, {}, {}), np.asarray(sample.genWeight), varied=True)
    runs = {"genEventSumw": ak.sum(sample.genWeight)} | {
        f"{name}[{position}]": total
        for name in ("PSWeight", "LHEScaleWeight")
        for position, total in enumerate(ak.sum(sample[name] * sample.genWeight, axis=0))
    }
    for stored in (runs, whole):
        found = weights.before_skim(stored)
        assert len(found) == 4 * 9
        assert found == pytest.approx({key: whole[key] for key in found})
    with pytest.raises(hepreco.HeprecoError, match=r"no sum of PSWeight\[0\].*'isr' cannot be shape_only"):
        weights.before_skim({"genEventSumw": 1})
    with pytest.raises(hepreco.HeprecoError, match="as merging can leave it"):
        weights.before_skim(runs | {"genEventSumw": runs["genEventSumw"] / 40})
    with pytest.raises(hepreco.HeprecoError, match="'tilt' cannot be shape_only"):
        Weights({"tilt": Weight(nominal="GenMET_pt", shape_only=True)}, varied=True).before_skim(runs)


def test_in_a_run(tmp_path, sample):
    vectors = {name: sample[name] for name in ("LHEScaleWeight", "LHEPdfWeight", "PSWeight", "genWeight")}
    path = write(tmp_path / "a.root", branches(stop=N_EVENTS) | vectors)
    weights = {
        "scale": {"envelope": "LHEScaleWeight", "shape_only": True},
        "pdf": {"hessian": "LHEPdfWeight"},
        "isr": {"up": "PSWeight[0]", "shape_only": True},
    }
    found = run(
        tmp_path,
        luminosity=10,
        datasets={"tt": {"files": path, "cross_section": 3, "sum_of_weights": "events"}},
        regions={"all": "True", "tagged": "count(bjets) > 0"},
        observables={"x": {"value": "met.pt", "bins": EDGES, "truth": {"value": "GenMET_pt", "bins": EDGES}}},
        weights=weights | {"btag": {"nominal": "0.8 + jets.pt / 300", "up": "jets.pt / 50", "keep_yield": "True"}},
        jet_variations={"jes": {"scale": 0.1}},
        options={"chunk_size": 70},
    )
    dataset = found.datasets["tt"]
    names = ["scale_up", "scale_down", "isr_up", "btag_up", "jes_up", "jes_down", "nominal"]
    assert set(dataset.yields.axes["variation"]) == {*names, "pdf_up", "pdf_down"}
    assert [yield_of(found, "tt", "all", name) for name in names] == pytest.approx([30] * len(names))
    assert dataset.cutflow["all events"].sumw == pytest.approx(30)
    assert yield_of(found, "tt", "all", "pdf_up") - 30 == pytest.approx(30 * _pdf_uncertainty(sample))
    for name, factor in (("nominal", 1), ("btag_up", 1), ("jes_up", 1), ("isr_up", sample.PSWeight[:, 0])):
        true = np.histogram(np.asarray(sample.GenMET.pt), EDGES, weights=np.asarray(sample.genWeight * factor))[0]
        response, misses = (dataset.matrices[f"x/{part}"]["tagged", name, ...] for part in ("response", "misses"))
        assert response.project(1).values() + misses.values() == pytest.approx(30 * true / true.sum()), name


def _pdf_uncertainty(events):
    totals = np.asarray(ak.sum(events.LHEPdfWeight * events.genWeight, axis=0))
    return np.linalg.norm(totals[1:101] / totals[0] - 1)


def test_a_skim_without_the_sums_is_refused_before_the_run(tmp_path, sample):
    runs = {"genEventCount": 10 * N_EVENTS, "genEventSumw": 10.0 * N_EVENTS}
    path = write(tmp_path / "a.root", branches(stop=N_EVENTS) | {"PSWeight": sample.PSWeight}, runs)
    with pytest.raises(hepreco.HeprecoError, match=r"a.root: its Runs tree has no sum of PSWeight\[0\]"):
        run(tmp_path, datasets={"tt": {"files": path}}, weights={"isr": {"up": "PSWeight[0]", "shape_only": True}})


def test_sets_that_do_not_fit_are_refused(sample):
    short = with_vectors(sample, LHEPdfWeight=33)
    for chunks, settings, message in (
        ([sample, short], {"hessian": "LHEPdfWeight"}, "30 members in some events and 100 in others"),
        ([sample], {"hessian": "LHEPdfWeight", "members": 30}, "has 103 entries, and not 31 or 33"),
        ([sample], {"hessian": "PSWeight"}, "weights.a: PSWeight has 4 entries"),
        ([sample], {"hessian": "Jet_pt"}, "not a stored vector"),
        ([with_vectors(sample, LHEScaleWeight=0)], {"envelope": "LHEScaleWeight"}, "only the datasets that have it"),
        ([sample], {"up": lambda e: e.events.LHEPdfWeight}, "returned all of LHEPdfWeight"),
        ([sample], {"up": "0", "shape_only": True}, "cannot be normalised"),
    ):
        with pytest.raises(hepreco.HeprecoError, match=message):
            filled(chunks, a=settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"envelope": "LHEScaleWeight", "up": "2"}, "either"),
        ({"nominal": "genWeight * sf(jets.pt)"}, "already multiplied by genWeight"),
        ({"envelope": "LHEPdfWeight"}, "list the members"),
        ({"hessian": "LHEPdfWeight[1]"}, "two or more"),
        ({"up": "2", "members": 30}, "members goes with"),
        ({"shape_only": True, "keep_yield": "True"}, "not both"),
        ({"keep_yield": "count(bjets) > 0"}, "before b-tagging"),
    ],
)
def test_settings_that_contradict(settings, message):
    with pytest.raises(ValueError, match=message):
        Weight(**settings)

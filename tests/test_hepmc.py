"""Filtering a generator's own records, and training on them. HepMC's own library writes and checks them."""

import bz2
import gzip
import lzma
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import awkward as ak
import numpy as np
import pyarrow
import pyhepmc
import pytest
import uproot
from helpers import HEPRECO
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import hepreco
from hepreco.generate.sample import generate
from hepreco.io.hepmc.records import read_records
from hepreco.learning import load_recipe
from hepreco.physics.table import Table
from hepreco.systems.mc_filter.reduction import Reduction, particles_of, reduced
from hepreco.systems.mc_filter.sampling import SystematicDraws

HEADER, FOOTER = b"HepMC::Version 3.02.06\nHepMC::Asciiv3-START_EVENT_LISTING\n", b"HepMC::Asciiv3-END_EVENT_LISTING\n"
N_UPSILONS = 300
COMPRESS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lambda text: lzma.compress(text, preset=0),
    "zst": lambda text: pyarrow.compress(text, "zstd", asbytes=True),
}


@pytest.fixture(scope="module")
def shipped():
    return hepreco.Model.load("filter-upsilon4s")


@pytest.fixture(scope="module")
def upsilons(tmp_path_factory):
    path = tmp_path_factory.mktemp("upsilon") / "upsilon.root"
    generate("upsilon4s", N_UPSILONS, path, seed=905)
    return hepreco.read(path)


@pytest.fixture(scope="module")
def written(tmp_path_factory, upsilons):
    """The same decays in GeV and mm as HepMC3, and in MeV and cm as HepMC3 and HepMC2."""
    folder, run, particles = tmp_path_factory.mktemp("hepmc"), pyhepmc.GenRunInfo(), upsilons.GenPart
    run.weight_names = ["nominal", "scale_up", "zero"]
    pz = ak.where(particles.pdgId == 300553, 3.0, particles.pz)  # which pT = 0 and eta do not give back
    columns = [particles.px, particles.py, pz, particles.energy]
    columns += [particles[name] for name in ("mass", "pdgId", "genPartIdxMother", "vx", "vy", "vz", "vt")]
    events = [_event(number, rows, run) for number, rows in enumerate(ak.zip(columns).tolist())]
    for name, layout in (("gev", "hepmc3"), ("mev", "hepmc3"), ("old", "hepmc2")):
        with pyhepmc.open(folder / name, "w", format=layout) as file:
            for event in events:
                file.write(event)
                event.set_units(pyhepmc.Units.MEV, pyhepmc.Units.CM)
    return folder


def _event(number, rows, run):
    event = pyhepmc.GenEvent(run, pyhepmc.Units.GEV, pyhepmc.Units.MM)
    mothers, made = {row[6] for row in rows}, []
    vertices = {-1: pyhepmc.GenVertex()}
    for pdg, pz in ((11, 7), (-11, -4)):
        vertices[-1].add_particle_in(pyhepmc.GenParticle((0, 0, pz, abs(pz)), pdg, 4))
    for index, (*momentum, mass, pdg, mother, x, y, z, t) in enumerate(rows):
        made.append(pyhepmc.GenParticle(momentum, pdg, 2 if index in mothers else 1))
        made[-1].generated_mass = mass
        if mother not in vertices:
            vertices[mother] = pyhepmc.GenVertex((x, y, z, t))
            vertices[mother].add_particle_in(made[mother])
        vertices[mother].add_particle_out(made[-1])
    for vertex in vertices.values():
        event.add_vertex(vertex)
    event.event_number, event.weights = number, [-2.0 if number % 5 == 0 else 2.0, 2.5, 0.0]
    event.cross_section = pyhepmc.GenCrossSection()
    event.cross_section.set_cross_section(1000.0 + number, 1)
    event.attributes["note"] = "E 1 P 2"
    return event


def events_in(path):
    with pyhepmc.open(path) as file:
        return list(file)


def scores(model, path, **options):
    return np.concatenate([model.card.score_records(model.network, r) for r in read_records(str(path), **options)])


@pytest.mark.parametrize("name", ["gev", "mev", "old"])
def test_kept_events_are_whole_and_all_their_weights_grow(tmp_path, shipped, upsilons, written, name):
    expected = shipped(upsilons)
    np.testing.assert_allclose(scores(shipped, written / name), expected.score, rtol=0.01, atol=1e-6)
    done = hepreco.filter_hepmc(shipped, written / name, tmp_path / "out")
    before, after = events_in(written / name), events_in(tmp_path / "out")
    assert (done.events, done.kept, done.sum_of_weights) == (N_UPSILONS, len(after), 1.2 * N_UPSILONS)
    assert done.kept == pytest.approx(ak.sum(expected.keep), abs=10)
    assert done.kept_sum_of_weights == pytest.approx(sum(event.weights[0] for event in after))
    for event in after[:-1]:
        factor = 1 / expected.keep[event.event_number]
        np.testing.assert_allclose(event.weights, np.multiply(before[event.event_number].weights, factor), rtol=0.01)
    assert after[-1].weights == before[-1].weights
    assert after[-1].cross_section.xsec() == 999 + N_UPSILONS
    assert after[0].weight_names == ["nominal", "scale_up", "zero"]
    lines = (written / name).read_bytes().splitlines()
    assert {line[:1] for line in set((tmp_path / "out").read_bytes().splitlines()) - set(lines)} == {
        b"E" if name == "old" else b"W"
    }
    assert [len(event.particles) for event in after] == [len(before[e.event_number].particles) for e in after]


def test_scores_do_not_depend_on_the_batches(shipped, written):
    assert scores(shipped, written / "gev", batch_bytes=200_000).tolist() == scores(shipped, written / "gev").tolist()


def test_a_real_record_is_read_as_hepmc_reads_it(data):
    path = data / "hepmc/example.hepmc3"
    batches = list(read_records(str(path), batch_bytes=500))
    ours = Table.concatenated([records.particles for records in batches])
    events = events_in(path)
    theirs = [particle for event in events for particle in event.particles]
    assert ours["id"].tolist() == [particle.pid for particle in theirs]
    np.testing.assert_allclose(ours["px"], [particle.momentum.px for particle in theirs], rtol=1e-14)
    mothers = np.concatenate([np.append(r.particles.position, -1)[r.mothers] for r in batches])
    assert mothers.tolist() == [particle.parents[0].id - 1 if particle.parents else -1 for particle in theirs]
    hard = particles_of(batches[0], "HardPart", Reduction())
    assert (hard["pdgId"][:3].tolist(), hard["genPartIdxMother"][:3].tolist()) == ([11, -11, 23], [-1, -1, 0])


@pytest.mark.parametrize("suffix", COMPRESS)
def test_compressed_files_also_joined_or_cut_off(tmp_path, shipped, written, suffix):
    text = (written / "gev").read_bytes()
    text = text[: text.index(b"E 20 ")] + FOOTER
    (tmp_path / "plain").write_bytes(2 * text)
    (tmp_path / "packed").write_bytes(2 * COMPRESS[suffix](text))
    assert hepreco.filter_hepmc(shipped, tmp_path / "plain", tmp_path / "expected").events == 40
    hepreco.filter_hepmc(shipped, tmp_path / "packed", tmp_path / f"out.{suffix}")
    with pyarrow.input_stream(tmp_path / f"out.{suffix}") if suffix != "xz" else lzma.open(tmp_path / "out.xz") as file:
        assert (found := file.read()) == (tmp_path / "expected").read_bytes()
    assert found.count(FOOTER) == found.count(b"\nE 19 ") == 2
    (tmp_path / "packed").write_bytes(COMPRESS[suffix](text)[:-3])
    with pytest.raises(hepreco.HeprecoError, match="packed: is cut off"):
        hepreco.filter_hepmc(shipped, tmp_path / "packed", tmp_path / "cut")


@given(fraction=st.floats(0, 1), at_a_line=st.booleans(), name=st.sampled_from(["gev", "old"]), joined=st.booleans())
def test_a_cut_anywhere_is_an_error_and_leaves_nothing(
    tmp_path_factory, shipped, written, fraction, at_a_line, name, joined
):
    folder, whole = tmp_path_factory.mktemp("cut"), (written / name).read_bytes()
    whole = whole[: whole.index(b"E 3 ")] + whole[whole.rindex(b"HepMC::") :]
    text = whole[: 100 + int(fraction * (len(whole) - 103))]
    text = text[: text.rindex(b"\n") + 1] if at_a_line else text
    (folder / "in").write_bytes(gzip.compress(text + whole * joined, 1))
    with pytest.raises(hepreco.HeprecoError, match="cut off"):
        hepreco.filter_hepmc(shipped, folder / "in", folder / "out")
    assert [path.name for path in folder.iterdir()] == ["in"]


def test_pipes(tmp_path, shipped, written):
    text = (written / "gev").read_bytes()
    hepreco.filter_hepmc(shipped, written / "gev", tmp_path / "expected", seed=3, costs={"generation": 9})
    arguments = ["filter", "filter-upsilon4s", "-", "-o", "-", "--seed", "3", "--costs", "9", "0.63", "97.04"]
    done = subprocess.run([*HEPRECO, *arguments], input=text, capture_output=True)
    assert (done.returncode, done.stdout) == (0, (tmp_path / "expected").read_bytes())
    assert f"of {N_UPSILONS} events" in done.stderr.decode()

    for name in ("in", "out"):
        os.mkfifo(tmp_path / name)
    with ThreadPoolExecutor() as threads:
        threads.submit((tmp_path / "in").write_bytes, text + text[: text.index(b"E 1 ") + 50])
        received = threads.submit((tmp_path / "out").read_bytes)
        with pytest.raises(hepreco.HeprecoError, match="cut off"):
            hepreco.filter_hepmc(shipped, tmp_path / "in", tmp_path / "out")
    assert b"\nE 299 " in received.result()
    assert b"END_EVENT_LISTING" not in received.result()


def test_records_without_weights_with_a_banner_or_with_windows_line_ends(tmp_path, shipped, written):
    lines = [line for line in (written / "gev").read_bytes().splitlines() if not line.startswith(b"W")]
    (tmp_path / "bare").write_bytes(b"\n".join([b"Pythia says hello", *lines]).rstrip())
    done = hepreco.filter_hepmc(shipped, tmp_path / "bare", tmp_path / "out")
    (tmp_path / "out").write_bytes((tmp_path / "out").read_bytes().removeprefix(b"Pythia says hello\n"))
    assert sum(event.weights[0] for event in events_in(tmp_path / "out")) == pytest.approx(done.kept_sum_of_weights)
    assert done.kept < done.sum_of_weights == N_UPSILONS
    (tmp_path / "windows").write_bytes((written / "gev").read_bytes().replace(b"\n", b"\r\n"))
    assert scores(shipped, tmp_path / "windows").tolist() == scores(shipped, written / "gev").tolist()
    hepreco.filter_hepmc(shipped, tmp_path / "windows", tmp_path / "out")
    assert b"\n" not in (tmp_path / "out").read_bytes().replace(b"\r\n", b"")


def photons(n, weight=b"1", px=b"1"):
    lines = (b"P %d 0 22 %b 0 0 1 0 1\n" % (i + 1, px) for i in range(n))
    return b"E 7 0 %d\nU GEV MM\nW %b\n%b" % (n, weight, b"".join(lines))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "in: is empty"),
        (b"root\0\0\1", "not HepMC3 or HepMC2"),
        (photons(1) + FOOTER, "not HepMC3 or HepMC2"),
        (HEADER + photons(1), "cut off"),
        (
            HEADER + photons(1, px=b"1.0D+00") + FOOTER,
            r"event 1 \(numbered 7\), this line cannot be read: 'P 1 0 22 1.0D",
        ),
        (HEADER + photons(2).replace(b"E 7 0 2", b"E 7 0 3") + FOOTER, "does not hold what its first line says"),
        (HEADER + photons(1).replace(b"GEV", b"TEV") + FOOTER, "cannot be read: 'U TEV"),
        (HEADER + photons(1, weight=b"nan") + FOOTER, "event 7 has a weight that is not a finite number"),
        (HEADER + photons(501) + FOOTER, "from 1 to 500 finite particles in GenPart; train"),
        ((HEADER + FOOTER).replace(b"Asciiv3", b"IO_Ascii"), "has the layout IO_Ascii"),
    ],
    ids=range(10),
)
def test_faulty_input(tmp_path, shipped, text, message):
    (tmp_path / "in").write_bytes(text)
    (tmp_path / "out").write_bytes(b"earlier")
    with pytest.raises(hepreco.HeprecoError, match=message):
        hepreco.filter_hepmc(shipped, tmp_path / "in", tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == b"earlier"


def test_events_that_cannot_be_scored_are_kept_and_the_input_is_not_replaced(tmp_path, shipped):
    odd = photons(501) + photons(2, px=b"-nan") + photons(0)
    (tmp_path / "in").write_bytes(HEADER + odd + 4 * photons(1) + FOOTER)
    assert hepreco.filter_hepmc(shipped, tmp_path / "in", tmp_path / "out").unscored == 3
    assert (tmp_path / "out").read_bytes().startswith(HEADER + odd)
    with pytest.raises(hepreco.HeprecoError, match="is the input"):
        hepreco.filter_hepmc(shipped, tmp_path / "in", tmp_path / "in")
    with pytest.raises(hepreco.HeprecoError, match="not a filter"):
        hepreco.filter_hepmc("ttdm", tmp_path / "in", tmp_path / "out")


def test_each_event_is_kept_with_its_own_probability_and_the_sum_of_weights_hardly_moves():
    rng = np.random.default_rng(0)
    keep, weight = np.clip(rng.random(20_000) ** 20, 0.01, 1), rng.choice([1, 1, 1, -1], 20_000)

    def factors(seed, n, job=b""):
        draws = SystematicDraws(seed)
        return np.array([draws.keeps(q, w, job) / q for q, w in zip(keep[:n].tolist(), weight.tolist(), strict=False)])

    # Short jobs that all have the default seed.
    means = np.mean([factors(0, 20, b"job %d" % job) for job in range(1000)], axis=0)
    assert np.all(np.abs(means - 1) <= 4 * np.sqrt((1 / keep[:20] - 1) / 1000))
    errors = [(factors(seed, None) - 1) @ weight for seed in range(8)]
    assert np.sqrt(np.mean(np.square(errors))) < np.sqrt(np.sum(1 / keep - 1)) / 5


def test_the_rule_that_reduces_a_record():
    rows = [  # PDG code, status, pT, eta, phi
        *[(211, 1, 30, 1.0, 3.1), (22, 1, 20, 1.1, -3.1), (13, 1, 6, 1.0, 3.0), (-521, 2, 40, 1.0, 3.1)],  # a b jet
        *[(-11, 1, 40, -1.0, 0.0), (211, 1, 4, -1.2, 0.1)],  # an isolated positron
        *[(321, 1, 15, 0.0, 1.5), (421, 2, 2, 0.0, 1.5), (5, 71, 15, 0.0, 1.5)],  # a light jet
        *[(1000022, 1, 70, 0.5, 1.5), (14, 1, 90, 0.0, -1.5), (2212, 1, 50, 6.0, 0.0)],
    ]
    pdg, status, pt, eta, phi = np.array(rows).T
    columns = {"px": pt * np.cos(phi), "py": pt * np.sin(phi), "pz": pt * np.sinh(eta), "e": pt * np.cosh(eta)}
    found = reduced(Table(np.array([0, 0, len(rows)]), columns | {"id": pdg, "status": status}), Reduction())
    vectors = pt * np.exp(1j * phi)
    missing = -vectors[[0, 1, 2, 4, 5, 6]].sum()
    expected = np.array([missing, vectors[9], vectors[:3].sum(), vectors[4], vectors[6]])
    assert (found.counts.tolist(), found["pdgId"].tolist()) == ([0, 5], [12, 1000022, 5, -11, 21])
    np.testing.assert_allclose(found["pt"] * np.exp(1j * found["phi"]), expected * abs(missing) / missing)
    assert found["isolation"].tolist() == [0, 0, 0, 0.1, 0]


def job(folder, name, n, seed, order=slice(None)):
    """Records of a muon and a pion, and a later stage's file with the events `order`."""
    rng = np.random.default_rng(seed)
    muon, pion, x1 = rng.uniform(10, 100, n), rng.uniform(10, 100, n), rng.uniform(0.1, 1, n)
    event = b"E %d 0 2\nA 0 GenPdfInfo 21 21 %f 0.1 9 1 1 0 0\nP 1 0 13 %f 0 0 %f 0 1\nP 2 0 211 0 %f 0 %f 0 1\n"
    rows = zip(range(n), x1, muon, muon, pion, pion, strict=True)
    (folder / f"{name}.hepmc3").write_bytes(HEADER + b"".join(event % row for row in rows) + FOOTER)
    columns = {"event": np.arange(n), "muon": muon, "pion": pion, "Generator_x1": x1}
    with uproot.recreate(folder / f"{name}.root") as file:
        file.mktree("Events", {key: column.dtype for key, column in columns.items()})
        file["Events"].extend({key: column[order] for key, column in columns.items()})
    return muon, pion


def test_training_on_records_with_labels_in_another_order(tmp_path):
    for seed, name in enumerate("ab"):
        job(tmp_path, name, 600, seed, np.random.default_rng(seed).permutation(600))
    settings = {
        "network": {"width": 16, "hidden": 16, "layers": 1},
        "epochs": 6,
        "batch_size": 32,
        "learning_rate": 0.01,
    }
    files = [str(tmp_path / "?.hepmc3"), tmp_path / "m.onnx"]
    model = hepreco.train(
        *files, labels=str(tmp_path / "?.root"), label="muon > 70 and pion > 70", mirror=True, **settings
    )
    muon, pion = job(tmp_path, "fresh", 500, 2)
    assert roc_auc_score((muon > 70) & (pion > 70), scores(model, tmp_path / "fresh.hepmc3")) > 0.98
    assert hepreco.filter_hepmc(model, tmp_path / "fresh.hepmc3", tmp_path / "out").kept < 150
    assert [sample["events"] for sample in model.card.provenance["samples"]] == [600, 600]


def test_labels_are_matched_or_refused(tmp_path):
    def labels_of(records, labels, **settings):
        recipe = load_recipe(labels=[tmp_path / f"{name}.root" for name in labels], label="muon > 50", **settings)
        chunks = recipe.joined([str(tmp_path / f"{name}.hepmc3") for name in records])
        return np.concatenate([recipe.examples(events, path).targets["passes"] for path, events in chunks]).tolist()

    a, b = (job(tmp_path, name, 30, seed)[0] > 50 for seed, name in enumerate("ab"))
    job(tmp_path, "skim", 30, 0, np.flatnonzero(a))
    (tmp_path / "cat.hepmc3").write_bytes(b"".join((tmp_path / f"{name}.hepmc3").read_bytes() for name in "ab"))
    assert labels_of(["cat"], "ab") == labels_of("ab", "ab") == [*a, *b]
    assert labels_of("a", ["skim"], missing="fail") == a.tolist()
    assert labels_of("a", ["skim"], missing="skip") == [True] * a.sum()
    for records, labels, message in (
        ("a", ["skim"], "is not in .*skim.root; set 'missing: fail'"),
        ("a", "b", "b.root, which is therefore made of other records"),
        (["cat"], "ba", "made of other records"),
        (["cat"], "a", "event numbers repeat"),
        (["cat"], ["skim", "b"], "event numbers repeat"),
        ("a", "ab", "30 of its 60 events, such as number 0, are not in"),
    ):
        with pytest.raises(hepreco.HeprecoError, match=message):
            labels_of(records, labels)
    with pytest.raises(hepreco.HeprecoError, match=r"holds HepMC records.*--labels"):
        hepreco.train(tmp_path / "a.hepmc3", tmp_path / "m.onnx", task="filter")

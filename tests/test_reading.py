"""Reading ROOT and parquet files: nothing is dropped, nothing unused is read, and faults name their cause."""

import contextlib
import gc
import http.server
import threading
from pathlib import Path

import awkward as ak
import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import uproot
from helpers import SAMPLE, branches, damaged, write
from hypothesis import given
from hypothesis import strategies as st

import hepreco
from hepreco.errors import UnreadableFileError
from hepreco.io import faults, parquet, root
from hepreco.io.event_file import EventFile

JET = ("pt", "eta", "phi", "mass")


@pytest.fixture(scope="module")
def columns():
    return {name: a for name, a in branches(stop=60).items() if name.startswith(("Jet_", "Muon_", "MET_", "genW"))}


def zipped(columns, collection):
    return ak.zip({name.partition("_")[2]: a for name, a in columns.items() if name.startswith(f"{collection}_")})


@pytest.fixture(scope="module")
def containers(columns, tmp_path_factory):
    """The same events in each kind of file, in blocks of 25."""
    folder = tmp_path_factory.mktemp("containers")
    write(folder / "ttree.root", columns, basket=25)
    flat = ak.zip(columns, depth_limit=1)
    nested = {name: zipped(columns, name) for name in ("Jet", "Muon", "MET")} | {"genWeight": columns["genWeight"]}
    for name, events in (("flat", flat), ("nested", ak.zip(nested, depth_limit=1))):
        ak.to_parquet(events, folder / f"{name}.parquet", row_group_size=25)
        with uproot.recreate(folder / f"{name}.root") as file:
            file.mkrntuple("Events", events.layout.form)
            for start in range(0, len(events), 25):
                file["Events"].extend(ak.to_packed(events[start : start + 25]))
    return sorted(folder.iterdir())


@given(ranges=st.lists(st.tuples(st.integers(0, 65), st.integers(0, 65)), max_size=3), lazy=st.booleans())
def test_any_range_of_any_container_gives_the_same_events(containers, columns, ranges, lazy):
    wanted = ["Jet_pt", "Jet_eta", "Muon_charge", "MET_pt", "genWeight"]
    for path in containers:
        with EventFile.open(path) as file:
            for start, stop in ranges:
                events = file.events(wanted[:1] if lazy else wanted, start, stop, lazy=lazy)
                for name in wanted:
                    assert events[tuple(name.split("_"))].tolist() == columns[name][start:stop].tolist(), path


@pytest.fixture
def unpacked(monkeypatch):
    """Lists each branch whenever it is read from a file."""
    names = []
    for kind in (root._TTree, root._RNTuple, parquet.ParquetTable):

        def unpack(self, name, start, stop, original=kind.unpack):
            names.append(name.replace(".", "_"))
            return original(self, name, start, stop)

        monkeypatch.setattr(kind, "unpack", unpack)
    return names


def test_a_block_is_unpacked_once_for_all_its_chunks(containers, unpacked):
    for path in containers:
        unpacked.clear()
        with EventFile.open(path) as file:
            for start in range(0, 60, 5):
                file.events(["Jet_eta"], start, start + 5)
        assert unpacked.count("Jet_eta") == 3, path


def test_only_what_is_used_is_read(containers, columns, unpacked):
    for path in containers:
        unpacked.clear()
        events = hepreco.read(path)
        assert set(unpacked) == {"Jet_pt", "Muon_pt", "MET_pt"}  # for the unit
        assert events.Jet.eta.tolist() == columns["Jet_eta"].tolist()
        assert set(unpacked) == {"Jet_pt", "Muon_pt", "MET_pt", "Jet_eta"}


def test_events_outlive_everything_else(columns):
    jets = hepreco.read(SAMPLE, stop=60).Jet
    gc.collect()
    assert jets.mass.tolist() == columns["Jet_mass"].tolist()


def test_a_damaged_branch_harms_no_other(tmp_path):
    damaged(tmp_path / "a.root")
    events = hepreco.read(tmp_path / "a.root")
    assert events.Muon.pt.tolist() == branches()["Muon_pt"].tolist()
    with pytest.raises(hepreco.HeprecoError, match=r"a\.root: the branch Jet_pt cannot be read, and may be damaged"):
        ak.sum(events.Jet.pt)


def test_a_file_that_is_written_again_is_not_read_as_the_old_one(tmp_path, columns):
    events = hepreco.read(write(tmp_path / "a.root", columns))
    write(tmp_path / "a.root", columns | {"Jet_eta": -columns["Jet_eta"]}, basket=7)
    with pytest.raises(hepreco.HeprecoError, match="has changed since"):
        ak.sum(events.Jet.eta)


def test_lists_of_another_length_are_refused_when_used(tmp_path, columns):
    odd = {
        "Jet_odd": columns["Jet_pt"][::-1],
        "Jet_n": np.arange(60),
        "w_a": columns["Jet_pt"],
        "w_b": columns["Muon_pt"],
    }
    ak.to_parquet(ak.zip(columns | odd, depth_limit=1), tmp_path / "a.parquet")
    events = hepreco.read(tmp_path / "a.parquet")
    assert events.Jet_n.tolist() == list(range(60))
    assert (events.w.a.tolist(), events.w.b.tolist()) == (odd["w_a"].tolist(), odd["w_b"].tolist())
    with pytest.raises(hepreco.HeprecoError, match="Jet_pt and Jet_odd differ in length"):
        ak.sum(events.Jet.odd)


@pytest.mark.parametrize("values", [[[30.0, None], [40.0]], [[30.0, 50.0], None], [1.0, None]])
def test_nulls_are_refused(tmp_path, values):
    pyarrow.parquet.write_table(pyarrow.table({"x": values, "y": [[1.0], []]}), tmp_path / "a.parquet")
    events = hepreco.read(tmp_path / "a.parquet")
    assert events.y.tolist() == [[1.0], []]
    with pytest.raises(hepreco.HeprecoError, match="the branch x has null"):
        events.x.tolist()


def test_a_branch_does_not_hide_the_collection_of_its_name(tmp_path, columns):
    ak.to_parquet(ak.zip(columns | {"Muon": np.arange(60)}, depth_limit=1), tmp_path / "a.parquet")
    events = hepreco.read(tmp_path / "a.parquet")
    assert events.Muon.pt.tolist() == columns["Muon_pt"].tolist()
    assert events.Muon_.tolist() == list(range(60))


def test_uproots_counters_are_no_collection(tmp_path, columns):
    stored = {"Jet_pt": columns["Jet_pt"], "nJet": ak.num(columns["Jet_pt"])}
    with uproot.recreate(tmp_path / "a.root") as file:
        file.mktree("Events", {name: values.type.content for name, values in stored.items()}).extend(stored)
    with EventFile.open(tmp_path / "a.root") as file:
        assert (file.branches, file.remarks) == ({"Jet_pt", "nJet", "nJet_pt"}, [])
    assert set(hepreco.read(tmp_path / "a.root").fields) == {"Jet", "nJet"}


def test_two_branches_of_one_name_are_refused(tmp_path):
    table = pyarrow.table([[1.0], [2.0], [3.0], [{"b": 4.0}]], names=["x", "x", "a_b", "a"])
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    with EventFile.open(tmp_path / "a.parquet") as file:
        for name, message in (("x", "two columns are named x"), ("a_b", "two branches meet in the name a_b")):
            with pytest.raises(hepreco.HeprecoError, match=message):
                file.events([name])


def test_two_trees_of_one_name_are_refused(tmp_path):
    with uproot.recreate(tmp_path / "a.root") as file:
        for size in (3, 5):
            file.mktree("Events", {"x": float}).extend({"x": np.arange(size)})
    with pytest.raises(hepreco.HeprecoError, match=r"different trees.*layout\.tree: 'Events;2'"):
        hepreco.read(tmp_path / "a.root")
    assert [len(hepreco.read(tmp_path / "a.root", hepreco.Layout(tree=f"Events;{n}"))) for n in (1, 2)] == [3, 5]


def test_a_missing_tree_names_the_setting(tmp_path, columns):
    with pytest.raises(hepreco.HeprecoError, match=r"no tree 'Events' \(its trees: nominal\).*layout\.tree"):
        hepreco.read(write(tmp_path / "a.root", columns, tree="nominal"))


@pytest.mark.parametrize("kind", ["mktree", "mkrntuple"])
def test_the_sums_of_runs_in_either_container_and_spelling(tmp_path, kind):
    runs = {"genEventSumw": np.float32([2**24, 1, 0]), "genEventSumw_": np.float32([0, 0, 1])}
    with uproot.recreate(tmp_path / "a.root") as file:
        for name, stored in (("Events", {"x": np.zeros(1)}), ("Runs", runs | {"genEventCount": np.array([4, 5, 6])})):
            rows = ak.Array(stored)
            types = rows.layout.form if kind == "mkrntuple" else {key: values.dtype for key, values in stored.items()}
            getattr(file, kind)(name, types).extend(rows if kind == "mkrntuple" else stored)
    with EventFile.open(tmp_path / "a.root") as file:
        assert file.runs() == {"genEventCount": 15, "genEventSumw": 2**24 + 2}


def test_the_sums_under_each_variation_of_the_weights(tmp_path):
    runs = {"genEventSumw": [10.0, 30.0], "LHEScaleSumw_": [[1.0, 2.0], [1.0, 0.5]], "PSSumw": [[1.0], []]}
    runs = {name: ak.Array(rows) for name, rows in (runs | {"LHEPdfSumw": ak.Array([[1.0], [1.0]])[:, :0]}).items()}
    with uproot.recreate(tmp_path / "a.root") as file:
        file.mktree("Events", {"x": float})
        file.mktree("Runs", {name: rows.type.content for name, rows in runs.items()}).extend(runs)
    with EventFile.open(tmp_path / "a.root") as file:
        assert file.runs() == {"genEventSumw": 40, "LHEScaleWeight[0]": 40, "LHEScaleWeight[1]": 35}


def test_a_directory_and_a_forbidden_file_are_named_so(tmp_path, monkeypatch):
    with pytest.raises(UnreadableFileError, match="is a directory"):
        hepreco.read(tmp_path)

    def forbid(*_):  # file modes do not stop the root user, as whom tests often run
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(Path, "open", forbid)
    with pytest.raises(UnreadableFileError, match="permission denied"):
        hepreco.read(SAMPLE)


class _Handler(http.server.BaseHTTPRequestHandler):
    """Serves ranges of the server's `content`, after the statuses in its list of `faults`; 0 hangs up."""

    def do_GET(self):
        if self.server.faults:
            status = self.server.faults.pop(0)
            return self.send_error(status) if status else None
        content = self.server.content
        first, last = map(int, self.headers.get("Range", f"bytes=0-{len(content)}")[6:].split("-"))
        self.send_response(206 if "Range" in self.headers else 200)
        self.send_header("Content-Length", str(len(content[first : last + 1])))
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(content[first : last + 1] if self.command == "GET" else b"")
        return None

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(params=["ttree.root", "flat.root", "flat.parquet"])
def server(request, containers, monkeypatch):
    monkeypatch.setattr(faults, "FIRST_WAIT", 0)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as served:
        served.content, served.faults = containers[0].with_name(request.param).read_bytes(), []
        served.url = f"http://127.0.0.1:{served.server_port}/{request.param}"
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


def test_a_passing_fault_of_a_server_loses_nothing(server, columns):
    server.faults = [503, 503, 0]
    with EventFile.open(server.url) as file:
        server.faults = [503, 0, 502]
        assert file.events(["Jet_eta"]).Jet.eta.tolist() == columns["Jet_eta"].tolist()


def test_a_lasting_fault_of_a_server_is_named(server):
    for status, message in (
        (404, "HTTP 404"),
        (403, "HTTP 403 Forbidden$"),
        (503, "HTTP 503.*5 tries"),
        (0, "connection"),
    ):
        server.faults = [status] * 50
        with pytest.raises(UnreadableFileError, match=message):
            hepreco.read(server.url)


def test_a_fault_while_a_branch_is_read_is_named(server):
    with EventFile.open(server.url) as file:
        server.faults = [503] * 100
        with pytest.raises(UnreadableFileError, match="HTTP 503"):
            file.events(["Jet_eta"])


def test_the_three_containers_of_one_real_file_agree(data):
    tree, *others = (hepreco.read(data / f"cms/nano_dy{end}") for end in (".root", "_rntuple.root", ".parquet"))
    for events in others:
        for name in ("Jet", "Muon", "MET", "LHEScaleWeight"):
            for field in tree[name].fields or [...]:
                assert events[name][field].tolist() == tree[name][field].tolist()

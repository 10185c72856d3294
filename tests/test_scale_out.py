"""Clusters, interruptions and resuming."""

import json
import os
import signal
import subprocess
import threading
import time
from functools import partial

import pytest
from distributed import Client, LocalCluster
from helpers import HEPRECO, OTHER_SAMPLE, SAMPLE, analysis_file, assert_same_results, branches, damaged, run, write

import hepreco
from hepreco import api
from hepreco.parallel import Processes

SETTINGS = {
    "luminosity": 2,
    "datasets": {"tt": {"files": str(SAMPLE), "cross_section": 800}, "d": {"files": str(OTHER_SAMPLE), "data": True}},
    "models": "cpt",
    "friend_trees": True,
}


def wait_for_checkpoint(folder):
    deadline = time.monotonic() + 120
    while not list(folder.glob(".checkpoint/*.sums")):
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return run(tmp_path_factory.mktemp("unbroken"), **SETTINGS)


def test_a_dask_cluster_that_loses_a_worker(tmp_path, unbroken):
    model = tmp_path / "cpt.onnx"
    model.write_bytes((hepreco.model.SHIPPED / "cpt.onnx").read_bytes())
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        victim, _ = client.run(os.getpid).values()
        unfinished = []

        def kill():
            wait_for_checkpoint(tmp_path / "out")
            model.unlink()  # the worker that takes over has to get the model from the run
            os.kill(victim, signal.SIGKILL)
            unfinished.append(len(list(tmp_path.glob("out/.checkpoint/*.parquet"))) < 40)

        killer = threading.Thread(target=kill)
        killer.start()
        results = run(tmp_path, **SETTINGS | {"models": "cpt.onnx"}, options={"scheduler": client, "chunk_size": 100})
        killer.join()
        assert unfinished == [True]
        assert_same_results(results, unbroken)

        damaged(tmp_path / "bad.root")
        with pytest.raises(hepreco.HeprecoError, match=r"bad\.root: the branch Jet_pt cannot be read"):
            run(tmp_path, datasets={"tt": {"files": "bad.root"}}, options={"scheduler": cluster.scheduler_address})


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_run_resumes(tmp_path, unbroken, stop):
    arguments = [
        *HEPRECO,
        "run",
        analysis_file(tmp_path, **SETTINGS),
        "-o",
        tmp_path / "out",
        "--chunk-size",
        "100",
        "--workers",
        "1",
    ]
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # which a background job ignores
    with subprocess.Popen(
        arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, preexec_fn=heed_ctrl_c
    ) as process:
        wait_for_checkpoint(tmp_path / "out")
        process.send_signal(stop)
        assert b"Traceback" not in process.stderr.read()
    assert not (tmp_path / "out/results.json").exists()
    results = run(tmp_path, **SETTINGS, options={"chunk_size": 100})
    assert 0 < results.provenance["resumed_chunks"] < results.provenance["chunks"]
    assert_same_results(results, unbroken)
    assert hepreco.read(tmp_path / "out/friends/tt/tt.root", hepreco.Layout(tree="Friends")).event.tolist() == list(
        range(1, 3001)
    )
    assert not (tmp_path / "out/.checkpoint").exists()


@pytest.mark.parametrize("change", ["nothing", "cut", "cross-section", "file", "model", "golden JSON"])
def test_only_work_under_the_same_conditions_is_resumed(tmp_path, monkeypatch, change):
    def full_disk(*_, **__):
        raise OSError(28, "No space left on device")

    write(tmp_path / "a.root", branches(stop=100))
    (tmp_path / "golden.json").write_text(json.dumps({"1": [[1, 999]]}))
    model = (hepreco.model.SHIPPED / "cpt.onnx").read_bytes()
    (tmp_path / "m.onnx").write_bytes(model)
    settings = {
        "datasets": {"tt": {"files": "a.root", "cross_section": 1, "sum_of_weights": "events"}},
        "models": "m.onnx",
        "golden_json": "golden.json",
    }
    with monkeypatch.context() as patch:
        patch.setattr(api, "write_report", full_disk)
        with pytest.raises(OSError, match="No space"):
            run(tmp_path, **settings)
    assert [path.name for path in (tmp_path / "out").iterdir() if path.name != ".lock"] == [".checkpoint"]
    {
        "nothing": lambda: None,
        "cut": lambda: settings.update(selection={"jets": {"min_pt": 30}}),
        "cross-section": lambda: settings["datasets"]["tt"].update(cross_section=2),
        "file": lambda: write(tmp_path / "a.root", branches(start=100, stop=200)),
        "model": lambda: (tmp_path / "m.onnx").write_bytes(model.replace(b'"overlap_dr":0.4', b'"overlap_dr":0.3')),
        "golden JSON": lambda: (tmp_path / "golden.json").write_text(json.dumps({"1": [[1, 2]]})),
    }[change]()
    assert run(tmp_path, **settings).provenance["resumed_chunks"] == (change == "nothing")


def test_a_worker_that_needs_more_memory_is_not_restarted():
    def work(size):
        time.sleep(1.1 * bool(size))  # loky looks at the memory once a second
        os.__dict__.setdefault("held", []).append(b"x" * size)
        return os.getpid()

    with Processes(2) as processes:
        assert len(set(processes.map(work, [0, 0, 320_000_000, 320_000_000, 1, 1]))) <= 2

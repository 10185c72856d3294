"""What earlier releases wrote keeps opening, and what is cut short never looks whole."""

import errno
import json
import lzma

import awkward as ak
import pytest
from helpers import ROOT, SAMPLE, assert_same_results, run

import hepreco
from hepreco.generate import sample
from hepreco.report import page as report

FIRST = ROOT / "tests/format_1"


def test_a_model_of_the_first_format(events):
    tops = hepreco.Model.load(FIRST / "tops.onnx")(events[:2])
    assert ak.flatten(tops.pt).tolist() == pytest.approx([101.734, 108.516, 155.908, 164.178], rel=1e-4)


def test_results_of_the_first_format(tmp_path):
    (tmp_path / "results.json").write_bytes(lzma.decompress((FIRST / "results.json.xz").read_bytes()))
    hepreco.plot(tmp_path)
    then, now = (
        json.loads(lzma.decompress((FIRST / "summary.json.xz").read_bytes())),
        json.loads((tmp_path / "summary.json").read_text()),
    )
    assert {key: now[key] for key in then} == then
    assert (tmp_path / "tops_tt_tops_response_pt.pdf").exists()


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_an_interruption_or_a_full_disk_leaves_what_was_there(tmp_path, monkeypatch, fault):
    def after(function):
        def failing(*arguments):
            function(*arguments)
            raise fault

        return failing

    def visible():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file() and "/." not in str(path)}

    earlier = run(tmp_path, datasets={"tt": {"files": str(SAMPLE)}})
    sample.generate("tt", 3, tmp_path / "sample.root")
    before = visible()
    monkeypatch.setattr(report, "write_templates", after(report.write_templates))
    monkeypatch.setattr(sample, "_write", after(sample._write))
    with pytest.raises(type(fault)):
        hepreco.run(SAMPLE, tmp_path / "out")
    with pytest.raises(type(fault)):
        sample.generate("tt", 5, tmp_path / "sample.root")
    assert visible() == before
    assert not list(tmp_path.rglob("*.partial"))
    assert_same_results(hepreco.Results.load(tmp_path / "out"), earlier)

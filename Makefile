PYTHON ?= python3
BIN := .venv/bin
QUICK_TESTS := coffea docs export external_models formats reading stored_formats traps uhi_format
# The old coffea prints progress bars into a doctest, and the paper plots take long.
LOWEST_SKIPS := --ignore hepreco/running/coffea_processor.py -k 'not paper_tables'

.PHONY: demo test test-lowest test-onnxruntime lint docs

demo: .venv/base
	$(BIN)/hepreco demo -o demo

test: .venv/dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

# The demo, the examples of the docs and the stored formats, beside the oldest packages that are supported.
test-lowest: .venv/lowest/installed
	.venv/lowest/bin/hepreco demo -o .venv/lowest/demo
	OMP_NUM_THREADS=1 .venv/lowest/bin/pytest -n 2 --dist loadfile $(LOWEST_SKIPS) hepreco $(QUICK_TESTS:%=tests/test_%.py)

# The shipped models under the onnxruntime of CMSSW 14.
test-onnxruntime: .venv/base .venv/onnxruntime/installed
	$(BIN)/python .ci/old_onnxruntime.py write .venv/onnxruntime/answers.npz
	.venv/onnxruntime/bin/python .ci/old_onnxruntime.py compare .venv/onnxruntime/answers.npz

docs: .venv/dev
	$(BIN)/mkdocs build --strict

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet -e .
	touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@ .venv/base

.venv/lowest/installed: pyproject.toml .ci/lowest.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile -c .ci/lowest.txt -e '.[test]'
	touch $@

.venv/onnxruntime/installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet onnxruntime==1.17.0 'numpy<2'
	touch $@

include processors/training/models.mk
include processors/studies/studies.mk

PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
GPU_BIN := .venv-gpu/bin
GPU_READY := .venv-gpu/.ready

.PHONY: docs demo test test-gpu lint bench bench-gpu gallery

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

$(GPU_READY): pyproject.toml
	$(PYTHON) -m venv .venv-gpu
	$(GPU_BIN)/pip install --quiet --editable ".[gpu]" torch==2.13.0 "triton==3.7.*" pytest
	touch $@

demo: $(READY)
	$(BIN)/gaussmix fit examples/height_weight.csv -k 2 --label Sex

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: lint
	$(BIN)/pytest

# On a card if there is one, or else in Triton's interpreter.
test-gpu: $(GPU_READY)
	$(GPU_BIN)/pytest tests/gpu

bench-gpu: $(GPU_READY)
	$(GPU_BIN)/python -m benchmarks.gpu

# The API reference, from the docstrings, in build/api.
docs: $(READY)
	$(BIN)/python docs/build_reference.py

# ONLY names the benchmarks to run, for example: make bench ONLY="iteration scoring"
bench: $(READY)
	$(BIN)/python -m benchmarks $(ONLY)

gallery: $(READY)
	$(BIN)/python docs/draw_gallery.py

PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
OLD_BIN := .venv-oldest/bin
GPU_BIN := .venv-gpu/bin
GPU_READY := .venv-gpu/.ready

.PHONY: docs demo test test-oldest test-gpu lint bench bench-gpu gallery

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

$(GPU_READY): pyproject.toml
	$(PYTHON) -m venv .venv-gpu
	$(GPU_BIN)/pip install --quiet --editable ".[gpu]" torch==2.13.0 "triton==3.7.*" pytest
	touch $@

demo: $(READY)
	$(BIN)/gaussmix cluster examples/customers.csv

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: lint
	$(BIN)/pytest --numprocesses 2

# With the oldest version of each dependency that pyproject.toml allows. TESTS picks some tests.
test-oldest:
	$(PYTHON) -m venv .venv-oldest
	$(OLD_BIN)/pip install --quiet uv
	$(OLD_BIN)/uv pip install --quiet --python $(OLD_BIN)/python --resolution lowest-direct \
		--editable ".[dask]"
	$(OLD_BIN)/pip install --quiet hatchling pytest
	$(OLD_BIN)/pytest $(TESTS)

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

PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test lint bench

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

demo: $(READY)
	$(BIN)/gaussmix fit examples/height_weight.csv -k 2 --label Sex

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: lint
	$(BIN)/pytest

# ONLY names the benchmarks to run, for example: make bench ONLY="iteration scoring"
bench: $(READY)
	$(BIN)/python -m benchmarks $(ONLY)

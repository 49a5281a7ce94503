PYTHON ?= python3
PORT ?= 8000
VENV ?= .venv
WORKERS ?= auto
BIN := $(VENV)/bin
# The tests start hundreds of processes, which should not each compile the project.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test lint bench screenshot pins

run: $(VENV)/.installed
	$(BIN)/transom serve --demo --port $(PORT)

test: $(VENV)/.test
	$(BIN)/python -m pytest --numprocesses=$(WORKERS) --dist=loadfile --no-loadscope-reorder --durations=15 $(ARGS)

lint: $(VENV)/.lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/djlint templates --lint --check
	TRANSOM_DATA_DIR=$(VENV)/data $(BIN)/mypy
	$(BIN)/lint-imports
	cd client && $(abspath $(BIN))/lint-imports

bench: $(VENV)/.test
	$(BIN)/python -m tests.benchmarks $(ARGS)

screenshot: $(VENV)/.test
	$(BIN)/python -m tests.screenshot

pins: $(VENV)/.lint
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --no-header --no-annotate --quiet --output-file pins.txt $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(BIN)/uv: | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint pins.txt uv

$(VENV)/.installed: pyproject.toml pins.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint pins.txt --editable .
	touch $@

$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: pyproject.toml pins.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint pins.txt --editable '.[$*]'
	touch $@ $(VENV)/.installed

PYTHON ?= python3
PORT ?= 8000
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test lint bench screenshot pins

run: $(VENV)/.installed
	$(BIN)/transom serve --demo --port $(PORT)

test: $(VENV)/.test
	$(BIN)/python -m pytest $(ARGS)

lint: $(VENV)/.lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/djlint templates --lint --check
	TRANSOM_DATA_DIR=$(VENV)/data $(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.test
	$(BIN)/python -m tests.benchmarks $(ARGS)

screenshot: $(VENV)/.test
	$(BIN)/python -m tests.screenshot

pins: $(VENV)/.lint
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --no-header --no-annotate --quiet --output-file pins.txt $(ARGS)

$(VENV)/.installed: pyproject.toml pins.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint pins.txt --editable .
	touch $@

$(VENV)/.test $(VENV)/.lint: $(VENV)/.%: $(VENV)/.installed
	$(BIN)/pip install --quiet --constraint pins.txt --editable '.[$*]'
	touch $@

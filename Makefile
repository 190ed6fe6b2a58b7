# Each target creates the environment it needs. PYTHON must be 3.11 or later.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest -n 2 --dist worksteal

.PHONY: demo test test-slow test-arviz lint docs targets experiments bench

demo: $(VENV)/.has-base
	$(BIN)/crowdjax demo

test: $(VENV)/.has-test $(VENV)/.has-peers $(VENV)/.has-docs
	$(PYTEST) -m "not slow"

test-slow: $(VENV)/.has-test $(VENV)/.has-peers $(VENV)/.has-ppi
	$(PYTEST) -m slow

test-arviz: $(VENV)/.has-test
	$(PYTEST) -m arviz

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.has-docs
	$(BIN)/python -m sphinx -W --keep-going -b html docs docs/_build

targets: $(VENV)/.has-test
	$(PYTEST) experiments/test_targets.py

experiments: $(VENV)/.has-peers $(VENV)/.has-ppi
	$(BIN)/python -m experiments $(ONLY)

bench: $(VENV)/.has-peers
	$(BIN)/python -m experiments.benchmarks $(ONLY)

$(VENV)/.has-base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.has-%: $(VENV)/.has-base
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable
# As an ordinary install would; with PYTHONDONTWRITEBYTECODE every command would otherwise compile it all again.
COMPILE := $(BIN)/python -m compileall -q director models planners
# One more than there are cores, since many tests wait for processes.
WORKERS ?= $$($(BIN)/python -c 'import os; print(min(os.cpu_count() + 1, 8))')
# With bytecode, each worker need not rewrite the assertions of every test again.
PYTEST = PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses $(WORKERS) --dist worksteal

.PHONY: demo test test-slow lint bench

demo: .venv/runtime
	$(BIN)/director --non-interactive deploy fixtures/quickstart/manifest.yml
	@$(BIN)/python fixtures/quickstart/next_steps.py

test: .venv/development
	$(PYTEST) -m 'not slow' $(ARGS)

test-slow: .venv/development
	$(PYTEST) -m slow $(ARGS)

lint: .venv/development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/development
	$(BIN)/python -m tests.benchmarks $(ARGS)

.venv/runtime: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	@$(COMPILE)
	@touch $@

.venv/development: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[dev]'
	@$(COMPILE)
	@touch $@ .venv/runtime

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q -n 2 --dist worksteal
INSTALL_PACKAGES ?= $(BIN)/pip install --quiet

.PHONY: demo test test-third test-all lint

demo: .venv/installed
	$(BIN)/jaxpde demo

test: .venv/installed
	$(PYTEST) -m "not slow"

# The quick tests and a third of the slow ones, which the commit's hash chooses.
test-third: .venv/installed
	$(PYTEST) --durations=10 --slow-third=$$(git rev-parse HEAD)

test-all: .venv/installed
	$(PYTEST)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(INSTALL_PACKAGES) --editable ".[dev]"
	touch $@

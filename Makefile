PYTHON ?= python3
BIN := .venv/bin
INSTALL_PACKAGES ?= $(BIN)/pip install --quiet

.PHONY: demo test test-all lint

demo: .venv/installed
	$(BIN)/jaxpde demo

test: .venv/installed
	$(BIN)/pytest -q -n 2 -m "not slow"

test-all: .venv/installed
	$(BIN)/pytest -q -n 2

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(INSTALL_PACKAGES) --editable ".[dev]"
	touch $@

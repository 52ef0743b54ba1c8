PYTHON ?= python3
BIN := .venv/bin
LOWEST ?= build/lowest

.PHONY: demo test test-lowest lint install

demo: install  ## A small noise sweep on the diabetes data, and its report
	$(BIN)/qgnn sweep demo --out runs/demo

test: install
	$(BIN)/pytest -n 2 --dist loadfile

test-lowest:  ## The tests on the oldest libraries that pyproject.toml admits, beside chemprop
	$(PYTHON) -m venv $(LOWEST)
	$(LOWEST)/bin/pip install --quiet --constraint constraints-lowest.txt --editable ".[dev]" chemprop
	$(LOWEST)/bin/pytest -n 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

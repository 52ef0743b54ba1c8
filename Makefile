PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint install

demo: install  ## A small noise sweep on the diabetes data, and its report
	$(BIN)/qgnn sweep demo --out runs/demo

test: install
	$(BIN)/pytest -n 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

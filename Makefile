PYTHON ?= $(shell command -v python3.11 || command -v python3)
BIN := .venv/bin

.PHONY: demo test lint wheel benchmarks

demo: .venv/has-all
	$(BIN)/daskamp demo

test: .venv/has-dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel:
	PYTHON=$(PYTHON) .ci/wheel

benchmarks: .venv/has-benchmarks
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Installs the extra that the target names.
.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@

PYTHON ?= python3
BIN := .venv/bin
EXTRAS ?= test

.PHONY: test demo bench

test: .venv/$(EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

demo: .venv/$(EXTRAS)
	$(BIN)/python examples/demo.py demo

bench: .venv/bench
	$(BIN)/python -m benchmarks $(SUITES)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/$(EXTRAS) .venv/bench: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$(@F)]"
	touch $@

PYTHON ?= python3
BIN := .venv/bin

.PHONY: bench check demo lint test

demo: .venv/installed
	$(BIN)/certune fit examples/flights.csv.gz --instance date,origin,shift --target arr_delay --out demo --force

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

QUICK := tests/certificate tests/data tests/search tests/tuning/test_tune.py tests/released/test_stored.py \
  tests/released/test_surface.py

check: lint
	$(BIN)/pytest -q -n 2 $(QUICK)

test: lint
	$(BIN)/pytest -q -n 2

# CASES picks some of the benchmarks, as in: make bench CASES="evaluation search"
bench: .venv/installed-bench .venv-adelie/installed
	$(BIN)/python benchmarks/run.py $(CASES)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e .
	touch $@

.venv/installed-test: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e ".[test]"
	touch $@ .venv/installed

.venv/installed-bench: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e ".[bench,dask]"
	touch $@ .venv/installed

# adelie needs NumPy 1, so it has an environment of its own.
.venv-adelie/installed:
	$(PYTHON) -m venv .venv-adelie
	.venv-adelie/bin/pip install --quiet adelie "numpy<2" optuna cmaes
	touch $@

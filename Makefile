# `make demo` and `make test` set up everything they need in $(VENV).
PYTHON ?= $(or $(shell command -v python$$(cat .python-version)),python3)
VENV ?= .venv
# EXTRAS=dev,torch adds the tests that need PyTorch (several GB).
EXTRAS ?= dev
BIN := $(VENV)/bin

.PHONY: demo test lint

demo: $(VENV)/installed-export
	$(BIN)/edge-cl demo

# One process a core. Each takes whole files, whose tests share slow fixtures, and
# MKL_NUM_THREADS keeps its PyTorch to one core.
test: $(VENV)/installed-$(EXTRAS)
	MKL_NUM_THREADS=1 $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile $(PYTEST_FLAGS)

# mypy and import-linter cannot follow the folder mapping of pyproject.toml, so they read an
# installed copy. mypy needs PyTorch for the types in export/.
lint: $(VENV)/installed-dev,torch
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build
	$(BIN)/pip install --quiet --no-deps --target build/typed .
	cd build/typed && $(abspath $(BIN))/mypy --config-file $(CURDIR)/pyproject.toml -p edge_cl
	cd build/typed && $(abspath $(BIN))/lint-imports $(CURDIR)/pyproject.toml --no-cache

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@

# `make demo` and `make test` set up everything they need in $(VENV).
PYTHON ?= python3
VENV ?= .venv
# EXTRAS=dev,torch adds the tests that need PyTorch (several GB).
EXTRAS ?= dev
BIN := $(VENV)/bin

.PHONY: demo test lint

demo: $(VENV)/installed-export
	$(BIN)/edge-cl demo

test: $(VENV)/installed-$(EXTRAS)
	$(BIN)/python -m pytest $(PYTEST_FLAGS)

# mypy cannot follow the folder mapping of pyproject.toml, so it reads an installed copy.
# It needs PyTorch for the types in export/.
lint: $(VENV)/installed-dev,torch
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build
	$(BIN)/pip install --quiet --no-deps --target build/typed .
	cd build/typed && $(abspath $(BIN))/mypy --config-file $(CURDIR)/pyproject.toml -p edge_cl

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@

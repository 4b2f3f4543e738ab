PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SEEDS ?= 0:2000

.PHONY: demo test lint test-install differential bench soak constraints clean

demo: $(VENV)/.user
	$(BIN)/tessera demo

test: $(VENV)/.developer
	$(BIN)/pytest

lint: $(VENV)/.developer
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

test-install: $(VENV)/.developer
	$(BIN)/pytest -m install

differential: $(VENV)/.developer
	$(BIN)/pytest e2e/test_differential.py::test_same_decision --seeds $(SEEDS)

bench: $(VENV)/.user
	$(BIN)/tessera bench --preset reference

soak: $(VENV)/.developer
	$(BIN)/python -m e2e.soak engine
	$(BIN)/python -m e2e.soak live

# Pins the newest versions that pyproject.toml allows. Use the oldest Python that it supports.
constraints:
	rm -rf build/pins && $(PYTHON) -m venv build/pins
	build/pins/bin/pip install --quiet ".[sandbox,plots,dev]"
	build/pins/bin/pip freeze --exclude tessera-scheduler > constraints.txt

clean:
	rm -rf $(VENV) build dist .*_cache

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Tessera needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.user: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[sandbox,plots]"
	touch $@

$(VENV)/.developer: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[sandbox,plots,dev]"
	touch $@ $(VENV)/.user

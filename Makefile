PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SEEDS ?= 0:2000
KUBERNETES ?= 1.30 1.33
TESTS ?= --numprocesses 3 --dist loadfile
KIND_CLUSTER ?= tessera
KIND_KUBECONFIG := build/kind.kubeconfig

.PHONY: demo test test-quick lint test-install differential published bench soak constraints clean
.PHONY: test-lowest test-versions image-test monitoring-test kind kind-test kind-delete

demo: $(VENV)/.user
	$(BIN)/tessera demo

# More processes than cores, because the end-to-end tests mostly wait. Compiling first spares
# hundreds of subprocesses that work where PYTHONDONTWRITEBYTECODE is set.
test: $(VENV)/.developer
	$(BIN)/python -m compileall -q scheduler
	$(BIN)/pytest --numprocesses 3 --dist loadfile

test-quick: $(VENV)/.developer
	$(BIN)/python -m compileall -q scheduler
	$(BIN)/pytest tests --numprocesses auto --dist loadfile -m 'not slow and not published'

lint: $(VENV)/.developer
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

test-install: $(VENV)/.developer
	$(BIN)/pytest -m install --numprocesses 2 e2e/test_install.py

# The oldest direct dependencies that pyproject.toml allows. Use the oldest Python that it supports.
test-lowest:
	rm -rf build/lowest && $(PYTHON) -m venv build/lowest
	build/lowest/bin/pip install --quiet uv
	build/lowest/bin/uv pip install --quiet --python build/lowest --resolution lowest-direct \
		--compile-bytecode --editable ".[sandbox,plots,dask,parquet,rl,dra]"
	build/lowest/bin/pip install --quiet --constraint constraints.txt hypothesis optuna pandas pytest pytest-asyncio pytest-xdist
	build/lowest/bin/pytest $(TESTS)

test-versions: $(VENV)/.developer
	for version in $(KUBERNETES); do \
		$(BIN)/pytest e2e --numprocesses 3 --dist loadfile --kubernetes $$version || exit; \
	done

differential: $(VENV)/.developer
	$(BIN)/pytest e2e/test_differential*.py -k test_same_decision --seeds $(SEEDS)

published: $(VENV)/.developer
	$(BIN)/pytest -m published tests/test_gpu_policies.py tests/test_low_waste.py

# With BASE_IMAGE=NAME, that image is pulled. Without, mmdebstrap makes a Debian one.
image-test: $(VENV)/.developer
	@.ci/need $(if $(BASE_IMAGE),,mmdebstrap)
	$(BIN)/pytest e2e/check_image.py

monitoring-test: $(VENV)/.developer
	@.ci/need prometheus promtool
	$(BIN)/pytest e2e/check_rules.py e2e/check_dashboard.py e2e/test_workflow.py

kind:
	@.ci/need docker kind kubectl
	.ci/kind $(KIND_CLUSTER) $(KIND_KUBECONFIG)

kind-test: $(VENV)/.developer
	@.ci/need kubectl
	$(BIN)/pytest e2e/test_deployed.py --cluster=$(KIND_KUBECONFIG)

kind-delete:
	@.ci/need docker kind
	kind delete cluster --name $(KIND_CLUSTER) --kubeconfig $(KIND_KUBECONFIG)
	rm -f $(KIND_KUBECONFIG)

# Compiling first keeps that work out of the time to the first binding.
bench: $(VENV)/.user
	$(BIN)/python -m compileall -q scheduler
	$(BIN)/tessera bench --preset targets

soak: $(VENV)/.developer
	$(BIN)/python -m e2e.soak engine
	$(BIN)/python -m e2e.soak live

# Pins the newest versions that pyproject.toml allows. Use the oldest Python that it supports.
constraints:
	rm -rf build/pins && $(PYTHON) -m venv build/pins
	build/pins/bin/pip install --quiet ".[sandbox,plots,dask,parquet,rl,dra,dev]"
	build/pins/bin/pip freeze --exclude tessera-scheduler > constraints.txt

clean:
	rm -rf $(VENV) build dist .*_cache

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Tessera needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.user: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[sandbox,plots,dra]"
	touch $@

$(VENV)/.developer: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[sandbox,plots,dask,parquet,rl,dra,dev]"
	touch $@ $(VENV)/.user

DEMOS += demo-python
LINTS += lint-python
TESTS += test-python test-python-newest test-python-installs
BENCHES += bench-python
SOAKS += soak-python
DISTS += dist-python

PYTHON ?= python3
VENV := $(TOOLS)/venv
PYTHON_PACKAGE := bindings-python/python/millpond
NATIVE_MODULE := $(PYTHON_PACKAGE)/_native.abi3.so
NATIVE_SOURCES := Cargo.toml Cargo.lock $(wildcard pool-core/*.toml pool-sql/*.toml bindings-python/*.toml) \
	$(shell find pool-core/src pool-sql/src bindings-python/src bindings-python/build.rs -name '*.rs')

$(VENV)/.tools-installed: pyproject.toml
	$(PYTHON) -c 'import ensurepip' 2>/dev/null || $(NEED) python3-venv
	test -x $(VENV)/bin/pip || $(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet 'pip>=25.1'
	$(VENV)/bin/pip install --quiet --group dev
	touch $@

$(NATIVE_MODULE): $(VENV)/.tools-installed $(NATIVE_SOURCES)
	VIRTUAL_ENV=$(VENV) $(VENV)/bin/maturin develop --quiet --release
	touch $@

.PHONY: python-dev test-python-versions
python-dev: $(NATIVE_MODULE)

demo-python: python-dev
	$(VENV)/bin/python examples/python/demo.py

# One run for each folder, since scripts in different ones may share a name.
PYTHON_SCRIPT_DIRS = $(sort $(dir $(shell git ls-files '*.py' ':!tests' ':!bindings-python')))

lint-python: python-dev
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy $(PYTHON_PACKAGE)
	for dir in $(PYTHON_SCRIPT_DIRS); do $(VENV)/bin/mypy $$dir*.py; done
	$(VENV)/bin/mypy bindings-python/tests/typed_usage.py
	$(VENV)/bin/pyright --pythonpath $(VENV)/bin/python bindings-python/tests/typed_usage.py
	$(VENV)/bin/stubtest --concise millpond._native

test-python: python-dev
	$(VENV)/bin/pytest -q bindings-python/tests

# `make test` runs the newest release as well as the machine's, since some code depends on the version.
NEWEST_PYTHON := 3.15
PYTHON_VERSIONS := 3.10 3.14t $(NEWEST_PYTHON)
VERSION_TESTS := $(PYTHON_VERSIONS:%=test-python-%)
.PHONY: $(VERSION_TESTS)
test-python-newest: test-python-$(NEWEST_PYTHON)
test-python-versions: $(VERSION_TESTS)

.PRECIOUS: $(TOOLS)/python%/bin/pytest
$(TOOLS)/python%/bin/pytest: $(VENV)/.tools-installed
	@command -v micromamba > /dev/null || { \
		echo "Testing on Python $* needs micromamba on PATH: https://mamba.readthedocs.io" >&2; exit 1; }
	micromamba create --quiet --yes --prefix $(TOOLS)/python$* --channel conda-forge \
		$(if $(filter %t,$*),python-freethreading=$(*:t=),python=$*)
	$(VENV)/bin/pip --python $(TOOLS)/python$*/bin/python install --quiet --root-user-action ignore --group test

# The one abi3 wheel serves every build that has a GIL; pip builds for the others from the checkout.
$(VERSION_TESTS): test-python-%: $(TOOLS)/python%/bin/pytest dist-python
	CARGO_TARGET_DIR=$(abspath $(or $(CARGO_TARGET_DIR),target))/python$* \
		$(VENV)/bin/pip --python $(<D)/python install --quiet --root-user-action ignore \
		--force-reinstall $(if $(filter %t,$*),.,dist/millpond-*.whl)
	$< -q bindings-python/tests

test-python-installs: dist-python
	$(VENV)/bin/pytest -q tests/installs/test_python.py

soak-python: python-dev
	SOAK_SECONDS=$${SOAK_SECONDS:-300} $(VENV)/bin/pytest -q -s --timeout=0 \
		bindings-python/tests/test_soak.py
	EXIT_RUNS=100 $(VENV)/bin/pytest -q bindings-python/tests/test_process.py

bench-python: python-dev | $(BENCH_DIR)
	$(VENV)/bin/python benches/python/run.py > $(BENCH_DIR)/python.tsv

dist-python: $(VENV)/.tools-installed
	rm -f dist/millpond-*.whl
	$(VENV)/bin/maturin build --quiet --release --strip --interpreter $(VENV)/bin/python --out dist
	$(VENV)/bin/maturin sdist --out dist

TESTS += test-databases
BENCHES += bench-databases $(if $(filter wide,$(BENCH)),,bench-requests)
FAULTS += faults-python

DATABASE_DEPS := $(VENV)/.databases-installed
WITH_SERVERS := PYTHONPATH=$(CURDIR)/tests/servers $(VENV)/bin/python tests/servers/run.py

# Adds MILLPOND_FAR_PORT, the same PostgreSQL a millisecond away.
WITH_RELAY := cargo run -q --locked --release -p millpond-relay --

.PHONY: servers faults $(FAULTS)
# The tests start servers of their own, and use no service that these packages may set up.
servers:
	$(NEED) postgresql libpq-dev mariadb-server-core mariadb-client-core pgbouncer openssl

$(DATABASE_DEPS): tests/databases/requirements.txt $(VENV)/.tools-installed
	$(VENV)/bin/pip install --quiet --requirement $<
	touch $@

lint-python: $(DATABASE_DEPS)

test-databases: python-dev servers $(DATABASE_DEPS)
	$(WITH_SERVERS) $(VENV)/bin/pytest -q tests/databases/test_*.py

# The same tests on other servers, and then on those with the oldest drivers that the adapters admit.
OTHER_SERVERS := $(TOOLS)/postgresql-18/bin $(TOOLS)/mysql-8.4/bin
WITH_OTHER_SERVERS := MILLPOND_MYSQL=1 MILLPOND_SERVER_PATH=$(subst $() ,:,$(OTHER_SERVERS))
OLDEST_DRIVERS := $(TOOLS)/oldest-drivers
CONDA_CREATE := micromamba create --quiet --yes --channel conda-forge --prefix

$(TOOLS)/postgresql-%/bin:
	$(CONDA_CREATE) $(@D) postgresql=$*

$(TOOLS)/mysql-%/bin:
	$(CONDA_CREATE) $(@D) mysql-server=$*

$(OLDEST_DRIVERS)/.installed: tests/databases/oldest-requirements.txt $(VENV)/.tools-installed
	$(CONDA_CREATE) $(@D) python=3.10
	$(VENV)/bin/pip --python $(@D)/bin/python install --quiet --root-user-action ignore \
		--group test --requirement $<
	touch $@

.PHONY: test-databases-versions
test-databases-versions: $(OTHER_SERVERS) $(OLDEST_DRIVERS)/.installed dist-python servers
	$(WITH_OTHER_SERVERS) $(MAKE) test-databases test-node-databases test-c-postgres
	$(VENV)/bin/pip --python $(OLDEST_DRIVERS)/bin/python install --quiet --root-user-action ignore \
		--force-reinstall dist/millpond-*.whl
	$(WITH_OTHER_SERVERS) $(WITH_SERVERS) $(OLDEST_DRIVERS)/bin/pytest -q tests/databases/test_*.py
	$(WITH_OTHER_SERVERS) $(MAKE) test-node-databases-oldest

bench-databases: python-dev servers $(DATABASE_DEPS) | $(BENCH_DIR)
	$(WITH_SERVERS) $(VENV)/bin/python benches/databases/run.py > $(BENCH_DIR)/databases.tsv

bench-requests: python-dev node-dev servers $(DATABASE_DEPS) | $(BENCH_DIR)
	$(WITH_SERVERS) $(WITH_RELAY) sh -ec \
		'$(VENV)/bin/python benches/databases/real_requests.py; $(NODE) benches/databases/requests.js' \
		> $(BENCH_DIR)/requests.tsv

faults-python: python-dev servers $(DATABASE_DEPS)
	mkdir -p build/faults
	PYTHONPATH=$(CURDIR)/tests/servers $(VENV)/bin/python tests/databases/measure_faults.py \
		> build/faults/python.tsv

FAULT_ROWS = $(FAULTS:faults-%=build/faults/%.tsv)

faults: $(FAULTS)
	@python3 tests/databases/fault_table.py $(FAULT_ROWS)

TESTS += test-databases
BENCHES += bench-databases
FAULTS += faults-python

DATABASE_DEPS := $(VENV)/.databases-installed
WITH_SERVERS := PYTHONPATH=$(CURDIR)/tests/servers $(VENV)/bin/python tests/servers/run.py

# Adds MILLPOND_FAR_PORT, the same PostgreSQL a millisecond away.
WITH_RELAY := cargo run -q --locked --release -p millpond-relay --

.PHONY: servers faults $(FAULTS)
# The tests start servers of their own, and use no service that these packages may set up.
servers:
	$(NEED) postgresql libpq-dev mariadb-server-core mariadb-client-core pgbouncer

$(DATABASE_DEPS): tests/databases/requirements.txt $(VENV)/.tools-installed
	$(VENV)/bin/pip install --quiet --requirement $<
	touch $@

lint-python: $(DATABASE_DEPS)

test-databases: python-dev servers $(DATABASE_DEPS)
	$(WITH_SERVERS) $(VENV)/bin/pytest -q tests/databases/test_*.py

bench-databases: python-dev servers $(DATABASE_DEPS) | $(BENCH_DIR)
	$(WITH_SERVERS) $(VENV)/bin/python benches/databases/run.py > $(BENCH_DIR)/databases.tsv

faults-python: python-dev servers $(DATABASE_DEPS)
	mkdir -p build/faults
	PYTHONPATH=$(CURDIR)/tests/servers $(VENV)/bin/python tests/databases/measure_faults.py \
		> build/faults/python.tsv

faults: $(FAULTS)
	@python3 tests/databases/fault_table.py $(FAULTS:faults-%=build/faults/%.tsv)

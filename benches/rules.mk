TESTS += test-bench

CHART_DEPS := $(VENV)/.chart-installed

.PHONY: bench figures
# One at a time, even under -j, so that they do not disturb each other.
bench:
	$(MAKE) -j1 $(BENCHES)
	@python3 benches/results.py $(BENCH_DIR)

# Checks only that every case still runs.
test-bench:
	$(MAKE) bench BENCH=smoke > /dev/null

$(CHART_DEPS): benches/requirements.txt $(VENV)/.tools-installed
	$(VENV)/bin/pip install --quiet --requirement $<
	touch $@

lint-python: $(CHART_DEPS)

figures: $(CHART_DEPS)
	$(MAKE) bench BENCH=table
	$(MAKE) bench BENCH=wide
	$(VENV)/bin/python benches/publish.py build/bench

.PHONY: fault-figures
fault-figures: faults $(CHART_DEPS)
	python3 tests/databases/fault_table.py --summary $(FAULT_ROWS) > build/faults/summary.md
	$(WITH_SERVERS) $(VENV)/bin/python benches/databases/overload.py > build/faults/overload.tsv
	$(VENV)/bin/python benches/publish_faults.py build/faults

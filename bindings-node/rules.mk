DEMOS += demo-node
LINTS += lint-node
TESTS += test-node test-node-installs test-node-databases
BENCHES += bench-node
SOAKS += soak-node
DISTS += dist-node
FAULTS += faults-node

NODE ?= node
NODE_VERSIONS := 20 24
NODE_DEPS := node_modules/.package-lock.json
NODE_BIN := node_modules/.bin
NODE_FOLDERS := bindings-node benches/node benches/databases examples/node tests/databases/node \
	tests/installs
NODE_TEST := --test --test-reporter=spec

$(NODE_DEPS): package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund
	touch $@

.PHONY: node-dev test-node-versions test-node-databases-oldest faults-node
# Cargo knows what is out of date, and tsc takes a moment.
node-dev: $(NODE_DEPS)
	npm run --silent prepare

demo-node: node-dev
	$(NODE) examples/node/demo.js

lint-node: $(NODE_DEPS)
	$(NODE_BIN)/tsc --noEmit
	$(NODE_BIN)/oxlint --deny-warnings $(NODE_FOLDERS)
	git ls-files $(NODE_FOLDERS) | grep -E '\.[cm]?[jt]s$$' | xargs $(NODE_BIN)/prettier --check

test-node: node-dev
	$(NODE) $(NODE_TEST) bindings-node/test/*.test.js
	SOAK_SECONDS=3 $(NODE) --expose-gc bindings-node/test/soak.js

test-node-installs: dist-node
	$(NODE) $(NODE_TEST) tests/installs/node.test.js

test-node-databases: node-dev servers
	python3 tests/servers/run.py \
		$(NODE) $(NODE_TEST) --test-concurrency=1 tests/databases/node/*.test.js

# The least pg that package.json admits, which a preloaded script puts in the place of the newest.
OLDEST_PG = $(shell $(NODE) -p "require('./package.json').peerDependencies.pg.slice(1)")

test-node-databases-oldest: node-dev servers
	npm install --prefix $(TOOLS)/oldest-pg --ignore-scripts --no-audit --no-fund pg@$(OLDEST_PG)
	MILLPOND_PG_PREFIX=$(TOOLS)/oldest-pg \
	NODE_OPTIONS="--require $(CURDIR)/tests/databases/node/other-pg.js" $(MAKE) test-node-databases

$(TOOLS)/node-%/bin/node:
	micromamba create --quiet --yes --prefix $(TOOLS)/node-$* --channel conda-forge nodejs=$*

test-node-versions: $(NODE_VERSIONS:%=$(TOOLS)/node-%/bin/node)
	for node in $^; do $$node --version; $(MAKE) test-node NODE=$$node; done

soak-node: node-dev
	$(NODE) --expose-gc bindings-node/test/soak.js

bench-node: node-dev | $(BENCH_DIR)
	$(NODE) benches/node/bench.js > $(BENCH_DIR)/node.tsv

faults-node: node-dev servers
	mkdir -p build/faults
	$(NODE) tests/databases/node/measure-faults.js > build/faults/node.tsv

dist-node: node-dev
	mkdir -p dist
	npm pack --silent --ignore-scripts --pack-destination dist

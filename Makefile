# Every target does its own set-up. Tools go in .tools/ and node_modules/, output in build/ and dist/.
# Each part's rules add themselves to these lists.
DEMOS :=
LINTS :=
TESTS :=
BENCHES :=
SOAKS :=
DISTS :=

SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.DEFAULT_GOAL := demo
.DELETE_ON_ERROR:

TOOLS := $(CURDIR)/.tools
NEED := $(CURDIR)/scripts/need-packages
# Which benchmark cases run: table, wide or smoke. Each benchmark writes a file of its own.
export BENCH ?= table
BENCH_DIR := $(CURDIR)/build/bench/$(BENCH)

include pool-core/rules.mk
include codegen/rules.mk
include pool-ffi/rules.mk
include bindings-python/rules.mk
include bindings-node/rules.mk
include tests/databases/rules.mk
include benches/rules.mk

.PHONY: demo lint test soak dist clean $(DEMOS) $(LINTS) $(TESTS) $(BENCHES) $(SOAKS) $(DISTS)
demo:
	@mkdir -p build
	@echo "Building; the first time takes a few minutes. The log is build/demo-setup.log."
	@$(MAKE) $(C_EXAMPLES) python-dev node-dev > build/demo-setup.log 2>&1 \
		|| { tail -n 40 build/demo-setup.log; exit 1; }
	@for demo in $(DEMOS); do echo; $(MAKE) -s $$demo; done

lint: $(LINTS)
test: $(TESTS)
soak: $(SOAKS)
dist: $(DISTS)

$(BENCH_DIR):
	mkdir -p $@

clean:
	rm -rf .tools build dist node_modules target

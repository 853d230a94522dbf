DEMOS += demo-c
LINTS += lint-c
TESTS += test-c test-c-sanitizers test-c-abi test-c-docs test-c-install test-c-postgres
BENCHES += bench-c
SOAKS += soak-c fuzz-c
DISTS += dist-c
FAULTS += faults-c
.PHONY: abi-baseline faults-c c-tools c-peers c-always

C_OUT := $(CURDIR)/build/c
C_TARGET_DIR := $(abspath $(or $(CARGO_TARGET_DIR),target))
C_PREFIX := $(C_OUT)/prefix
C_SHARED := $(C_PREFIX)/lib/libmillpond.so.1
C_LINK := -L$(C_PREFIX)/lib -Wl,-rpath,$(C_PREFIX)/lib -lmillpond
C_FLAGS := -g -pthread -Iinclude -D_GNU_SOURCE -Wall -Wextra -Wpedantic -Wshadow -Werror
C_COMPILE := $(CC) -std=c11 $(C_FLAGS)
C_COMPILE_CXX := $(CXX) -std=c++17 $(C_FLAGS)
C_HEADERS := $(wildcard include/*.h* include/millpond/*.hpp pool-ffi/tests/*.h*)
C_PEERS = $$(pkg-config --cflags-only-I libpq apr-util-1 | sed 's/-I/-isystem /g')

c-tools:
	@$(NEED) cmake g++ pkg-config libsqlite3-dev
c-peers: c-tools
	@$(NEED) libpq-dev libpoco-dev libaprutil1-dev

# Everything below runs against what `cmake --install` gives a user.
$(C_SHARED): c-always | c-tools
	@cmake -B $(C_OUT)/cmake --log-level=WARNING -DCMAKE_INSTALL_LIBDIR=lib \
		-DCMAKE_INSTALL_MESSAGE=NEVER -DMILLPOND_CARGO_TARGET_DIR=$(C_TARGET_DIR) >/dev/null
	@cmake --build $(C_OUT)/cmake >/dev/null
	@cmake --install $(C_OUT)/cmake --prefix $(C_PREFIX) >/dev/null

# ---- Examples

C_EXAMPLES := $(addprefix $(C_OUT)/examples/,sqlite epoll scoped)
$(C_OUT)/examples/sqlite $(C_OUT)/examples/scoped: C_LIBRARIES := -lsqlite3
$(C_OUT)/examples/postgres: C_LIBRARIES = $(C_PEERS) -lpq
$(C_OUT)/examples/postgres: examples/c/postgres_pool.c examples/c/postgres_pool.h | c-peers
$(C_OUT)/examples/%: examples/c/%.c $(C_HEADERS) | $(C_SHARED)
	@mkdir -p $(@D)
	$(C_COMPILE) -O2 $(filter %.c,$^) -o $@ $(C_LINK) $(C_LIBRARIES)
$(C_OUT)/examples/%: examples/cpp/%.cpp $(C_HEADERS) | $(C_SHARED)
	@mkdir -p $(@D)
	$(C_COMPILE_CXX) -O1 $< -o $@ $(C_LINK) $(C_LIBRARIES)

demo-c: $(C_EXAMPLES)
	@for example in $^; do echo; echo "== C and C++: $${example##*/}"; $$example; done

# ---- Tests. Each is built in one or more variants: plain, address and thread.

C_SUITES := misuse hooks observers resets sessions singleton requests load process fuzz stress wrapper scenarios
C_HOST := $(shell rustc --print host-tuple)
C_RUNTIME = $(wildcard $(shell rustc --print target-libdir)/librustc-*_rt.$(1).a)
# ThreadSanitizer must see inside std's locks, so std is rebuilt from its source.
C_SANITIZED = $(C_TARGET_DIR)/$(1)-sanitizer/$(C_HOST)/debug/libmillpond.a
$(call C_SANITIZED,thread): export __CARGO_TESTS_ONLY_SRC_ROOT := $(RUST_SRC)
$(call C_SANITIZED,thread): C_BUILD_STD := -Zbuild-std
$(call C_SANITIZED,thread): | $(RUST_SRC)
$(call C_SANITIZED,%): c-always
	RUSTC_BOOTSTRAP=1 RUSTFLAGS=-Zsanitizer=$* cargo rustc --quiet --package millpond-ffi --lib \
		--crate-type staticlib --target $(C_HOST) --target-dir $(C_TARGET_DIR)/$*-sanitizer $(C_BUILD_STD)

# The variant, how to compile for it, the library that it needs, and how to link that.
define C_VARIANT
$(C_OUT)/$(1)/%.o: pool-ffi/tests/%.c $(C_HEADERS) | c-tools
	@mkdir -p $$(@D)
	$(C_COMPILE) $(2) -c $$< -o $$@
$(C_OUT)/$(1)/%.o: pool-ffi/tests/%.cpp $(C_HEADERS) | c-tools
	@mkdir -p $$(@D)
	$(C_COMPILE_CXX) $(2) -c $$< -o $$@
$(C_OUT)/$(1)/%: $(C_OUT)/$(1)/%.o $(3)
	@$(CXX) -pthread $$< -o $$@ $(4)
.PRECIOUS: $(C_OUT)/$(1)/%.o $(C_OUT)/$(1)/%
endef
# The runtime is rustc's own: the C compiler's may be too old for the calls that rustc emits.
C_SANITIZED_LINK = $(call C_SANITIZED,$(1)) -rdynamic -ldl \
	-Wl,--whole-archive $$(call C_RUNTIME,$(2)) -Wl,--no-whole-archive
.PRECIOUS: $(call C_SANITIZED,%)
$(eval $(call C_VARIANT,plain,,| $(C_SHARED),$$(C_LINK)))
$(eval $(call C_VARIANT,address,-fsanitize=address,$(call C_SANITIZED,address),$(call C_SANITIZED_LINK,address,asan)))
$(eval $(call C_VARIANT,thread,-fsanitize=thread,$(call C_SANITIZED,thread),$(call C_SANITIZED_LINK,thread,tsan)))

# It must be the first to load the library.
$(C_OUT)/plain/unload: C_LINK := -ldl

$(C_OUT)/plain/visibility: pool-ffi/tests/visibility.cpp $(C_HEADERS) | $(C_SHARED)
	@mkdir -p $(@D)
	$(C_COMPILE_CXX) -fvisibility=hidden -DAS_LIBRARY -shared -fPIC $< -o $@.so $(C_LINK)
	$(C_COMPILE_CXX) -fvisibility=hidden $< $@.so -o $@ $(C_LINK)

# malloc's per-thread caches fill for minutes, and count as memory in use.
test-c soak-c: export GLIBC_TUNABLES := glibc.malloc.tcache_count=0
C_RUN = for suite in $^; do echo "== $${suite\#$(C_OUT)/}"; timeout 300 $$suite; done
test-c: $(addprefix $(C_OUT)/plain/,$(C_SUITES) allocations unload visibility) $(C_EXAMPLES) | $(C_SHARED)
	@export LD_LIBRARY_PATH=$(C_PREFIX)/lib; $(C_RUN)
test-c-sanitizers: $(addprefix $(C_OUT)/address/,$(C_SUITES)) \
		$(addprefix $(C_OUT)/thread/,stress requests singleton observers)
	@export TSAN_OPTIONS=halt_on_error=1; $(C_RUN)

soak-c: $(C_OUT)/plain/stress
	$< $(or $(SOAK_SECONDS),300)
fuzz-c: $(C_OUT)/address/fuzz
	$< $(or $(FUZZ_SEEDS),20000) $(or $(FUZZ_FROM),1)

test-c-abi abi-baseline: $(C_SHARED)
	@$(NEED) abigail-tools
	tests/abi/check $(C_PREFIX) $(C_OUT)/abi $(filter abi-baseline,$@)

test-c-docs: $(C_SHARED)
	pool-ffi/tests/run-doc-examples $(C_PREFIX) $(C_OUT)/docs README.md \
		$(filter-out docs/databases.md,$(wildcard docs/*.md))

test-c-install: dist-c
	tests/installs/c/check $(C_TARGET_DIR) $(C_ARCHIVE)

# ---- PostgreSQL

$(C_OUT)/postgres/pool.o: examples/c/postgres_pool.c examples/c/postgres_pool.h $(C_HEADERS) | c-peers
	@mkdir -p $(@D)
	$(C_COMPILE) $(C_PEERS) -c $< -o $@
$(C_OUT)/postgres/%: tests/databases/c/%.cpp $(wildcard tests/databases/c/*.hpp) $(C_OUT)/postgres/pool.o | $(C_SHARED)
	$(C_COMPILE_CXX) $(C_PEERS) -Iexamples/c -Ipool-ffi/tests $< $(@D)/pool.o -o $@ $(C_LINK) \
		$$(pkg-config --libs libpq apr-util-1 apr-1)
$(C_OUT)/postgres/lease: pool-ffi/tests/postgres_lease.c $(C_OUT)/postgres/pool.o | $(C_SHARED)
	$(C_COMPILE) $(C_PEERS) -Iexamples/c $^ -o $@ $(C_LINK) -lpq

C_POSTGRES_SUITES := $(C_OUT)/examples/postgres \
	$(addprefix $(C_OUT)/postgres/,lease sessions connecting endings)
test-c-postgres: $(C_POSTGRES_SUITES) $(addprefix $(C_OUT)/postgres/,poolers faults) | servers
	PYTHONPATH=tests/servers python3 tests/servers/run.py sh -ec '$(C_POSTGRES_SUITES:%=%;) '\
	'python3 tests/databases/c/with_pgbouncer.py $(C_OUT)/postgres/poolers; '\
	'$(C_OUT)/postgres/faults --short'
faults-c: $(C_OUT)/postgres/faults | servers
	mkdir -p build/faults
	python3 tests/servers/run.py $< >build/faults/c.tsv

# ---- Benchmarks, lint and the archive

$(C_OUT)/bench: $(wildcard benches/c/*pp) $(C_HEADERS) | $(C_SHARED) c-peers
	$(C_COMPILE_CXX) -O2 $(C_PEERS) benches/c/main.cpp -o $@ $(C_LINK) -lPocoFoundation \
		$$(pkg-config --libs apr-util-1 apr-1)
bench-c: $(C_OUT)/bench | $(BENCH_DIR)
	$< $(BENCH) >$(BENCH_DIR)/c.tsv

C_FOLDERS := include include/millpond examples/c examples/cpp benches/c pool-ffi/tests tests/abi \
	tests/databases/c tests/installs/c
C_SOURCES := $(filter-out include/millpond.h include/millpond/options.hpp, \
	$(wildcard $(foreach folder,$(C_FOLDERS),$(addprefix $(folder)/*.,c h cpp hpp))))
C_TIDY = printf '%s\n' $(filter $(1),$(C_SOURCES)) | xargs -P2 -I{} clang-tidy --quiet {} -- $(2) \
	-D_GNU_SOURCE -Iinclude -Iexamples/c -Ipool-ffi/tests $(C_PEERS)
lint-c: | c-peers
	@$(NEED) clang-format clang-tidy shellcheck
	clang-format --dry-run --Werror $(C_SOURCES)
	$(call C_TIDY,%.c,-std=c11)
	$(call C_TIDY,%.cpp,-std=c++17)
	shellcheck pool-ffi/cmake/seal-archive.sh pool-ffi/tests/run-doc-examples tests/abi/check \
		tests/installs/c/check

C_ARCHIVE_NAME := millpond-c-$(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)-$(C_HOST)
C_ARCHIVE := $(CURDIR)/dist/$(C_ARCHIVE_NAME).tar.gz
dist-c: $(C_SHARED)
	mkdir -p dist
	tar -czf $(C_ARCHIVE) -C $(C_OUT) --owner=0 --group=0 --sort=name \
		--transform='s,^prefix,$(C_ARCHIVE_NAME),' prefix

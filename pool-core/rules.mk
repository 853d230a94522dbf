CARGO_TARGET_DIR ?= $(CURDIR)/target
SOAK_SECONDS ?= 300
MILLPOND_SEEDS ?= 0..1000000
# Other flags would rebuild everything, so the models get a folder of their own.
LOOM := RUSTFLAGS="--cfg millpond_loom" CARGO_TARGET_DIR=$(CARGO_TARGET_DIR)/loom cargo

# For what needs std rebuilt: other systems, and ThreadSanitizer.
STD_PATH := lib/rustlib/src/rust/library
RUST_SRC := $(TOOLS)/rust-src/$(STD_PATH)
$(RUST_SRC):
ifneq ($(shell command -v micromamba),)
	micromamba create --yes --quiet --no-deps --prefix $(TOOLS)/rust-src --channel conda-forge \
		rust-src=$$(rustc --version | cut -d' ' -f2)
else
	rustup component add rust-src
	mkdir -p $(@D)
	ln -sfn $$(rustc --print sysroot)/$(STD_PATH) $@
endif

DEMOS += demo-rust
LINTS += lint-rust lint-shell
TESTS += test-rust test-models
BENCHES += bench-rust
SOAKS += soak-rust

demo-rust:
	cargo run -q --locked -p millpond --example sockets

lint-rust:
	cargo fmt --all --check
	cargo clippy -q --locked --workspace --all-targets -- -D warnings
	$(LOOM) clippy -q --locked -p millpond --test models -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc -q --locked -p millpond -p millpond-sql --no-deps

lint-shell:
	$(NEED) shellcheck
	git grep -lE '^#!.*\b(ba)?sh$$' | xargs shellcheck

test-rust:
	cargo test --locked -p millpond -p millpond-sql
	cargo test --locked -p millpond --features portable-clock --test promises threaded_stage

test-models:
	$(LOOM) test --locked -p millpond --test models

bench-rust: | $(BENCH_DIR)
	cargo run -q --locked --release -p millpond-bench > $(BENCH_DIR)/rust.tsv

soak-rust:
	SOAK_SECONDS=$(SOAK_SECONDS) cargo test --locked -p millpond --test process

.PHONY: simulate mutants check-platforms
simulate:
	MILLPOND_SEEDS=$(MILLPOND_SEEDS) cargo test --locked --release -p millpond --test promises \
		random_histories -- --nocapture

# Other systems' standard libraries are built from source, so no further toolchain is needed.
check-platforms: export __CARGO_TESTS_ONLY_SRC_ROOT := $(RUST_SRC)
check-platforms: | $(RUST_SRC)
	for target in aarch64-apple-darwin x86_64-pc-windows-msvc aarch64-unknown-linux-gnu; do \
		RUSTC_BOOTSTRAP=1 cargo clippy -q --locked -Zbuild-std --target $$target --workspace \
			--exclude millpond-bench --exclude millpond-codegen \
			--target-dir $(CARGO_TARGET_DIR)/foreign -- -D warnings; \
	done

$(TOOLS)/bin/cargo-mutants:
	cargo install -q --locked --root $(TOOLS) cargo-mutants

# Some survive by design, so read build/mutants.out/missed.txt. `MUTANTS` takes more arguments.
mutants: $(TOOLS)/bin/cargo-mutants
	mkdir -p build
	MILLPOND_SEEDS=0..400 $< mutants -p millpond -o build -f 'pool-core/src/engine/**/*.rs' \
		--timeout 60 --cargo-arg=--test=promises $(MUTANTS) -- -- --skip scale:: --skip threaded

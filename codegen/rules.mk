LINTS += lint-generated

CODEGEN := cargo run --quiet --locked --package millpond-codegen --

.PHONY: generate
generate:
	$(CODEGEN) write

lint-generated:
	$(CODEGEN) check

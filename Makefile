BIN := .venv/bin
PYTEST := $(BIN)/pytest -q --dist loadfile

.PHONY: setup setup-tests demo lint check test bench

setup:
	@scripts/setup

setup-tests:
	@scripts/setup --tests

demo: setup
	@$(BIN)/kfcctl demo

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The fast loop: everything that needs no kernel build and no Docker engine. These tests often wait, so four run at once.
check: setup-tests lint
	$(PYTEST) -n 4 -m 'not kernel and not docker and not live_model and not toolchain'

# Two at a time: a kernel test already starts a guest on every core.
test: setup-tests lint
	$(PYTEST) -n 2 --durations=10

bench: setup-tests
	$(BIN)/python -m benchmarks $(ONLY)$(if $(CONFIGS), --configs "$(CONFIGS)")$(if $(CASES), --cases $(CASES))

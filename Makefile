# Needs only make, and Python 3.15 or uv. Everything is installed into .venv, with uv if present.
BIN := .venv/bin

.PHONY: help demo test lint format

help:
	@echo "make demo    install, and diagnose the naive matmul"
	@echo "make test    run the tests; PYTEST_ARGS='-n 2' passes options"
	@echo "make lint    ruff, import-linter and mypy"
	@echo "make format  let ruff fix and format the source"

# If profiling fails on this host, its error is followed by the compile-time diagnosis.
demo: .venv/.runtime
	$(BIN)/cutlt-ncu profile matmul --variant naive || $(BIN)/cutlt-ncu inspect matmul --variant naive
	@report=$$($(BIN)/python scripts/find_demo_report.py) && if [ -n "$$report" ]; then \
	  printf '\nNo GPU: analyzing a sample report of Nsight Compute.\ncutlt-ncu analyze %s\n\n' "$$report"; \
	  $(BIN)/cutlt-ncu analyze "$$report"; \
	fi

test: .venv/.dev
	$(BIN)/python -m pytest $(PYTEST_ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

format: .venv/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

.venv/.runtime: pyproject.toml
	@sh scripts/make_env.sh .venv --editable .
	@touch $@

.venv/.dev: pyproject.toml
	@sh scripts/make_env.sh .venv --editable '.[dev]'
	@touch $@ .venv/.runtime
